package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// wording is how Flux reports an operation's outcome.
type wording struct {
	condition, succeeded, failed string
	// success and failure take the release and the chart; failure takes the cause too.
	success, failure string
}

var wordings = map[plan.Operation]wording{
	plan.OpInstall: {
		helmv2.ReleasedCondition, helmv2.InstallSucceededReason, helmv2.InstallFailedReason,
		"Helm install succeeded for release %s with chart %s", "Helm install failed for release %s with chart %s: %s",
	},
	plan.OpUpgrade: {
		helmv2.ReleasedCondition, helmv2.UpgradeSucceededReason, helmv2.UpgradeFailedReason,
		"Helm upgrade succeeded for release %s with chart %s", "Helm upgrade failed for release %s with chart %s: %s",
	},
	plan.OpTest: {
		helmv2.TestSuccessCondition, helmv2.TestSucceededReason, helmv2.TestFailedReason,
		"Helm test succeeded for release %s with chart %s", "Helm test failed for release %s with chart %s: %s",
	},
	plan.OpRollback: {
		helmv2.RemediatedCondition, helmv2.RollbackSucceededReason, helmv2.RollbackFailedReason,
		"Helm rollback succeeded for release %s with chart %s", "Helm rollback failed for release %s with chart %s: %s",
	},
	plan.OpUninstall: {
		helmv2.ReleasedCondition, helmv2.UninstallSucceededReason, helmv2.UninstallFailedReason,
		"Helm uninstall succeeded for release %s with chart %s", "Helm uninstall failed for release %s with chart %s: %s",
	},
	plan.OpUninstallRemediation: {
		helmv2.RemediatedCondition, helmv2.UninstallSucceededReason, helmv2.UninstallFailedReason,
		"Helm uninstall remediation for release %s with chart %s succeeded", "Helm uninstall remediation for release %s with chart %s failed: %s",
	},
}

// absorb brings the status up to date with what the records say has happened. Outcomes are counted
// here and nowhere else, so each is counted once, however a restart or a lost write falls.
func (p *pass) absorb(ctx context.Context) error {
	head, known := p.m.release.History().Latest(), p.hr.Status.History.Latest()
	inFlight := plan.InFlight(p.hr)
	if !p.m.release.Holds(head) {
		if inFlight && head == nil && known != nil && known.Status == common.StatusUninstalling.String() {
			known.Status = common.StatusUninstalled.String()
			p.reportSuccess(plan.Operation(known.Action))
		} else if inFlight {
			plan.CountNothing(p.hr)
		}
		return nil
	}
	at := head.Checkpoint
	ended := inFlight && !at.Running()
	if !ended && known != nil && known.Version == head.Version && known.Status == head.Status.String() {
		return nil
	}
	if known == nil && head.Status == common.StatusUninstalled {
		return nil
	}
	if claimed, err := p.claims(ctx, *head); !claimed {
		return err
	}
	rec, err := p.syncSnapshots(ctx)
	if err != nil || at.Running() {
		return err
	}
	if !at.Operation.Uninstalls() && at.Operation != plan.OpTest {
		if err := p.takeInventory(ctx, rec); err != nil {
			return err
		}
	}
	if ended {
		p.reportOutcome(at)
	}
	return nil
}

// claims reports whether a revision under this HelmRelease's name may enter its status. With no history there, it may
// be from an earlier HelmRelease of that name. If it were listed and were not what the spec names, it would be uninstalled as moved.
func (p *pass) claims(ctx context.Context, head record.Head) (bool, error) {
	if p.hr.Status.History.Latest() != nil || !p.hr.DeletionTimestamp.IsZero() {
		return true, nil
	}
	if at := head.Checkpoint; p.inputs.desired == nil || at.Operation.Uninstalls() || at.Content.ChartName != p.inputs.desired.ChartName {
		return false, nil
	}
	rec, err := p.m.release.Load(ctx, head)
	return err == nil && rec.Namespace == p.m.release.Namespace, err
}

func (p *pass) reportOutcome(at *record.Checkpoint) {
	if at.Operation.Releases() {
		p.hr.Status.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: at.Ended.Sub(at.Began)}
	}
	switch {
	case at.Failure == nil:
		p.reportSuccess(at.Operation)
	case at.Failure.Cancelled:
		plan.CountNothing(p.hr)
		p.unset(BlockedCondition)
		message := fmt.Sprintf("Helm %s of release %s was cancelled: %s", at.Operation, p.hr.Status.History.Latest().FullReleaseName(), at.Failure.Message)
		p.set(wordings[at.Operation].condition, metav1.ConditionFalse, meta.HealthCheckCanceledReason, message)
		p.notify(notice{kind: corev1.EventTypeNormal, reason: meta.HealthCheckCanceledReason, message: message, operation: at.Operation, result: "cancelled"})
	default:
		p.reportFailure(at.Operation, at.Failure, p.hr.Status.History.Latest(), at.Ended)
	}
}

func (p *pass) reportSuccess(op plan.Operation) {
	words, latest := wordings[op], p.hr.Status.History.Latest()
	message, status := fmt.Sprintf(words.success, latest.FullReleaseName(), latest.VersionedChartName()), metav1.ConditionTrue
	if op == plan.OpUninstall {
		status = metav1.ConditionFalse // The condition is Released.
	}
	p.set(words.condition, status, words.succeeded, message)
	p.notify(notice{kind: corev1.EventTypeNormal, reason: words.succeeded, message: message, about: latest, operation: op, result: "succeeded"})
	plan.CountSuccess(p.hr, op, p.Backoff, time.Now())
	if op.Uninstalls() {
		p.hr.Status.Inventory = nil
	}
	// After a remediation, Blocked still names what made the attempt fail.
	if words.condition != helmv2.RemediatedCondition {
		p.unset(BlockedCondition)
	}
	p.released = op.Releases() || p.released
}

// reportFailure counts a failed attempt. about has no version if the attempt wrote no record.
func (p *pass) reportFailure(op plan.Operation, failure *record.Failure, about *helmv2.Snapshot, at time.Time) {
	words, cause := wordings[op], p.describe(failure.Code, failure.Message)
	name := about.FullReleaseName()
	if op.Releases() {
		name = about.Namespace + "/" + about.Name
	}
	message := fmt.Sprintf(words.failure, name, about.VersionedChartName(), cause)
	p.set(words.condition, metav1.ConditionFalse, words.failed, message)
	p.notify(notice{kind: corev1.EventTypeWarning, reason: words.failed, message: message, about: about, operation: op, result: "failed"})
	p.setBlocked(failure.Code, failure.Verdict, cause)
	plan.CountFailure(p.hr, op, about.Version > 0, p.Backoff, at)
	p.m.blocker.target, p.requests.pass = failure.Blocker, false
	if failure.Blocker != nil && about.Version == 0 {
		p.storeBlocker(*failure.Blocker)
	}
	if failure.Verdict == readiness.Terminal && op.Releases() {
		p.set(meta.StalledCondition, metav1.ConditionTrue, string(failure.Code), cause)
	}
}

// secureOutcome writes a status that has just accounted for an outcome, before an action replaces
// the checkpoint that holds it. A restart in between would lose the count, and so grant another attempt.
func (p *pass) secureOutcome(ctx context.Context, next plan.Action) error {
	replaces := slices.Contains([]plan.Action{plan.Test, plan.Rollback, plan.Remediate, plan.Retry, plan.Finish, plan.SkipHooks}, next)
	if !replaces || plan.InFlight(p.hr) || !plan.InFlight(&helmv2.HelmRelease{Status: p.stored}) {
		return nil
	}
	return p.flush(ctx)
}
