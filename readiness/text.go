package readiness

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// pattern compiles on first use, so that a program pays only for the faults that it meets.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var instanceCounts = pattern(` in \d+ resource instances`)

func containsAny(text string, fragments ...string) bool {
	return slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(text, fragment) })
}

// joined puts a colon between the parts that are not empty.
func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// labelValue keeps text from being read as the syntax of a selector: what is no label value matches no Service.
func labelValue(text string) string {
	if len(content.IsLabelValue(text)) > 0 {
		return ""
	}
	return text
}
