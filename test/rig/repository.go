package rig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/yaml"
)

const indexFile = "index.yaml"

// Repository is an HTTP Helm repository on loopback.
type Repository struct {
	server *httptest.Server

	mu        sync.Mutex
	entries   map[string]map[string]map[string]any // By chart name, then by version.
	padding   []byte
	files     map[string]file
	downloads int
	fetches   int
	down      bool
	delay     time.Duration
}

type file struct {
	content []byte
	header  http.Header
	isChart bool
}

// NewRepository starts an empty repository.
func NewRepository() *Repository {
	r := &Repository{entries: map[string]map[string]map[string]any{}, files: map[string]file{}}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	return r
}

// Close stops the server.
func (r *Repository) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// URL returns the repository's address.
func (r *Repository) URL() string { return r.server.URL }

// Manifest returns a HelmRepository of that name for this repository, as YAML.
func (r *Repository) Manifest(name string) string {
	return fmt.Sprintf("apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: %s}\nspec: {interval: 1h, url: %q}\n", name, r.URL())
}

// Add publishes a chart: one from NewChart, or a folder from os.DirFS.
func (r *Repository) Add(chart fs.FS) error {
	archive, err := Pack(chart)
	if err != nil {
		return err
	}
	_, _, err = r.AddArchive(archive)
	return err
}

// AddArchive publishes a packaged chart, in place of any with its name and version.
func (r *Repository) AddArchive(archive []byte) (name, version string, err error) {
	metadata, err := metadataOf(archive)
	if err != nil {
		return "", "", err
	}
	name, version = fmt.Sprint(metadata["name"]), fmt.Sprint(metadata["version"])
	path := name + "-" + version + ".tgz"
	entry := maps.Clone(metadata)
	entry["urls"] = []string{path}
	entry["digest"] = fmt.Sprintf("%x", sha256.Sum256(archive))

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[name] == nil {
		r.entries[name] = map[string]map[string]any{}
	}
	r.entries[name][version] = entry
	r.files[path] = file{content: archive, isChart: true}
	delete(r.files, indexFile)
	return name, version, r.addToRegistry(name, version, metadata, archive)
}

// PadIndex adds about that many bytes of other charts' entries to the index.
func (r *Repository) PadIndex(size int) {
	const versionsEach = 200
	var padding []byte
	for i := 0; len(padding) < size; i++ {
		name, minor := fmt.Sprintf("other-%d", i/versionsEach), i%versionsEach
		if minor == 0 {
			padding = fmt.Appendf(padding, "  %s:\n", name)
		}
		padding = fmt.Appendf(padding, paddingEntry, name, minor, sha256.Sum256(fmt.Append(nil, i)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.padding = padding
	delete(r.files, indexFile)
}

const paddingEntry = `  - annotations:
      category: Infrastructure
      images: |
        - name: %[1]s
          image: registry.example/%[1]s:1.%[2]d.0
    apiVersion: v2
    appVersion: 1.%[2]d.0
    created: "2025-01-02T03:04:05Z"
    dependencies:
    - name: common
      repository: oci://registry.example/charts
      version: 2.x.x
    description: One of the many charts that fill a large repository, described at
      the length that such charts usually are.
    digest: %[3]x
    home: https://charts.example/%[1]s
    keywords:
    - database
    - cluster
    maintainers:
    - name: Maintainers
      url: https://charts.example
    name: %[1]s
    urls:
    - %[1]s-1.%[2]d.0.tgz
    version: 1.%[2]d.0
`

// SetDown makes every request fail with 503, or work again.
func (r *Repository) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// SetDelay makes every later request take that long.
func (r *Repository) SetDelay(delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = delay
}

// Downloads returns how many chart archives have been served.
func (r *Repository) Downloads() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads
}

// IndexFetches returns how many times the index has been served.
func (r *Repository) IndexFetches() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fetches
}

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	delay := r.delay
	r.mu.Unlock()
	select {
	case <-time.After(delay):
	case <-request.Context().Done():
		return
	}
	f, status := r.read(strings.TrimPrefix(request.URL.Path, "/"))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", fmt.Sprint(len(f.content)))
	maps.Copy(w.Header(), f.header)
	w.WriteHeader(status)
	_, _ = w.Write(f.content) // Fails only if the client has gone.
}

func (r *Repository) read(path string) (f file, status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, found := r.files[path]
	switch {
	case r.down:
		return file{}, http.StatusServiceUnavailable
	case path == indexFile:
		r.fetches++
		if !found {
			index, err := r.index()
			if err != nil {
				return file{content: []byte(err.Error())}, http.StatusInternalServerError
			}
			r.files[path] = file{content: index}
		}
	case !found:
		return file{}, http.StatusNotFound
	case f.isChart:
		r.downloads++
	}
	return r.files[path], http.StatusOK
}

func (r *Repository) index() ([]byte, error) {
	entries := map[string][]map[string]any{}
	for name, versions := range r.entries {
		for _, version := range slices.Sorted(maps.Keys(versions)) {
			entries[name] = append(entries[name], versions[version])
		}
	}
	// "entries" sorts last, so the padding continues it.
	index, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": entries})
	if len(entries) == 0 {
		return index, err
	}
	return append(index, r.padding...), err
}
