package plan_test

import (
	"slices"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
)

const seeds = 3000

// asked returns the remediation that the spec asks for after the last attempted action, read from the spec alone.
func asked(hr *helmv2.HelmRelease) plan.Action {
	install, upgrade, remediate := hr.Spec.Install, hr.Spec.Upgrade, string(helmv2.ActionStrategyRemediateOnFailure)
	if hr.Status.LastAttemptedReleaseAction == helmv2.ReleaseActionInstall {
		if install.Remediation != nil && (install.Strategy == nil || install.Strategy.Name == remediate) {
			return plan.Remediate
		}
		return ""
	}
	switch {
	case upgrade.Remediation == nil || upgrade.Strategy != nil && upgrade.Strategy.Name != remediate:
		return ""
	case upgrade.Remediation.Strategy != nil:
		return plan.Remediate
	}
	return plan.Rollback
}

// step makes one decision, checks what must hold of every one, and carries it out.
func step(t *testing.T, seed uint64, w *world) plan.Action {
	t.Helper()
	seen := w.observe()
	decision := plan.Decide(w.hr, seen)
	fail := func(why string) {
		t.Fatalf("seed %d: %s: %+v on %+v with %+v", seed, why, decision, seen.Latest, w.hr.Status)
	}
	switch action := decision.Action; {
	case (action == plan.Rollback || action == plan.Remediate) && (action != asked(w.hr) || w.hr.Status.Failures == 0 || w.latest.Content != w.desired):
		fail("it remediates unasked")
	case action == plan.Uninstall && w.hr.DeletionTimestamp.IsZero():
		fail("it uninstalls unasked")
	case action == plan.Unlock && w.now.Sub(w.latest.Modified) < w.hr.GetTimeout().Duration:
		fail("it unlocks too early")
	case action == plan.Settle && (w.latest.State != plan.Deployed || w.latest.Content != w.desired):
		fail("it settles on something else")
	case action == plan.Release && (w.latest.State == plan.Running || w.latest.State == plan.Locked):
		fail("it overlaps an operation")
	case (action == plan.Release || action == plan.Retry && w.latest.Operation.Releases()) && plan.Stalled(w.hr) && !w.force:
		fail("it tries again though it is stalled")
	}
	w.carryOut(decision)
	return decision.Action
}

// shaken returns a world that has been through random edits, forces and failures.
func shaken(t *testing.T, seed uint64) *world {
	t.Helper()
	w := newWorld(seed)
	for range w.random.IntN(60) {
		switch w.random.IntN(12) {
		case 0:
			w.edit()
		case 1:
			w.force = true
		case 2, 3:
			w.healthy = !w.healthy
		}
		step(t, seed, w)
	}
	return w
}

func reaches(t *testing.T, seed uint64, w *world, ends ...plan.Action) plan.Action {
	t.Helper()
	var actions []plan.Action
	for range 20 {
		action := step(t, seed, w)
		if actions = append(actions, action); slices.Contains(ends, action) {
			return action
		}
	}
	t.Fatalf("seed %d: %v does not reach %v", seed, actions, ends)
	return ""
}

func TestOnceTheClusterIsHealthyAReleaseSettlesOrHasStalled(t *testing.T) {
	for seed := range uint64(seeds) {
		w := shaken(t, seed)
		w.healthy = true
		end := reaches(t, seed, w, plan.Settle, plan.Stall)
		if again := step(t, seed, w); again != end {
			t.Fatalf("seed %d: after %s comes %s", seed, end, again)
		}
		w.edit()
		reaches(t, seed, w, plan.Settle)
	}
}

func TestADeletedReleaseIsAlwaysUninstalled(t *testing.T) {
	for seed := range uint64(seeds) {
		w := shaken(t, seed)
		w.healthy, w.force, w.hr.DeletionTimestamp = true, false, &metav1.Time{Time: w.now}
		if reaches(t, seed, w, plan.Forget); w.latest.State != plan.Absent {
			t.Fatalf("seed %d: %+v is left", seed, w.latest)
		}
	}
}

func TestWithoutARemediationAFailingReleaseIsRetriedForEverOnOneRevision(t *testing.T) {
	for seed := range uint64(seeds / 10) {
		w := shaken(t, seed)
		w.healthy = true
		reaches(t, seed, w, plan.Settle, plan.Stall)
		w.edit()
		w.hr.Spec, w.hr.Annotations = helmv2.HelmReleaseSpec{Install: &helmv2.Install{}, Upgrade: &helmv2.Upgrade{}}, nil
		w.healthy, w.desired.Values = false, "bad"
		reaches(t, seed, w, plan.Pause)
		for version, want := w.version, time.Minute; w.hr.Status.Failures < 80; want = min(2*want, 15*time.Minute) {
			before := w.now
			reaches(t, seed, w, plan.Pause)
			if pause := w.now.Sub(before); pause < want-time.Second || pause > want*11/10 || w.version != version {
				t.Fatalf("seed %d: failure %d paused for %s, want %s; revision %d became %d", seed, w.hr.Status.Failures, pause, want, version, w.version)
			}
		}
	}
}

func TestTestsThatFailAfterAForceAreRolledBackNoMoreOftenThanTheRetriesAllow(t *testing.T) {
	for retries := 1; retries <= 3; retries++ {
		w := newWorld(0)
		w.hr.Annotations = nil
		w.hr.Spec = helmv2.HelmReleaseSpec{
			Install: &helmv2.Install{}, Upgrade: &helmv2.Upgrade{Remediation: &helmv2.UpgradeRemediation{Retries: retries}}, Test: &helmv2.Test{Enable: true},
		}
		w.latest, w.healthy = plan.Revision{}, true
		reaches(t, 0, w, plan.Settle)
		w.force = true
		count := map[plan.Action]int{}
		for range 100 {
			w.healthy = w.latest.Operation != plan.OpTest
			count[step(t, 0, w)]++
		}
		if count[plan.Rollback] != retries+1 || count[plan.Pause] != retries || count[plan.Stall] == 0 {
			t.Errorf("%d retries: %v", retries, count)
		}
	}
}

func TestTheRetryTable(t *testing.T) {
	type spec = helmv2.Upgrade
	uninstall := new(helmv2.UninstallRemediationStrategy)
	const a, r, p, s = plan.Advance, plan.Release, plan.Pause, plan.Stall
	for name, c := range map[string]struct {
		upgrade spec
		want    []plan.Action
	}{
		"nothing":        {spec{}, []plan.Action{r, a, p, plan.Retry, a, p}},
		"no retries":     {spec{Remediation: &helmv2.UpgradeRemediation{}}, []plan.Action{r, a, s, s}},
		"named strategy": {spec{Strategy: &helmv2.UpgradeStrategy{Name: "RemediateOnFailure"}}, []plan.Action{r, a, s}},
		"one retry":      {spec{Remediation: &helmv2.UpgradeRemediation{Retries: 1}}, []plan.Action{r, a, plan.Rollback, a, p, r, a, plan.Rollback, a, s}},
		"keep the last":  {spec{Remediation: &helmv2.UpgradeRemediation{Retries: 1, RemediateLastFailure: new(false)}}, []plan.Action{r, a, plan.Rollback, a, p, r, a, s}},
		"uninstall":      {spec{Remediation: &helmv2.UpgradeRemediation{Retries: 1, Strategy: uninstall}}, []plan.Action{r, a, plan.Remediate, a, p, r}},
		"retry wins":     {spec{Strategy: &helmv2.UpgradeStrategy{Name: "RetryOnFailure"}, Remediation: &helmv2.UpgradeRemediation{Retries: 1}}, []plan.Action{r, a, p, plan.Retry}},
	} {
		w := newWorld(0)
		w.hr.Spec, w.hr.Annotations = helmv2.HelmReleaseSpec{Install: &helmv2.Install{}, Upgrade: &c.upgrade}, nil
		w.latest, w.version = plan.Revision{State: plan.Deployed, Content: plan.Inputs{Values: "old"}}, 1
		var got []plan.Action
		for range c.want {
			w.healthy = !w.latest.Operation.Releases()
			got = append(got, step(t, 0, w))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestEachActionIsHeldToItsOwnRetries(t *testing.T) {
	desired := plan.Inputs{Values: "wanted"}
	for name, c := range map[string]struct {
		spent  plan.Operation
		latest plan.Revision
	}{
		"records lost after a forced upgrade": {plan.OpUpgrade, plan.Revision{}},
		"changed after a forced install":      {plan.OpInstall, plan.Revision{State: plan.Deployed, Unlisted: true}},
		"failed after a forced install":       {plan.OpInstall, plan.Revision{State: plan.Failed, Operation: plan.OpUpgrade, Content: desired, Unlisted: true}},
	} {
		hr := &helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{
			Install: &helmv2.Install{Remediation: &helmv2.InstallRemediation{RemediateLastFailure: new(true)}}, Upgrade: &helmv2.Upgrade{Remediation: &helmv2.UpgradeRemediation{}},
		}}
		plan.CountFailure(hr, c.spent, true, plan.DefaultBackoff, time.Time{})
		plan.NoteSettled(hr)
		if got := plan.Decide(hr, plan.Observation{Desired: &desired, Latest: c.latest}); got.Action != plan.Release {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestARetryIntervalIsTheFirstPauseAndIsNeverCapped(t *testing.T) {
	for interval, want := range map[time.Duration][2]time.Duration{time.Second: {time.Second, 4 * time.Second}, time.Hour: {time.Hour, time.Hour}} {
		hr := &helmv2.HelmRelease{}
		hr.Spec.Install = &helmv2.Install{Strategy: &helmv2.InstallStrategy{Name: "RetryOnFailure", RetryInterval: &metav1.Duration{Duration: interval}}}
		hr.Status.LastAttemptedReleaseAction = helmv2.ReleaseActionInstall
		for i, failures := range []int64{1, 3} {
			hr.Status.Failures = failures
			if got := plan.DefaultBackoff.Pause(hr); got < want[i] || got > want[i]*11/10 {
				t.Errorf("from %s, failure %d pauses for %s, want %s", interval, failures, got, want[i])
			}
		}
	}
}
