package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

// privateText is what a tenant must never get to see.
const privateText = "private-to-the-neighbour"

var lockdown = []string{"--default-service-account=deployer", "--no-cross-namespace-refs"}

// grant gives a ServiceAccount of the stage's namespace some rights in another, or the same.
func (s *stage) grant(account, namespace, rules string) {
	s.t.Helper()
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s, namespace: %[2]s}, rules: %[3]s}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s, namespace: %[2]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[4]s}]}`, account, namespace, rules, s.ns))
}

const everything = `[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`

// wantNothingShown fails if a text is in any HelmRelease's status, event, ConfigMap or the controller's log.
func (s *stage) wantNothingShown(text string) {
	s.t.Helper()
	for _, object := range slices.Concat(s.listed(rig.Releases), s.listed(configMapsResource), s.listed(corev1.SchemeGroupVersion.WithResource("events"))) {
		if kind, _, _ := unstructured.NestedString(object.Object, "involvedObject", "kind"); kind == "Pod" {
			continue // That is the kubelet's.
		}
		delete(object.Object, "spec")
		if encoded, _ := json.Marshal(object.Object); strings.Contains(string(encoded), text) {
			s.t.Errorf("%s %s shows it: %s", object.GetKind(), object.GetName(), encoded)
		}
	}
	if strings.Contains(s.controller.Log(), text) {
		s.t.Error("the controller's log shows it")
	}
}

func TestATenantReadsAndChangesNothingOutsideItsNamespace(t *testing.T) {
	s := newOwnStage(t, lockdown...)
	s.grant("deployer", s.ns, everything)
	next := s.in(local.Namespace(t))
	next.labels = "{}"
	next.addRepository()
	next.apply(`{apiVersion: v1, kind: Secret, metadata: {name: private}, stringData: {values.yaml: "message: ` + privateText + `"}}`)
	next.release("theirs", `values: {image: "", message: `+privateText+`}`)
	next.release("stuck", `valuesFrom: [{kind: Secret, name: `+privateText+`}]`)
	next.await("theirs", rig.Ready)
	next.await("stuck", blocked(privateText))
	before := next.field(configMapsResource, "theirs", "{.metadata.resourceVersion}")
	file := filepath.Join(t.TempDir(), "schema.json")
	s.must(os.WriteFile(file, []byte(`{"properties": {"message": {"const": "`+privateText+`"}}}`), 0o600))
	s.publish("nosy", "1.0.0", map[string]string{"values.schema.json": `{"$ref": "file://` + file + `"}`})

	s.release("values", `valuesFrom: [{kind: Secret, name: private}]`)
	s.release("lookup", `values: {objects: {a: '{{ fail (lookup "v1" "ConfigMap" "`+next.ns+`" "theirs" | toJson) }}'}}`)
	s.release("list", `values: {objects: {a: '{{ fail (lookup "v1" "ConfigMap" "" "" | toJson) }}'}}`)
	s.release("storage", `{releaseName: theirs, storageNamespace: `+next.ns+`, upgrade: {preserveValues: true}}`)
	s.release("target", `{targetNamespace: `+next.ns+`, values: {image: ""}}`)
	s.release("object", `values: {image: "", objects: {a: '{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: `+next.ns+`}}'}}`)
	s.release("hook", `values: {image: "", objects: {a: '{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: `+next.ns+`, annotations: {helm.sh/hook: pre-install}}}'}}`)
	s.release("created", `{targetNamespace: `+s.ns+`-more, install: {createNamespace: true}}`)
	s.release("source", `chart: {spec: {sourceRef: {namespace: `+next.ns+`}}}`)
	s.release("ref", `{chart: null, chartRef: {kind: HelmChart, name: `+next.ns+`-theirs, namespace: `+next.ns+`}}`)
	s.release("schema", `{chart: {spec: {chart: nosy}}, values: {message: mine}}`)
	s.release("waiting", `dependsOn: [{name: stuck, namespace: `+next.ns+`}]`)
	s.release("asking", `dependsOn: [{name: theirs, namespace: `+next.ns+`, readyExpr: "dep.spec.values.message.startsWith('private')"}]`)
	s.release("diagnosed", `values: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: diagnosed}}]}, objects: {claim: '{apiVersion: v1, kind: PersistentVolumeClaim,
		metadata: {name: diagnosed}, spec: {storageClassName: unheard-of, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}'}}`)
	s.installed("own")

	for _, name := range []string{"lookup", "list", "storage", "target", "object", "hook", "created"} {
		s.await(name, blocked("Forbidden"))
	}
	s.await("values", blocked("ValuesMissing"))
	s.await("source", stalled("AccessDenied"))
	s.await("ref", stalled("AccessDenied"))
	s.await("schema", notReady("InstallFailed"))
	s.await("waiting", notReady("may not read"))
	s.await("asking", notReady("readyExpr"))
	s.await("diagnosed", blocked("PersistentVolumeClaim"))
	for _, name := range []string{"storage", "source", "ref"} {
		s.delete(name)
		s.awaitGone(name)
	}

	s.wantNothingShown(privateText)
	next.wantField(configMapsResource, "theirs", "{.metadata.resourceVersion}", before)
	next.wantHistory("theirs", "1:deployed")
	// As itself, the controller handles Flux's objects and values, and watches metadata. All else is the tenant's.
	for _, r := range s.proxy.Snapshot() {
		flux := strings.HasSuffix(r.Group, ".toolkit.fluxcd.io") || r.Group == "headwaycd.io"
		own := r.Resource == "" || flux || r.Resource == "events" && r.IsWrite() || r.Name == "private" || r.Resource == "serviceaccounts" && r.Name == "deployer" ||
			r.Resource == "namespaces" && r.Name == s.ns ||
			r.Namespace == "" && !r.IsWrite() && slices.Contains([]string{"secrets", "configmaps", "customresourcedefinitions", "apiservices", "serviceaccounts", "rolebindings"}, r.Resource)
		if r.User == "" && (!own || r.Namespace == next.ns && r.IsWrite()) {
			t.Errorf("the controller asked as itself: %s", r)
		}
	}
}

func TestASourceCannotUseTheControllersOwnArtifactServerAsItsRepository(t *testing.T) {
	s := newStage(t)
	repositories := helmChartsResource.GroupVersion().WithResource("helmrepositories")
	const ready = `{.status.conditions[?(@.type=="Ready")].status}`
	s.awaitField(repositories, "charts", ready, "True")
	s.apply(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: nosy}, spec: {url: "http://%s/helmrepository/%s/charts"}}`,
		s.controller.StorageAddr, s.ns))
	s.awaitField(repositories, "nosy", ready, "False")
	if message := s.field(repositories, "nosy", `{.status.conditions[?(@.type=="Ready")].message}`); !strings.Contains(message, "403") {
		t.Errorf("the source says %q", message)
	}
}

func TestDriftIsNeitherReadNorCorrectedWhereTheTenantHasLostItsRights(t *testing.T) {
	s := newStage(t)
	const edit = "written-by-the-new-owner"
	next := s.in(local.Namespace(t))
	s.grant("deployer", s.ns, everything)
	s.grant("deployer", next.ns, everything)
	s.release("app", `{serviceAccountName: deployer, releaseName: app, targetNamespace: `+next.ns+`, driftDetection: {mode: enabled}, values: {image: ""}}`)
	s.await("app", rig.Ready)
	s.grant("deployer", next.ns, "[]")
	s.awaitDenied("deployer", next.ns)
	next.tamper(configMapsResource, "app", `data: {message: `+edit+`}`)
	s.request("app")
	s.await("app", blocked("Forbidden"))
	next.wantMessage("app", edit)
	s.wantNothingShown(edit)

	s.grant("deployer", next.ns, everything)
	next.awaitMessage("app", "hello")
	s.await("app", rig.Ready)
}

// awaitDenied waits until the API server has noticed that an account may no longer read in a namespace.
func (s *stage) awaitDenied(account, namespace string) {
	s.t.Helper()
	config := local.Config()
	config.Impersonate.UserName = "system:serviceaccount:" + s.ns + ":" + account
	client := kubernetes.NewForConfigOrDie(config)
	cluster.Eventually(s.t, func() error {
		if _, err := client.CoreV1().ConfigMaps(namespace).List(s.t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			return fmt.Errorf("%s may still read in %s (%w)", account, namespace, err)
		}
		return nil
	})
}

func TestAValueFromASecretIsKeptOutOfMessages(t *testing.T) {
	s := newStage(t)
	const password = "hunter2-and-then-some"
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {values.yaml: "password: ` + password + `"}}`)
	const from = `valuesFrom: [{kind: Secret, name: db}], install: {remediation: {}}`
	s.release("render", `{`+from+`, values: {objects: {a: '{{ fail .Values.password }}'}}}`)
	s.release("apply", `{`+from+`, values: {image: "", objects: {a: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: "{{ .Values.password }}!"}}}'}}}`)
	s.release("wait", `{`+from+`, values: {image: "", objects: {a: '{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: "sim.test/absent:{{ .Values.password }}"}]}}'}}}`)
	for _, name := range []string{"render", "apply", "wait"} {
		s.await(name, blocked("[redacted]"))
	}
	s.awaitEvent("InstallFailed")
	s.wantNothingShown(password)
}

func TestANamespaceGoesThoughItsReleasesIdentityGoesFirst(t *testing.T) {
	s := newStage(t)
	for _, account := range []string{"deployer", "doomed"} {
		s.grant(account, s.ns, everything)
		s.release(account, `{serviceAccountName: `+account+`, values: {image: "", hooks: {a: {events: pre-delete}}}}`)
		s.await(account, rig.Ready)
	}
	s.release("admin", `values: {image: "", hooks: {a: {events: pre-delete}}}`)
	s.await("admin", rig.Ready)
	s.must(local.Clientset().CoreV1().ServiceAccounts(s.ns).Delete(t.Context(), "doomed", metav1.DeleteOptions{}))
	s.delete("doomed")
	s.awaitGone("doomed")
	if message := s.awaitEvent("UninstallSkipped"); !strings.Contains(message, "doomed") {
		t.Errorf("the event says %q", message)
	}
	s.wantMessage("doomed", "hello")

	s.must(local.Clientset().CoreV1().Namespaces().Delete(t.Context(), s.ns, metav1.DeleteOptions{}))
	s.in("").awaitField(corev1.SchemeGroupVersion.WithResource("namespaces"), s.ns, "{.status.phase}", absent)
}
