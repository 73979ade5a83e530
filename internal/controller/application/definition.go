package application

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/internal/controller/application/structural"
)

// chartPoll is how often a definition looks in the cache for a new artifact of a kind that it does not watch.
const chartPoll = time.Minute

// definitions turns each ApplicationDefinition into a CRD, and decides which of its specs Applications follow.
type definitions struct {
	*owners
	crds    *store[extv1.CustomResourceDefinition, *extv1.CustomResourceDefinition]
	kinds   *kinds
	schemas *schemas
}

// Reconcile implements reconcile.Reconciler.
func (d *definitions) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	definition := &v1alpha1.ApplicationDefinition{}
	if ours, err := d.fetch(ctx, req.NamespacedName, definition); !ours {
		if err == nil {
			d.kinds.drop(req.Name)
			delete(d.schemas.converted, req.Name)
		}
		return outcome(err, 0)
	}
	step := d.converge
	if definition.DeletionTimestamp != nil {
		step = d.finalize
	}
	var crds extv1.CustomResourceDefinitionList
	err := d.crds.cache.List(ctx, &crds, client.UnsafeDisableDeepCopy)
	if err == nil {
		err = d.serve(ctx, definition, crds.Items)
	}
	if err == nil {
		err = step(ctx, definition, crds.Items)
	}
	return outcome(d.report(ctx, definition, err), chartPoll)
}

// serve comes before any judgement of the spec: Applications are looked after while it is refused.
func (d *definitions) serve(ctx context.Context, definition *v1alpha1.ApplicationDefinition, crds []extv1.CustomResourceDefinition) error {
	name := definition.Name
	for i := range crds {
		if crd := &crds[i]; madeFor(name)(crd) && established(crd) {
			return d.kinds.serve(ctx, name, crd, func() { d.schemas.wake(name) })
		}
	}
	d.kinds.drop(name)
	return nil
}

// report writes what a pass found, and returns what is left of its error.
func (d *definitions) report(ctx context.Context, definition *v1alpha1.ApplicationDefinition, err error) error {
	status := v1alpha1.ApplicationDefinitionStatus{ObservedGeneration: definition.Generation, Accepted: definition.Status.Accepted}
	wasReady := apimeta.IsStatusConditionTrue(observed(definition.Status.Conditions, definition.Generation), meta.ReadyCondition)
	switch refused := asRefusal(err); {
	case errors.Is(err, errWaiting) && wasReady:
		return nil
	case errors.Is(err, errWaiting):
		status.Conditions, err = progressing(meta.ProgressingReason, err.Error()), nil
	case refused != nil:
		status.Conditions = refused.conditions()
	case err != nil, definition.DeletionTimestamp != nil:
		return err
	default:
		status.Accepted = &definition.Spec
		status.Conditions = []metav1.Condition{
			condition(meta.ReadyCondition, metav1.ConditionTrue, v1alpha1.ReasonServed, "serving "+crdName(definition.Spec.Names)),
		}
	}
	stamp(status.Conditions, definition.Status.Conditions, definition.Generation, time.Now())
	if equal(status, definition.Status) {
		return err
	}
	previous := definition.Status.Conditions
	definition.Status = status
	if writeErr := d.writeStatus(ctx, definition, previous, status.Conditions[0]); writeErr != nil {
		return writeErr
	}
	return err
}

// converge returns nil when the spec is fit to be accepted, and its CRD is served.
func (d *definitions) converge(ctx context.Context, definition *v1alpha1.ApplicationDefinition, crds []extv1.CustomResourceDefinition) error {
	offered, err := generate(definition.Spec.Release, definition)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(slices.Clone(crds), func(crd extv1.CustomResourceDefinition) bool { return !madeFor(definition.Name)(&crd) })
	if !equal(definition.Status.Accepted, &definition.Spec) {
		for i := range own {
			if err := d.ask(ctx, &own[i], wouldUninstall(definition)); err != nil {
				return err
			}
		}
		if err := d.checkRelease(ctx, offered); err != nil {
			return err
		}
		if definition.Spec.ClusterRole == "" && offered.Spec.ServiceAccountName == "" {
			if err := d.ensureDefaultRole(ctx); err != nil {
				return err
			}
		}
	}
	schema, err := d.schemas.of(ctx, definition, offered)
	if err != nil {
		return err
	}
	want, err := newCRD(definition, schema)
	if err != nil {
		return err
	}
	if err := checkNames(want, crds); err != nil {
		return err
	}
	if err := d.retireOthers(ctx, own, want); err != nil {
		return err
	}
	return d.ensureCRD(ctx, want, schema)
}

// retireOthers deletes the CRDs of earlier names.
func (d *definitions) retireOthers(ctx context.Context, own []extv1.CustomResourceDefinition, want *extv1.CustomResourceDefinition) error {
	for i := range own {
		crd := &own[i]
		// The API server never establishes a CRD whose clashing short name was merely removed.
		stuck := !established(crd) && !equal(crd.Spec.Names, want.Spec.Names)
		if stuck || crd.Name != want.Name || crd.Spec.Names.Kind != want.Spec.Names.Kind {
			if err := d.retire(ctx, crd, v1alpha1.ReasonWouldUninstall, "another kind or plural would uninstall %s"); err != nil {
				return err
			}
			return errWaiting
		}
	}
	return nil
}

// retire deletes a CRD, unless that would take an Application with it.
func (d *definitions) retire(ctx context.Context, crd *extv1.CustomResourceDefinition, reason, format string) error {
	err := d.ask(ctx, crd, func(app *v1alpha1.Application) error { return refuse(reason, format, describe(app)) })
	if err != nil || crd.DeletionTimestamp != nil {
		return err
	}
	d.kinds.drop(crd.Labels[v1alpha1.DefinitionLabel])
	// The version proves that a CRD taken for not established has not become so.
	return client.IgnoreNotFound(d.client.Delete(ctx, crd.DeepCopy(), client.Preconditions{ResourceVersion: &crd.ResourceVersion}))
}

func (d *definitions) ensureCRD(ctx context.Context, want *extv1.CustomResourceDefinition, schema *structural.Schema) error {
	crd, err := d.crds.getOrCreate(ctx, want, madeFor(want.Labels[v1alpha1.DefinitionLabel]))
	if err == nil && crd.Annotations[digestAnnotation] != want.Annotations[digestAnnotation] {
		if err := d.ask(ctx, crd, wouldPrune(schema)); err != nil {
			return err
		}
		crd.Spec = want.Spec
		crd.Annotations = withEntry(crd.Annotations, digestAnnotation, want.Annotations[digestAnnotation])
		err = d.crds.update(ctx, crd)
	}
	switch {
	case violatesSchema(err):
		return refuse(v1alpha1.ReasonInvalidSchema, "%s", schemaPaths.Replace(causesOf(err)))
	case err != nil:
		return err
	case apihelpers.IsCRDConditionFalse(crd, extv1.NamesAccepted) && !equal(crd.Spec.Names, crd.Status.AcceptedNames):
		return refuse(v1alpha1.ReasonNameConflict, "%s", apihelpers.FindCRDCondition(crd, extv1.NamesAccepted).Message)
	case !established(crd) || crd.DeletionTimestamp != nil:
		return errWaiting
	}
	return nil
}

// schemaPaths turns a path in the CRD into the path in the definition.
var schemaPaths = strings.NewReplacer("spec.validation.openAPIV3Schema.properties[spec]", "schema")

// ensureDefaultRole serves installations that applied only the CRDs. An existing role is the administrator's.
func (d *definitions) ensureDefaultRole(ctx context.Context) error {
	err := d.crds.live.Get(ctx, client.ObjectKey{Name: deploy.ApplicationRoleName}, &rbacv1.ClusterRole{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	role, err := deploy.ApplicationRole()
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(d.client.Create(ctx, role))
}

func (d *definitions) finalize(ctx context.Context, definition *v1alpha1.ApplicationDefinition, crds []extv1.CustomResourceDefinition) error {
	for i := range crds {
		if crd := &crds[i]; madeFor(definition.Name)(crd) {
			if err := d.retire(ctx, crd, v1alpha1.ReasonInUse, "the definition stays in force until its last Application is gone, such as %s"); err != nil {
				return err
			}
			// The CRD's disappearance brings the next pass, and so would an Application that slipped in.
			return nil
		}
	}
	if err := d.schemas.dropUnusedCharts(ctx, definition, nil); err != nil {
		return err
	}
	return d.letGo(ctx, definition)
}
