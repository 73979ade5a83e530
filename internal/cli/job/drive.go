package job

import (
	"context"
	"errors"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

// interruptGrace bounds the writes that record an interrupt.
const interruptGrace = 20 * time.Second

// driver carries a running operation on until it ends.
type driver struct {
	*Job
	options rollout.Options
	// last is the record as it was last read, which an uninstall outlives.
	last   *record.Record
	report readiness.Report
	// stale means that the history must be read before the next step.
	stale bool
	// troubleSince is when the present series of errors began.
	troubleSince time.Time
}

func (j *Job) drive(ctx context.Context, options rollout.Options) (*record.Record, error) {
	d := &driver{Job: j, options: options}
	defer j.view.Keep()
	for {
		ended, err := d.turn(ctx)
		if ctx.Err() != nil && !ended {
			ended, err = true, d.interrupt(ctx)
		}
		_, locked := errors.AsType[*LockedError](err)
		switch {
		case err == nil && ended:
			return d.outcome(context.WithoutCancel(ctx))
		case err == nil:
			d.troubleSince = time.Time{}
		case locked, ended, !d.endure(ctx, err):
			return nil, err
		}
	}
}

// turn advances the operation, and sleeps until there is more to do. It reports whether the operation has ended.
func (d *driver) turn(ctx context.Context) (ended bool, err error) {
	if ended, err := d.check(ctx); ended || err != nil {
		return ended, err
	}
	if time.Since(d.latest().Checkpoint.Heartbeat) >= plan.Beat {
		if err := d.release.Claim(ctx, d.options); err != nil {
			return false, err
		}
	}
	if d.last == nil {
		if err := d.show(ctx); err != nil {
			return false, err
		}
	}
	waiting, err := d.release.Advance(ctx, d.options)
	if waiting == nil || err != nil {
		return err == nil, err
	}
	d.report = waiting.Report
	if err := d.show(ctx); err != nil {
		return false, err
	}
	due := d.latest().Checkpoint.Heartbeat.Add(plan.Beat)
	if !waiting.Due.IsZero() && waiting.Due.Before(due) {
		due = waiting.Due
	}
	d.sleep(ctx, due)
	return false, nil
}

// check makes sure that the operation is still this job's, and reports whether it has ended.
func (d *driver) check(ctx context.Context) (ended bool, err error) {
	if d.stale {
		if err := d.Read(ctx); err != nil {
			return false, err
		}
		d.stale = false
	}
	switch head := d.release.History().Latest(); {
	case head == nil && d.last != nil && d.last.Checkpoint.Operation.Uninstalls():
		return true, nil
	case !d.release.Holds(head):
		return false, d.overtaken()
	case !head.Checkpoint.Running() && head.Checkpoint.Failure == nil && d.release.Untidy():
		err := d.release.Tidy(ctx, d.options)
		return err == nil, err
	default:
		return !head.Checkpoint.Running(), nil
	}
}

// endure pauses after an error, and reports whether to go on. The steps end an attempt by
// themselves once trouble has lasted for the timeout, so beyond that not even the record can be written.
func (d *driver) endure(ctx context.Context, err error) bool {
	if d.stale = true; d.troubleSince.IsZero() {
		d.troubleSince = time.Now()
	}
	lasting := time.Since(d.troubleSince)
	if !errors.Is(err, record.ErrStale) {
		d.view.Show(append(d.rows(), progress.Row("trouble", 1, readiness.Blocked, "trying again after: "+err.Error())))
	}
	d.sleep(ctx, time.Now().Add(max(lasting/2, 10*time.Millisecond)))
	return lasting < d.options.Timeout+plan.Lease
}

func (d *driver) interrupt(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	// A write that the interrupt cut short may still land, after the history has been read.
	for {
		d.stale = true
		if ended, err := d.check(ctx); ended || err != nil {
			return err
		}
		if err := d.release.Interrupt(ctx, d.options, "interrupted"); !errors.Is(err, record.ErrStale) {
			return err
		}
	}
}

func (d *driver) outcome(ctx context.Context) (*record.Record, error) {
	if d.release.History().Latest() == nil {
		d.last.Checkpoint.Step, d.report = record.StepDone, readiness.Report{}
		for _, hook := range d.last.Hooks {
			hook.LastRun.Phase = releasev1.HookPhaseSucceeded
		}
		d.last.Checkpoint.Hooks, d.last.Info.Status = nil, common.StatusUninstalled
		d.view.Show(d.rows())
		return d.last, nil
	}
	d.report = readiness.Report{} // The failure says more.
	if err := d.show(ctx); err != nil {
		return nil, err
	}
	if failure := d.last.Checkpoint.Failure; failure != nil {
		return d.last, failure
	}
	return d.last, nil
}

func (d *driver) show(ctx context.Context) error {
	rec, err := d.release.Load(ctx, d.latest())
	if err != nil {
		return err
	}
	d.last = rec
	d.view.Show(d.rows())
	return nil
}

func (d *driver) rows() []screen.Row {
	if d.last == nil {
		return nil
	}
	return progress.Rollout{Record: d.last, Operation: d.last.Checkpoint.Operation, Options: d.options, Report: d.report, Now: time.Now()}.Rows()
}
