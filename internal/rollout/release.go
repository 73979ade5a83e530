package rollout

import (
	"context"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

// Engine is what releases share.
type Engine struct {
	Renderer *render.Pool
	Records  *record.Cache
	// OnStep, if set, is told how long each finished step took.
	OnStep func(step string, took time.Duration)
}

// Target says which release is meant, and who acts on it.
type Target struct {
	Client                            *cluster.Client
	Name, Namespace, StorageNamespace string
	// Holder is written into checkpoints. Heartbeat adds the time to each, for a holder that may vanish.
	Holder    string
	Heartbeat bool
}

// Options say how an operation is carried out. They are not stored, so a change applies at once.
type Options struct {
	// Timeout is the budget of each single wait.
	Timeout time.Duration
	// Wait has the objects turn ready, or disappear, before the post-hooks. Hooks are always awaited.
	Wait, WaitForJobs, LegacyWait bool
	Checks                        *readiness.Checks
	NoHooks                       bool

	// ServerSide chooses the apply method of a new revision. Nil keeps that of the revision it follows.
	ServerSide *bool
	// ForceConflicts takes fields from other managers; Replace sends whole objects, on the client side only.
	ForceConflicts, Replace bool
	NoValidation            bool
	TakeOwnership           bool
	CleanupOnFail           bool
	CreateNamespace         bool
	CRDs                    helmv2.CRDsPolicy
	// MaxHistory is the number of revisions to keep, or zero for all.
	MaxHistory int
	// Description replaces Helm's own in the record of an operation that succeeds.
	Description string

	KeepHistory bool
	Propagation metav1.DeletionPropagation

	TestFilters []helmv2.Filter
}

// Release is a handle on one Helm release. After Rest it holds the heads of the records and a
// watch, but no chart and no manifest. It is not safe for concurrent use.
type Release struct {
	Target
	engine *Engine
	store  record.Store
	watch  func([]readiness.Target, readiness.Options) *readiness.Watch

	wait *wait
	// troubleSince is when the current series of transient errors began.
	troubleSince time.Time
}

// Open returns a handle, with an empty history until Refresh. Its watches last until ctx ends or
// it is closed. wake must not block.
func (e *Engine) Open(ctx context.Context, target Target, wake func()) *Release {
	return &Release{
		Target: target,
		engine: e,
		store:  record.Store{Client: target.Client, Namespace: target.StorageNamespace, Name: target.Name, Cache: e.Records},
		watch: func(targets []readiness.Target, options readiness.Options) *readiness.Watch {
			return target.Client.Observer.Watch(ctx, targets, options, wake)
		},
	}
}

// StopWatching ends the release's watch, if it has one. The handle stays usable.
func (r *Release) StopWatching() {
	if r.wait != nil && r.wait.watch != nil {
		r.wait.watch.Stop()
	}
	r.wait = nil
}

// Rest lets go of the charts and manifests that calls have loaded. Call it before a wait.
func (r *Release) Rest() { r.store.Rest() }

// Refresh reads the history from the cluster.
func (r *Release) Refresh(ctx context.Context) error { return r.store.Refresh(ctx) }

// Assume sets the history from a caller's own copy of it. If that is stale, reads and writes fail
// with record.ErrStale.
func (r *Release) Assume(history record.History) { r.store.History = history }

// History returns the heads of the release's records, which must not be modified.
func (r *Release) History() record.History { return r.store.History }

// Load returns a revision's record.
func (r *Release) Load(ctx context.Context, head record.Head) (*record.Record, error) {
	return r.store.Load(ctx, head)
}

// Holds reports whether the last operation on a revision was this holder's.
func (r *Release) Holds(head *record.Head) bool {
	return head != nil && head.Checkpoint != nil && head.Checkpoint.Holder == r.Holder
}

// NextOperation says whether a new revision would be an install or an upgrade. A release that has
// never been deployed is still being installed, so that its post-install hooks get to run.
func (r *Release) NextOperation(ctx context.Context) (plan.Operation, error) {
	latest := r.History().Latest()
	switch {
	case latest == nil || latest.Status == common.StatusUninstalled:
		return plan.OpInstall, nil
	case latest.Status != common.StatusFailed:
		return plan.OpUpgrade, nil
	case latest.Checkpoint != nil && latest.Checkpoint.Operation == plan.OpInstall:
		return plan.OpInstall, nil
	case latest.Checkpoint != nil || latest.Version > 1:
		return plan.OpUpgrade, nil
	}
	first, err := r.Load(ctx, *latest)
	if err != nil || !first.Info.Deleted.IsZero() {
		return plan.OpUpgrade, err
	}
	return plan.OpInstall, nil
}

// stamp names the holder in a checkpoint that is about to be written.
func (r *Release) stamp(checkpoint *record.Checkpoint) {
	checkpoint.Holder, checkpoint.Heartbeat = r.Holder, time.Time{}
	if r.Heartbeat {
		checkpoint.Heartbeat = now()
	}
}

// now is in UTC and to the millisecond, which keeps checkpoints short.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Objects returns where a revision's objects live, leaving out kinds that are not served.
func (r *Release) Objects(ctx context.Context, rec *record.Record) ([]cluster.Ref, error) {
	objects, err := r.objectsOf(ctx, rec)
	refs := make([]cluster.Ref, len(objects))
	for i, object := range objects {
		refs[i] = object.ref
	}
	return refs, err
}
