package render

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	redacted = "[redacted]"
	// Values below minSecretLength are left alone, and those below distinctLength are hidden only as whole words:
	// they turn up in ordinary text, where hiding them would both garble it and give them away.
	minSecretLength = 4
	distinctLength  = 8
)

// Redactor hides values that came from Secrets. The zero value hides nothing.
type Redactor struct {
	values []string
}

// String keeps the values out of logs.
func (r Redactor) String() string { return redacted }

// With returns a Redactor that hides the others' values too. Redacting in turn is not the same: a value is
// no longer found once a part of it has been replaced.
func (r Redactor) With(others ...Redactor) Redactor {
	for _, other := range others {
		r.values = slices.Concat(r.values, other.values)
	}
	return r
}

// add learns every string and number in a tree of values.
func (r *Redactor) add(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			r.add(child)
		}
	case []any:
		for _, child := range value {
			r.add(child)
		}
	case string:
		r.values = append(r.values, value)
	case int64:
		r.values = append(r.values, strconv.FormatInt(value, 10))
	case float64:
		r.values = append(r.values, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
	}
}

// addUnlike learns the parts of a tree that none of the others has in the same place.
func (r *Redactor) addUnlike(value any, others ...any) {
	fields, isMap := value.(map[string]any)
	if !isMap && !slices.ContainsFunc(others, func(other any) bool { return sameJSON(value, other) }) {
		r.add(value)
	}
	for key, field := range fields {
		below := make([]any, len(others))
		for i, other := range others {
			otherFields, _ := other.(map[string]any)
			below[i] = otherFields[key]
		}
		r.addUnlike(field, below...)
	}
}

func sameJSON(a, b any) bool {
	first, _ := json.Marshal(a) // Values are made of JSON's types.
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// Redact replaces each value in text, also where it is quoted, escaped, folded or in base64, or only one line of it appears.
func (r Redactor) Redact(text string) string {
	if len(r.values) == 0 {
		return text
	}
	flat, starts := unfold(text)
	hidden := make([]bool, len(flat))
	for _, value := range r.values {
		for _, form := range forms(value) {
			form, _ = unfold(strings.TrimSpace(form))
			mark(hidden, flat, form)
		}
	}
	var out strings.Builder
	for i := range len(flat) {
		switch {
		case !hidden[i]:
			out.WriteString(text[starts[i]:starts[i+1]])
		case i == 0 || !hidden[i-1]:
			out.WriteString(redacted)
		}
	}
	return out.String()
}

// unfold makes one space of each run of white space, since YAML writers break long lines there.
// starts has the place in text of each byte of the result, and then that of the end.
func unfold(text string) (flat string, starts []int) {
	var out []byte
	for i, b := range []byte(text) {
		if strings.IndexByte("\t\r\n", b) >= 0 {
			b = ' '
		}
		if b != ' ' || len(out) == 0 || out[len(out)-1] != ' ' {
			out, starts = append(out, b), append(starts, i)
		}
	}
	return string(out), append(starts, len(text))
}

func trivial(value string) bool {
	return len(value) < minSecretLength || value == "true" || value == "false" || value == "null"
}

// forms returns the ways in which templates, parsers and the API server write a value into a message.
func forms(value string) []string {
	if trivial(strings.TrimSpace(value)) {
		return nil
	}
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	asGo := unquote(strconv.Quote(value))
	asJSON, _ := json.Marshal(value) // A string always encodes.
	all := []string{
		value,
		asGo,
		unquote(string(asJSON)),
		unquote(strconv.Quote(asGo)),
		strings.NewReplacer(`\"`, `"`, `'`, `\'`).Replace(asGo), // As the schema validator quotes.
		strings.ReplaceAll(value, "'", "''"),
		url.QueryEscape(value),
		base64.StdEncoding.EncodeToString([]byte(value)),
		base64.StdEncoding.EncodeToString([]byte(strings.TrimSpace(value))),
	}
	const yamlExcerpt = 7
	if len(value) > yamlExcerpt {
		all = append(all, value[:yamlExcerpt]+"...")
	}
	for line := range strings.SplitSeq(value, "\n") {
		all = append(all, strings.TrimSpace(line), strings.TrimSpace(printable(line)))
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(form string) bool { return trivial(strings.TrimSpace(form)) })
}

func mark(hidden []bool, text, form string) {
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	for from := 0; ; {
		offset := strings.Index(text[from:], form)
		if offset < 0 {
			return
		}
		start, end := from+offset, from+offset+len(form)
		if len(form) >= distinctLength || (!inWord(start-1) && !inWord(end)) {
			for i := start; i < end; i++ {
				hidden[i] = true
			}
		}
		from = start + 1
	}
}
