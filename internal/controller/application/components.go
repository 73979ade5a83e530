package application

import (
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// component is one release of a Package, and what is known of it.
type component struct {
	*v1alpha1.Component
	want *helmv2.HelmRelease
	// conditions describe the current spec, Ready first.
	conditions []metav1.Condition
	version    string
}

// inOrder returns the roots and all that they need, each after what it needs, or the members of a cycle.
func inOrder(roots []string, needs func(string) []string) (order, cycle []string) {
	done := map[string]bool{}
	var visit func(names, path []string) []string
	visit = func(names, path []string) []string {
		for _, name := range names {
			if at := slices.Index(path, name); at >= 0 {
				return append(path[at:], name)
			}
			if done[name] {
				continue
			}
			if cycle := visit(needs(name), append(path, name)); cycle != nil {
				return cycle
			}
			done[name], order = true, append(order, name)
		}
		return nil
	}
	cycle = visit(roots, nil)
	return order, cycle
}

// prerequisites returns the Packages that pkg depends on directly.
func prerequisites(pkg *v1alpha1.Package, all []v1alpha1.Package) (direct []*v1alpha1.Package, err error) {
	byName := map[string]*v1alpha1.Package{}
	for i := range all {
		byName[all[i].Name] = &all[i]
	}
	byName[pkg.Name] = pkg
	if _, cycle := inOrder([]string{pkg.Name}, func(name string) []string {
		if other := byName[name]; other != nil {
			return other.Spec.DependsOn
		}
		return nil
	}); cycle != nil {
		return nil, refuse(v1alpha1.ReasonInvalidDependency, "Packages depend on each other: %s", strings.Join(cycle, " -> "))
	}
	for _, name := range pkg.Spec.DependsOn {
		if byName[name] == nil {
			return nil, refuse(meta.DependencyNotReadyReason, "Package %s does not exist", name)
		}
		direct = append(direct, byName[name])
	}
	return direct, nil
}

// componentsOf returns a Package's components in the order in which they install. Their order is kept by the release
// controller, through dependsOn.
func componentsOf(pkg *v1alpha1.Package, needed []*v1alpha1.Package) ([]*component, error) {
	byName, names := map[string]*v1alpha1.Component{}, []string{}
	for i := range pkg.Spec.Components {
		c := &pkg.Spec.Components[i]
		byName[c.Name], names = c, append(names, c.Name)
	}
	for _, c := range pkg.Spec.Components {
		if at := slices.IndexFunc(c.DependsOn, func(name string) bool { return byName[name] == nil }); at >= 0 {
			return nil, refuse(v1alpha1.ReasonInvalidDependency, "component %s depends on %s, which is no component", c.Name, c.DependsOn[at]).forGood()
		}
	}
	order, cycle := inOrder(names, func(name string) []string { return byName[name].DependsOn })
	if cycle != nil {
		return nil, refuse(v1alpha1.ReasonInvalidDependency, "components depend on each other: %s", strings.Join(cycle, " -> ")).forGood()
	}
	components := make([]*component, len(order))
	for i, name := range order {
		hr, err := componentRelease(pkg, byName[name])
		if err != nil {
			return nil, refuse(v1alpha1.ReasonInvalidRelease, "component %s: %v", name, err).forGood()
		}
		for _, other := range byName[name].DependsOn {
			dependOn(hr, *byName[other])
		}
		for _, other := range needed {
			dependOn(hr, other.Spec.Components...)
		}
		components[i] = &component{Component: byName[name], want: hr}
	}
	return components, nil
}

func componentRelease(pkg *v1alpha1.Package, c *v1alpha1.Component) (*helmv2.HelmRelease, error) {
	hr, err := generate(c.Release, pkg)
	if err != nil {
		return nil, err
	}
	hr.Namespace, hr.Name = c.Namespace, c.Name
	hr.Labels[v1alpha1.PackageLabel] = pkg.Name
	hr.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pkg, v1alpha1.GroupVersion.WithKind("Package"))}
	return hr, nil
}

func dependOn(hr *helmv2.HelmRelease, components ...v1alpha1.Component) {
	for _, c := range components {
		hr.Spec.DependsOn = append(hr.Spec.DependsOn, helmv2.DependencyReference{Namespace: c.Namespace, Name: c.Name})
	}
}

// trouble ranks conditions by how much they need a person. It is 0 for a release that is ready.
func trouble(conditions []metav1.Condition) int {
	switch {
	case apimeta.IsStatusConditionTrue(conditions, meta.ReadyCondition):
		return 0
	case apimeta.IsStatusConditionTrue(conditions, meta.StalledCondition):
		return 4
	case apimeta.IsStatusConditionTrue(conditions, v1alpha1.BlockedCondition):
		return 3
	case apimeta.IsStatusConditionFalse(conditions, meta.ReadyCondition):
		return 2
	}
	return 1
}

// summary returns a Package's conditions: those of the root blocker, which is the component in most trouble among
// those that wait for no other, or the Package that it waits for.
func summary(components []*component, needed []*v1alpha1.Package) []metav1.Condition {
	unready := map[string]bool{}
	var root *component
	for _, c := range components {
		if trouble(c.conditions) == 0 {
			continue
		}
		unready[c.Name] = true
		waits := slices.ContainsFunc(c.DependsOn, func(name string) bool { return unready[name] })
		if !waits && (root == nil || trouble(c.conditions) > trouble(root.conditions)) {
			root = c
		}
	}
	count := fmt.Sprintf("%d of %d components ready", len(components)-len(unready), len(components))
	if root == nil {
		return []metav1.Condition{condition(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason, count)}
	}
	if other := awaited(needed); other != nil && (trouble(root.conditions) == 1 || root.conditions[0].Reason == meta.DependencyNotReadyReason) {
		return waitingFor(other)
	}
	conditions := pick(root.conditions, meta.ReadyCondition, v1alpha1.BlockedCondition, meta.StalledCondition)
	for i := range conditions {
		conditions[i].Message = fmt.Sprintf("component %s: %s", root.Name, conditions[i].Message)
	}
	conditions[0].Message = count + "; " + conditions[0].Message
	return conditions
}

func packageConditions(pkg *v1alpha1.Package) []metav1.Condition {
	return observed(pkg.Status.Conditions, pkg.Generation)
}

// awaited returns the Package in most trouble, or nil if all are ready.
func awaited(needed []*v1alpha1.Package) (worst *v1alpha1.Package) {
	most := 0
	for _, other := range needed {
		if rank := trouble(packageConditions(other)); rank > most {
			worst, most = other, rank
		}
	}
	return worst
}

func waitingFor(other *v1alpha1.Package) []metav1.Condition {
	conditions, message := packageConditions(other), "waiting for Package "+other.Name
	if ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); ready != nil {
		message += ": " + ready.Message
	}
	if trouble(conditions) == 1 {
		return progressing(meta.DependencyNotReadyReason, message)
	}
	return refuse(meta.DependencyNotReadyReason, "%s", message).conditions()
}

func (c *component) status() v1alpha1.ComponentStatus {
	status := v1alpha1.ComponentStatus{Name: c.Name, Ready: c.conditions[0].Status, Reason: c.conditions[0].Reason, Version: c.version}
	if blocked := apimeta.FindStatusCondition(c.conditions, v1alpha1.BlockedCondition); blocked != nil && blocked.Status == metav1.ConditionTrue {
		status.Reason = blocked.Reason
	}
	return status
}
