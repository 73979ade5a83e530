package release

import (
	"context"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

// release begins an install or an upgrade, once the dependencies are ready and the chart is at hand.
func (p *pass) release(ctx context.Context, seen *observation) (bool, error) {
	held, err := p.checkDependencies(ctx)
	chart, chartHeld := p.fetchChart()
	if held == nil && err == nil {
		if held = chartHeld; held == nil {
			held, err = p.readValues(ctx, true)
		}
	}
	switch {
	case err != nil:
		return false, err
	case held != nil:
		p.reportHold(held)
		return true, nil
	case p.m.values.digest != seen.Desired.Values:
		p.inputs.desired.Values = p.m.values.digest
		return false, nil
	}
	op, err := p.m.release.NextOperation(ctx)
	if err != nil {
		return false, err
	}
	draft, err := p.draft(ctx, op, chart, seen)
	if err == nil {
		for _, warning := range draft.Rendered.Warnings {
			log.FromContext(ctx).Info(warning)
		}
		err = p.m.release.Begin(ctx, draft, p.options(op))
	}
	if _, failed := errors.AsType[*record.Failure](err); err == nil || failed {
		p.requests.force = false
		p.unset(BlockedCondition, helmv2.RemediatedCondition, helmv2.TestSuccessCondition)
		if seen.Latest.State == plan.Absent {
			p.hr.Status.ClearHistory()
		}
	}
	return false, p.begun(ctx, op, err)
}

// draft renders the next revision, from values that this pass has read.
func (p *pass) draft(ctx context.Context, op plan.Operation, chart render.Chart, seen *observation) (*rollout.Draft, error) {
	desired := p.Desired(p.hr, op, chart, p.inputs.values)
	desired.Inputs, desired.OCIDigest = *seen.Desired, p.inputs.chart.OCIDigest
	if seen.Force {
		desired.Force = p.hr.Annotations[meta.ForceRequestAnnotation]
	}
	return p.m.release.Render(ctx, op, desired, p.options(op))
}

func (p *pass) redraft(seen *observation) rollout.Redraft {
	return func(ctx context.Context) (*rollout.Draft, error) {
		chart, held := p.fetchChart()
		if held != nil {
			return nil, nil
		}
		if held, err := p.readValues(ctx, true); held != nil || err != nil {
			return nil, err
		}
		return p.draft(ctx, seen.Latest.Operation, chart, seen)
	}
}

func (p *pass) retry(ctx context.Context, seen *observation) (bool, error) {
	op := seen.Latest.Operation
	if op.Releases() {
		held, err := p.checkDependencies(ctx)
		if held != nil || err != nil {
			p.reportHold(held)
			return true, err
		}
		if outdated, err := p.m.release.Outdated(ctx, p.redraft(seen)); err != nil {
			return false, err
		} else if outdated {
			return p.release(ctx, seen)
		}
	} else {
		p.requests.force = false // What a force gets is one attempt at the uninstall.
	}
	return false, p.begun(ctx, op, p.m.release.Retry(ctx, p.options(op)))
}
