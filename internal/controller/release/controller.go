// Package release reconciles HelmReleases. A pass observes the inputs and the records, asks
// package plan what to do, has package rollout do it, and writes the status.
//
// A pass never waits. Whatever it must wait for, it leaves a watch or a timer on.
package release

import (
	"context"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/types"
	eventrecord "k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

// FieldManager is Flux's. Under any other name, fields that a chart drops would stay owned by Flux.
const FieldManager = "helm-controller"

const (
	recordCacheBytes = 2 << 20
	chartNamesCached = 1024
	// The pauses after a pass that met trouble which is not the release's own, such as an API error.
	firstTroublePause, longestTroublePause = 50 * time.Millisecond, time.Minute
)

// Policy is what flags and feature gates decide for every release.
type Policy struct {
	DefaultServiceAccount string
	// DefaultKubeconfigAccount is whose workload identity reaches a remote cluster, if its ConfigMap names none.
	DefaultKubeconfigAccount string
	Kubeconfig               cluster.KubeconfigPolicy
	NoCrossNamespaceRefs     bool
	NoExternalArtifacts      bool
	NoChartDigestTracking    bool
	AllowDNSLookups          bool
	AdditiveReadyExpr        bool
	Helm3Defaults            bool
	OverrideManagers         []string
	// RetryOnFailure makes that the strategy of a spec that names none, even if it has a remediation.
	RetryOnFailure bool
	// Offered exempts a release from NoCrossNamespaceRefs. It may be nil.
	Offered func(*helmv2.HelmRelease) bool
}

// Options configure the controller.
type Options struct {
	Policy
	Concurrent int
	Backoff    plan.Backoff
	// IntervalJitter is the fraction by which a release's interval varies.
	IntervalJitter float64
	Scope          Scope
	// DependencyPoll is how often a dependency outside the scope is read.
	DependencyPoll time.Duration
	// ExternalSources means that another controller reconciles the HelmCharts.
	ExternalSources bool

	Artifacts *source.Artifacts
	Renderer  *render.Pool
	Recorder  eventrecord.EventRecorder
}

type controller struct {
	Options
	// lifetime ends the watches that outlive a pass.
	lifetime context.Context // See above.
	// previewing means that passes stop at their decision, and that cache reads from the API server.
	previewing bool
	cache      client.Reader
	// configs holds the metadata of watched Secrets and ConfigMaps. It may be nil.
	configs cache.Cache
	live    client.Reader
	local   *cluster.Client
	clients *Clients
	engine  *rollout.Engine
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	// sourceKinds has a key for each kind of chartRef whose CRD is installed.
	sourceKinds sync.Map
	// chartNames holds the name and version of charts, by artifact digest.
	chartNames *lru.Cache

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
}

// Setup adds the release controller to mgr, whose cache must have been made with Scope.CacheOptions.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	local, err := cluster.New(mgr.GetConfig(), FieldManager)
	if err != nil {
		return err
	}
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	c := &controller{
		Options: options, lifetime: ctx, cache: mgr.GetCache(), live: live, local: local,
		clients:    NewClients(local, live, options.Policy),
		engine:     &rollout.Engine{Renderer: options.Renderer, Records: record.NewCache(recordCacheBytes), OnStep: observeStep},
		chartNames: lru.New(chartNamesCached), memories: map[types.NamespacedName]*memory{},
	}
	c.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstTroublePause, longestTroublePause),
		workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[reconcile.Request]{Queue: newFairQueue(options.Concurrent, c.laneOf)})})
	loop, err := ctrlcontroller.New("helmrelease", mgr, ctrlcontroller.Options{
		Reconciler: c, MaxConcurrentReconciles: options.Concurrent + remoteWorkers,
		NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
			return c.queue
		},
	})
	if err != nil {
		return err
	}
	return c.watch(ctx, mgr, loop)
}

// peek returns a release from the cache, or nil. It is shared, and must not be modified.
func (c *controller) peek(name types.NamespacedName) *helmv2.HelmRelease {
	var hr helmv2.HelmRelease
	if c.cache.Get(c.lifetime, name, &hr, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return &hr
}

// laneOf gives each remote cluster a lane of its own, so that a dead one delays nobody else.
func (c *controller) laneOf(request reconcile.Request) lane {
	if hr := c.peek(request.NamespacedName); hr != nil && hr.Spec.KubeConfig != nil {
		return lane{namespace: request.Namespace, remote: kubeconfigName(hr)}
	}
	return lane{namespace: request.Namespace}
}
