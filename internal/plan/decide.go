package plan

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// Action is what to do next about a release.
type Action string

// Actions that write to the cluster.
const (
	// Release renders a new revision: an install or an upgrade.
	Release Action = "release"
	// Advance carries on with the running operation.
	Advance Action = "advance"
	// Retry takes the failed operation up again, on the same revision.
	Retry Action = "retry"
	// Finish completes a failed operation whose wait has been satisfied since.
	Finish Action = "finish"
	// Cancel ends an operation that the spec has overtaken, and replaces a hook that overran.
	Cancel Action = "cancel"
	// SkipHooks completes an uninstall whose post-delete hook has failed, as Helm does.
	SkipHooks Action = "skip hooks"
	// Unlock marks someone else's abandoned operation as failed.
	Unlock Action = "unlock"
	// Tidy closes older revisions that still claim to be current.
	Tidy Action = "tidy"
	// Test runs the chart's tests.
	Test Action = "test"
	// Rollback and Remediate (an uninstall) clear up after a failure, where the spec asks for it.
	Rollback  Action = "rollback"
	Remediate Action = "remediate"
	// Uninstall removes a release that was deleted or moved.
	Uninstall Action = "uninstall"
)

// Actions that only report.
const (
	// Settle means that the release is as the spec asks.
	Settle Action = "settle"
	// Forget means that nothing is left of a release that was deleted or moved.
	Forget Action = "forget"
	// Hold waits for the chart or the values.
	Hold Action = "hold"
	// WaitForLock waits for someone else's operation.
	WaitForLock Action = "wait for lock"
	// WaitForHook waits for a hook that outlived its attempt.
	WaitForHook Action = "wait for hook"
	// Pause waits for the time of the next attempt.
	Pause Action = "pause"
	// Stall means that nothing more will be tried.
	Stall Action = "stall"
)

// Reasons of the Stalled condition, as in Flux.
const (
	RetriesExceededReason       = "RetriesExceeded"
	MissingRollbackTargetReason = "MissingRollbackTarget"
)

// Decision is an action and its particulars.
type Decision struct {
	Action Action
	// Until is when a Pause or WaitForLock ends.
	Until time.Time
	// Reason is why a release stalls. It is empty if the status says so already.
	Reason string
}

// Decide chooses the next action for a release that is not suspended.
func Decide(hr *helmv2.HelmRelease, seen Observation) Decision {
	leaving := !hr.DeletionTimestamp.IsZero() || seen.Moved
	latest := seen.Latest
	switch {
	case latest.Ours && latest.Operation.Uninstalls() && latest.State != Absent:
		return decideUninstalling(hr, seen, leaving)
	case latest.State == Running && (leaving || overtaken(seen)):
		return Decision{Action: Cancel}
	case latest.State == Running:
		return Decision{Action: Advance}
	case latest.State == Locked:
		return decideLocked(hr, seen, leaving)
	case latest.HookOpen && (leaving || overtaken(seen)):
		return Decision{Action: Cancel}
	case leaving && latest.State == Absent:
		return Decision{Action: Forget}
	case leaving:
		return Decision{Action: Uninstall}
	case seen.Untidy:
		return Decision{Action: Tidy}
	case seen.Desired == nil:
		return Decision{Action: Hold}
	case seen.Force:
		return Decision{Action: Release}
	case inSync(seen) && testsDue(hr) && latest.Operation == OpRollback && hr.Status.Failures > 0:
		return decideAttempt(hr, seen) // The rollback has restored what has just failed, so its tests are another attempt.
	case inSync(seen) && testsDue(hr):
		return Decision{Action: Test}
	case inSync(seen) && !testsFailed(hr):
		return Decision{Action: Settle}
	}
	return decideAttempt(hr, seen)
}

// overtaken reports whether the spec no longer wants what the latest operation was begun for.
func overtaken(seen Observation) bool {
	return seen.Force || seen.Desired != nil && *seen.Desired != seen.Latest.For
}

func inSync(seen Observation) bool {
	return seen.Latest.State == Deployed && seen.Latest.Content.SameContent(*seen.Desired)
}

// decideUninstalling finishes an uninstall of ours. One that is no longer wanted is called off if it has deleted
// nothing, or if it would have to be taken up again to delete the rest.
func decideUninstalling(hr *helmv2.HelmRelease, seen Observation, leaving bool) Decision {
	latest := seen.Latest
	wanted := leaving || latest.Operation == OpUninstallRemediation && !overtaken(seen)
	switch {
	case !wanted && (latest.Harmless || Interrupted(latest)):
		return Decision{Action: Cancel}
	case latest.State == Running:
		return Decision{Action: Advance}
	case latest.Recovered:
		return Decision{Action: Finish}
	case latest.Emptied && (!latest.HookRunning || !wanted):
		return Decision{Action: SkipHooks}
	}
	if next, paused := NextRetry(hr); paused && seen.Now.Before(next) && !seen.Force && !seen.Unblocked && !editedSincePause(hr) {
		return Decision{Action: Pause, Until: next}
	}
	return Decision{Action: Retry}
}

// Interrupted reports whether an uninstall for a deletion or a move has stopped with objects still to delete.
func Interrupted(latest Revision) bool {
	return latest.Operation == OpUninstall && !latest.Emptied && (latest.State == Failed || latest.Unlisted)
}

// decideLocked leaves someone else's operation alone for as long as it may be alive.
func decideLocked(hr *helmv2.HelmRelease, seen Observation, leaving bool) Decision {
	latest := seen.Latest
	until := latest.Modified.Add(Timeout(hr, latest.Operation))
	switch {
	case latest.HookRunning:
		return Decision{Action: WaitForHook}
	case leaving && latest.Operation.Uninstalls():
		return Decision{Action: Uninstall}
	case !leaving && Stalled(hr) && !seen.Force:
		return Decision{Action: Stall}
	case seen.Now.Before(until):
		return Decision{Action: WaitForLock, Until: until}
	}
	return Decision{Action: Unlock}
}

// decideAttempt is the retry table: the release is not as the spec asks, and nothing is running.
func decideAttempt(hr *helmv2.HelmRelease, seen Observation) Decision {
	latest := seen.Latest
	unchanged := latest.State == Failed && latest.Content.SameContent(*seen.Desired)
	resumable := latest.State == Failed && latest.Ours && latest.Operation.Releases() && !overtaken(seen)
	remediate := remediationDue(hr, seen)
	next, paused := NextRetry(hr)
	switch {
	case Stalled(hr) && !remediate:
		return Decision{Action: Stall}
	case resumable && latest.Recovered && (!remediate || latest.HookOpen):
		return Decision{Action: Finish}
	case (unchanged || latest.Ours) && latest.HookRunning && (remediate || !resumable):
		return Decision{Action: WaitForHook}
	case latest.HookOpen && (remediate || !resumable):
		return Decision{Action: Cancel} // It must not start once another revision has come.
	case remediate:
		return decideRemediation(hr, seen)
	case exhausted(hr, seen):
		return Decision{Action: Stall, Reason: RetriesExceededReason}
	case paused && seen.Now.Before(next) && !seen.Unblocked:
		return Decision{Action: Pause, Until: next}
	case inSync(seen):
		return Decision{Action: Test}
	case resumable:
		return Decision{Action: Retry}
	}
	return Decision{Action: Release}
}

func decideRemediation(hr *helmv2.HelmRelease, seen Observation) Decision {
	switch {
	case hr.GetActiveRemediation().GetStrategy() == helmv2.UninstallRemediationStrategy:
		return Decision{Action: Remediate}
	case seen.RollbackTarget == 0:
		return Decision{Action: Stall, Reason: MissingRollbackTargetReason}
	}
	return Decision{Action: Rollback}
}
