package application

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// componentsIn spells a list of components, each given as "name" or "name:dependency".
func componentsIn(namespace string, components ...string) string {
	for i, c := range components {
		name, needs, _ := strings.Cut(c, ":")
		components[i] = `{name: ` + name + `, namespace: ` + namespace + `, dependsOn: [` + needs + `], release: {` + webChart + `}}`
	}
	return `components: [` + strings.Join(components, ", ") + `]`
}

func newPackage(t *testing.T, name, spec string) *unstructured.Unstructured {
	t.Helper()
	pkg := object(t, `{apiVersion: headwaycd.io/v1alpha1, kind: Package, metadata: {name: %s}, spec: {%s}}`, name, spec)
	must(t, admin.Create(t.Context(), pkg))
	return pkg
}

func TestAPackageNamesItsRootBlockerAcrossPackages(t *testing.T) {
	t.Parallel()
	namespace := local.Namespace(t)
	top := newPackage(t, "top", `dependsOn: [base], `+componentsIn(namespace, "ui"))
	wantCondition(t, top, "Blocked=True/DependencyNotReady", "Package base does not exist")

	base := newPackage(t, "base", componentsIn(namespace, "api:db", "db"))
	waiting := condition("Ready", "False", "DependencyNotReady", "waiting")
	api := wantRelease(t, namespace, "api", `"dependsOn":[{"name":"db","namespace":"`+namespace+`"}]`)
	ui, db := wantRelease(t, namespace, "ui", `"dependsOn":[{"name":"api"`), wantRelease(t, namespace, "db", "")
	observe(t, ui, 0, waiting)
	observe(t, api, 0, waiting, condition("Blocked", "True", "DependencyNotReady", "waiting"))
	observe(t, db, 0, condition("Ready", "Unknown", "Progressing", "no volume"), condition("Blocked", "True", "StorageClassMissing", "no volume"))
	wantCondition(t, base, "Blocked=True/StorageClassMissing", "component db: no volume")
	wantCondition(t, top, "Blocked=True/DependencyNotReady", "Package base: 0 of 2 components ready; component db: no volume")

	observe(t, db, 0, succeeded)
	observe(t, api, 0, succeeded)
	observe(t, ui, 0, succeeded)
	wantCondition(t, base, "Ready=True/Succeeded", "2 of 2")
	wantCondition(t, top, "Ready=True/Succeeded", "1 of 1")

	patch(t, base, `spec: {dependsOn: [top]}`)
	wantCondition(t, top, "Ready=False/InvalidDependency", "top -> base -> top")
}

func TestAPackagePrunesOnlyUnderASpecThatIsInForce(t *testing.T) {
	t.Parallel()
	namespace := local.Namespace(t)
	pkg := newPackage(t, "pruning", componentsIn(namespace, "a", "b"))
	a, b := wantRelease(t, namespace, "a", ""), wantRelease(t, namespace, "b", "")
	for _, c := range []struct{ spec, want, fragment string }{
		{componentsIn(namespace, "a:b"), "Stalled=True/InvalidDependency", "no component"},
		{componentsIn(namespace, "a:c", "c:a"), "Stalled=True/InvalidDependency", "a -> c -> a"},
		{componentsIn("default", "a"), "Blocked=True/WouldUninstall", "another namespace"},
		{strings.Replace(componentsIn(namespace, "a"), "chart: web", "chart: other", 1), "Blocked=True/WouldUninstall", "another chart"},
		{componentsIn("absent", "c"), "Blocked=True/WriteRefused", "absent"},
	} {
		patch(t, pkg, "spec: {"+c.spec+"}")
		wantCondition(t, pkg, c.want, c.fragment)
		wantRelease(t, namespace, "b", string(b.UID))
	}
	patch(t, pkg, "spec: {"+componentsIn(namespace, "a")+"}")
	wantGone(t, b)
	wantRelease(t, namespace, "a", string(a.UID))

	must(t, admin.Delete(t.Context(), pkg))
	wantGone(t, pkg)
	wantGone(t, a)
}
