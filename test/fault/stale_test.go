package fault

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

// clean returns the state that a clean run leaves after the base release and some edits.
func (a *arena) clean(edits ...func(*subject)) state {
	a.t.Helper()
	s := a.installed("the clean run")[0]
	for _, edit := range edits {
		edit(s)
		s.await("an edit of the clean run", s.settled)
	}
	a.learn(s)
	return s.want
}

// holdAt holds the first request of a class, and returns when it has come. Its fate is decided by calling let.
func (s *subject) holdAt(class string, cause func()) (let func(proxy.Fault)) {
	s.arena.t.Helper()
	arrived, fate := make(chan struct{}, 1), make(chan proxy.Fault, 1)
	s.setTrap(func(ctx context.Context, r proxy.Request) (f proxy.Fault) {
		if r.Class() == class && !r.DryRun {
			s.trap.Store(nil)
			arrived <- struct{}{}
			select {
			case f = <-fate:
			case <-ctx.Done():
			}
		}
		return f
	})
	cause()
	s.await(class, func() bool { return len(arrived) > 0 })
	return func(f proxy.Fault) { fate <- f }
}

// awaitSilence gives the controller the time to act on what it can see.
func (a *arena) awaitSilence() {
	a.t.Helper()
	if err := a.silence(); err != nil {
		a.t.Fatal(err)
	}
}

// losingAnd loses the reply to a write, after another edit has been made.
func losingAnd(name string, edit func(*subject)) []fault {
	return []fault{{name + ", and lose the reply to", func(_ context.Context, s *subject, struck func()) proxy.Fault {
		return proxy.Fault{DropReply: true, After: func(int) {
			edit(s)
			struck()
		}}
	}}}
}

// A record whose write was not acknowledged, and which the cache does not show, must not be overlooked.
func TestAChangeOfMindAtAnyWriteConvergesWhileRecordsAreHidden(t *testing.T) {
	share(t)
	plainUpgrade := sequence{name: "upgrade without hooks", edit: setting(spec{Message: "two", plain: true})}
	for _, c := range []struct {
		sequence
		change string
		edit   func(*subject)
	}{{upgrade, "revert", setting(base)}, {plainUpgrade, "revert", setting(base)}, {install, "delete", (*subject).delete}} {
		t.Run(c.name, func(t *testing.T) {
			share(t)
			w := newSweep(newArena(t), c.sequence)
			w.want = w.arena.clean(c.edit).anyPath()
			if !soak {
				w.writes = slices.DeleteFunc(w.writes, func(w write) bool {
					return !strings.Contains(w.what, "create secrets") && !strings.Contains(w.what, "apply pods app-")
				})
			}
			var reveal func()
			w.before = func() { reveal = w.hide("secrets") }
			w.after = func(subjects []*subject) {
				w.await("the change of mind", subjects, (*subject).settled)
				reveal()
			}
			t.Logf("%s, then %s: %d points", c.name, c.change, w.run(w.points(losingAnd(c.change, c.edit), 2)))
		})
	}
}

func TestAHiddenEditAndItsReversalChangeNothing(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want, s := a.clean(), a.installed("a hidden edit")[0]
	reveal := a.hide("helmreleases")
	s.set(spec{Message: "two", Verify: failing})
	s.set(base)
	reveal()
	s.want = want
	a.verify(s)
}

func TestAFailureIsNotRolledBackAfterAHiddenFix(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want, s := a.clean(setting(second)), a.installed("a hidden fix")[0]
	s.set(spec{Message: "bad", Verify: "hold/" + failing})
	s.awaitVerifyStarts(1)
	reveal := a.hide("helmreleases")
	s.set(second)
	local.Kubelet().Release(s.ns, "verify")
	s.await("the failure", func() bool { return s.now()["Secret/"+recordName(2)].status == "failed" })
	a.awaitSilence()
	reveal()
	s.want = want.anyPath()
	a.verify(s)
}

func TestAHiddenDeleteAndRecreateUpgradesInPlace(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want := a.clean(setting(second)).anyPath()
	subjects := a.installed("a deletion that was not seen", "a deletion that was seen, and is over")
	let := subjects[1].holdAt("get helmreleases", subjects[1].delete)
	reveal := a.hide("helmreleases")
	subjects[0].delete()
	for _, s := range subjects {
		s.dropFinalizer()
		s.set(second)
		s.want = want
	}
	let(proxy.Fault{})
	subjects[1].await("the new HelmRelease to be read", subjects[1].settled)
	// This wakes the release, while the cache still holds the old HelmRelease.
	subjects[1].patch(helmCharts, subjects[1].ns+"-app", `{"metadata":{"annotations":{"touched":"yes"}}}`)
	a.awaitSilence()
	reveal()
	a.verify(subjects...)
	for _, s := range subjects {
		if path := s.state().path; !strings.HasPrefix(path, "1:superseded, 2:deployed, P") || strings.Contains(path, "delete") {
			t.Errorf("it was not simply upgraded: %s", s.describe())
		}
	}
}

func TestAReleaseThatOnlyTheCacheStillHoldsIsNotInstalledAgain(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want, s := a.clean((*subject).delete), a.installed("a hidden deletion")[0]
	let := s.holdAt("patch helmreleases/status", func() { s.set(second) })
	revealRelease, revealChart := a.hide("helmreleases"), a.hide("helmcharts")
	s.delete()
	s.setTrap(func(_ context.Context, r proxy.Request) proxy.Fault {
		return proxy.Fault{DropReply: r.Class() == "patch helmreleases"}
	})
	let(proxy.Fault{})
	s.await("the controller to learn that it has gone", func() bool {
		return slices.ContainsFunc(a.proxy.Snapshot().In(s.ns), func(r proxy.Request) bool {
			return r.Class() == "get helmreleases" && r.Status == http.StatusNotFound
		})
	})
	revealChart()
	s.await("the HelmChart's deletion", func() bool { return !s.has("HelmChart/" + s.ns + "-app") })
	a.awaitSilence()
	revealRelease()
	s.want = want.anyPath()
	a.verify(s)
}

func TestLateAndExpiringWatchesChangeNothing(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	subjects, edits := a.oneOfEach()
	delays := newDice(t.Name())
	a.setWeather(func(_ context.Context, r proxy.Request) (f proxy.Fault) {
		if r.IsWatch() {
			f.Delay = time.Duration(delays.roll(400)) * time.Millisecond
		}
		return f
	})
	a.proxy.ExpireWatches()
	edits()
	// Each expiry makes the next list wait longer, so they end before the rollouts need to.
	for range scaled(2, 4) {
		time.Sleep(time.Second)
		a.proxy.ExpireWatches()
	}
	a.verify(subjects...)
	if !slices.ContainsFunc(a.proxy.Snapshot(), func(r proxy.Request) bool { return r.Status == http.StatusGone }) {
		t.Error("no watch was answered with 410")
	}
}

// oneOfEach prepares a subject for each sequence, and learns what it must end as. edits starts them all.
func (a *arena) oneOfEach() (subjects []*subject, edits func()) {
	a.t.Helper()
	edited := map[*subject]func(*subject){}
	var cleans []*subject
	for _, seq := range sequences {
		pair := a.add("a clean "+seq.name, seq.name)
		for _, s := range pair {
			if edited[s] = seq.edit; !seq.fresh {
				s.set(base)
			}
		}
		cleans, subjects = append(cleans, pair[0]), append(subjects, pair[1])
	}
	a.await("the base release", slices.Concat(cleans, subjects), (*subject).settled)
	each(cleans, func(s *subject) { edited[s](s) })
	a.learn(cleans...)
	for i, s := range subjects {
		s.want = cleans[i].want
	}
	return subjects, func() { each(subjects, func(s *subject) { edited[s](s) }) }
}

func TestTheObjectsOfACancelledRevisionAreDeletedThoughHistoryIsShort(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want, s := a.clean(setting(second)), a.installed("a burst of edits")[0]
	let := s.holdAt("delete jobs", func() { s.set(spec{Message: "applied"}) })
	// Each of these is overtaken before it applies anything, and pushes an older record out.
	for _, message := range []string{"a", "b", "c"} {
		let = s.holdAt("create secrets", func() {
			s.set(spec{Message: message})
			let(proxy.Fault{DropReply: true})
		})
	}
	s.set(second)
	let(proxy.Fault{})
	s.want = want.anyPath()
	a.verify(s)
}
