package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// sequence returns an operation's steps. An operation may begin at a later one.
func sequence(op plan.Operation) []record.Step {
	switch {
	case op == plan.OpTest:
		return []record.Step{record.StepTests, record.StepDone}
	case op.Uninstalls():
		return []record.Step{record.StepPreHooks, record.StepDelete, record.StepPostHooks, record.StepDone}
	}
	return []record.Step{record.StepCRDs, record.StepPreHooks, record.StepApply, record.StepWait, record.StepPostHooks, record.StepDone}
}

// run is one call's work on the latest revision.
type run struct {
	*Release
	options Options
	record  *record.Record
	at      *record.Checkpoint
	// unsaved means that the checkpoint has changed since it was stored.
	unsaved bool
	// applied holds the server's answers to this call's applies, by position in the manifest.
	applied [][]byte
	// mu guards the checkpoint while requests run in parallel.
	mu sync.Mutex
}

// resume loads the latest revision, which must have a checkpoint.
func (r *Release) resume(ctx context.Context, options Options) (*run, error) {
	head := r.History().Latest()
	if head == nil || head.Checkpoint == nil {
		return nil, record.ErrStale
	}
	latest, err := r.Load(ctx, *head)
	if err != nil {
		return nil, err
	}
	return &run{Release: r, options: options, record: latest, at: latest.Checkpoint}, nil
}

// Advance carries the running operation on as far as it can go. It returns what the operation
// waits for, or nil once it has ended. The outcome is then in the latest checkpoint, unless an
// uninstall has removed the history.
func (r *Release) Advance(ctx context.Context, options Options) (*Wait, error) {
	if waiting := r.stillWaiting(options); waiting != nil {
		return waiting, nil
	}
	x, err := r.resume(ctx, options)
	if err != nil {
		return nil, err
	}
	for x.at.Failure == nil && x.at.Step != record.StepDone {
		waiting, err := x.step(ctx)
		failure, err := x.judge(ctx, err)
		switch {
		case err != nil:
			return nil, err
		case failure != nil:
			x.at.Failure, x.unsaved = x.inDoubt(failure), true
		case waiting != nil:
			return waiting, x.save(ctx)
		default:
			x.enterNextStep()
		}
	}
	return nil, x.end(ctx)
}

// step works on the current step. It returns neither a Wait nor an error when that is done.
func (x *run) step(ctx context.Context) (*Wait, error) {
	switch x.at.Step {
	case record.StepCRDs:
		return x.awaitCRDs(ctx)
	case record.StepPreHooks, record.StepPostHooks, record.StepTests:
		return x.runHooks(ctx)
	case record.StepApply:
		return x.apply(ctx)
	case record.StepWait:
		return x.awaitObjects(ctx)
	case record.StepDelete:
		return x.deleteObjects(ctx)
	default:
		return nil, &record.Failure{Verdict: readiness.Failed, Message: fmt.Sprintf("the checkpoint names the unknown step %q", x.at.Step)}
	}
}

// judge sorts a step's error into the end of the attempt, or trouble that may pass. Trouble ends
// the attempt too once it has lasted for the whole timeout.
func (x *run) judge(ctx context.Context, err error) (*record.Failure, error) {
	if failure := asFailure(err); err == nil || failure != nil {
		x.troubleSince = time.Time{}
		return failure, nil
	}
	if x.troubleSince.IsZero() {
		x.troubleSince = time.Now()
	}
	if errors.Is(err, record.ErrStale) || ctx.Err() != nil || time.Since(x.troubleSince) < x.options.Timeout {
		return nil, err
	}
	x.troubleSince = time.Time{}
	return x.timedOut(&readiness.Cause{Code: readiness.CodeApplyRejected, Verdict: readiness.Blocked, Detail: err.Error()}), nil
}

// inDoubt takes back a terminal verdict on a revision that was rendered from lookups: they may give something else later.
func (x *run) inDoubt(failure *record.Failure) *record.Failure {
	if failure.Verdict == readiness.Terminal && len(x.at.Lookups) > 0 {
		failure.Verdict = readiness.Blocked
	}
	return failure
}

// asFailure returns the failure that an error stands for, or nil if it is transient.
func asFailure(err error) *record.Failure {
	if failure, ok := errors.AsType[*record.Failure](err); ok {
		return failure
	}
	if cause, ok := errors.AsType[*readiness.Cause](err); ok {
		return &record.Failure{Code: cause.Code, Verdict: cause.Verdict, Message: err.Error(), Blocker: cause.Blocker}
	}
	return nil
}

func (x *run) enterNextStep() {
	x.engine.observe(string(x.at.Step), x.at.Since)
	steps := sequence(x.at.Operation)
	x.at.Step = steps[slices.Index(steps, x.at.Step)+1]
	x.restartClock()
}

// restartClock gives the next wait a budget of its own.
func (x *run) restartClock() {
	x.at.Since = now()
	x.unsaved = true
}

func (x *run) deadline() time.Time { return x.at.Since.Add(x.options.Timeout) }

// save stores the checkpoint, if it has changed.
func (x *run) save(ctx context.Context) error {
	if !x.unsaved {
		return nil
	}
	x.at.Deadline = x.deadline()
	x.stamp(x.at)
	if err := x.store.SaveCheckpoint(ctx, x.record); err != nil {
		return err
	}
	x.unsaved = false
	return nil
}

// Claim makes this holder that of the latest revision's operation, and renews its heartbeat.
func (r *Release) Claim(ctx context.Context, options Options) error {
	x, err := r.resume(ctx, options)
	if err != nil {
		return err
	}
	x.unsaved = true
	return x.save(ctx)
}

func (e *Engine) observe(step string, since time.Time) {
	if e.OnStep != nil {
		e.OnStep(step, time.Since(since))
	}
}
