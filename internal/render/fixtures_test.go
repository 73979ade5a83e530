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

func writeChart(tb testing.TB, content files) Chart {
	tb.Helper()
	dir := tb.TempDir()
	if content["Chart.yaml"] == "" {
		content["Chart.yaml"] = chartYAML("demo", "")
	}
	for name, text := range content {
		path := filepath.Join(dir, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o750))
		must(tb, os.WriteFile(path, []byte(text), 0o600))
	}
	return Chart{Path: dir, Digest: dir}
}

func chartYAML(name, more string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" + more
}

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  " + data + "\n"
}

func oneTemplate(tb testing.TB, text string) Chart {
	tb.Helper()
	return writeChart(tb, files{"templates/a.yaml": text})
}

func install(chart Chart) Request {
	return Request{Chart: chart, Name: "web", Namespace: "apps", Revision: 1, OriginLabels: origin}
}

func mustRender(tb testing.TB, pool *Pool, request Request) *Result {
	tb.Helper()
	result, err := pool.Render(tb.Context(), request)
	must(tb, err)
	return result
}

func mustFail(tb testing.TB, pool *Pool, request Request, kind ErrorKind, mentions ...string) Error {
	tb.Helper()
	_, err := pool.Render(tb.Context(), request)
	failed, ok := errors.AsType[*Error](err)
	if !ok || failed.Kind != kind {
		tb.Fatalf("got %#v, want an error of kind %s", err, kind)
	}
	mustContain(tb, failed.Message, mentions...)
	return *failed
}

func mustContain(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
