package fault

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

// holdHalfway starts the edits, and holds each subject at its first write after a record's.
func (a *arena) holdHalfway(subjects []*subject, edits func()) (let func()) {
	a.t.Helper()
	released, let := context.WithCancel(a.t.Context())
	held := make([]atomic.Bool, len(subjects))
	for i, s := range subjects {
		var begun atomic.Bool
		s.setTrap(func(ctx context.Context, r proxy.Request) proxy.Fault {
			if decisive(r) && r.Resource == "secrets" {
				begun.Store(true)
			} else if decisive(r) && r.Resource == "pods" && begun.Load() {
				held[i].Store(true)
				select {
				case <-released.Done():
				case <-ctx.Done():
				}
			}
			return proxy.Fault{}
		})
	}
	edits()
	a.await("their first hook", subjects, func(s *subject) bool { return held[slices.Index(subjects, s)].Load() })
	return let
}

// restartAPIServer keeps the controller out until the witness is back, so that it misses nothing.
func (a *arena) restartAPIServer() {
	a.t.Helper()
	weather := a.weather.Load()
	a.setWeather(func(context.Context, proxy.Request) proxy.Fault { return proxy.Fault{Drop: true} })
	defer a.weather.Store(weather)
	last, err := local.Clientset().CoreV1().Namespaces().List(a.t.Context(), metav1.ListOptions{Limit: 1})
	if err == nil {
		err = local.RestartAPIServer(a.t.Context())
	}
	if err != nil {
		a.t.Fatal(err)
	}
	cluster.Eventually(a.t, func() error { return seen.caughtUp(last.ResourceVersion) })
}

// It cannot run beside other tests, since they share the API server.
func TestRolloutsOutliveARestartOfTheAPIServer(t *testing.T) {
	a := newArena(t)
	subjects, edits := a.oneOfEach()
	a.holdHalfway(subjects, edits)()
	a.restartAPIServer()
	a.verify(subjects...)
}

func TestALeaderCutOffFromItsLeaseStopsAndItsSuccessorFinishes(t *testing.T) {
	t.Parallel()
	election := []string{
		"--enable-leader-election", "--leader-election-namespace=" + local.Namespace(t),
		"--leader-election-lease-duration=8s", "--leader-election-renew-deadline=6s", "--leader-election-retry-period=500ms",
	}
	a := newArena(t, election...)
	subjects, edits := a.oneOfEach()
	let := a.holdHalfway(subjects, edits)

	leader, leaderProxy := a.controller, a.proxy
	a.proxy = local.Proxy(t)
	a.controller = a.startController(election...)
	a.setWeather(func(_ context.Context, r proxy.Request) proxy.Fault { return proxy.Fault{Drop: r.Resource == "leases"} })
	select {
	case <-leader.Exited():
	case <-time.After(cluster.Patience):
		t.Fatal("the leader runs on without its lease")
	}
	let()
	a.verify(subjects...)

	ours, theirs := leaderProxy.Snapshot().Where(decisive), a.proxy.Snapshot().Where(decisive)
	notLease := func(r proxy.Request) bool { return r.Resource != "leases" }
	ours, theirs = ours.Where(notLease), theirs.Where(notLease)
	if last := ours[len(ours)-1]; last.Time.After(theirs[0].Time) {
		t.Errorf("the old leader sent %s after its successor had begun with %s", last, theirs[0])
	}
}
