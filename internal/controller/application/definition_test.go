package application

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/controller/application/structural"
)

const sizedSchema = `{type: object, additionalProperties: false, properties: {size: {type: integer, default: 1}, tier: {type: string, default: low}, note: {type: string}}}`

func TestTheAPIServerValidatesAndDefaultsApplications(t *testing.T) {
	t.Parallel()
	o := offer(t, sizedSchema, webChart+`, values: {tier: gold}`)
	for _, c := range []struct{ name, spec, want string }{
		{"a", `{size: many}`, "must be of type integer"},
		{"a", `{colour: red}`, "unknown field"},
		{"a", `{tier: free}`, "fixed by the platform"},
		{"a.b", `{}`, "metadata.name"},
		{strings.Repeat("a", 50), `{}`, "metadata.name"},
	} {
		if _, err := o.try(t, c.name, c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.name, c.spec, err, c.want)
		}
	}
	o.order(t, "a", `{}`)
	o.release(t, "a", `"values":{"size":1,"tier":"gold"}`)
}

func TestABadDefinitionSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ schema, release, reason, fragment string }{
		{`{type: object, properties: {a: {type: strung}}}`, webChart, "InvalidSchema", "schema.properties[a].type"},
		{`{type: object, properties: {a: {type: string, default: 1}}}`, webChart, "InvalidSchema", "default"},
		{`{type: array}`, webChart, "InvalidSchema", "must be object"},
		{openSchema, webChart + `, timeuot: 1m`, "InvalidRelease", "timeuot"},
		{openSchema, webChart + `, install: {crds: Sometimes}`, "InvalidRelease", "install.crds"},
		{openSchema, `timeout: 1m`, "InvalidRelease", "chartRef"},
		{`null`, `chartRef: {kind: OCIRepository, name: absent, namespace: default}`, "ChartUnavailable", "default/absent"},
	} {
		wantCondition(t, propose(t, c.schema, c.release).Unstructured, "Ready=False/"+c.reason, c.fragment)
	}
}

func TestATakenNameIsExplainedAndCanBeCorrected(t *testing.T) {
	t.Parallel()
	first, second := offer(t, openSchema, webChart), offer(t, openSchema, webChart)
	for _, names := range []string{
		`{kind: ` + first.kind + `}`,
		`{kind: ` + strings.ToUpper(first.kind) + `}`,
		`{kind: ` + second.kind + `, plural: ` + first.GetName() + `s}`,
		`{plural: others, shortNames: [` + first.GetName() + `]}`,
	} {
		patch(t, second.Unstructured, `spec: {names: `+names+`}`)
		wantCondition(t, second.Unstructured, "Ready=False/NameConflict", first.GetName())
	}
	patch(t, second.Unstructured, `spec: {names: {shortNames: null}}`)
	wantCondition(t, second.Unstructured, "Ready=True/Served", "others")
	first.order(t, "a", `{}`)
	first.release(t, "a", "")
}

func TestAChangeReachesEveryApplicationUnlessItWouldLoseSomething(t *testing.T) {
	t.Parallel()
	o := offer(t, sizedSchema, webChart)
	app := o.order(t, "a", `{note: keep}`)
	before := o.release(t, "a", "keep")
	for i, c := range []struct{ change, undo, reason, fragment string }{
		{`release: {chart: {spec: {chart: other}}}`, `release: {chart: {spec: {chart: web}}}`, "WouldUninstall", "another chart"},
		{`release: {releaseName: other}`, `release: {releaseName: null}`, "WouldUninstall", "release name"},
		{`release: {targetNamespace: other}`, `release: {targetNamespace: null}`, "WouldUninstall", "target namespace"},
		{`release: {storageNamespace: other}`, `release: {storageNamespace: null}`, "WouldUninstall", "storage namespace"},
		{`names: {plural: renamed}`, `names: {plural: ` + o.GetName() + `s}`, "WouldUninstall", "plural"},
		{`schema: {properties: {note: null}}`, `schema: {properties: {note: {type: string}}}`, "WouldPruneValues", "spec.note"},
	} {
		patch(t, o.Unstructured, "spec: {"+c.change+"}")
		wantCondition(t, o.Unstructured, "Ready=False/"+c.reason, c.fragment)
		patch(t, app, fmt.Sprintf(`spec: {size: %d}`, 10+i))
		if hr := o.release(t, "a", fmt.Sprintf(`"note":"keep","size":%d`, 10+i)); hr.UID != before.UID || uninstallCause(before, hr) != "" {
			t.Fatalf("%s reached the release: %+v", c.change, hr.Spec)
		}
		patch(t, o.Unstructured, "spec: {"+c.undo+"}")
	}
	patch(t, o.Unstructured, `spec: {release: {chart: {spec: {version: 2.x}}, values: {note: imposed}}, schema: {properties: {added: {type: string, default: new}}}}`)
	o.release(t, "a", `"version":"2.x"`)
	o.release(t, "a", `"added":"new","note":"imposed"`)
	patch(t, app, `spec: {size: 99}`)
	o.release(t, "a", `"note":"imposed","size":99`)
}

func TestADeletedDefinitionServesItsApplicationsUntilTheLastIsGone(t *testing.T) {
	t.Parallel()
	o := offer(t, sizedSchema, webChart)
	app := o.order(t, "a", `{}`)
	must(t, admin.Delete(t.Context(), o.Unstructured))
	wantCondition(t, o.Unstructured, "Ready=False/InUse", o.namespace+"/a")
	patch(t, app, `spec: {size: 5}`)
	o.release(t, "a", `"size":5`)

	must(t, admin.Delete(t.Context(), app))
	wantGone(t, o.Unstructured)
	wantGone(t, &extv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: o.GetName() + "s.apps.headwaycd.io"}})
}

// TestTheSchemasOfPublicChartsBecomeWorkingCRDs takes the chart archives in the folder HEADWAY_CHARTS.
func TestTheSchemasOfPublicChartsBecomeWorkingCRDs(t *testing.T) {
	folder := os.Getenv("HEADWAY_CHARTS")
	if folder == "" {
		t.Skip("HEADWAY_CHARTS names no folder of charts")
	}
	archives, err := filepath.Glob(filepath.Join(folder, "*.tgz"))
	must(t, err)
	tried := 0
	for _, archive := range archives {
		if chart, err := loader.LoadFile(archive); err == nil && len(chart.Schema) > 0 {
			tried++
			t.Run(filepath.Base(archive), func(t *testing.T) { checkChartSchema(t, archive, chart.Values) })
		}
	}
	if tried == 0 {
		t.Fatalf("no chart in %s has a values.schema.json", folder)
	}
}

func checkChartSchema(t *testing.T, archive string, defaults map[string]any) {
	schema, err := chartSchema(archive, &helmv2.HelmReleaseSpec{})
	must(t, err)
	o := offer(t, toJSON(t, schema), webChart)
	// A null in values.yaml only marks a place.
	dropNulls(defaults)
	least := map[string]any{}
	for _, name := range schema.Required {
		if choices := schema.Properties[name].Enum; len(choices) > 0 {
			least[name], defaults[name] = choices[0], choices[0]
		}
	}
	o.order(t, "defaults", toJSON(t, defaults))
	o.order(t, "least", toJSON(t, least))
	if path := structural.Pruned(schema, defaults); path != "" {
		t.Errorf("the chart's own %s would be dropped", path)
	}
	if _, err := o.try(t, "unknown", `{noSuchValue: 1}`); !strings.Contains(fmt.Sprint(err), "noSuchValue") && schema.XPreserveUnknownFields == nil {
		t.Errorf("an unknown field gave %v", err)
	}
	for name, property := range schema.Properties {
		if property.Type == "object" || property.Type == "boolean" {
			if _, err := o.try(t, "mistyped", toJSON(t, map[string]any{name: 7})); !strings.Contains(fmt.Sprint(err), "must be of type") {
				t.Errorf("a number for %s gave %v", name, err)
			}
			return
		}
	}
	t.Error("no field has a type")
}

func dropNulls(values map[string]any) {
	for name, value := range values {
		if below, ok := value.(map[string]any); ok {
			dropNulls(below)
		} else if value == nil {
			delete(values, name)
		}
	}
}
