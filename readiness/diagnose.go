package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// stalePodGrace is how long a StatefulSet's old Pod may be unready, for no visible reason, before it is blamed.
	stalePodGrace = 30 * time.Second
	// evictionWindow is how long an evicted Pod counts as evidence. Such Pods stay around for days.
	evictionWindow = 10 * time.Minute
)

// diagnose follows a workload down to its Pods and what they need. It returns nil if it finds nothing to name.
func (s *scene) diagnose(o *object) *Cause {
	switch {
	case !s.lasting():
		return nil
	case s.of(podKind):
		s.examine(o, nil)
		return s.podCause(o)
	case !s.of(jobKind) && !o.caughtUp():
		return nil
	}
	pods, _ := s.pods(o)
	// A Job's Pod can be ready and still never end.
	suspects := slices.DeleteFunc(slices.Clone(pods), func(pod *object) bool {
		return pod.deleting() || ended(pod) || (pod.holds("Ready") && !s.of(jobKind))
	})
	current, old := s.byRevision(o, suspects)
	cause := s.gravestPod(current)
	if cause != nil && cause.Verdict != Progressing {
		return cause
	}
	return cmp.Or(s.lingeringPod(o, pods), s.stalePod(o, old), s.createFailure(o, len(current) == 0), s.evictions(o, pods), cause)
}

func ended(pod *object) bool {
	return pod.status.Phase == "Succeeded" || pod.status.Phase == "Failed"
}

// pods returns the workload's Pods of every revision, oldest first, and whether they are known to be all.
func (s *scene) pods(o *object) (pods []*object, known bool) {
	selector := selectorOf(o)
	if selector == "" {
		return nil, false
	}
	seen := s.look(query{Ref: podKind.named(s.Namespace, ""), labels: selector})
	return slices.DeleteFunc(seen.sorted(), func(pod *object) bool {
		if s.of(deploymentKind) {
			// A ReplicaSet is named after its Deployment, cut short if need be, and the template's hash.
			stem, found := strings.CutSuffix(pod.controller().Name, "-"+pod.Labels["pod-template-hash"])
			return !found || (stem != o.Name && (len(pod.controller().Name) < validation.DNS1123SubdomainMaxLength || !strings.HasPrefix(o.Name, stem)))
		}
		return pod.controller().UID != o.UID
	}), seen.known && seen.err == nil
}

// selectorOf returns nothing for a selector that is empty or invalid, rather than one that matches every Pod.
func selectorOf(o *object) string {
	selector, err := metav1.LabelSelectorAsSelector(o.spec.Selector)
	if err != nil {
		return ""
	}
	return selector.String()
}

// byRevision separates the Pods of the current revision from those that are to be replaced.
func (s *scene) byRevision(o *object, pods []*object) (current, old []*object) {
	for _, pod := range pods {
		if s.isCurrent(o, pod) {
			current = append(current, pod)
		} else {
			old = append(old, pod)
		}
	}
	return current, old
}

func (s *scene) isCurrent(o, pod *object) bool {
	switch {
	case s.of(statefulSetKind):
		return pod.Labels["controller-revision-hash"] == o.status.UpdateRevision || o.spec.UpdateStrategy.RollingUpdate.Partition > 0
	case s.of(daemonSetKind):
		return pod.Labels["pod-template-generation"] == o.Annotations.Template || (o.status.NodesUpdated == o.status.NodesScheduled && sameImages(o, pod))
	case !s.of(deploymentKind) || o.Annotations.Revision == "1":
		return true
	}
	if name := s.currentReplicaSet(o); name != "" {
		return pod.controller().Name == name
	}
	return sameImages(o, pod)
}

// sameImages stands in for the revision where that cannot be read.
func sameImages(o, pod *object) bool {
	template := o.podSpec()
	return !slices.ContainsFunc(slices.Concat(template.InitContainers, template.Containers), func(c container) bool {
		return pod.podSpec().container(c.Name).Image != c.Image
	})
}

func (p *podSpec) container(name string) container {
	for _, c := range slices.Concat(p.InitContainers, p.Containers) {
		if c.Name == name {
			return c
		}
	}
	return container{}
}

// currentReplicaSet reads a Deployment's ReplicaSets once per revision.
func (s *scene) currentReplicaSet(o *object) string {
	revision := o.Annotations.Revision
	if s.currentSet.revision == revision {
		return s.currentSet.name
	}
	seen := s.look(query{Ref: replicaSetKind.named(s.Namespace, ""), labels: selectorOf(o), metadataOnly: true, once: true, epoch: revision})
	for _, set := range seen.items {
		if set.controller().UID == o.UID && set.Annotations.Revision == revision {
			s.currentSet.revision, s.currentSet.name = revision, set.Name
			return set.Name
		}
	}
	return ""
}

// gravestPod ranks Pods by their status alone, and spends requests on just one: Pods of a revision fail alike.
func (s *scene) gravestPod(pods []*object) *Cause {
	look, evidence, deepest := s.look, s.evidence, s.deepest
	var chosen *object
	var rank, asked int
	s.look = func(query) sight { asked = 1; return sight{} }
	for _, pod := range pods {
		asked = 0
		if cause := s.podCause(pod); cause != nil && 2*cause.Verdict.gravity()+asked > rank {
			chosen, rank = pod, 2*cause.Verdict.gravity()+asked
		}
	}
	if s.look, s.evidence, s.deepest = look, evidence, deepest; chosen == nil {
		return nil
	}
	s.examine(chosen, nil)
	return anonymous(s.podCause(chosen).from(chosen.ref), chosen)
}

// anonymous takes a generated name out of a cause, so that the Pod's successor fails in the same words.
func anonymous(cause *Cause, pod *object) *Cause {
	if cause == nil || pod.GenerateName == "" || pod.controller().Kind == statefulSetKind.Kind {
		return cause
	}
	names := strings.NewReplacer(pod.Name, pod.GenerateName+"*", string(pod.UID), "*")
	cause.Detail = names.Replace(cause.Detail)
	for i := range cause.Chain {
		cause.Chain[i].Name = names.Replace(cause.Chain[i].Name)
	}
	return cause
}

// lingeringPod finds a Pod that does not go, if the workload makes its successor only afterwards.
func (s *scene) lingeringPod(o *object, pods []*object) *Cause {
	if !s.of(statefulSetKind, daemonSetKind) && o.spec.Strategy.Type != "Recreate" {
		return nil
	}
	// A Deployment does not wait for a Pod whose containers have ended.
	i := slices.IndexFunc(pods, func(pod *object) bool { return s.lingers(pod) && (!ended(pod) || s.of(statefulSetKind)) })
	if i < 0 {
		return nil
	}
	pod := pods[i]
	s.examine(pod, nil)
	cause := because(CodeNodeTrouble, Blocked, fmt.Sprintf("it has been deleted, but its node %q does not stop it", pod.podSpec().NodeName))
	if len(pod.Finalizers) > 0 {
		cause = s.deletion(pod)
	}
	return anonymous(cause.from(pod.ref), pod)
}

// lingers reports whether a deleted Pod has outstayed its grace period, at whose end its deletionTimestamp lies.
func (s *scene) lingers(pod *object) bool {
	return pod.deleting() && s.past(pod.DeletionTimestamp.Add(deletionGrace))
}

// stalePod finds the Pod that a StatefulSet will not replace until it is ready, which it will never be.
func (s *scene) stalePod(o *object, old []*object) *Cause {
	if !s.of(statefulSetKind) || o.spec.PodManagement == "Parallel" {
		return nil
	}
	for _, pod := range old {
		since := pod.CreationTimestamp
		if c := pod.condition("Ready", metav1.ConditionFalse); c != nil {
			since = c.Since.Time
		}
		if cause := s.gravestPod([]*object{pod}); (cause != nil && cause.Verdict != Progressing) || s.past(since.Add(stalePodGrace)) {
			return because(CodeStalePod, Blocked, "it belongs to an earlier revision and is not ready, so the rollout waits until it is deleted", pod.ref)
		}
	}
	return nil
}

// createFailure explains why Pods are missing. Some kinds say so only in an Event, which is read if there is no
// Pod to wait for.
func (s *scene) createFailure(o *object, idle bool) *Cause {
	var message string
	switch {
	case s.of(deploymentKind, replicaSetKind, controllerKind):
		message = s.replicaFailure(o)
	case !idle:
	case s.of(statefulSetKind) && o.status.Replicas < o.replicas(),
		s.of(daemonSetKind) && o.status.NodesUpdated < o.status.NodesDesired,
		s.of(jobKind) && o.status.Active == 0:
		if event := s.latestEvent(o, "FailedCreate", "SuccessfulCreate"); event.Reason == "FailedCreate" {
			message = event.Message
		}
	}
	if message == "" {
		return nil
	}
	cause := cmp.Or(webhookFailure(podKind, withoutLead(message)), admissionRefusal(s.Namespace, message))
	switch {
	case cause == nil:
		return because(CodePodCreateFailed, Blocked, joined("a Pod cannot be created", withoutLead(message)))
	case cause.Blocker != nil && cause.Blocker.Goal == Exists:
		return s.needs(cause.Blocker.Ref)
	}
	return cause
}

// replicaFailure does not trust a Deployment's condition, which may be copied from an old ReplicaSet.
func (s *scene) replicaFailure(o *object) string {
	c := o.condition("ReplicaFailure", metav1.ConditionTrue)
	if c != nil && s.of(deploymentKind) && o.Annotations.Revision != "1" {
		if name := s.currentReplicaSet(o); name != "" {
			if set, _ := s.find(replicaSetKind.named(s.Namespace, name)); set != nil {
				c = set.condition("ReplicaFailure", metav1.ConditionTrue)
			}
		}
	}
	if c == nil {
		return ""
	}
	return c.Message
}

// evictions needs two Pods, as one eviction proves nothing.
func (s *scene) evictions(o *object, pods []*object) *Cause {
	var evicted []*object
	for _, pod := range pods {
		if pod.status.Phase == "Failed" && pod.status.Reason != "" && !s.of(jobKind) && !s.past(pod.CreationTimestamp.Add(evictionWindow)) && s.isCurrent(o, pod) {
			evicted = append(evicted, pod)
		}
	}
	if len(evicted) < 2 {
		return nil
	}
	last := evicted[len(evicted)-1]
	s.examine(last, nil)
	return anonymous(because(CodePodEvicted, Blocked, joined("its node evicted or refused it", last.status.Reason), last.ref), last)
}

// needs explains a Pod that was last seen waiting for an object. Kubernetes retries only after a pause, so the
// complaint outlives the fault, and the object itself is asked.
func (s *scene) needs(ref Ref) *Cause {
	if o, _ := s.find(ref); o != nil {
		return because(CodePodStarting, Progressing, "it exists now, and Kubernetes will try again shortly", ref)
	}
	return s.missing(ref)
}

// missing explains an object that a Pod needs and that does not exist.
func (s *scene) missing(ref Ref) *Cause {
	cause, released := absence(ref), slices.ContainsFunc(s.opts.Release, ref.is)
	switch {
	case slices.ContainsFunc(s.opts.Later, ref.is):
		return because(CodeHookDeadlock, Blocked, "it is created by a hook that runs only after this wait", ref)
	case released && s.Goal == Complete:
		return because(CodeHookDeadlock, Blocked, "it does not exist, and the release creates it only after this hook", ref)
	case released || (s.Goal != Complete && slices.ContainsFunc(s.opts.Release, ref.producedBy)):
		cause.Verdict, cause.Detail = Progressing, "it does not exist yet, and this release produces it"
	}
	return cause
}

// producedBy knows the kinds that, by convention, write a Secret of their own name.
func (r Ref) producedBy(other Ref) bool {
	return r.of(secretKind) && r.Namespace == other.Namespace && r.Name == other.Name &&
		slices.Contains([]string{"Certificate", "ExternalSecret", "SealedSecret"}, other.Kind)
}
