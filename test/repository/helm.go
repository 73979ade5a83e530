// Package repository runs chart repositories for tests, on loopback: one over
// HTTP and one OCI registry, both filled by the helm CLI.
package repository

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/headwaycd/headway/test/programs"
)

// Files are the contents of a folder, by relative path.
type Files map[string]string

// Chart returns a chart with one ConfigMap, named for the release, that shows
// the chart's version and the value "greeting". Each of more adds or replaces files.
func Chart(name, version string, more ...Files) Files {
	files := Files{
		"Chart.yaml":  fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version),
		"values.yaml": "greeting: hello\n",
		"templates/configmap.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  greeting: {{ .Values.greeting | quote }}
`,
	}
	for _, m := range more {
		maps.Copy(files, m)
	}
	return files
}

// Under returns the files, moved into a folder.
func (f Files) Under(folder string) Files {
	moved := Files{}
	for name, content := range f {
		moved[folder+"/"+name] = content
	}
	return moved
}

// Tarball returns a gzipped archive of the files, with their paths exactly as given.
func Tarball(tb testing.TB, folders ...Files) []byte {
	tb.Helper()
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	for _, files := range folders {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			must(tb, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}))
			_, err := archive.Write([]byte(files[name]))
			must(tb, err)
		}
	}
	must(tb, archive.Close())
	must(tb, zip.Close())
	return out.Bytes()
}

// Package runs "helm package" on a chart, and returns the archive's path.
func Package(tb testing.TB, chart Files) string {
	tb.Helper()
	source, out := tb.TempDir(), tb.TempDir()
	for name, content := range chart {
		path := filepath.Join(source, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o700))
		must(tb, os.WriteFile(path, []byte(content), 0o600))
	}
	Helm(tb, "package", source, "--destination", out)
	archives, err := filepath.Glob(filepath.Join(out, "*.tgz"))
	must(tb, err)
	return archives[0]
}

// Helm runs the helm CLI with an empty home folder.
func Helm(tb testing.TB, args ...string) {
	tb.Helper()
	helm, err := programs.Helm(tb.Context())
	must(tb, err)
	cmd := exec.CommandContext(tb.Context(), helm, args...)
	cmd.Env = []string{"HOME=" + tb.TempDir()}
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("helm %v: %v\n%s", args, err, out)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
