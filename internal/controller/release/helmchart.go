package release

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/readiness"
)

// chartMemory is this controller's last write to a release's HelmChart.
type chartMemory struct {
	// generation is the release's when the HelmChart was last found right, and applied when it was last written.
	generation, applied int64
	// version is the HelmChart's resourceVersion after that write.
	version string
	at      time.Time
}

func helmChartRef(name types.NamespacedName) cluster.Ref {
	return cluster.Ref{
		Group: sourcev1.GroupVersion.Group, Version: sourcev1.GroupVersion.Version, Kind: sourcev1.HelmChartKind, Namespace: name.Namespace, Name: name.Name,
	}
}

// HelmChartOf returns the HelmChart that spec.chart describes.
func HelmChartOf(hr *helmv2.HelmRelease) *sourcev1.HelmChart {
	template := hr.Spec.Chart.Spec
	_, name := SourceOf(hr)
	chart := &sourcev1.HelmChart{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, Labels: map[string]string{}},
		Spec: sourcev1.HelmChartSpec{
			Chart: template.Chart, Version: cmp.Or(template.Version, "*"), Interval: hr.Spec.Chart.GetInterval(hr.Spec.Interval),
			SourceRef:         sourcev1.LocalHelmChartSourceReference{Kind: template.SourceRef.Kind, Name: template.SourceRef.Name},
			ReconcileStrategy: cmp.Or(template.ReconcileStrategy, sourcev1.ReconcileStrategyChartVersion),
			ValuesFiles:       template.ValuesFiles, IgnoreMissingValuesFiles: template.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Verify; verify != nil {
		chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	if own := hr.Spec.Chart.ObjectMeta; own != nil {
		maps.Copy(chart.Labels, own.Labels)
		chart.Annotations = own.Annotations
	}
	maps.Copy(chart.Labels, originLabels(hr))
	return chart
}

// ensureHelmChart keeps the HelmChart of spec.chart as the spec describes it, and writes it only
// if it differs. It returns a hold until the cache shows that HelmChart.
func (p *pass) ensureHelmChart(ctx context.Context) (*hold, error) {
	if p.previewing {
		return nil, nil
	}
	_, name := SourceOf(p.hr)
	if p.hr.Spec.Chart == nil || p.hr.Status.HelmChart != name.String() {
		if err := p.deleteHelmChart(ctx); err != nil || p.hr.Spec.Chart == nil {
			return nil, err
		}
	}
	desired, live, last := HelmChartOf(p.hr), &sourcev1.HelmChart{}, p.m.chart
	found := p.cache.Get(ctx, name, live, client.UnsafeDisableDeepCopy) == nil
	if owner := originOf(live); found && owner != p.name() && p.peek(owner) != nil {
		return &hold{reason: helmv2.ArtifactFailedReason, code: readiness.CodeOwnedByAnother, message: fmt.Sprintf(
			"the HelmChart %s belongs to another HelmRelease, whose namespace and name join to the same text; rename one of them", name)}, nil
	}
	written := last.generation == p.hr.Generation
	unseen := &hold{reason: sourceNotReadyReason, message: fmt.Sprintf("HelmChart '%s' is not ready: it has only just been written", name)}
	switch {
	case written && found && older(live, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: last.version}}):
		return unseen, nil
	case written && !found && time.Since(last.at) < briefly:
		p.dueAt(last.at.Add(briefly))
		return unseen, nil
	// What the apply left is accepted, though admission or another manager may have added to it.
	case found && (last.applied == p.hr.Generation && live.ResourceVersion == last.version ||
		sameHelmChart(desired, live, written || p.hr.Status.ObservedGeneration == p.hr.Generation)):
		p.hr.Status.HelmChart, p.m.chart.generation = name.String(), p.hr.Generation
		return nil, nil
	case !p.ExternalSources && p.Scope.Shard != nil && !p.Scope.Shard.Matches(labels.Set(desired.Labels)):
		return &hold{reason: sourceNotReadyReason, code: readiness.CodeSourceNotReady, message: fmt.Sprintf(
			"the HelmChart %s would be outside this controller's shard: give spec.chart.metadata.labels the shard's label", name)}, nil
	}
	return unseen, p.applyHelmChart(ctx, desired, live)
}

// sameHelmChart compares a HelmChart with its description. Only an apply can tell whether further
// labels are someone else's or were dropped from the spec, so they count once for each generation.
func sameHelmChart(desired, live *sourcev1.HelmChart, generationApplied bool) bool {
	want := manifest.Metadata{Labels: desired.Labels, Annotations: desired.Annotations}
	has := manifest.Metadata{Labels: live.Labels, Annotations: live.Annotations}
	spec := live.Spec
	spec.Suspend = false
	return equality.Semantic.DeepEqual(desired.Spec, spec) && has.Includes(want) && (generationApplied || want.Includes(has))
}

func (p *pass) applyHelmChart(ctx context.Context, desired, live *sourcev1.HelmChart) error {
	if !p.ExternalSources && live.DeletionTimestamp.IsZero() {
		desired.Finalizers = []string{sourcev1.SourceFinalizer} // That spares the source controller a write.
	}
	name := client.ObjectKeyFromObject(desired)
	body, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta      `json:"metadata"`
		Spec     sourcev1.HelmChartSpec `json:"spec"`
	}{desired.TypeMeta, desired.ObjectMeta, desired.Spec})
	if err != nil {
		return err
	}
	reply, _, err := p.local.Apply(ctx, helmChartRef(name), body, cluster.Write{Force: true, MetadataOnly: true})
	if err != nil {
		return fmt.Errorf("applying HelmChart %s: %w", name, err)
	}
	metadata, err := cluster.MetadataOf(reply)
	if err != nil {
		return err
	}
	p.m.chart = chartMemory{generation: p.hr.Generation, applied: p.hr.Generation, version: metadata.ResourceVersion, at: time.Now()}
	if metadata.ResourceVersion == live.ResourceVersion {
		p.m.wake() // Nothing changed, so no event will.
	}
	return nil
}

func originOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetLabels()[OriginNamespaceLabel], Name: object.GetLabels()[OriginNameLabel]}
}

// deleteHelmChart deletes the HelmChart that the status names, if it was made for this release.
func (p *pass) deleteHelmChart(ctx context.Context) error {
	namespace, name := p.hr.Status.GetHelmChart()
	if name == "" {
		return nil
	}
	// A chartRef may have been pointed at the very HelmChart that spec.chart made.
	kind, source := SourceOf(p.hr)
	if made := (types.NamespacedName{Namespace: namespace, Name: name}); kind != sourcev1.HelmChartKind || source != made || !p.hr.DeletionTimestamp.IsZero() {
		if err := p.deleteOwnHelmChart(ctx, made); err != nil {
			return err
		}
	}
	p.hr.Status.HelmChart = ""
	return nil
}

func (p *pass) deleteOwnHelmChart(ctx context.Context, name types.NamespacedName) error {
	live, err := p.local.GetMetadata(ctx, helmChartRef(name))
	if err == nil && originOf(live) == p.name() {
		_, err = p.local.Delete(ctx, helmChartRef(name), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &live.UID}})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting HelmChart %s: %w", name, err)
	}
	return nil
}
