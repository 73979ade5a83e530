package render

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

const schemaURL = "file:///values.schema.json"

// valuesSchema is a chart's compiled values.schema.json.
type valuesSchema struct {
	compiled *jsonschema.Schema
	err      error
	// unfetched are the remote schemas that it refers to.
	unfetched []string
}

// validate checks values against the schemas of a chart and its enabled subcharts.
func (l *loaded) validate(chart *chartv2.Chart, values map[string]any) (warnings []string, err error) {
	var faults strings.Builder
	var visit func(*chartv2.Chart, map[string]any)
	visit = func(chart *chartv2.Chart, values map[string]any) {
		if len(chart.Schema) > 0 {
			schema := l.schemaOf(chart)
			for _, address := range schema.unfetched {
				warnings = append(warnings, printable(fmt.Sprintf(
					"%s: values.schema.json refers to %s, which is not fetched: any value passes there", chart.Name(), address)))
			}
			if fault := schema.check(values); fault != "" {
				fmt.Fprintf(&faults, "%s:\n%s\n", chart.Name(), fault)
			}
		}
		for _, subchart := range chart.Dependencies() {
			if values, ok := values[subchart.Name()].(map[string]any); ok {
				visit(subchart, values)
			}
		}
	}
	visit(chart, values)
	if faults.Len() > 0 {
		return nil, failure(Schema, "values don't meet the specifications of the schema(s) in the following chart(s):\n%s", &faults)
	}
	return warnings, nil
}

func (l *loaded) schemaOf(chart *chartv2.Chart) *valuesSchema {
	schema := l.schemas[&chart.Schema[0]]
	if schema == nil {
		references := &referenceLoader{chart: chart, permissive: map[string]any{}}
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(references)
		schema = &valuesSchema{}
		schema.compiled, schema.err = compiler.Compile(schemaURL)
		schema.unfetched = slices.Sorted(slices.Values(references.unfetched))
		l.schemas[&chart.Schema[0]] = schema
	}
	return schema
}

func (s *valuesSchema) check(values map[string]any) string {
	err := s.err
	if err == nil {
		err = s.compiled.Validate(values)
	}
	if err == nil {
		return ""
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		if len(s.unfetched) > 0 && !certain(invalid) {
			return ""
		}
		sortCauses(invalid)
	}
	return strings.TrimPrefix(err.Error(), "jsonschema validation failed with '"+schemaURL+"#'\n")
}

// certain reports whether a fault would remain with the real schemas in place of those that accept
// every value. Some keywords fail on too much acceptance.
func certain(err *jsonschema.ValidationError) bool {
	switch fault := err.ErrorKind.(type) {
	case *kind.Not:
		return false
	case *kind.OneOf:
		return len(fault.Subschemas) == 0 && !slices.ContainsFunc(err.Causes, uncertain)
	case *kind.AnyOf:
		return !slices.ContainsFunc(err.Causes, uncertain)
	case *kind.FalseSchema:
		return !strings.Contains(err.SchemaURL, "/unevaluated")
	}
	return len(err.Causes) == 0 || slices.ContainsFunc(err.Causes, certain)
}

func uncertain(err *jsonschema.ValidationError) bool { return !certain(err) }

// sortCauses makes the same fault give the same text: the validator walks maps in random order.
func sortCauses(err *jsonschema.ValidationError) {
	if extra, ok := err.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(extra.Properties)
	}
	for _, cause := range err.Causes {
		sortCauses(cause)
	}
	slices.SortStableFunc(err.Causes, func(a, b *jsonschema.ValidationError) int {
		if order := slices.Compare(a.InstanceLocation, b.InstanceLocation); order != 0 {
			return order
		}
		return strings.Compare(a.Error(), b.Error())
	})
}

// referenceLoader resolves a schema's references with neither the file system nor the network. A file must be
// in the chart. Anything remote accepts every value, as an unknown URN does in Helm: public charts refer to
// Kubernetes' own schemas by URL, and the API server checks those fields anyway.
type referenceLoader struct {
	chart      *chartv2.Chart
	permissive map[string]any
	unfetched  []string
}

// Load implements jsonschema.URLLoader.
func (l *referenceLoader) Load(address string) (any, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	data := l.file(address, parsed)
	switch {
	case data != nil:
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		l.admitTargets(document)
		return document, err
	case parsed.Scheme == "file":
		return nil, errors.New("a values schema may refer only to files of its own chart")
	}
	l.unfetched = append(l.unfetched, address)
	return l.permissive, nil
}

func (l *referenceLoader) file(address string, parsed *url.URL) []byte {
	if address == schemaURL {
		return l.chart.Schema
	}
	for _, file := range l.chart.Files {
		if parsed.Scheme == "file" && parsed.Path == "/"+file.Name {
			return file.Data
		}
	}
	return nil
}

// admitTargets adds an empty schema to the permissive one wherever a reference points into another document.
func (l *referenceLoader) admitTargets(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			l.admitTargets(child)
		}
	case map[string]any:
		reference, _ := node["$ref"].(string)
		if target, err := url.Parse(reference); err == nil && !strings.HasPrefix(reference, "#") {
			l.admit(target.Fragment)
		}
		for _, child := range node {
			l.admitTargets(child)
		}
	}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (l *referenceLoader) admit(pointer string) {
	at := l.permissive
	for _, token := range strings.Split(pointer, "/")[1:] {
		token = pointerEscapes.Replace(token)
		next, ok := at[token].(map[string]any)
		if !ok {
			next = map[string]any{}
			at[token] = next
		}
		at = next
	}
}
