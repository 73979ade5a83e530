package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/util/retry"

	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

// forever is a timeout that no hook outlasts, so that Cancel deletes none that is at work.
const forever = 100 * 365 * 24 * time.Hour

// operation is what a job is to carry out.
type operation struct {
	plan.Job
	options rollout.Options
	// begin stores the operation's first checkpoint.
	begin func(context.Context) error
	// redraft is set for an install or an upgrade.
	redraft rollout.Redraft
}

// acquisition is a job's wait for its turn.
type acquisition struct {
	*Job
	op    operation
	since time.Time
	// first is the latest revision as the job found it, or as the job's own last write left it.
	first record.Head
	// hook is the state of a hook that is in the way.
	hook *readiness.Cause
}

// run gets hold of the release and drives an operation to its end. It returns the revision's record.
func (j *Job) run(ctx context.Context, op operation) (*record.Record, error) {
	a := &acquisition{Job: j, op: op, since: time.Now(), first: j.latest()}
	for {
		held, err := a.step(ctx)
		switch {
		case held && (err == nil || j.landed(ctx, err)):
			if err := a.fence(ctx); err != nil {
				return nil, err
			}
			return j.drive(ctx, op.options)
		case ctx.Err() != nil:
			return nil, &record.Failure{Verdict: readiness.Failed, Message: "interrupted before the rollout began"}
		case errors.Is(err, record.ErrStale):
			err = j.Read(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// fence settles the race between a job that has made a new revision and one that takes up or
// uninstalls the revision before: whichever writes to that first goes on.
func (a *acquisition) fence(ctx context.Context) error {
	if a.first.Version == 0 || a.first.Version == a.latest().Version {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	transient := func(err error) bool { return !errors.Is(err, record.ErrStale) }
	err := retry.OnError(retry.DefaultBackoff, transient, func() error { return a.release.MarkFollowed(ctx, a.first) })
	if err == nil {
		return nil
	}
	if err := a.release.Withdraw(ctx); err != nil {
		return err
	}
	if transient(err) {
		return err
	}
	return cmp.Or(a.Read(ctx), a.overtaken())
}

// landed reports whether the write that begins an operation was made in spite of an error, as when
// its reply was lost or an interrupt cut it short.
func (j *Job) landed(ctx context.Context, err error) bool {
	if _, refused := errors.AsType[*record.Failure](err); refused {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	return j.Read(ctx) == nil && j.release.Holds(j.release.History().Latest()) && j.latest().Checkpoint.Running()
}

// latest returns the newest revision, or the zero Head.
func (j *Job) latest() record.Head {
	if head := j.release.History().Latest(); head != nil {
		return *head
	}
	return record.Head{}
}

// revision returns what the newest record says, with any job's checkpoint counted as ours.
func (j *Job) revision() plan.Revision {
	head := j.release.History().Latest()
	return release.RevisionOf(head, head != nil && head.Checkpoint != nil && !head.Checkpoint.Heartbeat.IsZero())
}

func (a *acquisition) observe(ctx context.Context) (seen plan.JobObservation, err error) {
	seen = plan.JobObservation{Since: a.since, Latest: a.revision(), Changed: a.latest().ResourceVersion != a.first.ResourceVersion}
	if state := seen.Latest.State; !seen.Changed && state != plan.Absent && state != plan.Deployed {
		var after rollout.Aftermath
		after, err = a.release.Follow(ctx, a.op.options)
		seen.Latest.HookRunning, a.hook = after.HookRunning, after.Cause
		if err == nil && state == plan.Failed && seen.Latest.Ours && seen.Latest.For == a.op.For {
			seen.Outdated, err = a.release.Outdated(ctx, a.op.redraft)
		}
	}
	seen.Now = time.Now()
	return seen, err
}

// step makes one decision and acts on it. It reports whether the job now runs its operation.
func (a *acquisition) step(ctx context.Context) (held bool, err error) {
	seen, err := a.observe(ctx)
	if err != nil {
		return false, err
	}
	switch decision := plan.DecideJob(a.op.Job, seen); decision.Action {
	case plan.Release:
		a.view.Keep()
		return true, a.op.begin(ctx)
	case plan.Finish, plan.Retry, plan.SkipHooks:
		return a.resume(ctx, decision.Action, seen.Latest.Operation)
	case plan.WaitForLock, plan.WaitForHook:
		return false, a.wait(ctx, decision)
	case plan.Cancel:
		return false, a.cancel(ctx)
	case plan.Unlock:
		a.view.Say("Revision %d has been %s for %s with no sign of life, and is marked as failed.", a.first.Version, a.first.Status, a.op.Timeout)
		err = a.release.Unlock(ctx)
		a.first = a.latest()
		return false, err
	default:
		return false, a.refusal(seen)
	}
}

// resume takes up what an earlier job left. If that is an uninstall in this job's way, it is finished first.
func (a *acquisition) resume(ctx context.Context, action plan.Action, left plan.Operation) (held bool, err error) {
	a.view.Say("Resuming the %s of revision %d, which an earlier run left unfinished.", left, a.first.Version)
	options, inTheWay := a.op.options, left.Uninstalls() && !a.op.Operation.Uninstalls()
	if inTheWay {
		options.Wait, options.Description = true, ""
	}
	switch action {
	case plan.Finish:
		err = a.release.Finish(ctx, options)
	case plan.SkipHooks:
		err = a.pastHook(ctx, a.release.SkipHooks)
	default:
		err = a.release.Retry(ctx, options)
	}
	if err != nil || !inTheWay {
		return true, err
	}
	_, err = a.drive(ctx, options)
	a.first = a.latest()
	return false, err
}

func (a *acquisition) wait(ctx context.Context, decision plan.Decision) error {
	text := fmt.Sprintf("Revision %d is %s, and %s. Waiting to see whether it is still at work.", a.first.Version, a.first.Status, holder(a.first))
	if decision.Action == plan.WaitForHook {
		text = fmt.Sprintf("Waiting for a hook of revision %d to end, since it may be a migration.", a.first.Version)
	}
	row := progress.Row("lock", 0, readiness.Blocked, text)
	row.Aside = fmt.Sprintf("(at most %s)", time.Until(decision.Until).Round(time.Second))
	a.view.Show([]screen.Row{row})
	a.sleep(ctx, decision.Until)
	return a.Read(ctx)
}

func (a *acquisition) cancel(ctx context.Context) error {
	err := a.pastHook(ctx, func(ctx context.Context, options rollout.Options) (rollout.Cancellation, error) {
		return a.release.Cancel(ctx, options, "a later run asked for something else")
	})
	if err == nil {
		a.first = a.latest()
	}
	return err
}

// pastHook repeats an action until no hook is in its way.
func (a *acquisition) pastHook(ctx context.Context, act func(context.Context, rollout.Options) (rollout.Cancellation, error)) error {
	options := a.op.options
	options.Timeout = forever
	result, err := act(ctx, options)
	for deadline := time.Now().Add(a.op.Timeout); err == nil && result.Wait != nil; {
		if time.Now().After(deadline) {
			a.hook = result.Wait.Report.Cause
			return a.refusal(plan.JobObservation{})
		}
		a.sleep(ctx, deadline)
		result, err = act(ctx, options)
		err = errors.Join(err, ctx.Err())
	}
	return err
}

func (a *acquisition) refusal(seen plan.JobObservation) error {
	if seen.Changed {
		return a.overtaken()
	}
	reason := fmt.Sprintf("a hook of revision %d is still running after %s, and may be a migration; wait for it, or delete it", a.first.Version, a.op.Timeout)
	if a.hook != nil {
		reason += ": " + a.hook.Error()
	}
	return &LockedError{Reason: reason}
}

// overtaken describes the other writer that the job has met.
func (j *Job) overtaken() error {
	head := j.latest()
	if head.Version == 0 {
		return &LockedError{Reason: fmt.Sprintf("someone else has uninstalled release %s meanwhile", j)}
	}
	return &LockedError{Reason: fmt.Sprintf("someone else is at work on release %s: revision %d is %s, and %s", j, head.Version, head.Status, holder(head))}
}

func holder(head record.Head) string {
	if head.Checkpoint == nil {
		return "was written by helm or Flux"
	}
	return "is held by " + head.Checkpoint.Holder
}
