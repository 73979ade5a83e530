package source

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"
)

const sourceRefIndex = "headwaycd.io/sourceRef"

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (s *sources) addLoops(ctx context.Context) error {
	err := s.mgr.GetFieldIndexer().IndexField(ctx, &sourcev1.HelmChart{}, sourceRefIndex, func(obj client.Object) []string {
		ref := obj.(*sourcev1.HelmChart).Spec.SourceRef
		return []string{ref.Kind + "/" + ref.Name}
	})
	if err != nil {
		return err
	}
	s.loops = map[string]*loop{}
	for _, empty := range []object{&sourcev1.HelmRepository{}, &sourcev1.HelmChart{}, &sourcev1.OCIRepository{}} {
		l := &loop{
			sources: s, empty: empty, tasks: map[types.NamespacedName]*task{},
			written: map[types.NamespacedName]object{}, substitutes: map[types.NamespacedName]substitute{},
		}
		s.loops[viewOf(empty).kind] = l
		l.controller, err = builder.ControllerManagedBy(s.mgr).
			Named(strings.ToLower(viewOf(empty).kind)).
			For(empty, builder.WithPredicates(predicate.Funcs{UpdateFunc: l.needsWork})).
			WatchesRawSource(ctrlsource.Func(l.takeQueue)).
			WithOptions(controller.Options{MaxConcurrentReconciles: s.Concurrent, SkipNameValidation: new(true)}).
			Build(l)
		if err != nil {
			return err
		}
	}
	return s.watchForCharts(sourcev1.HelmRepositoryKind, &sourcev1.HelmRepository{})
}

func (l *loop) takeQueue(_ context.Context, q queue) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = q
	return nil
}

func (l *loop) needsWork(e event.UpdateEvent) bool {
	l.caughtUp(client.ObjectKeyFromObject(e.ObjectNew), e.ObjectNew.GetResourceVersion())
	return inputsOf(e.ObjectOld.(object)) != inputsOf(e.ObjectNew.(object))
}

// watchForCharts has changes to sources of a kind wake their HelmCharts. It acts once for each kind.
func (s *sources) watchForCharts(kind string, empty object) error {
	if _, already := s.watched.LoadOrStore(kind, true); already {
		return nil
	}
	return s.loops[sourcev1.HelmChartKind].controller.Watch(ctrlsource.Kind[client.Object](s.mgr.GetCache(), empty.DeepCopyObject().(object), handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, _ queue) { s.pokeCharts(ctx, kind, e.Object) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) { s.pokeCharts(ctx, kind, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue) {
			if mattersToCharts(e.ObjectOld.(object), e.ObjectNew.(object)) {
				s.pokeCharts(ctx, kind, e.ObjectNew)
			}
		},
	}))
}

func mattersToCharts(old, obj object) bool {
	return old.GetGeneration() != obj.GetGeneration() || !reflect.DeepEqual(old.GetArtifact(), obj.GetArtifact()) ||
		!reflect.DeepEqual(current(old, meta.ReadyCondition), current(obj, meta.ReadyCondition))
}

func (s *sources) pokeCharts(ctx context.Context, kind string, source client.Object) {
	var charts sourcev1.HelmChartList
	err := s.cache.List(ctx, &charts, client.InNamespace(source.GetNamespace()),
		client.MatchingFields{sourceRefIndex: kind + "/" + source.GetName()}, client.UnsafeDisableDeepCopy)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "listing the HelmCharts of a source")
	}
	for i := range charts.Items {
		s.loops[sourcev1.HelmChartKind].poke(client.ObjectKeyFromObject(&charts.Items[i]))
	}
}

// sourceOf returns the source of a HelmChart. GitRepositories and Buckets are
// watched from their first use, so their CRDs may be absent or come later.
func (s *sources) sourceOf(ctx context.Context, c *sourcev1.HelmChart) (object, error) {
	ref := c.Spec.SourceRef
	source := NewUpstream(ref.Kind)
	// Without the right to list a kind, its cache never fills.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := s.mgr.GetCache().GetInformer(ctx, source); err != nil {
		return nil, err
	}
	if err := s.watchForCharts(ref.Kind, source); err != nil {
		return nil, err
	}
	return source, s.cache.Get(ctx, types.NamespacedName{Namespace: c.Namespace, Name: ref.Name}, source)
}
