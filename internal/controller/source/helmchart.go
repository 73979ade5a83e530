package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/chart"
)

// chartPass is a pass over a HelmChart.
type chartPass struct {
	*sources
	pass
	obj *sourcev1.HelmChart
}

func (s *sources) produceChart(ctx context.Context, obj *sourcev1.HelmChart, p pass) (product, error) {
	c := chartPass{s, p, obj}
	source, err := s.sourceOf(ctx, obj)
	if err != nil {
		f := &failure{retried, reasonSourceUnavailable, fmt.Errorf("failed to get source: %w", err)}
		// A source that was created together with the chart may be a moment behind.
		if apierrors.IsNotFound(err) && time.Since(p.began) < patience && !p.refill {
			f.class = premature
		}
		return product{}, f
	}
	repository, isRepository := source.(*sourcev1.HelmRepository)
	if isRepository && viewOf(repository).inert {
		result, err := c.fromRegistry(ctx, repository)
		return result, classify(err, reasonChartPull)
	}
	if obj.Spec.Verify != nil && !p.refill {
		return product{}, &failure{stalled, reasonChartVerification, errors.New("spec.verify needs a HelmRepository of type oci: no other chart has a signature to check")}
	}
	if done, err := c.followSource(source); done {
		return product{}, err
	}
	if isRepository {
		result, err := c.fromIndex(ctx, repository)
		return result, classify(err, reasonChartPull)
	}
	result, err := c.fromTree(ctx, source.GetArtifact())
	return result, classify(err, reasonChartPackage)
}

// followSource ends the pass if the source has no artifact, or the one that the chart was made from.
func (c chartPass) followSource(source object) (done bool, err error) {
	name := fmt.Sprintf("%s '%s'", c.obj.Spec.SourceRef.Kind, source.GetName())
	ready, a := current(source, meta.ReadyCondition), source.GetArtifact()
	unchanged := !c.refill && settled(c.obj) && a.HasRevision(c.obj.Status.ObservedSourceArtifactRevision)
	failing := ready != nil && ready.Status == metav1.ConditionFalse
	switch {
	case failing && a == nil:
		return true, &failure{upstream, reasonNoSourceArtifact, fmt.Errorf("%s has no artifact: %s", name, ready.Message)}
	case failing && unchanged:
		return true, &failure{upstream, reasonSourceUnavailable, fmt.Errorf("%s is not ready: %s", name, ready.Message)}
	case a == nil:
		return true, &failure{waiting, reasonNoSourceArtifact, fmt.Errorf("waiting for the artifact of %s", name)}
	}
	return unchanged, nil
}

// changes returns what packaging must do. revision is the part of the version that names the source's revision, if any.
func (c chartPass) changes(revision string) chart.Changes {
	spec := c.obj.Spec
	changes := chart.Changes{BuildMetadata: revision, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles}
	if len(spec.ValuesFiles) == 0 || (len(spec.ValuesFiles) == 1 && path.Clean(spec.ValuesFiles[0]) == "values.yaml") {
		return changes
	}
	changes.ValuesFiles = spec.ValuesFiles
	if revision != "" {
		changes.BuildMetadata += "."
	}
	generation := c.obj.Generation
	// The published artifact may be from an earlier generation: suspending a chart is enough for that.
	if stored := apimeta.FindStatusCondition(c.obj.Status.Conditions, sourcev1.ArtifactInStorageCondition); c.refill && stored != nil {
		generation = stored.ObservedGeneration
	}
	changes.BuildMetadata += strconv.FormatInt(generation, 10)
	return changes
}

// versions returns the range to look for: for a refill, the published version.
func (c chartPass) versions() string {
	switch {
	case !c.refill:
		return c.obj.Spec.Version
	case c.changes("").None():
		return c.obj.Status.Artifact.Revision
	case chart.IsExact(c.obj.Spec.Version) && withoutBuild(c.obj.Spec.Version) == withoutBuild(c.obj.Status.Artifact.Revision):
		return c.obj.Spec.Version // Only this tells it from other builds of that version.
	}
	// As a range, the version loses the build metadata that packaging gave it.
	return "=" + c.obj.Status.Artifact.Revision
}

func withoutBuild(version string) string {
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
	return version
}

// stands reports whether the published artifact is what packaging that version would give.
func (c chartPass) stands(version string, changes chart.Changes) bool {
	revision, err := changes.Version(version)
	return err == nil && !c.refill && built(c.obj) && c.obj.Status.Artifact.HasRevision(revision)
}

// session opens a repository with the credentials that were read for it within its interval.
func (c chartPass) session(ctx context.Context, repository *sourcev1.HelmRepository) (*chart.Session, error) {
	since := time.Now().Add(-repository.GetRequeueAfter())
	if c.urgent {
		since = c.since
	}
	return c.helmSession(ctx, repository, since)
}

func (c chartPass) fromIndex(ctx context.Context, repository *sourcev1.HelmRepository) (product, error) {
	// The index is shared with other repositories of that URL, and so moves on while this one is suspended.
	if repository.Spec.Suspend && settled(c.obj) && !c.refill {
		return product{}, nil
	}
	session, err := c.session(ctx, repository)
	if err != nil {
		return product{}, err
	}
	index, entry, err := c.find(ctx, session, repository)
	if err != nil {
		return product{}, err
	}
	changes, sourceRevision := c.changes(""), index.Blob.Digest.String()
	if c.stands(entry.Version, changes) && !c.replaced(entry, changes) {
		return c.unchanged(sourceRevision), nil
	}
	archive, err := session.Download(ctx, repository.Spec.URL, entry)
	if err != nil {
		return product{}, err
	}
	return c.repackage(archive, entry.Version, sourceRevision)
}

// replaced reports whether the published version has been pushed again with other content.
func (c chartPass) replaced(entry chart.Entry, changes chart.Changes) bool {
	return changes.None() && entry.Digest != "" && !c.obj.Status.Artifact.HasDigest(entry.Digest.String())
}

// find looks the chart up. A miss is final only in an index that is newer than the question.
func (c chartPass) find(ctx context.Context, session *chart.Session, repository *sourcev1.HelmRepository) (*chart.Index, chart.Entry, error) {
	index, err := session.Index(ctx, repository.Spec.URL, time.Time{})
	if err != nil {
		return nil, chart.Entry{}, err
	}
	entry, err := index.Find(c.obj.Spec.Chart, c.versions())
	known := isTrue(c.obj, meta.StalledCondition) && request(c.obj) == c.obj.Status.LastHandledReconcileAt
	if errors.Is(err, chart.ErrNoMatch) && !known && !repository.Spec.Suspend {
		if index, err = session.RefreshIndex(ctx, repository.Spec.URL, c.began); err != nil {
			return nil, chart.Entry{}, err
		}
		if !repository.GetArtifact().HasRevision(index.Blob.Digest.String()) {
			c.loops[sourcev1.HelmRepositoryKind].poke(client.ObjectKeyFromObject(repository))
		}
		entry, err = index.Find(c.obj.Spec.Chart, c.versions())
	}
	if errors.Is(err, chart.ErrNoMatch) {
		err = &failure{stalled, reasonInvalidReference, err}
	}
	return index, entry, err
}

// repackage applies the values files to a chart that its repository lists under version.
func (c chartPass) repackage(archive chart.Archive, version, sourceRevision string) (product, error) {
	changes := c.changes("")
	result, err := c.charts.Repackage(archive, changes)
	if err == nil {
		result.Version, err = changes.Version(version)
	}
	if err != nil {
		return product{}, classify(err, reasonChartPackage)
	}
	return c.product(result, sourceRevision), nil
}

func (c chartPass) unchanged(sourceRevision string) product {
	return product{observe: func(obj object) {
		obj.(*sourcev1.HelmChart).Status.ObservedSourceArtifactRevision = sourceRevision
	}}
}

func (c chartPass) product(result chart.Package, sourceRevision string) product {
	p := product{blob: result.Blob, revision: result.Version, file: result.Name + "-" + result.Version + ".tgz"}
	verb := "pulled"
	if p.reason = sourcev1.ChartPullSucceededReason; result.Packaged {
		verb, p.reason = "packaged", sourcev1.ChartPackageSucceededReason
	}
	p.message = fmt.Sprintf("%s '%s' chart with version '%s'", verb, result.Name, result.Version)
	if len(result.ValuesFiles) > 0 {
		p.message += fmt.Sprintf(" and merged values files %v", result.ValuesFiles)
	}
	if !c.obj.Spec.IgnoreMissingValuesFiles {
		result.ValuesFiles = nil
	}
	p.observe = func(obj object) {
		status := &obj.(*sourcev1.HelmChart).Status
		status.ObservedSourceArtifactRevision, status.ObservedChartName, status.ObservedValuesFiles = sourceRevision, result.Name, result.ValuesFiles
	}
	return p
}
