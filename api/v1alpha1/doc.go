// Package v1alpha1 is Headway's own API: ApplicationDefinitions, the Applications that they define, and Packages.
//
// +kubebuilder:object:generate=true
// +groupName=headwaycd.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go tool -modfile=../../tools/gen/go.mod controller-gen object crd paths=. output:crd:dir=../../deploy/chart/crds

var (
	// GroupVersion holds ApplicationDefinition and Package.
	GroupVersion = schema.GroupVersion{Group: "headwaycd.io", Version: "v1alpha1"}
	// ApplicationGroupVersion holds the kinds that ApplicationDefinitions define.
	ApplicationGroupVersion = schema.GroupVersion{Group: "apps.headwaycd.io", Version: "v1alpha1"}
)

// AddToScheme registers the kinds of GroupVersion.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ApplicationDefinition{}, &ApplicationDefinitionList{}, &Package{}, &PackageList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
