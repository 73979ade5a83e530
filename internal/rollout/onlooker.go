package rollout

import (
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// Stage is a step of an operation, and the hooks in it. Each has the LastRun of this operation.
type Stage struct {
	Step  record.Step
	Hooks []releasev1.Hook
}

// Stages returns the steps of an operation on a record, in order, without those that have nothing to do.
func Stages(rec *record.Record, op plan.Operation, options Options) []Stage {
	at := rec.Checkpoint
	if at == nil {
		at = &record.Checkpoint{Operation: op}
	}
	x := &run{options: options, record: rec, at: at}
	var stages []Stage
	for _, step := range sequence(op) {
		stage := Stage{Step: step}
		for _, index := range x.hooksOf(step) {
			hook := *rec.Hooks[index]
			if i := slices.IndexFunc(at.Hooks, func(run record.HookRun) bool { return run.Step == step && run.Index == index }); i >= 0 {
				hook.LastRun.Phase = at.Hooks[i].Phase
			} else if rec.Checkpoint != nil && at.Step != record.StepDone {
				hook.LastRun = releasev1.HookExecution{}
			}
			stage.Hooks = append(stage.Hooks, hook)
		}
		if len(stage.Hooks) > 0 || step == record.StepApply || step == record.StepDelete || step == record.StepWait && options.Wait ||
			step == record.StepCRDs && at.Step == step {
			stages = append(stages, stage)
		}
	}
	return stages
}

// Awaited returns, for someone who only looks on, what a revision waits for or failed on: its
// unfinished hook, or else its objects.
func (r *Release) Awaited(ctx context.Context, rec *record.Record, op plan.Operation) ([]readiness.Target, error) {
	if index := unfinishedHook(rec, op); index >= 0 {
		objects, err := r.objectsOfHook(ctx, rec, index)
		return completions(objects), err
	}
	if rec.Info.Status == common.StatusUninstalled || neverApplied(record.Head{Checkpoint: rec.Checkpoint}) {
		return nil, nil
	}
	goal := readiness.Ready
	if at := rec.Checkpoint; op.Uninstalls() && (at == nil || at.Step != record.StepPreHooks) {
		goal = readiness.Gone
	}
	objects, err := r.objectsOf(ctx, rec)
	var targets []readiness.Target
	for _, object := range objects {
		target := readiness.Target{Ref: object.ref, Goal: goal}
		if rec.Info.Status != common.StatusFailed {
			target.Observed = timeToLive(object)
		}
		if goal != readiness.Gone || !object.Keep {
			targets = append(targets, target)
		}
	}
	return targets, err
}

func unfinishedHook(rec *record.Record, op plan.Operation) int {
	if at := rec.Checkpoint; at != nil {
		for _, run := range at.Hooks {
			if run.Step == at.Step && run.Phase != releasev1.HookPhaseSucceeded && run.Index >= 0 && run.Index < len(rec.Hooks) {
				return run.Index
			}
		}
		return -1
	}
	return slices.IndexFunc(rec.Hooks, func(hook *releasev1.Hook) bool {
		current := rec.Info.Status != common.StatusDeployed || slices.Contains(hook.Events, releasev1.HookTest) && op == plan.OpTest
		return current && hook.LastRun.Phase != "" && hook.LastRun.Phase != releasev1.HookPhaseSucceeded
	})
}

// Dropped returns the objects of earlier revisions that a next one with the given objects would delete.
func (r *Release) Dropped(ctx context.Context, next []manifest.Object) ([]manifest.Object, error) {
	latest := r.History().Latest()
	if latest == nil {
		return nil, nil
	}
	before, err := r.earlierObjects(ctx, latest.Version+1)
	if err != nil {
		return nil, err
	}
	current, err := r.placeServed(ctx, next)
	var dropped []manifest.Object
	for _, object := range before.without(current) {
		dropped = append(dropped, object.Object)
	}
	return dropped, err
}

// DryRun returns a function that tells what applying a draft would make of one of its objects, as JSON. It
// returns nil if a dry run of a server-side apply tells that.
func (r *Release) DryRun(ctx context.Context, draft *Draft, options Options) (func(context.Context, manifest.Object) ([]byte, error), error) {
	before, err := r.earlierObjects(ctx, draft.Record.Version)
	if err != nil || draft.Record.ServerSide() && !before.foreignFields {
		return nil, err
	}
	w := (&run{Release: r, options: options}).writer(draft.Record, before)
	w.write.DryRun, w.write.Strict = true, false
	return func(ctx context.Context, object manifest.Object) ([]byte, error) {
		p, err := r.place(ctx, object, 0)
		if err != nil {
			return nil, err
		}
		return w.predict(ctx, p)
	}, nil
}
