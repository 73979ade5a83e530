package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

func configMap(name, metadata string) string {
	return fmt.Sprintf(`"# A ConfigMap\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s}, data: {message: there}}"`, name, metadata)
}

func TestOnlyTheReleasesOwnObjectsAreDeletedAndKeptOnesStay(t *testing.T) {
	s := newStage(t)
	const keep = `annotations: {helm.sh/resource-policy: keep}`
	s.release("app", fmt.Sprintf(`{maxHistory: 2, timeout: 1h, values: {image: "", objects: {a: %s, b: %s, c: %s, d: %s}}}`,
		configMap("dropped", ""), configMap("dropped-kept", keep), configMap("given-away", ""), configMap("kept", keep)))
	s.await("app", rig.Ready)
	_, err := local.Clientset().CoreV1().ConfigMaps(s.ns).Patch(t.Context(), "given-away", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"meta.helm.sh/release-name":"other"}}}`), metav1.PatchOptions{})
	s.must(err)

	s.patch("app", fmt.Sprintf(`spec: {values: {image: "sim.test/hold:v1", objects: {a: null, b: null, c: null, e: %s}}}`, configMap("of-a-failed-revision", "")))
	s.awaitMessage("of-a-failed-revision", "there")
	s.patch("app", `spec: {values: {image: "", objects: {e: null}}}`)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {values: {message: last}}`)
	s.await("app", rig.Ready)
	s.wantHistory("app", "3:superseded 4:deployed")

	s.wantMessage("of-a-failed-revision", "")
	s.wantMessage("dropped", "")
	s.delete("app")
	s.awaitGone("app")
	for _, name := range []string{"dropped-kept", "given-away", "kept"} {
		s.wantMessage(name, "there")
	}
}

func TestACRDAndItsResourceInstallAtTheFirstAttempt(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"crds", "templates"} {
		t.Run(folder, func(t *testing.T) {
			s := newStage(t)
			group := s.ns + ".test"
			s.must(charts.Add(rig.NewChart(s.ns, "1.0.0", map[string]string{
				folder + "/crd.yaml": "# A CRD\n" + widgetCRD(group), "templates/widget.yaml": "# A Widget\n{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: w}}",
			})))
			s.refreshIndex()
			s.release("app", `{`+slowRetries+`, chart: {spec: {chart: `+s.ns+`}}}`)
			s.awaitFirstRevision("app")
			_, err := local.Dynamic().Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}).Namespace(s.ns).Get(t.Context(), "w", metav1.GetOptions{})
			s.must(err)
			if events, _ := local.Clientset().CoreV1().Events(s.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=InstallFailed"}); len(events.Items) > 0 {
				t.Errorf("an attempt failed: %s", events.Items[0].Message)
			}
		})
	}
}

// startWebhook admits everything, as the Service "hook" in a namespace. It returns its port and its CA.
func startWebhook(s *stage) (port, caBundle string) {
	certPEM, keyPEM, err := certutil.GenerateSelfSignedCertKey("hook."+s.ns+".svc", nil, nil)
	s.must(err)
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	s.must(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	s.t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	s.must(err)
	_, authority := pem.Decode(certPEM)
	return address.Port(), base64.StdEncoding.EncodeToString(authority)
}

func TestObjectsThatTheChartsOwnWebhookRefusesAreAppliedOnceItServes(t *testing.T) {
	s := newStage(t)
	port, ca := startWebhook(s)
	s.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{name: hook.example.test,
  admissionReviewVersions: [v1], sideEffects: None, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}], clientConfig: {caBundle: %[2]s, service: {namespace: %[1]s, name: hook}}}]}`, s.ns, ca))
	cluster.Eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		if _, err := local.Clientset().CoreV1().ConfigMaps(s.ns).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{"All"}}); err == nil {
			return errors.New("the webhook is not called yet")
		}
		return nil
	})
	s.release("app", `{timeout: 1h, values: {image: "", objects: {
		service: "# A Service\n{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443}]}}",
		pod: "# Its backend\n{apiVersion: v1, kind: Pod, metadata: {name: hook, labels: {app: hook}, annotations: {sim.headwaycd.io/forward-port: '`+port+`'}}, spec: {containers: [{name: c, image: 'sim.test/hold:v1'}]}}"}}}`)
	s.await("app", blocked("WebhookUnavailable"))
	local.Kubelet().Release(s.ns, "")
	s.awaitFirstRevision("app")
	s.wantMessage("app", "hello")
}

func TestAnUninstallNamesAStuckFinalizerAndKeepsItsRecordUntilThatHasGone(t *testing.T) {
	s := newStage(t)
	s.release("app", `{uninstall: {timeout: 1s}, values: {image: "", objects: {c: `+configMap("stuck", "finalizers: [example.test/operator]")+`}}}`)
	s.await("app", rig.Ready)
	s.delete("app")
	s.await("app", failures(2), notReady("UninstallFailed"), notReady("example.test/operator"), notReady("ConfigMap "+s.ns+"/stuck"))
	s.wantHistory("app", "1:uninstalling")
	_, err := local.Clientset().CoreV1().ConfigMaps(s.ns).Patch(t.Context(), "stuck", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	s.must(err)
	s.awaitGone("app")
	s.wantHistory("app", "")
}

func TestASuspendedReleaseIsNeverTouched(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: ""}`)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {suspend: true, values: {message: ignored}}`)
	s.delete("app")
	s.awaitGone("app")
	s.wantMessage("app", "hello")
	s.wantHistory("app", "1:deployed")
}

func TestAnAdoptedReleaseIsNotTakenByASecondHelmRelease(t *testing.T) {
	s := newStage(t)
	s.helmCommand("install", "app", "testdata/app", "--set", "image=")
	s.release("app", `values: {image: ""}`)
	s.await("app", rig.Ready)
	for _, values := range []string{`{image: ""}`, `{image: "", message: mine}`} {
		s.release("rival", `{releaseName: app, values: `+values+`}`)
		s.await("rival", blocked("OwnedByAnother"))
		s.delete("rival")
		s.awaitGone("rival")
	}
	s.wantMessage("app", "hello")
	s.wantHistory("app", "1:deployed")
}

func TestTwoHelmReleasesDoNotFightOverOneRelease(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: ""}`)
	s.await("app", rig.Ready)
	s.release("rival", `{releaseName: app, values: {image: "", message: mine}}`)
	s.await("rival", blocked("OwnedByAnother"))
	s.delete("rival")
	s.awaitGone("rival")
	s.wantMessage("app", "hello")
	s.wantHistory("app", "1:deployed")
}
