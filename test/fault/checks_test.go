package fault

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// checks must all hold of a release after any run.
var checks = map[string]func(*subject) error{
	"equals a clean run":    equalsCleanRun,
	"nothing pending":       nothingPending,
	"one deployed":          oneDeployed,
	"no finalizer left":     noFinalizerLeft,
	"hooks ran once":        hooksRanOnce,
	"no stale rollback":     noStaleRollback,
	"no stale uninstall":    noStaleUninstall,
	"Ready only if applied": readyOnlyIfApplied,
}

// equalsCleanRun also finds leaked objects, which a clean run does not have.
func equalsCleanRun(s *subject) error {
	if !s.state().matches(s.want) {
		return fmt.Errorf("a clean run ends with\n%s", s.want)
	}
	return nil
}

func nothingPending(s *subject) error {
	for _, record := range s.now().records() {
		if strings.HasPrefix(record.status, "pending") || record.status == "uninstalling" {
			return fmt.Errorf("revision %d is %s", record.revision, record.status)
		}
	}
	return nil
}

func oneDeployed(s *subject) error {
	records := s.now().records()
	if s.asked.Load() == nil {
		if len(records) > 0 {
			return fmt.Errorf("%d records outlive the release", len(records))
		}
		return nil
	}
	if deployed := slices.DeleteFunc(records, func(record sighting) bool { return record.status != "deployed" }); len(deployed) != 1 {
		return fmt.Errorf("%d revisions are deployed", len(deployed))
	}
	return nil
}

func noFinalizerLeft(s *subject) error {
	for key, object := range s.now() {
		if object.deleting {
			return fmt.Errorf("%s is still being deleted", key)
		}
	}
	return nil
}

// hooksRanOnce looks for a hook that was created twice in one revision. All but "verify" succeed.
func hooksRanOnce(s *subject) (err error) {
	type run struct {
		record types.UID
		hook   string
	}
	runs, known := map[run]bool{}, map[types.UID]bool{}
	replay(seen.story(s.ns), func(before world, change sighting) {
		if !change.hook || change.name == "verify" || known[change.uid] {
			return
		}
		this := run{before.latest().uid, change.key()}
		if runs[this] {
			err = fmt.Errorf("%s ran twice in revision %d", this.hook, before.latest().revision)
		}
		runs[this], known[change.uid] = true, true
	})
	return err
}

// unjustified returns the revision that entered a status although justified never held between the
// previous write to a record and that one. No controller can know of a later change than that.
func unjustified(s *subject, status string, justified func(world) bool) (err error) {
	held := false
	replay(seen.story(s.ns), func(before world, change sighting) {
		held = held || justified(before)
		if change.revision == 0 || change.revision < before.latest().revision {
			return
		}
		if change.status == status && before[change.key()].status != status && !held {
			err = fmt.Errorf("revision %d became %s, and the spec at that time gave no reason", change.revision, status)
		}
		held = false
	})
	return err
}

func noStaleRollback(s *subject) error {
	if s.meddled {
		return nil
	}
	return unjustified(s, "pending-rollback", func(w world) bool {
		hr := w.release()
		return hr != nil && hr.DeletionTimestamp == nil && !hr.Spec.Suspend && specOf(hr).Verify != "" && w.latest().status == "failed"
	})
}

func noStaleUninstall(s *subject) error {
	err := unjustified(s, "uninstalling", func(w world) bool { return w["HelmRelease/app"].deleting })
	replay(seen.story(s.ns), func(before world, change sighting) {
		if change.gone && change.key() == "ConfigMap/app" && before.latest().status != "uninstalling" {
			err = errors.New("the release's ConfigMap was deleted outside an uninstall")
		}
	})
	return err
}

// readyOnlyIfApplied looks at the cluster at each moment when Ready turned True for a generation.
func readyOnlyIfApplied(s *subject) (err error) {
	replay(seen.story(s.ns), func(before world, change sighting) {
		hr, earlier := change.release, before.release()
		if hr == nil || !rig.Ready(hr) || earlier != nil && rig.Ready(earlier) && earlier.Generation == hr.Generation || s.meddled {
			return
		}
		want, got := specOf(hr).Message, before["ConfigMap/app"].message
		if _, running := before["Pod/app-"+want]; got != want || !running || before.latest().status != "deployed" {
			err = fmt.Errorf("generation %d asks for %q, and was Ready with %q and a revision that is %s", hr.Generation, want, got, before.latest().status)
		}
	})
	return err
}

func violations(s *subject) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if err := checks[name](s); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// quietTime is longer than the controller's longest pause between attempts, as the arena sets it.
const quietTime = 1500 * time.Millisecond

// silence wants a spell without any write. It allows a few for the last statuses, and more for
// Events, which queue up behind a large sweep.
func (a *arena) silence() error {
	for busy, deadline := 0, time.Now().Add(patience()); ; {
		began := time.Now()
		time.Sleep(quietTime)
		writes := a.proxy.Snapshot().Where(func(r proxy.Request) bool { return r.Time.After(began) && r.IsWrite() && r.Resource != "leases" })
		if slices.ContainsFunc(writes, decisive) {
			busy++
		}
		switch {
		case len(writes) == 0:
			return nil
		case busy == 5 || began.After(deadline):
			return fmt.Errorf("the controller keeps writing:\n%s", writes)
		}
	}
}

// noWatchLeft allows only the caches' own watches, which span all namespaces.
func (a *arena) noWatchLeft() error {
	if open := a.proxy.Snapshot().OpenWatches().Where(func(r proxy.Request) bool { return r.Namespace != "" }); len(open) > 0 {
		return fmt.Errorf("%d watches are still open, such as %s", len(open), open[0].URI)
	}
	return nil
}

// spareGoroutines covers the renderer's child processes and idle connections, whose number varies.
const spareGoroutines = 12

func (a *arena) noGoroutineLeft() error {
	if count, profile := a.goroutines(); count == 0 || count > a.idle+spareGoroutines {
		return fmt.Errorf("the controller has %d goroutines, and had %d after a clean run:\n%.8000s", count, a.idle, profile)
	}
	return nil
}

// goroutines returns the controller's number of goroutines and their stacks, or zero and an error's text.
func (a *arena) goroutines() (count int, profile string) {
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://"+a.controller.MetricsAddr+"/debug/pprof/goroutine?debug=1", http.NoBody)
	if err != nil {
		return 0, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	_, _ = fmt.Sscanf(string(body), "goroutine profile: total %d", &count)
	return count, string(body)
}

// verify waits until the subjects have converged, and then makes every check.
func (a *arena) verify(subjects ...*subject) {
	a.t.Helper()
	remaining(subjects, func(s *subject) bool { return s.settled() && violations(s) == nil })
	if err := a.silence(); err != nil {
		a.t.Error(err)
	}
	shown := 0
	for _, s := range subjects {
		err := violations(s)
		if !s.settled() {
			err = errors.Join(errors.New("it has not settled"), err)
		}
		if err != nil && shown < 2 {
			a.t.Errorf("%v\nbut this is %s", err, s.describe())
			shown++
		} else if err != nil {
			a.t.Errorf("%s: %.100s", s, err)
		}
	}
	if a.t.Failed() {
		a.t.FailNow()
	}
	cluster.Eventually(a.t, a.noWatchLeft)
	cluster.Eventually(a.t, a.noGoroutineLeft)
}
