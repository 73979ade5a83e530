package structural

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiserver "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

func decode[T any](tb testing.TB, document string) (value T) {
	tb.Helper()
	if err := yaml.Unmarshal([]byte(document), &value); err != nil {
		tb.Fatal(err)
	}
	return value
}

func encode(tb testing.TB, value any) []byte {
	tb.Helper()
	document, err := json.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	return document
}

// asServed returns the schema as the API server holds it, and fails the test if it is not structural.
func asServed(tb testing.TB, spec *Schema) *apiserver.Structural {
	tb.Helper()
	var internal apiextensions.JSONSchemaProps
	root := &Schema{Type: "object", Properties: map[string]Schema{"spec": *spec}}
	if err := extv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(root, &internal, nil); err != nil {
		tb.Fatal(err)
	}
	served, err := apiserver.NewStructural(&internal)
	if err == nil {
		err = apiserver.ValidateStructural(nil, served).ToAggregate()
	}
	if err != nil {
		tb.Fatalf("%v in %s", err, encode(tb, spec))
	}
	return new(served.Properties["spec"])
}

const anyValue = `{nullable: true, x-kubernetes-preserve-unknown-fields: true}`

func TestAChartsSchemaBecomesStructural(t *testing.T) {
	for name, c := range map[string]struct{ schema, supplied, want string }{
		"a reference is expanded":            {`{$ref: "#/$defs/a~1b"}`, ``, `{type: string, minLength: 2}`},
		"a file reference is not opened":     {`{$ref: "file:///values.json"}`, ``, anyValue},
		"recursion ends":                     {`{$ref: "#/$defs/tree"}`, ``, `{type: object, properties: {child: ` + anyValue + `}}`},
		"null in a union is nullable":        {`{type: [boolean, "null"]}`, ``, `{type: boolean, nullable: true}`},
		"integer or string":                  {`{oneOf: [{type: integer}, {type: string}]}`, ``, `{x-kubernetes-int-or-string: true}`},
		"another union admits anything":      {`{type: [object, string]}`, ``, anyValue},
		"constants make an enum":             {`{anyOf: [{const: a}, {const: b}]}`, ``, `{type: string, enum: [a, b]}`},
		"a default is left to Helm":          {`{type: integer, default: 3}`, ``, `{type: integer}`},
		"a pattern beyond RE2 is left too":   {`{type: string, pattern: "(?=a)"}`, ``, `{type: string}`},
		"an object without keys is open":     {`{type: object}`, ``, `{type: object, x-kubernetes-preserve-unknown-fields: true}`},
		"a map keeps the type of its values": {`{type: object, additionalProperties: {type: string}}`, ``, `{type: object, additionalProperties: {type: string}}`},
		"supplied keys are known and optional": {`{type: object, required: [a, b], properties: {a: {type: string}, b: {type: string}}}`, `{x: {a: given, c: 1}}`,
			`{type: object, nullable: true, required: [b], properties: {a: {type: string}, b: {type: string}, c: ` + anyValue + `}}`},
		"null removes a default": {`{type: object, properties: {a: {type: integer}, b: {type: integer}}}`, `{x: {a: 1}}`,
			`{type: object, nullable: true, properties: {a: {type: integer, nullable: true}, b: {type: integer}}}`},
		"a branch does not narrow its siblings": {`{type: object, properties: {a: {type: boolean}}, oneOf: [{properties: {a: {const: true}}}, {required: [b]}]}`, ``,
			`{type: object, properties: {a: {type: boolean}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			document := `{properties: {x: ` + c.schema + `}, $defs: {a/b: {type: string, minLength: 2}, tree: {type: object, properties: {child: {$ref: "#/$defs/tree"}}}}}`
			got, err := FromChart(encode(t, decode[any](t, document)), decode[map[string]any](t, c.supplied))
			if err != nil {
				t.Fatal(err)
			}
			asServed(t, got)
			if got, want := string(encode(t, got.Properties["x"])), string(encode(t, decode[Schema](t, c.want))); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestReferencesThatMultiplyAreRefused(t *testing.T) {
	var defs []string
	for i := range 20 {
		next := fmt.Sprintf(`{"$ref": "#/$defs/%d"}`, i+1)
		defs = append(defs, fmt.Sprintf(`"%d": {"properties": {"a": %[2]s, "b": %[2]s, "c": %[2]s}}`, i, next))
	}
	_, err := FromChart([]byte(`{"$ref": "#/$defs/0", "$defs": {`+strings.Join(defs, ",")+`}}`), nil)
	if err == nil || !strings.Contains(err.Error(), "references are expanded") {
		t.Fatalf("got %v", err)
	}
}

func TestAWrittenSchemaWithATypoIsRefused(t *testing.T) {
	if _, err := Parse([]byte(`{"type": "object", "propertys": {}}`)); err == nil || !strings.Contains(err.Error(), "propertys") {
		t.Fatalf("got %v", err)
	}
}

type generator struct{ *rand.Rand }

func (g generator) pick(options ...any) any { return options[g.IntN(len(options))] }
func (g generator) key() string             { return string(rune('a' + g.IntN(3))) }

func (g generator) value(depth int) any {
	switch choice := g.IntN(4); {
	case depth > 0 && choice < 2:
		return map[string]any{g.key(): g.value(depth - 1), g.key(): g.value(depth - 1)}
	case depth > 0 && choice == 2:
		return []any{g.value(depth - 1)}
	}
	return g.pick(true, int64(1), int64(7), 1.5, "a", "abc", map[string]any{})
}

func (g generator) schema(depth int) map[string]any {
	s := map[string]any{}
	typeName := func() any { return g.pick("object", "object", "array", "string", "integer", "number", "boolean") }
	for range 1 + g.IntN(4) {
		switch choice := g.IntN(12); {
		case choice < 2:
			s["type"] = g.pick(typeName(), typeName(), []any{typeName(), "null"})
		case choice == 2:
			s[g.pick("minimum", "maximum", "minLength", "maxLength", "maxItems").(string)] = 2
		case choice == 3:
			s["enum"] = []any{g.value(0), g.value(0)}
		case choice == 4:
			s["required"] = []any{g.key()}
		case depth == 0:
		case choice < 8:
			s["type"], s["properties"] = "object", map[string]any{g.key(): g.schema(depth - 1), g.key(): g.schema(depth - 1)}
		case choice == 8:
			s["additionalProperties"] = g.pick(true, false, g.schema(depth-1))
		case choice == 9:
			s["items"] = g.schema(depth - 1)
		default:
			s[g.pick("anyOf", "oneOf", "allOf").(string)] = []any{g.schema(depth - 1), g.schema(depth - 1)}
		}
	}
	return s
}

func TestWhatTheChartAdmitsIsAdmittedAndPruningIsPredicted(t *testing.T) {
	g, admitted, pruned := generator{rand.New(rand.NewPCG(1, 2))}, 0, 0
	for range 1500 {
		document := encode(t, map[string]any{"properties": map[string]any{"x": g.schema(3)}})
		compiler := jsonschema.NewCompiler()
		if err := compiler.AddResource("mem:values", decode[any](t, string(document))); err != nil {
			t.Fatal(err)
		}
		original := compiler.MustCompile("mem:values")
		converted, err := FromChart(document, nil)
		if err != nil {
			t.Fatal(err)
		}
		served := asServed(t, converted)
		for range 20 {
			values := map[string]any{"x": g.value(3)}
			dropped := pruning.PruneWithOptions(runtime.DeepCopyJSON(values), served, false, apiserver.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
			if path := Pruned(converted, values); (path != "") != (len(dropped) > 0) {
				t.Fatalf("predicted %q, but %v is dropped from %v under %s", path, dropped, values, encode(t, converted))
			}
			if pruned += len(dropped); original.Validate(values) != nil {
				continue
			}
			admitted++
			if err := validate.AgainstSchema(served.ToKubeOpenAPI(), values, strfmt.Default); err != nil {
				t.Fatalf("%v\nvalues %v\nchart %s\nCRD %s", err, values, document, encode(t, converted))
			}
		}
	}
	if admitted < 1000 || pruned < 1000 {
		t.Fatalf("the cases are too tame: %d admitted, %d pruned", admitted, pruned)
	}
}

func FuzzFromChart(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range 30 {
		f.Add(encode(f, g.schema(3)))
	}
	f.Add([]byte(`{"properties": {"a": {"$ref": "#/$defs/a/anyOf/0"}}, "$defs": {"a": {"anyOf": [{"$ref": "#/properties/a", "then": {"const": null}}]}}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		if schema, err := FromChart(document, map[string]any{"a": map[string]any{"b": 1}}); err == nil {
			Fix(schema, map[string]any{"b": map[string]any{"c": 1}})
			asServed(t, schema)
		}
	})
}

func TestAdditionalPropertiesWithoutASchemaKeepAllButNestedFields(t *testing.T) {
	schema := &Schema{Type: "object", AdditionalProperties: &extv1.JSONSchemaPropsOrBool{Allows: true}}
	for want, value := range map[string]any{"": []any{"kept"}, ".x.y": map[string]any{"y": "dropped"}} {
		values := map[string]any{"scalar": "kept", "x": value}
		dropped := pruning.PruneWithOptions(runtime.DeepCopyJSON(values), asServed(t, schema), false, apiserver.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
		if got := Pruned(schema, values); got != want || (got != "") != (len(dropped) > 0) {
			t.Errorf("predicted %q, and the API server drops %v", got, dropped)
		}
	}
}
