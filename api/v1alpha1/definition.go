package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ApplicationDefinition offers a chart to tenants as a namespaced kind in apps.headwaycd.io/v1alpha1.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=appdef
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.names.kind`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label, so it may have at most 63 characters"
type ApplicationDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ApplicationDefinitionSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status ApplicationDefinitionStatus `json:"status,omitempty"`
}

// ApplicationDefinitionSpec says what the kind is called, what tenants may set, and what is released.
type ApplicationDefinitionSpec struct {
	Names Names `json:"names"`

	// Schema describes an Application's spec, in the form that a CustomResourceDefinition takes.
	// The default is the chart's values.schema.json, made structural.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Schema *runtime.RawExtension `json:"schema,omitempty"`

	// Release is a HelmRelease spec in which only the chart is required. Tenants cannot override its values.
	// +kubebuilder:pruning:PreserveUnknownFields
	Release runtime.RawExtension `json:"release"`

	// ClusterRole holds the rights that the generated ServiceAccount gets in the Application's namespace.
	// The default is headway-application. No ServiceAccount is generated if the release names one.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ClusterRole string `json:"clusterRole,omitempty"`
}

// Names are the names of a generated kind.
type Names struct {
	// Kind is the name in manifests, such as Site.
	// +kubebuilder:validation:Pattern=`^[A-Z][A-Za-z0-9]*$`
	// +kubebuilder:validation:MaxLength=32
	Kind string `json:"kind"`

	// Plural is the name in URLs and roles, such as sites.
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=63
	Plural string `json:"plural"`

	// ShortNames are abbreviations for kubectl.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:items:MaxLength=63
	ShortNames []string `json:"shortNames,omitempty"`
}

// ApplicationDefinitionStatus says whether the spec is in force, and if not, why.
type ApplicationDefinitionStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready, and Stalled when only another spec can help.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Accepted is the spec that Applications follow. It stays as it is while a newer one is refused.
	// +optional
	Accepted *ApplicationDefinitionSpec `json:"accepted,omitempty"`
}

// ApplicationDefinitionList is a list of ApplicationDefinitions.
//
// +kubebuilder:object:root=true
type ApplicationDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ApplicationDefinition `json:"items"`
}
