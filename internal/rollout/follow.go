package rollout

import (
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// Aftermath is what has become of an operation that is not running here.
type Aftermath struct {
	// Recovered means that the wait which failed has since been satisfied: Finish will complete the operation.
	Recovered bool
	// HookRunning means that one of its hooks has started a container and has not ended.
	HookRunning bool
	// Cause is what is wrong now, if anything is being watched and that is known.
	Cause *readiness.Cause
}

// Follow keeps watching what the latest revision's operation left undone: after a failure of ours
// whatever it waited for, and for someone else's operation its hooks.
func (r *Release) Follow(ctx context.Context, options Options) (Aftermath, error) {
	head := r.History().Latest()
	ours := r.Holds(head)
	key, followed := waitKey{record: head.UID, purpose: forStranger}, true
	if ours {
		key, followed = unfinishedWait(head, options)
	}
	if !followed {
		r.StopWatching()
		return Aftermath{}, nil
	}
	if r.wait != nil && key.purpose == forHook(key.purpose.hook) && r.wait.key == (waitKey{key.record, key.step, forHookRemoval(key.purpose.hook), key.rules}) {
		return Aftermath{}, nil // It has been deleted, and the watch on that must last until it has gone.
	}
	if r.wait == nil || r.wait.key != key || r.wait.head != head.ResourceVersion && !ours {
		if err := r.watchAftermath(ctx, key, options); asFailure(err) != nil {
			return Aftermath{}, nil //nolint:nilerr // What cannot be resolved cannot be running, and a retry reports it.
		} else if err != nil {
			return Aftermath{}, err
		}
		r.wait.head = head.ResourceVersion
	}
	report := r.wait.watch.Report()
	after := Aftermath{Recovered: ours && report.Verdict == readiness.Done, HookRunning: key.purpose != forStep && atWork(report)}
	if report.Verdict != readiness.Progressing || after.HookRunning || time.Now().After(r.wait.quietUntil) {
		after.Cause = report.Cause
	}
	return after, nil
}

// unfinishedWait returns the wait that a failed operation of ours could still be finished by.
func unfinishedWait(head *record.Head, options Options) (waitKey, bool) {
	at := head.Checkpoint
	key := waitKey{head.UID, at.Step, forStep, options.rules()}
	if run := at.OpenHook(); run != nil {
		key.purpose = forHook(run.Index)
		return key, true
	}
	return key, at.Failure != nil && !at.Failure.Cancelled && (at.Step == record.StepWait || at.Step == record.StepDelete)
}

func (r *Release) watchAftermath(ctx context.Context, key waitKey, options Options) error {
	if key.purpose == forStranger {
		return r.watchStrangersHooks(ctx, key)
	}
	x, err := r.resume(ctx, options)
	switch {
	case err != nil:
		return err
	case key.purpose != forStep:
		return x.watchHook(ctx, key.purpose.hook)
	case key.step == record.StepDelete:
		return x.watchDeletion(ctx)
	}
	return x.watchObjects(ctx)
}

func (x *run) watchHook(ctx context.Context, index int) error {
	if x.watching(forHook(index)) {
		return nil
	}
	objects, err := x.hookObjects(ctx, index)
	if err != nil {
		return err
	}
	x.startWatch(x.key(forHook(index)), completions(objects), readiness.Options{})
	return nil
}

// watchStrangersHooks watches each Job and Pod that the record says was started and did not succeed.
func (r *Release) watchStrangersHooks(ctx context.Context, key waitKey) error {
	rec, err := r.Load(ctx, *r.History().Latest())
	if err != nil {
		return err
	}
	var targets []readiness.Target
	for i, hook := range rec.Hooks {
		started := hook.LastRun.Phase != "" && hook.LastRun.Phase != releasev1.HookPhaseSucceeded
		if rec.Checkpoint != nil && rec.Checkpoint.OpenHook() != nil {
			started = rec.Checkpoint.OpenHook().Index == i
		}
		if started && runsOnce(hook) && !slices.Equal(hook.Events, []releasev1.HookEvent{releasev1.HookTest}) {
			objects, err := r.objectsOfHook(ctx, rec, i)
			if err != nil {
				return err
			}
			targets = append(targets, completions(objects)...)
		}
	}
	r.startWatch(key, targets, readiness.Options{})
	return nil
}

func completions(objects []placed) []readiness.Target {
	targets := make([]readiness.Target, len(objects))
	for i, object := range objects {
		targets[i] = readiness.Target{Ref: object.ref, Goal: readiness.Complete}
	}
	return targets
}
