package rollout

import (
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// Interrupt ends the running operation as a timeout would: a hook that is at work is left alone.
func (r *Release) Interrupt(ctx context.Context, options Options, reason string) error {
	x, err := r.resume(ctx, options)
	if err != nil {
		return err
	}
	x.at.Failure, x.unsaved = &record.Failure{Verdict: readiness.Failed, Message: reason}, true
	if r.wait != nil {
		if cause := r.wait.watch.Report().Cause; cause != nil {
			x.at.Failure.Code, x.at.Failure.Message = cause.Code, reason+": "+cause.Error()
		}
	}
	return x.end(ctx)
}

// Cancellation is how far Cancel has got.
type Cancellation struct {
	// Wait is set while a hook is in the way. Call Cancel again when it is due.
	Wait *Wait
	// Replaced names a hook that this call deleted while it was at work, since it had outlasted its timeout.
	Replaced *readiness.Ref
}

// Cancel ends the latest revision's operation because something else is wanted now. A hook that is
// at work may be a migration, so it is given until its timeout, and only then deleted.
func (r *Release) Cancel(ctx context.Context, options Options, reason string) (Cancellation, error) {
	x, err := r.resume(ctx, options)
	if err != nil {
		return Cancellation{}, err
	}
	result, err := x.settleHook(ctx)
	if err != nil || result.Wait != nil {
		return result, err
	}
	x.StopWatching()
	if x.at.Failure == nil {
		x.at.Failure, x.unsaved = &record.Failure{Verdict: readiness.Failed, Message: reason, Cancelled: true}, true
	}
	if err := x.end(ctx); err != nil || !x.at.Operation.Uninstalls() {
		return result, err
	}
	return result, r.Unlock(ctx)
}

// SkipHooks takes a failed uninstall up again after its post-delete hooks. Like Cancel, it first ends an open one.
func (r *Release) SkipHooks(ctx context.Context, options Options) (Cancellation, error) {
	x, err := r.resume(ctx, options)
	if err != nil {
		return Cancellation{}, err
	}
	result, err := x.settleHook(ctx)
	if err != nil || result.Wait != nil {
		return result, err
	}
	if _, err := x.clearHooks(ctx); err != nil && asFailure(err) == nil {
		return result, err
	}
	x.at.Step = record.StepDone
	return result, x.reopen(ctx)
}

// settleHook brings the open hook, if there is one, to an end, or returns a wait for that.
func (x *run) settleHook(ctx context.Context) (Cancellation, error) {
	run := x.at.OpenHook()
	switch {
	case run == nil:
		return Cancellation{}, nil
	case x.at.Operation == plan.OpTest:
		x.closeHook(run, releasev1.HookPhaseFailed)
		return Cancellation{}, nil
	case x.watching(forHookRemoval(run.Index)):
		return x.awaitRemoval(run), nil
	}
	report, err := x.inspectHook(ctx, run.Index)
	if err != nil {
		return Cancellation{}, err
	}
	deadline := run.Started.Add(x.options.Timeout)
	switch {
	case report.Verdict == readiness.Done:
		x.closeHook(run, releasev1.HookPhaseSucceeded)
		return Cancellation{}, nil
	case !pending(report.Verdict):
		x.closeHook(run, releasev1.HookPhaseFailed)
		return Cancellation{}, nil
	case atWork(report) && time.Now().Before(deadline):
		return Cancellation{Wait: &Wait{Step: x.at.Step, Report: report, Deadline: deadline, Due: deadline}}, nil
	}
	targets := make([]readiness.Target, len(report.Objects))
	for i, object := range report.Objects {
		// Its Pods must have gone before the next hook starts.
		options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
		if targets[i], err = x.delete(ctx, placed{ref: object.Ref}, options); err != nil {
			return Cancellation{}, err
		}
	}
	x.startWatch(x.key(forHookRemoval(run.Index)), lingeringOnly(targets), readiness.Options{})
	result := x.awaitRemoval(run)
	if atWork(report) {
		result.Replaced = &report.Objects[0].Ref
	}
	return result, nil
}

func (x *run) awaitRemoval(run *record.HookRun) Cancellation {
	if report := x.wait.watch.Report(); report.Verdict != readiness.Done {
		return Cancellation{Wait: &Wait{Step: x.at.Step, Report: report}}
	}
	x.closeHook(run, releasev1.HookPhaseFailed)
	return Cancellation{}
}

// inspectHook reads an open hook afresh, and leaves a watch on it.
func (x *run) inspectHook(ctx context.Context, index int) (readiness.Report, error) {
	if err := x.watchHook(ctx, index); err != nil {
		return readiness.Report{}, err
	}
	return x.inspect(ctx), ctx.Err()
}

// atWork reports whether one of the hooks has started a container and has not ended.
func atWork(report readiness.Report) bool {
	return slices.ContainsFunc(report.Objects, func(object readiness.ObjectReport) bool { return pending(object.Verdict) && object.Started })
}
