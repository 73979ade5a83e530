// Package application generates HelmReleases from Applications and Packages, and reports on them to their owners.
//
// Three controllers share one generator. That of definitions makes a CRD for each, and records in the definition's
// status which spec is in force. That of Applications follows this accepted spec. That of Packages stands alone.
package application

import (
	"context"
	"errors"
	"maps"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	watches "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/source"
)

const (
	fieldManager = "headway"
	// workers only ever wait for the API server.
	workers = 8
	// lockStripes is how many locks the namespaces and the release names share.
	lockStripes = 256
	wakePause   = 100 * time.Millisecond
)

// Options are what the controllers share with the rest of the process.
type Options struct {
	// Artifacts gives the charts whose schemas definitions use.
	Artifacts *source.Artifacts
	// Recorder receives the events of definitions and Packages.
	Recorder record.EventRecorder
	// Shard selects the definitions and Packages to work on. Nil selects all.
	Shard labels.Selector
}

// Setup adds the controllers to the manager, whose cache should hold the metadata of no Secrets but Helm's records.
// It adds nothing if Headway's own CRDs are not installed.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	if ok, err := installed(mgr); !ok {
		return err
	}
	schemes := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, extv1.AddToScheme, corev1.AddToScheme, rbacv1.AddToScheme)
	if err := schemes.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	generated, err := generatedCache(mgr)
	if err != nil {
		return err
	}
	untyped, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	if opts.Shard == nil {
		opts.Shard = labels.Everything()
	}
	w := wiring{mgr: mgr, generated: generated, owners: &owners{client: client.WithFieldOwner(mgr.GetClient(), fieldManager), recorder: opts.Recorder, shard: shard{opts.Shard}}}
	w.kinds = &kinds{dynamic: untyped, started: make(chan struct{}), byDefinition: map[string]*kind{}}
	w.releases = &releases{
		store:  newStore[helmv2.HelmRelease](helmv2.HelmReleaseKind, mgr.GetCache(), mgr.GetAPIReader(), w.client),
		claims: expiring.NewExpiring(), claiming: keymutex.NewHashed(lockStripes),
	}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &helmv2.HelmRelease{}, byRelease, releaseKeys),
		mgr.GetFieldIndexer().IndexField(ctx, &helmv2.HelmRelease{}, byOrigin, originKeys),
		w.addDefinitions(opts.Artifacts), w.addApplications(), w.addPackages(),
	)
}

func installed(mgr manager.Manager) (bool, error) {
	for _, kind := range []string{"ApplicationDefinition", "Package"} {
		_, err := mgr.GetRESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind(), v1alpha1.GroupVersion.Version)
		if apimeta.IsNoMatchError(err) {
			mgr.GetLogger().Info("Applications and Packages are off until their CRDs are installed and the controller is restarted", "missing", kind)
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// generatedCache holds the CRDs, ServiceAccounts and RoleBindings of definitions, and no others.
func generatedCache(mgr manager.Manager) (cache.Cache, error) {
	ours, err := labels.Parse(v1alpha1.DefinitionLabel)
	if err != nil {
		return nil, err
	}
	generated, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: ours, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	return generated, mgr.Add(generated)
}

type wiring struct {
	*owners
	mgr       manager.Manager
	generated cache.Cache
	kinds     *kinds
	releases  *releases
}

func (w wiring) addDefinitions(artifacts *source.Artifacts) error {
	d := &definitions{
		owners: w.owners, kinds: w.kinds,
		crds: newStore[extv1.CustomResourceDefinition]("CustomResourceDefinition", w.generated, w.mgr.GetAPIReader(), w.client),
		schemas: &schemas{
			shard: w.shard, cache: w.mgr.GetCache(), artifacts: artifacts, converted: map[string]conversion{},
			charts: newStore[sourcev1.HelmChart](sourcev1.HelmChartKind, w.mgr.GetCache(), w.mgr.GetAPIReader(), w.client),
		},
	}
	return builder.ControllerManagedBy(w.mgr).For(&v1alpha1.ApplicationDefinition{}).
		Watches(&sourcev1.HelmChart{}, byLabel(v1alpha1.DefinitionLabel), builder.WithPredicates(d.schemas.charts.deletions())).
		WatchesRawSource(watches.Kind[client.Object](w.generated, &extv1.CustomResourceDefinition{}, byLabel(v1alpha1.DefinitionLabel), d.crds.deletions())).
		WatchesRawSource(watches.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			// The pause folds the deletion of many Applications into one pass.
			d.schemas.wake = func(definition string) { queue.AddAfter(named(definition), wakePause) }
			return nil
		})).
		Complete(d)
}

func (w wiring) addApplications() error {
	a := &applications{shard: w.shard, cache: w.mgr.GetCache(), kinds: w.kinds, releases: w.releases, identities: &identities{
		accounts: newStore[corev1.ServiceAccount](rbacv1.ServiceAccountKind, w.generated, w.mgr.GetAPIReader(), w.client),
		bindings: newStore[rbacv1.RoleBinding]("RoleBinding", w.generated, w.mgr.GetAPIReader(), w.client),
		locks:    keymutex.NewHashed(lockStripes),
	}}
	users := requestsFor(func(obj client.Object) []request {
		return w.kinds.requests(obj.GetLabels()[v1alpha1.DefinitionLabel], obj.GetNamespace())
	})
	instances := requestsFor(func(obj client.Object) []request { return w.kinds.requests(obj.GetName(), "") })
	return builder.TypedControllerManagedBy[request](w.mgr).Named("application").
		WithOptions(controller.TypedOptions[request]{MaxConcurrentReconciles: workers}).
		WatchesRawSource(w.kinds).
		Watches(&v1alpha1.ApplicationDefinition{}, instances, builder.WithPredicates(predicate.Funcs{UpdateFunc: governsDifferently})).
		Watches(&helmv2.HelmRelease{}, requestsFor(w.kinds.claimant), builder.WithPredicates(w.releases.deletions())).
		WatchesRawSource(watches.TypedKind[client.Object](w.generated, &corev1.ServiceAccount{}, users, a.identities.accounts.deletions())).
		WatchesRawSource(watches.TypedKind[client.Object](w.generated, &rbacv1.RoleBinding{}, users, a.identities.bindings.deletions())).
		Complete(a)
}

func governsDifferently(e event.UpdateEvent) bool {
	old, next := e.ObjectOld.(*v1alpha1.ApplicationDefinition), e.ObjectNew.(*v1alpha1.ApplicationDefinition)
	return !equal(old.Status.Accepted, next.Status.Accepted) || !maps.Equal(old.Labels, next.Labels) ||
		old.Annotations[v1alpha1.RetryAnnotation] != next.Annotations[v1alpha1.RetryAnnotation]
}

func (w wiring) addPackages() error {
	p := &packages{owners: w.owners, releases: w.releases}
	return builder.ControllerManagedBy(w.mgr).For(&v1alpha1.Package{}).
		Watches(&v1alpha1.Package{}, handler.EnqueueRequestsFromMapFunc(p.dependants)).
		Watches(&helmv2.HelmRelease{}, byLabel(v1alpha1.PackageLabel), builder.WithPredicates(w.releases.deletions())).
		Complete(p)
}

func named(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

func byLabel(label string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if name, ok := obj.GetLabels()[label]; ok {
			return []reconcile.Request{named(name)}
		}
		return nil
	})
}

func requestsFor(affected func(client.Object) []request) handler.TypedEventHandler[client.Object, request] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []request { return affected(obj) })
}
