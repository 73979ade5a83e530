package plan

import (
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// Timeout returns the budget of each single wait in an operation.
func Timeout(hr *helmv2.HelmRelease, op Operation) time.Duration {
	timeout := hr.GetTimeout()
	switch op {
	case OpInstall:
		timeout = hr.GetInstall().GetTimeout(timeout)
	case OpUpgrade:
		timeout = hr.GetUpgrade().GetTimeout(timeout)
	case OpRollback:
		timeout = hr.GetRollback().GetTimeout(timeout)
	case OpTest:
		timeout = hr.GetTest().GetTimeout(timeout)
	case OpUninstall, OpUninstallRemediation:
		timeout = hr.GetUninstall().GetTimeout(timeout)
	}
	return timeout.Duration
}

// Stalled reports whether the status says that nothing more will be tried.
func Stalled(hr *helmv2.HelmRelease) bool {
	return apimeta.IsStatusConditionTrue(hr.Status.Conditions, meta.StalledCondition)
}

// strategy is what the spec says about failures of the action that was last attempted.
type strategy struct {
	// remediates means that failures are counted against retries, and remediated, as Flux does.
	remediates bool
	// interval is the first pause, if the spec sets it.
	interval time.Duration
}

func activeStrategy(hr *helmv2.HelmRelease) strategy {
	var named helmv2.InstallStrategy
	var hasRemediation bool
	switch install, upgrade := hr.GetInstall(), hr.GetUpgrade(); hr.Status.LastAttemptedReleaseAction {
	case helmv2.ReleaseActionInstall:
		hasRemediation = install.Remediation != nil
		if install.Strategy != nil {
			named = *install.Strategy
		}
	case helmv2.ReleaseActionUpgrade:
		hasRemediation = upgrade.Remediation != nil
		if upgrade.Strategy != nil {
			named = helmv2.InstallStrategy(*upgrade.Strategy)
		}
	default:
	}
	switch {
	case named.Name != string(helmv2.ActionStrategyRetryOnFailure):
		return strategy{remediates: hasRemediation || named.Name != ""}
	case named.RetryInterval != nil:
		return strategy{interval: named.RetryInterval.Duration}
	}
	return strategy{}
}

func singleAttempt(hr *helmv2.HelmRelease) bool {
	return hr.Annotations[v1alpha1.RetryAnnotation] == v1alpha1.RetryNever
}

// remediationDue reports whether the spec asks to undo the latest revision, which failed for the
// inputs that the spec still has. Counters outlive a success, so they say nothing of an unlisted revision.
func remediationDue(hr *helmv2.HelmRelease, seen Observation) bool {
	latest := seen.Latest
	if !activeStrategy(hr).remediates || !latest.Content.SameContent(*seen.Desired) || latest.Unlisted || gaveUp(hr) {
		return false
	}
	failed := latest.State == Failed && latest.Operation.Releases() || latest.State == Deployed && testsFailed(hr)
	remediation := hr.GetActiveRemediation()
	return failed && remediation.GetFailureCount(hr) > 0 &&
		(!remediation.RetriesExhausted(hr) || remediation.MustRemediateLastFailure())
}

// gaveUp reports a stall that came after remediation was considered. A terminal cause stalls a
// release at once, and leaves the remediation still to be done.
func gaveUp(hr *helmv2.HelmRelease) bool {
	stalled := apimeta.FindStatusCondition(hr.Status.Conditions, meta.StalledCondition)
	return stalled != nil && (stalled.Reason == RetriesExceededReason || stalled.Reason == MissingRollbackTargetReason)
}

// exhausted reports whether the spec allows no further attempt. As in Flux, an install and an
// upgrade have a budget each, whichever was attempted last.
func exhausted(hr *helmv2.HelmRelease, seen Observation) bool {
	switch latest := seen.Latest; {
	case singleAttempt(hr) && hr.Status.Failures > 0:
		return true
	case !activeStrategy(hr).remediates:
		return false
	case latest.State == Absent:
		return hr.GetInstall().GetRemediation().RetriesExhausted(hr)
	case latest.Unlisted, latest.State == Deployed && !inSync(seen):
		return hr.GetUpgrade().GetRemediation().RetriesExhausted(hr)
	}
	return hr.GetActiveRemediation().RetriesExhausted(hr)
}

// IgnoresTestFailures reports whether failed tests leave a revision good.
func IgnoresTestFailures(hr *helmv2.HelmRelease) bool {
	ignore := hr.GetTest().IgnoreFailures
	if remediation := hr.GetActiveRemediation(); remediation != nil {
		return remediation.MustIgnoreTestFailures(ignore)
	}
	return ignore
}

// SelectsTest applies test filters, in which exclusion beats inclusion.
func SelectsTest(filters []helmv2.Filter, name string) bool {
	if slices.Contains(filters, helmv2.Filter{Name: name, Exclude: true}) {
		return false
	}
	return slices.Contains(filters, helmv2.Filter{Name: name}) || !slices.ContainsFunc(filters, func(f helmv2.Filter) bool { return !f.Exclude })
}

// testsDue reports whether the latest revision awaits its tests. Flux lists those that a filter left
// out with no phase, which Snapshot.HasBeenTested takes for a run that was cut short.
func testsDue(hr *helmv2.HelmRelease) bool {
	latest := hr.Status.History.Latest()
	if !hr.GetTest().Enable || latest.HasBeenTested() {
		return false
	}
	for name, test := range latest.GetTestHooks() {
		if (test == nil || test.Phase != "Succeeded") && SelectsTest(hr.GetTest().GetFilters(), name) {
			return true
		}
	}
	return len(latest.GetTestHooks()) == 0
}

func testsFailed(hr *helmv2.HelmRelease) bool {
	return hr.GetTest().Enable && !IgnoresTestFailures(hr) && hr.Status.History.Latest().HasTestInPhase("Failed")
}
