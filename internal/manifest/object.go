// Package manifest reads the objects out of a rendered or stored Helm manifest.
package manifest

import (
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The metadata by which Helm recognises the objects of a release.
const (
	ManagedByLabel             = "app.kubernetes.io/managed-by"
	ManagedByHelm              = "Helm"
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	ResourcePolicyAnnotation   = "helm.sh/resource-policy"
	KeepPolicy                 = "keep"
)

// Object is one Kubernetes object of a manifest. Its body stays encoded: most objects are only sent on.
type Object struct {
	APIVersion string
	Kind       string
	// Namespace is as the template wrote it, so it may be empty for a namespaced kind.
	Namespace    string
	Name         string
	GenerateName string
	// Source is the chart file that the object came from, if known.
	Source string
	// Keep reports that an uninstall leaves it. Helm does so for any helm.sh/resource-policy, on the object or its list.
	Keep bool
	JSON []byte
}

// GroupVersionKind returns the object's type.
func (o Object) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind)
}

// Metadata is a set of labels and annotations.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Ownership returns what Helm stamps on a release's objects when it applies them.
func Ownership(release, namespace string) Metadata {
	return Metadata{
		Labels:      map[string]string{ManagedByLabel: ManagedByHelm},
		Annotations: map[string]string{ReleaseNameAnnotation: release, ReleaseNamespaceAnnotation: namespace},
	}
}

// Includes reports whether m has every label and annotation of other.
func (m Metadata) Includes(other Metadata) bool {
	return includes(m.Labels, other.Labels) && includes(m.Annotations, other.Annotations)
}

func includes(all, some map[string]string) bool {
	for key, value := range some {
		if got, ok := all[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// Stamped returns the object's JSON as it is sent to the API server: in the given namespace
// (none for a cluster-scoped kind), and with stamp laid over its own labels and annotations.
func (o Object) Stamped(namespace string, stamp Metadata) ([]byte, error) {
	var object, metadata map[string]json.RawMessage
	var own Metadata
	if err := json.Unmarshal(o.JSON, &object); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(object["metadata"], &metadata); err != nil || metadata == nil {
		return nil, fmt.Errorf("%s has no metadata", o.Kind)
	}
	if err := json.Unmarshal(object["metadata"], &own); err != nil {
		return nil, fmt.Errorf("%s %s: %w", o.Kind, o.Name, err)
	}
	overlay(metadata, "labels", own.Labels, stamp.Labels)
	overlay(metadata, "annotations", own.Annotations, stamp.Annotations)
	delete(metadata, "namespace")
	if namespace != "" {
		metadata["namespace"] = encode(namespace)
	}
	object["metadata"] = encode(metadata)
	return json.Marshal(object)
}

func overlay(metadata map[string]json.RawMessage, field string, own, stamp map[string]string) {
	if len(stamp) == 0 {
		return
	}
	merged := make(map[string]string, len(own)+len(stamp))
	maps.Copy(merged, own)
	maps.Copy(merged, stamp)
	metadata[field] = encode(merged)
}

func encode[T string | map[string]string | map[string]json.RawMessage](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Strings and JSON that was just decoded always encode.
	return data
}
