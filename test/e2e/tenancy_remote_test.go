package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// kubeconfigSecret stores a kubeconfig for a proxy, with more fields of its cluster and with a user.
func (s *stage) kubeconfigSecret(name, key string, remote *proxy.Proxy, more, user string) {
	s.t.Helper()
	config := remote.Config()
	kubeconfig := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], users: [{name: u, user: {%s}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s, %s}}]}`, user, config.Host, base64.StdEncoding.EncodeToString(config.CAData), more)
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s: %q}}`, name, key, kubeconfig))
}

func tokenOf(remote *proxy.Proxy) string { return "token: " + remote.Config().BearerToken }

func TestAReleaseInAnotherClusterIsReachedOnlyThroughItsKubeconfig(t *testing.T) {
	s := newStage(t)
	remote := local.Proxy(t)
	s.grant("deployer", s.ns, everything)
	s.kubeconfigSecret("remote", "mine", remote, "", tokenOf(remote))
	s.release("app", `{kubeConfig: {secretRef: {name: remote, key: mine}}, serviceAccountName: deployer, driftDetection: {mode: enabled}, values: {hooks: {a: {events: pre-install}}}}`)
	s.await("app", rig.Ready)
	s.tamper(configMapsResource, "app", `data: {message: edited}`)
	s.request("app")
	s.wantMessage("app", "hello")
	s.delete("app")
	s.awaitGone("app")
	s.wantMessage("app", "")
	for _, r := range remote.Snapshot().In(s.ns) {
		if r.User != "system:serviceaccount:"+s.ns+":deployer" {
			t.Errorf("a request to the other cluster was not the ServiceAccount's: %s", r)
		}
	}
	for _, r := range s.proxy.Snapshot().In(s.ns) {
		if !strings.HasSuffix(r.Group, ".toolkit.fluxcd.io") && r.Resource != "events" && r.Name != "remote" {
			t.Errorf("a request went to the controller's own cluster: %s", r)
		}
	}

	s.kubeconfigSecret("brief", "value", remote, "", tokenOf(remote))
	s.release("left", `{kubeConfig: {secretRef: {name: brief}}, values: {image: ""}}`)
	s.await("left", rig.Ready)
	s.must(local.Clientset().CoreV1().Secrets(s.ns).Delete(t.Context(), "brief", metav1.DeleteOptions{}))
	s.delete("left")
	s.awaitGone("left")
	s.wantMessage("left", "hello")
}

func TestWorkloadIdentitySendsTheTokenOfATenantsAccountAndNeverTheControllers(t *testing.T) {
	s := newOwnStage(t, "--feature-gates=ObjectLevelWorkloadIdentity=true", "--default-service-account=deployer")
	s.grant("deployer", s.ns, everything)
	s.grant("visitor", s.ns, "[]")
	config := local.Config()
	for name, account := range map[string]string{"unnamed": `""`, "named": "visitor"} {
		s.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-cluster},
  data: {provider: generic, address: %q, ca.crt: %q, serviceAccountName: %s, audiences: %q}}`, name, config.Host, config.CAData, account, s.apiAudience()))
	}
	s.release("unnamed", `{kubeConfig: {configMapRef: {name: unnamed-cluster}}, values: {image: ""}}`)
	s.await("unnamed", rig.Ready)
	// The address is the same, and the client must not be.
	s.release("named", `{kubeConfig: {configMapRef: {name: named-cluster}}, values: {image: ""}}`)
	s.await("named", blocked(":visitor"))
}

func (s *stage) apiAudience() string {
	token, err := local.Clientset().CoreV1().ServiceAccounts(s.ns).CreateToken(s.t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.must(err)
	return token.Spec.Audiences[0]
}

func TestAKubeconfigThatNamesAFileOrAProgramIsRefused(t *testing.T) {
	s := newStage(t)
	remote, folder := local.Proxy(t), t.TempDir()
	token, trace := filepath.Join(folder, "token"), filepath.Join(folder, "trace")
	s.must(os.WriteFile(token, []byte(remote.Config().BearerToken), 0o600))
	cases := []struct{ cluster, user, want string }{
		{"", `exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: /usr/bin/touch, args: [` + trace + `]}`, "an exec plugin"},
		{"", "tokenFile: " + token, "tokenFile"},
		{"", "client-certificate: " + token, "client-certificate"},
		{"", "client-key: " + token, "client-key"},
		{"", "auth-provider: {name: oidc}", "auth-provider"},
		{"certificate-authority: " + token, tokenOf(remote), "certificate-authority"},
		{"insecure-skip-tls-verify: true", tokenOf(remote), "insecure-skip-tls-verify"},
		{"", "token: &a " + strings.Repeat("x", 50_000) + ", as-groups: [" + strings.Repeat("*a,", 1000) + "]", "aliases expand"},
	}
	for i, c := range cases {
		name := fmt.Sprint("case-", i)
		s.kubeconfigSecret(name, "value.yaml", remote, c.cluster, c.user)
		s.release(name, `{kubeConfig: {secretRef: {name: `+name+`}}, values: {image: ""}}`)
	}
	for i, c := range cases {
		s.await(fmt.Sprint("case-", i), notReady("RESTClientError"), notReady(c.want))
	}
	if _, err := os.Stat(trace); err == nil || len(remote.Snapshot()) > 0 {
		t.Errorf("a refused kubeconfig was used:\n%s", remote.Snapshot())
	}
	s.wantNothingShown(remote.Config().BearerToken)

	s.kubeconfigSecret("case-0", "value.yaml", remote, "", tokenOf(remote))
	s.await("case-0", rig.Ready)
}

func TestADeadOrHangingClusterDelaysNoOtherRelease(t *testing.T) {
	s := newOwnStage(t, "--concurrent=1")
	dead, hanging, healthy := local.Proxy(t), local.Proxy(t), local.Proxy(t)
	hanging.SetHook(func(ctx context.Context, r proxy.Request) proxy.Fault {
		if r.Resource == "" {
			return proxy.Fault{}
		}
		<-ctx.Done()
		return proxy.Fault{Status: http.StatusServiceUnavailable}
	})
	for name, remote := range map[string]*proxy.Proxy{"dead": dead, "hanging": hanging, "healthy": healthy} {
		s.kubeconfigSecret(name, "value", remote, "", tokenOf(remote))
	}
	dead.Close()
	for i := range 6 {
		s.release(fmt.Sprint("hanging-", i), `kubeConfig: {secretRef: {name: hanging}}`)
	}
	s.release("dead", `kubeConfig: {secretRef: {name: dead}}`)
	hung := func() int { return len(hanging.Snapshot().Where(func(r proxy.Request) bool { return r.Open })) }
	cluster.Eventually(t, func() error {
		if hung() < 2 {
			return fmt.Errorf("%d requests hang", hung())
		}
		return nil
	})
	s.installed("local")
	s.release("healthy", `{kubeConfig: {secretRef: {name: healthy}}, values: {image: ""}}`)
	s.await("healthy", rig.Ready)
	if ended := hanging.Snapshot().Where(func(r proxy.Request) bool { return r.Resource != "" && !r.Open }); len(ended) > 0 {
		t.Errorf("the others were served only after requests had timed out:\n%s", ended)
	}
	s.await("dead", blocked("ClusterUnreachable"))
}
