package drift_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/drift"
	"github.com/headwaycd/headway/internal/manifest"
	testcluster "github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

var local *testcluster.Cluster

func TestMain(m *testing.M) { testcluster.Main(m, &local, testcluster.Options{APIOnly: true}) }

const chart = `
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2, user: unchanged}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, labels: {tier: web}}
data: {colour: blue}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: ""}
spec: {ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: "web:1", args: [a, b, c], ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}}
`

// The positions of chart's objects.
const (
	secret = iota
	configMap
	service
	deployment
)

// release is a manifest that has been applied, and a client whose requests are counted.
type release struct {
	t *testing.T
	drift.Input
	client, admin *cluster.Client
	proxy         *proxy.Proxy
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func install(t *testing.T) *release {
	t.Helper()
	t.Parallel()
	r := &release{t: t, proxy: local.Proxy(t), Input: drift.Input{Objects: must(manifest.Parse(chart)), Release: "web", Namespace: local.Namespace(t)}}
	r.client, r.admin = must(cluster.New(r.proxy.Config(), "helm-controller")), must(cluster.New(local.Config(), "kubectl-edit"))
	r.apply()
	r.proxy.Reset()
	return r
}

func (r *release) apply() {
	r.t.Helper()
	for i, object := range r.Objects {
		body := must(object.Stamped(r.Namespace, manifest.Ownership(r.Release, r.Namespace)))
		if _, _, err := r.client.Apply(r.t.Context(), r.ref(i), body, cluster.Write{Force: true}); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *release) rewrite(pairs ...string) {
	r.Objects = must(manifest.Parse(strings.NewReplacer(pairs...).Replace(chart)))
}

func (r *release) ref(i int) cluster.Ref {
	return must(r.admin.Resolve(r.t.Context(), r.Objects[i], r.Namespace))
}

func (r *release) edit(i int, patch string) {
	must(r.admin.Patch(r.t.Context(), r.ref(i), types.StrategicMergePatchType, []byte(patch), cluster.Write{}))
}

func (r *release) live(i int) string { return string(must(r.admin.Get(r.t.Context(), r.ref(i)))) }

// expect detects drift, and compares the summary's lines, without the namespace.
func (r *release) expect(lines ...string) []drift.Change {
	r.t.Helper()
	changes, err := drift.Detect(r.t.Context(), r.client, r.Input)
	got := strings.ReplaceAll(drift.Summary(changes), r.Namespace+"/", "")
	if want := strings.Join(lines, "\n"); err != nil || got != want {
		r.t.Fatalf("got %q and %v, want %q", got, err, want)
	}
	return changes
}

func (r *release) correct(changes []drift.Change) {
	r.t.Helper()
	if err := drift.Correct(r.t.Context(), r.client, changes); err != nil {
		r.t.Fatal(err)
	}
	r.expect()
}

func (r *release) requests(dryRun bool) int {
	return len(r.proxy.Snapshot().Where(func(q proxy.Request) bool { return q.Resource != "" && q.Verb != "get" && q.DryRun == dryRun }))
}

func changed(object string, additions, changes, removals int) string {
	return fmt.Sprintf("%s changed (%d additions, %d changes, %d removals)", object, additions, changes, removals)
}

func contains(t *testing.T, text string, wanted bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != wanted {
			t.Errorf("presence of %q is not %t in:\n%s", part, wanted, text)
		}
	}
}

func TestDefaultsAndWhatOthersAddAreNoDrift(t *testing.T) {
	r := install(t)
	r.edit(configMap, `{"metadata": {"labels": {"added": "x"}, "annotations": {"added": "x"}}, "data": {"added": "x"}}`)
	r.edit(deployment, `{"spec": {"template": {"spec": {"serviceAccountName": "filled-in"}}}}`)
	r.rewrite("      containers:", "      serviceAccountName: ''\n      unknownField: 1\n      containers:")
	r.expect()
}

func TestDriftIsFoundWithoutWritingAndCorrected(t *testing.T) {
	r := install(t)
	r.edit(secret, `{"stringData": {"password": "changed"}}`)
	r.edit(configMap, `{"metadata": {"labels": {"tier": null}}, "data": {"colour": "red", "added": "stays"}}`)
	must(r.admin.Delete(t.Context(), r.ref(service), metav1.DeleteOptions{}))
	r.edit(deployment, `{"spec": {"replicas": 3}}`)
	changes := r.expect(changed("Secret/login", 0, 1, 0), changed("ConfigMap/settings", 1, 1, 0), "Service/web removed", changed("Deployment/web", 0, 1, 0))
	if writes := r.requests(false); writes != 0 {
		t.Errorf("detection wrote %d times", writes)
	}
	r.correct(changes)
	contains(t, r.live(configMap), true, `"colour":"blue"`, `"added":"stays"`)
	contains(t, r.live(service), true, `"meta.helm.sh/release-name":"web"`)

	r.rewrite("data: {colour: blue}", "", "password: hunter2", "password: next")
	r.apply()
	contains(t, r.live(configMap), false, `"colour"`) // A corrected field still goes when the chart drops it.
	r.expect()
}

func TestIgnoredFieldsAreNeitherReportedNorReset(t *testing.T) {
	r := install(t)
	r.Ignore = []helmv2.IgnoreRule{
		{Paths: []string{"/spec/replicas", "/spec/template/spec/containers/0/args/0", "/absent/0"}, Target: &kustomize.Selector{Kind: "Deploy.*"}},
		{Paths: []string{""}, Target: &kustomize.Selector{LabelSelector: "tier=web"}},
	}
	r.edit(configMap, `{"data": {"colour": "red"}}`)
	r.edit(deployment, `{"spec": {"replicas": 3}}`)
	r.expect()

	r.edit(deployment, `{"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:2", "args": ["mine", "b", "wrong"]}]}}}}`)
	stale := r.expect(changed("Deployment/web", 0, 2, 0))
	r.edit(deployment, `{"spec": {"replicas": 4}}`)
	if err := drift.Correct(t.Context(), r.client, stale); !apierrors.IsConflict(err) {
		t.Errorf("a patch for an older version gave %v", err)
	}
	r.correct(r.expect(changed("Deployment/web", 0, 2, 0)))
	contains(t, r.live(deployment), true, `"replicas":4`, `"args":["mine","b","c"]`, `"image":"web:1"`)
}

func TestAnInvalidRuleIsNamed(t *testing.T) {
	r := install(t)
	for _, rule := range []helmv2.IgnoreRule{{Paths: []string{"spec.replicas"}}, {Target: &kustomize.Selector{Name: "("}}} {
		r.Ignore = []helmv2.IgnoreRule{{}, rule}
		_, err := drift.Detect(t.Context(), r.client, r.Input)
		contains(t, fmt.Sprint(err), true, "driftDetection.ignore[1]")
	}
}

func TestEitherSideCanOptAnObjectOut(t *testing.T) {
	r := install(t)
	r.edit(deployment, `{"metadata": {"annotations": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}}, "spec": {"replicas": 3}}`)
	r.rewrite("tier: web", "helm.toolkit.fluxcd.io/driftDetection: disabled")
	r.expect()
}

func TestOverriddenManagersLoseWhatTheyAdded(t *testing.T) {
	r := install(t)
	r.edit(configMap, `{"data": {"added": "x"}}`)
	r.OverrideManagers = []string{"kubectl-edit"}
	r.correct(r.expect(changed("ConfigMap/settings", 0, 0, 1)))
	contains(t, r.live(configMap), false, "added", "kubectl-edit")
}

func TestTheMemoSparesDryRunsUntilSomethingChanges(t *testing.T) {
	r := install(t)
	r.Memo = &drift.Memo{}
	expectDryRuns := func(want int, lines ...string) {
		t.Helper()
		r.proxy.Reset()
		r.expect(lines...)
		if got := r.requests(true); got != want {
			t.Errorf("got %d dry runs, want %d", got, want)
		}
	}
	expectDryRuns(4)
	expectDryRuns(0)
	r.edit(deployment, `{"spec": {"replicas": 3}}`)
	drifted := changed("Deployment/web", 0, 1, 0)
	expectDryRuns(1, drifted)
	expectDryRuns(1, drifted)
	r.Ignore = []helmv2.IgnoreRule{{Paths: []string{"/spec/replicas"}}}
	expectDryRuns(4)
	r.Ignore = nil
	expectDryRuns(4, drifted)
	r.rewrite("blue", "green")
	expectDryRuns(2, changed("ConfigMap/settings", 0, 1, 0), drifted)
}

func TestAnEditBetweenTheReadAndTheDryRunIsNoDrift(t *testing.T) {
	r := install(t)
	edit := sync.OnceFunc(func() { r.edit(configMap, `{"data": {"added": "x"}}`) })
	r.proxy.SetHook(func(_ context.Context, q proxy.Request) (none proxy.Fault) {
		if q.DryRun && q.Resource == "configmaps" {
			edit()
		}
		return none
	})
	r.expect()
}

func TestOneBadObjectHidesNeitherOtherDriftNorItsCause(t *testing.T) {
	r := install(t)
	r.edit(configMap, `{"data": {"colour": "red"}}`)
	r.rewrite("stringData:", "type: kubernetes.io/dockerconfigjson\nstringData:", "password", ".dockerconfigjson", "kind: Service", "kind: Unknown")
	changes, err := drift.Detect(t.Context(), r.client, r.Input)
	contains(t, drift.Summary(changes), true, "settings changed")
	contains(t, fmt.Sprint(err), true, "login: the API server answered 422 Invalid", "type: FieldValueInvalid", `no matches for kind "Unknown"`)
	contains(t, fmt.Sprint(err), false, "hunter2", "'h'")
}

func TestDetectionHasOnlyTheReleasesRights(t *testing.T) {
	r := install(t)
	changes, err := drift.Detect(t.Context(), must(r.admin.Impersonate(r.Namespace, "tenant")), r.Input)
	if len(changes) != 0 || !apierrors.IsForbidden(err) {
		t.Fatalf("got %v and %v", changes, err)
	}
	contains(t, err.Error(), true, `cannot get resource "secrets"`)
}

func TestAPreviewShowsEveryChangeAndMasksSecrets(t *testing.T) {
	r := install(t)
	r.edit(secret, `{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}}`)
	r.Preview, r.Dropped = true, slices.Clone(r.Objects[service:service+1])
	r.rewrite("password: hunter2", "password: hunter3", ", labels: {tier: web}", "", "kind: Service", "kind: Unknown", "web:1", "web:2")
	r.Objects = append(r.Objects, must(manifest.Parse("{apiVersion: v1, kind: Secret, metadata: {name: new}, stringData: {a: hunter4}}"))...)
	changes := r.expect(changed("Secret/login", 0, 1, 0), changed("ConfigMap/settings", 0, 0, 1), "Unknown/web removed",
		changed("Deployment/web", 0, 1, 0), "Secret/new removed", "Service/web no longer in the manifest")
	var diff strings.Builder
	for _, change := range changes {
		diff.WriteString(must(change.Diff(func(text string) string { return text })))
	}
	contains(t, diff.String(), true, "--- live/Secret/"+r.Namespace+"/login\n", "-  password: '*** (before)'\n+  password: '*** (after)'\n   user: '***'\n",
		"-    tier: web\n", "+kind: Unknown\n", "+        image: web:2\n", "+  a: '***'\n", "-kind: Service\n")
	contains(t, diff.String(), false, "hunter", "aHVudGVy", "managedFields", "resourceVersion")
	if writes := r.requests(false); writes != 0 {
		t.Errorf("the preview wrote %d times", writes)
	}
}

func TestAnObjectOfAnAPIVersionThatTheClusterHasDroppedIsPassedOver(t *testing.T) {
	r := install(t)
	r.rewrite("apps/v1", "apps/v1beta2")
	r.expect()
	r.rewrite("apps/v1", "nowhere.test/v1")
	if _, err := drift.Detect(t.Context(), r.client, r.Input); err == nil {
		t.Error("a kind that is not served at all goes unremarked")
	}
}
