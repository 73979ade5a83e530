package source

import (
	"context"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func (s *sources) produceIndex(ctx context.Context, repository *sourcev1.HelmRepository, p pass) (product, error) {
	session, err := s.helmSession(ctx, repository, p.since)
	if err != nil {
		return product{}, err
	}
	index, err := session.Index(ctx, repository.Spec.URL, p.since)
	if err != nil {
		return product{}, err
	}
	if _, stored := s.store.Path(index.Blob.Digest); p.refill && !stored {
		if index, err = session.Index(ctx, repository.Spec.URL, time.Now()); err != nil {
			return product{}, err
		}
	}
	revision := index.Blob.Digest.String()
	if !p.refill && built(repository) && repository.GetArtifact().HasRevision(revision) {
		return product{}, nil
	}
	return product{
		blob: index.Blob, revision: revision, file: "index-" + index.Blob.Digest.Encoded() + ".yaml",
		reason: meta.SucceededReason, message: fmt.Sprintf("stored artifact: revision '%s'", revision),
	}, nil
}
