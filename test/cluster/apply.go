package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Apply applies a YAML stream server-side, as the admin. Namespaced objects
// that name no namespace go to the given one.
func (c *Cluster) Apply(ctx context.Context, namespace string, manifests []byte) error {
	objects, err := decode(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.apply(ctx, namespace, object); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// InstallCRDs applies a YAML stream of CustomResourceDefinitions, and returns
// when discovery lists their kinds.
func (c *Cluster) InstallCRDs(ctx context.Context, manifests []byte) error {
	if err := c.Apply(ctx, "", manifests); err != nil {
		return err
	}
	crds, err := decode(manifests)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		for _, kind := range servedKinds(crd) {
			err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
				_, err := c.resource(kind)
				return err == nil, nil
			})
			if err != nil {
				return fmt.Errorf("waiting for CRD %s: %w", crd.GetName(), err)
			}
		}
	}
	return nil
}

func (c *Cluster) apply(ctx context.Context, namespace string, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	resource, err := c.resource(kind)
	if err != nil {
		return err
	}
	all := c.dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
	var client dynamic.ResourceInterface = all
	if resource.Namespaced {
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		client = all.Namespace(object.GetNamespace())
	}
	_, err = client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	return err
}

func (c *Cluster) resource(kind schema.GroupVersionKind) (metav1.APIResource, error) {
	list, err := c.clientset.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return metav1.APIResource{}, err
	}
	// A resource is listed before its subresources, which share its kind.
	for _, resource := range list.APIResources {
		if resource.Kind == kind.Kind {
			return resource, nil
		}
	}
	return metav1.APIResource{}, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}

func servedKinds(crd *unstructured.Unstructured) []schema.GroupVersionKind {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	var kinds []schema.GroupVersionKind
	for _, entry := range versions {
		if version, ok := entry.(map[string]any); ok && version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: fmt.Sprint(version["name"]), Kind: kind})
		}
	}
	return kinds
}

func decode(manifests []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}
