// Package helmwait gives programs that use the Helm v4 SDK the waiter of package readiness.
//
// It watches a release's own objects and nothing else in their namespace, ends when a context is cancelled, and
// says why a wait failed: its errors wrap a [*readiness.Cause]. [Use] swaps it into an action.Configuration.
package helmwait

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/headwaycd/headway/readiness"
)

// Options adjusts how objects are judged.
type Options struct {
	// Checks replaces the rules for the kinds that it covers. The legacy strategy ignores it.
	Checks *readiness.Checks
}

// Waiter is a [kube.Waiter]. It is safe for concurrent use.
type Waiter struct {
	ctx context.Context // No method of kube.Waiter takes one.
	// interrupted is set once a wait has ended because of ctx.
	interrupted *atomic.Bool
	config      *rest.Config
	client      *http.Client
	checks      *readiness.Checks
	strategy    kube.WaitStrategy
}

var _ kube.Waiter = (*Waiter)(nil)

// New returns a Waiter for one Helm operation.
//
// Cancelling ctx acts as a timeout: the wait under way, or else the next one, fails. Whatever Helm then does about
// the failure, such as rolling back, waits for as long as its own timeout allows.
func New(ctx context.Context, config *rest.Config, opts Options) (*Waiter, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Waiter{ctx: ctx, interrupted: new(atomic.Bool), config: config, client: client, checks: opts.Checks, strategy: kube.StatusWatcherStrategy}, nil
}

// Wait waits until the resources are ready. It does not wait for Jobs to finish.
func (w *Waiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(resources, timeout, readiness.Ready, false)
}

// WaitWithJobs waits until the resources are ready and the Jobs among them have succeeded.
func (w *Waiter) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(resources, timeout, readiness.Ready, true)
}

// WaitForDelete waits until the resources no longer exist.
func (w *Waiter) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(resources, timeout, readiness.Gone, false)
}

// WatchUntilReady waits until a hook's Jobs and Pods have succeeded. Other kinds pass at once.
func (w *Waiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(resources, timeout, readiness.Complete, false)
}

func (w *Waiter) wait(resources kube.ResourceList, timeout time.Duration, goal readiness.Goal, jobs bool) error {
	if w.strategy == kube.HookOnlyStrategy && goal != readiness.Complete {
		return nil
	}
	targets, mapper, err := describe(resources, goal)
	if err != nil {
		return err
	}
	observer, err := readiness.NewObserver(w.config, w.client, mapper)
	if err != nil {
		return err
	}
	parent := w.ctx
	if w.interrupted.Load() {
		parent = context.WithoutCancel(parent)
	}
	ctx, cancel := watchtools.ContextWithOptionalTimeout(parent, w.limit(timeout))
	defer cancel()
	err = observer.Wait(ctx, targets, readiness.Options{Legacy: w.strategy == kube.LegacyStrategy, WaitForJobs: jobs, Checks: w.checks})
	if err != nil && parent.Err() != nil {
		w.interrupted.Store(true)
	}
	return err
}

// limit reads a timeout of zero as Helm does: as none under the legacy strategy, and as a default under the others.
func (w *Waiter) limit(timeout time.Duration) time.Duration {
	if timeout == 0 && w.strategy != kube.LegacyStrategy {
		return kube.DefaultStatusWatcherTimeout
	}
	return timeout
}

// describe turns resources into targets. Helm has mapped each kind already, so the mapper needs no discovery.
func describe(resources kube.ResourceList, goal readiness.Goal) ([]readiness.Target, meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	targets := make([]readiness.Target, len(resources))
	for i, info := range resources {
		if info.Mapping == nil {
			return nil, nil, fmt.Errorf("resource %q has no REST mapping", info.Name)
		}
		mapper.AddSpecific(info.Mapping.GroupVersionKind, info.Mapping.Resource, info.Mapping.Resource, info.Mapping.Scope)
		var err error
		if targets[i], err = targetOf(info, goal); err != nil {
			return nil, nil, err
		}
	}
	return targets, mapper, nil
}

func targetOf(info *resource.Info, goal readiness.Goal) (readiness.Target, error) {
	kind := info.Mapping.GroupVersionKind
	target := readiness.Target{Ref: readiness.Ref{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: info.Name}, Goal: goal}
	if info.Namespaced() {
		target.Namespace = info.Namespace
	}
	if info.Object == nil {
		return target, nil
	}
	if goal == readiness.Gone {
		uid, err := meta.NewAccessor().UID(info.Object)
		target.UID = uid
		return target, err
	}
	// After a create or an update, Helm keeps the server's response here.
	observed, err := json.Marshal(info.Object)
	target.Observed = observed
	return target, err
}
