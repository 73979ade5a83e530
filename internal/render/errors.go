package render

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// ErrorKind says which part of a render failed.
type ErrorKind string

// The kinds of Error.
const (
	ChartInvalid ErrorKind = "ChartInvalid"
	Template     ErrorKind = "Template"
	Schema       ErrorKind = "Schema"
	KubeVersion  ErrorKind = "KubeVersion"
	PostRender   ErrorKind = "PostRender"
	Limit        ErrorKind = "Limit"
)

// Error is a fault of the chart, its values or the post-renderers. Any other error from a Pool is transient.
type Error struct {
	Kind ErrorKind
	// DependsOnCluster is false only if the same request must fail again, whatever the cluster holds.
	DependsOnCluster bool
	// Message names the file and line where it can. It may quote values: see Redactor.
	Message string

	lookup  error
	stopped bool
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error of the lookup that failed the render, if one did.
func (e *Error) Unwrap() error { return e.lookup }

const maxMessageBytes = 4096

func failure(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: printable(shorten(strings.TrimSpace(fmt.Sprintf(format, args...))))}
}

// boundary matches the end of a line, or of a position in a template error.
var boundary = regexp.MustCompile(`\n|[>)]: `)

// shorten drops the middle of a long message, since a chain of includes has its cause last.
// It cuts only at a boundary, so that what remains of a secret value is still recognised.
func shorten(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	start, end := message[:maxMessageBytes/2], message[len(message)-maxMessageBytes/2:]
	keep, skip := strings.IndexByte(start, ':')+1, len(end)
	if cuts := boundary.FindAllStringIndex(start, -1); cuts != nil {
		keep = cuts[len(cuts)-1][1]
	}
	if cut := boundary.FindStringIndex(end); cut != nil {
		skip = cut[1]
	}
	return strings.TrimSpace(strings.TrimSpace(start[:keep]) + "\n[...]\n" + end[skip:])
}

// printable keeps a chart's text from controlling a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
