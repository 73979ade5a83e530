package inquiry

import (
	"cmp"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// Verdict is a subject's state in a word.
type Verdict string

// The verdicts, as the controller's metrics spell them.
const (
	Ready       Verdict = "ready"
	Progressing Verdict = "progressing"
	Blocked     Verdict = "blocked"
	Failed      Verdict = "failed"
	Terminal    Verdict = "terminal"
	Suspended   Verdict = "suspended"
	Uninstalled Verdict = "uninstalled"
)

var objectVerdicts = map[Verdict]readiness.Verdict{
	Ready: readiness.Done, Progressing: readiness.Progressing, Blocked: readiness.Blocked, Failed: readiness.Failed, Terminal: readiness.Terminal,
}

// OfObject returns the verdict that an object in the same state has, or none.
func (v Verdict) OfObject() readiness.Verdict { return objectVerdicts[v] }

// VerdictOf is the reverse of OfObject.
func VerdictOf(object readiness.Verdict) Verdict {
	for verdict, same := range objectVerdicts {
		if same == object {
			return verdict
		}
	}
	return Progressing
}

// Summary is where a subject stands, by its status alone.
type Summary struct {
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace,omitempty"`
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	// Cause is a cause code, or else the reason of the Ready condition.
	Cause   string `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
	// Chain leads down to the root cause, if one is known.
	Chain string `json:"chain,omitempty"`
	// Attempts counts those at the current spec that have failed or are under way.
	Attempts  int64     `json:"attempts,omitempty"`
	NextRetry time.Time `json:"nextRetry,omitzero"`
	Chart     string    `json:"chart,omitempty"`
	Version   string    `json:"version,omitempty"`
	Revision  int       `json:"revision,omitempty"`
	Created   time.Time `json:"created,omitzero"`
}

// UnseenMessage describes a subject whose status is older than its spec.
const UnseenMessage = "no controller has acted on the latest change yet"

// Summary says where the subject stands.
func (s *Subject) Summary() Summary {
	var summary Summary
	switch {
	case s.App != nil:
		summary = summarizeApplication(s.App)
		if s.HR != nil && s.HR.Spec.Suspend {
			summary.Verdict, summary.Cause = Suspended, ""
		}
	case s.HR != nil:
		summary = summarizeRelease(s.HR)
	default:
		summary = SummarizeRecord(*s.History.Latest())
		summary.Created = s.History[0].Modified
	}
	summary.Kind, summary.Namespace, summary.Name = s.Ref.Kind, s.Ref.Namespace, s.Ref.Name
	return summary
}

func summarizeRelease(hr *helmv2.HelmRelease) Summary {
	standing, status := release.StandingOf(hr), &hr.Status
	summary := Summary{Verdict: Verdict(standing.Verdict), Cause: standing.Cause, Created: hr.CreationTimestamp.UTC()}
	if latest := status.History.Latest(); latest != nil {
		summary.Chart, summary.Version, summary.Revision = latest.ChartName, latest.ChartVersion, latest.Version
	}
	ready := apimeta.FindStatusCondition(status.Conditions, meta.ReadyCondition)
	if ready == nil || max(ready.ObservedGeneration, status.ObservedGeneration) != hr.Generation {
		if summary.Verdict != Suspended {
			summary.Verdict, summary.Cause, summary.Message = Progressing, "", UnseenMessage
		}
		return summary
	}
	summary.Message = ready.Message
	if summary.Verdict == Ready && !hr.DeletionTimestamp.IsZero() {
		summary.Verdict = Progressing
	}
	if summary.Verdict == Ready || summary.Verdict == Suspended {
		return summary
	}
	if blocked := apimeta.FindStatusCondition(status.Conditions, v1alpha1.BlockedCondition); blocked != nil {
		summary.Chain = blocked.Message
	}
	if summary.Attempts = status.Failures; plan.InFlight(hr) && ready.Status != metav1.ConditionFalse {
		summary.Attempts++
	}
	if next, paused := plan.NextRetry(hr); paused {
		summary.NextRetry = next
	}
	if ready.Status == metav1.ConditionFalse {
		summary.Cause = cmp.Or(summary.Cause, ready.Reason)
		// Flux has no Blocked condition, and does not say when it tries again.
		if summary.Verdict == Progressing && ready.Reason != helmv2.DependencyNotReadyReason && !plan.InFlight(hr) {
			summary.Verdict = failedOrBlocked(status.Conditions)
		}
	}
	return summary
}

func failedOrBlocked(conditions []metav1.Condition) Verdict {
	if apimeta.IsStatusConditionFalse(conditions, helmv2.ReleasedCondition) || apimeta.IsStatusConditionFalse(conditions, helmv2.TestSuccessCondition) {
		return Failed
	}
	return Blocked
}

func summarizeApplication(app *v1alpha1.Application) Summary {
	status := &app.Status
	summary := Summary{Verdict: Progressing, Message: UnseenMessage, Version: status.Version, Created: app.CreationTimestamp.UTC()}
	ready := apimeta.FindStatusCondition(status.Conditions, meta.ReadyCondition)
	if ready == nil || status.ObservedGeneration != app.Generation {
		return summary
	}
	summary.Message, summary.Attempts = ready.Message, status.Failures
	blocked := apimeta.FindStatusCondition(status.Conditions, v1alpha1.BlockedCondition)
	if blocked != nil {
		summary.Cause, summary.Chain = blocked.Reason, blocked.Message
	} else if ready.Status == metav1.ConditionFalse {
		summary.Cause = ready.Reason
	}
	switch {
	case ready.Status == metav1.ConditionTrue:
		summary.Verdict, summary.Cause, summary.Chain, summary.Attempts = Ready, "", "", 0
	case ready.Reason == v1alpha1.ReasonSuspended:
		summary.Verdict, summary.Cause = Suspended, ""
	case apimeta.IsStatusConditionTrue(status.Conditions, meta.StalledCondition):
		summary.Verdict = Terminal
	case status.NextRetryTime != nil:
		summary.Verdict, summary.NextRetry = Failed, status.NextRetryTime.UTC()
	case blocked != nil, summary.Cause != "" && ready.Reason != v1alpha1.ReasonUninstalling && ready.Reason != helmv2.DependencyNotReadyReason:
		summary.Verdict = Blocked
	}
	if ready.Status == metav1.ConditionUnknown {
		summary.Attempts++
	}
	return summary
}

// SummarizeRecord says where a revision stands, by its metadata alone.
func SummarizeRecord(head record.Head) Summary {
	summary := Summary{Kind: HelmKind, Verdict: Progressing, Revision: head.Version, Message: fmt.Sprintf("revision %d is %s", head.Version, head.Status)}
	at := head.Checkpoint
	if at != nil {
		summary.Chart, summary.Version = at.Content.ChartName, at.Content.ChartVersion
	}
	switch {
	case at != nil && at.Failure != nil:
		summary.Verdict, summary.Cause, summary.Message = Failed, string(at.Failure.Code), at.Failure.Message
		if at.Failure.Verdict == readiness.Terminal {
			summary.Verdict = Terminal
		}
	case at.Running() && !at.Heartbeat.IsZero() && time.Since(at.Heartbeat) > plan.Lease:
		summary.Verdict, summary.Cause = Failed, string(readiness.CodeReleaseLocked)
		summary.Message += ", and the run that held it has stopped; the same command resumes it"
	case at.Running(), head.Status.IsPending(), head.Status == common.StatusUninstalling:
	case head.Status == common.StatusDeployed:
		summary.Verdict = Ready
	case head.Status == common.StatusUninstalled:
		summary.Verdict = Uninstalled
	default:
		summary.Verdict = Failed
	}
	return summary
}

// Asked reports whether the subject has a reconcile request that has not been answered.
func (s *Subject) Asked() bool {
	waiting := func(annotations map[string]string, handled string) bool {
		token := annotations[meta.ReconcileRequestAnnotation]
		return token != "" && token != handled
	}
	if s.App != nil {
		return waiting(s.App.Annotations, s.App.Status.LastHandledReconcileAt)
	}
	return s.HR != nil && waiting(s.HR.Annotations, s.HR.Status.LastHandledReconcileAt)
}
