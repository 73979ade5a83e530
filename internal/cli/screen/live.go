package screen

import (
	"fmt"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
)

// Row is one fact about work that is under way.
type Row struct {
	// Key identifies the row from one frame to the next.
	Key   string
	Depth int
	// Mark is a symbol for the row's state, and Style its colour.
	Mark  string
	Style Style
	Text  string
	// Aside follows the text on a terminal. It may change without that being news, as a countdown does.
	Aside string
	// News is the row as a line of a log. If it is empty, the row is left out of logs.
	News string
}

// Live shows work that is under way. On a terminal it redraws a block of rows. Anywhere else it
// prints a line whenever a row has news.
type Live struct {
	screen *Screen
	began  time.Time
	// drawn is the lines of the block, as text without styles.
	drawn []string
	told  map[string]string
}

// NewLive returns a view that has shown nothing yet.
func NewLive(screen *Screen) *Live {
	return &Live{screen: screen, began: time.Now(), told: map[string]string{}}
}

// Show presents the rows in place of the last ones.
func (l *Live) Show(rows []Row) {
	width, height := l.screen.Size()
	if width == 0 {
		l.log(rows)
		return
	}
	var frame strings.Builder
	up := 0
	for _, line := range l.drawn { // The terminal may have been narrowed, and have wrapped them.
		up += max(1, (runewidth.StringWidth(line)+width-1)/width)
	}
	if up > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", up)
	}
	var painted []string
	l.drawn = nil
	for _, row := range rows {
		indent := strings.Repeat("  ", row.Depth)
		for i, line := range Wrap(Line(row.Text+" "+row.Aside), max(width-len(indent)-3, 1)) {
			mark := " "
			if i == 0 {
				mark = row.Mark
			}
			l.drawn = append(l.drawn, indent+mark+" "+line)
			painted = append(painted, indent+l.screen.Paint(row.Style, mark)+" "+line)
		}
	}
	// What has scrolled off the top could not be redrawn.
	fits := min(len(painted), max(height-1, 1))
	l.drawn = l.drawn[:fits]
	for _, line := range painted[:fits] {
		frame.WriteString(line + "\n")
	}
	fmt.Fprint(l.screen, frame.String())
}

func (l *Live) log(rows []Row) {
	for _, row := range rows {
		if row.News != "" && l.told[row.Key] != row.News {
			fmt.Fprintf(l.screen, "%6.1fs  %s\n", time.Since(l.began).Seconds(), Line(row.News))
		}
		l.told[row.Key] = row.News
	}
}

// Keep leaves what has been shown as it is, so that the next rows appear below it.
func (l *Live) Keep() {
	l.drawn = nil
	clear(l.told)
}

// Say prints a line that stays, below what has been shown.
func (l *Live) Say(format string, args ...any) {
	l.Keep()
	for _, line := range Wrap(Line(fmt.Sprintf(format, args...)), l.screen.Width()) {
		fmt.Fprintln(l.screen, line)
	}
}
