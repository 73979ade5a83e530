package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/readiness"
)

// requestTimeout is just above the API server's own limit, so it only ends a dead connection.
const requestTimeout = 65 * time.Second

const (
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Ref names an object. An empty version stands for the one that the cluster prefers.
type Ref = readiness.Ref

// Write tunes a write.
type Write struct {
	// Force takes over fields that other managers own, in an apply.
	Force bool
	// Strict has the server refuse unknown and duplicate fields.
	Strict bool
	DryRun bool
	// MetadataOnly has the server answer with the object's metadata alone.
	MetadataOnly bool
	// Status writes to the status subresource.
	Status bool
}

// Resolve returns where a manifest's object lives, given the release's namespace. If the cluster
// does not serve its kind, the reference is as the template wrote it, and the error says so.
func (c *Client) Resolve(ctx context.Context, object manifest.Object, namespace string) (Ref, error) {
	gvk := object.GroupVersionKind()
	ref := Ref{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Namespace: object.Namespace, Name: object.Name}
	mapping, err := c.Discovery.Mapping(ctx, gvk)
	switch {
	case err != nil:
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		ref.Namespace = ""
	case ref.Namespace == "":
		ref.Namespace = namespace
	}
	return ref, err
}

// Get returns an object as JSON. Without a name, it returns the list of ref's kind.
func (c *Client) Get(ctx context.Context, ref Ref) ([]byte, error) {
	body, _, err := c.do(ctx, http.MethodGet, ref, func(*rest.Request) {})
	return body, err
}

// List returns the objects of ref's kind and namespace that match a label selector, as JSON.
func (c *Client) List(ctx context.Context, ref Ref, selector string) ([]byte, error) {
	body, _, err := c.do(ctx, http.MethodGet, ref, func(r *rest.Request) { r.Param("labelSelector", selector) })
	return body, err
}

// GetMetadata returns an object's metadata.
func (c *Client) GetMetadata(ctx context.Context, ref Ref) (*metav1.ObjectMeta, error) {
	body, _, err := c.do(ctx, http.MethodGet, ref, func(r *rest.Request) { r.SetHeader("Accept", acceptMetadata) })
	if err != nil {
		return nil, err
	}
	return MetadataOf(body)
}

// ListMetadata returns the metadata of the objects of ref's kind and namespace that match a label selector.
func (c *Client) ListMetadata(ctx context.Context, ref Ref, selector string) ([]metav1.PartialObjectMetadata, error) {
	body, _, err := c.do(ctx, http.MethodGet, ref, func(r *rest.Request) {
		r.SetHeader("Accept", acceptMetadataList).Param("labelSelector", selector)
	})
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	err = json.Unmarshal(body, &list)
	return list.Items, err
}

// Apply applies an object on the server side. It returns the result, and whether the object is new.
func (c *Client) Apply(ctx context.Context, ref Ref, object []byte, write Write) (live []byte, created bool, err error) {
	live, code, err := c.do(ctx, http.MethodPatch, ref, func(r *rest.Request) {
		c.prepare(r, string(types.ApplyYAMLPatchType), object, write)
		if write.Force {
			r.Param("force", "true")
		}
	})
	return live, code == http.StatusCreated, err
}

// Create creates an object and returns the result.
func (c *Client) Create(ctx context.Context, ref Ref, object []byte, write Write) ([]byte, error) {
	ref.Name = ""
	return c.send(ctx, http.MethodPost, ref, "application/json", object, write)
}

// Update replaces an object and returns the result.
func (c *Client) Update(ctx context.Context, ref Ref, object []byte, write Write) ([]byte, error) {
	return c.send(ctx, http.MethodPut, ref, "application/json", object, write)
}

// Patch patches an object and returns the result.
func (c *Client) Patch(ctx context.Context, ref Ref, patchType types.PatchType, patch []byte, write Write) ([]byte, error) {
	return c.send(ctx, http.MethodPatch, ref, string(patchType), patch, write)
}

// Delete deletes an object. If it lingers, for a finalizer or a grace period, Delete returns its UID.
func (c *Client) Delete(ctx context.Context, ref Ref, options metav1.DeleteOptions) (lingering types.UID, err error) {
	request, err := json.Marshal(options)
	if err != nil {
		return "", err
	}
	body, _, err := c.do(ctx, http.MethodDelete, ref, func(r *rest.Request) {
		r.SetHeader("Content-Type", "application/json").Body(request)
	})
	if err != nil {
		return "", err
	}
	metadata, err := MetadataOf(body)
	if err != nil || metadata.DeletionTimestamp == nil {
		return "", err
	}
	return metadata.UID, nil
}

// MetadataOf decodes the metadata of an encoded object.
func MetadataOf(object []byte) (*metav1.ObjectMeta, error) {
	var partial metav1.PartialObjectMetadata
	err := json.Unmarshal(object, &partial)
	return &partial.ObjectMeta, err
}

func (c *Client) send(ctx context.Context, verb string, ref Ref, contentType string, body []byte, write Write) ([]byte, error) {
	live, _, err := c.do(ctx, verb, ref, func(r *rest.Request) { c.prepare(r, contentType, body, write) })
	return live, err
}

func (c *Client) prepare(r *rest.Request, contentType string, body []byte, write Write) {
	r.SetHeader("Content-Type", contentType).Param("fieldManager", c.FieldManager).Body(body)
	if write.Strict {
		r.Param("fieldValidation", metav1.FieldValidationStrict)
	}
	if write.DryRun {
		r.Param("dryRun", metav1.DryRunAll)
	}
	if write.Status {
		r.SubResource("status")
	}
	if write.MetadataOnly {
		r.SetHeader("Accept", acceptMetadata)
	}
}

func (c *Client) do(ctx context.Context, verb string, ref Ref, prepare func(*rest.Request)) (body []byte, code int, err error) {
	request, err := c.request(ctx, verb, ref)
	if err != nil {
		return nil, 0, err
	}
	if ref.Name != "" {
		request.Name(ref.Name)
	}
	prepare(request)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx).StatusCode(&code)
	if err := result.Error(); err != nil {
		return nil, code, err
	}
	body, err = result.Raw()
	return body, code, err
}

// request starts a request to the collection that holds ref.
func (c *Client) request(ctx context.Context, verb string, ref Ref) (*rest.Request, error) {
	mapping, err := c.Discovery.Mapping(ctx, schema.GroupVersionKind{Group: ref.Group, Version: ref.Version, Kind: ref.Kind})
	if err != nil {
		return nil, err
	}
	root := "/apis"
	if ref.Group == "" {
		root = "/api"
	}
	return c.rest.Verb(verb).AbsPath(root, ref.Group, mapping.Resource.Version).SetHeader("Accept", "application/json").
		NamespaceIfScoped(ref.Namespace, ref.Namespace != "" && mapping.Scope.Name() == meta.RESTScopeNameNamespace).
		Resource(mapping.Resource.Resource), nil
}
