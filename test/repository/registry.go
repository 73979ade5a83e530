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
func NewRegistry(tb testing.TB, charts ...Files) *Registry {
	tb.Helper()
	logrus.SetOutput(io.Discard)
	config := &configuration.Configuration{Storage: configuration.Storage{
		"inmemory":    {},
		"delete":      {"enabled": true},
		"maintenance": {"uploadpurging": map[any]any{"enabled": false}},
	}}
	config.Tags.MaxTags = 1000
	r := &Registry{Server: serve(tb, handlers.NewApp(context.WithoutCancel(tb.Context()), config))}
	r.Charts = strings.Replace(r.URL, "http", "oci", 1) + "/charts"
	r.Push(tb, charts...)
	return r
}

// Push packages charts, and runs "helm push".
func (r *Registry) Push(tb testing.TB, charts ...Files) {
	tb.Helper()
	for _, chart := range charts {
		Helm(tb, "push", Package(tb, chart), r.Charts, "--plain-http")
	}
}

// Client returns a client for the repository of a chart.
func (r *Registry) Client(tb testing.TB, name string) *remote.Repository {
	tb.Helper()
	client, err := remote.NewRepository(strings.TrimPrefix(r.Charts, "oci://") + "/" + name)
	must(tb, err)
	client.PlainHTTP = true
	return client
}

// Manifest returns the descriptor of what a tag points at.
func (r *Registry) Manifest(tb testing.TB, name, tag string) ocispec.Descriptor {
	tb.Helper()
	manifest, err := r.Client(tb, name).Resolve(tb.Context(), tag)
	must(tb, err)
	return manifest
}

// Layer is one layer of an artifact.
type Layer struct {
	MediaType   string
	Data        []byte
	Annotations map[string]string
}

// PushArtifact pushes any artifact, under a tag or as a referrer of subject.
func (r *Registry) PushArtifact(tb testing.TB, name, tag string, subject *ocispec.Descriptor, layers ...Layer) ocispec.Descriptor {
	tb.Helper()
	client := r.Client(tb, name)
	options := oras.PackManifestOptions{Subject: subject}
	for _, layer := range layers {
		pushed, err := oras.PushBytes(tb.Context(), client, layer.MediaType, layer.Data)
		must(tb, err)
		pushed.Annotations = layer.Annotations
		options.Layers = append(options.Layers, pushed)
	}
	manifest, err := oras.PackManifest(tb.Context(), client, oras.PackManifestVersion1_1, layers[0].MediaType, options)
	must(tb, err)
	if tag != "" {
		must(tb, client.Tag(tb.Context(), manifest, tag))
	}
	return manifest
}
