package application

import (
	"context"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// applications turns each Application into a HelmRelease, and the HelmRelease's status into the Application's.
type applications struct {
	shard      shard
	cache      client.Reader
	kinds      *kinds
	releases   *releases
	identities *identities
}

// instance is an Application with what governs it.
type instance struct {
	*v1alpha1.Application
	kind       *kind
	definition *v1alpha1.ApplicationDefinition
	// offered is the definition's release before any Application has a part in it.
	offered *helmv2.HelmRelease
}

// Reconcile implements reconcile.TypedReconciler.
func (a *applications) Reconcile(ctx context.Context, req request) (reconcile.Result, error) {
	app := &instance{kind: a.kinds.get(req.Definition), definition: &v1alpha1.ApplicationDefinition{}}
	if app.kind == nil {
		return reconcile.Result{}, nil
	}
	if app.Application = app.kind.get(req.ObjectKey); app.Application == nil {
		return reconcile.Result{}, nil
	}
	err := a.cache.Get(ctx, client.ObjectKey{Name: req.Definition}, app.definition, client.UnsafeDisableDeepCopy)
	if accepted := app.definition.Status.Accepted; err != nil || accepted == nil || accepted.Names.Kind != app.kind.name {
		// Accepting a spec queues its Applications.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if app.offered, err = generate(app.definition.Status.Accepted.Release, app.definition); err == nil {
		err = a.pass(ctx, app)
	}
	if apimeta.IsStatusConditionTrue(app.Status.Conditions, meta.ReadyCondition) {
		return outcome(err, 0)
	}
	return outcome(err, 2*writeMemory)
}

func (a *applications) pass(ctx context.Context, app *instance) error {
	step := a.converge
	if app.DeletionTimestamp != nil {
		step = a.finalize
	}
	hr, err := step(ctx, app)
	var status v1alpha1.ApplicationStatus
	switch refused := asRefusal(err); {
	case refused != nil:
		status = statusWith(app.Application, refused.conditions())
	case err != nil, hr == nil:
		return err
	default:
		status = mirror(app.Application, hr)
	}
	if writeErr := app.report(ctx, status); writeErr != nil {
		return writeErr
	}
	return err
}

// converge returns the HelmRelease that carries the Application's spec.
func (a *applications) converge(ctx context.Context, app *instance) (*helmv2.HelmRelease, error) {
	if !slices.Contains(app.Finalizers, v1alpha1.Finalizer) {
		if err := app.setFinalizers(ctx, append(slices.Clone(app.Finalizers), v1alpha1.Finalizer)); err != nil {
			return nil, err
		}
	}
	want, err := Release(app.definition, app.Application)
	if err != nil {
		return nil, err
	}
	a.shard.handDown(want, app.definition)
	if err := a.ensureIdentity(ctx, app); err != nil {
		return nil, err
	}
	// The status is no proof of an earlier deployment: a role on every resource of the group lets a tenant write it.
	return a.releases.ensure(ctx, app, want, false)
}

func (a *applications) ensureIdentity(ctx context.Context, app *instance) error {
	if app.offered.Spec.ServiceAccountName != "" {
		return nil
	}
	return a.identities.ensure(ctx, app.definition.Name, app.Namespace, app.definition.Status.Accepted.ClusterRole)
}

// finalize returns the HelmRelease that is being uninstalled, or nil when there is nothing more to report.
func (a *applications) finalize(ctx context.Context, app *instance) (*helmv2.HelmRelease, error) {
	if !slices.Contains(app.Finalizers, v1alpha1.Finalizer) {
		return nil, nil
	}
	hr, err := a.namedRelease(ctx, app)
	switch {
	case err != nil:
		return nil, err
	case hr == nil || !metav1.IsControlledBy(hr, app) && hr.Labels[v1alpha1.ApplicationLabel] != app.Name:
		return nil, a.letGo(ctx, app)
	case !metav1.IsControlledBy(hr, app) || slices.Contains(app.Finalizers, metav1.FinalizerOrphanDependents):
		if err := a.releases.leaveBehind(ctx, hr, app); err != nil {
			return nil, err
		}
		return nil, a.letGo(ctx, app)
	case hr.DeletionTimestamp != nil:
		return hr, nil
	}
	// Without its ServiceAccount a release is dropped, not uninstalled. In a terminating namespace this is refused,
	// and the namespace's own deletion takes the HelmRelease.
	if err := a.ensureIdentity(ctx, app); err != nil {
		return nil, err
	}
	return nil, a.releases.uninstall(ctx, hr)
}

// namedRelease returns the HelmRelease of an Application's name. It takes only the API server's word that there is none.
func (a *applications) namedRelease(ctx context.Context, app *instance) (*helmv2.HelmRelease, error) {
	key := client.ObjectKey{Namespace: app.Namespace, Name: releasePrefix(app.kind.name) + app.Name}
	hr, err := a.releases.get(ctx, key)
	if err == nil && hr == nil {
		hr = &helmv2.HelmRelease{}
		err = a.releases.live.Get(ctx, key, hr)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return hr, nil
}

func (a *applications) letGo(ctx context.Context, app *instance) error {
	err := a.identities.release(ctx, app.definition.Name, app.Namespace, func() (bool, error) {
		if slices.ContainsFunc(app.kind.list(app.Namespace), func(other *v1alpha1.Application) bool { return other.DeletionTimestamp == nil }) {
			return false, nil
		}
		var users helmv2.HelmReleaseList
		err := a.cache.List(ctx, &users, client.InNamespace(app.Namespace), fromOrigin(v1alpha1.DefinitionLabel, app.definition.Name), client.Limit(1))
		return len(users.Items) == 0, err
	})
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(app.Finalizers), func(name string) bool { return name == v1alpha1.Finalizer })
	return client.IgnoreNotFound(app.setFinalizers(ctx, others))
}

func (app *instance) setFinalizers(ctx context.Context, finalizers []string) error {
	written, err := app.kind.set(ctx, app.Application, "/metadata/finalizers", finalizers)
	if err == nil {
		app.Application = written
	}
	return err
}

// report hides the fixed values in every message, whoever wrote it.
func (app *instance) report(ctx context.Context, status v1alpha1.ApplicationStatus) error {
	fixed := newRedactor(inlineValues(&app.offered.Spec))
	for i := range status.Conditions {
		status.Conditions[i].Message = fixed.hide(status.Conditions[i].Message)
	}
	stamp(status.Conditions, app.Status.Conditions, status.ObservedGeneration, time.Now())
	if equal(status, app.Status) {
		return nil
	}
	written, err := app.kind.set(ctx, app.Application, "/status", status, "status")
	if err == nil {
		app.Application = written
	}
	return err
}
