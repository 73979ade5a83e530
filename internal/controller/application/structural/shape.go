package structural

import (
	"cmp"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// types is a set of JSON types.
type types uint8

const (
	null types = 1 << iota
	boolean
	integer
	fraction
	text
	array
	object

	number  = integer | fraction
	anyType = null | boolean | number | text | array | object
)

// rest is what a schema says of the keys that it does not name. A later one prevails when two schemas both apply.
type rest uint8

const (
	unstated rest = iota
	open
	closed
)

// shape is a JSON Schema without references or combinators. It admits every value that the schema does.
type shape struct {
	types       types
	description string
	enum        []extv1.JSON
	limits      limits

	properties map[string]*shape
	required   []string
	rest       rest
	additional *shape
	items      *shape
}

type limits struct {
	minimum, maximum                         *float64
	minLength, maxLength, minItems, maxItems *int64
	pattern                                  string
}

func anything() *shape { return &shape{types: anyType} }

func (s *shape) set(name string, property *shape) {
	if s.properties == nil {
		s.properties = map[string]*shape{}
	}
	s.properties[name] = property
}

// both narrows a to what b admits too. It consumes its arguments, of which nil admits anything.
func (r *reader) both(a, b *shape) *shape {
	if a == nil {
		return b
	}
	if b == nil || !r.spend(1+len(b.required)) {
		return a
	}
	a.types &= b.types
	a.description = cmp.Or(a.description, b.description)
	if a.enum == nil {
		a.enum = b.enum
	}
	a.limits = cmp.Or(a.limits, b.limits)
	for name, property := range b.properties {
		r.spend(1)
		a.set(name, r.both(a.properties[name], property))
	}
	a.required = append(a.required, b.required...)
	a.rest = max(a.rest, b.rest)
	a.additional = r.both(a.additional, b.additional)
	a.items = r.both(a.items, b.items)
	return a
}

// either widens a to what b admits too. It consumes its arguments, of which nil admits anything.
func (r *reader) either(a, b *shape) *shape {
	if a == nil || b == nil || !r.spend(1+len(a.properties)+len(b.properties)) {
		return nil
	}
	switch {
	case a.types&object == 0:
		a.properties, a.required, a.rest, a.additional = b.properties, b.required, b.rest, b.additional
	case b.types&object != 0:
		r.eitherObject(a, b)
	}
	switch {
	case a.types&array == 0:
		a.items = b.items
	case b.types&array != 0:
		a.items = r.either(a.items, b.items)
	}
	switch {
	case a.types == null:
		a.enum, a.limits = b.enum, b.limits
	case b.types == null:
	case a.enum != nil && b.enum != nil:
		a.enum, a.limits = append(a.enum, b.enum...), limits{}
	default:
		a.enum, a.limits = nil, limits{}
	}
	a.types |= b.types
	a.description = cmp.Or(a.description, b.description)
	return a
}

func (r *reader) eitherObject(a, b *shape) {
	freeForm := a.freeForm() || b.freeForm()
	for name := range a.properties {
		if b.properties[name] == nil && b.rest != closed {
			a.properties[name] = anything()
		}
	}
	for name, property := range b.properties {
		if other := a.properties[name]; other != nil || a.rest != closed {
			property = r.either(other, property)
		}
		a.set(name, cmp.Or(property, anything()))
	}
	a.required = nil
	a.additional = r.either(a.additional, b.additional)
	if a.rest = min(a.rest, b.rest); freeForm {
		a.rest = open
	}
}

// freeForm reports whether the schema invites keys that it does not name.
func (s *shape) freeForm() bool {
	return s.rest == open || s.rest == unstated && len(s.properties) == 0 && s.types != anyType
}

// mentioned keeps only the property names of a schema that applies under some condition.
func mentioned(s *shape) *shape {
	names := anything()
	for name, property := range s.properties {
		names.set(name, mentioned(property))
	}
	if len(s.properties) > 0 && s.rest == open {
		names.rest = open
	}
	return names
}
