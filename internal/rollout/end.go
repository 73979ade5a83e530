package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
)

// end writes the operation's outcome into the record.
func (x *run) end(ctx context.Context) error {
	x.recordHooks()
	if x.at.Failure != nil {
		return x.endInFailure(ctx)
	}
	x.StopWatching()
	info, op := &x.record.Info, x.at.Operation
	switch {
	case op.Uninstalls() && !x.options.KeepHistory:
		return x.purge(ctx)
	case op.Uninstalls():
		info.Status, info.Description = common.StatusUninstalled, "Uninstallation complete"
		// An older revision that is still deployed would be taken for a live release.
		if err := x.closeBefore(ctx, x.record.Version); err != nil {
			return err
		}
	case op == plan.OpInstall:
		info.Status, info.Description = common.StatusDeployed, "Install complete"
	case op == plan.OpUpgrade:
		info.Status, info.Description = common.StatusDeployed, "Upgrade complete"
	case op == plan.OpRollback:
		info.Status = common.StatusDeployed
	}
	info.Description = cmp.Or(x.options.Description, info.Description)
	// Only what a retry needs goes: every head is kept in memory for as long as its record exists.
	x.at.Hooks, x.at.Created, x.at.Lookups, x.at.Capabilities = nil, nil, nil, ""
	if op.Releases() || op == plan.OpRollback {
		// The old deployed revision is spared here, and left to Tidy.
		if err := x.prune(ctx, x.options.MaxHistory); err != nil {
			return err
		}
	}
	if err := x.writeEnded(ctx); err != nil || op.Uninstalls() {
		return err
	}
	return x.Tidy(ctx, x.options)
}

func (x *run) endInFailure(ctx context.Context) error {
	if err := x.clearUp(ctx); asFailure(err) != nil {
		x.at.Failure.Message += "; clearing up failed too: " + err.Error()
	} else if err != nil {
		return err
	}
	info, failure := &x.record.Info, x.at.Failure
	switch op := x.at.Operation; {
	case op == plan.OpTest:
		return x.writeEnded(ctx)
	case op.Uninstalls():
		info.Description = "Uninstall failed: " + failure.Message
		return x.writeEnded(ctx)
	case op == plan.OpInstall:
		info.Description = fmt.Sprintf("Release %q failed: %s", x.Name, failure.Message)
	case op == plan.OpUpgrade:
		info.Description = fmt.Sprintf("Upgrade %q failed: %s", x.Name, failure.Message)
	default:
		info.Description = fmt.Sprintf("Rollback %q failed: %s", x.Name, failure.Message)
	}
	info.Status = common.StatusFailed
	if err := x.prune(ctx, x.options.MaxHistory); err != nil {
		return err
	}
	return x.writeEnded(ctx)
}

// clearUp applies the hooks' delete policies and cleanupOnFail, unless a hook is still at work.
func (x *run) clearUp(ctx context.Context) error {
	if _, err := x.clearHooks(ctx); err != nil || len(x.at.Created) == 0 || x.at.OpenHook() != nil {
		return err
	}
	objects, err := x.objectsOf(ctx, x.record)
	if err != nil {
		return err
	}
	// The failure is stored first: once its objects are gone, the wait could never end.
	if err := x.save(ctx); err != nil {
		return err
	}
	created := slices.DeleteFunc(objects, func(object placed) bool { return !slices.Contains(x.at.Created, object.index) })
	if _, err := x.deleteOwned(ctx, inUninstallOrder(created), true); err != nil {
		return err
	}
	x.StopWatching()
	x.at.Step, x.at.Created = record.StepApply, nil
	return nil
}

func (x *run) writeEnded(ctx context.Context) error {
	x.at.Ended, x.at.Deadline = now(), x.deadline()
	x.stamp(x.at)
	return x.store.Update(ctx, x.record)
}

// recordHooks copies the hooks' results to where Helm keeps them.
func (x *run) recordHooks() {
	for _, hook := range x.record.Hooks {
		if x.at.Operation == plan.OpTest && slices.Contains(hook.Events, releasev1.HookTest) {
			hook.LastRun = releasev1.HookExecution{}
		}
	}
	for _, run := range x.at.Hooks {
		if run.Index >= 0 && run.Index < len(x.record.Hooks) {
			x.record.Hooks[run.Index].LastRun = releasev1.HookExecution{StartedAt: run.Started, CompletedAt: run.Completed, Phase: run.Phase}
		}
	}
}
