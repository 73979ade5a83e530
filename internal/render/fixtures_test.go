package render

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shared serves the tests that need no limits of their own.
var shared *Pool

func TestMain(m *testing.M) {
	ServeIfChild()
	shared = NewPool(Limits{})
	defer shared.Close()
	m.Run()
}

var origin = map[string]string{"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "apps"}

// files maps a chart's paths to their content.
type files map[string]string

func writeChart(t testing.TB, content files) Chart {
	t.Helper()
	dir := t.TempDir()
	if content["Chart.yaml"] == "" {
		content["Chart.yaml"] = chartYAML("demo", "")
	}
	for name, text := range content {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return Chart{Path: dir, Digest: dir}
}

func chartYAML(name, more string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" + more
}

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  " + data + "\n"
}

func oneTemplate(t testing.TB, text string) Chart {
	t.Helper()
	return writeChart(t, files{"templates/a.yaml": text})
}

func install(chart Chart) Request {
	return Request{Chart: chart, Name: "web", Namespace: "apps", Revision: 1, OriginLabels: origin}
}

func mustRender(t testing.TB, pool *Pool, request Request) *Result {
	t.Helper()
	result, err := pool.Render(t.Context(), request)
	must(t, err)
	return result
}

func mustFail(t testing.TB, pool *Pool, request Request, kind ErrorKind, mentions ...string) *Error {
	t.Helper()
	_, err := pool.Render(t.Context(), request)
	failed, ok := errors.AsType[*Error](err)
	if !ok || failed.Kind != kind {
		t.Fatalf("got %#v, want an error of kind %s", err, kind)
	}
	mustContain(t, failed.Message, mentions...)
	return failed
}

func mustContain(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
