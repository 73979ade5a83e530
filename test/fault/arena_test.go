package fault

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// arena is one test's controller, the proxy before it, and the releases that it serves.
type arena struct {
	t          *testing.T
	shard      string
	proxy      *proxy.Proxy
	controller *rig.Controller
	// idle is the number of goroutines that the controller has with nothing to do.
	idle int

	subjects sync.Map
	// weather decides the fate of any request, in place of its subject's trap.
	weather atomic.Pointer[proxy.Hook]
	// hidden holds, by resource, what the controller's caches wait for before they hear more.
	hidden sync.Map
}

func newArena(t *testing.T, flags ...string) *arena {
	t.Helper()
	a := &arena{t: t, shard: "s" + rand.String(8), proxy: local.Proxy(t)}
	a.proxy.SetHook(a.intercept)
	a.controller = a.startController(flags...)
	return a
}

// startController gives the controller a worker for each release, since a trap may hold them all at once.
func (a *arena) startController(flags ...string) *rig.Controller {
	a.t.Helper()
	controller, err := rig.StartProgram(a.t.Context(), a.proxy.KubeconfigPath(), rig.Program{Path: binary, Storage: true, Args: append([]string{
		"controller", "--watch-label-selector=shard=" + a.shard, "--concurrent=200", "--min-retry-delay=500ms", "--max-retry-delay=1s",
	}, flags...)})
	if err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(func() {
		defer controller.Close()
		log := controller.Log()
		for _, alarm := range []string{"WARNING: DATA RACE", "Observed a panic", "\npanic: ", "\nfatal error: "} {
			if at := strings.Index(log, alarm); at >= 0 {
				a.t.Errorf("the controller's log says:\n%.6000s", log[at:])
			}
		}
	})
	return controller
}

func (a *arena) restart() {
	a.t.Helper()
	if err := a.controller.Restart(a.t.Context()); err != nil {
		a.t.Fatal(err)
	}
}

func (a *arena) intercept(ctx context.Context, r proxy.Request) proxy.Fault {
	if value, ok := a.hidden.Load(r.Resource); ok && r.Namespace == "" {
		revealed, _ := value.(context.Context)
		select {
		case <-revealed.Done():
		case <-ctx.Done():
		}
		if r.IsWatch() && !strings.Contains(r.URI, "sendInitialEvents=true") {
			return proxy.Fault{Status: http.StatusGone}
		}
	}
	hook := a.weather.Load()
	if value, ok := a.subjects.Load(r.Namespace); ok {
		s, _ := value.(*subject)
		s.requests.Add(1)
		hook = cmp.Or(hook, s.trap.Load())
	}
	if hook == nil {
		return proxy.Fault{}
	}
	return (*hook)(ctx, r)
}

func (a *arena) setWeather(weather proxy.Hook) { a.weather.Store(&weather) }

// hide freezes the controller's cache of a resource. After reveal the cache is told 410 and lists
// again, so it never learns of the versions in between.
func (a *arena) hide(resource string) (reveal func()) {
	revealed, cancel := context.WithCancel(a.t.Context())
	a.hidden.Store(resource, revealed)
	a.proxy.CutWatches()
	return func() {
		a.hidden.Delete(resource)
		cancel()
	}
}

// add makes a subject for each name, with a HelmRepository and no release yet.
func (a *arena) add(names ...string) []*subject {
	a.t.Helper()
	subjects := make([]*subject, len(names))
	for i, name := range names {
		subjects[i] = &subject{arena: a, name: name}
	}
	each(subjects, func(s *subject) {
		var err error
		s.ns, err = local.CreateNamespace(s.context(), a.shard)
		s.must(err)
		a.subjects.Store(s.ns, s)
		s.must(local.Apply(s.context(), s.ns, fmt.Appendf(nil,
			"apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: charts, labels: {shard: %s}}\nspec: {url: %q, interval: 1h}",
			a.shard, charts.URL())))
	})
	return subjects
}

// installed makes a subject for each name, with the base release.
func (a *arena) installed(names ...string) []*subject {
	a.t.Helper()
	subjects := a.add(names...)
	each(subjects, func(s *subject) { s.set(base) })
	a.await("the base release", subjects, (*subject).settled)
	return subjects
}

func each(subjects []*subject, do func(*subject)) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, s := range subjects {
		group.Go(func() error {
			do(s)
			return nil
		})
	}
	_ = group.Wait()
}

func patience() time.Duration { return time.Duration(scaled(1, 3)) * cluster.Patience }

// remaining waits until done has held for each subject, and returns those for which it has not.
// It is patient for as long as they keep arriving.
func remaining(subjects []*subject, done func(*subject) bool) []*subject {
	left := slices.Clone(subjects)
	for arrival := time.Now(); time.Since(arrival) < patience(); time.Sleep(100 * time.Millisecond) {
		before := len(left)
		if left = slices.DeleteFunc(left, done); len(left) == 0 {
			break
		} else if len(left) < before {
			arrival = time.Now()
		}
	}
	return left
}

func (a *arena) await(what string, subjects []*subject, done func(*subject) bool) {
	a.t.Helper()
	if left := remaining(subjects, done); len(left) > 0 {
		a.t.Fatalf("%d releases wait in vain for %s, such as %s", len(left), what, left[0].describe())
	}
}

// await waits until a condition holds.
func (s *subject) await(what string, done func() bool) {
	s.arena.t.Helper()
	s.arena.await(what, []*subject{s}, func(*subject) bool { return done() })
}
