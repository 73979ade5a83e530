package application

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// Offered reports whether a HelmRelease asks for the chart that its ApplicationDefinition offers to every
// namespace, and so may refer to a source in another. Forging the label gains nothing but that very chart, in any version.
func Offered(ctx context.Context, cache client.Reader, hr *helmv2.HelmRelease) bool {
	offered := offerOf(ctx, cache, hr)
	if offered == nil || !equal(offered.Spec.ChartRef, hr.Spec.ChartRef) {
		return false
	}
	if hr.Spec.Chart == nil {
		return true
	}
	// Releases stay allowed while a new version makes its way to them.
	asked := hr.Spec.Chart.Spec
	asked.Version, asked.Interval = offered.Spec.Chart.Spec.Version, offered.Spec.Chart.Spec.Interval
	return equal(offered.Spec.Chart.Spec, asked)
}

// offerOf returns the accepted release of the definition that a HelmRelease is labelled with, or nil.
func offerOf(ctx context.Context, cache client.Reader, hr *helmv2.HelmRelease) *helmv2.HelmRelease {
	name, labelled := hr.Labels[v1alpha1.DefinitionLabel]
	definition := &v1alpha1.ApplicationDefinition{}
	if !labelled || cache.Get(ctx, client.ObjectKey{Name: name}, definition, client.UnsafeDisableDeepCopy) != nil || definition.Status.Accepted == nil {
		return nil
	}
	offered, _ := generate(definition.Status.Accepted.Release, definition) // It was accepted.
	return offered
}
