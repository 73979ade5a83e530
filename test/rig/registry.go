package rig

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// OCIURL returns the address of the repository as a read-only, plain-HTTP OCI
// registry. A chart is at OCIURL() + "/" + its name.
func (r *Repository) OCIURL() string {
	return "oci://" + strings.TrimPrefix(r.URL(), "http://") + "/charts"
}

// addToRegistry stores what `helm push` would, at the paths that a registry serves it from.
func (r *Repository) addToRegistry(name, version string, metadata map[string]any, archive []byte) error {
	prefix := "v2/charts/" + name
	blob := func(mediaType string, content []byte, isChart bool) ocispec.Descriptor {
		id := digest.FromBytes(content)
		r.files[prefix+"/blobs/"+id.String()] = file{content: content, isChart: isChart}
		return ocispec.Descriptor{MediaType: mediaType, Digest: id, Size: int64(len(content))}
	}
	config, err := json.Marshal(metadata)
	if err != nil {
		return err
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    blob("application/vnd.cncf.helm.config.v1+json", config, false),
		Layers:    []ocispec.Descriptor{blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive, true)},
	})
	if err != nil {
		return err
	}
	id := digest.FromBytes(manifest).String()
	header := http.Header{"Content-Type": {ocispec.MediaTypeImageManifest}, "Docker-Content-Digest": {id}}
	for _, reference := range []string{tagOf(version), id} {
		r.files[prefix+"/manifests/"+reference] = file{content: manifest, header: header}
	}

	var tags []string
	for _, version := range slices.Sorted(maps.Keys(r.entries[name])) {
		tags = append(tags, tagOf(version))
	}
	list, err := json.Marshal(map[string]any{"name": "charts/" + name, "tags": tags})
	r.files[prefix+"/tags/list"] = file{content: list}
	r.files["v2/"] = file{content: []byte("{}")}
	return err
}

func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }
