package application

import (
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/plan"
)

// maxMessage is well within the 32 KiB that a condition may hold.
const maxMessage = 16 << 10

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

func progressing(reason, message string) []metav1.Condition {
	return []metav1.Condition{condition(meta.ReadyCondition, metav1.ConditionUnknown, reason, message)}
}

// stamp gives conditions their generation, and a transition time that moves only with their status.
func stamp(conditions, previous []metav1.Condition, generation int64, now time.Time) []metav1.Condition {
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = generation, metav1.NewTime(now).Rfc3339Copy()
		if old := apimeta.FindStatusCondition(previous, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
		if len(c.Message) > maxMessage {
			c.Message = strings.ToValidUTF8(c.Message[:maxMessage], "") + "..."
		}
	}
	return conditions
}

// observed returns those conditions that describe the given generation.
func observed(conditions []metav1.Condition, generation int64) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(conditions), func(c metav1.Condition) bool { return c.ObservedGeneration != generation })
}

// releaseConditions returns what a HelmRelease says of its current spec, Ready first. Mere progress always reads the
// same, so that an untroubled install costs its owner two status writes.
func releaseConditions(hr *helmv2.HelmRelease) []metav1.Condition {
	current := observed(hr.Status.Conditions, hr.Generation)
	ready := apimeta.FindStatusCondition(current, meta.ReadyCondition)
	switch {
	case hr.DeletionTimestamp != nil && hr.Spec.Suspend:
		return awaitsResuming(hr).conditions()
	case hr.DeletionTimestamp != nil:
		return uninstallConditions(current)
	case hr.Spec.Suspend && (ready == nil || ready.Status != metav1.ConditionTrue):
		return refuse(v1alpha1.ReasonSuspended, "HelmRelease %s is suspended", hr.Name).conditions()
	case ready == nil, merelyProgressing(hr, ready, current):
		return progressing(meta.ProgressingReason, "the release is in progress")
	}
	return append([]metav1.Condition{*ready}, pick(current, helmv2.ReleasedCondition, v1alpha1.BlockedCondition, meta.StalledCondition)...)
}

func merelyProgressing(hr *helmv2.HelmRelease, ready *metav1.Condition, current []metav1.Condition) bool {
	return ready.Status == metav1.ConditionUnknown && hr.Status.Failures == 0 &&
		!apimeta.IsStatusConditionTrue(current, v1alpha1.BlockedCondition)
}

func uninstallConditions(current []metav1.Condition) []metav1.Condition {
	ready := condition(meta.ReadyCondition, metav1.ConditionFalse, v1alpha1.ReasonUninstalling, "the release is being uninstalled")
	if own := apimeta.FindStatusCondition(current, meta.ReadyCondition); own != nil && own.Reason == helmv2.UninstallFailedReason {
		ready = *own
	}
	return append([]metav1.Condition{ready}, pick(current, v1alpha1.BlockedCondition)...)
}

func pick(conditions []metav1.Condition, kinds ...string) (picked []metav1.Condition) {
	for _, kind := range kinds {
		if c := apimeta.FindStatusCondition(conditions, kind); c != nil {
			picked = append(picked, *c)
		}
	}
	return picked
}

// deployedVersion returns the chart version of the newest revision that succeeded.
func deployedVersion(hr *helmv2.HelmRelease) string {
	var newest helmv2.Snapshot
	for _, revision := range hr.Status.History {
		if revision.Version > newest.Version && (revision.Status == "deployed" || revision.Status == "superseded") {
			newest = *revision
		}
	}
	return newest.ChartVersion
}

// mirror returns an Application's status, given the HelmRelease that carries its current spec.
func mirror(app *v1alpha1.Application, hr *helmv2.HelmRelease) v1alpha1.ApplicationStatus {
	status := statusWith(app, releaseConditions(hr))
	if version := deployedVersion(hr); version != "" {
		status.Version = version
	}
	if token := hr.Annotations[requestAnnotation]; token != "" && token == hr.Status.LastHandledReconcileAt {
		status.LastHandledReconcileAt = token
	}
	counted := hr.Status.LastAttemptedGeneration == hr.Generation || hr.Status.ObservedGeneration == hr.Generation
	if !counted || hr.Status.Failures == 0 && status.Conditions[0].Reason == meta.ProgressingReason && len(status.Conditions) == 1 {
		return status
	}
	status.Failures, status.InstallFailures, status.UpgradeFailures = hr.Status.Failures, hr.Status.InstallFailures, hr.Status.UpgradeFailures
	status.LastAttemptedReleaseAction = string(hr.Status.LastAttemptedReleaseAction)
	if next, ok := plan.NextRetry(hr); ok && !hr.Spec.Suspend {
		status.NextRetryTime = new(metav1.NewTime(next).Rfc3339Copy())
	}
	return status
}

// statusWith returns a status that keeps only what stays true from one spec to the next.
func statusWith(app *v1alpha1.Application, conditions []metav1.Condition) v1alpha1.ApplicationStatus {
	return v1alpha1.ApplicationStatus{
		ObservedGeneration: app.Generation, Conditions: conditions,
		Version: app.Status.Version, LastHandledReconcileAt: app.Status.LastHandledReconcileAt,
	}
}
