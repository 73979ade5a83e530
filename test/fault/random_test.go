package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

// dice is a seeded generator for concurrent use.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func newDice(purpose string) *dice { return &dice{rng: random(purpose)} }

func (d *dice) roll(sides int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(sides)
}

var last = spec{Message: "last"}

// wander makes random edits, some while the previous one is under way, and ends with the last
// spec or with a deletion. It returns whether the release is to exist.
func (s *subject) wander(rng *rand.Rand, edits int) bool {
	current := base
	for i := range edits {
		if s.asked.Load() == nil {
			remaining([]*subject{s}, (*subject).settled)
		}
		switch roll := rng.IntN(10); {
		case roll < 7:
			current = spec{Message: fmt.Sprint("m", i), tests: roll == 0}
			if roll >= 4 {
				current.Verify = failing
			}
			s.set(current)
		case roll < 9:
			suspended := current
			suspended.suspend = true
			s.set(suspended)
		default:
			s.set(current) // Deleting a suspended HelmRelease leaves its release behind, on purpose.
			s.delete()
		}
		s.letWork(rng.Int64N(40))
	}
	if s.asked.Load() == nil {
		remaining([]*subject{s}, (*subject).settled)
	}
	s.set(last)
	if rng.IntN(4) == 0 {
		s.delete()
	}
	return s.asked.Load() != nil
}

// letWork returns after a number of the controller's requests, so that the next edit falls anywhere
// in a rollout however slow the machine is. It returns sooner if there is nothing to be done.
func (s *subject) letWork(requests int64) {
	limit, patience := s.requests.Load()+requests, 20*time.Second
	if asked := s.asked.Load(); asked != nil && asked.suspend {
		patience = time.Second
	}
	for began := time.Now(); s.requests.Load() < limit && time.Since(began) < patience && !s.settled(); {
		time.Sleep(20 * time.Millisecond)
	}
}

// storm fails one request in sixteen, reads included, and delays some watches.
func storm(d *dice, count *atomic.Int64) proxy.Hook {
	faults := []proxy.Fault{
		{Drop: true}, {DropReply: true}, {Status: http.StatusConflict}, {Status: http.StatusTooManyRequests}, {Status: http.StatusInternalServerError},
	}
	return func(_ context.Context, r proxy.Request) (f proxy.Fault) {
		switch {
		case r.Namespace != "" && d.roll(16) == 0:
			count.Add(1)
			f = faults[d.roll(len(faults))]
		case r.IsWatch() && d.roll(3) == 0:
			f.Delay = time.Duration(d.roll(200)) * time.Millisecond
		}
		return f
	}
}

// upheaval does one of the things that strike all releases at once, and returns its name.
func (a *arena) upheaval(rng *rand.Rand) string {
	switch roll := rng.IntN(5); roll {
	case 0, 1:
		a.restart()
		return "kill"
	case 2:
		a.proxy.ExpireWatches()
		return "410"
	}
	reveal := a.hide([]string{"helmreleases", "secrets", "helmcharts"}[rng.IntN(3)])
	defer reveal()
	time.Sleep(time.Duration(rng.IntN(2000)) * time.Millisecond)
	return "hidden"
}

func TestRandomEditsUnderRandomFaultsConverge(t *testing.T) {
	share(t)
	a := newArena(t)
	present, absent := a.clean(setting(last)).anyPath(), a.clean((*subject).delete).anyPath()
	names, edits := make([]string, scaled(6, 24)), scaled(4, 10)
	for i := range names {
		names[i] = fmt.Sprint("random release ", i)
	}
	subjects := a.add(names...)
	var failed atomic.Int64
	a.setWeather(storm(newDice("storm"), &failed))

	var editors sync.WaitGroup
	var editing atomic.Int64
	for _, s := range subjects {
		editing.Add(1)
		editors.Go(func() {
			defer editing.Add(-1)
			if s.want = absent; s.wander(random(s.name), edits) {
				s.want = present
			}
		})
	}
	upheavals, rng := map[string]int{}, random("upheavals")
	for round := 0; editing.Load() > 0 && round < scaled(3, 12); round++ {
		time.Sleep(time.Duration(500+rng.IntN(scaled(1500, 5000))) * time.Millisecond)
		upheavals[a.upheaval(rng)]++
	}
	editors.Wait()
	a.await("the last edit", subjects, (*subject).settled)
	a.weather.Store(nil)
	a.verify(subjects...)
	t.Logf("%d releases, %d edits each: %d failed requests, %v", len(subjects), edits+1, failed.Load(), upheavals)
}
