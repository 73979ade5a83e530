package cluster_test

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/test/cluster"
)

var local *cluster.Cluster

const widgetCRD = `
# A comment alone is no document.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`

func TestMain(m *testing.M) { cluster.Main(m, &local, cluster.Options{CRDs: []byte(widgetCRD)}) }

func TestInstalledCRDsAreServed(t *testing.T) {
	t.Parallel()
	local.MustApply(t, local.Namespace(t), "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
}

func TestServiceAccountTokensAreSubjectToRBAC(t *testing.T) {
	t.Parallel()
	ns := local.Namespace(t)
	token, err := local.Clientset().CoreV1().ServiceAccounts(ns).
		CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	config := local.Config()
	config.BearerToken = token.Status.Token
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(ns).List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want Forbidden", err)
	}
}

func TestPodsRunAfterTheAPIServerRestarts(t *testing.T) {
	ns := local.Namespace(t)
	if err := local.RestartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	applyPod(t, ns, "containers: [{name: c, image: a}]")
	awaitPod(t, ns, ready)
}
