package render

import (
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

// Redact replaces each value in text, also where it is quoted, escaped or in base64, or only one line of it appears.
func (r Redactor) Redact(text string) string {
	hidden := make([]bool, len(text))
	for _, value := range r.values {
		for _, form := range forms(value) {
			mark(hidden, text, form)
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(redacted)
		}
	}
	return out.String()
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
	return slices.DeleteFunc(slices.Compact(all), trivial)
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
