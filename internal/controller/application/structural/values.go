package structural

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// Fix makes the schema refuse new values at the paths of fixed, without giving away what they are fixed to.
// The fields stay, so that values stored before they were fixed are not pruned.
func Fix(schema *Schema, fixed map[string]any) {
	for name, value := range fixed {
		schema.Required = slices.DeleteFunc(schema.Required, func(required string) bool { return required == name })
		property, declared := schema.Properties[name]
		if !declared {
			continue
		}
		if below, _ := value.(map[string]any); len(below) > 0 {
			Fix(&property, below)
			if len(property.Properties) > 0 {
				property.Default = withoutKeys(property.Default, below)
			}
		} else {
			forbid(&property)
		}
		schema.Properties[name] = property
	}
}

// withoutKeys takes the fixed keys out of an object's default, which would otherwise be refused.
func withoutKeys(def *extv1.JSON, fixed map[string]any) *extv1.JSON {
	var values map[string]any
	if def == nil || json.Unmarshal(def.Raw, &values) != nil {
		return def
	}
	Strip(values, fixed)
	raw, _ := json.Marshal(values) // They were decoded from JSON.
	return &extv1.JSON{Raw: raw}
}

func forbid(property *Schema) {
	walk(property, func(node *Schema) { node.Default = nil })
	property.Description = "Fixed by the platform."
	if property.Type != "" || property.XIntOrString {
		property.XValidations = extv1.ValidationRules{{Rule: "false", Message: "this value is fixed by the platform"}}
	}
}

// Strip removes from values all that would override or null out a part of fixed. In fixed, a map with keys fixes
// those keys alone, and anything else is fixed as a whole.
func Strip(values, fixed map[string]any) {
	for name, value := range fixed {
		below, _ := value.(map[string]any)
		if given, ok := values[name].(map[string]any); ok && len(below) > 0 {
			Strip(given, below)
		} else {
			delete(values, name)
		}
	}
}

// Default fills in the schema's defaults, as the API server does when it reads an object.
func Default(schema *Schema, value any) {
	if fields, ok := value.(map[string]any); ok {
		for name, property := range schema.Properties {
			var def any
			if _, given := fields[name]; !given && property.Default != nil && json.Unmarshal(property.Default.Raw, &def) == nil {
				fields[name] = def
			}
		}
	}
	for _, part := range partsOf(schema, value) {
		if part.schema != nil {
			Default(part.schema, part.value)
		}
	}
}

// Pruned returns the path of the first part of value that the API server would drop under the schema, or "".
func Pruned(schema *Schema, value any) string {
	for _, part := range partsOf(schema, value) {
		switch {
		case part.schema == nil:
			if schema.XPreserveUnknownFields == nil || !*schema.XPreserveUnknownFields {
				return part.path
			}
		case part.value == nil && !part.schema.Nullable:
			return part.path
		default:
			if below := Pruned(part.schema, part.value); below != "" {
				return part.path + below
			}
		}
	}
	return ""
}

// part is a field or an item of a value, with its schema if it has one.
type part struct {
	path   string
	value  any
	schema *Schema
}

func partsOf(schema *Schema, value any) (parts []part) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			p := part{path: "." + name, value: value[name]}
			if property, ok := schema.Properties[name]; ok {
				p.schema = &property
			} else if schema.AdditionalProperties != nil {
				// Without a schema the field stays, but not the fields within it.
				p.schema = cmp.Or(schema.AdditionalProperties.Schema, &Schema{Nullable: true})
			}
			parts = append(parts, p)
		}
	case []any:
		for i, item := range value {
			p := part{path: "[" + strconv.Itoa(i) + "]", value: item}
			if schema.Items != nil {
				p.schema = schema.Items.Schema
			} else {
				// An item is never dropped, but its fields may be.
				p.schema = &Schema{Nullable: true, XPreserveUnknownFields: schema.XPreserveUnknownFields}
			}
			parts = append(parts, p)
		}
	}
	return parts
}
