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

// queuedOverruns is how many overruns a job waits before it also tries the slow lanes or, if it is slow, gives up.
const queuedOverruns = 3

// lanes decides when jobs run. They take turns in one fast lane, so that one child carries a whole fleet.
// A job that overruns moves to a slow lane. If those are full and others wait, it is stopped, and starts
// again when a slow lane is free: so no number of runaways can block the fast lane.
type lanes struct {
	fast, slow chan struct{}
	overrun    time.Duration
	waiting    atomic.Int32
}

func newLanes(limits Limits) *lanes {
	return &lanes{fast: make(chan struct{}, 1), slow: make(chan struct{}, limits.Children-1), overrun: limits.Overrun}
}

// run calls work once or, if it had to give way, twice. A job that is known to be slow skips the fast lane.
func (l *lanes) run(ctx context.Context, slow bool, work func(context.Context) error) error {
	lane, err := l.enter(ctx, slow)
	if err != nil {
		return err
	}
	if lane == l.slow {
		defer func() { <-l.slow }()
		return work(ctx)
	}
	if err := l.runFast(ctx, work); !errors.Is(err, errEvicted) {
		return err
	}
	return l.run(ctx, true, work)
}

func (l *lanes) enter(ctx context.Context, slowOnly bool) (chan struct{}, error) {
	var fast, slow chan struct{}
	if slowOnly {
		slow = l.slow
	} else {
		fast = l.fast
		l.waiting.Add(1)
		defer l.waiting.Add(-1)
	}
	patience := time.After(queuedOverruns * l.overrun)
	for {
		select {
		case fast <- struct{}{}:
			return fast, nil
		case slow <- struct{}{}:
			return slow, nil
		case <-patience:
			if slowOnly {
				return nil, ErrBusy
			}
			slow = l.slow
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (l *lanes) runFast(ctx context.Context, work func(context.Context) error) error {
	ctx, evict := context.WithCancelCause(ctx)
	defer evict(nil)
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	overrun := time.NewTicker(l.overrun)
	defer overrun.Stop()
	for {
		select {
		case err := <-done:
			<-l.fast
			return err
		case <-overrun.C:
		}
		select {
		case l.slow <- struct{}{}:
			<-l.fast
			err := <-done
			<-l.slow
			return err
		default:
			if l.waiting.Load() > 0 {
				evict(errEvicted)
			}
		}
	}
}
