// Package structural makes the schemas of Applications: it converts a chart's values.schema.json into the subset that a
// CustomResourceDefinition takes, and predicts what the API server does to values under such a schema.
package structural

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	strictjson "sigs.k8s.io/json"
)

// Schema is a structural schema.
type Schema = extv1.JSONSchemaProps

// maxDescribedBytes is the size above which descriptions are left out, since etcd stores no object much over 1 MiB.
const maxDescribedBytes = 768 << 10

// FromChart converts a values.schema.json, which may be empty. Supplied holds the values that the release has without
// the tenant's help: their keys are known, and not required.
//
// The result admits what the chart's schema admits, with one exception: an object that names its keys takes no others
// unless it says so. What a structural schema cannot express is left to Helm, which checks the values again.
// Defaults are left to Helm too, because a stored copy would outlive the chart version that it came from.
func FromChart(document []byte, supplied map[string]any) (*Schema, error) {
	r := &reader{}
	if len(document) > 0 {
		if err := json.Unmarshal(document, &r.root); err != nil {
			return nil, fmt.Errorf("values.schema.json is not JSON: %w", err)
		}
	}
	root := r.read(r.root, 0)
	if r.steps > maxSteps {
		return nil, fmt.Errorf("values.schema.json has more than %d parts once its references are expanded", maxSteps)
	}
	root.types, root.enum = object, nil
	schema := root.schema(supplied)
	if schema.Size() > maxDescribedBytes/2 { // Size is that of protobuf; JSON takes up to twice as much.
		walk(&schema, func(node *Schema) { node.Description = "" })
	}
	return &schema, nil
}

// Parse reads a schema that was written for a CustomResourceDefinition.
func Parse(document []byte) (*Schema, error) {
	var schema Schema
	unknown, err := strictjson.UnmarshalStrict(document, &schema)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	if schema.Type != "object" {
		return nil, errors.New("its type must be object")
	}
	walk(&schema, func(node *Schema) {
		// A CRD may not say this, since it always holds.
		if node.AdditionalProperties != nil && !node.AdditionalProperties.Allows {
			node.AdditionalProperties = nil
		}
	})
	return &schema, nil
}

func walk(node *Schema, visit func(*Schema)) {
	visit(node)
	for name, property := range node.Properties {
		walk(&property, visit)
		node.Properties[name] = property
	}
	if node.Items != nil && node.Items.Schema != nil {
		walk(node.Items.Schema, visit)
	}
	if node.AdditionalProperties != nil && node.AdditionalProperties.Schema != nil {
		walk(node.AdditionalProperties.Schema, visit)
	}
}

func (s *shape) schema(supplied any) Schema {
	if s == nil {
		s = anything()
	}
	out := Schema{Description: s.description, Nullable: s.types&null != 0}
	switch s.types &^ null {
	case object:
		given, _ := supplied.(map[string]any)
		s.describeObject(&out, given)
	case array:
		out.Type, out.MinItems, out.MaxItems = "array", s.limits.minItems, s.limits.maxItems
		out.Items = &extv1.JSONSchemaPropsOrArray{Schema: new(s.items.schema(nil))}
	case text:
		out.Type, out.Enum, out.Pattern = "string", s.enum, s.limits.pattern
		out.MinLength, out.MaxLength = s.limits.minLength, s.limits.maxLength
	case boolean:
		out.Type, out.Enum = "boolean", s.enum
	case integer:
		out.Type, out.Enum, out.Minimum, out.Maximum = "integer", s.enum, s.limits.minimum, s.limits.maximum
	case number, fraction:
		out.Type, out.Enum, out.Minimum, out.Maximum = "number", s.enum, s.limits.minimum, s.limits.maximum
	case integer | text:
		out.XIntOrString, out.Enum = true, s.enum
	default:
		out.XPreserveUnknownFields, out.Nullable = new(true), true
	}
	if out.Nullable && out.Enum != nil {
		out.Enum = append(out.Enum, extv1.JSON{Raw: []byte("null")})
	}
	return out
}

func (s *shape) describeObject(out *Schema, supplied map[string]any) {
	out.Type = "object"
	if len(s.properties) == 0 {
		if s.additional == nil {
			out.XPreserveUnknownFields = new(true)
			return
		}
		entry := s.additional.removable(len(supplied) > 0).schema(nil)
		if len(supplied) > 0 {
			// An entry may only add to one that the chart supplies.
			walk(&entry, func(node *Schema) { node.Required = nil })
		}
		out.AdditionalProperties = &extv1.JSONSchemaPropsOrBool{Allows: true, Schema: &entry}
		return
	}
	if s.rest == open {
		out.XPreserveUnknownFields = new(true)
	}
	out.Properties = make(map[string]Schema, len(s.properties))
	if s.rest == unstated {
		for name := range supplied {
			out.Properties[name] = anything().schema(nil)
		}
	}
	for _, name := range s.required {
		out.Properties[name] = anything().schema(nil)
		if supplied[name] == nil {
			out.Required = append(out.Required, name)
		}
	}
	slices.Sort(out.Required)
	out.Required = slices.Compact(out.Required)
	for name, property := range s.properties {
		out.Properties[name] = property.removable(supplied[name] != nil && !slices.Contains(s.required, name)).schema(supplied[name])
	}
}

// removable admits null if a default is there to remove. Helm deletes such a key before it checks the values.
func (s *shape) removable(hasDefault bool) *shape {
	if s == nil || !hasDefault {
		return s
	}
	nullable := *s
	nullable.types |= null
	return &nullable
}
