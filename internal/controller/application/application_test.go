package application

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/test/cluster"
)

func TestAVerdictOnAnOlderSpecIsDropped(t *testing.T) {
	t.Parallel()
	o := offer(t, openSchema, webChart)
	app := o.order(t, "a", `{try: 1}`)
	observe(t, o.release(t, "a", `"try":1`), 3, failed, stalled)
	if status := wantCondition(t, app, "Stalled=True/RetriesExceeded", ""); status.Failures != 3 {
		t.Errorf("got %+v", status)
	}
	patch(t, app, `spec: {try: 2}`)
	if status := wantCondition(t, app, "Ready=Unknown/Progressing", ""); len(status.Conditions) != 1 || status.Failures != 0 {
		t.Errorf("got %+v", status)
	}
	observe(t, o.release(t, "a", `"try":2`), 0, succeeded)
	wantCondition(t, app, "Ready=True/InstallSucceeded", "")
}

func TestSuspensionAndOthersMetadataStayWhileTheSpecIsRestored(t *testing.T) {
	t.Parallel()
	o := offer(t, openSchema, webChart+`, uninstall: {}, values: {gone: null, big: 9007199254740993, half: 0.5, markup: "<&>"}`)
	app := o.order(t, "a", `{}`)
	patch(t, o.release(t, "a", ""), `{metadata: {labels: {team: red}, annotations: {headwaycd.io/retry: never}}, spec: {suspend: true, timeout: 9m}}`)
	patch(t, app, `spec: {try: 2}`)
	hr := o.release(t, "a", `"try":2`)
	if !hr.Spec.Suspend || hr.Labels["team"] != "red" || hr.Annotations[v1alpha1.RetryAnnotation] != "never" || hr.Spec.Timeout != nil {
		t.Fatalf("got %s", toJSON(t, hr))
	}
	if again := revise(hr, generated(t, o, app), app); again != nil {
		t.Errorf("the stored form differs from the generated one:\n%s\n%s", toJSON(t, hr), toJSON(t, again))
	}

	must(t, admin.Delete(t.Context(), app))
	wantCondition(t, app, "Blocked=True/Suspended", "uninstalled once it is resumed")
	patch(t, hr, `spec: {suspend: false}`)
	wantGone(t, app)
	wantGone(t, hr)
}

func generated(t *testing.T, o offering, obj client.Object) *helmv2.HelmRelease {
	t.Helper()
	definition, app := &v1alpha1.ApplicationDefinition{}, &v1alpha1.Application{}
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(o), definition))
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.(runtime.Unstructured).UnstructuredContent(), app))
	hr, err := Release(definition, app)
	must(t, err)
	return hr
}

func TestRetryPolicyAndRequestsReachTheRelease(t *testing.T) {
	t.Parallel()
	o := offer(t, openSchema, webChart)
	app := o.order(t, "a", `{}`)
	patch(t, o.Unstructured, `metadata: {annotations: {headwaycd.io/retry: never}}`)
	observe(t, o.release(t, "a", `"headwaycd.io/retry":"never"`), 1, failed, stalled)
	wantCondition(t, app, "Stalled=True/RetriesExceeded", "")

	patch(t, o.Unstructured, `metadata: {annotations: null}`)
	patch(t, app, `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: again}}`)
	o.release(t, "a", `"headwaycd.io/request":"again","reconcile.fluxcd.io/requestedAt":"again","reconcile.fluxcd.io/resetAt":"again"`)
}

func TestNothingThatExistsIsTakenOver(t *testing.T) {
	t.Parallel()
	for name, existing := range map[string]string{
		"HelmRelease":    `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: KIND-a}, spec: {interval: 1m, ` + webChart + `}}`,
		"another Helm":   `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: x}, spec: {releaseName: KIND-a, interval: 1m, ` + webChart + `}}`,
		"a Helm release": `{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.KIND-a.v1, labels: {owner: helm, name: KIND-a, status: deployed}}}`,
		"ServiceAccount": `{apiVersion: v1, kind: ServiceAccount, metadata: {name: headway-KIND}}`,
		"RoleBinding":    `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: headway-KIND}, roleRef: {kind: ClusterRole, name: view}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := propose(t, openSchema, webChart)
			foreign := object(t, "%s", strings.ReplaceAll(existing, "KIND", o.GetName()))
			foreign.SetNamespace(o.namespace)
			must(t, admin.Create(t.Context(), foreign))
			version := foreign.GetResourceVersion()
			wantCondition(t, o.Unstructured, "Ready=True/Served", "")

			app := o.order(t, "a", `{}`)
			wantCondition(t, app, "Blocked=True/NameConflict", name)
			must(t, admin.Delete(t.Context(), app))
			wantGone(t, app)
			if must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(foreign), foreign)); foreign.GetResourceVersion() != version {
				t.Errorf("it was changed: %v", foreign)
			}
		})
	}
}

func TestOnlyOneApplicationGetsAFixedReleaseName(t *testing.T) {
	t.Parallel()
	o := offer(t, openSchema, webChart+`, releaseName: single`)
	first, second := o.order(t, "a", `{}`), o.order(t, "b", `{}`)
	cluster.Eventually(t, func() error {
		must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(first), first))
		must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(second), second))
		if both := toJSON(t, first) + toJSON(t, second); !strings.Contains(both, "NameConflict") || !strings.Contains(both, "Progressing") {
			return fmt.Errorf("got %s", both)
		}
		return nil
	})
}

func TestTheIdentityFollowsTheDefinitionAndOutlivesTheLastUninstall(t *testing.T) {
	t.Parallel()
	o := offer(t, openSchema, webChart)
	first, last := o.order(t, "a", `{}`), o.order(t, "b", `{}`)
	name := metav1.ObjectMeta{Namespace: o.namespace, Name: identityName(o.GetName())}
	hr := o.release(t, "b", `"serviceAccountName":"`+name.Name+`"`)
	account, binding := &corev1.ServiceAccount{ObjectMeta: name}, &rbacv1.RoleBinding{ObjectMeta: name}
	bound := func(role string) func() error {
		return func() error {
			if err := admin.Get(t.Context(), client.ObjectKeyFromObject(binding), binding); err != nil || binding.RoleRef.Name != role {
				return fmt.Errorf("bound to %s (%w)", binding.RoleRef.Name, err)
			}
			return admin.Get(t.Context(), client.ObjectKeyFromObject(account), account)
		}
	}
	must(t, bound("headway-application")())
	must(t, admin.Delete(t.Context(), account))
	patch(t, o.Unstructured, `spec: {clusterRole: view}`)
	cluster.Eventually(t, bound("view"))

	patch(t, hr, `metadata: {finalizers: [finalizers.fluxcd.io]}`)
	must(t, admin.Delete(t.Context(), last))
	must(t, admin.Delete(t.Context(), first))
	wantGone(t, first)
	wantCondition(t, last, "Ready=False/Uninstalling", "")
	must(t, bound("view")())

	patch(t, hr, `metadata: {finalizers: null}`)
	wantGone(t, last)
	wantGone(t, account)
	wantGone(t, binding)
}

func randomValues(random *rand.Rand, depth int, leaves ...any) map[string]any {
	values := map[string]any{}
	for range 1 + random.IntN(3) {
		key := string(rune('a' + random.IntN(3)))
		if values[key] = leaves[random.IntN(len(leaves))]; depth > 0 && random.IntN(2) == 0 {
			values[key] = randomValues(random, depth-1, leaves...)
		}
	}
	return values
}

func holds(values, fixed map[string]any) bool {
	for key, want := range fixed {
		got, present := values[key]
		below, _ := want.(map[string]any)
		if nested, ok := got.(map[string]any); ok && len(below) > 0 && holds(nested, below) {
			continue
		}
		if !present || !equal(got, want) {
			return false
		}
	}
	return true
}

func valuesOf(t *testing.T, release string, tenant any) map[string]any {
	t.Helper()
	definition := &v1alpha1.ApplicationDefinition{}
	definition.Spec.Release.Raw = []byte(toJSON(t, object(t, `{kind: X, spec: {%s, %s}}`, webChart, release).Object["spec"]))
	hr, err := Release(definition, &v1alpha1.Application{Spec: &runtime.RawExtension{Raw: []byte(toJSON(t, tenant))}})
	must(t, err)
	return inlineValues(&hr.Spec)
}

func TestNoValuesOverrideOrNullOutFixedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		fixed := randomValues(random, 2, "fixed", nil, map[string]any{}, []any{"fixed"})
		tenant := randomValues(random, 3, "tenant", nil, map[string]any{}, []any{"tenant"})
		tenant["own"] = "kept"
		if got := valuesOf(t, "values: "+toJSON(t, fixed), tenant); !holds(got, fixed) || got["own"] != "kept" {
			t.Fatalf("%v over %v gives %v", tenant, fixed, got)
		}
	}
}

func TestATargetPathOfValuesFromIsFixed(t *testing.T) {
	release := `valuesFrom: [{kind: Secret, name: s, targetPath: db.password}, {kind: Secret, name: s, targetPath: tls.key}]`
	got := valuesOf(t, release, map[string]any{"db": map[string]any{"password": "mine", "user": "me"}, "tls": nil})
	if want := `{"db":{"user":"me"}}`; toJSON(t, got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func TestTheContentForATargetPathReachesNoOtherPath(t *testing.T) {
	t.Parallel()
	ns := local.Namespace(t)
	local.MustApply(t, ns, `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "x,image.repository=other"}}`)
	definition := &v1alpha1.ApplicationDefinition{}
	definition.Spec.Release.Raw = []byte(toJSON(t, object(t, `{kind: X, spec: {%s, values: {image: {repository: fixed}},
  valuesFrom: [{kind: Secret, name: db, valuesKey: password, targetPath: password}]}}`, webChart).Object["spec"]))
	hr, err := Release(definition, &v1alpha1.Application{})
	must(t, err)
	hr.Namespace = ns
	reader, err := client.New(local.Config(), client.Options{})
	must(t, err)
	values, err := render.ComposeValues(t.Context(), reader, hr)
	must(t, err)
	if got, want := toJSON(t, values.Map), `{"image":{"repository":"fixed"},"password":"x,image.repository=other"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFixedValuesAreHiddenInEveryFormThatMessagesGiveThem(t *testing.T) {
	forms := newRedactor(map[string]any{
		"a": []any{"s3cr3t-token", "token-tail"}, "b": "say \"hi\"\n  second line", "c": int64(12345678), "d": "on", "e": "a-rather-long-licence-key",
	})
	for message, want := range map[string]string{
		"bad s3cr3t-token-tail here":      "bad [fixed] here",
		"data czNjcjN0LXRva2Vu":           "data [fixed]",
		`got "say \"hi\"\n  second line"`: `got "[fixed]"`,
		"near: second line":               "near: [fixed]",
		"port 1.2345678e+07, 12345678":    "port [fixed], [fixed]",
		"name a-rather-long-lic...":       "name [fixed]...",
		"attempt 1 on a node":             "attempt 1 on a node",
	} {
		if got := forms.hide(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
