package release

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/headwaycd/headway/internal/plan"
)

// checkRollbackTarget drops a target that is from before a restore, or from an earlier HelmRelease of this name. It
// would be applied in another namespace, or count as moved and be uninstalled.
func (p *pass) checkRollbackTarget(ctx context.Context, seen *observation) error {
	release := p.m.release
	rec, err := release.Load(ctx, *release.History().Find(seen.RollbackTarget))
	if err != nil {
		return err
	}
	chart, err := rec.Metadata()
	if err != nil {
		return err
	}
	if rec.Namespace != release.Namespace || reinstalls(p.hr, chart.Name, seen.Desired.ChartName) {
		seen.RollbackTarget = 0
	}
	return nil
}

func (p *pass) rollBack(ctx context.Context, seen *observation) error {
	if err := p.confirmInputs(ctx); err != nil {
		return err
	}
	release := p.m.release
	head := *release.History().Find(seen.RollbackTarget)
	rec, err := release.Load(ctx, head)
	if err != nil {
		return err
	}
	snapshot, _, err := StrangerSnapshot(p.hr, rec)
	if err != nil {
		return err
	}
	content := StrangerContent(p.hr, snapshot, plan.Inputs{})
	if head.Checkpoint != nil {
		content = head.Checkpoint.Content
	}
	return p.begun(ctx, plan.OpRollback, release.BeginRollback(ctx, head, content, *seen.Desired, snapshot.OCIDigest, p.options(plan.OpRollback)))
}

func (p *pass) uninstall(ctx context.Context, op plan.Operation, wanted plan.Inputs) error {
	if err := p.confirmInputs(ctx); err != nil {
		return err
	}
	if op == plan.OpUninstall {
		plan.StartOver(p.hr)
		p.unset(BlockedCondition, helmv2.RemediatedCondition, helmv2.TestSuccessCondition)
	}
	return p.begun(ctx, op, p.m.release.BeginUninstall(ctx, op, wanted, p.options(op)))
}

// confirmInputs reads everything afresh that a rollback or an uninstall rests on.
func (p *pass) confirmInputs(ctx context.Context) error {
	if desired := p.inputs.desired; desired != nil {
		held, err := p.readValues(ctx, true)
		if err != nil {
			return err
		}
		if held != nil || p.m.values.digest != desired.Values {
			return errConflict
		}
		if err := p.confirmSource(ctx); err != nil {
			return err
		}
	}
	return p.confirm(ctx)
}
