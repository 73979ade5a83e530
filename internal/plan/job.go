package plan

import "time"

// A job is one run of upgrade, rollback or uninstall from the command line. It shows that it is
// alive by writing its checkpoint once in each Beat, and is taken for dead after a Lease without.
const (
	Beat  = 2 * time.Second
	Lease = 15 * time.Second
)

// Refuse ends a job that has found someone else at work on the release.
const Refuse Action = "refuse"

// Job is what a job was asked to do.
type Job struct {
	// Operation is OpUpgrade, which may turn out to be an install, OpRollback, or an uninstall.
	Operation Operation
	For       Inputs
	Timeout   time.Duration
}

// JobObservation is what a job sees before it holds the release.
type JobObservation struct {
	// Since is when the job first looked.
	Since, Now time.Time
	// Latest counts as Ours if any job wrote its checkpoint.
	Latest Revision
	// Changed means that someone else has written to the history since the job first looked.
	Changed bool
	// Outdated means that a failed revision would not be rendered the same again.
	Outdated bool
}

// DecideJob chooses how a job comes to hold a release. Release begins the job's own operation;
// Finish and Retry take up what an earlier job left running or failed.
func DecideJob(job Job, seen JobObservation) Decision {
	latest, patience := seen.Latest, seen.Since.Add(job.Timeout)
	same := latest.Ours && sameJob(job, latest)
	// A first install that was being cleared away starts afresh, and so does a release of which nothing is left.
	// Any other uninstall is called off, and deletes no more.
	emptied := latest.Ours && latest.Emptied && job.Operation.Releases()
	clearing := latest.Ours && latest.Operation == OpUninstallRemediation && !latest.Harmless && job.Operation.Releases()
	resume := same && !seen.Outdated || clearing || emptied
	switch expiry := leaseExpiry(seen); {
	case seen.Changed:
		return Decision{Action: Refuse}
	case latest.State == Absent, latest.State == Deployed:
		return Decision{Action: Release}
	case latest.State == Running && seen.Now.Before(expiry):
		return Decision{Action: WaitForLock, Until: expiry}
	case latest.State == Running && resume:
		return Decision{Action: Finish}
	case emptied && !latest.HookRunning:
		return Decision{Action: SkipHooks}
	case resume:
		return Decision{Action: Retry}
	case latest.HookRunning && seen.Now.Before(patience):
		return Decision{Action: WaitForHook, Until: patience}
	case latest.HookRunning:
		return Decision{Action: Refuse}
	case latest.State == Running, latest.HookOpen, latest.Ours && latest.Operation.Uninstalls():
		return Decision{Action: Cancel}
	case latest.State != Locked, latest.Operation.Uninstalls() && job.Operation.Uninstalls():
		return Decision{Action: Release}
	}
	if until := earliest(latest.Modified.Add(job.Timeout), patience); seen.Now.Before(until) {
		return Decision{Action: WaitForLock, Until: until}
	}
	return Decision{Action: Unlock}
}

func sameJob(job Job, latest Revision) bool {
	if job.Operation.Uninstalls() {
		return latest.Operation.Uninstalls()
	}
	return job.For == latest.For && (job.Operation == latest.Operation || job.Operation.Releases() && latest.Operation.Releases())
}

// leaseExpiry returns when a silent holder counts as dead. Its clock may differ from ours, so
// however old its heartbeat looks it is given time to beat again, and however new, no more than a Lease.
func leaseExpiry(seen JobObservation) time.Time {
	expiry := earliest(seen.Latest.Modified, seen.Since).Add(Lease)
	if listened := seen.Since.Add(2 * Beat); expiry.Before(listened) {
		return listened
	}
	return expiry
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Undo returns the operation by which --rollback-on-failure clears up after a failed one, or none.
// fresh means that the release had no earlier attempt whose objects may be in use, and target is
// the revision to roll back to, or zero.
func Undo(failed Operation, fresh bool, target int) Operation {
	switch {
	case target > 0:
		return OpRollback
	case failed == OpInstall && fresh:
		return OpUninstallRemediation
	}
	return ""
}
