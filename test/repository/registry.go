package repository

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/inmemory" // The registry's storage.
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sirupsen/logrus"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
)

// Registry is the distribution project's OCI registry, without TLS.
type Registry struct {
	*Server
	// Charts is the oci:// address under which Push puts charts.
	Charts string
}

// NewRegistry starts a registry with the given charts.
func NewRegistry(t testing.TB, charts ...Files) *Registry {
	t.Helper()
	logrus.SetOutput(io.Discard)
	config := &configuration.Configuration{Storage: configuration.Storage{
		"inmemory":    {},
		"delete":      {"enabled": true},
		"maintenance": {"uploadpurging": map[any]any{"enabled": false}},
	}}
	config.Tags.MaxTags = 1000
	r := &Registry{Server: serve(t, handlers.NewApp(context.WithoutCancel(t.Context()), config))}
	r.Charts = strings.Replace(r.URL, "http", "oci", 1) + "/charts"
	r.Push(t, charts...)
	return r
}

// Push packages charts, and runs "helm push".
func (r *Registry) Push(t testing.TB, charts ...Files) {
	t.Helper()
	for _, chart := range charts {
		Helm(t, "push", Package(t, chart), r.Charts, "--plain-http")
	}
}

// Client returns a client for the repository of a chart.
func (r *Registry) Client(t testing.TB, name string) *remote.Repository {
	t.Helper()
	client, err := remote.NewRepository(strings.TrimPrefix(r.Charts, "oci://") + "/" + name)
	must(t, err)
	client.PlainHTTP = true
	return client
}

// Manifest returns the descriptor of what a tag points at.
func (r *Registry) Manifest(t testing.TB, name, tag string) ocispec.Descriptor {
	t.Helper()
	manifest, err := r.Client(t, name).Resolve(t.Context(), tag)
	must(t, err)
	return manifest
}

// Layer is one layer of an artifact.
type Layer struct {
	MediaType   string
	Data        []byte
	Annotations map[string]string
}

// PushArtifact pushes any artifact, under a tag or as a referrer of subject.
func (r *Registry) PushArtifact(t testing.TB, name, tag string, subject *ocispec.Descriptor, layers ...Layer) ocispec.Descriptor {
	t.Helper()
	client := r.Client(t, name)
	options := oras.PackManifestOptions{Subject: subject}
	for _, layer := range layers {
		pushed, err := oras.PushBytes(t.Context(), client, layer.MediaType, layer.Data)
		must(t, err)
		pushed.Annotations = layer.Annotations
		options.Layers = append(options.Layers, pushed)
	}
	manifest, err := oras.PackManifest(t.Context(), client, oras.PackManifestVersion1_1, layers[0].MediaType, options)
	must(t, err)
	if tag != "" {
		must(t, client.Tag(t.Context(), manifest, tag))
	}
	return manifest
}
