package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/headwaycd/headway/test/cluster/node"
	"github.com/headwaycd/headway/test/cluster/proxy"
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
	// Nodes is the number of Nodes, named from node-1 on.
	Nodes int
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
	kubelet     *node.Kubelet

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
	if !opts.APIOnly {
		if err := c.startNodes(ctx, max(opts.Nodes, 1)); err != nil {
			return err
		}
		if err := c.startControllers(ctx); err != nil {
			return err
		}
	}
	return c.startGateway(ctx)
}

func (c *Cluster) startNodes(ctx context.Context, count int) (err error) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.onStop(stop)
	if c.kubelet, err = node.Start(running, c.Config()); err != nil {
		return err
	}
	for i := range count {
		if err := c.kubelet.AddNode(ctx, node.Spec{Name: fmt.Sprintf("node-%d", i+1)}); err != nil {
			return err
		}
	}
	return nil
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

// Kubelet returns the simulated kubelet, or nil if the cluster is APIOnly.
func (c *Cluster) Kubelet() *node.Kubelet { return c.kubelet }

// StartProxy starts a proxy before the API server. It runs until it is closed or the cluster stops.
func (c *Cluster) StartProxy(ctx context.Context) (*proxy.Proxy, error) {
	cert, err := tls.X509KeyPair(c.credentials.cert, c.credentials.key)
	if err != nil {
		return nil, err
	}
	p, err := proxy.Start(ctx, c.Config(), cert, c.SaveKubeconfig)
	if err != nil {
		return nil, err
	}
	c.onStop(p.Close)
	return p, nil
}

// SaveKubeconfig writes Kubeconfig(config) among the cluster's files, and returns its path.
func (c *Cluster) SaveKubeconfig(config *rest.Config) (string, error) {
	kubeconfig, err := Kubeconfig(config)
	if err != nil {
		return "", err
	}
	path := c.path(kubeconfigFile + "-" + rand.Text())
	return path, os.WriteFile(path, kubeconfig, 0o600)
}
