package render

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/common"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

func TestFaultsNameTheirCauseAndWhetherTheClusterMatters(t *testing.T) {
	t.Parallel()
	template := func(text string) files { return files{"templates/a.yaml": text} }
	for name, test := range map[string]struct {
		chart   files
		kind    ErrorKind
		cluster bool
		want    string
	}{
		"bad Chart.yaml":    {files{"Chart.yaml": "name: demo"}, ChartInvalid, false, "version is required"},
		"bad values.yaml":   {files{"values.yaml": "a: b: c"}, ChartInvalid, false, "values.yaml"},
		"bad crds file":     {files{"crds/a.yaml": "a: b: c"}, ChartInvalid, false, "demo/crds/a.yaml"},
		"kubeVersion":       {files{"Chart.yaml": chartYAML("demo", "kubeVersion: <1.0.0")}, KubeVersion, true, "<1.0.0"},
		"syntax":            {template("{{ .Capabilities.KubeVersion }}\n{{ if }}"), Template, false, "demo/templates/a.yaml:2"},
		"required":          {template("\n\n{{ required `set a host` .Values.host }}"), Template, false, "a.yaml:3:3): set a host"},
		"endless include":   {template(`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`), Template, false, "nested reference"},
		"invalid YAML":      {template("a: 1\n  b: 2"), Template, false, "demo/templates/a.yaml: yaml: line 2"},
		"no kind":           {template("metadata: {name: a}"), Template, false, "a.yaml: an object has no kind"},
		"numeric label":     {template("{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {v: 1}}}"), Template, false, "metadata.labels"},
		"merge of a string": {template(`"<<": text`), Template, false, "line 1: << takes a map"},
		"twice":             {files{"templates/a.yaml": configMap("x", ""), "templates/b.yaml": configMap("x", "")}, Template, false, "by demo/templates/a.yaml and by demo/templates/b.yaml"},
		"terminal codes":    {template(`{{ fail "a\x1b[2Jb" }}`), Template, false, "a\uFFFD[2Jb"},
		"long message":      {template(`{{ fail (repeat 100000 "x") }}`), Template, false, "a.yaml:1:3):\n[...]"},

		"capabilities read later": {template(`{{ fail "no" }}{{ .Capabilities.KubeVersion }}`), Template, false, "no"},
		"after capabilities":      {template(`{{ if not (.Capabilities.APIVersions.Has "a/v1") }}{{ fail "no" }}{{ end }}`), Template, true, "no"},
		"after encoded ones":      {template(`{{ if not (contains "a/v1" (toYaml .Capabilities)) }}{{ fail "no" }}{{ end }}`), Template, true, "no"},
		"after lookup":            {template(`{{ if not (lookup "v1" "Secret" "a" "b") }}{{ fail "no" }}{{ end }}`), Template, true, "no"},
		"invalid YAML by version": {template(`{{ if .Capabilities.KubeVersion.Major }}a: b: c{{ end }}`), Template, true, "YAML parse error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed := mustFail(t, shared, install(writeChart(t, test.chart)), test.kind, test.want)
			if failed.DependsOnCluster != test.cluster || len(failed.Message) > maxMessageBytes+100 {
				t.Errorf("DependsOnCluster is %t for a message of %d bytes", failed.DependsOnCluster, len(failed.Message))
			}
		})
	}
}

func TestWhatIsNoArchiveIsInvalidWithoutNamingTheCachePath(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "a.tgz")
	must(t, os.WriteFile(path, []byte("<html>Sign in</html>"), 0o600))
	if message := mustFail(t, shared, install(Chart{Path: path}), ChartInvalid, "gzipped archive").Message; strings.Contains(message, path) {
		t.Error(message)
	}
}

func TestAPatchWithoutATargetFailsThePostRenderer(t *testing.T) {
	t.Parallel()
	request := healthy(t)
	patch := fluxkustomize.Patch{Patch: "{apiVersion: v1, kind: Service, metadata: {name: absent}}"}
	request.PostRenderers = []helmv2.PostRenderer{{}, {Kustomize: &helmv2.Kustomize{Patches: []fluxkustomize.Patch{patch}}}}
	mustFail(t, shared, request, PostRender, "postRenderers[1]", "absent")
}

func TestOnlyTheCommandLineRefusesLibrariesAndMissingDependencies(t *testing.T) {
	t.Parallel()
	for more, want := range map[string]string{"type: library": "library chart", "dependencies: [{name: db, version: 1.0.0}]": "dependency db"} {
		request := install(writeChart(t, files{"Chart.yaml": chartYAML("demo", more)}))
		mustRender(t, shared, request)
		request.CheckInstallable = true
		mustFail(t, shared, request, ChartInvalid, want)
	}
}

func TestWhatHelmAcceptsAndKustomizeDoesNotIsRendered(t *testing.T) {
	t.Parallel()
	hook := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {helm.sh/hook: pre-install}}}"
	result := mustRender(t, shared, install(oneTemplate(t, configMap("a", "k: first\n  k: last\n  9000: port")+"---\n"+hook)))
	mustContain(t, string(result.Objects[0].JSON), `"data":{"9000":"port","k":"last"}`)
	if len(result.Hooks) != 1 {
		t.Errorf("got %d hooks", len(result.Hooks))
	}
}

func TestEachRenderSeesItsOwnCluster(t *testing.T) {
	t.Parallel()
	request := install(oneTemplate(t, configMap("a", `v: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.Version }}"`)))
	vendored, err := common.ParseKubeVersion("v1.33.4-gke.1")
	must(t, err)
	other := &common.Capabilities{KubeVersion: *vendored}
	for _, capabilities := range []*common.Capabilities{recentCluster, other, other, recentCluster} {
		request.Capabilities = capabilities
		mustContain(t, mustRender(t, shared, request).Manifest, capabilities.KubeVersion.String()+" "+capabilities.KubeVersion.Version)
	}
}

func TestARenderCannotChangeTheChartForTheNext(t *testing.T) {
	pool := newPool(t, Limits{})
	chart := writeChart(t, files{
		"Chart.yaml":          "{apiVersion: v2, name: demo, version: 1.0.0, annotations: {a: b}}",
		"templates/NOTES.txt": `{{ len .Chart.Annotations }}{{ $_ := mergeOverwrite .Chart (dict "Annotations" (split "," "x,y")) }}`,
	})
	chart.Digest = "sha256:cached"
	for range 2 {
		if notes := mustRender(t, pool, install(chart)).Notes; notes != "1" {
			t.Errorf("the chart has %s annotations", notes)
		}
	}
}

func TestLookupRunsInTheParentOncePerQuestion(t *testing.T) {
	t.Parallel()
	request := install(oneTemplate(t, configMap("a", `v: "{{ range until 3 }}{{ (lookup "v1" "Secret" "ns" "a").n }} {{ end }}{{ lookup "v1" "Secret" "ns" "b" }}"`)))
	var asked []Query
	request.Lookup = func(_ context.Context, query Query) ([]byte, error) {
		asked = append(asked, query)
		return map[string][]byte{"a": []byte(`{"n": 1000000}`)}[query.Name], nil
	}
	mustContain(t, mustRender(t, shared, request).Manifest, "1000000 1000000 1000000 map[]")
	if want := []Query{{"v1", "Secret", "ns", "a"}, {"v1", "Secret", "ns", "b"}}; !slices.Equal(asked, want) {
		t.Errorf("asked %v", asked)
	}

	denied := errors.New("secrets is forbidden")
	request.Lookup = func(context.Context, Query) ([]byte, error) { return nil, denied }
	if failed := mustFail(t, shared, request, Template, "a.yaml:6", denied.Error()); !failed.DependsOnCluster || !errors.Is(&failed, denied) {
		t.Errorf("got %#v", failed)
	}
}

func definition(kind string) string {
	return "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: " + kind + "}\n" +
		"spec: {group: example.com, names: {kind: " + kind + "}, versions: [{name: v1, served: true}, {name: v0, served: false}]}\n"
}

func TestTemplatesSeeTheChartsCRDsAsInstalled(t *testing.T) {
	t.Parallel()
	request := install(writeChart(t, files{
		"Chart.yaml":             chartYAML("demo", "dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]"),
		"values.yaml":            "sub: {enabled: false}",
		"crds/widget.yaml":       definition("Widget") + "---\n" + configMap("stray", ""),
		"charts/sub/Chart.yaml":  chartYAML("sub", ""),
		"charts/sub/crds/a.yaml": definition("Gadget"),
		"templates/a.yaml": configMap("a", `served: "{{ range list "v1" "v1/Widget" "v0" "v1/Gadget" }}{{ $.Capabilities.APIVersions.Has (print "example.com/" .) }},{{ end }}"
  {{- if .Capabilities.APIVersions.Has "example.com/v1" }}
  found: "{{ len (lookup "example.com/v1" "Widget" "" "").items }},{{ lookup "example.com/v1" "Widget" "" "a" }},{{ (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "Widget").spec.group }}"
  {{- end }}`),
	}))
	request.Capabilities = recentCluster
	request.Lookup = func(_ context.Context, query Query) ([]byte, error) {
		if query.Kind == "Widget" {
			return nil, errors.New("no such kind")
		}
		return nil, nil
	}
	result := mustRender(t, shared, request)
	mustContain(t, result.Manifest, "true,true,false,false", "0,map[],example.com")
	if len(result.CRDs) != 1 || result.CRDs[0].Source != "demo/crds/widget.yaml" {
		t.Fatalf("got the CRDs %v", result.CRDs)
	}
	mustContain(t, string(result.CRDs[0].JSON), `"helm.toolkit.fluxcd.io/name":"web"`)

	request.OriginLabels = nil
	if crds := mustRender(t, shared, request).CRDs; len(crds) != 2 || strings.Contains(string(crds[0].JSON), "labels") {
		t.Errorf("Helm installs all of crds/, unlabelled; got %v", crds)
	}
	request.SkipCRDs = true
	mustContain(t, mustRender(t, shared, request).Manifest, "false,false,false,false")
}

func TestSchemaFaultsAreHelmsAndAlwaysReadTheSame(t *testing.T) {
	t.Parallel()
	request := install(writeChart(t, files{
		"values.schema.json":            `{"properties": {"sub": {}}, "patternProperties": {"^n": {"type": "integer"}}, "additionalProperties": false}`,
		"charts/sub/Chart.yaml":         chartYAML("sub", ""),
		"charts/sub/values.schema.json": `{"required": ["host"]}`,
	}))
	request.Values = map[string]any{"n1": "x"}
	_, want := installWithSDK(t, offlineHelm(), request)
	if got := mustFail(t, shared, request, Schema); got.Message != strings.TrimSpace(want.Error()) || got.DependsOnCluster {
		t.Errorf("got %#v, want %q", got, want)
	}
	request.Values = map[string]any{"n1": "x", "n2": "x", "n3": "x", "a": 1, "b": 1, "c": 1}
	first := mustFail(t, shared, request, Schema, "/n3", "'a', 'b', 'c'").Message
	for range 10 {
		mustFail(t, shared, request, Schema, first)
	}
	request.SkipSchemaValidation = true
	mustRender(t, shared, request)
}

func TestSchemaReferencesStayInsideTheChart(t *testing.T) {
	t.Parallel()
	remote := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer remote.Close()
	outside := filepath.Join(t.TempDir(), "outside.json")
	must(t, os.WriteFile(outside, []byte("true"), 0o600))
	referring := func(target string) Request {
		request := install(writeChart(t, files{
			"values.schema.json": `{"properties": {"a": {"$ref": "` + target + `"}}}`,
			"schemas/a.json":     `{"$defs": {"a": {"type": "integer"}}}`,
		}))
		request.Values = map[string]any{"a": "text"}
		return request
	}
	for _, target := range []string{remote.URL + "/k8s.json", remote.URL + "/k8s.json#/definitions/io.k8s~1Pod/properties/spec", "urn:example:a"} {
		address, _, _ := strings.Cut(target, "#")
		mustContain(t, strings.Join(mustRender(t, shared, referring(target)).Warnings, "\n"), address)
	}
	for _, target := range []string{"file://" + outside, outside, "../.." + outside} {
		mustFail(t, shared, referring(target), Schema, "only to files of its own chart")
	}
	mustFail(t, shared, referring("schemas/a.json#/$defs/a"), Schema, "want integer")
}

func TestASchemaThatIsNotFetchedFailsNoValue(t *testing.T) {
	t.Parallel()
	const remote = `{"$ref": "urn:example:a"}`
	for _, schema := range []string{
		`{"oneOf": [` + remote + `, {"type": "object"}]}`, `{"not": ` + remote + `}`, `{"anyOf": [{"not": ` + remote + `}, {"type": "null"}]}`,
		`{"allOf": [` + remote + `], "unevaluatedProperties": false}`,
	} {
		request := install(writeChart(t, files{"values.schema.json": `{"properties": {"b": {"type": "string"}, "a": ` + schema + `}}`}))
		request.Values = map[string]any{"a": map[string]any{"key": "text"}}
		mustRender(t, shared, request)
		request.Values["b"] = true
		mustFail(t, shared, request, Schema, "want string")
	}
}

func TestLargestFilesRankChartFilesAndOutput(t *testing.T) {
	t.Parallel()
	result := mustRender(t, shared, install(writeChart(t, files{"docs/big.png": strings.Repeat("x", 900), "templates/a.yaml": `{{ repeat 500 "#" }}`})))
	want := []File{{"docs/big.png", 900}, {"output of demo/templates/a.yaml", 500}, {"templates/a.yaml", 20}}
	if !slices.Equal(result.LargestFiles, want) {
		t.Errorf("got %v", result.LargestFiles)
	}
}

func randomText(random *rand.Rand, pieces []string, most int) string {
	var text strings.Builder
	for range random.IntN(most) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestOutputIsSplitWhereHelmSplitsIt(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		text := randomText(random, []string{"---", "\n", "\n", "\r\n", " ", "\t", "-", "a: b", "#"}, 12)
		got := map[string]string{}
		for i, d := range splitOutput(map[string]string{"a": text}) {
			got["manifest-"+strconv.Itoa(i)] = d.text
		}
		if diff := cmp.Diff(releaseutil.SplitManifests(text), got); diff != "" {
			t.Fatalf("%q (-Helm +ours):\n%s", text, diff)
		}
	}
}

func TestAnyTextSurvivesTheStoredManifest(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 2))
	pieces := []string{
		"\n", "\n", "\r", " ", "\t", "---", "...", "#", ": ", "-", "'", `"`, `\`, "<<", "=", "yes", "~", "0", "1", "e", "x", "o", "b", ".", "_", ":",
		"2024-01-02", "é", "\u0085", "\u2028", "\ufeff", "\x00", "😀", "&", "*", "|", strings.Repeat("long ", 20),
	}
	request := install(oneTemplate(t, configMap("a", `{{ range $k, $v := .Values }}? {{ quote $k }}{{ "\n  " }}: {{ quote $v }}{{ "\n  " }}{{ end }}`)))
	for range 300 {
		request.Values = map[string]any{}
		for range 30 {
			request.Values[randomText(random, pieces, 4)] = randomText(random, pieces, 6)
		}
		delete(request.Values, "<<")
		result := mustRender(t, shared, request)
		var object struct{ Data map[string]any }
		stored := mustParse(t, result.Manifest)
		must(t, json.Unmarshal(stored[0].JSON, &object))
		if diff := cmp.Diff(request.Values, object.Data); diff != "" || !reflect.DeepEqual(stored, result.Objects) {
			t.Fatalf("(-written +read back):\n%s", diff)
		}
	}
}
