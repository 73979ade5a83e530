package application

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/application/structural"
)

// objection is a pure check of a change against one existing Application.
type objection func(*v1alpha1.Application) error

func established(crd *extv1.CustomResourceDefinition) bool {
	return apihelpers.IsCRDConditionTrue(crd, extv1.Established)
}

// wouldUninstall objects if the definition's spec would replace the release that its accepted spec made.
func wouldUninstall(definition *v1alpha1.ApplicationDefinition) objection {
	proposed := &v1alpha1.ApplicationDefinition{ObjectMeta: definition.ObjectMeta, Spec: definition.Spec}
	return func(app *v1alpha1.Application) error {
		old, err := Release(definition, app)
		if err != nil {
			return err
		}
		next, err := Release(proposed, app)
		if err != nil {
			return err
		}
		if cause := uninstallCause(old, next); cause != "" {
			return refuse(v1alpha1.ReasonWouldUninstall, "%s would uninstall %s", cause, describe(app))
		}
		return nil
	}
}

func wouldPrune(schema *structural.Schema) objection {
	return func(app *v1alpha1.Application) error {
		values, err := storedValues(app)
		if path := structural.Pruned(schema, values); err == nil && path != "" {
			return refuse(v1alpha1.ReasonWouldPruneValues, "the schema would drop spec%s from %s", path, describe(app))
		}
		return err
	}
}

func describe(app *v1alpha1.Application) string {
	return app.Kind + " " + app.Namespace + "/" + app.Name
}

// ask returns the first objection. The cache is enough to refuse a change, but only the API server can clear it.
func (d *definitions) ask(ctx context.Context, crd *extv1.CustomResourceDefinition, object objection) error {
	if crd == nil || !established(crd) {
		return nil
	}
	if served := d.kinds.get(crd.Labels[v1alpha1.DefinitionLabel]); served != nil && served.crd == crd.UID {
		if err := firstObjection(served.list(""), object); err != nil {
			return err
		}
	}
	list, err := d.kinds.resource(crd).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	apps := make([]*v1alpha1.Application, len(list.Items))
	for i := range list.Items {
		if apps[i], err = toApplication(&list.Items[i]); err != nil {
			return err
		}
	}
	return firstObjection(apps, object)
}

func firstObjection(apps []*v1alpha1.Application, object objection) error {
	slices.SortFunc(apps, func(a, b *v1alpha1.Application) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, app := range apps {
		if err := object(app); err != nil {
			return err
		}
	}
	return nil
}

// checkRelease lets the API server judge the release once, rather than once for each Application.
func (d *definitions) checkRelease(ctx context.Context, offered *helmv2.HelmRelease) error {
	trial := offered.DeepCopy()
	trial.Namespace, trial.GenerateName = metav1.NamespaceDefault, "trial-"
	// Other refusals concern the trial's namespace or name, and say nothing about the Applications.
	if err := d.client.Create(ctx, trial, client.DryRunAll); violatesSchema(err) {
		return refuse(v1alpha1.ReasonInvalidRelease, "release: %s", causesOf(err)).forGood()
	}
	return nil
}

// checkNames refuses a kind that differs from another only in case, as their releases would share names.
func checkNames(want *extv1.CustomResourceDefinition, crds []extv1.CustomResourceDefinition) error {
	definition := want.Labels[v1alpha1.DefinitionLabel]
	for i := range crds {
		crd := &crds[i]
		clash := crd.Name == want.Name || established(crd) && strings.EqualFold(crd.Spec.Names.Kind, want.Spec.Names.Kind)
		if other := crd.Labels[v1alpha1.DefinitionLabel]; clash && other != definition {
			return refuse(v1alpha1.ReasonNameConflict, "ApplicationDefinition %s already defines %s (%s)", other, crd.Spec.Names.Kind, crd.Name)
		}
	}
	return nil
}
