package node

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// pass is one look at one Pod: what the simulation may ask of the world, and what it leaves to be done.
type pass struct {
	pod *corev1.Pod
	now time.Time

	keys       func(source) (keys sets.Set[string], found bool)
	pushed     func(image string) bool
	released   func() bool
	countStart func(container string) (earlierRuns int)

	events []event
	wake   time.Time // When to look again; zero if only a change matters.
}

type event struct{ fieldPath, kind, reason, message string }

func (p *pass) emit(fieldPath, kind, reason, message string) {
	p.events = append(p.events, event{fieldPath, kind, reason, message})
}

// reached reports whether t has come, and asks for another pass at t if not.
func (p *pass) reached(t time.Time) bool {
	if !p.now.Before(t) {
		return true
	}
	if p.wake.IsZero() || t.Before(p.wake) {
		p.wake = t
	}
	return false
}

// sandbox is the state of one simulated Pod.
type sandbox struct {
	uid             types.UID
	ip              string
	began, stopping time.Time
	mounted         bool
	initialized     bool
	stopped         bool
	inits, mains    []*container
	lastEvents      []event
}

func newSandbox(pod *corev1.Pod, ip string, now time.Time) *sandbox {
	s := &sandbox{uid: pod.UID, ip: ip, began: now, initialized: len(pod.Spec.InitContainers) == 0}
	for i := range pod.Spec.InitContainers {
		s.inits = append(s.inits, newContainer(pod, &pod.Spec.InitContainers[i], true))
	}
	for i := range pod.Spec.Containers {
		s.mains = append(s.mains, newContainer(pod, &pod.Spec.Containers[i], false))
	}
	return s
}

// advance takes the Pod as far as it can go at this moment, and returns the
// events that the previous pass did not already give.
func (s *sandbox) advance(p *pass) []event {
	switch {
	case s.stopped:
	case p.pod.DeletionTimestamp != nil:
		s.terminate(p)
	default:
		s.run(p)
	}
	news := slices.DeleteFunc(slices.Clone(p.events), func(e event) bool { return slices.Contains(s.lastEvents, e) })
	s.lastEvents = p.events
	return news
}

func (s *sandbox) run(p *pass) {
	if s.mounted = s.mounted || p.mount(); !s.mounted {
		return
	}
	for _, c := range s.inits {
		c.advance(p)
		if !s.initialized && !c.hasInitialized() {
			if c.done {
				s.stop(p.now, 0)
			}
			return
		}
	}
	s.initialized = true
	for _, c := range s.mains {
		c.advance(p)
	}
	if all(s.mains, func(c *container) bool { return c.done }) {
		s.stop(p.now, 0)
	}
}

func (c *container) hasInitialized() bool {
	return c.succeeded() || (c.isSidecar() && c.isRunning())
}

// terminate gives running containers their scripted time to stop, within the grace period.
func (s *sandbox) terminate(p *pass) {
	if s.stopping.IsZero() {
		s.stopping = p.now
	}
	var needed time.Duration
	for _, c := range slices.Concat(s.inits, s.mains) {
		if c.isRunning() {
			needed = max(needed, c.script.stop)
			c.note(p, "Killing", "Stopping container "+c.spec.Name)
		}
	}
	grace := time.Duration(ptr.Deref(p.pod.DeletionGracePeriodSeconds, 0)) * time.Second
	switch {
	case !p.reached(s.stopping.Add(min(needed, grace))):
	case needed > grace:
		s.stop(p.now, exitKilled)
	case p.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		s.stop(p.now, 0)
	default:
		s.stop(p.now, exitTerminated)
	}
}

func (s *sandbox) stop(now time.Time, code int32) {
	s.stopped = true
	for _, c := range slices.Concat(s.inits, s.mains) {
		c.stop(now, code)
	}
}

func (s *sandbox) phase() corev1.PodPhase {
	switch {
	case s.stopped && all(s.mains, (*container).succeeded):
		return corev1.PodSucceeded
	case s.stopped:
		return corev1.PodFailed
	case all(s.mains, func(c *container) bool { return c.runs > 0 }):
		return corev1.PodRunning
	default:
		return corev1.PodPending
	}
}

func all(containers []*container, holds func(*container) bool) bool {
	return len(namesWhereNot(containers, holds)) == 0
}

func namesWhereNot(containers []*container, holds func(*container) bool) []string {
	var names []string
	for _, c := range containers {
		if !holds(c) {
			names = append(names, c.spec.Name)
		}
	}
	return names
}
