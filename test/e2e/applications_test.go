package e2e

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

var fleetSize = flag.Int("applications", 12, "how many Applications to count the requests of")

// publishCatalogue adds the example chart "web", and the chart "anything", which does whatever its values say.
var publishCatalogue = sync.OnceValue(func() error {
	if err := charts.Add(os.DirFS("../../examples/charts/web")); err != nil {
		return err
	}
	return charts.Add(rig.NewChart("anything", "1.0.0", map[string]string{"templates/all.yaml": `
{{- with .Values.fail }}{{ fail (tpl . $) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
{{- with .Values.extra }}
---
{{ toYaml . }}
{{- end }}`}))
})

func (s *stage) offerFromCatalogue(chart, release string) *tenant {
	s.t.Helper()
	s.must(publishCatalogue())
	return s.offer(chart, release)
}

func TestATenantSeesWhyAnApplicationIsBlockedAndFixesIt(t *testing.T) {
	u := newStage(t).offerFromCatalogue("web", "timeout: 2s")
	for _, hidden := range []schema.GroupVersionResource{rig.Releases, corev1.SchemeGroupVersion.WithResource("secrets")} {
		if _, err := u.client.Resource(hidden).Namespace(u.home).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Fatalf("the tenant's list of %s gave %v", hidden.Resource, err)
		}
	}
	for spec, want := range map[string]string{`{replicas: two}`: "replicas", `{replikas: 2}`: "replikas", `{replicas: 99}`: "less than or equal to 20"} {
		if err := u.try("shop", spec); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v", spec, err)
		}
	}

	u.order("shop", `{existingSecret: absent}`)
	u.see("shop", says("Blocked", "SecretMissing"), says("Blocked", "absent"))
	u.see("shop", says("Blocked", "absent"), func(app *v1alpha1.Application) bool {
		status := app.Status
		return status.Failures >= 2 && status.InstallFailures >= 2 && status.LastAttemptedReleaseAction == "install" && status.NextRetryTime != nil
	})

	u.order("shop", `{replicas: 1}`)
	if status := u.see("shop", says("Ready", ""), says("Released", "")).Status; status.Version != "1.0.0" || status.Failures != 0 || status.NextRetryTime != nil {
		t.Errorf("got %+v", status)
	}

	u.cancel("shop")
	if _, err := local.Clientset().AppsV1().Deployments(u.home).Get(t.Context(), u.releaseName("shop"), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Deployment outlived the Application: %v", err)
	}
}

func TestAnOldVerdictNeverShowsUnderANewGenerationWhileCachesLag(t *testing.T) {
	u := newOwnStage(t).offerFromCatalogue("anything", "")
	watch, err := u.apps.Watch(t.Context(), metav1.ListOptions{})
	u.must(err)
	defer watch.Stop()
	u.proxy.SetHook(func(_ context.Context, r proxy.Request) (fault proxy.Fault) {
		if r.IsWatch() && r.Resource == "helmreleases" {
			fault.Delay = 200 * time.Millisecond
		}
		return fault
	})
	u.proxy.CutWatches()

	// Odd generations cannot be rendered, and even ones can. Some are replaced before their verdict is in.
	const generations = 8
	for generation := 1; generation <= generations; generation++ {
		spec, verdict := `{fail: broken}`, says("Stalled", "broken")
		if generation%2 == 0 {
			spec, verdict = `{}`, says("Ready", "")
		}
		if u.order("a", spec); generation != 4 && generation != 7 {
			u.see("a", verdict)
		}
	}
	for event := range watch.ResultChan() {
		app := u.typed(event.Object)
		for _, c := range app.Status.Conditions {
			broken := c.ObservedGeneration%2 == 1
			stale := c.Status == metav1.ConditionTrue && (c.Type == "Stalled" && !broken || c.Type == "Ready" && broken)
			if stale || c.ObservedGeneration != app.Status.ObservedGeneration || !broken && app.Status.Failures > 0 {
				t.Errorf("generation %d showed %+v", app.Generation, app.Status)
			}
		}
		if app.Generation == generations && says("Ready", "")(app) {
			return
		}
	}
	t.Error("the watch ended early")
}

func TestNoFixedValueAndNoSecretValueReachesATenant(t *testing.T) {
	const licence, password = "LICENCE-0f9a77c1", "hunter2-but-longer"
	u := newStage(t).offerFromCatalogue("anything",
		`values: {licence: `+licence+`}, valuesFrom: [{kind: Secret, name: db, valuesKey: password, targetPath: db.password}]`)
	local.MustApply(t, u.home, "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: "+password+"}")
	u.order("a", `{licence: own-value, db: {password: own-value}, fail: "leak {{ .Values.licence }} {{ b64enc .Values.licence }} {{ .Values.db.password }}"}`)

	status := fmt.Sprint(u.see("a", says("Stalled", "leak [fixed] [fixed]")).Status)
	status += u.in(u.home).awaitEvent("InstallFailed")
	for _, value := range []string{licence, base64.StdEncoding.EncodeToString([]byte(licence)), password, "own-value"} {
		if strings.Contains(status, value) {
			t.Errorf("%s is in %s", value, status)
		}
	}
}

func TestValuesCannotReachBeyondTheApplication(t *testing.T) {
	u := newStage(t).offerFromCatalogue("anything", "")
	local.MustApply(t, u.home, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: existing}\ndata: {message: mine}")
	const toAdmin = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: tenant}]`
	cases := map[string]struct{ extra, cause string }{
		"cluster-binding": {`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ` + u.home + `}, ` + toAdmin + `}`, "Forbidden"},
		"binding":         {`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: up}, ` + toAdmin + `}`, "Forbidden"},
		"elsewhere":       {`{apiVersion: v1, kind: ConfigMap, metadata: {name: planted, namespace: ` + u.ns + `}, data: {message: planted}}`, "Forbidden"},
		"release":         {`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: up}, spec: {interval: 1h, chartRef: {kind: HelmChart, name: x}}}`, "Forbidden"},
		"existing":        {`{apiVersion: v1, kind: ConfigMap, metadata: {name: existing}, data: {message: taken}}`, "OwnedByAnother"},
	}
	for name, c := range cases {
		u.order(name, `{extra: `+c.extra+`}`)
	}
	for name, c := range cases {
		u.see(name, says("Blocked", c.cause))
		u.cancel(name)
	}
	u.wantMessage("planted", "")
	if _, err := local.Clientset().RbacV1().ClusterRoleBindings().Get(t.Context(), u.home, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the ClusterRoleBinding: %v", err)
	}
	existing, err := local.Clientset().CoreV1().ConfigMaps(u.home).Get(t.Context(), "existing", metav1.GetOptions{})
	if u.must(err); existing.Data["message"] != "mine" {
		t.Errorf("the existing ConfigMap holds %v", existing.Data)
	}
}

func TestANamespaceWithApplicationsDeletesCleanly(t *testing.T) {
	u := newStage(t).offerFromCatalogue("web", "")
	u.order("healthy", `{}`)
	u.order("blocked", `{existingSecret: absent}`)
	u.see("healthy", says("Ready", ""))
	u.see("blocked", says("Blocked", "absent"))
	namespaces := local.Clientset().CoreV1().Namespaces()
	u.must(namespaces.Delete(t.Context(), u.home, metav1.DeleteOptions{}))
	u.awaitNotFound(func() (any, error) { return namespaces.Get(t.Context(), u.home, metav1.GetOptions{}) })
}

// madeForApplications picks the requests that an install of a plain HelmRelease would not have brought.
func madeForApplications(r proxy.Request) bool {
	return r.User == "" && (r.Group == v1alpha1.ApplicationGroupVersion.Group || r.Resource == "serviceaccounts" || r.Resource == "rolebindings" ||
		r.Resource == "helmreleases" && r.Subresource == "" && r.Verb != "patch")
}

func TestAnApplicationAddsAtMostSixRequestsAndNoneAtRest(t *testing.T) {
	u := newOwnStage(t).offerFromCatalogue("anything", "")
	for _, size := range []int{1, *fleetSize} {
		u.proxy.Reset()
		for i := range size {
			u.order(fmt.Sprintf("a%d-%d", size, i), `{}`)
		}
		for i := range size {
			u.see(fmt.Sprintf("a%d-%d", size, i), says("Ready", ""))
		}
		added := u.proxy.Snapshot().In(u.home).Where(madeForApplications)
		if t.Logf("%d Applications:\n%s", size, added); added.Total().Requests > 6*size {
			t.Errorf("%d requests for %d Applications", added.Total().Requests, size)
		}
	}

	// A restart makes a pass over every Application. One that is ordered after it is queued behind them.
	u.proxy.Reset()
	u.restart()
	u.order("last", `{}`)
	u.see("last", says("Ready", ""))
	if idle := u.proxy.Snapshot().In(u.home).Where(func(r proxy.Request) bool {
		return madeForApplications(r) && r.Name != "last" && r.Class() != "create helmreleases"
	}); len(idle) > 0 {
		t.Errorf("Applications at rest made requests:\n%s", idle)
	}
}

func TestAPackageInstallsInOrderAndNamesWhatHoldsItUp(t *testing.T) {
	s := newStage(t)
	s.must(publishCatalogue())
	const chart = `chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts}}}`
	s.apply(fmt.Sprintf(`{apiVersion: headwaycd.io/v1alpha1, kind: Package, metadata: {name: %s}, spec: {components: [
  {name: ui, namespace: %[1]s, dependsOn: [db], release: {%[2]s}},
  {name: db, namespace: %[1]s, release: {%[2]s, values: {existingSecret: credentials}}}]}}`, s.ns, chart))
	// A Package has its conditions where an Application does.
	owner := &tenant{stage: s, apps: local.Dynamic().Resource(v1alpha1.GroupVersion.WithResource("packages"))}
	owner.see(s.ns, says("Blocked", "SecretMissing: component db"))
	s.wantHistory("ui", "")

	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: credentials}}`)
	owner.see(s.ns, says("Ready", "2 of 2"))
	owner.cancel(s.ns)
	s.wantHistory("ui", "")
	s.wantHistory("db", "")
}
