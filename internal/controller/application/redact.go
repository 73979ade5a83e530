package application

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	redacted = "[fixed]"
	// shortestHidden spares values such as 1 or "on", which every message has for reasons of its own.
	shortestHidden = 4
	// shortestPrefix is how much of a value's start gives it away, as when a chart or a message truncates it.
	shortestPrefix = 12
)

// redactor hides a definition's fixed values in messages. It holds each value in the forms that it commonly takes.
type redactor []string

func newRedactor(value any) (forms redactor) {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			forms = append(forms, newRedactor(field)...)
		}
	case []any:
		for _, item := range value {
			forms = append(forms, newRedactor(item)...)
		}
	case int64:
		// Helm reads numbers as floats, and so prints large ones with an exponent.
		forms = append(newRedactor(strconv.FormatInt(value, 10)), newRedactor(float64(value))...)
	case float64:
		forms = newRedactor(fmt.Sprint(value))
	case string:
		forms = formsOf(value)
	}
	return forms
}

func formsOf(value string) (forms redactor) {
	if len(value) < shortestHidden {
		return nil
	}
	quoted := strconv.Quote(value)
	forms = redactor{value, quoted[1 : len(quoted)-1], strings.ToLower(value), strings.ToUpper(value),
		url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte(value))}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortestHidden {
			forms = append(forms, line)
		}
	}
	return forms
}

// hide marks every match before it replaces any, so that values that overlap leave no remainder.
func (forms redactor) hide(message string) string {
	hidden := make([]bool, len(message))
	for _, form := range forms {
		start := form[:min(len(form), shortestPrefix)]
		for at := 0; ; at++ {
			found := strings.Index(message[at:], start)
			if found < 0 {
				break
			}
			at += found
			for i := 0; i < len(form) && at+i < len(message) && message[at+i] == form[i]; i++ {
				hidden[at+i] = true
			}
		}
	}
	var out strings.Builder
	for i := range len(message) {
		if !hidden[i] {
			out.WriteByte(message[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(redacted)
		}
	}
	return strings.ToValidUTF8(out.String(), "")
}
