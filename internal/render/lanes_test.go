package render

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on synctest's clock, so their durations are exact on any machine.

// load runs jobs of given lengths through the default lanes.
type load struct {
	*lanes
	jobs          sync.WaitGroup
	mu            sync.Mutex
	running, peak int
	starts, busy  atomic.Int32
}

func newLoad() *load { return &load{lanes: newLanes(Limits{}.withDefaults())} }

func (l *load) count(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running += change
	l.peak = max(l.peak, l.running)
}

func (l *load) do(ctx context.Context, length time.Duration) {
	err := l.run(ctx, func(ctx context.Context) error {
		l.starts.Add(1)
		l.count(1)
		defer l.count(-1)
		select {
		case <-time.After(length):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	if errors.Is(err, ErrBusy) {
		l.busy.Add(1)
	}
}

func (l *load) start(ctx context.Context, jobs int, length time.Duration) {
	for range jobs {
		l.jobs.Go(func() { l.do(ctx, length) })
	}
	synctest.Wait()
}

func TestABurstStartsChildrenOnlyAsNeededAndWastesNoWork(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		jobs     int
		length   time.Duration
		children int
	}{
		"small charts": {200, 5 * time.Millisecond, 1},
		"a long queue": {2000, 5 * time.Millisecond, 2},
		"large charts": {50, 2 * time.Second, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLoad()
			l.start(t.Context(), test.jobs, test.length)
			l.jobs.Wait()
			if l.peak != test.children || int(l.starts.Load()) != test.jobs || len(l.fast)+len(l.slow)+len(l.overflow) != 0 {
				t.Errorf("%s: %d at once, %d starts", name, l.peak, l.starts.Load())
			}
		})
	}
}

func TestEachRunawayDelaysOthersByAboutOneOverrun(t *testing.T) {
	t.Parallel()
	for _, runaways := range []int{1, 2, 10} {
		synctest.Test(t, func(t *testing.T) {
			l := newLoad()
			l.start(t.Context(), runaways, time.Hour)
			asked := time.Now()
			l.do(t.Context(), 0)
			if waited := time.Since(asked); waited > time.Duration(runaways)*l.overrun+l.patience {
				t.Errorf("waited %s behind %d runaways", waited, runaways)
			}
			l.jobs.Wait()
			if l.peak > 3 || int(l.busy.Load()) < runaways-3 {
				t.Errorf("%d at once, and %d callers were let go", l.peak, l.busy.Load())
			}
		})
	}
}
