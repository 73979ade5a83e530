// Package verify checks the cosign and Notation signatures of OCI artifacts.
// Whatever it cannot verify, it refuses.
package verify

import (
	"context"
	"encoding/json"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/headwaycd/headway/internal/chart"
)

// Whoever may push to a repository can attach anything to an artifact, so these bound the work.
const (
	maxSignatures    = 100
	maxSignatureSize = 4 << 20
)

// Subject is a manifest whose signatures lie beside it in a registry.
type Subject struct {
	Repository *remote.Repository
	Manifest   ocispec.Descriptor
}

func (s Subject) String() string {
	return s.Repository.Reference.String() + "@" + s.Manifest.Digest.String()
}

// read returns a manifest or blob, checked against its digest.
func (s Subject) read(ctx context.Context, d ocispec.Descriptor) ([]byte, error) {
	if d.Size > maxSignatureSize {
		return nil, fmt.Errorf("a signature is larger than %d bytes", maxSignatureSize)
	}
	data, err := content.FetchAll(ctx, s.Repository, d)
	return data, chart.Explain(err)
}

func (s Subject) layers(ctx context.Context, manifest ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	data, err := s.read(ctx, manifest)
	if err != nil {
		return nil, err
	}
	var parsed ocispec.Manifest
	err = json.Unmarshal(data, &parsed)
	return parsed.Layers, err
}
