// Package cluster runs a local Kubernetes cluster for tests, benchmarks and
// the demo: real etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler, with RBAC, ServiceAccount tokens and the default admission
// plugins (PodSecurity and quotas among them).
//
//	var local *cluster.Cluster
//
//	func TestMain(m *testing.M) { cluster.Main(m, &local, cluster.Options{}) }
//
//	func TestSomething(t *testing.T) {
//		ns := local.Namespace(t)
//		local.MustApply(t, ns, manifests)
//		cluster.Eventually(t, func() error { ... })
//	}
//
// Only the kubelet is simulated. Package node says how a Pod's image and
// annotations choose its behaviour; [Cluster.Kubelet] steers it from a test.
// [Cluster.Proxy] counts a client's requests and injects faults. Package rig
// adds the Headway controller and a Helm repository.
//
// Everything listens on loopback, and nothing connects beyond it: the API
// server reaches webhooks, aggregated APIs and kubelets through a gateway that
// refuses every other address, Pod IPs included.
//
// The real controllers keep their real pace. A Job's status follows its Pod by
// a second, a Job waits 10 s before it replaces a failed Pod, a namespace takes
// 5 s to go, and the garbage collector learns of a new CRD within 30 s. For a
// CRD's first seconds, the API server delays each create of its kind by 2 s.
package cluster
