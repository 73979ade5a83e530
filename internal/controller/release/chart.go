package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

// Source is a HelmChart, an OCIRepository or an ExternalArtifact.
type Source interface {
	client.Object
	GetArtifact() *meta.Artifact
	GetConditions() []metav1.Condition
}

// NewSource returns an empty source of a kind, or nil if a release cannot use that kind.
func NewSource(kind string) Source {
	switch kind {
	case sourcev1.HelmChartKind:
		return &sourcev1.HelmChart{}
	case sourcev1.OCIRepositoryKind:
		return &sourcev1.OCIRepository{}
	case sourcev1.ExternalArtifactKind:
		return &sourcev1.ExternalArtifact{}
	}
	return nil
}

// SourceOf returns the source that publishes a release's chart.
func SourceOf(hr *helmv2.HelmRelease) (kind string, name types.NamespacedName) {
	switch ref := hr.Spec.ChartRef; {
	case ref != nil:
		return ref.Kind, types.NamespacedName{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
	case hr.Spec.Chart != nil:
		return sourcev1.HelmChartKind, types.NamespacedName{Namespace: hr.Spec.Chart.GetNamespace(hr.Namespace), Name: hr.GetHelmChartName()}
	}
	return "", name
}

// Chart identifies a chart as a release record does.
type Chart struct{ Name, Version, OCIDigest string }

// resolvedChart is the chart that a release should have. It has no name if that is not known.
type resolvedChart struct {
	Chart
	// source is nil, and hold says why, if the chart cannot be had at the moment.
	source Source
	hold   *hold
}

// resolveChart finds the release's chart, and sets SourceReady. While the source is in trouble, an
// unchanged spec still means the chart that it meant before, unless the source has published another.
func (p *pass) resolveChart(ctx context.Context) (resolvedChart, error) {
	held, err := p.ensureHelmChart(ctx)
	if err != nil {
		return resolvedChart{}, err
	}
	var from Source
	if held == nil {
		from, held = p.readSource(ctx)
	}
	var chart Chart
	var movedOn bool
	if held == nil {
		if chart, held, err = p.identify(ctx, from); err != nil {
			return resolvedChart{}, err
		}
		// A Ready release stays so while the download is merely under way.
		movedOn = held != nil && (held.code != "" || !plan.Ready(p.hr)) && publishesAnother(p.hr, from)
	}
	if held != nil && held.code == "" && time.Since(p.m.generationSeen) < briefly {
		held.brief = true
		p.dueAt(p.m.generationSeen.Add(briefly))
	}
	p.reportSource(from, held)
	if held == nil {
		return resolvedChart{Chart: chart, source: from}, nil
	}
	status := &p.hr.Status
	if latest := status.History.Latest(); latest != nil && status.LastAttemptedGeneration == p.hr.Generation && !held.stalls && !movedOn {
		chart = Chart{Name: latest.ChartName, Version: status.LastAttemptedRevision, OCIDigest: status.LastAttemptedRevisionDigest}
	}
	return resolvedChart{Chart: chart, hold: held}, nil
}

// publishesAnother reports whether a source's revision shows that its chart is not the one last attempted.
func publishesAnother(hr *helmv2.HelmRelease, from Source) bool {
	revision := from.GetArtifact().Revision
	if _, ok := from.(*sourcev1.HelmChart); ok {
		return strings.TrimPrefix(revision, "v") != strings.TrimPrefix(hr.Status.LastAttemptedRevision, "v")
	}
	return !strings.HasSuffix(revision, hr.Status.LastAttemptedRevisionDigest)
}

// readSource returns the release's source, and a hold unless it has an artifact for its current spec.
func (p *pass) readSource(ctx context.Context) (Source, *hold) {
	kind, name := SourceOf(p.hr)
	from := NewSource(kind)
	if _, served := p.sourceKinds.Load(kind); !served && !p.previewing || p.cache.Get(ctx, name, from, client.UnsafeDisableDeepCopy) != nil {
		return nil, &hold{reason: sourceNotReadyReason, code: readiness.CodeSourceNotReady, message: fmt.Sprintf("%s '%s' does not exist", kind, name)}
	}
	observed := from.GetGeneration()
	switch typed := from.(type) {
	case *sourcev1.HelmChart:
		observed = typed.Status.ObservedGeneration
	case *sourcev1.OCIRepository:
		observed = typed.Status.ObservedGeneration
	}
	stalled := apimeta.IsStatusConditionTrue(from.GetConditions(), meta.StalledCondition)
	// A stall counts as observing the spec, and a later failure can lift it while the old spec's artifact stays.
	stored := apimeta.FindStatusCondition(from.GetConditions(), sourcev1.ArtifactInStorageCondition)
	if stored != nil && stored.ObservedGeneration != 0 && !apimeta.IsStatusConditionTrue(from.GetConditions(), meta.ReadyCondition) {
		built := stored.ObservedGeneration
		if source.Suspended(from) {
			built++ // That edit changed nothing else.
		}
		observed = min(observed, built)
	}
	if from.GetArtifact() != nil && observed == from.GetGeneration() && !stalled {
		return from, nil
	}
	held := &hold{reason: sourceNotReadyReason, message: fmt.Sprintf("%s '%s' is not ready: it is being fetched", kind, name)}
	ready := apimeta.FindStatusCondition(from.GetConditions(), meta.ReadyCondition)
	// source-controller fails a chart for as long as its repository is being fetched.
	if ready != nil && ready.Status == metav1.ConditionFalse && (ready.ObservedGeneration == 0 || ready.ObservedGeneration == from.GetGeneration()) {
		if held.message = fmt.Sprintf("%s '%s' is not ready: %s", kind, name, ready.Message); ready.Reason != "NoSourceArtifact" {
			held.code = readiness.CodeSourceNotReady
		}
	}
	return from, held
}

// identify returns the name and version of a source's chart. It opens the chart only if the
// status does not show that it is the one which was last released.
func (p *pass) identify(ctx context.Context, from Source) (Chart, *hold, error) {
	if chart, ok := releasedChart(p.hr, from); ok {
		return chart, nil, nil
	}
	chart, ok := p.knownChart(from)
	if !ok {
		file, held := p.chartFile(from)
		if held != nil {
			return Chart{}, held, nil
		}
		metadata, err := p.Renderer.Metadata(ctx, file)
		if fault, ok := errors.AsType[*render.Error](err); ok {
			message := "could not load the chart: " + fault.Message
			return Chart{}, &hold{reason: helmv2.ArtifactFailedReason, code: readiness.CodeChartInvalid, message: message, stalls: !fault.DependsOnCluster}, nil
		} else if err != nil {
			return Chart{}, nil, err
		}
		chart = Chart{Name: metadata.Name, Version: metadata.Version}
		p.chartNames.Add(from.GetArtifact().Digest, chart)
	}
	chart, err := p.WithDigest(chart, from)
	if err != nil {
		return Chart{}, &hold{reason: chartMutateReason, code: readiness.CodeChartInvalid, message: err.Error(), stalls: true}, nil //nolint:nilerr // It is the hold.
	}
	return chart, nil, nil
}

func (p *pass) knownChart(from Source) (Chart, bool) {
	if p.previewing {
		return presumedChart(p.hr, from), true
	}
	cached, _ := p.chartNames.Get(from.GetArtifact().Digest)
	chart, ok := cached.(Chart)
	return chart, ok
}

func releasedChart(hr *helmv2.HelmRelease, from Source) (Chart, bool) {
	latest, revision := hr.Status.History.Latest(), from.GetArtifact().Revision
	if latest == nil {
		return Chart{}, false
	}
	chart := Chart{Name: latest.ChartName, Version: latest.ChartVersion}
	if helmChart, ok := from.(*sourcev1.HelmChart); ok {
		return chart, helmChart.Status.ObservedChartName == chart.Name && revision == chart.Version
	}
	chart.OCIDigest = latest.OCIDigest
	// After a new digest has been seen, the latest revision may carry it without its chart: Flux does that in a rollback.
	return chart, chart.OCIDigest != "" && strings.HasSuffix(revision, chart.OCIDigest) && chart.Version == hr.Status.LastAttemptedRevision &&
		chart.OCIDigest == hr.Status.LastAttemptedRevisionDigest
}

// WithDigest puts the digest of an OCI revision into a chart's version, as Flux does, so that a
// tag which is pushed again causes an upgrade.
func (o Policy) WithDigest(chart Chart, from Source) (Chart, error) {
	revision := from.GetArtifact().Revision
	if _, isHelmChart := from.(*sourcev1.HelmChart); isHelmChart || !strings.Contains(revision, ":") {
		return chart, nil
	}
	version, err := semver.NewVersion(chart.Version)
	if err != nil {
		return Chart{}, fmt.Errorf("the chart's version %q is not a semantic version", chart.Version)
	}
	chart.OCIDigest = revision
	tag, digest, tagged := strings.Cut(revision, "@")
	if tagVersion, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+")); tagged && err == nil {
		if !tagVersion.Equal(version) {
			return Chart{}, fmt.Errorf("artifact revision %s does not match chart version %s", tag, chart.Version)
		}
		chart.OCIDigest = digest
	}
	const suffixLength = 12
	_, hex, _ := strings.Cut(revision, ":")
	suffixed, err := version.SetMetadata(hex[:min(len(hex), suffixLength)])
	if err != nil || len(hex) < suffixLength {
		return Chart{}, fmt.Errorf("invalid artifact revision %s", revision)
	}
	if !o.NoChartDigestTracking {
		chart.Version = suffixed.String()
	}
	return chart, nil
}

// chartFile returns a source's chart if it is at hand. Otherwise the release is woken when it is.
func (p *pass) chartFile(from Source) (render.Chart, *hold) {
	kind, name := SourceOf(p.hr)
	path, err := p.Artifacts.Path(from, from.GetArtifact(), holderOf(p.hr), p.m.wake)
	switch {
	case errors.Is(err, source.ErrPending):
		return render.Chart{}, &hold{reason: sourceNotReadyReason, message: fmt.Sprintf("the chart of %s '%s' is being fetched", kind, name)}
	case err != nil:
		return render.Chart{}, &hold{
			reason: helmv2.ArtifactFailedReason, code: readiness.CodeSourceNotReady, message: fmt.Sprintf("the chart of %s '%s' cannot be fetched: %v", kind, name, err),
		}
	}
	return render.Chart{Path: path, Digest: from.GetArtifact().Digest}, nil
}

// fetchChart returns the resolved chart, ready to render.
func (p *pass) fetchChart() (render.Chart, *hold) {
	chart := p.inputs.chart
	if chart.source == nil || p.previewing {
		return render.Chart{}, chart.hold
	}
	file, held := p.chartFile(chart.source)
	if held != nil {
		p.reportSource(chart.source, held)
	}
	if chart.OCIDigest != "" {
		file.Version = chart.Version
	}
	return file, held
}

// confirmSource returns errConflict unless the source still publishes what the cache shows.
func (p *pass) confirmSource(ctx context.Context) error {
	cached := p.inputs.chart.source
	if cached == nil {
		return nil
	}
	kind, name := SourceOf(p.hr)
	live := NewSource(kind)
	if err := p.live.Get(ctx, name, live); err != nil {
		return err
	}
	if live.GetGeneration() != cached.GetGeneration() || !live.GetArtifact().HasRevision(cached.GetArtifact().Revision) {
		return errConflict
	}
	return nil
}
