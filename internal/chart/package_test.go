package chart_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/repository"
)

func (f fixture) tree(t *testing.T, folders ...repository.Files) chart.Tree {
	t.Helper()
	blob, err := f.store.Put(bytes.NewReader(repository.Tarball(t, folders...)), artifact.Expect{MaxSize: 1 << 20})
	must(t, err)
	return chart.Tree{Digest: blob.Digest, Remote: func(url, name, versions string) (chart.Archive, error) {
		return f.session(t, chart.Access{}).Fetch(t.Context(), chart.Reference{Repository: url, Chart: name, Version: versions}, time.Time{})
	}}
}

func (f fixture) load(t *testing.T, blob artifact.Blob) *helmchart.Chart {
	t.Helper()
	path, _ := f.store.Path(blob.Digest)
	loaded, err := loader.Load(path)
	must(t, err)
	return loaded
}

func TestValuesFilesReplaceTheDefaultsReproducibly(t *testing.T) {
	t.Parallel()
	web := repository.NewHTTP(t, repository.Chart("app", "1.0.0+old", repository.Files{
		"a.yaml": "nested: {x: 1, y2: 1}\nlist: [1]\n", "env/b.yaml": "nested: {y2: 2}\nlist: [2]\n",
	}))
	changes := chart.Changes{BuildMetadata: "7", ValuesFiles: []string{"a.yaml", "gone.yaml", "./env/b.yaml"}, IgnoreMissingValuesFiles: true}
	var first artifact.Blob
	for range 2 {
		f := newFixture(t, chart.Limits{})
		source, err := f.session(t, chart.Access{}).Fetch(t.Context(), chart.Reference{Repository: web.URL, Chart: "app"}, time.Time{})
		must(t, err)
		result, err := f.Repackage(source, changes)
		must(t, err)
		loaded := f.load(t, result.Blob)
		want := map[string]any{"nested": map[string]any{"x": 1.0, "y2": 2.0}, "list": []any{2.0}}
		if loaded.Metadata.Version != "1.0.0+7" || !reflect.DeepEqual(loaded.Values, want) || len(result.ValuesFiles) != 2 {
			t.Fatalf("got version %s with %v from %v", loaded.Metadata.Version, loaded.Values, result.ValuesFiles)
		}
		if first.Size > 0 && result.Blob != first {
			t.Errorf("the second build is %v, the first %v", result.Blob, first)
		}
		first = result.Blob
		if _, err := f.Repackage(source, chart.Changes{ValuesFiles: []string{"gone.yaml"}}); !errors.Is(err, chart.ErrValuesFiles) {
			t.Errorf("a missing values file gives %v", err)
		}
	}
}

func TestAFolderIsBuiltWithItsDependencies(t *testing.T) {
	t.Parallel()
	f, web := newFixture(t, chart.Limits{}), repository.NewHTTP(t, repository.Chart("db", "1.0.0"), repository.Chart("db", "1.1.0"))
	dependencies := func(db string) string {
		return "dependencies:\n- {name: db, alias: store, version: '" + db + "', repository: '" + web.URL + "'}\n" +
			"- {name: lib, version: 2.x, repository: 'file://../lib'}\n- {name: kept, version: 3.0.0, repository: '" + web.URL + "'}\n"
	}
	app := repository.Chart("app", "1.0.0", repository.Files{".helmignore": "notes/\n*.bak\n", "notes/a.txt": "", "x.bak": "", "Chart.lock": dependencies("1.0.0")},
		repository.Chart("kept", "3.0.0").Under("charts/kept"))
	app["Chart.yaml"] += dependencies("1.x")
	tree := f.tree(t, app.Under("charts/app"), repository.Chart("lib", "2.1.0").Under("charts/lib"), repository.Files{"env/prod.yaml": "greeting: hi\n"})

	result, err := f.Build(tree, "./charts/app/", chart.Changes{BuildMetadata: "abc.1", ValuesFiles: []string{"env/prod.yaml"}})
	must(t, err)
	loaded := f.load(t, result.Blob)
	must(t, chartutil.ProcessDependencies(loaded, common.Values{}))
	var got []string
	for _, d := range loaded.Dependencies() {
		got = append(got, d.Name()+" "+d.Metadata.Version)
	}
	for _, file := range loaded.Files {
		got = append(got, file.Name)
	}
	slices.Sort(got)
	if want := []string{".helmignore", "kept 3.0.0", "lib 2.1.0", "store 1.0.0"}; !slices.Equal(got, want) || result.Version != "1.0.0+abc.1" || loaded.Values["greeting"] != "hi" {
		t.Errorf("got version %s with %q and %v, want %q", result.Version, got, loaded.Values, want)
	}
}

func TestABuildStaysInsideItsTreeAndEnds(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/Chart.yaml", []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n"), 0o600))
	for location, want := range map[string]string{"file://../../../../.." + outside: "no chart at path", "file://.": "a cycle", "file://../lib": "not in"} {
		f, app := newFixture(t, chart.Limits{}), repository.Chart("app", "1.0.0")
		app["Chart.yaml"] += "dependencies:\n- {name: app, version: 1.x, repository: '" + location + "'}\n"
		_, err := f.Build(f.tree(t, app.Under("app"), repository.Chart("app", "2.0.0").Under("lib")), "app", chart.Changes{})
		wantError(t, err, want)
	}
}

func TestAnArchiveInATreeIsTakenAsItIs(t *testing.T) {
	t.Parallel()
	f, packed := newFixture(t, chart.Limits{}), appArchive(t)
	result, err := f.Build(f.tree(t, repository.Files{"dist/app.tgz": string(packed)}), "dist/app.tgz", chart.Changes{})
	if err != nil || result.Packaged || result.Size != int64(len(packed)) || result.Version != "1.0.0" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestExtractingALayerAppliesIgnoreRules(t *testing.T) {
	t.Parallel()
	registry := repository.NewRegistry(t)
	for name, c := range map[string]struct {
		files  repository.Files
		ignore string
		want   []string
	}{
		"defaults": {repository.Files{"a.yaml": "", "logo.png": "", ".git/HEAD": ""}, "", []string{"a.yaml"}},
		"rules": {
			repository.Files{"a.yaml": "", "b.txt": "", "logo.png": "", ".git/HEAD": "", "sub/.sourceignore": "a.yaml\n", "sub/a.yaml": ""},
			"*.txt", []string{"a.yaml", "logo.png", "sub/.sourceignore"},
		},
	} {
		f := newFixture(t, chart.Limits{})
		pushed := registry.PushArtifact(t, name, "v1", nil, repository.Layer{MediaType: "application/gzip", Data: repository.Tarball(t, c.files)})
		remote, err := f.session(t, chart.Access{HTTPFallback: true}).Repository(t.Context(), registry.Charts+"/"+name)
		must(t, err)
		manifest, err := remote.Manifest(t.Context(), pushed.Digest)
		must(t, err)
		blob, err := remote.Extract(t.Context(), manifest.Layers[0], c.ignore)
		must(t, err)
		file, err := f.store.Read(blob.Digest)
		must(t, err)
		unzipped, err := gzip.NewReader(file)
		must(t, err)
		var got []string
		entries := tar.NewReader(unzipped)
		for h, err := entries.Next(); err == nil; h, err = entries.Next() {
			got = append(got, h.Name)
		}
		must(t, file.Close())
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
