// Package cluster runs a local Kubernetes cluster for tests, benchmarks and
// the demo: real etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler, on loopback.
package cluster
