package source

import (
	"context"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/headwaycd/headway/internal/chart"
)

// fromRegistry takes a chart from a HelmRepository of type oci. As in Flux, a
// version that is already published is not looked at again.
func (c chartPass) fromRegistry(ctx context.Context, repository *sourcev1.HelmRepository) (product, error) {
	verification := c.obj.Spec.Verify
	trusted := verification == nil || isTrue(c.obj, sourcev1.SourceVerifiedCondition)
	if trusted && c.stands(c.obj.Spec.Version, c.changes("")) && chart.IsExact(c.obj.Spec.Version) {
		return product{}, nil
	}
	session, err := c.session(ctx, repository)
	if err != nil {
		return product{}, err
	}
	remote, err := session.Repository(ctx, strings.TrimSuffix(repository.Spec.URL, "/")+"/"+c.obj.Spec.Chart)
	if err != nil {
		return product{}, err
	}
	since := c.since
	if !c.urgent && !built(c.obj) && chart.IsExact(c.obj.Spec.Version) {
		// A version is not expected to move, so a fleet of new charts shares one look.
		since = time.Now().Add(-repository.GetRequeueAfter())
	}
	tag, err := remote.ChartTag(ctx, c.versions(), since)
	if err != nil {
		return product{}, err
	}
	version := chart.TagVersion(tag)
	if trusted && c.stands(version, c.changes("")) {
		return product{}, nil
	}
	pinned, err := remote.Resolve(ctx, tag, since)
	if err != nil {
		return product{}, err
	}
	manifest, err := remote.Manifest(ctx, pinned)
	if err != nil {
		return product{}, err
	}
	var verified string
	if verification != nil {
		policy := sourcev1.OCIRepositoryVerification{Provider: verification.Provider, SecretRef: verification.SecretRef, MatchOIDCIdentity: verification.MatchOIDCIdentity}
		if verified, err = c.verify(ctx, c.obj.Namespace, policy, remote, manifest, "version "+version); err != nil {
			return product{}, classify(err, reasonChartVerification)
		}
	}
	archive, err := remote.Chart(ctx, manifest)
	if err != nil {
		return product{}, err
	}
	result, err := c.repackage(archive, version, "")
	result.verified = verified
	return result, err
}
