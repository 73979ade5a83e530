package plan

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
)

// Fleet finds a release by name, or returns nil.
type Fleet func(types.NamespacedName) *helmv2.HelmRelease

// Dependencies returns the names of the releases that hr depends on, in the spec's order.
func Dependencies(hr *helmv2.HelmRelease) []types.NamespacedName {
	names := make([]types.NamespacedName, len(hr.Spec.DependsOn))
	for i, ref := range hr.Spec.DependsOn {
		names[i] = types.NamespacedName{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
	}
	return names
}

// Ready reports whether a release is Ready for its current generation.
func Ready(hr *helmv2.HelmRelease) bool {
	return hr != nil && hr.Generation == hr.Status.ObservedGeneration &&
		apimeta.IsStatusConditionTrue(hr.Status.Conditions, meta.ReadyCondition)
}

// BlockingChain follows releases that are not ready from first, itself not ready, down to one that
// waits for no other. If it meets a release twice, the chain ends with that release and is a cycle.
func BlockingChain(dependant, first types.NamespacedName, fleet Fleet) (chain []types.NamespacedName, cycle bool) {
	seen := map[types.NamespacedName]bool{dependant: true}
	for name := first; ; {
		chain = append(chain, name)
		if seen[name] {
			return chain, true
		}
		seen[name] = true
		hr := fleet(name)
		if hr == nil {
			return chain, false
		}
		names := Dependencies(hr)
		i := slices.IndexFunc(names, func(dependency types.NamespacedName) bool { return !Ready(fleet(dependency)) })
		if i < 0 {
			return chain, false
		}
		name = names[i]
	}
}

// UninstallsFirst reports whether dependant must be gone before hr, which it depends on, is
// uninstalled: it is being uninstalled too, and hr does not in turn depend on it.
func UninstallsFirst(dependant, hr *helmv2.HelmRelease, fleet Fleet) bool {
	if dependant.DeletionTimestamp.IsZero() || dependant.Spec.Suspend || !slices.Contains(dependant.Finalizers, helmv2.HelmReleaseFinalizer) {
		return false
	}
	target := types.NamespacedName{Namespace: dependant.Namespace, Name: dependant.Name}
	seen := map[types.NamespacedName]bool{}
	for queue := Dependencies(hr); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if name == target {
			return false
		}
		if next := fleet(name); next != nil && !seen[name] {
			seen[name] = true
			queue = append(queue, Dependencies(next)...)
		}
	}
	return true
}
