package readiness

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that have rules of their own, or that a diagnosis reads.
var (
	podKind            = Ref{Version: "v1", Kind: "Pod"}
	eventKind          = Ref{Version: "v1", Kind: "Event"}
	secretKind         = Ref{Version: "v1", Kind: "Secret"}
	configMapKind      = Ref{Version: "v1", Kind: "ConfigMap"}
	serviceKind        = Ref{Version: "v1", Kind: "Service"}
	serviceAccountKind = Ref{Version: "v1", Kind: "ServiceAccount"}
	namespaceKind      = Ref{Version: "v1", Kind: "Namespace"}
	claimKind          = Ref{Version: "v1", Kind: "PersistentVolumeClaim"}
	controllerKind     = Ref{Version: "v1", Kind: "ReplicationController"}
	deploymentKind     = Ref{Group: "apps", Version: "v1", Kind: "Deployment"}
	replicaSetKind     = Ref{Group: "apps", Version: "v1", Kind: "ReplicaSet"}
	statefulSetKind    = Ref{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	daemonSetKind      = Ref{Group: "apps", Version: "v1", Kind: "DaemonSet"}
	jobKind            = Ref{Group: "batch", Version: "v1", Kind: "Job"}
	endpointSliceKind  = Ref{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"}
	storageClassKind   = Ref{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}
	priorityClassKind  = Ref{Group: "scheduling.k8s.io", Version: "v1", Kind: "PriorityClass"}
	runtimeClassKind   = Ref{Group: "node.k8s.io", Version: "v1", Kind: "RuntimeClass"}
	crdKind            = Ref{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	apiServiceKind     = Ref{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
)

// named returns the object of r's kind with the given name.
func (r Ref) named(namespace, name string) Ref {
	r.Namespace, r.Name = namespace, name
	return r
}

// of reports whether r is of one of the kinds, in any version.
func (r Ref) of(kinds ...Ref) bool {
	for _, kind := range kinds {
		if r.Kind == kind.Kind && r.Group == kind.Group {
			return true
		}
	}
	return false
}

func (r Ref) runsPods() bool {
	return r.of(deploymentKind, statefulSetKind, daemonSetKind, replicaSetKind, controllerKind, jobKind, podKind)
}

// builtIn reports whether Kubernetes itself defines r's group. A suffix does not tell: many CRDs end in k8s.io.
func (r Ref) builtIn() bool {
	if !strings.Contains(r.Group, ".") {
		return true
	}
	switch prefix, found := strings.CutSuffix(r.Group, ".k8s.io"); prefix {
	case "admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery", "events",
		"flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage":
		return found
	}
	return false
}

// statusless reports whether objects of r's kind are ready as soon as they exist.
func (r Ref) statusless() bool {
	return r.of(secretKind, configMapKind, serviceAccountKind) || r.Group == "rbac.authorization.k8s.io"
}

func (r Ref) groupVersionKind() schema.GroupVersionKind {
	return r.groupVersion().WithKind(r.Kind)
}
