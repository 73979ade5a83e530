package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// attachGrace is how long a volume may take to move between nodes.
const attachGrace = time.Minute

var (
	missingObject = pattern(`\b(secret|configmap)s? "([^"]+)" not found`)
	volumeMention = pattern(`for volume "[^"]*"`)
	identifiers   = pattern(`\b[0-9a-f]{64}\b`)
)

// podCause explains one Pod, from the earliest stage of its life that it has not passed. The chain starts below it.
func (s *scene) podCause(pod *object) *Cause {
	if pod.podSpec().NodeName == "" {
		return s.unscheduled(pod)
	}
	if cause := s.containers(pod); cause != nil {
		if cause.Verdict == Progressing {
			return cmp.Or(sidecarRunning(pod), cause)
		}
		return cause
	}
	if creating(pod) {
		return s.beingCreated(pod)
	}
	return cmp.Or(s.initRunning(pod), sidecarRunning(pod), s.gated(pod), nodeLost(pod))
}

// creating reports whether the kubelet is preparing the sandbox, the volumes or the next container's image.
func creating(pod *object) bool {
	for _, c := range pod.status.InitContainers {
		if c.State.Running != nil && pod.podSpec().container(c.Name).RestartPolicy != "Always" {
			return false
		}
	}
	return pod.status.Phase == "Pending"
}

// beingCreated reads Events, as a Pod's status says nothing about mounts, attachments and sandboxes.
func (s *scene) beingCreated(pod *object) *Cause {
	starting := because(CodePodStarting, Progressing, "its containers are being created")
	if !s.inspecting && !s.past(pod.CreationTimestamp.Add(diagnoseAfter)) {
		return starting
	}
	// For as long as that object is missing, Events can add nothing, and their stream is saved.
	if slices.Contains(mounted(pod), s.unmountable) && !pod.holds("PodReadyToStartContainers") {
		if o, known := s.find(s.unmountable); known && o == nil {
			return s.missing(s.unmountable)
		}
	}
	event := s.latestEvent(pod, "FailedMount", "FailedMapVolume", "FailedAttachVolume", "SuccessfulAttachVolume",
		"FailedCreatePodSandBox", "NetworkNotReady", "NodeNotReady", "Pulling", "Pulled")
	switch {
	case event.Reason == "Pulling":
		return because(CodeImagePulling, Progressing, strings.Replace(event.Message, "Pulling", "it is pulling", 1))
	case pod.holds("PodReadyToStartContainers"):
	case event.Reason == "FailedMount" || event.Reason == "FailedMapVolume":
		return cmp.Or(s.absentVolume(pod), s.attachFailure(pod), mountFailure(event.Message), starting)
	case event.Reason == "FailedAttachVolume" || event.Reason == "SuccessfulAttachVolume":
		return cmp.Or(s.attachFailure(pod), starting)
	case event.Reason == "FailedCreatePodSandBox" || event.Reason == "NetworkNotReady" || event.Reason == "NodeNotReady":
		return because(CodeNodeTrouble, Blocked, identifiers().ReplaceAllString(event.Message, "*"))
	case event.Reason == "":
		return cmp.Or(s.absentVolume(pod), starting)
	}
	return starting
}

// absentVolume finds the first Secret or ConfigMap that the kubelet misses. Where Events may not be read, it asks
// for each object.
func (s *scene) absentVolume(pod *object) *Cause {
	seen := s.look(eventsOf(pod))
	var complaints []Ref
	for _, event := range seen.items {
		if ref, found := missingIn(event.Message, s.Namespace); found && event.Reason == "FailedMount" {
			complaints = append(complaints, ref)
		}
	}
	var cleared *Cause
	for _, ref := range mounted(pod) {
		if slices.Contains(complaints, ref) {
			if cleared = s.needs(ref); cleared.Code != CodePodStarting {
				s.unmountable = ref
				return cleared
			}
		} else if seen.err != nil {
			if o, known := s.find(ref); known && o == nil {
				return s.missing(ref)
			}
		}
	}
	if !strings.Contains(s.latestEvent(pod, "FailedMount").Message, "not found") {
		return nil
	}
	return cleared
}

func missingIn(message, namespace string) (Ref, bool) {
	match := missingObject().FindStringSubmatch(message)
	switch {
	case match == nil:
		return Ref{}, false
	case match[1] == "secret":
		return secretKind.named(namespace, match[2]), true
	}
	return configMapKind.named(namespace, match[2]), true
}

// mounted returns the Secrets and ConfigMaps without which the Pod's volumes cannot be set up.
func mounted(pod *object) []Ref {
	var refs []Ref
	containers := slices.Concat(pod.podSpec().InitContainers, pod.podSpec().Containers)
	for _, v := range pod.podSpec().Volumes {
		// The kubelet skips a volume that no container mounts.
		if !slices.ContainsFunc(containers, func(c container) bool { return slices.Contains(c.Mounts, reference{v.Name}) }) {
			continue
		}
		sources := []mountable{v.mountable}
		if v.Projected != nil {
			sources = v.Projected.Sources
		}
		for _, m := range sources {
			if m.Secret != nil && !m.Secret.Optional {
				refs = append(refs, secretKind.named(pod.ref.Namespace, cmp.Or(m.Secret.SecretName, m.Secret.Name)))
			}
			if m.ConfigMap != nil && !m.ConfigMap.Optional {
				refs = append(refs, configMapKind.named(pod.ref.Namespace, m.ConfigMap.Name))
			}
		}
	}
	return refs
}

func mountFailure(message string) *Cause {
	switch {
	case strings.Contains(message, "references non-existent"):
		return because(CodeKeyMissing, Blocked, message)
	case containsAny(message, "failed to sync secret cache", "failed to sync configmap cache"):
		return nil
	}
	return because(CodeVolumeMountFailed, Blocked, message)
}

// attachFailure goes volume by volume, since Kubernetes says only once that another node holds one.
func (s *scene) attachFailure(pod *object) *Cause {
	attached := map[string]bool{}
	for _, event := range s.events(pod) {
		switch volume := volumeMention().FindString(event.Message); {
		case event.Reason == "SuccessfulAttachVolume":
			attached[volume] = true
		case event.Reason == "FailedAttachVolume" && !attached[volume]:
			return because(CodeVolumeAttachFailed, s.slowUntil(pod.CreationTimestamp.Add(attachGrace)), event.Message)
		}
	}
	return nil
}

func (s *scene) initRunning(pod *object) *Cause {
	for i, c := range pod.status.InitContainers {
		if c.State.Running == nil || pod.podSpec().container(c.Name).RestartPolicy == "Always" {
			continue
		}
		s.examine(pod, &pod.status.InitContainers[i])
		detail := fmt.Sprintf("init container %q has not finished", c.Name)
		if later := slices.IndexFunc(s.opts.Later, Ref.runsPods); later >= 0 {
			detail += fmt.Sprintf("; if it waits for hook %s, that runs only after this wait", s.opts.Later[later])
		}
		return because(CodeInitRunning, Progressing, detail)
	}
	return nil
}

func sidecarRunning(pod *object) *Cause {
	all := pod.status.Containers
	finished := slices.IndexFunc(all, func(c containerStatus) bool {
		return c.State.Terminated != nil && (c.State.Terminated.ExitCode == 0 || pod.podSpec().RestartPolicy == "Never")
	})
	running := slices.IndexFunc(all, func(c containerStatus) bool { return c.State.Running != nil })
	if finished < 0 || running < 0 || pod.podSpec().RestartPolicy == "Always" {
		return nil
	}
	how := "finished"
	if exit := all[finished].State.Terminated; exit.ExitCode != 0 {
		how = "exited with " + exitText(exit)
	}
	return because(CodeSidecarRunning, Blocked, fmt.Sprintf("container %q has %s, but container %q is still running", all[finished].Name, how, all[running].Name))
}

func (s *scene) gated(pod *object) *Cause {
	for _, gate := range pod.podSpec().ReadinessGates {
		if !pod.holds(gate.Type) {
			return because(CodeReadinessGatePending, s.slowUntil(pod.CreationTimestamp.Add(silenceGrace)), fmt.Sprintf("readiness gate %q is not true", gate.Type))
		}
	}
	return nil
}

// nodeLost recognises the node controller's mark: it makes a Pod unready and leaves its containers as they were.
func nodeLost(pod *object) *Cause {
	if pod.condition("Ready", metav1.ConditionFalse) == nil || !pod.holds("ContainersReady") || len(pod.podSpec().ReadinessGates) > 0 {
		return nil
	}
	return because(CodeNodeTrouble, Blocked, fmt.Sprintf("its node %q is not ready", pod.podSpec().NodeName))
}
