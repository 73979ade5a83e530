package release

import (
	"cmp"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

const (
	pendingReleaseReason = "PendingRelease"
	awaitingTestsReason  = "AwaitingTests"

	// briefly is how long a new spec may wait for its source, or a pass may meet errors, before the status says so.
	briefly = 2 * time.Second
	// healthyTrouble is how long passes may meet errors before a healthy release stops being Ready.
	healthyTrouble = time.Minute
)

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// reportRunning describes the running operation. waiting is nil before its first step.
func (p *pass) reportRunning(op plan.Operation, waiting *rollout.Wait) {
	p.liftHold()
	message := plan.MarkRunning(p.hr, op)
	if op.Releases() {
		message += fmt.Sprintf(" (attempt %d)", p.hr.Status.Failures+1)
	}
	// Until a new watch has found its cause, the one from before the retry or the restart stands.
	var cause string
	if blocked := p.condition(BlockedCondition); blocked != nil && op != plan.OpRollback && op != plan.OpUninstallRemediation {
		cause = blocked.Message
	}
	if waiting != nil {
		if p.dueAt(waiting.Due); !waiting.Early {
			cause = p.describe(waiting.Report.Cause.Code, waiting.Report.Cause.Error())
			if waiting.Report.Verdict != readiness.Progressing || wordings[op].condition != helmv2.RemediatedCondition {
				p.setBlocked(waiting.Report.Cause.Code, waiting.Report.Verdict, cause)
			}
		}
		if cause != "" {
			cause = fmt.Sprintf("%s; the %s step times out at %s", cause, waiting.Step, clock(waiting.Deadline))
		}
		if len(p.hr.Spec.ValuesFrom) > 0 {
			p.dueAt(p.m.recheckAt)
		}
		if waiting.Report.Verdict == readiness.Blocked {
			p.watchValues()
		}
	}
	if cause != "" {
		message += ": " + cause
	}
	switch failed := p.verdict(); {
	case op == plan.OpTest:
		p.reportTesting(message)
	case wordings[op].condition == helmv2.RemediatedCondition && failed != nil:
		p.set(meta.ReadyCondition, metav1.ConditionFalse, failed.Reason, failed.Message+"; "+message)
	default:
		p.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, message)
	}
}

func (p *pass) reportTesting(message string) {
	p.set(helmv2.TestSuccessCondition, metav1.ConditionUnknown, awaitingTestsReason, message)
	if p.hr.GetTest().IgnoreFailures {
		p.mirror("")
	} else {
		p.set(meta.ReadyCondition, metav1.ConditionUnknown, awaitingTestsReason, message)
	}
}

// reportHookInTheWay describes a cancellation that waits for a hook.
func (p *pass) reportHookInTheWay(waiting *rollout.Wait, reason string) {
	message := fmt.Sprintf("Waiting for the hook %s to end, since it may be a migration; %s", waiting.Report.Objects[0].Ref, reason)
	if !waiting.Deadline.IsZero() {
		message += ", so it is replaced at " + clock(waiting.Deadline)
	}
	p.dueAt(waiting.Due)
	p.setBlocked(readiness.CodeHookRunning, readiness.Blocked, message)
	p.setReconciling(message)
	p.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, message)
}

// setReconciling tells kstatus that the release is not done, and leaves alone what plan keeps in that condition.
func (p *pass) setReconciling(message string) {
	if next, paused := plan.NextRetry(p.hr); !plan.InFlight(p.hr) && (!paused || next.Before(time.Now())) {
		p.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, message)
	}
}

// reportPause describes a release between two attempts.
func (p *pass) reportPause(until time.Time, seen *observation) {
	p.liftHold()
	if cause := seen.aftermath.Cause; cause != nil {
		p.setBlocked(cause.Code, cause.Verdict, p.describe(cause.Code, cause.Error()))
	}
	if at := seen.head; seen.Latest.State == plan.Failed && seen.Latest.Ours && at.Checkpoint.Failure != nil && (seen.Desired == nil || *seen.Desired == seen.Latest.For) {
		// A wait that is still being watched needs no second watch on its blocker.
		if p.m.blocker.target = at.Checkpoint.Failure.Blocker; at.Checkpoint.Step == record.StepWait || seen.Latest.HookOpen {
			p.m.blocker.target = nil
		}
	}
	p.m.blocker.target = cmp.Or(p.storedBlocker(), p.m.blocker.target)
	p.m.blocker.start(p.lifetime, p.client.Observer, p.m.wake)
	p.watchValues()
	p.dueAt(until)
	p.mirror(fmt.Sprintf("; attempt %d has failed, and the next is at %s", p.hr.Status.Failures, clock(until)))
	p.hr.Status.ObservedGeneration = p.hr.Generation
}

// reportStall describes a release for which nothing more will be tried. reason is empty if that is not news.
func (p *pass) reportStall(reason string) {
	status := &p.hr.Status
	switch reason {
	case plan.MissingRollbackTargetReason:
		p.set(meta.StalledCondition, metav1.ConditionTrue, reason, "Failed to perform remediation: Helm's storage holds no earlier good revision to roll back to")
	case plan.RetriesExceededReason:
		attempts := cmp.Or(max(status.InstallFailures, status.UpgradeFailures), status.Failures)
		p.set(meta.StalledCondition, metav1.ConditionTrue, reason, fmt.Sprintf("Failed to %s after %d attempt(s)", status.LastAttemptedReleaseAction, attempts))
	}
	suffix := ""
	if stalled := p.condition(meta.StalledCondition); stalled.Reason == plan.MissingRollbackTargetReason {
		suffix = "; there is no earlier good revision to roll back to"
	}
	p.m.release.StopWatching()
	p.m.blocker.reset()
	p.watchValues()
	p.unset(meta.ReconcilingCondition)
	p.mirror(suffix)
	status.ObservedGeneration = p.hr.Generation
}
