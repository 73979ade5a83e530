package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
)

// act carries out a decision, and reports whether the pass is done.
func (p *pass) act(ctx context.Context, decision plan.Decision, seen *observation) (bool, error) {
	release, op := p.m.release, seen.Latest.Operation
	switch decision.Action {
	case plan.Release:
		return p.release(ctx, seen)
	case plan.Advance:
		return p.advance(ctx, op)
	case plan.Retry:
		return p.retry(ctx, seen)
	case plan.Finish:
		return false, p.begun(ctx, op, release.Finish(ctx, p.options(op)))
	case plan.Cancel:
		return p.cancel(ctx, seen)
	case plan.SkipHooks:
		return p.skipHooks(ctx, op)
	case plan.Unlock:
		return false, p.unlock(ctx, seen.head)
	case plan.Tidy:
		return false, p.tidy(ctx)
	case plan.Test:
		p.markReleased()
		return false, p.begun(ctx, plan.OpTest, release.BeginTest(ctx, *seen.Desired, p.options(plan.OpTest)))
	case plan.Rollback:
		return false, p.rollBack(ctx, seen)
	case plan.Remediate:
		return false, p.uninstall(ctx, plan.OpUninstallRemediation, *seen.Desired)
	case plan.Uninstall:
		return false, p.uninstall(ctx, plan.OpUninstall, plan.Inputs{})
	case plan.Forget:
		return p.forgetRelease(ctx)
	case plan.Settle:
		return true, p.settle(ctx)
	case plan.Hold:
		p.reportHold(seen.hold)
	case plan.WaitForLock, plan.WaitForHook:
		p.reportLock(decision, seen)
	case plan.Pause:
		p.reportPause(decision.Until, seen)
	case plan.Stall:
		p.reportStall(decision.Reason)
	}
	return true, nil
}

// begun accounts for an attempt to begin an operation, or to take one up again.
func (p *pass) begun(ctx context.Context, op plan.Operation, err error) error {
	failure, failed := errors.AsType[*record.Failure](err)
	if err != nil && !failed {
		return err
	}
	p.requests.pass = false
	p.m.blocker.attempting()
	p.m.unwatchValues()
	if failed && op.Releases() {
		desired, release := p.inputs.desired, p.m.release
		p.reportFailure(op, failure, &helmv2.Snapshot{
			Name: release.Name, Namespace: release.Namespace, ChartName: desired.ChartName, ChartVersion: desired.ChartVersion,
			ConfigDigest: desired.Values, OCIDigest: p.inputs.chart.OCIDigest,
		}, time.Now())
		return nil
	} else if failed {
		return err
	}
	plan.MarkRunning(p.hr, op)
	_, err = p.syncSnapshots(ctx)
	return err
}

// advance carries the running operation on. The status is written first: it must name the release
// before any of its objects exist, and must say that there will be an outcome to count.
func (p *pass) advance(ctx context.Context, op plan.Operation) (bool, error) {
	if plan.MarkRunning(p.hr, op); !p.flushedRunning() {
		p.reportRunning(op, nil)
		p.echoRequests()
		if err := p.flush(ctx); err != nil {
			return false, err
		}
	}
	waiting, err := p.m.release.Advance(ctx, p.options(op))
	if waiting != nil && err == nil {
		p.reportRunning(op, waiting)
	}
	return waiting != nil, err
}

// flushedRunning reports whether the stored status knows of the running operation.
func (p *pass) flushedRunning() bool {
	stored := &helmv2.HelmRelease{Status: p.stored}
	before, now := p.stored.History.Latest(), p.hr.Status.History.Latest()
	return plan.InFlight(stored) && before != nil && before.Digest == now.Digest
}

func (p *pass) cancel(ctx context.Context, seen *observation) (bool, error) {
	op, reason := seen.Latest.Operation, "the chart, the values or the spec have changed"
	switch {
	case !p.hr.DeletionTimestamp.IsZero():
		reason = "the HelmRelease is being deleted"
	case seen.Force:
		reason = "a new attempt was forced"
	case seen.Desired != nil && *seen.Desired == seen.Latest.For && !seen.Moved:
		reason = "its attempt is over"
	}
	result, err := p.m.release.Cancel(ctx, p.options(op), reason)
	return p.reportCancellation(result, reason, err)
}

func (p *pass) skipHooks(ctx context.Context, op plan.Operation) (bool, error) {
	result, err := p.m.release.SkipHooks(ctx, p.options(op))
	if waits, err := p.reportCancellation(result, "the uninstall ends without it", err); waits || err != nil {
		return waits, err
	}
	return false, p.begun(ctx, op, nil)
}

// reportCancellation tells of a hook that was ended or is in the way, and reports whether the pass is done.
func (p *pass) reportCancellation(result rollout.Cancellation, reason string, err error) (bool, error) {
	if result.Replaced != nil {
		p.notify(notice{kind: corev1.EventTypeWarning, reason: "HookReplaced", message: fmt.Sprintf(
			"The hook %s has outlasted its timeout and was deleted, because %s", result.Replaced, reason)})
	}
	if result.Wait != nil && err == nil {
		p.reportHookInTheWay(result.Wait, reason)
	}
	return result.Wait != nil, err
}

func (p *pass) unlock(ctx context.Context, head *record.Head) error {
	status, version := head.Status, head.Version
	if err := p.m.release.Unlock(ctx); err != nil {
		return err
	}
	p.unset(BlockedCondition)
	p.notify(notice{kind: corev1.EventTypeNormal, reason: pendingReleaseReason, message: fmt.Sprintf(
		"Unlocked Helm release %s/%s.v%d in %s state", p.m.release.Namespace, p.m.release.Name, version, status)})
	return nil
}

func (p *pass) tidy(ctx context.Context) error {
	if err := p.m.release.Tidy(ctx, p.options(plan.OpUpgrade)); err != nil || !p.m.release.Holds(p.m.release.History().Latest()) {
		return err
	}
	if p.unclaimed(p.m.release.History().Latest()) {
		return nil
	}
	_, err := p.syncSnapshots(ctx)
	return err
}
