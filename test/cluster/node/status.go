package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const reasonCompleted = "PodCompleted"

// status returns the Pod's status with the kubelet's part filled in.
func (s *sandbox) status(pod *corev1.Pod, now time.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.ObservedGeneration = pod.Generation
	status.Phase = s.phase()
	status.StartTime = new(timestamp(s.began))
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	if s.mounted {
		status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
	}
	status.InitContainerStatuses, status.ContainerStatuses = statuses(s.inits), statuses(s.mains)

	containersReady := s.containersReady()
	for _, condition := range []corev1.PodCondition{
		condition(corev1.PodReadyToStartContainers, s.mounted && !s.stopped, "", ""),
		s.initializedCondition(),
		podReady(pod, containersReady),
		containersReady,
		condition(corev1.PodScheduled, true, "", ""),
	} {
		condition.ObservedGeneration = pod.Generation
		setCondition(&status, condition, now)
	}
	return status
}

func statuses(containers []*container) []corev1.ContainerStatus {
	var statuses []corev1.ContainerStatus
	for _, c := range containers {
		statuses = append(statuses, c.status)
	}
	slices.SortStableFunc(statuses, func(a, b corev1.ContainerStatus) int {
		if containers[0].init {
			return 0 // A kubelet sorts only regular containers by name.
		}
		return strings.Compare(a.Name, b.Name)
	})
	return statuses
}

func (s *sandbox) initializedCondition() corev1.PodCondition {
	switch {
	case s.phase() == corev1.PodSucceeded:
		return condition(corev1.PodInitialized, true, reasonCompleted, "")
	case s.initialized:
		return condition(corev1.PodInitialized, true, "", "")
	}
	return condition(corev1.PodInitialized, false, "ContainersNotInitialized",
		fmt.Sprintf("containers with incomplete status: %s", namesWhereNot(s.inits, (*container).hasInitialized)))
}

func (s *sandbox) containersReady() corev1.PodCondition {
	unready := namesWhereNot(slices.Concat(s.inits, s.mains), func(c *container) bool {
		return c.status.Ready || (c.init && !c.isSidecar())
	})
	switch {
	case s.phase() == corev1.PodSucceeded:
		return condition(corev1.ContainersReady, false, reasonCompleted, "")
	case s.phase() == corev1.PodFailed:
		return condition(corev1.ContainersReady, false, "PodFailed", "")
	case len(unready) > 0:
		return condition(corev1.ContainersReady, false, "ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready))
	}
	return condition(corev1.ContainersReady, true, "", "")
}

func podReady(pod *corev1.Pod, containersReady corev1.PodCondition) corev1.PodCondition {
	if containersReady.Status != corev1.ConditionTrue {
		return condition(corev1.PodReady, false, containersReady.Reason, containersReady.Message)
	}
	var closed []string
	for _, gate := range pod.Spec.ReadinessGates {
		switch c := findCondition(&pod.Status, gate.ConditionType); {
		case c == nil:
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case c.Status != corev1.ConditionTrue:
			closed = append(closed, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, gate.ConditionType, c.Status))
		}
	}
	if len(closed) > 0 {
		return condition(corev1.PodReady, false, "ReadinessGatesNotReady", strings.Join(closed, ", "))
	}
	return condition(corev1.PodReady, true, "", "")
}

func condition(kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	status := corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	return corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: message}
}

func findCondition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

func setCondition(status *corev1.PodStatus, c corev1.PodCondition, now time.Time) {
	c.LastTransitionTime = timestamp(now)
	old := findCondition(status, c.Type)
	if old == nil {
		status.Conditions = append(status.Conditions, c)
		return
	}
	if old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	*old = c
}
