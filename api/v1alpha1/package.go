package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Package is a set of releases that are installed in order, reported on as one, and removed together.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label, so it may have at most 63 characters"
type Package struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PackageSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status PackageStatus `json:"status,omitempty"`
}

// PackageSpec lists the components and what they wait for.
type PackageSpec struct {
	// DependsOn names the Packages whose components must all be ready first.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	DependsOn []string `json:"dependsOn,omitempty"`

	// Components are the releases. One that is taken off the list is uninstalled.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Components []Component `json:"components"`
}

// Component is one release of a Package.
type Component struct {
	// Name is also the name of the HelmRelease.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=53
	Name string `json:"name"`

	// Namespace is the namespace of the HelmRelease. It must exist.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// DependsOn names the components of this Package that must be ready first.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	DependsOn []string `json:"dependsOn,omitempty"`

	// Release is a HelmRelease spec in which only the chart is required.
	// +kubebuilder:pruning:PreserveUnknownFields
	Release runtime.RawExtension `json:"release"`
}

// PackageStatus sums up the components.
type PackageStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready, and the Blocked and Stalled of the component that the others wait for.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Components are in the order in which they install.
	// +optional
	// +listType=map
	// +listMapKey=name
	Components []ComponentStatus `json:"components,omitempty"`
}

// ComponentStatus is the state of one component.
type ComponentStatus struct {
	// Name is the component's name.
	Name string `json:"name"`
	// Ready is the status of the release's Ready condition for the current spec.
	Ready metav1.ConditionStatus `json:"ready"`
	// Reason is the cause code if the release is blocked, and otherwise the reason of its Ready condition.
	Reason string `json:"reason"`
	// Version is the version of the chart that was last deployed.
	// +optional
	Version string `json:"version,omitempty"`
}

// PackageList is a list of Packages.
//
// +kubebuilder:object:root=true
type PackageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Package `json:"items"`
}
