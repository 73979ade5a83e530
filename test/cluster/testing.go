package cluster

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

// Patience is how long a test waits for a condition. It allows for a loaded machine.
const Patience = 60 * time.Second

// Main runs a package's tests on one cluster, which it stores in *shared:
//
//	var local *cluster.Cluster
//
//	func TestMain(m *testing.M) { cluster.Main(m, &local, cluster.Options{}) }
func Main(m *testing.M, shared **Cluster, opts Options) {
	c, err := Start(context.Background(), opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, "starting the local cluster:", err)
		os.Exit(1)
	}
	defer c.Stop()
	*shared = c
	m.Run()
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace for one test, and returns its name. It lasts
// as long as the cluster.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	prefix := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	name, err := c.CreateNamespace(t.Context(), "t-"+prefix[:min(len(prefix), 16)])
	if err != nil {
		t.Fatal(err)
	}
	return name
}

// CreateNamespace creates a namespace whose name starts with prefix, ready for Pods.
func (c *Cluster) CreateNamespace(ctx context.Context, prefix string) (string, error) {
	core := c.clientset.CoreV1()
	namespace, err := core.Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	_, err = core.ServiceAccounts(namespace.Name).Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", err
	}
	return namespace.Name, nil
}

// Proxy starts a proxy before the API server, for the length of one test.
func (c *Cluster) Proxy(t testing.TB) *proxy.Proxy {
	t.Helper()
	p, err := c.StartProxy(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// MustApply is Apply for tests.
func (c *Cluster) MustApply(t testing.TB, namespace, manifests string) {
	t.Helper()
	if err := c.Apply(t.Context(), namespace, []byte(manifests)); err != nil {
		t.Fatal(err)
	}
}

// Eventually polls check until it returns nil, and fails the test with its
// last error when Patience runs out.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
