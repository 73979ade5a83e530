package render

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrBusy reports a slow render that found no room. It is transient: waiting would tie up the caller instead.
var ErrBusy = errors.New("this chart is slow to render, and other slow charts are being rendered")

var errEvicted = errors.New("the render gave way to others")

// patienceInOverruns is how long counts as long: for a job to queue, and for the slow lanes to stand still.
const patienceInOverruns = 3

// lanes decides when jobs run. They take turns in one fast lane, so that one child carries a whole fleet.
// A job that overruns moves to a slow lane. If runaways fill those while others wait, it is stopped, and
// starts again when a slow lane is free: so no number of runaways can block the fast lane.
type lanes struct {
	fast, slow chan struct{}
	// overflow lets one job at a time leave a long queue for a slow lane.
	overflow          chan struct{}
	overrun, patience time.Duration
	waiting           atomic.Int32
	slowEntered       atomic.Pointer[time.Time]
}

func newLanes(limits Limits) *lanes {
	l := &lanes{
		fast:     make(chan struct{}, 1),
		slow:     make(chan struct{}, limits.Children-1),
		overflow: make(chan struct{}, 1),
		overrun:  limits.Overrun,
		patience: patienceInOverruns * limits.Overrun,
	}
	l.slowEntered.Store(new(time.Now()))
	return l
}

// run calls work once or, if it had to give way, twice.
func (l *lanes) run(ctx context.Context, work func(context.Context) error) error {
	fast, err := l.queue(ctx)
	switch {
	case err != nil:
		return err
	case !fast:
		defer func() { <-l.overflow }()
		return l.holdSlow(func() error { return work(ctx) })
	}
	if err := l.runFast(ctx, work); !errors.Is(err, errEvicted) {
		return err
	}
	return l.runSlow(ctx, work)
}

// queue takes the fast lane or, after a long wait, the overflow and a slow lane.
func (l *lanes) queue(ctx context.Context) (fast bool, err error) {
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	var overflow, slow chan struct{}
	for long := time.After(l.patience); !fast && err == nil; {
		select {
		case l.fast <- struct{}{}:
			fast = true
		case <-long:
			overflow = l.overflow
		case overflow <- struct{}{}:
			overflow, slow = nil, l.slow
		case slow <- struct{}{}:
			return false, nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if slow != nil {
		<-l.overflow
	}
	return fast, err
}

func (l *lanes) runFast(ctx context.Context, work func(context.Context) error) error {
	ctx, evict := context.WithCancelCause(ctx)
	defer evict(nil)
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	overrun := time.NewTicker(l.overrun)
	defer overrun.Stop()
	var slow chan struct{}
	for {
		select {
		case err := <-done:
			<-l.fast
			return err
		case slow <- struct{}{}:
			<-l.fast
			return l.holdSlow(func() error { return <-done })
		case <-overrun.C:
			slow = l.slow
			if l.waiting.Load() > 0 && len(l.slow) == cap(l.slow) && time.Since(*l.slowEntered.Load()) > l.patience {
				evict(errEvicted)
			}
		}
	}
}

// runSlow is for a job that is known to be slow.
func (l *lanes) runSlow(ctx context.Context, work func(context.Context) error) error {
	select {
	case l.slow <- struct{}{}:
		return l.holdSlow(func() error { return work(ctx) })
	case <-time.After(l.patience):
		return ErrBusy
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// holdSlow keeps a slow lane that has just been taken until work returns.
func (l *lanes) holdSlow(work func() error) error {
	l.slowEntered.Store(new(time.Now()))
	defer func() { <-l.slow }()
	return work()
}
