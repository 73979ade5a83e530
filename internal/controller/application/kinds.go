package application

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// request names an Application.
type request struct {
	Definition string
	client.ObjectKey
}

// kind is the cache and the client of one definition's Applications.
type kind struct {
	name     string
	crd      types.UID
	api      dynamic.NamespaceableResourceInterface
	informer cache.SharedIndexInformer
	written  ownWrites
	stop     context.CancelFunc
}

// kinds starts and stops watches as definitions come and go, and is the Application controller's source.
type kinds struct {
	dynamic dynamic.Interface
	// started is closed once run and queue are set.
	started chan struct{}
	run     func(cache.SharedIndexInformer) context.CancelFunc
	queue   workqueue.TypedRateLimitingInterface[request]

	mu           sync.RWMutex
	byDefinition map[string]*kind
}

// Start implements source.TypedSource.
func (k *kinds) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[request]) error {
	k.queue = queue
	k.run = func(informer cache.SharedIndexInformer) context.CancelFunc {
		ctx, stop := context.WithCancel(ctx)
		go informer.RunWithContext(ctx)
		return stop
	}
	close(k.started)
	return nil
}

func (k *kinds) String() string { return "the kinds in " + v1alpha1.ApplicationGroupVersion.Group }

func (k *kinds) get(definition string) *kind {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.byDefinition[definition]
}

func (k *kinds) resource(crd *extv1.CustomResourceDefinition) dynamic.NamespaceableResourceInterface {
	return k.dynamic.Resource(v1alpha1.ApplicationGroupVersion.WithResource(crd.Spec.Names.Plural))
}

// serve watches an established CRD. Gone is called whenever one of its Applications has disappeared.
func (k *kinds) serve(ctx context.Context, definition string, crd *extv1.CustomResourceDefinition, gone func()) error {
	if served := k.get(definition); served != nil && served.crd == crd.UID {
		return nil
	}
	select {
	case <-k.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	served := &kind{name: crd.Spec.Names.Kind, crd: crd.UID, api: k.resource(crd), written: newOwnWrites()}
	served.informer = newInformer(served.api)
	if err := served.informer.SetTransform(toCached); err != nil {
		return err
	}
	enqueue := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			k.queue.Add(request{definition, name.AsNamespacedName()})
		}
	}
	if _, err := served.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, obj any) { enqueue(obj) },
		DeleteFunc: func(obj any) { enqueue(obj); gone() },
	}); err != nil {
		return err
	}
	k.drop(definition)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.byDefinition[definition] = served
	served.stop = k.run(served.informer)
	return nil
}

func newInformer(api dynamic.ResourceInterface) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return api.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return api.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}

func (k *kinds) drop(definition string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if served := k.byDefinition[definition]; served != nil {
		served.stop()
		delete(k.byDefinition, definition)
	}
}

// requests names a definition's Applications in a namespace, or in all for "".
func (k *kinds) requests(definition, namespace string) (requests []request) {
	for _, app := range k.get(definition).list(namespace) {
		requests = append(requests, request{definition, client.ObjectKeyFromObject(app)})
	}
	return requests
}

// claimant names the Application that owns the HelmRelease, or that waits for its name to become free.
func (k *kinds) claimant(hr client.Object) []request {
	k.mu.RLock()
	defer k.mu.RUnlock()
	for definition, served := range k.byDefinition {
		if name, ok := strings.CutPrefix(hr.GetName(), releasePrefix(served.name)); ok {
			return []request{{definition, client.ObjectKey{Namespace: hr.GetNamespace(), Name: name}}}
		}
	}
	return nil
}

// list returns cached objects, which must not be changed. A kind that is not served has none.
func (k *kind) list(namespace string) (apps []*v1alpha1.Application) {
	if k == nil {
		return nil
	}
	var objects []any
	if namespace == "" {
		objects = k.informer.GetIndexer().List()
	} else {
		objects, _ = k.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // The index exists.
	}
	for _, obj := range objects {
		apps = append(apps, obj.(*v1alpha1.Application))
	}
	return apps
}

// get returns an object that must not be changed, or nil.
func (k *kind) get(key client.ObjectKey) *v1alpha1.Application {
	obj, ok, _ := k.informer.GetIndexer().GetByKey(key.String()) // An in-memory store does not fail.
	if !ok {
		return nil
	}
	app := obj.(*v1alpha1.Application)
	if written, ok := k.written.newer(key, app.ResourceVersion); ok {
		return written.(*v1alpha1.Application)
	}
	return app
}

// set replaces one field, provided that the Application has not changed since it was read.
func (k *kind) set(ctx context.Context, app *v1alpha1.Application, path string, value any, subresource ...string) (*v1alpha1.Application, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"replace", "/metadata/resourceVersion", app.ResourceVersion}, {"add", path, value}})
	if err != nil {
		return nil, err
	}
	result, err := k.api.Namespace(app.Namespace).Patch(ctx, app.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	if err != nil {
		return nil, err
	}
	if app, err = toApplication(result); err == nil {
		k.written.note(app)
	}
	return app, err
}

func toCached(obj any) (any, error) {
	if raw, ok := obj.(*unstructured.Unstructured); ok {
		return toApplication(raw)
	}
	return obj, nil
}

func toApplication(raw *unstructured.Unstructured) (*v1alpha1.Application, error) {
	unstructured.RemoveNestedField(raw.Object, "metadata", "managedFields")
	unstructured.RemoveNestedField(raw.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	app := &v1alpha1.Application{}
	return app, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, app)
}
