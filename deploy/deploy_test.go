package deploy_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

const (
	namespace      = "flux-system"
	controllerUser = "system:serviceaccount:flux-system:headway"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// installation is a cluster with the output of `headway manifests`, and the controller run as its Deployment would run it.
type installation struct {
	*cluster.Cluster
	t          *testing.T
	charts     *rig.Repository
	controller *rig.Controller
}

func install(t *testing.T, mode string) installation {
	t.Parallel()
	manifests := must(exec.CommandContext(t.Context(), must(rig.Binary())(t), "manifests", "--rbac", mode, "--set", "monitoring.grafana=true",
		"--set", "podLabels.team=platform,extraEnv[0].name=NO_PROXY,extraEnv[0].value=.svc").Output())(t)
	i := installation{Cluster: must(cluster.Start(t.Context(), cluster.Options{CRDs: deploy.CRDs()}))(t), t: t, charts: rig.NewRepository()}
	t.Cleanup(i.Stop)
	t.Cleanup(i.charts.Close)
	for _, chart := range []string{"web", "task"} {
		must(0, i.charts.Add(os.DirFS("../examples/charts/"+chart)))(t)
	}
	i.MustApply(t, namespace, string(manifests))
	i.MustApply(t, namespace, "apiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system, labels: {pod-security.kubernetes.io/enforce: restricted}}")

	template := must(i.Clientset().AppsV1().Deployments(namespace).Get(t.Context(), "headway", metav1.GetOptions{}))(t).Spec.Template
	pod := template.Spec
	if template.Labels["team"] != "platform" || !slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "NO_PROXY", Value: ".svc"}) {
		t.Errorf("the Pod has the labels %v and the environment %v", template.Labels, pod.Containers[0].Env)
	}
	must(i.Clientset().CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "restricted"}, Spec: pod},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))(t)
	config := i.Config()
	config.BearerToken = must(i.Clientset().CoreV1().ServiceAccounts(namespace).
		CreateToken(t.Context(), pod.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(t).Status.Token
	// The rig's loopback addresses come later on the command line, and so replace the Pod's.
	args := slices.Concat(pod.Containers[0].Args[1:], []string{"--leader-election-namespace=" + namespace})
	i.controller = rig.MustStartController(t, must(i.SaveKubeconfig(config))(t), args...)
	return i
}

func (i installation) applyExample(namespace, name string) {
	i.t.Helper()
	manifests := bytes.ReplaceAll(must(os.ReadFile("../examples/"+name))(i.t), []byte("http://127.0.0.1:8879"), []byte(i.charts.URL()))
	// An Application's kind appears a moment after its definition.
	cluster.Eventually(i.t, func() error { return i.Apply(i.t.Context(), namespace, manifests) })
}

func (i installation) awaitAll(resource schema.GroupVersionResource, fragment string, count int) {
	i.t.Helper()
	cluster.Eventually(i.t, func() error {
		list, err := i.Dynamic().Resource(resource).List(i.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var statuses []any
		for _, item := range list.Items {
			statuses = append(statuses, item.Object["status"])
		}
		if len(statuses) != count || slices.ContainsFunc(statuses, func(status any) bool { return !strings.Contains(fmt.Sprint(status), fragment) }) {
			return fmt.Errorf("want %d %s with %q, got %v", count, resource.Resource, fragment, statuses)
		}
		return nil
	})
}

// runExamples installs every example, and removes it again.
func (i installation) runExamples() {
	t, tenant := i.t, i.Namespace(i.t)
	for _, name := range []string{"release.yaml", "catalogue.yaml", "package.yaml"} {
		i.applyExample("default", name)
	}
	i.applyExample(tenant, "applications.yaml")
	owners := []struct {
		resource  schema.GroupVersionResource
		namespace string
		count     int
	}{
		{v1alpha1.ApplicationGroupVersion.WithResource("sites"), tenant, 1},
		{v1alpha1.ApplicationGroupVersion.WithResource("tasks"), tenant, 1},
		{v1alpha1.GroupVersion.WithResource("packages"), "", 1},
		{rig.Releases, "default", 1},
		{v1alpha1.GroupVersion.WithResource("applicationdefinitions"), "", 2},
	}
	for _, owner := range owners {
		i.awaitAll(owner.resource, "status:True type:Ready", owner.count)
		must(0, i.Dynamic().Resource(owner.resource).Namespace(owner.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))(t)
		i.awaitAll(owner.resource, "", 0)
	}
	if left := must(i.Clientset().CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"}))(t); len(left.Items) > 0 {
		t.Errorf("%s was not uninstalled", left.Items[0].Name)
	}
	must(i.Clientset().CoordinationV1().Leases(namespace).Get(t.Context(), "helm-controller-leader-election", metav1.GetOptions{}))(t)
	for line := range strings.Lines(string(must(os.ReadFile(i.controller.LogPath()))(t))) {
		if strings.Contains(line, "forbidden") && strings.Contains(line, controllerUser) {
			t.Errorf("the controller lacks a right: %s", line)
		}
	}
}

// wantMonitoredMetrics checks that the controller serves every metric that the alerts and the dashboard ask for.
func (i installation) wantMonitoredMetrics() {
	t := i.t
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+i.controller.MetricsAddr+"/metrics", nil))(t)
	response, err := http.DefaultClient.Do(request)
	must(0, err)(t)
	defer response.Body.Close()
	served := must(io.ReadAll(response.Body))(t)
	for _, file := range []string{"files/alerts.yaml", "files/dashboard.json"} {
		names := regexp.MustCompile(`\b(headway|process|rest|leader)_\w+`).FindAllString(string(must(fs.ReadFile(deploy.Chart(), file))(t)), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).Match(served) {
				t.Errorf("%s asks for %s, which is not served", file, name)
			}
		}
	}
}

func (i installation) wantAccess(user string, want bool, verb, group, resource string) {
	i.t.Helper()
	cluster.Eventually(i.t, func() error {
		review, err := i.Clientset().AuthorizationV1().SubjectAccessReviews().Create(i.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: "default", Verb: verb, Group: group, Resource: resource,
			}},
		}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed != want {
			return fmt.Errorf("%s may %s %s: want %t (%w)", user, verb, resource, want, err)
		}
		return nil
	})
}

func (i installation) grant(role, subject string) {
	i.MustApply(i.t, "default", fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [%s]`, role, subject))
}

func TestTheDefaultInstallationRunsTheExamplesAndExtendsTheUserRoles(t *testing.T) {
	i := install(t, "cluster-admin")
	i.runExamples()
	i.wantMonitoredMetrics()

	i.grant("view", "{kind: User, name: viewer}")
	i.grant("edit", "{kind: User, name: editor}")
	i.wantAccess("viewer", true, "list", "apps.headwaycd.io", "sites")
	i.wantAccess("viewer", false, "create", "apps.headwaycd.io", "sites")
	i.wantAccess("editor", true, "create", "apps.headwaycd.io", "sites")
	i.wantAccess("editor", false, "get", "helm.toolkit.fluxcd.io", "helmreleases")
}

func TestTheConfinedInstallationRunsTheExamplesAndLendsNoRights(t *testing.T) {
	i := install(t, "confined")
	i.wantAccess(controllerUser, false, "create", "apps", "deployments")
	i.wantAccess(controllerUser, false, "create", "", "secrets")
	i.applyExample("default", "release.yaml")
	rig.MustAwaitRelease(t, i.Cluster, "default", "web", rig.Condition("Blocked", metav1.ConditionTrue, "Forbidden"))
	i.grant(deploy.ApplicationRoleName, "{kind: ServiceAccount, name: default, namespace: default}")

	// The label of a definition opens no source but the chart that it offers.
	i.applyExample("default", "catalogue.yaml")
	i.awaitAll(v1alpha1.GroupVersion.WithResource("applicationdefinitions"), "reason:Served", 2)
	tenant := i.Namespace(t)
	i.MustApply(t, tenant, `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: forged, labels: {headwaycd.io/definition: site}}
spec: {interval: 1h, chart: {spec: {chart: task, sourceRef: {kind: HelmRepository, name: charts, namespace: default}}}}`)
	rig.MustAwaitRelease(t, i.Cluster, tenant, "forged", rig.Condition("Stalled", metav1.ConditionTrue, "AccessDenied"))
	must(0, i.Dynamic().Resource(rig.Releases).Namespace(tenant).Delete(t.Context(), "forged", metav1.DeleteOptions{}))(t)

	i.runExamples()
}

func TestTheControllerStartsOnFluxsCRDsAlone(t *testing.T) {
	t.Parallel()
	var crds []byte
	for _, name := range must(fs.Glob(deploy.Chart(), "crds/*.fluxcd.io_*"))(t) {
		crds = append(crds, must(fs.ReadFile(deploy.Chart(), name))(t)...)
	}
	local := must(cluster.Start(t.Context(), cluster.Options{APIOnly: true, CRDs: crds}))(t)
	t.Cleanup(local.Stop)
	controller := rig.MustStartController(t, local.KubeconfigPath())
	if log := must(os.ReadFile(controller.LogPath()))(t); !bytes.Contains(log, []byte("Applications and Packages are off")) {
		t.Errorf("the log does not say why there are no Applications:\n%s", log)
	}
}
