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
func NewHTTP(tb testing.TB, charts ...Files) *HTTP {
	tb.Helper()
	dir := tb.TempDir()
	h := &HTTP{dir: dir, Server: serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, err := os.ReadFile(filepath.Join(dir, filepath.Base(r.URL.Path))); err == nil {
			w.Header().Set("Etag", `"`+digest.FromBytes(data).Encoded()+`"`)
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))}
	if len(charts) > 0 {
		h.Add(tb, charts...)
	}
	return h
}

// Add packages charts, and runs "helm repo index".
func (h *HTTP) Add(tb testing.TB, charts ...Files) {
	tb.Helper()
	for _, chart := range charts {
		archive := Package(tb, chart)
		must(tb, os.Rename(archive, filepath.Join(h.dir, filepath.Base(archive))))
	}
	Helm(tb, "repo", "index", h.dir)
}

// Put serves a file, and returns its URL and digest. The index does not change.
func (h *HTTP) Put(tb testing.TB, name string, data []byte) (url, sum string) {
	tb.Helper()
	staged := filepath.Join(tb.TempDir(), name)
	must(tb, os.WriteFile(staged, data, 0o600))
	must(tb, os.Rename(staged, filepath.Join(h.dir, name)))
	return h.URL + "/" + name, digest.FromBytes(data).String()
}

// File returns the content of a served file.
func (h *HTTP) File(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(h.dir, name))
	must(tb, err)
	return data
}
