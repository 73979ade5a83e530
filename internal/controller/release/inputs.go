package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/acl"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

// Reasons of the Ready condition that Flux uses and does not export.
const (
	sourceNotReadyReason  = "SourceNotReady"
	valuesErrorReason     = "ValuesError"
	chartMutateReason     = "ChartMutateError"
	restClientErrorReason = "RESTClientError"
	stateErrorReason      = "StateError"
)

// refusalReasons are the stalls that each pass derives afresh, and so lifts when they no longer apply.
var refusalReasons = []string{
	acl.AccessDeniedReason, meta.InvalidCELExpressionReason, string(readiness.CodeUnsupported), helmv2.ArtifactFailedReason, chartMutateReason,
}

// hold is why a release cannot begin what it should.
type hold struct {
	reason, message string
	// code is empty if the release is merely waiting its turn. It is then neither blocked nor unready.
	code readiness.Code
	// stalls means that only a change to the spec or the chart will help.
	stalls bool
	// brief means that this is expected to end before anyone could care, so it is not reported yet.
	brief bool
}

// inputs are what a pass knows of the chart and the values.
type inputs struct {
	// desired is nil if they are not known, and hold says why.
	desired *plan.Inputs
	hold    *hold
	chart   resolvedChart
	// values is set if this pass has read them.
	values map[string]any
}

// checkSpec refuses what no controller could carry out, or this one may not or cannot.
func (p *pass) checkSpec() *hold {
	if refusal := p.refuse(p.hr); refusal != nil {
		return refusal
	}
	if p.m.generation == p.hr.Generation {
		return nil
	}
	compiled, err := HealthChecks(p.hr)
	if err == nil {
		p.m.readyExprs, err = compileReadyExprs(p.hr)
	}
	if err != nil {
		return &hold{reason: meta.InvalidCELExpressionReason, message: err.Error(), code: readiness.CodeHealthCheckError, stalls: true}
	}
	p.m.generation, p.m.generationSeen, p.m.checks, p.m.drift = p.hr.Generation, time.Now(), compiled, nil
	p.m.values.forget()
	return nil
}

// HealthChecks compiles a spec's healthCheckExprs.
func HealthChecks(hr *helmv2.HelmRelease) (*readiness.Checks, error) {
	checks := make([]readiness.Check, len(hr.Spec.HealthCheckExprs))
	for i, check := range hr.Spec.HealthCheckExprs {
		checks[i] = readiness.Check{APIVersion: check.APIVersion, Kind: check.Kind, Current: check.Current, InProgress: check.InProgress, Failed: check.Failed}
	}
	return readiness.CompileChecks(checks)
}

// Refusal returns why the controller would not act on a spec, or nil.
func (o Policy) Refusal(hr *helmv2.HelmRelease) error {
	if refusal := o.refuse(hr); refusal != nil {
		return errors.New(refusal.message)
	}
	return nil
}

func (o Policy) refuse(hr *helmv2.HelmRelease) *hold {
	denied := func(format string, args ...any) *hold {
		return &hold{reason: acl.AccessDeniedReason, message: fmt.Sprintf(format, args...), code: readiness.CodeForbidden, stalls: true}
	}
	kind, source := SourceOf(hr)
	switch chart := hr.Spec.Chart; {
	case NewSource(kind) == nil, chart != nil && (chart.Spec.Chart == "" || chart.Spec.SourceRef.Name == ""):
		return &hold{
			reason: string(readiness.CodeUnsupported), code: readiness.CodeUnsupported, stalls: true,
			message: "the spec names its chart in a way that Headway does not support, such as spec.chart.kind: OCIRepository; " +
				"use spec.chart.spec.chart with a sourceRef, or spec.chartRef",
		}
	case o.NoCrossNamespaceRefs && source.Namespace != hr.Namespace && (o.Offered == nil || !o.Offered(hr)):
		return denied("cross-namespace references are not allowed: cannot access %s %s", kind, source)
	case o.NoExternalArtifacts && kind == sourcev1.ExternalArtifactKind:
		return denied("cannot access %s %s: the ExternalArtifact feature gate is off", kind, source)
	}
	return nil
}

// resolveInputs works out what the release should be made from. It downloads and renders nothing.
func (p *pass) resolveInputs(ctx context.Context) error {
	chart, err := p.resolveChart(ctx)
	if err != nil {
		return err
	}
	p.inputs.chart = chart
	valuesHold, err := p.readValues(ctx, false)
	switch {
	case err != nil:
		return err
	case valuesHold != nil:
		p.inputs.hold = valuesHold
	case chart.Name == "":
		p.inputs.hold = chart.hold
	default:
		p.inputs.desired = new(p.Inputs(p.hr, chart.Chart, p.m.values.digest))
	}
	stalled := apimeta.FindStatusCondition(p.hr.Status.Conditions, meta.StalledCondition)
	if stalled != nil && slices.Contains(refusalReasons, stalled.Reason) && (p.inputs.hold == nil || !p.inputs.hold.stalls) {
		p.unset(meta.StalledCondition, BlockedCondition)
	}
	return nil
}

// noteInputs starts the release over if its inputs are new. It comes after absorb, so that a
// failure of the old inputs is not counted against the new.
func (p *pass) noteInputs() {
	if p.inputs.desired == nil {
		return
	}
	if plan.NoteInputs(p.hr, *p.inputs.desired, p.requests.reset) {
		p.m.blocker.reset()
	}
	status := &p.hr.Status
	status.LastAttemptedRevisionDigest = p.inputs.chart.OCIDigest
	status.LastAttemptedValuesChecksum, status.LastReleaseRevision = "", 0 // Flux blanks these too.
	p.requests.reset = false
}
