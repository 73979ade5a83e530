package release

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
)

const (
	// referencesIndex finds releases by what they refer to, as written by reference.
	referencesIndex = "headway.references"
	// recordsIndex finds Helm's records by their release, likewise.
	recordsIndex = "headway.release"
	// recordsKind stands for a release's records in references.
	recordsKind = "Records"
	// discoveryLag is how long discovery may trail a change to a CRD.
	discoveryLag = time.Second
)

func reference(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

// referencesOf lists every object whose change may matter to a release.
func referencesOf(hr *helmv2.HelmRelease) []string {
	kind, source := SourceOf(hr)
	references := []string{reference(kind, source.Namespace, source.Name), reference(recordsKind, hr.GetStorageNamespace(), NameOf(hr))}
	for _, name := range plan.Dependencies(hr) {
		references = append(references, reference(helmv2.HelmReleaseKind, name.Namespace, name.Name))
	}
	for _, values := range hr.Spec.ValuesFrom {
		references = append(references, reference(values.Kind, hr.Namespace, values.Name))
	}
	if hr.Spec.KubeConfig != nil {
		kind, name, _ := strings.Cut(kubeconfigName(hr), "/")
		references = append(references, reference(kind, hr.Namespace, name))
	}
	return references
}

// referrers returns the releases that refer to an object. They are shared, and must not be modified.
func (c *controller) referrers(kind, namespace, name string) []helmv2.HelmRelease {
	var list helmv2.HelmReleaseList
	// Listing fails only before the cache has started or after it has stopped.
	_ = c.cache.List(c.lifetime, &list, client.MatchingFields{referencesIndex: reference(kind, namespace, name)}, client.UnsafeDisableDeepCopy)
	return list.Items
}

func (c *controller) wake(name types.NamespacedName) {
	c.queue.Add(reconcile.Request{NamespacedName: name})
}

func (c *controller) wakeReferrers(kind string, object client.Object) {
	referrers := c.referrers(kind, object.GetNamespace(), object.GetName())
	for i := range referrers {
		c.wake(client.ObjectKeyFromObject(&referrers[i]))
	}
}

// watch subscribes to everything that can give a release something to do.
func (c *controller) watch(ctx context.Context, mgr manager.Manager, loop ctrlcontroller.Controller) error {
	errs := []error{
		mgr.GetCache().IndexField(ctx, &helmv2.HelmRelease{}, referencesIndex, func(object client.Object) []string {
			hr, _ := object.(*helmv2.HelmRelease)
			return referencesOf(hr)
		}),
		mgr.GetCache().IndexField(ctx, metadataOf(secretKind), recordsIndex, func(object client.Object) []string {
			return []string{reference(recordsKind, object.GetNamespace(), object.GetLabels()["name"])}
		}),
		loop.Watch(onChange(mgr.GetCache(), &helmv2.HelmRelease{}, c.releaseChanged)),
		loop.Watch(onChange(mgr.GetCache(), metadataOf(secretKind), c.recordChanged)),
		c.watchSources(ctx, mgr, loop),
		c.watchConfigs(mgr, loop),
	}
	if c.Scope.Namespace == "" {
		errs = append(errs, c.watchServedKinds(mgr, loop))
	}
	return errors.Join(errs...)
}

// onChange calls changed with an object before and after each event. One of them may be nil.
func onChange(from cache.Cache, kind client.Object, changed func(before, after client.Object)) ctrlsource.Source {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return ctrlsource.Kind(from, kind, handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { changed(nil, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { changed(e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { changed(e.Object, nil) },
	})
}

func (c *controller) releaseChanged(before, after client.Object) {
	hr, _ := cmp.Or(after, before).(*helmv2.HelmRelease)
	if before == nil || after == nil || before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		c.wake(client.ObjectKeyFromObject(hr))
	}
	c.wakeReferrers(helmv2.HelmReleaseKind, hr)
	if after == nil || !hr.DeletionTimestamp.IsZero() {
		for _, name := range plan.Dependencies(hr) {
			c.wake(name)
		}
	}
}

// recordChanged tells releases that are not settled about other writers. As under Flux, a settled
// one notices them at its interval: that leaves whoever rolled it back by hand time to suspend it.
func (c *controller) recordChanged(before, after client.Object) {
	secret := cmp.Or(after, before)
	referrers := c.referrers(recordsKind, secret.GetNamespace(), secret.GetLabels()["name"])
	for i := range referrers {
		hr := &referrers[i]
		own := after != nil && strings.Contains(after.GetAnnotations()[record.CheckpointAnnotation], `"`+holderOf(hr)+`"`)
		if !own && !plan.Ready(hr) {
			c.wake(client.ObjectKeyFromObject(hr))
		}
	}
}

// sourceCRDs has the kinds of chartRef, by the name of their CRD.
var sourceCRDs = map[string]string{
	"helmcharts." + sourcev1.GroupVersion.Group:        sourcev1.HelmChartKind,
	"ocirepositories." + sourcev1.GroupVersion.Group:   sourcev1.OCIRepositoryKind,
	"externalartifacts." + sourcev1.GroupVersion.Group: sourcev1.ExternalArtifactKind,
}

// watchSources watches the kinds of source that are served, and are not watched yet.
func (c *controller) watchSources(ctx context.Context, mgr manager.Manager, loop ctrlcontroller.Controller) error {
	for _, kind := range sourceCRDs {
		if _, err := c.local.Discovery.Mapping(ctx, sourcev1.GroupVersion.WithKind(kind)); apimeta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		if _, watched := c.sourceKinds.LoadOrStore(kind, true); watched {
			continue
		}
		err := loop.Watch(onChange(mgr.GetCache(), NewSource(kind), func(before, after client.Object) { c.wakeReferrers(kind, cmp.Or(after, before)) }))
		if err != nil {
			return err
		}
	}
	return nil
}

// lacksSourceKind reports whether a CRD is that of a kind of chartRef which is not watched.
func (c *controller) lacksSourceKind(crd string) bool {
	kind, isSource := sourceCRDs[crd]
	_, watched := c.sourceKinds.Load(kind)
	return isSource && !watched
}

// sideCache starts a cache of bare metadata, for kinds that the manager's cache selects otherwise.
func (c *controller) sideCache(mgr manager.Manager, options cache.Options) (cache.Cache, error) {
	options.HTTPClient, options.Scheme, options.Mapper, options.DefaultTransform = mgr.GetHTTPClient(), mgr.GetScheme(), mgr.GetRESTMapper(), keepOnly("")
	side, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	return side, mgr.Add(side)
}

func (c *controller) watchConfigs(mgr manager.Manager, loop ctrlcontroller.Controller) (err error) {
	if c.Scope.Configs == nil {
		return nil
	}
	options := c.Scope.cacheOptions()
	options.DefaultLabelSelector = c.Scope.Configs
	if c.configs, err = c.sideCache(mgr, options); err != nil {
		return err
	}
	for _, kind := range []schema.GroupVersionKind{secretKind, configMapKind} {
		err = errors.Join(err, loop.Watch(onChange(c.configs, metadataOf(kind), func(before, after client.Object) {
			c.wakeReferrers(kind.Kind, cmp.Or(after, before))
		})))
	}
	return err
}

// watchedVersion returns the resourceVersion of a Secret or ConfigMap that is watched, and nothing for any other.
func (c *controller) watchedVersion(ctx context.Context, kind, namespace, name string) string {
	object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
	if c.configs == nil || c.configs.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, object) != nil {
		return ""
	}
	return object.ResourceVersion
}

// watchServedKinds keeps .Capabilities current, and takes up a kind of source that is installed later.
func (c *controller) watchServedKinds(mgr manager.Manager, loop ctrlcontroller.Controller) error {
	side, err := c.sideCache(mgr, cache.Options{})
	if err != nil {
		return err
	}
	var sourcesChanged atomic.Bool
	again := time.AfterFunc(discoveryLag, func() {
		if c.local.Discovery.Invalidate(); sourcesChanged.Swap(false) {
			if err := c.watchSources(c.lifetime, mgr, loop); err != nil && c.lifetime.Err() == nil {
				mgr.GetLogger().Error(err, "watching a new kind of source")
			}
		}
	})
	for _, kind := range []schema.GroupVersionKind{
		{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
		{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
	} {
		err = errors.Join(err, loop.Watch(onChange(side, metadataOf(kind), func(_, after client.Object) {
			if after != nil && c.lacksSourceKind(after.GetName()) {
				sourcesChanged.Store(true)
			}
			c.local.Discovery.Invalidate()
			again.Reset(discoveryLag)
		})))
	}
	return err
}
