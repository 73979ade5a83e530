package application

import (
	"cmp"
	"context"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// packages turns each Package into HelmReleases, and sums up their state.
type packages struct {
	*owners
	releases *releases
}

// Reconcile implements reconcile.Reconciler.
func (p *packages) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pkg := &v1alpha1.Package{}
	if ours, err := p.fetch(ctx, req.NamespacedName, pkg); !ours {
		return outcome(err, 0)
	}
	step := p.converge
	if pkg.DeletionTimestamp != nil {
		step = p.finalize
	}
	status, err := step(ctx, pkg)
	if refused := asRefusal(err); refused != nil && status.Conditions == nil {
		status.Conditions = refused.conditions()
		for _, c := range pkg.Status.Components {
			status.Components = append(status.Components, v1alpha1.ComponentStatus{Name: c.Name, Version: c.Version, Ready: metav1.ConditionUnknown, Reason: refused.reason})
		}
	}
	status.ObservedGeneration = pkg.Generation
	previous := pkg.Status
	if stamp(status.Conditions, previous.Conditions, pkg.Generation, time.Now()) != nil && !equal(status, previous) {
		pkg.Status = status
		err = cmp.Or(p.writeStatus(ctx, pkg, previous.Conditions, status.Conditions[0]), err)
	}
	return outcome(err, 2*writeMemory)
}

// converge may return a status together with a refusal, which is then one component's.
func (p *packages) converge(ctx context.Context, pkg *v1alpha1.Package) (status v1alpha1.PackageStatus, err error) {
	var all v1alpha1.PackageList
	if err := p.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return status, err
	}
	needed, err := prerequisites(pkg, all.Items)
	if err != nil {
		return status, err
	}
	components, err := componentsOf(pkg, needed)
	if err != nil {
		return status, err
	}
	dropped, err := p.dropped(ctx, pkg, components)
	if err != nil {
		return status, err
	}
	var refused error
	for _, c := range components {
		if err := p.ensure(ctx, pkg, c); err != nil && asRefusal(err) == nil {
			return v1alpha1.PackageStatus{}, err
		} else if err != nil {
			refused = err
		}
		status.Components = append(status.Components, c.status())
	}
	status.Conditions = summary(components, needed)
	if refused != nil || len(dropped) == 0 {
		// A spec that is not wholly in force removes nothing.
		return status, refused
	}
	if leaving, err := p.uninstall(ctx, dropped); err != nil || trouble(status.Conditions) == 0 {
		status.Conditions = leaving
		return status, err
	}
	return status, nil
}

// ensure writes a component's HelmRelease, and fills in the component's state.
func (p *packages) ensure(ctx context.Context, pkg *v1alpha1.Package, c *component) error {
	if at := slices.IndexFunc(pkg.Status.Components, func(s v1alpha1.ComponentStatus) bool { return s.Name == c.Name }); at >= 0 {
		c.version = pkg.Status.Components[at].Version
	}
	p.shard.handDown(c.want, pkg)
	hr, err := p.releases.ensure(ctx, pkg, c.want, c.version != "")
	if err == nil {
		c.conditions, c.version = releaseConditions(hr), cmp.Or(deployedVersion(hr), c.version)
	} else if refused := asRefusal(err); refused != nil {
		c.conditions = refused.conditions()
	}
	return err
}

// dropped returns the Package's HelmReleases that are none of the components.
func (p *packages) dropped(ctx context.Context, pkg *v1alpha1.Package, components []*component) ([]helmv2.HelmRelease, error) {
	var list helmv2.HelmReleaseList
	if err := p.client.List(ctx, &list, fromOrigin(v1alpha1.PackageLabel, pkg.Name)); err != nil {
		return nil, err
	}
	var dropped []helmv2.HelmRelease
	for _, hr := range list.Items {
		at := slices.IndexFunc(components, func(c *component) bool { return c.Name == hr.Name })
		switch {
		case !metav1.IsControlledBy(&hr, pkg):
		case at < 0:
			dropped = append(dropped, hr)
		case components[at].Namespace != hr.Namespace:
			return nil, refuse(v1alpha1.ReasonWouldUninstall, "component %s: another namespace would uninstall it", hr.Name)
		}
	}
	return dropped, nil
}

// uninstall deletes HelmReleases, dependants first, so that the release controller sees them leave together.
// It returns the conditions of the one that goes first.
func (p *packages) uninstall(ctx context.Context, leaving []helmv2.HelmRelease) ([]metav1.Condition, error) {
	ordered := dependantsFirst(leaving)
	for _, hr := range ordered {
		if err := p.releases.uninstall(ctx, hr); err != nil {
			return nil, err
		}
	}
	first := ordered[0]
	conditions := uninstallConditions(nil)
	if first.DeletionTimestamp != nil {
		conditions = releaseConditions(first)
	}
	for i := range conditions {
		conditions[i].Message = "component " + first.Name + ": " + conditions[i].Message
	}
	return conditions, nil
}

func dependantsFirst(list []helmv2.HelmRelease) (ordered []*helmv2.HelmRelease) {
	byName, names := map[string]*helmv2.HelmRelease{}, []string{}
	for i := range list {
		byName[list[i].Name], names = &list[i], append(names, list[i].Name)
	}
	slices.Sort(names)
	order, cycle := inOrder(names, func(name string) (needs []string) {
		for _, other := range byName[name].Spec.DependsOn {
			if byName[other.Name] != nil {
				needs = append(needs, other.Name)
			}
		}
		return needs
	})
	if cycle != nil {
		order = names
	}
	for _, name := range slices.Backward(order) {
		ordered = append(ordered, byName[name])
	}
	return ordered
}

func (p *packages) finalize(ctx context.Context, pkg *v1alpha1.Package) (status v1alpha1.PackageStatus, err error) {
	leaving, err := p.dropped(ctx, pkg, nil)
	switch {
	case err != nil:
	case len(leaving) == 0 || slices.Contains(pkg.Finalizers, metav1.FinalizerOrphanDependents):
		if err = p.leaveBehind(ctx, pkg); err == nil {
			err = p.letGo(ctx, pkg)
		}
	default:
		status.Conditions, err = p.uninstall(ctx, leaving)
	}
	return status, err
}

func (p *packages) leaveBehind(ctx context.Context, pkg *v1alpha1.Package) error {
	var list helmv2.HelmReleaseList
	err := p.client.List(ctx, &list, fromOrigin(v1alpha1.PackageLabel, pkg.Name))
	for i := 0; i < len(list.Items) && err == nil; i++ {
		err = p.releases.leaveBehind(ctx, &list.Items[i], pkg)
	}
	return err
}

// dependants names the Packages that depend on one directly. Their new status carries the news further.
func (p *packages) dependants(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
	var all v1alpha1.PackageList
	_ = p.client.List(ctx, &all, client.UnsafeDisableDeepCopy) // The cache that delivered the event is in sync.
	for i := range all.Items {
		if slices.Contains(all.Items[i].Spec.DependsOn, changed.GetName()) {
			requests = append(requests, named(all.Items[i].Name))
		}
	}
	return requests
}
