package repository

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"
)

// HTTP is a chart repository, or any other folder of files, served with ETags.
type HTTP struct {
	*Server
	dir string
}

// NewHTTP starts a repository with the given charts.
func NewHTTP(t testing.TB, charts ...Files) *HTTP {
	t.Helper()
	dir := t.TempDir()
	h := &HTTP{dir: dir, Server: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, err := os.ReadFile(filepath.Join(dir, filepath.Base(r.URL.Path))); err == nil {
			w.Header().Set("Etag", `"`+digest.FromBytes(data).Encoded()+`"`)
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))}
	if len(charts) > 0 {
		h.Add(t, charts...)
	}
	return h
}

// Add packages charts, and runs "helm repo index".
func (h *HTTP) Add(t testing.TB, charts ...Files) {
	t.Helper()
	for _, chart := range charts {
		archive := Package(t, chart)
		must(t, os.Rename(archive, filepath.Join(h.dir, filepath.Base(archive))))
	}
	Helm(t, "repo", "index", h.dir)
}

// Put serves a file, and returns its URL and digest. The index does not change.
func (h *HTTP) Put(t testing.TB, name string, data []byte) (url, sum string) {
	t.Helper()
	staged := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(staged, data, 0o600))
	must(t, os.Rename(staged, filepath.Join(h.dir, name)))
	return h.URL + "/" + name, digest.FromBytes(data).String()
}

// File returns the content of a served file.
func (h *HTTP) File(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(h.dir, name))
	must(t, err)
	return data
}
