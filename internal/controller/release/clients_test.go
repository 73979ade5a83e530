package release

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/headwaycd/headway/internal/cluster"
)

func TestARotatedKubeconfigReplacesItsClients(t *testing.T) {
	hr := &helmv2.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns"},
		Spec:       helmv2.HelmReleaseSpec{ServiceAccountName: "deployer", KubeConfig: &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: "remote"}}},
	}
	clients, seen := NewClients(nil, nil, Policy{}), map[*cluster.Client]bool{}
	for _, token := range []string{"a", "a", "b", "c", "c"} {
		remote, err := clients.connect(hr, &rest.Config{Host: "https://127.0.0.1:1", BearerToken: token}, []byte(token), FieldManager)
		if err == nil {
			remote, err = clients.impersonate(remote, clusterOf(hr), hr)
		}
		if err != nil || remote.Config.BearerToken != token {
			t.Fatalf("the client for the token %s: %v", token, err)
		}
		seen[remote] = true
	}
	if len(seen) != 3 || clients.known.Len() != 2 {
		t.Errorf("three tokens made %d clients, and %d are kept", len(seen), clients.known.Len())
	}
}
