package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/utils/ptr"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
)

func (s *sources) produceOCI(ctx context.Context, obj *sourcev1.OCIRepository, p pass) (product, error) {
	session, err := s.ociSession(ctx, obj)
	if err != nil {
		return product{}, err
	}
	remote, err := session.Repository(ctx, obj.Spec.URL)
	if err != nil {
		return product{}, err
	}
	revision, err := resolveRevision(ctx, remote, obj, p)
	if err != nil {
		return product{}, classify(err, sourcev1.OCIPullFailedReason)
	}
	same := !p.refill && built(obj) && obj.Status.Artifact.HasRevision(revision)
	if same && (obj.Spec.Verify == nil || isTrue(obj, sourcev1.SourceVerifiedCondition)) {
		return product{}, nil
	}
	pinned := digest.Digest(revision[strings.LastIndexByte(revision, '@')+1:])
	manifest, err := remote.Manifest(ctx, pinned)
	if err != nil {
		return product{}, classify(err, sourcev1.OCIPullFailedReason)
	}
	result := product{
		revision: revision, file: pinned.String() + ".tar.gz", metadata: manifest.Annotations,
		reason: meta.SucceededReason, message: fmt.Sprintf("stored artifact for digest '%s'", revision),
		observe: func(o object) {
			status := &o.(*sourcev1.OCIRepository).Status
			status.ObservedIgnore, status.ObservedLayerSelector = obj.Spec.Ignore, obj.Spec.LayerSelector
		},
	}
	selector, ignore := obj.Spec.LayerSelector, obj.Spec.Ignore
	if p.refill {
		// The digest in the revision was verified when it was published.
		selector, ignore = obj.Status.ObservedLayerSelector, obj.Status.ObservedIgnore
	} else if obj.Spec.Verify != nil {
		if result.verified, err = s.verify(ctx, obj.Namespace, *obj.Spec.Verify, remote, manifest, "revision "+revision); err != nil {
			return product{}, classify(err, sourcev1.VerificationError)
		}
	}
	result.blob, err = fetchLayer(ctx, remote, manifest, ptr.Deref(selector, sourcev1.OCILayerSelector{}), ptr.Deref(ignore, ""))
	return result, classify(err, sourcev1.OCILayerOperationFailedReason)
}

// resolveRevision returns "<tag>@<digest>", or the bare digest if the spec pins one.
func resolveRevision(ctx context.Context, remote *chart.Repository, obj *sourcev1.OCIRepository, p pass) (string, error) {
	if p.refill {
		return obj.Status.Artifact.Revision, nil
	}
	ref := ptr.Deref(obj.Spec.Reference, sourcev1.OCIRepositoryRef{})
	if ref.Digest != "" {
		if err := digest.Digest(ref.Digest).Validate(); err != nil {
			return "", &failure{stalled, sourcev1.URLInvalidReason, fmt.Errorf("ref.digest: %w", err)}
		}
		return ref.Digest, nil
	}
	tag := cmp.Or(ref.Tag, "latest")
	helm := obj.GetLayerMediaType() == chart.LayerType
	if helm {
		tag = strings.ReplaceAll(tag, "+", "_")
	}
	if ref.SemVer != "" {
		filter, err := regexp.Compile(ref.SemverFilter)
		if err != nil {
			return "", &failure{stalled, sourcev1.ReadOperationFailedReason, fmt.Errorf("ref.semverFilter: %w", err)}
		}
		tag, err = remote.HighestTag(ctx, chart.TagQuery{Versions: ref.SemVer, Filter: filter, Helm: helm}, p.since)
		if errors.Is(err, chart.ErrInvalidReference) {
			return "", &failure{stalled, sourcev1.ReadOperationFailedReason, fmt.Errorf("ref.semver: %q is not a range of versions", ref.SemVer)}
		}
		if err != nil {
			return "", classify(err, sourcev1.ReadOperationFailedReason)
		}
	}
	pinned, err := remote.Resolve(ctx, tag, p.since)
	return tag + "@" + pinned.String(), err
}

func fetchLayer(ctx context.Context, remote *chart.Repository, manifest *chart.Manifest, selector sourcev1.OCILayerSelector, ignore string) (artifact.Blob, error) {
	layer, err := manifest.Layer(strings.Fields(selector.MediaType)...)
	if err != nil {
		return artifact.Blob{}, err
	}
	if selector.Operation == sourcev1.OCILayerCopy {
		return remote.Copy(ctx, layer)
	}
	return remote.Extract(ctx, layer, ignore)
}
