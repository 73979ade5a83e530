package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

const (
	// unremarkable is how long a wait that is merely slow goes without comment.
	unremarkable = 10 * time.Second
	// The pauses before sending again what an obstacle refused.
	firstObstaclePause, longestObstaclePause = 50 * time.Millisecond, 30 * time.Second
)

// Wait is what an operation is waiting for.
type Wait struct {
	Step     record.Step
	Report   readiness.Report
	Deadline time.Time
	// Early means that the wait has only just begun, and nothing is known to be wrong.
	Early bool
	// Due is when to call again, if wake has not been called by then.
	Due time.Time
}

// purpose tells apart the waits of one step.
type purpose struct {
	what string
	hook int
}

var (
	forStep     = purpose{what: "step"}
	forObstacle = purpose{what: "obstacle"}
	forCleanup  = purpose{what: "cleanup"}
	forStranger = purpose{what: "someone else's hooks"}
)

func forHook(index int) purpose        { return purpose{"hook", index} }
func forHookRemoval(index int) purpose { return purpose{"hook removal", index} }

// waitKey identifies a wait. If any of it changes, so must the watch.
type waitKey struct {
	record  types.UID
	step    record.Step
	purpose purpose
	rules   rules
}

type rules struct {
	wait, jobs, legacy, noHooks bool
	checks                      *readiness.Checks
}

func (o Options) rules() rules {
	return rules{wait: o.Wait, jobs: o.WaitForJobs, legacy: o.LegacyWait, noHooks: o.NoHooks, checks: o.Checks}
}

// wait is all that a waiting release keeps in memory.
type wait struct {
	key     waitKey
	watch   *readiness.Watch
	targets []readiness.Target
	options readiness.Options
	// head is the resourceVersion of someone else's record that the targets were read from.
	head string
	// quietUntil ends the time in which the wait counts as early.
	quietUntil time.Time

	// obstacle is set if a request was refused for a reason that passes. It is sent again once its
	// blocker is met, but not before notBefore.
	obstacle  *readiness.Cause
	notBefore time.Time
	pause     time.Duration
}

func pending(verdict readiness.Verdict) bool {
	return verdict == readiness.Progressing || verdict == readiness.Blocked
}

// describe returns the wait as callers see it, or nil if it is over.
func (w *wait) describe(deadline time.Time) *Wait {
	waiting := &Wait{Step: w.key.step, Report: w.watch.Report(), Deadline: deadline, Due: deadline}
	if w.obstacle != nil {
		if waiting.Report.Verdict == readiness.Done {
			waiting.Due = w.notBefore
		}
		waiting.Report = readiness.Report{Verdict: w.obstacle.Verdict, Cause: w.obstacle}
	}
	if waiting.Report.Verdict != readiness.Progressing {
		w.quietUntil = time.Time{}
	}
	if waiting.Early = time.Now().Before(w.quietUntil); waiting.Early && w.quietUntil.Before(waiting.Due) {
		waiting.Due = w.quietUntil
	}
	if !pending(waiting.Report.Verdict) || !time.Now().Before(waiting.Due) || !time.Now().Before(deadline) {
		return nil
	}
	return waiting
}

// stillWaiting answers Advance without the record, if nothing has happened that needs it.
func (r *Release) stillWaiting(options Options) *Wait {
	head, w := r.History().Latest(), r.wait
	if w == nil || head == nil || !head.Checkpoint.Running() || head.Checkpoint.Failure != nil ||
		w.key != (waitKey{head.UID, head.Checkpoint.Step, w.key.purpose, options.rules()}) {
		return nil
	}
	return w.describe(head.Checkpoint.Since.Add(options.Timeout))
}

func (x *run) key(purpose purpose) waitKey {
	return waitKey{x.record.UID(), x.at.Step, purpose, x.options.rules()}
}

// watching reports whether the release's watch is the one for a purpose.
func (x *run) watching(purpose purpose) bool {
	return x.wait != nil && x.wait.key == x.key(purpose)
}

// startWatch replaces the release's watch.
func (r *Release) startWatch(key waitKey, targets []readiness.Target, options readiness.Options) {
	r.StopWatching()
	r.wait = &wait{key: key, watch: r.watch(targets, options), targets: targets, options: options, quietUntil: time.Now().Add(unremarkable)}
	for i := range targets {
		targets[i].Observed = nil
	}
}

// await looks at the release's watch. The watch outlives a failure, so that a late success is seen.
func (x *run) await(ctx context.Context) (*Wait, error) {
	if waiting := x.wait.describe(x.deadline()); waiting != nil {
		return waiting, nil
	}
	report := x.wait.watch.Report()
	if pending(report.Verdict) && time.Now().Before(x.deadline()) {
		return &Wait{Step: x.at.Step, Report: report, Deadline: x.deadline(), Due: x.deadline(), Early: true}, nil
	}
	if pending(report.Verdict) {
		// The watch may lag, or have only just begun after a restart, and a timeout can cause a rollback.
		if report = x.inspect(ctx); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	switch {
	case report.Verdict == readiness.Done:
		x.StopWatching()
		return nil, nil
	case pending(report.Verdict):
		return nil, x.timedOut(report.Cause)
	}
	failure := asFailure(report.Cause)
	if image := report.Cause.Image; image != "" && !x.renders(image) {
		failure.Verdict = readiness.Blocked // An admission policy rewrote it, and may be corrected.
	}
	return nil, failure
}

// renders reports whether the revision's manifest or one of its hooks holds a text.
func (x *run) renders(text string) bool {
	return strings.Contains(x.record.Manifest, text) ||
		slices.ContainsFunc(x.record.Hooks, func(hook *releasev1.Hook) bool { return strings.Contains(hook.Manifest, text) })
}

// inspect reads afresh those of the watch's targets that are not done.
func (r *Release) inspect(ctx context.Context) readiness.Report {
	var open []readiness.Target
	watched := r.wait.watch.Report()
	for i, object := range watched.Objects {
		target := r.wait.targets[i]
		if object.Verdict == readiness.Done {
			continue
		}
		if object.Cause.Code == readiness.CodeObjectMissing {
			target.Observed = nil // The watch knows that no TTL removed it.
		}
		open = append(open, target)
	}
	report := r.Client.Observer.Inspect(ctx, open, r.wait.options)
	if report.Verdict == readiness.Progressing && watched.Verdict == readiness.Blocked {
		// Only a watch can know some causes, such as a probe that has failed for long.
		report.Verdict, report.Cause = watched.Verdict, watched.Cause
	}
	return report
}

func (x *run) timedOut(cause *readiness.Cause) *record.Failure {
	return &record.Failure{
		Code: cause.Code, Verdict: cause.Verdict, Blocker: cause.Blocker,
		Message: fmt.Sprintf("timed out after %s: %s", x.options.Timeout, cause),
	}
}

// passes reports whether a refusal is expected to end by itself, so that the attempt should wait.
func passes(cause *readiness.Cause) bool {
	return cause.Code == readiness.CodeWebhookUnavailable || cause.Code == readiness.CodeAPIUnavailable ||
		cause.Code == readiness.CodeKindNotServed || cause.Code == readiness.CodeDeleting
}

// obstructed waits for a refusal to pass. The pauses grow, since its blocker can be met while it lasts.
func (x *run) obstructed(cause *readiness.Cause) (*Wait, error) {
	if !time.Now().Before(x.deadline()) {
		return nil, x.timedOut(cause)
	}
	pause := firstObstaclePause
	if x.watching(forObstacle) {
		pause = min(2*x.wait.pause, longestObstaclePause)
	}
	var targets []readiness.Target
	if cause.Blocker != nil {
		targets = append(targets, *cause.Blocker)
	}
	x.startWatch(x.key(forObstacle), targets, readiness.Options{})
	x.wait.obstacle, x.wait.pause, x.wait.notBefore = cause, pause, time.Now().Add(pause)
	if waiting := x.wait.describe(x.deadline()); waiting != nil {
		return waiting, nil
	}
	return &Wait{Step: x.at.Step, Report: readiness.Report{Verdict: cause.Verdict, Cause: cause}, Deadline: x.deadline(), Due: time.Now()}, nil
}
