package screen

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/mattn/go-runewidth"
)

const ellipsis = "…"

// steers reports whether a terminal would act on a character rather than show it.
func steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Text makes someone else's text safe to print. It keeps line breaks and tabs, and spells out
// every other character that would steer a terminal.
func Text(text string) string {
	return escape(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) string { return strings.Trim(fmt.Sprintf("%+q", r), "'") })
}

// JSON escapes the characters that a JSON encoder lets through and a terminal acts on. The value stays the same.
func JSON(encoded string) string {
	return escape(encoded, func(r rune) string { return fmt.Sprintf(`\u%04x`, utf16.Encode([]rune{r})[0]) })
}

func escape(text string, spell func(rune) string) string {
	var safe strings.Builder
	for _, r := range text { // A byte that is not UTF-8 comes out as U+FFFD.
		if r != '\n' && r != '\t' && steers(r) {
			safe.WriteString(spell(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Line is Text on one line, with single spaces.
func Line(text string) string { return strings.Join(strings.Fields(Text(text)), " ") }

// Cut shortens a line to a width, unless that is zero.
func Cut(line string, width int) string {
	if width <= 0 {
		return line
	}
	return runewidth.Truncate(line, width, ellipsis)
}

// Wrap breaks a line between words, so that it fits a width, unless that is zero. A longer word is
// broken too.
func Wrap(line string, width int) []string {
	if width <= 0 || runewidth.StringWidth(line) <= width {
		return []string{line}
	}
	var lines []string
	current := ""
	for word := range strings.FieldsSeq(line) {
		switch {
		case current == "":
			current = word
		case runewidth.StringWidth(current)+1+runewidth.StringWidth(word) <= width:
			current += " " + word
		default:
			lines, current = append(lines, current), word
		}
		pieces := strings.Split(runewidth.Wrap(current, max(width, 2)), "\n")
		lines, current = append(lines, pieces[:len(pieces)-1]...), pieces[len(pieces)-1]
	}
	return append(lines, current)
}
