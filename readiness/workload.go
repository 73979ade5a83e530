package readiness

import (
	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// workload judges a Pod, or an object that keeps Pods running. kstatus's Failed is not taken over: a crash loop,
// an unschedulable Pod and a progress deadline can all end by themselves.
func (s *scene) workload(o *object) outcome {
	if note := held(o); note != "" {
		return outcome{note: note}
	}
	if s.rolledOut(o) {
		return outcome{note: unusual(o)}
	}
	if cause := s.diagnose(o); cause != nil {
		return outcome{cause: cause}
	}
	c := o.condition("Progressing", metav1.ConditionFalse)
	// A deadline that passed before this wait began is an earlier attempt's.
	if c != nil && c.Reason == "ProgressDeadlineExceeded" && o.caughtUp() && (s.inspecting || c.Since.After(s.began)) {
		return outcome{cause: because(CodeProgressDeadlineExceeded, Blocked, "it has made no progress within its deadline")}
	}
	if s.of(podKind) {
		return outcome{cause: because(CodePodStarting, Progressing, "it is not ready yet")}
	}
	return outcome{cause: because(CodeRollingOut, Progressing, "not all of its Pods are updated and available yet")}
}

// held returns a note if the workload will not roll out until someone says so.
func held(o *object) string {
	switch {
	case o.spec.Paused:
		return "it is paused"
	case o.spec.UpdateStrategy.Type == "OnDelete":
		return "its Pods are not awaited, as they are only replaced when deleted (OnDelete)"
	}
	return ""
}

func unusual(o *object) string {
	switch {
	case o.status.Phase == "Failed":
		return "it has ended in failure"
	case o.spec.UpdateStrategy.RollingUpdate.Partition > 0:
		return "a partition holds back some of its Pods"
	case o.replicas() == 0:
		return "it is scaled to zero"
	case o.ref.of(daemonSetKind) && o.status.NodesDesired == 0:
		return "it matches no node"
	}
	return ""
}

func (s *scene) rolledOut(o *object) bool {
	switch {
	case s.of(controllerKind):
		return o.caughtUp() && o.status.Ready >= o.replicas()
	case s.opts.Legacy:
		return legacyRolledOut(o)
	}
	return o.standing.status == kstatus.CurrentStatus && (s.of(podKind) || o.caughtUp())
}

// legacyRolledOut applies Helm 3's rules, which accept as many unavailable Pods as the update strategy does.
// Unlike Helm, it wants at least one Pod ready, and reads only the workload's own status.
func legacyRolledOut(o *object) bool {
	status, replicas := &o.status, o.replicas()
	switch {
	case o.ref.of(podKind):
		return o.holds("Ready") || status.Phase == "Succeeded"
	case !o.caughtUp():
		return false
	case o.ref.of(deploymentKind):
		// The status counts ready Pods of all revisions. At worst, every old Pod is among them.
		readyAndUpdated := status.Ready - (status.Replicas - status.Updated)
		return replicas == 0 || readyAndUpdated >= max(1, replicas-deploymentUnavailable(o))
	case o.ref.of(daemonSetKind):
		allowed := scaled(o.spec.UpdateStrategy.RollingUpdate.MaxUnavailable, status.NodesDesired, true)
		return status.NodesUpdated == status.NodesDesired && status.NodesReady >= max(min(1, status.NodesDesired), status.NodesDesired-allowed)
	case o.ref.of(statefulSetKind):
		partition := o.spec.UpdateStrategy.RollingUpdate.Partition
		return status.Updated >= replicas-partition && status.Ready == replicas && (partition > 0 || status.CurrentRevision == status.UpdateRevision)
	}
	return status.Ready >= replicas
}

func deploymentUnavailable(o *object) int {
	if o.spec.Strategy.Type == "Recreate" {
		return 0
	}
	rolling := o.spec.Strategy.RollingUpdate
	unavailable := scaled(rolling.MaxUnavailable, o.replicas(), false)
	if unavailable == 0 && scaled(rolling.MaxSurge, o.replicas(), true) == 0 {
		return 1
	}
	return unavailable
}

func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	number, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp) // An absent value allows none.
	return number
}
