package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// schedulerGrace is how long a Pod may go without a word from its scheduler.
const schedulerGrace = 30 * time.Second

var (
	nodeTally = pattern(`^0/\d+ nodes are available: `)
	nodeCount = pattern(`^\d+ (?:node\(s\) )?`)
)

func (s *scene) unscheduled(pod *object) *Cause {
	c := cmp.Or(pod.condition("PodScheduled", metav1.ConditionFalse), &condition{})
	if gates := pod.podSpec().Gates; len(gates) > 0 {
		return because(CodeSchedulingGated, Blocked, fmt.Sprintf("scheduling gate %q holds it", gates[0].Name))
	}
	// While the scheduler waits for a volume to be provisioned, it writes no condition.
	if c.Reason != "Unschedulable" || containsAny(strings.ToLower(c.Message), "persistentvolumeclaim", "available persistent volumes") {
		if cause := s.unboundClaim(pod); cause != nil {
			return cause
		}
	}
	switch {
	case pod.status.NominatedNode != "":
		return because(CodeScalingUp, Progressing, "a node is being cleared for it")
	case c.Reason == "":
		return because(CodeSchedulerAbsent, s.slowUntil(pod.CreationTimestamp.Add(schedulerGrace)), fmt.Sprintf("scheduler %q has not placed it", pod.podSpec().SchedulerName))
	case strings.Contains(c.Message, "unbound immediate PersistentVolumeClaims"):
		return because(CodeClaimPending, Progressing, "it waits for its claims to be bound")
	}
	if event := s.latestEvent(pod, "TriggeredScaleUp", "Nominated", "NotTriggerScaleUp", "FailedScaleUp"); event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated" {
		return because(CodeScalingUp, Progressing, "an autoscaler is adding a node for it")
	}
	return s.noNode(schedulerReasons(c.Message))
}

// schedulerReasons drops the counts of nodes, which change as the cluster does, and the remarks on preemption.
func schedulerReasons(message string) string {
	if !nodeTally().MatchString(message) {
		return message
	}
	message, _, _ = strings.Cut(nodeTally().ReplaceAllString(message, ""), ". ")
	reasons := strings.Split(strings.TrimSuffix(message, "."), ", ")
	for i, reason := range reasons {
		reasons[i] = nodeCount().ReplaceAllString(reason, "")
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ", ")
}

// noNode picks a code. The reasons of all nodes are merged, and the filter that a node reached last tells most.
func (s *scene) noNode(reasons string) *Cause {
	code, verdict := CodeUnschedulable, Blocked
	switch {
	case containsAny(reasons, "anti-affinity rules", "didn't have free ports", "ReadWriteOncePod"):
		code = CodePlacementConflict
		// Pods that are being deleted hold their place until they are gone.
		if pods, _ := s.pods(s.last); slices.ContainsFunc(pods, func(pod *object) bool { return pod.deleting() && !s.lingers(pod) }) {
			verdict = Progressing
		}
	case containsAny(reasons, "Insufficient ", "Too many pods"):
		code = CodeInsufficientCapacity
	case containsAny(reasons, "volume node affinity conflict", "PersistentVolume's node affinity", "no available volume zone"):
		code = CodeVolumeZoneConflict
	case containsAny(reasons, "node affinity", "untolerated taint", "didn't tolerate", "no nodes available", "were unschedulable"):
		code = CodeNoMatchingNode
	}
	return because(code, verdict, joined("no node can take it", reasons))
}
