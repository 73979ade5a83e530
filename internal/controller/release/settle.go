package release

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
)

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
