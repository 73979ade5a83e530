package release

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/record"
)

var (
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
)

// Scope is the part of the cluster that one controller serves.
type Scope struct {
	// Namespace is empty for all of them.
	Namespace string
	// Shard selects the releases, and the sources unless those are external. Nil selects all.
	Shard labels.Selector
	// Configs selects the Secrets and ConfigMaps whose changes are noticed at once. Nil selects none.
	Configs labels.Selector
}

// partial reports whether a release that is not in the cache may exist all the same.
func (s Scope) partial() bool { return s.Namespace != "" || s.Shard != nil }

// CacheOptions returns the options of the manager's cache. Of Secrets, it holds only the metadata of Helm's records.
func (s Scope) CacheOptions(externalSources bool) cache.Options {
	options := s.cacheOptions()
	options.DefaultTransform = cache.TransformStripManagedFields()
	options.ByObject = map[client.Object]cache.ByObject{
		&helmv2.HelmRelease{}:  {Label: s.Shard},
		metadataOf(secretKind): {Label: labels.SelectorFromSet(labels.Set{"owner": "helm"}), Transform: keepOnly(record.CheckpointAnnotation)},
	}
	if !externalSources && s.Shard != nil {
		for _, kind := range []client.Object{&sourcev1.HelmRepository{}, &sourcev1.HelmChart{}, &sourcev1.OCIRepository{}} {
			options.ByObject[kind] = cache.ByObject{Label: s.Shard}
		}
	}
	return options
}

func (s Scope) cacheOptions() cache.Options {
	if s.Namespace == "" {
		return cache.Options{}
	}
	return cache.Options{DefaultNamespaces: map[string]cache.Config{s.Namespace: {}}}
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

// keepOnly drops the bulk of cached metadata. kubectl's last-applied annotation holds a Secret's data.
func keepOnly(annotation string) func(any) (any, error) {
	return func(item any) (any, error) {
		if object, ok := item.(metav1.Object); ok {
			value, has := object.GetAnnotations()[annotation]
			object.SetManagedFields(nil)
			if object.SetAnnotations(nil); has {
				object.SetAnnotations(map[string]string{annotation: value})
			}
		}
		return item, nil
	}
}
