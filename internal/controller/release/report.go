package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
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

// reportHold describes a release that cannot begin what it should.
func (p *pass) reportHold(held *hold) {
	if held == nil {
		return
	}
	if held.brief && !plan.Stalled(p.hr) && p.hr.Status.LastAttemptedGeneration != p.hr.Generation && len(p.events) == 0 {
		// The source answers in a moment, and the write that follows will say more.
		p.hr.Status = *p.stored.DeepCopy()
		return
	}
	if p.hr.Status.LastAttemptedGeneration != p.hr.Generation && !held.stalls {
		plan.StartOver(p.hr)
	}
	p.watchValues()
	if plan.Stalled(p.hr) && !held.stalls {
		return
	}
	message, status := p.redact(held.message), metav1.ConditionFalse
	if held.code == "" && held.reason != helmv2.DependencyNotReadyReason {
		status = metav1.ConditionUnknown
	}
	if ready := p.condition(meta.ReadyCondition); status == metav1.ConditionFalse && (ready == nil || ready.Reason != held.reason || ready.Status != status) {
		kind := corev1.EventTypeWarning
		if held.reason == helmv2.DependencyNotReadyReason {
			kind = corev1.EventTypeNormal
		}
		p.notify(notice{kind: kind, reason: held.reason, message: message})
	}
	p.set(meta.ReadyCondition, status, held.reason, message)
	p.setBlocked(held.code, readiness.Blocked, message)
	if !held.stalls {
		p.setReconciling(message)
		return
	}
	p.set(meta.StalledCondition, metav1.ConditionTrue, held.reason, message)
	p.unset(meta.ReconcilingCondition)
	p.hr.Status.ObservedGeneration = p.hr.Generation
}

// reportLock describes a release that waits for someone else's operation, or for a hook that outlived its attempt.
func (p *pass) reportLock(decision plan.Decision, seen *observation) {
	code, reason := readiness.CodeReleaseLocked, pendingReleaseReason
	message := fmt.Sprintf("revision %d is %s in an operation that someone else began", seen.head.Version, seen.head.Status)
	if seen.Latest.State != plan.Locked {
		code, message = readiness.CodeHookRunning, fmt.Sprintf("revision %d has failed", seen.head.Version)
		if failed := p.verdict(); failed != nil {
			reason = failed.Reason
		}
	}
	if cause := seen.aftermath.Cause; decision.Action == plan.WaitForHook && cause != nil {
		message += ", and nothing is done while its hook runs: " + p.describe(cause.Code, cause.Error())
	} else {
		message += "; unless that goes on, it is unlocked at " + clock(decision.Until)
	}
	p.dueAt(decision.Until)
	p.dueAt(p.m.recheckAt)
	p.setBlocked(code, readiness.Blocked, message)
	p.setReconciling(message)
	p.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
}

// reportPause describes a release between two attempts.
func (p *pass) reportPause(until time.Time, seen *observation) {
	if cause := seen.aftermath.Cause; cause != nil {
		p.setBlocked(cause.Code, cause.Verdict, p.describe(cause.Code, cause.Error()))
	}
	if at := seen.head; seen.Latest.State == plan.Failed && seen.Latest.Ours && at.Checkpoint.Failure != nil && (seen.Desired == nil || *seen.Desired == seen.Latest.For) {
		// A wait that is still being watched needs no second watch on its blocker.
		if p.m.blocker.target = at.Checkpoint.Failure.Blocker; at.Checkpoint.Step == record.StepWait || seen.Latest.HookOpen {
			p.m.blocker.target = nil
		}
	}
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

// settle describes a release that is as its spec asks.
func (p *pass) settle(ctx context.Context) error {
	status, desired := &p.hr.Status, p.inputs.desired
	p.markReleased()
	p.unset(BlockedCondition)
	p.markTested()
	plan.NoteSettled(p.hr)
	p.mirror("")
	status.ObservedGeneration = p.hr.Generation
	status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest = desired.PostRenderers, desired.CommonMetadata
	p.dueAt(p.m.recheckAt)
	err := p.checkDrift(ctx)
	p.m.rest()
	return err
}

// markReleased makes Released say that the deployed revision is the wanted one, whatever failed since.
func (p *pass) markReleased() {
	p.unset(helmv2.RemediatedCondition)
	if released := p.condition(helmv2.ReleasedCondition); released != nil && released.Status == metav1.ConditionTrue {
		released.ObservedGeneration = p.hr.Generation
		return
	}
	latest, words := p.hr.Status.History.Latest(), wordings[plan.OpUpgrade]
	if latest.Action == helmv2.ReleaseActionInstall || latest.Version == 1 {
		words = wordings[plan.OpInstall]
	}
	p.set(helmv2.ReleasedCondition, metav1.ConditionTrue, words.succeeded, fmt.Sprintf(words.success, latest.FullReleaseName(), latest.VersionedChartName()))
}

// markTested makes TestSuccess agree with the deployed revision, whose tests have been run if they are enabled.
func (p *pass) markTested() {
	latest, words := p.hr.Status.History.Latest(), wordings[plan.OpTest]
	switch tests := p.condition(helmv2.TestSuccessCondition); {
	case !p.hr.GetTest().Enable:
		p.unset(helmv2.TestSuccessCondition)
	case !latest.HasTestInPhase("Failed") && (tests == nil || tests.Status != metav1.ConditionTrue):
		p.set(helmv2.TestSuccessCondition, metav1.ConditionTrue, words.succeeded, fmt.Sprintf(words.success, latest.FullReleaseName(), latest.VersionedChartName()))
	}
}

// verdict returns the condition that Ready mirrors, as in Flux, or nil.
func (p *pass) verdict() *metav1.Condition {
	released, tests := p.condition(helmv2.ReleasedCondition), p.condition(helmv2.TestSuccessCondition)
	if tests != nil && p.hr.GetTest().Enable && !plan.IgnoresTestFailures(p.hr) && (released == nil || released.Status == metav1.ConditionTrue) {
		return tests
	}
	return released
}

// mirror sets Ready from the outcome of the last attempt. After a remediation it names both that and the failure.
func (p *pass) mirror(suffix string) {
	verdict, remediated := p.verdict(), p.condition(helmv2.RemediatedCondition)
	switch {
	case remediated != nil && verdict != nil:
		p.set(meta.ReadyCondition, metav1.ConditionFalse, remediated.Reason, remediated.Message+", after: "+verdict.Message+suffix)
	case verdict != nil && (verdict.Status != metav1.ConditionTrue || !plan.Stalled(p.hr) && suffix == ""):
		p.set(meta.ReadyCondition, verdict.Status, verdict.Reason, verdict.Message+suffix)
	default:
		p.set(meta.ReadyCondition, metav1.ConditionFalse, meta.FailedReason, "The release is not as its spec asks"+suffix)
	}
}

// reportSource sets SourceReady. A source that merely has to be fetched again leaves it as it is.
func (p *pass) reportSource(from Source, held *hold) {
	kind, name := SourceOf(p.hr)
	var ready, fetch *metav1.Condition
	if from != nil {
		ready = apimeta.FindStatusCondition(from.GetConditions(), meta.ReadyCondition)
		fetch = apimeta.FindStatusCondition(from.GetConditions(), sourcev1.FetchFailedCondition)
	}
	switch known := p.condition(SourceReadyCondition); {
	case held != nil && held.code != "":
		p.set(SourceReadyCondition, metav1.ConditionFalse, held.reason, held.message)
	case ready != nil && ready.Status == metav1.ConditionFalse:
		p.set(SourceReadyCondition, metav1.ConditionFalse, cmp.Or(ready.Reason, sourceNotReadyReason), fmt.Sprintf("%s '%s' is not ready: %s", kind, name, ready.Message))
	case fetch != nil && fetch.Status == metav1.ConditionTrue: // A HelmChart stays Ready while its repository is down.
		p.set(SourceReadyCondition, metav1.ConditionFalse, cmp.Or(fetch.Reason, sourceNotReadyReason), fmt.Sprintf("%s '%s' cannot be refreshed: %s", kind, name, fetch.Message))
	case held == nil:
		p.set(SourceReadyCondition, metav1.ConditionTrue, meta.SucceededReason, fmt.Sprintf("%s '%s' has revision %s", kind, name, from.GetArtifact().Revision))
	case !held.brief && (known == nil || known.ObservedGeneration != p.hr.Generation || from != nil && from.GetArtifact() == nil):
		p.set(SourceReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, held.message)
	}
}

// reportTrouble describes an error that ended the pass, once it is plainly more than a blip.
func (p *pass) reportTrouble(err error) {
	if p.m.troubleSince.IsZero() {
		p.m.troubleSince = time.Now()
	}
	reason, code, patience := stateErrorReason, readiness.CodeClusterUnreachable, briefly
	if cause := readiness.ExplainError(readiness.Ref{}, err); cause != nil {
		code, patience = cause.Code, 0
	}
	if _, ok := errors.AsType[identityError](err); ok {
		reason, code = restClientErrorReason, readiness.CodeClusterUnreachable
	}
	if plan.Ready(p.hr) && patience > 0 {
		patience = healthyTrouble
	}
	if time.Since(p.m.troubleSince) < patience || plan.Stalled(p.hr) {
		return
	}
	message := p.redact(err.Error())
	p.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	p.setBlocked(code, readiness.Blocked, message)
}
