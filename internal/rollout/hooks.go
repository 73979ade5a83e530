package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// eventOf returns the hook event that a step of an operation fires.
func eventOf(op plan.Operation, step record.Step) releasev1.HookEvent {
	name := string(op)
	if op.Uninstalls() {
		name = "delete"
	}
	switch step {
	case record.StepPreHooks:
		return releasev1.HookEvent("pre-" + name)
	case record.StepPostHooks:
		return releasev1.HookEvent("post-" + name)
	case record.StepTests:
		return releasev1.HookTest
	default:
		return ""
	}
}

// hooksOf returns the positions in the record of a step's hooks, in the order that they run.
func (x *run) hooksOf(step record.Step) []int {
	hooks, event := x.record.Hooks, eventOf(x.at.Operation, step)
	var order []int
	for i, hook := range hooks {
		if !x.options.NoHooks && slices.Contains(hook.Events, event) && (step != record.StepTests || plan.SelectsTest(x.options.TestFilters, hook.Name)) {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(hooks[a].Weight, hooks[b].Weight), cmp.Compare(hooks[a].Name, hooks[b].Name))
	})
	return order
}

// runsOnce reports whether a hook is a program, which must not be started twice.
func runsOnce(hook *releasev1.Hook) bool { return hook.Kind == "Job" || hook.Kind == "Pod" }

// inert reports whether making a hook's object again does no harm, so that it needs no checkpoint.
func inert(hook *releasev1.Hook) bool {
	return slices.Contains([]string{
		"ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "NetworkPolicy", "Service",
	}, hook.Kind)
}

// deletedOn reports whether a hook has a delete policy. As in Helm, a CRD is never deleted.
func deletedOn(hook *releasev1.Hook, policy releasev1.HookDeletePolicy) bool {
	if len(hook.DeletePolicies) == 0 {
		return policy == releasev1.HookBeforeHookCreation && hook.Kind != crdKind
	}
	return slices.Contains(hook.DeletePolicies, policy) && hook.Kind != crdKind
}

// runOf returns a hook's run in the current step, or nil.
func (x *run) runOf(index int) *record.HookRun {
	if i := slices.IndexFunc(x.at.Hooks, func(run record.HookRun) bool { return run.Step == x.at.Step && run.Index == index }); i >= 0 {
		return &x.at.Hooks[i]
	}
	return nil
}

// runHooks runs the step's hooks one at a time, then clears them up.
func (x *run) runHooks(ctx context.Context) (*Wait, error) {
	for _, index := range x.hooksOf(x.at.Step) {
		if run := x.runOf(index); run != nil && run.Phase == releasev1.HookPhaseSucceeded {
			continue
		}
		waiting, err := x.runHook(ctx, index)
		if cause, ok := errors.AsType[*readiness.Cause](err); ok && passes(cause) {
			return x.obstructed(cause)
		}
		if err != nil {
			return nil, x.hookFailed(index, err)
		}
		if waiting != nil {
			return waiting, nil
		}
		x.closeHook(x.runOf(index), releasev1.HookPhaseSucceeded)
		x.restartClock()
	}
	if !x.watching(forCleanup) {
		lingering, err := x.clearHooks(ctx)
		if err != nil || len(lingering) == 0 {
			return nil, err
		}
		x.startWatch(x.key(forCleanup), lingering, readiness.Options{})
	}
	return x.await(ctx)
}

// runHook removes a hook's previous object, creates the new one, and waits for it to complete.
func (x *run) runHook(ctx context.Context, index int) (*Wait, error) {
	run := x.runOf(index)
	attach := run != nil && run.Phase == releasev1.HookPhaseRunning
	if attach && x.watching(forHook(index)) {
		return x.await(ctx)
	}
	objects, err := x.hookObjects(ctx, index)
	if err != nil {
		return nil, err
	}
	if !attach {
		if waiting, err := x.removePrevious(ctx, index, objects); waiting != nil || err != nil {
			return waiting, err
		}
		if err := x.openHook(ctx, index); err != nil {
			return nil, err
		}
	}
	targets := make([]readiness.Target, len(objects))
	for i, object := range objects {
		targets[i] = readiness.Target{Ref: object.ref, Goal: readiness.Complete}
		if targets[i].Observed, err = x.createHook(ctx, object, attach && !updatedInPlace(x.record.Hooks[index])); err != nil {
			return nil, err
		}
	}
	x.startWatch(x.key(forHook(index)), targets, readiness.Options{})
	return x.await(ctx)
}

// openHook notes that a hook is about to be created.
func (x *run) openHook(ctx context.Context, index int) error {
	x.restartClock()
	run := record.HookRun{Step: x.at.Step, Index: index, Phase: releasev1.HookPhaseRunning, Started: x.at.Since}
	if known := x.runOf(index); known != nil {
		*known = run
	} else {
		x.at.Hooks = append(x.at.Hooks, run)
	}
	if inert(x.record.Hooks[index]) {
		return nil
	}
	return x.save(ctx)
}

func (x *run) closeHook(run *record.HookRun, phase releasev1.HookPhase) {
	run.Phase, run.Completed, x.unsaved = phase, now(), true
}

// hookFailed names the hook in a failure. A hook that merely outlasted the timeout stays open,
// since it may yet succeed; a test does not.
func (x *run) hookFailed(index int, err error) error {
	failure := asFailure(err)
	if failure == nil {
		return err
	}
	overran := x.watching(forHook(index)) && pending(failure.Verdict) && x.at.Operation != plan.OpTest
	if run := x.runOf(index); run != nil && !overran {
		x.closeHook(run, releasev1.HookPhaseFailed)
	}
	failure.Message = fmt.Sprintf("%s hook: %s", eventOf(x.at.Operation, x.at.Step), failure.Message)
	return failure
}

// updatedInPlace reports whether a hook's object from an earlier revision stays, and is applied over.
func updatedInPlace(hook *releasev1.Hook) bool {
	return !runsOnce(hook) && !deletedOn(hook, releasev1.HookBeforeHookCreation)
}
