package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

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
	if status == metav1.ConditionFalse && !p.unreadyFor(held.reason) {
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

// unreadyFor reports whether the stored status is unready for that reason already, so that it is no news.
func (p *pass) unreadyFor(reason string) bool {
	ready := apimeta.FindStatusCondition(p.stored.Conditions, meta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason == reason
}

// liftHold removes a Blocked condition that a hold or trouble has set, rather than an attempt.
func (p *pass) liftHold() {
	ready := p.condition(meta.ReadyCondition)
	if ready != nil && slices.Contains([]string{
		sourceNotReadyReason, valuesErrorReason, helmv2.ArtifactFailedReason, helmv2.DependencyNotReadyReason, stateErrorReason, restClientErrorReason,
	}, ready.Reason) {
		p.unset(BlockedCondition)
	}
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
	// A stall ends with an edit or a deletion, also if the trouble keeps the pass from getting that far.
	if time.Since(p.m.troubleSince) < patience || plan.Stalled(p.hr) && p.hr.Status.LastAttemptedGeneration == p.hr.Generation {
		return
	}
	p.unset(meta.StalledCondition)
	message := p.redact(err.Error())
	if !p.unreadyFor(reason) {
		p.notify(notice{kind: corev1.EventTypeWarning, reason: reason, message: message})
	}
	p.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	p.setBlocked(code, readiness.Blocked, message)
}
