package cluster_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/headwaycd/headway/test/cluster"
)

const webhook = `
{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: hook, labels: {app: hook}, annotations: {sim.headwaycd.io/forward-port: %[2]q}}
spec: {containers: [{name: c, image: a}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: hook.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  clientConfig: {service: {namespace: %[1]s, name: hook}, caBundle: %[3]s}
`

func deny(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err == nil {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "not today"}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}
}

func TestAWebhookIsServedByThePortThatItsPodNames(t *testing.T) {
	t.Parallel()
	ns := local.Namespace(t)
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("hook."+ns+".svc", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(deny))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(certPEM, keyPEM))(t)}}
	server.StartTLS()
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":")+1:]
	local.MustApply(t, ns, fmt.Sprintf(webhook, ns, port, base64.StdEncoding.EncodeToString(certPEM)))

	cluster.Eventually(t, func() error {
		_, err := local.Clientset().CoreV1().Secrets(ns).Create(t.Context(), secret(1), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if answer := fmt.Sprint(err); !strings.Contains(answer, "not today") {
			return fmt.Errorf("got %s, want the webhook's denial", answer)
		}
		return nil
	})
}
