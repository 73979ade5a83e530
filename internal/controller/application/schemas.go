package application

import (
	"cmp"
	"context"
	"errors"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	chartvalues "helm.sh/helm/v4/pkg/chart/common/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	charts "github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/internal/controller/application/structural"
	"github.com/headwaycd/headway/internal/controller/source"
)

// errWaiting means that an event will bring what is missing.
var errWaiting = errors.New("waiting for the chart or for the API server to serve the kind")

// chartSource is a HelmChart, an OCIRepository or an ExternalArtifact.
type chartSource interface {
	client.Object
	GetArtifact() *meta.Artifact
	GetConditions() []metav1.Condition
}

// schemas finds the schema of a definition's Applications. Only the definition controller's one worker uses it.
type schemas struct {
	shard     shard
	cache     client.Reader
	charts    *store[sourcev1.HelmChart, *sourcev1.HelmChart]
	artifacts *source.Artifacts
	wake      func(definition string)
	converted map[string]conversion
}

// conversion is a chart's schema, kept until the definition or the chart changes.
type conversion struct {
	origin conversionOrigin
	schema *structural.Schema
	err    error
}

type conversionOrigin struct {
	definition types.UID
	generation int64
	digest     string
}

// of returns the schema, which the caller must not change.
func (s *schemas) of(ctx context.Context, definition *v1alpha1.ApplicationDefinition, offered *helmv2.HelmRelease) (*structural.Schema, error) {
	if err := s.dropUnusedCharts(ctx, definition, offered); err != nil {
		return nil, err
	}
	if definition.Spec.Schema != nil {
		schema, err := parseSchema(definition.Spec.Schema)
		if err == nil {
			structural.Fix(schema, fixedPaths(&offered.Spec))
		}
		return schema, err
	}
	from, err := s.source(ctx, definition, offered)
	if err != nil {
		return nil, err
	}
	origin := conversionOrigin{definition.UID, definition.Generation, from.GetArtifact().Digest}
	if s.converted[definition.Name].origin != origin {
		path, err := s.artifacts.Path(from, from.GetArtifact(), "ApplicationDefinition/"+definition.Name, func() { s.wake(definition.Name) })
		if errors.Is(err, source.ErrPending) {
			return nil, errWaiting
		} else if err != nil {
			return nil, refuse(v1alpha1.ReasonChartUnavailable, "%v", err)
		}
		schema, err := chartSchema(path, &offered.Spec)
		s.converted[definition.Name] = conversion{origin, schema, err}
	}
	return s.converted[definition.Name].schema, s.converted[definition.Name].err
}

func chartSchema(path string, release *helmv2.HelmReleaseSpec) (*structural.Schema, error) {
	chart, err := charts.Load(path)
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidSchema, "the chart cannot be loaded: %v", err)
	}
	defaults, err := chartvalues.CoalesceValues(chart, nil)
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidSchema, "the chart's values cannot be read: %v", err)
	}
	subcharts := map[string]any{}
	for _, dependency := range chart.Metadata.Dependencies {
		subcharts[cmp.Or(dependency.Alias, dependency.Name)], subcharts["global"] = map[string]any{}, map[string]any{}
	}
	fixed := fixedPaths(release)
	schema, err := structural.FromChart(chart.Schema, chartutil.MergeMaps(chartutil.MergeMaps(subcharts, defaults), fixed))
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidSchema, "chart %s %s: %v", chart.Name(), chart.Metadata.Version, err)
	}
	structural.Fix(schema, fixed)
	return schema, nil
}

// sourceNamespace is "" if each Application finds the chart's source in its own namespace.
func sourceNamespace(release *helmv2.HelmReleaseSpec) string {
	if release.ChartRef != nil {
		return release.ChartRef.Namespace
	}
	return release.Chart.Spec.SourceRef.Namespace
}

// source returns the object that publishes the chart, once its artifact is that of its current spec.
func (s *schemas) source(ctx context.Context, definition *v1alpha1.ApplicationDefinition, offered *helmv2.HelmRelease) (from chartSource, err error) {
	switch {
	case sourceNamespace(&offered.Spec) == "":
		return nil, refuse(v1alpha1.ReasonInvalidRelease, "release: the chart's source needs a namespace, unless the definition has a schema").forGood()
	case offered.Spec.ChartRef != nil:
		from, err = s.referenced(ctx, offered.Spec.ChartRef)
	default:
		from, err = s.ensureChart(ctx, definition, offered)
	}
	if err != nil {
		return nil, err
	}
	ready := apimeta.FindStatusCondition(observed(from.GetConditions(), from.GetGeneration()), meta.ReadyCondition)
	switch known := s.converted[definition.Name].origin; {
	case from.GetArtifact() != nil && (source.Suspended(from) || known == conversionOrigin{definition.UID, definition.Generation, from.GetArtifact().Digest}):
		return from, nil
	case ready != nil && ready.Status == metav1.ConditionFalse:
		return nil, refuse(v1alpha1.ReasonChartUnavailable, "%s", ready.Message)
	case ready == nil || ready.Status != metav1.ConditionTrue || from.GetArtifact() == nil:
		return nil, errWaiting
	}
	return from, nil
}

func (s *schemas) referenced(ctx context.Context, ref *helmv2.CrossNamespaceSourceReference) (chartSource, error) {
	var from chartSource
	switch ref.Kind {
	case sourcev1.HelmChartKind:
		from = &sourcev1.HelmChart{}
	case sourcev1.OCIRepositoryKind:
		from = &sourcev1.OCIRepository{}
	default:
		from = &sourcev1.ExternalArtifact{}
	}
	err := s.cache.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, from)
	if apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		return nil, refuse(v1alpha1.ReasonChartUnavailable, "%s %s/%s does not exist", ref.Kind, ref.Namespace, ref.Name)
	}
	return from, err
}

// ensureChart keeps a HelmChart of the definition's own, since there may be no Application to make one.
func (s *schemas) ensureChart(ctx context.Context, definition *v1alpha1.ApplicationDefinition, offered *helmv2.HelmRelease) (*sourcev1.HelmChart, error) {
	template := offered.Spec.Chart
	want := &sourcev1.HelmChart{
		ObjectMeta: metav1.ObjectMeta{
			// A HelmRelease names its chart <namespace>-<name>, and no namespace has a dot.
			Namespace: template.Spec.SourceRef.Namespace, Name: "schema." + definition.Name,
			Labels:          withEntry(s.shard.labelsOf(definition), v1alpha1.DefinitionLabel, definition.Name),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(definition, v1alpha1.GroupVersion.WithKind("ApplicationDefinition"))},
		},
		Spec: sourcev1.HelmChartSpec{
			Chart: template.Spec.Chart, Version: template.Spec.Version, ReconcileStrategy: template.Spec.ReconcileStrategy,
			SourceRef:   sourcev1.LocalHelmChartSourceReference{Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name},
			Interval:    template.GetInterval(offered.Spec.Interval),
			ValuesFiles: template.Spec.ValuesFiles, IgnoreMissingValuesFiles: template.Spec.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Spec.Verify; verify != nil {
		want.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	chart, err := s.charts.getOrCreate(ctx, want, madeFor(definition.Name))
	if err != nil || equal(chart.Spec, want.Spec) && equal(s.shard.labelsOf(chart), s.shard.labelsOf(want)) {
		return chart, err
	}
	chart.Spec, chart.Labels = want.Spec, want.Labels
	return chart, s.charts.update(ctx, chart)
}

// dropUnusedCharts deletes the HelmCharts of earlier specs. With no release offered, it deletes all.
func (s *schemas) dropUnusedCharts(ctx context.Context, definition *v1alpha1.ApplicationDefinition, offered *helmv2.HelmRelease) error {
	var charts sourcev1.HelmChartList
	if err := s.cache.List(ctx, &charts, client.MatchingLabels{v1alpha1.DefinitionLabel: definition.Name}); err != nil {
		return err
	}
	for i := range charts.Items {
		chart := &charts.Items[i]
		used := offered != nil && definition.Spec.Schema == nil && offered.Spec.Chart != nil && chart.Namespace == sourceNamespace(&offered.Spec)
		if !used && strings.HasPrefix(chart.Name, "schema.") {
			if err := s.charts.remove(ctx, chart); err != nil {
				return err
			}
		}
	}
	return nil
}
