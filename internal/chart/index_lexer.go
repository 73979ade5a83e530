package chart

import "bytes"

// line is one line of block-style YAML.
type line struct {
	text []byte
	// filler is a blank line, a comment, or the rest of a scalar (then continues is set too).
	filler, continues bool
	indent            int // leading spaces
	dashes            int // list markers after them
	column            int // where the content after the markers starts
	key, value        []byte
}

const noScalar = -2

// lexer tells structure from the inside of scalars, which can look like structure.
type lexer struct {
	quote byte // the quote that is open, if any
	// scalarUnder is the column of the key or dash whose plain or block scalar
	// any line with more indentation continues.
	scalarUnder int
	// parent is the column of the last key or dash.
	parent int
}

// next classifies a line. It reports false for syntax that only a full parser can follow.
func (x *lexer) next(text []byte) (line, bool) {
	if hasRareBreak(text) {
		return line{}, false
	}
	rest := bytes.TrimLeft(text, " ")
	l := line{text: text, indent: len(text) - len(rest)}
	switch {
	case x.quote != 0:
		if closingQuote(rest, x.quote) >= 0 {
			x.quote = 0
		}
		l.filler, l.continues = true, true
	case len(rest) == 0:
		l.filler = true
	case x.scalarUnder != noScalar && l.indent > x.scalarUnder:
		l.filler, l.continues = true, true
	case rest[0] == '#':
		l.filler, x.scalarUnder = true, noScalar
	default:
		x.scalarUnder = noScalar
		ok := x.structure(&l, rest)
		return l, ok
	}
	return l, true
}

// hasRareBreak looks for what YAML, unlike everyone else, takes as the end of a line.
func hasRareBreak(text []byte) bool {
	return bytes.IndexByte(text, '\r') >= 0 ||
		(bytes.IndexByte(text, 0xc2) >= 0 || bytes.IndexByte(text, 0xe2) >= 0) && bytes.ContainsAny(text, "\u0085\u2028\u2029")
}

func (x *lexer) structure(l *line, rest []byte) bool {
	if l.indent == 0 && (bytes.HasPrefix(rest, []byte("---")) || bytes.HasPrefix(rest, []byte("..."))) {
		return false
	}
	for len(rest) > 0 && rest[0] == '-' && (len(rest) == 1 || rest[1] == ' ') {
		l.dashes++
		x.parent = len(l.text) - len(rest)
		rest = bytes.TrimLeft(rest[1:], " ")
	}
	l.column = len(l.text) - len(rest)
	if bytes.HasPrefix(rest, []byte("-\t")) {
		return false
	}
	if end := keyEnd(rest); end > 0 {
		l.key, rest = rest[:end], bytes.TrimLeft(rest[end+1:], " \t")
		x.parent = l.column
	}
	if len(rest) > 0 && rest[0] != '#' {
		l.value = bytes.TrimRight(rest, " \t")
	}
	return x.startValue(l.value)
}

// startValue notes a value that may go on in the lines below.
func (x *lexer) startValue(value []byte) bool {
	if len(value) == 0 {
		return true
	}
	switch value[0] {
	case '"', '\'':
		if closingQuote(value[1:], value[0]) < 0 {
			x.quote = value[0]
		}
	case '[', '{':
		return flowEnds(value)
	case '&', '!':
		// An anchor or a tag stands before the value proper.
		_, rest, _ := bytes.Cut(value, []byte(" "))
		rest = bytes.TrimLeft(rest, " ")
		return bytes.IndexByte(value, '\t') < 0 && keyEnd(rest) < 0 && (bytes.HasPrefix(rest, []byte("#")) || x.startValue(rest))
	case '?', ':', '%', '\t':
		return false
	default:
		x.scalarUnder = x.parent
	}
	return true
}

// keyEnd returns the position of the colon that ends a key at the start of text, or -1.
func keyEnd(text []byte) int {
	if len(text) == 0 {
		return -1
	}
	from := 0
	switch text[0] {
	case '"', '\'':
		end := closingQuote(text[1:], text[0])
		if end < 0 {
			return -1
		}
		from = end + 2
	case '[', '{', '&', '!', '|', '>', '#', '?', ':', '%', '\t':
		return -1
	}
	for i := from; i < len(text); i++ {
		switch {
		case text[i] == ':' && (i+1 == len(text) || isBlank(text[i+1])):
			return i
		case text[i] == '#' && (i == from || isBlank(text[i-1])):
			return -1
		}
	}
	return -1
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// closingQuote returns the position of the quote that ends a quoted scalar, or -1.
func closingQuote(text []byte, quote byte) int {
	for i := 0; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && bytes.HasPrefix(text[i:], []byte("''")):
			i++
		case text[i] == quote:
			return i
		}
	}
	return -1
}

// flowEnds reports whether a flow collection is sure to end on its line.
func flowEnds(text []byte) bool {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return true
			}
		case '"', '\'':
			before := bytes.TrimRight(text[:i], " ")
			last := before[len(before)-1]
			startsScalar := last == '[' || last == '{' || last == ',' || (last == ':' && text[i-1] == ' ')
			end := closingQuote(text[i+1:], c)
			if !startsScalar || end < 0 {
				return false
			}
			i += end + 1
		case '#', '!':
			return false
		}
	}
	return false
}

// simpleScalar returns the string that a value stands for, if that takes no
// more than dropping its quotes.
func simpleScalar(value []byte) ([]byte, bool) {
	if len(value) == 0 {
		return nil, false
	}
	switch value[0] {
	case '"', '\'':
		if len(value) < 2 || value[len(value)-1] != value[0] {
			return nil, false
		}
		inner := value[1 : len(value)-1]
		return inner, !bytes.ContainsAny(inner, `"'\`)
	case '[', '{', '&', '*', '!', '|', '>', '~':
		return nil, false
	}
	return value, bytes.IndexByte(value, '#') < 0 && !bytes.EqualFold(value, []byte("null"))
}
