package source

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/chart"
)

// fromTree builds a chart from the artifact of a GitRepository or Bucket.
func (c chartPass) fromTree(ctx context.Context, source *meta.Artifact) (product, error) {
	tree := chart.Tree{
		Digest: digest.Digest(source.Digest),
		Remote: func(repository, name, versions string) (chart.Archive, error) {
			return c.dependency(ctx, chart.Reference{Repository: repository, Chart: name, Version: versions})
		},
	}
	if _, stored := c.store.Path(tree.Digest); !stored {
		if err := c.download(ctx, source, sourceControllerHost); err != nil {
			return product{}, &failure{upstream, reasonSourceUnavailable, err}
		}
	}
	var revision string
	if c.obj.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision {
		revision = shortRevision(source.Revision)
	}
	changes := c.changes(revision)
	if !c.refill && built(c.obj) {
		name, version, err := c.charts.Describe(tree, c.obj.Spec.Chart)
		if err != nil {
			return product{}, err
		}
		if name == c.obj.Status.ObservedChartName && c.stands(version, changes) {
			return c.unchanged(source.Revision), nil
		}
	}
	result, err := c.charts.Build(tree, c.obj.Spec.Chart, changes)
	return c.product(result, source.Revision), err
}

// shortRevision returns the start of the hash in "main@sha1:<hash>", "sha256:<hash>" or "main/<hash>".
func shortRevision(revision string) string {
	hash := revision[strings.LastIndexAny(revision, ":/")+1:]
	return hash[:min(len(hash), 12)]
}

// dependency fetches a chart with the credentials of a HelmRepository that
// has the same URL in the same namespace, or else with none.
func (c chartPass) dependency(ctx context.Context, ref chart.Reference) (chart.Archive, error) {
	if !strings.Contains(ref.Repository, "://") {
		return chart.Archive{}, fmt.Errorf("repository %q is an alias, and only a URL can be followed", ref.Repository)
	}
	var repositories sourcev1.HelmRepositoryList
	if err := c.cache.List(ctx, &repositories, client.InNamespace(c.obj.Namespace)); err != nil {
		return chart.Archive{}, err
	}
	slices.SortFunc(repositories.Items, func(a, b sourcev1.HelmRepository) int { return strings.Compare(a.Name, b.Name) })
	repository := &sourcev1.HelmRepository{Spec: sourcev1.HelmRepositorySpec{URL: ref.Repository}}
	if i := slices.IndexFunc(repositories.Items, func(r sourcev1.HelmRepository) bool {
		return strings.TrimRight(r.Spec.URL, "/") == strings.TrimRight(ref.Repository, "/")
	}); i >= 0 {
		repository = &repositories.Items[i]
	}
	session, err := c.session(ctx, repository)
	if err != nil {
		return chart.Archive{}, err
	}
	since := time.Now().Add(-recent)
	if c.refill {
		since = c.since
	}
	return session.Fetch(ctx, ref, since)
}
