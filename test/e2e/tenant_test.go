package e2e

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/test/cluster"
)

// tenant is a user who has rights to one kind of Application in one namespace, and to nothing else.
type tenant struct {
	*stage
	kind, plural, home string
	client             dynamic.Interface
	apps               dynamic.ResourceInterface
}

// offer defines a kind of its own for a chart, with more fields of the release, and returns a tenant in a new namespace.
func (s *stage) offer(chart, release string) *tenant {
	s.t.Helper()
	name := "app" + rand.String(6)
	u := &tenant{stage: s, kind: "A" + name[1:], plural: name + "s", home: local.Namespace(s.t)}
	s.apply(fmt.Sprintf(`{apiVersion: headwaycd.io/v1alpha1, kind: ApplicationDefinition, metadata: {name: %s, labels: %s}, spec: {names: {kind: %s, plural: %s},
  release: {interval: 1h, chart: {spec: {chart: %s, sourceRef: {kind: HelmRepository, name: charts, namespace: %s}}}, %s}}}`,
		name, s.labels, u.kind, u.plural, chart, s.ns, release))
	local.MustApply(s.t, u.home, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenant}
rules: [{apiGroups: [apps.headwaycd.io], resources: [%s], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: User, name: %s}]`, u.plural, u.home))
	config := local.Config()
	config.Impersonate.UserName = u.home
	u.client = dynamic.NewForConfigOrDie(config)
	u.apps = u.client.Resource(v1alpha1.ApplicationGroupVersion.WithResource(u.plural)).Namespace(u.home)
	cluster.Eventually(s.t, func() error {
		_, err := u.apps.List(s.t.Context(), metav1.ListOptions{})
		return err
	})
	return u
}

// try applies an Application with the strict validation that kubectl asks for.
func (u *tenant) try(name, spec string) error {
	document := u.json(fmt.Sprintf(`{apiVersion: apps.headwaycd.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}`, u.kind, name, spec))
	_, err := u.apps.Patch(u.t.Context(), name, types.ApplyPatchType, document, metav1.PatchOptions{FieldManager: "tenant", FieldValidation: "Strict"})
	return err
}

func (u *tenant) order(name, spec string) {
	u.t.Helper()
	u.must(u.try(name, spec))
}

func (u *tenant) annotate(name, annotations string) {
	u.t.Helper()
	_, err := u.apps.Patch(u.t.Context(), name, types.MergePatchType, u.json(`metadata: {annotations: `+annotations+`}`), metav1.PatchOptions{})
	u.must(err)
}

func (u *tenant) typed(object runtime.Object) *v1alpha1.Application {
	u.t.Helper()
	app := &v1alpha1.Application{}
	u.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, app))
	return app
}

type appCheck func(*v1alpha1.Application) bool

// says holds when a condition is true for the current spec, and its "reason: message" contains text.
func says(kind, text string) appCheck {
	return func(app *v1alpha1.Application) bool {
		c := apimeta.FindStatusCondition(app.Status.Conditions, kind)
		return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == app.Generation && strings.Contains(c.Reason+": "+c.Message, text)
	}
}

// see returns an Application once all checks hold at once.
func (u *tenant) see(name string, checks ...appCheck) (app *v1alpha1.Application) {
	u.t.Helper()
	cluster.Eventually(u.t, func() error {
		object, err := u.apps.Get(u.t.Context(), name, metav1.GetOptions{})
		u.must(err)
		if app = u.typed(object); slices.ContainsFunc(checks, func(check appCheck) bool { return !check(app) }) {
			return fmt.Errorf("%s at generation %d has %+v", name, app.Generation, app.Status)
		}
		return nil
	})
	return app
}

func (u *tenant) cancel(name string) {
	u.t.Helper()
	u.must(u.apps.Delete(u.t.Context(), name, metav1.DeleteOptions{}))
	u.awaitNotFound(func() (any, error) { return u.apps.Get(u.t.Context(), name, metav1.GetOptions{}) })
}

func (s *stage) awaitNotFound(get func() (any, error)) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		if object, err := get(); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there (%w): %v", err, object)
		}
		return nil
	})
}

func (u *tenant) releaseName(app string) string { return strings.ToLower(u.kind) + "-" + app }
