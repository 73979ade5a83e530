// Package screen writes for people: colour and width on a terminal, plain text in a pipe, and
// never a control character that came from a chart, a log or an event.
package screen

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Style is a terminal's code for a way to show text.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen is an output stream.
type Screen struct {
	io.Writer
	// Size returns the columns and rows of a terminal, and zeros for anything else.
	Size   func() (width, height int)
	Colour bool
}

// New looks at what out is. It follows NO_COLOR and TERM=dumb.
func New(out io.Writer) *Screen {
	s := &Screen{Writer: out, Size: func() (int, int) { return 0, 0 }}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.Colour = os.Getenv("NO_COLOR") == ""
		s.Size = func() (int, int) {
			width, height, _ := term.GetSize(int(file.Fd()))
			return width, height
		}
	}
	return s
}

// Width returns the columns of a terminal, and zero for anything else.
func (s *Screen) Width() int {
	width, _ := s.Size()
	return width
}

// Paint styles text that is safe to print already.
func (s *Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
