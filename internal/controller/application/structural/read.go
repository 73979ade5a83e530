package structural

import (
	"encoding/json"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	// maxSteps bounds the work on a schema whose references multiply.
	maxSteps = 200_000
	// maxDepth is the nesting below which anything is admitted.
	maxDepth = 48
	// bytesPerStep is how much copied text counts as one step.
	bytesPerStep = 128
)

// reader turns a decoded JSON Schema into a shape. The document stays untyped because a $ref may point anywhere in it.
type reader struct {
	root      any
	steps     int
	following []string
}

func (r *reader) spend(steps int) bool {
	r.steps += steps
	return r.steps <= maxSteps
}

func (r *reader) read(node any, depth int) *shape {
	schema, ok := node.(map[string]any)
	if !r.spend(1) || !ok || depth > maxDepth {
		return anything()
	}
	s := &shape{types: r.typesOf(schema["type"]), limits: limitsOf(schema)}
	s.description, _ = schema["description"].(string)
	r.spend((len(s.description) + len(s.limits.pattern)) / bytesPerStep)
	r.readEnum(s, schema)
	r.readObject(s, schema, depth)
	if items, ok := schema["items"].(map[string]any); ok && schema["prefixItems"] == nil {
		s.items = r.read(items, depth+1)
	}
	return r.readCombinators(s, schema, depth)
}

func (r *reader) readCombinators(s *shape, schema map[string]any, depth int) *shape {
	if ref, ok := schema["$ref"].(string); ok {
		s = r.both(s, r.follow(ref, depth))
	}
	for _, part := range r.list(schema["allOf"]) {
		s = r.both(s, r.read(part, depth+1))
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if branches := r.list(schema[keyword]); len(branches) > 0 {
			union := r.read(branches[0], depth+1)
			for _, branch := range branches[1:] {
				union = r.either(union, r.read(branch, depth+1))
			}
			s = r.both(s, union)
		}
	}
	for _, keyword := range []string{"then", "else"} {
		if branch, ok := schema[keyword]; ok {
			s = r.both(s, mentioned(r.read(branch, depth+1)))
		}
	}
	return s
}

// follow resolves a reference within the document. Any other is never opened, and admits anything, as recursion does.
func (r *reader) follow(ref string, depth int) *shape {
	fragment, local := strings.CutPrefix(ref, "#/")
	pointer, err := url.PathUnescape(fragment)
	if !r.spend(len(ref)/bytesPerStep) || !local || err != nil || slices.Contains(r.following, pointer) {
		return &shape{types: anyType, rest: open}
	}
	node := r.root
	for token := range strings.SplitSeq(pointer, "/") {
		node = child(node, strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~"))
	}
	r.following = append(r.following, pointer)
	defer func() { r.following = r.following[:len(r.following)-1] }()
	return r.read(node, depth+1)
}

func child(node any, token string) any {
	switch node := node.(type) {
	case map[string]any:
		return node[token]
	case []any:
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(node) {
			return node[i]
		}
	}
	return nil
}

func (r *reader) readObject(s *shape, schema map[string]any, depth int) {
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		if !r.spend(len(name) / bytesPerStep) {
			return
		}
		s.set(name, r.read(property, depth+1))
	}
	for _, name := range r.list(schema["required"]) {
		if name, ok := name.(string); ok {
			s.required = append(s.required, name)
		}
	}
	switch additional := schema["additionalProperties"].(type) {
	case bool:
		if s.rest = closed; additional {
			s.rest = open
		}
	case map[string]any:
		s.rest, s.additional = open, r.read(additional, depth+1)
	}
	if schema["patternProperties"] != nil || schema["x-kubernetes-preserve-unknown-fields"] == true {
		s.rest, s.additional = open, nil
	}
}

func (r *reader) readEnum(s *shape, schema map[string]any) {
	values := r.list(schema["enum"])
	if value, ok := schema["const"]; ok {
		values = []any{value}
	}
	if len(values) == 0 {
		return
	}
	var seen types
	for _, value := range values {
		raw, _ := json.Marshal(value) // It was decoded from JSON.
		r.spend(len(raw) / bytesPerStep)
		seen |= typeOfValue(value)
		s.enum = append(s.enum, extv1.JSON{Raw: raw})
	}
	s.types &= seen
}

func (r *reader) list(node any) []any {
	if items, _ := node.([]any); r.spend(len(items)) {
		return items
	}
	return nil
}

var typeNames = map[string]types{
	"null": null, "boolean": boolean, "integer": integer, "number": number, "string": text, "array": array, "object": object,
}

func (r *reader) typesOf(node any) types {
	var set types
	for _, name := range append([]any{node}, r.list(node)...) {
		if name, ok := name.(string); ok {
			set |= typeNames[name]
		}
	}
	if set == 0 {
		return anyType
	}
	return set
}

func typeOfValue(value any) types {
	switch value := value.(type) {
	case bool:
		return boolean
	case float64:
		if value == math.Trunc(value) {
			return integer
		}
		return fraction
	case string:
		return text
	case []any:
		return array
	case map[string]any:
		return object
	}
	return null
}

func limitsOf(schema map[string]any) limits {
	l := limits{
		minimum: whole[float64](schema["minimum"]), maximum: whole[float64](schema["maximum"]),
		minLength: whole[int64](schema["minLength"]), maxLength: whole[int64](schema["maxLength"]),
		minItems: whole[int64](schema["minItems"]), maxItems: whole[int64](schema["maxItems"]),
	}
	if pattern, ok := schema["pattern"].(string); ok {
		if _, err := regexp.Compile(pattern); err == nil {
			l.pattern = pattern
		}
	}
	return l
}

// whole returns a bound only if it is an exact integer: the API server fails every integer against any other.
func whole[T int64 | float64](node any) *T {
	if bound, ok := node.(float64); ok && bound == math.Trunc(bound) && math.Abs(bound) < 1<<53 {
		return new(T(bound))
	}
	return nil
}
