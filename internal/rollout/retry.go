package rollout

import (
	"context"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// pendingStatus returns the record's status while an operation is under way.
func pendingStatus(op plan.Operation) (common.Status, string) {
	switch op {
	case plan.OpInstall:
		return common.StatusPendingInstall, "Initial install underway"
	case plan.OpUpgrade:
		return common.StatusPendingUpgrade, "Preparing upgrade"
	case plan.OpRollback:
		return common.StatusPendingRollback, "Preparing rollback"
	default:
		return common.StatusUninstalling, "Deletion in progress"
	}
}

// Retry takes the latest revision's failed operation up again. It applies the manifest again and
// reruns the hook that failed, but no Job or Pod that succeeded, and it re-attaches to one that still runs.
func (r *Release) Retry(ctx context.Context, options Options) error {
	x, err := r.resume(ctx, options)
	if err != nil {
		return err
	}
	if run := x.at.OpenHook(); run != nil {
		report, err := x.inspectHook(ctx, run.Index)
		if err != nil {
			return err
		}
		if pending(report.Verdict) || report.Verdict == readiness.Done {
			return x.reopen(ctx)
		}
		x.closeHook(run, releasev1.HookPhaseFailed)
	}
	x.StopWatching()
	// What the failure cleared away, the hook that runs again may need.
	x.at.Hooks = slices.DeleteFunc(x.at.Hooks, func(run record.HookRun) bool {
		if run.Step != x.at.Step || run.Index < 0 || run.Index >= len(x.record.Hooks) {
			return false
		}
		hook := x.record.Hooks[run.Index]
		return !runsOnce(hook) && deletedOn(hook, releasev1.HookSucceeded)
	})
	if !x.at.Operation.Uninstalls() && (x.at.Step == record.StepWait || x.at.Step == record.StepPostHooks) {
		x.at.Step = record.StepApply
	}
	return x.reopen(ctx)
}

// Finish takes a failed operation up again where it stopped, for Follow has seen its wait satisfied.
func (r *Release) Finish(ctx context.Context, options Options) error {
	x, err := r.resume(ctx, options)
	if err != nil {
		return err
	}
	return x.reopen(ctx)
}

func (x *run) reopen(ctx context.Context) error {
	x.at.Failure, x.at.Ended = nil, time.Time{}
	x.restartClock()
	x.at.Began = x.at.Since
	if x.at.Operation == plan.OpTest {
		return x.save(ctx)
	}
	x.record.Info.Status, x.record.Info.Description = pendingStatus(x.at.Operation)
	x.at.Deadline = x.deadline()
	x.stamp(x.at)
	return x.store.Update(ctx, x.record)
}
