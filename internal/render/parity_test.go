package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartv2util "helm.sh/helm/v4/pkg/chart/v2/util"
	kubefake "helm.sh/helm/v4/pkg/kube/fake"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"sigs.k8s.io/kustomize/api/filters/annotations"
	"sigs.k8s.io/kustomize/api/filters/labels"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"

	"github.com/headwaycd/headway/internal/manifest"
)

var recentCluster = &common.Capabilities{
	KubeVersion: common.KubeVersion{Version: "v1.34.1", Major: "1", Minor: "34"},
	APIVersions: common.DefaultVersionSet,
	HelmVersion: common.DefaultCapabilities.HelmVersion,
}

// slowChain post-renders as Flux does: every stage is kustomize's own, and parses and writes the whole stream.
type slowChain struct{ Request }

func (c slowChain) Run(in *bytes.Buffer) (*bytes.Buffer, error) {
	stream := in.Bytes()
	for _, renderer := range c.PostRenderers {
		built, err := build(stream, renderer.Kustomize)
		if err != nil {
			return nil, err
		}
		if stream, err = built.AsYaml(); err != nil {
			return nil, err
		}
	}
	at := func(path string) types.FsSlice { return types.FsSlice{{Path: path, CreateIfNotPresent: true}} }
	var filters []kio.Filter
	if m := c.CommonMetadata; m != nil {
		filters = append(filters, labels.Filter{Labels: m.Labels, FsSlice: at("metadata/labels")},
			annotations.Filter{Annotations: m.Annotations, FsSlice: at("metadata/annotations")})
	}
	for _, filter := range append(filters, labels.Filter{Labels: c.OriginLabels, FsSlice: at("metadata/labels")}) {
		resources, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(stream)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources.Resources() {
			if err := resource.ApplyFilter(filter); err != nil {
				return nil, err
			}
		}
		if stream, err = resources.AsYaml(); err != nil {
			return nil, err
		}
	}
	return bytes.NewBuffer(stream), nil
}

func offlineHelm() *action.Configuration {
	config := action.NewConfiguration()
	config.Releases = storage.Init(driver.NewMemory())
	config.KubeClient = &kubefake.PrintingKubeClient{Out: io.Discard}
	config.Capabilities = recentCluster
	return config
}

// installWithSDK returns the release that Helm's install action stores.
func installWithSDK(tb testing.TB, config *action.Configuration, request Request) (*releasev1.Release, error) {
	tb.Helper()
	chart, err := loader.Load(request.Chart.Path)
	must(tb, err)
	run := action.NewInstall(config)
	run.ReleaseName, run.Namespace = request.Name, request.Namespace
	run.SkipCRDs, run.DisableHooks, run.SkipSchemaValidation = true, true, request.SkipSchemaValidation
	if request.OriginLabels != nil {
		run.PostRenderer, run.PostRenderStrategy = slowChain{request}, action.PostRenderStrategy(request.Strategy)
	}
	made, err := run.RunWithContext(tb.Context(), chart, request.Values)
	release, _ := made.(*releasev1.Release)
	return release, err
}

func mustParse(tb testing.TB, text string) []manifest.Object {
	tb.Helper()
	objects, err := manifest.Parse(text)
	must(tb, err)
	return objects
}

func asJSON(tb testing.TB, value any) string {
	tb.Helper()
	data, err := json.Marshal(value)
	must(tb, err)
	return string(data)
}

// outline lists what a release would do, an entry for each object and hook.
func outline(tb testing.TB, text string, hooks []*releasev1.Hook, verbatim bool) []string {
	tb.Helper()
	var entries []string
	for _, object := range mustParse(tb, text) {
		entries = append(entries, object.Source+" "+string(object.JSON))
	}
	for _, hook := range hooks {
		copied := *hook
		if !verbatim {
			copied.Manifest = string(mustParse(tb, hook.Manifest)[0].JSON)
		}
		entries = append(entries, asJSON(tb, copied))
	}
	return entries
}

func mustEqualRelease(t *testing.T, got *Result, want *releasev1.Release, verbatim bool) {
	t.Helper()
	if diff := cmp.Diff(outline(t, want.Manifest, want.Hooks, verbatim), outline(t, got.Manifest, got.Hooks, verbatim)); diff != "" {
		t.Errorf("objects and hooks (-Helm +ours):\n%s", diff)
	}
	if verbatim && got.Manifest != want.Manifest {
		t.Errorf("manifest (-Helm +ours):\n%s", cmp.Diff(want.Manifest, got.Manifest))
	}
	if diff := cmp.Diff([]string{want.Info.Notes, asJSON(t, want.Config)}, []string{got.Notes, asJSON(t, got.Config)}); diff != "" {
		t.Errorf("notes and config (-Helm +ours):\n%s", diff)
	}
	mustBeConsistent(t, got, want)
}

func mustBeConsistent(t *testing.T, got *Result, want *releasev1.Release) {
	t.Helper()
	if diff := cmp.Diff(asJSON(t, want.Chart), string(got.Chart)); diff != "" {
		t.Errorf("stored chart (-Helm +ours):\n%.2000s", diff)
	}
	if !reflect.DeepEqual(got.Objects, mustParse(t, got.Manifest)) {
		t.Error("Objects is not what the manifest holds")
	}
}

func TestReleaseEqualsTheHelmSDKs(t *testing.T) {
	t.Parallel()
	created, err := chartv2util.Create("created", t.TempDir())
	must(t, err)
	patches := []helmv2.PostRenderer{
		{Kustomize: &helmv2.Kustomize{Patches: []fluxkustomize.Patch{
			{Patch: `[{"op": "add", "path": "/metadata/labels", "value": {"patched": "yes"}}]`, Target: &fluxkustomize.Selector{Kind: "Job|Service"}},
			{Patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {strategy: {rollingUpdate: {maxSurge: 2}}}}", Target: &fluxkustomize.Selector{Kind: "Deployment"}},
		}}},
		{Kustomize: &helmv2.Kustomize{Images: []fluxkustomize.Image{{Name: "nginx", NewName: "example.com/nginx", NewTag: "2"}}}},
	}
	stamp := &helmv2.CommonMetadata{Labels: map[string]string{"team": "true", "app": "over"}, Annotations: map[string]string{"cost": "12"}}
	for name, change := range map[string]func(*Request){
		"no post-rendering": func(r *Request) { r.OriginLabels = nil },
		"origin labels":     func(*Request) {},
		"common metadata":   func(r *Request) { r.CommonMetadata = stamp },
		"patches":           func(r *Request) { r.PostRenderers, r.CommonMetadata = patches, stamp },
		"separate hooks":    func(r *Request) { r.PostRenderers, r.Strategy = patches, helmv2.PostRenderStrategySeparate },
		"untouched hooks":   func(r *Request) { r.PostRenderers, r.Strategy = patches, helmv2.PostRenderStrategyNoHooks },
		"other values": func(r *Request) {
			r.Values = map[string]any{
				"cache": map[string]any{"enabled": false}, "global": map[string]any{"zone": "b"},
				"integer": int64(2000000), "float": 2000000.0, "removed": nil, "empty": []any{},
			}
		},
	} {
		for _, path := range []string{created, "testdata/mixed"} {
			t.Run(name+"/"+filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				request := install(Chart{Path: path, Digest: path})
				request.Capabilities = recentCluster
				change(&request)
				want, err := installWithSDK(t, offlineHelm(), request)
				must(t, err)
				for range 2 { // The second render starts from the cached chart.
					mustEqualRelease(t, mustRender(t, shared, request), want, request.OriginLabels == nil)
				}
			})
		}
	}
}

func TestReusedValuesEqualTheHelmSDKs(t *testing.T) {
	t.Parallel()
	template := configMap("a", "all: {{ toJson .Values | quote }}\n  release: {{ toJson .Release | quote }}")
	request := install(writeChart(t, files{"values.yaml": "{old: 1, both: old}", "templates/a.yaml": template}))
	request.OriginLabels, request.Values = nil, map[string]any{"kept": "yes", "dropped": "x", "map": map[string]any{"a": 1.0}}
	config := offlineHelm()
	_, err := installWithSDK(t, config, request)
	must(t, err)
	first := mustRender(t, shared, request)

	request.Chart = writeChart(t, files{"values.yaml": "{new: 1, both: new}", "templates/a.yaml": template})
	request.Values = map[string]any{"dropped": nil, "map": map[string]any{"b": 2.0}}
	request.Upgrade, request.Revision, request.Reuse = true, 2, &Reused{Chart: first.Chart, Config: first.Config}
	got := mustRender(t, shared, request)

	chart, err := loader.Load(request.Chart.Path)
	must(t, err)
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.ReuseValues = request.Namespace, true
	want, err := upgrade.RunWithContext(t.Context(), request.Name, chart, request.Values)
	must(t, err)
	mustEqualRelease(t, got, want.(*releasev1.Release), true)
}

// publicCharts returns the archives in the optional folder HEADWAY_CHARTS.
func publicCharts(tb testing.TB) []string {
	tb.Helper()
	folder := os.Getenv("HEADWAY_CHARTS")
	if folder == "" {
		tb.Skip("HEADWAY_CHARTS names no folder of chart archives")
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.tgz"))
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no archives in %s", folder)
	}
	return paths
}

// publicInstall takes values for a chart NAME from NAME.values.yaml beside it, if there is such a file.
func publicInstall(tb testing.TB, path string) Request {
	tb.Helper()
	request := install(Chart{Path: path, Digest: path})
	metadata, err := shared.Metadata(tb.Context(), request.Chart)
	must(tb, err)
	request.Values, err = common.ReadValuesFile(filepath.Join(filepath.Dir(path), metadata.Name+".values.yaml"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(tb, err)
	}
	// The SDK would fetch the remote schemas that some charts refer to.
	request.Capabilities, request.SkipCRDs, request.SkipSchemaValidation = recentCluster, true, true
	return request
}

func TestPublicChartsEqualTheHelmSDKs(t *testing.T) {
	for _, path := range publicCharts(t) {
		for mode, labels := range map[string]map[string]string{"helm": nil, "flux": origin} {
			t.Run(filepath.Base(path)+"/"+mode, func(t *testing.T) {
				request := publicInstall(t, path)
				request.OriginLabels = labels
				want, err := installWithSDK(t, offlineHelm(), request)
				must(t, err)
				request.SkipSchemaValidation = false
				if withCRDs := request; labels != nil {
					withCRDs.SkipCRDs = false
					mustRender(t, shared, withCRDs)
				}
				got := mustRender(t, shared, request)
				ours, theirs := outline(t, got.Manifest, got.Hooks, labels == nil), outline(t, want.Manifest, want.Hooks, labels == nil)
				if slices.Equal(ours, theirs) {
					mustEqualRelease(t, got, want, labels == nil)
					return
				}
				again := mustRender(t, shared, request)
				mustEqualUnlessRandom(t, theirs, ours, outline(t, again.Manifest, again.Hooks, labels == nil))
				mustBeConsistent(t, got, want)
			})
		}
	}
}

// mustEqualUnlessRandom compares the entries on which two of our own renders agree.
func mustEqualUnlessRandom(t *testing.T, want, got, again []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d objects and hooks, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] == again[i] && got[i] != want[i] {
			t.Errorf("(-Helm +ours):\n%s", cmp.Diff(strings.Split(want[i], ","), strings.Split(got[i], ",")))
		}
	}
}
