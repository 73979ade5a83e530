package cluster

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/headwaycd/headway/test/process"
	"github.com/headwaycd/headway/test/programs"
)

// startTimeout is generous because tests share their machine with compilers.
const startTimeout = 5 * time.Minute

// Options say which cluster to start. The zero value is a whole cluster with one Node.
type Options struct {
	// APIOnly starts etcd and the API server alone. Nothing then runs Pods,
	// collects garbage or finishes the deletion of a namespace.
	APIOnly bool
	// CRDs is a YAML stream of CustomResourceDefinitions to install.
	CRDs []byte
}

// Cluster is a running local cluster.
type Cluster struct {
	dir         string
	binaries    string
	etcdAddress string
	apiAddress  string
	credentials credentials
	clientset   *kubernetes.Clientset
	dynamic     *dynamic.DynamicClient
	apiServer   *process.Process

	mu       sync.Mutex
	cleanups []func()
}

// Start returns a cluster that is ready for use. The context bounds the start
// only: the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	c := &Cluster{}
	if err := c.start(ctx, opts); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	etcd, err := programs.Etcd(ctx)
	if err != nil {
		return err
	}
	if c.binaries, err = programs.Kubernetes(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	addresses, err := process.ReserveAddresses(ctx, 3)
	if err != nil {
		return err
	}
	c.apiAddress, c.etcdAddress = addresses[0], addresses[1]
	if err := c.prepare(); err != nil {
		return err
	}
	if err := c.startEtcd(ctx, etcd, addresses[2]); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	// CRDs come first: the garbage collector looks for new kinds only twice a minute.
	if err := c.InstallCRDs(ctx, opts.CRDs); err != nil {
		return err
	}
	if opts.APIOnly {
		return nil
	}
	return c.startControllers(ctx)
}

func (c *Cluster) prepare() (err error) {
	if c.dir, err = os.MkdirTemp("", "headway-"); err != nil {
		return err
	}
	c.onStop(func() { _ = os.RemoveAll(c.dir) })
	if c.credentials, err = newCredentials(); err != nil {
		return err
	}
	config := c.Config()
	config.WarningHandler = rest.NoWarnings{}
	if c.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	return c.writeFiles()
}

func (c *Cluster) onStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

// Stop ends every process and removes the cluster's files. It may be called twice.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	c.cleanups = nil
}

// RestartAPIServer kills the API server, and returns when a new one is ready
// at the same address, on the same data.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.apiServer.Kill()
	return c.startAPIServer(ctx)
}

// Config returns a new, unthrottled configuration for the cluster's admin.
func (c *Cluster) Config() *rest.Config { return c.credentials.config(c.apiAddress) }

// KubeconfigPath returns the path of the admin's kubeconfig.
func (c *Cluster) KubeconfigPath() string { return c.path(kubeconfigFile) }

// Clientset returns the admin's client for built-in kinds.
func (c *Cluster) Clientset() kubernetes.Interface { return c.clientset }

// Dynamic returns the admin's client for any kind.
func (c *Cluster) Dynamic() dynamic.Interface { return c.dynamic }
