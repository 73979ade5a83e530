package fault

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

// sequence is one edit, and all that the controller does about it.
type sequence struct {
	name string
	// fresh means that there is no release before the edit. Otherwise there is the base release.
	fresh bool
	edit  func(*subject)
	// ends is part of the path of a clean run, which shows that the sequence is what its name says.
	ends []string
}

func setting(to spec) func(*subject) { return func(s *subject) { s.set(to) } }

var (
	install = sequence{"install", true, setting(spec{Message: "one"}), []string{"1:deployed", "starts(post-install)=1, starts(pre-install)=1"}}
	upgrade = sequence{"upgrade", false, setting(spec{Message: "two", tests: true}), []string{
		"1:superseded, 2:deployed", "starts(post-upgrade)=1, starts(pre-upgrade)=1, starts(test)=1",
	}}
	rollback = sequence{"rollback", false, setting(spec{Message: "two", Verify: failing}), []string{
		"1:superseded, 2:failed, 3:deployed", "failures=1/0/1", "starts(pre-rollback)=1",
	}}
	uninstall = sequence{"uninstall", false, (*subject).delete, []string{"starts(post-delete)=1, starts(pre-delete)=1"}}

	sequences = []sequence{install, upgrade, rollback, uninstall}
)

// write names a write in a way that does not depend on how it interleaves with others: the
// nth of its kind to its object.
type write struct {
	what string
	nth  int
}

// counter names the writes of one namespace as they come.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counter) name(r proxy.Request) write {
	what := strings.TrimSpace(r.Class() + " " + strings.TrimPrefix(r.Name, r.Namespace+"-"))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[what]++
	return write{what, c.counts[what]}
}

// fault is what happens to a write.
type fault struct {
	name string
	// strike calls struck once the fault is in place.
	strike func(ctx context.Context, s *subject, struck func()) proxy.Fault
}

func simple(name string, f proxy.Fault) fault {
	return fault{name, func(_ context.Context, _ *subject, struck func()) proxy.Fault {
		struck()
		return f
	}}
}

// crashes hold the controller at a write until it is killed.
var crashes = []fault{
	{"kill before", func(ctx context.Context, _ *subject, struck func()) proxy.Fault {
		struck()
		<-ctx.Done()
		return proxy.Fault{Drop: true}
	}},
	{"kill after", func(ctx context.Context, _ *subject, struck func()) proxy.Fault {
		return proxy.Fault{DropReply: true, After: func(int) {
			struck()
			<-ctx.Done()
		}}
	}},
}

var refusals = []fault{
	simple("lose the reply to", proxy.Fault{DropReply: true}),
	simple("answer 409 to", proxy.Fault{Status: http.StatusConflict}),
	simple("answer 429 to", proxy.Fault{Status: http.StatusTooManyRequests}),
	simple("answer 500 to", proxy.Fault{Status: http.StatusInternalServerError}),
}

// point is one fault at one write.
type point struct {
	write
	fault
}

// sweep tries faults at the writes of a sequence: all at once, each in a namespace of its own.
type sweep struct {
	*arena
	sequence
	writes []write
	// clean is what a clean run ends as, and want what one must end as after its fault.
	clean, want state
	// before and after, if set, are called around the faults: when the subjects are prepared, and when all are struck.
	before func()
	after  func([]*subject)
	// meddles means that the faults change the release themselves.
	meddles bool
}

// newSweep learns a sequence's writes and its outcome from a clean run.
func newSweep(a *arena, seq sequence) *sweep {
	a.t.Helper()
	w := &sweep{arena: a, sequence: seq}
	clean := w.prepare("the clean run")[0]
	earlier := len(clean.writes(a.proxy.Snapshot()))
	seq.edit(clean)
	a.learn(clean)
	w.clean, w.want = clean.want, clean.want
	names := counter{counts: map[string]int{}}
	for _, r := range clean.writes(a.proxy.Snapshot())[earlier:] {
		if r.Resource != "helmrepositories" {
			w.writes = append(w.writes, names.name(r))
		}
	}
	for _, part := range seq.ends {
		if !strings.Contains(w.want.path, part) {
			a.t.Fatalf("%q is missing from %s", part, clean.describe())
		}
	}
	if err := violations(clean); err != nil {
		a.t.Fatal(err)
	}
	return w
}

func (w *sweep) prepare(names ...string) []*subject {
	if w.fresh {
		return w.add(names...)
	}
	return w.installed(names...)
}

// points returns every pair of a write and a fault or, outside a soak, a seeded sample of them.
func (w *sweep) points(faults []fault, sample int) (points []point) {
	for _, write := range w.writes {
		for _, fault := range faults {
			points = append(points, point{write, fault})
		}
	}
	random(w.t.Name(), faults[0].name).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	return points[:min(len(points), scaled(sample, len(points)))]
}

// run tries the points, and returns how many fired. A run with other timing may get by without
// some write, such as a checkpoint before a wait that is over already; those points get more tries.
func (w *sweep) run(points []point) int {
	w.t.Helper()
	missed := points
	for try := 0; try < scaled(1, 3) && len(missed) > 0; try++ {
		missed = w.try(missed)
	}
	for _, p := range missed {
		w.t.Logf("not reached: %s %s #%d", p.name, p.what, p.nth)
	}
	if 2*len(missed) > len(points) {
		w.t.Errorf("%d of %d points were not reached", len(missed), len(points))
	}
	return len(points) - len(missed)
}

func (w *sweep) try(points []point) (missed []point) {
	w.t.Helper()
	names := make([]string, len(points))
	for i, p := range points {
		names[i] = fmt.Sprintf("%s %s #%d", p.name, p.what, p.nth)
	}
	subjects, reached, fired := w.prepare(names...), make([]atomic.Bool, len(points)), make([]atomic.Bool, len(points))
	for i, s := range subjects {
		s.want, s.meddled = w.want, w.meddles
		names := counter{counts: map[string]int{}}
		s.setTrap(func(ctx context.Context, r proxy.Request) proxy.Fault {
			if !decisive(r) || names.name(r) != points[i].write || reached[i].Swap(true) {
				return proxy.Fault{}
			}
			return points[i].strike(ctx, s, func() { fired[i].Store(true) })
		})
	}
	if w.before != nil {
		w.before()
	}
	each(subjects, w.edit)
	w.await("their fault", subjects, func(s *subject) bool {
		i := slices.Index(subjects, s)
		// A run that has ended without its write is disarmed.
		return fired[i].Load() || s.settled() && noFinalizerLeft(s) == nil && !reached[i].Swap(true)
	})
	for i, s := range subjects {
		if !fired[i].Load() {
			s.want = w.clean

			missed = append(missed, points[i])
		}
	}
	if w.after != nil {
		w.after(subjects)
	}
	w.verify(subjects...)
	return missed
}

func TestAFaultAtAnyWriteChangesNothing(t *testing.T) {
	share(t)
	for _, seq := range sequences {
		t.Run(seq.name, func(t *testing.T) {
			share(t)
			w := newSweep(newArena(t), seq)
			refused := w.run(w.points(refusals, 5))
			w.after = func([]*subject) { w.restart() }
			killed := w.run(w.points(crashes, 5))
			t.Logf("%s: %d writes, %d kills, %d lost replies and refusals", seq.name, len(w.writes), killed, refused)
		})
	}
}

// share runs a test beside others, except in a soak, whose large sweeps keep the machine busy alone.
func share(t *testing.T) {
	if !soak {
		t.Parallel()
	}
}

// The rollback's record replaces the failure as the latest, so the status is all that remembers it.
func TestAFailureIsCountedThoughTheControllerDiesAsItsRollbackBegins(t *testing.T) {
	t.Parallel()
	w := newSweep(newArena(t), rollback)
	w.after = func([]*subject) { w.restart() }
	w.run([]point{{write{"create secrets", 2}, crashes[1]}})
}
