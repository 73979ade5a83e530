package source

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/internal/chart"
)

// loop reconciles one kind. Its workers never wait for the network: they start
// a pass in the background, and write the status when that wakes them.
type loop struct {
	*sources
	empty      object
	controller controller.Controller

	mu    sync.Mutex
	queue workqueue.TypedInterface[reconcile.Request]
	tasks map[types.NamespacedName]*task
	// written holds each object as we last wrote it, until the cache has caught up.
	written map[types.NamespacedName]object
	// writing holds each object whose status is being written. Others may see that before this controller hears of it.
	writing sync.Map
	// substitutes are files that must replace a published one that cannot be made again.
	substitutes map[types.NamespacedName]substitute
}

type substitute struct {
	lost    string // the digest to replace
	product product
}

func (l *loop) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	key := req.NamespacedName
	obj, err := l.get(ctx, key)
	if apierrors.IsNotFound(err) {
		l.forget(key)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if !obj.GetDeletionTimestamp().IsZero() || viewOf(obj).inert {
		l.forget(key)
		return reconcile.Result{}, l.release(ctx, obj)
	}
	if err := l.setFinalizer(ctx, obj, true); err != nil {
		return reconcile.Result{}, err
	}

	next := statusOf(obj.DeepCopyObject().(object))
	due := l.step(key, obj, next)
	next.advertise(l.StorageAdvAddr)
	if err := l.write(ctx, obj, next); err != nil {
		l.markPoked(key)
		return reconcile.Result{}, err
	}
	if due.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(time.Until(due), time.Millisecond)}, nil
}

// step moves an object's task on, and edits the status to match. It returns
// when to come back; zero means that something else will say.
func (l *loop) step(key types.NamespacedName, obj object, next status) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sub, ok := l.substitutes[key]; ok && obj.GetArtifact().HasDigest(sub.lost) {
		next.publish(sub.product)
	}
	delete(l.substitutes, key)
	now := time.Now()
	t := l.taskFor(key, obj, now)
	switch {
	case next.suspended:
		*next.observedGeneration = obj.GetGeneration() // As in Flux, what it has published stays in use.
		return time.Time{}
	case t.running:
		if now.Sub(t.began) >= patience && current(obj, meta.ReadyCondition) == nil {
			next.progress("building artifact")
		}
		return time.Time{}
	case t.outcome != nil:
		t.due = t.conclude(next, t.outcome, l.OutageGrace, now)
		if t.outcome = nil; t.poked {
			return now
		}
		return t.due
	case t.poked || !now.Before(t.due):
		l.start(key, t, obj, t.nextPass(obj, now))
		return time.Time{}
	}
	return t.due
}

func (l *loop) taskFor(key types.NamespacedName, obj object, now time.Time) *task {
	t := l.tasks[key]
	if t != nil && t.inputs == inputsOf(obj) {
		return t
	}
	if t != nil {
		t.stop()
	}
	t = &task{inputs: inputsOf(obj), began: now, stop: func() {}}
	l.tasks[key] = t
	return t
}

func (l *loop) start(key types.NamespacedName, t *task, obj object, p pass) {
	t.stop()
	ctx, stop := context.WithCancel(l.lifetime)
	t.stop, t.running, t.poked = stop, true, false
	obj = obj.DeepCopyObject().(object)
	go func() {
		defer stop()
		slow := time.AfterFunc(patience, func() { l.wake(key) })
		product, err := l.produce(ctx, obj, p)
		slow.Stop()
		if ctx.Err() != nil {
			return
		}
		l.mu.Lock()
		t.running, t.outcome = false, outcomeOf(product, err)
		l.mu.Unlock()
		l.wake(key)
		// A host's return is noticed sooner than the object's own backoff would.
		if outage, ok := errors.AsType[*chart.OutageError](err); ok {
			if outage.Wait(ctx); ctx.Err() == nil {
				l.poke(key)
			}
		}
	}()
}

// get returns an object from the cache, or as we wrote it if that is newer.
func (l *loop) get(ctx context.Context, key types.NamespacedName) (object, error) {
	l.mu.Lock()
	written := l.written[key]
	l.mu.Unlock()
	obj := l.empty.DeepCopyObject().(object)
	if err := l.cache.Get(ctx, key, obj); err != nil {
		return nil, err
	}
	if written != nil && newer(written.GetResourceVersion(), obj.GetResourceVersion()) {
		return written.DeepCopyObject().(object), nil
	}
	l.caughtUp(key, obj.GetResourceVersion())
	return obj, nil
}

func (l *loop) caughtUp(key types.NamespacedName, version string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if written := l.written[key]; written != nil && !newer(written.GetResourceVersion(), version) {
		delete(l.written, key)
	}
}

func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

func (l *loop) forget(key types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tasks[key]; t != nil {
		t.stop()
	}
	delete(l.tasks, key)
	delete(l.written, key)
	delete(l.substitutes, key)
}

// wake has a worker look at an object. It does nothing on a replica that does not lead.
func (l *loop) wake(key types.NamespacedName) {
	l.mu.Lock()
	queue := l.queue
	l.mu.Unlock()
	if queue != nil {
		queue.Add(reconcile.Request{NamespacedName: key})
	}
}

// poke asks for a new pass.
func (l *loop) poke(key types.NamespacedName) {
	l.markPoked(key)
	l.wake(key)
}

func (l *loop) markPoked(key types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tasks[key]; t != nil {
		t.poked = true
	}
}

// republish has the published revision take other bytes, even while the object is suspended.
func (l *loop) republish(key types.NamespacedName, sub substitute) {
	l.mu.Lock()
	l.substitutes[key] = sub
	l.mu.Unlock()
	l.wake(key)
}
