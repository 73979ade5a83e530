package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Application is an object of any kind that an ApplicationDefinition defines.
//
// +kubebuilder:object:root=true
type Application struct {
	// Embedding TypeMeta and ObjectMeta directly would make the generator take this for a kind of its own.
	metav1.PartialObjectMetadata `json:",inline"`

	// Spec holds the chart's values.
	Spec   *runtime.RawExtension `json:"spec,omitempty"`
	Status ApplicationStatus     `json:"status,omitzero"`
}

// ApplicationStatus is what a tenant may know of the HelmRelease. Apart from Version, it never describes an older spec.
type ApplicationStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Version is the version of the chart that was last deployed.
	Version string `json:"version,omitempty"`
	// Conditions holds Ready, Released, Blocked and Stalled.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Failures counts the failed attempts at this spec.
	Failures int64 `json:"failures,omitempty"`
	// InstallFailures counts the failed installs among them.
	InstallFailures int64 `json:"installFailures,omitempty"`
	// UpgradeFailures counts the failed upgrades among them.
	UpgradeFailures int64 `json:"upgradeFailures,omitempty"`
	// LastAttemptedReleaseAction is install or upgrade.
	LastAttemptedReleaseAction string `json:"lastAttemptedReleaseAction,omitempty"`
	// NextRetryTime is when the next attempt starts, if one is scheduled.
	NextRetryTime *metav1.Time `json:"nextRetryTime,omitempty"`
	// LastHandledReconcileAt repeats the reconcile.fluxcd.io/requestedAt annotation once it has been acted on.
	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
}
