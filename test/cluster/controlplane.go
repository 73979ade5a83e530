package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/process"
)

// Files in the cluster's folder.
const (
	certFile       = "tls.crt"
	keyFile        = "tls.key"
	tokenFile      = "tokens.csv"
	egressFile     = "egress.yaml"
	egressSocket   = "egress.sock"
	kubeconfigFile = "kubeconfig"
)

// egressConfig sends every connection that the API server opens, other than
// to etcd, to the gateway's socket.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
`

func (c *Cluster) path(file string) string { return filepath.Join(c.dir, file) }

func (c *Cluster) writeFiles() error {
	kubeconfig, err := Kubeconfig(c.Config())
	if err != nil {
		return err
	}
	for file, content := range map[string][]byte{
		certFile:       c.credentials.cert,
		keyFile:        c.credentials.key,
		tokenFile:      []byte(c.credentials.token + ",admin,admin,system:masters\n"),
		egressFile:     fmt.Appendf(nil, egressConfig, c.path(egressSocket)),
		kubeconfigFile: kubeconfig,
	} {
		if err := os.WriteFile(c.path(file), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) spawn(path string, args ...string) (*process.Process, error) {
	p, err := process.Start(process.Spec{
		Path:    path,
		Args:    args,
		Env:     []string{"GOGC=200"},
		LogPath: c.path(filepath.Base(path) + ".log"),
	})
	if err != nil {
		return nil, err
	}
	c.onStop(p.Kill)
	return p, nil
}

func (c *Cluster) startEtcd(ctx context.Context, path, peerAddress string) error {
	clientURL, peerURL := "http://"+c.etcdAddress, "http://"+peerAddress
	etcd, err := c.spawn(path,
		"--data-dir="+c.path("etcd-data"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--heartbeat-interval=50",
		"--election-timeout=250",
		"--quota-backend-bytes=8589934592",
		"--unsafe-no-fsync",
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return etcd.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.etcdAddress)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.apiAddress)
	if err != nil {
		return err
	}
	c.apiServer, err = c.spawn(filepath.Join(c.binaries, "kube-apiserver"),
		"--etcd-servers=http://"+c.etcdAddress,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address.
		"--tls-cert-file="+c.path(certFile),
		"--tls-private-key-file="+c.path(keyFile),
		"--token-auth-file="+c.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path(keyFile),
		"--service-account-signing-key-file="+c.path(keyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--disable-admission-plugins=TaintNodesByCondition", // Simulated Nodes are ready from the start.
		"--enable-aggregator-routing",
		"--egress-selector-config-file="+c.path(egressFile),
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
	)
	if err != nil {
		return err
	}
	return c.apiServer.Await(ctx, func(ctx context.Context) error {
		if err := c.clientset.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startControllers(ctx context.Context) error {
	shared := []string{
		"--kubeconfig=" + c.KubeconfigPath(),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=5000",
		"--kube-api-burst=5000",
	}
	if _, err := c.spawn(filepath.Join(c.binaries, "kube-scheduler"), shared...); err != nil {
		return err
	}
	manager, err := c.spawn(filepath.Join(c.binaries, "kube-controller-manager"), append(shared,
		"--controllers=*,-node-lifecycle-controller", // Simulated Nodes send no heartbeat.
		"--root-ca-file="+c.path(certFile),
		"--service-account-private-key-file="+c.path(keyFile),
		"--flex-volume-plugin-dir="+c.path("volume-plugins"),
		"--pvclaimbinder-sync-period=2s",
	)...)
	if err != nil {
		return err
	}
	return manager.Await(ctx, func(ctx context.Context) error {
		_, err := c.clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
