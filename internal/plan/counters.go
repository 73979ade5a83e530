package plan

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Flux's CRD prunes new status fields, so the Reconciling condition's message carries facts across restarts:
// that an operation's outcome is still to be counted, when the next attempt is, and what would bring it forward.
const (
	runningPrefix = "Running '"
	pausedPrefix  = "Next attempt at "
	blockerInfix  = ", or as soon as "
)

// Backoff is the schedule of pauses between attempts.
type Backoff struct {
	Base, Cap time.Duration
}

// DefaultBackoff is the schedule unless flags change it.
var DefaultBackoff = Backoff{Base: 30 * time.Second, Cap: 15 * time.Minute}

// Pause returns the pause after the release's latest failure: the base, doubled for each failure
// before it, up to the cap, plus at most 10% of jitter that is the same each time it is computed.
func (b Backoff) Pause(hr *helmv2.HelmRelease) time.Duration {
	pause, limit := b.Base, b.Cap
	if interval := activeStrategy(hr).interval; interval > 0 {
		pause, limit = interval, max(limit, interval)
	}
	for n := int64(1); n < hr.Status.Failures && pause < limit; n++ {
		pause *= 2
	}
	pause = min(pause, limit)
	seed := fnv.New32a()
	_, _ = fmt.Fprint(seed, hr.Status.Failures, hr.UID)
	return pause + pause/1000*time.Duration(seed.Sum32()%100)
}

// MarkRunning records that an operation is under way, and returns the condition's message.
func MarkRunning(hr *helmv2.HelmRelease, op Operation) string {
	message := fmt.Sprintf("%s%s' action with timeout of %s", runningPrefix, op, Timeout(hr, op))
	setReconciling(hr, meta.ProgressingReason, message)
	if op.Releases() {
		hr.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(op)
		apimeta.RemoveStatusCondition(&hr.Status.Conditions, meta.StalledCondition)
	}
	return message
}

// InFlight reports whether the status has yet to account for the outcome of an operation.
func InFlight(hr *helmv2.HelmRelease) bool {
	return strings.HasPrefix(reconciling(hr), runningPrefix)
}

// CountSuccess accounts for an operation that succeeded. After a remediation the pause begins.
func CountSuccess(hr *helmv2.HelmRelease, op Operation, backoff Backoff, now time.Time) {
	if op == OpRollback || op == OpUninstallRemediation {
		schedule(hr, backoff, now)
		return
	}
	CountNothing(hr)
}

// CountNothing accounts for an operation that neither succeeded nor failed.
func CountNothing(hr *helmv2.HelmRelease) {
	apimeta.RemoveStatusCondition(&hr.Status.Conditions, meta.ReconcilingCondition)
}

// CountFailure accounts for a failed attempt, and sets the time of the next. Only attempts that
// wrote a record use up the retries of a remediation.
func CountFailure(hr *helmv2.HelmRelease, op Operation, recorded bool, backoff Backoff, now time.Time) {
	hr.Status.Failures++
	if op.Releases() {
		hr.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(op)
	}
	counts := op.Releases() || op == OpTest && !IgnoresTestFailures(hr)
	if remediation := hr.GetActiveRemediation(); recorded && counts && remediation != nil {
		remediation.IncrementFailureCount(hr)
	}
	schedule(hr, backoff, now)
}

// NextRetry returns the time of the release's next attempt, if it is pausing before one.
func NextRetry(hr *helmv2.HelmRelease) (time.Time, bool) {
	text, paused := strings.CutPrefix(reconciling(hr), pausedPrefix)
	text, _, _ = strings.Cut(text, blockerInfix)
	next, err := time.Parse(time.RFC3339Nano, text)
	return next, paused && err == nil
}

// editedSincePause reports whether the present pause began under an earlier spec.
func editedSincePause(hr *helmv2.HelmRelease) bool {
	return apimeta.FindStatusCondition(hr.Status.Conditions, meta.ReconcilingCondition).ObservedGeneration != hr.Generation
}

// NoteBlocker adds, to the pause that a failure has just begun, what would end it early.
func NoteBlocker(hr *helmv2.HelmRelease, blocker string) {
	setReconciling(hr, meta.ProgressingWithRetryReason, reconciling(hr)+blockerInfix+blocker)
}

// Blocker returns what NoteBlocker has added to the present pause, if anything.
func Blocker(hr *helmv2.HelmRelease) string {
	_, blocker, _ := strings.Cut(reconciling(hr), blockerInfix)
	return blocker
}

// NoteInputs records the inputs as the last attempted. If they or the generation are new, or a
// reset was requested, the release starts over: no failures, no pause and no stall. It reports whether it did.
func NoteInputs(hr *helmv2.HelmRelease, desired Inputs, reset bool) bool {
	status := &hr.Status
	changed := reset || status.LastAttemptedGeneration != hr.Generation || status.LastAttemptedRevision != desired.ChartVersion ||
		status.LastAttemptedConfigDigest != desired.Values
	if changed {
		StartOver(hr)
	}
	status.LastAttemptedGeneration = hr.Generation
	status.LastAttemptedRevision = desired.ChartVersion
	status.LastAttemptedConfigDigest = desired.Values
	return changed
}

// StartOver zeroes the counters, and ends a pause or a stall.
func StartOver(hr *helmv2.HelmRelease) {
	hr.Status.ClearFailures()
	apimeta.RemoveStatusCondition(&hr.Status.Conditions, meta.StalledCondition)
	if !InFlight(hr) {
		CountNothing(hr)
	}
}

// NoteSettled accounts for a release that is as its spec asks. As in Flux, a spec with a
// remediation keeps its counters until its inputs change.
func NoteSettled(hr *helmv2.HelmRelease) {
	if !activeStrategy(hr).remediates || singleAttempt(hr) {
		hr.Status.ClearFailures()
	}
	apimeta.RemoveStatusCondition(&hr.Status.Conditions, meta.StalledCondition)
	CountNothing(hr)
	hr.Status.History.Truncate(IgnoresTestFailures(hr))
}

func schedule(hr *helmv2.HelmRelease, backoff Backoff, now time.Time) {
	pause := backoff.Pause(hr)
	precision := time.Second
	if pause < DefaultBackoff.Base {
		precision = time.Millisecond
	}
	setReconciling(hr, meta.ProgressingWithRetryReason, pausedPrefix+now.Add(pause).Truncate(precision).UTC().Format(time.RFC3339Nano))
}

func reconciling(hr *helmv2.HelmRelease) string {
	if condition := apimeta.FindStatusCondition(hr.Status.Conditions, meta.ReconcilingCondition); condition != nil {
		return condition.Message
	}
	return ""
}

func setReconciling(hr *helmv2.HelmRelease, reason, message string) {
	apimeta.SetStatusCondition(&hr.Status.Conditions, metav1.Condition{
		Type: meta.ReconcilingCondition, Status: metav1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: hr.Generation,
	})
}
