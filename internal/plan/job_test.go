package plan_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/headwaycd/headway/internal/plan"
)

var (
	jobStart            = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	jobInputs, jobOther = plan.Inputs{Values: "same"}, plan.Inputs{Values: "other"}
)

func TestAJobGetsHoldOfARelease(t *testing.T) {
	left := func(state plan.State, op plan.Operation, inputs plan.Inputs) plan.Revision {
		return plan.Revision{State: state, Operation: op, For: inputs, Ours: true, Modified: jobStart}
	}
	dated := func(revision plan.Revision, offset time.Duration) plan.Revision {
		revision.Modified = jobStart.Add(offset)
		return revision
	}
	running, helms := left(plan.Running, plan.OpInstall, jobInputs), plan.Revision{State: plan.Locked, Operation: plan.OpUpgrade, Modified: jobStart}
	harmless := left(plan.Failed, plan.OpUninstallRemediation, plan.Inputs{})
	harmless.Harmless = true
	emptied := left(plan.Failed, plan.OpUninstall, plan.Inputs{})
	emptied.Emptied = true
	for name, c := range map[string]struct {
		latest plan.Revision
		waited time.Duration
		want   plan.Action
	}{
		"nothing there":                         {plan.Revision{}, 0, plan.Release},
		"deployed with the same inputs":         {left(plan.Deployed, plan.OpUpgrade, jobInputs), 0, plan.Release},
		"a fresh heartbeat":                     {running, plan.Lease - time.Second, plan.WaitForLock},
		"an expired heartbeat":                  {running, plan.Lease, plan.Finish},
		"a clock that is behind gets to beat":   {dated(running, -time.Hour), plan.Beat, plan.WaitForLock},
		"an old heartbeat costs a short wait":   {dated(running, -time.Hour), 2 * plan.Beat, plan.Finish},
		"a clock that is ahead holds no lease":  {dated(running, time.Hour), plan.Lease, plan.Finish},
		"a dead job with other inputs":          {left(plan.Running, plan.OpUpgrade, jobOther), plan.Lease, plan.Cancel},
		"a dead job's rollback":                 {left(plan.Running, plan.OpRollback, jobInputs), plan.Lease, plan.Cancel},
		"failed with the same inputs":           {left(plan.Failed, plan.OpUpgrade, jobInputs), 0, plan.Retry},
		"failed with other inputs":              {left(plan.Failed, plan.OpUpgrade, jobOther), 0, plan.Release},
		"an uninstall that was broken off":      {left(plan.Failed, plan.OpUninstall, plan.Inputs{}), 0, plan.Cancel},
		"a clearing up that has deleted":        {left(plan.Failed, plan.OpUninstallRemediation, plan.Inputs{}), 0, plan.Retry},
		"an uninstall that has only hooks left": {emptied, 0, plan.SkipHooks},
		"a clearing up that has not":            {harmless, 0, plan.Cancel},
		"helm's, within the timeout":            {helms, 59 * time.Second, plan.WaitForLock},
		"helm's, after the timeout":             {helms, time.Minute, plan.Unlock},
		"helm's, long abandoned":                {dated(helms, -time.Hour), 0, plan.Unlock},
	} {
		job := plan.Job{Operation: plan.OpUpgrade, For: jobInputs, Timeout: time.Minute}
		if got := plan.DecideJob(job, plan.JobObservation{Since: jobStart, Now: jobStart.Add(c.waited), Latest: c.latest}); got.Action != c.want {
			t.Errorf("%s: %s, want %s", name, got.Action, c.want)
		}
	}
}

func TestAJobNeverActsOverARunningHookOrALiveWriterAndNeverWaitsForEver(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	coin := func() bool { return random.IntN(2) == 0 }
	span := func() time.Duration { return time.Duration(random.IntN(120)) * time.Second }
	operations := []plan.Operation{plan.OpUpgrade, plan.OpRollback, plan.OpUninstall, plan.OpInstall}
	for range 20000 {
		job := plan.Job{Operation: operations[random.IntN(3)], For: jobInputs, Timeout: span() + time.Second}
		latest := plan.Revision{
			State: []plan.State{plan.Running, plan.Locked, plan.Failed}[random.IntN(3)], Operation: operations[random.IntN(4)],
			For: []plan.Inputs{jobInputs, jobOther}[random.IntN(2)], Modified: jobStart.Add(span() - time.Minute), HookRunning: coin(), Harmless: coin(),
		}
		latest.Ours = latest.State == plan.Running || latest.State == plan.Failed && coin()
		latest.HookOpen = latest.Ours && (latest.HookRunning || coin())
		seen := plan.JobObservation{Since: jobStart, Now: jobStart.Add(span()), Latest: latest, Changed: random.IntN(8) == 0}
		switch got := plan.DecideJob(job, seen); {
		case seen.Changed && got.Action != plan.Refuse,
			latest.Operation == plan.OpUninstall && !job.Operation.Uninstalls() && (got.Action == plan.Retry || got.Action == plan.Finish),
			latest.HookRunning && (got.Action == plan.Release || got.Action == plan.Cancel || got.Action == plan.Unlock),
			!got.Until.IsZero() && (!got.Until.After(seen.Now) || got.Until.After(jobStart.Add(max(job.Timeout, plan.Lease)))):
			t.Fatalf("%+v decides %+v on %+v", job, got, seen)
		}
	}
}
