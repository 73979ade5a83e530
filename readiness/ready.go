package readiness

import (
	"cmp"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// firstStatusGrace is how long a new custom resource is given to get a status. Many never get one.
	firstStatusGrace = 5 * time.Second
	// silenceGrace is how long something outside the release may take before it is named as a blocker.
	silenceGrace = 2 * time.Minute
)

// ready judges an object that exists against the goal Ready.
func (s *scene) ready(o *object) outcome {
	switch {
	case o.standing.checked:
		return outcome{cause: s.checked(o)}
	case s.of(jobKind):
		return s.plainJob(o)
	case s.of(claimKind):
		return s.claim(o)
	case s.of(serviceKind):
		return s.service(o)
	case s.runsPods():
		return s.workload(o)
	case s.of(crdKind):
		return s.definition(o)
	case s.opts.Legacy:
		return outcome{}
	case !o.hasStatus && !s.builtIn():
		return s.firstStatus(o)
	}
	return outcome{cause: s.conventional(o)}
}

func (s *scene) checked(o *object) *Cause {
	switch {
	case o.standing.status == kstatus.CurrentStatus:
		return nil
	case o.standing.status == kstatus.FailedStatus:
		return because(CodeHealthCheckFailed, Failed, joined("the failed expression of its health check is true", complaint(o)))
	case o.standing.problem != "":
		// A field that is missing now may be written in a moment.
		return because(CodeHealthCheckError, s.slowUntil(s.changed.Add(silenceGrace)), o.standing.problem)
	case s.runsPods():
		if cause := s.diagnose(o); cause != nil {
			return cause
		}
	}
	return because(CodeReconciling, Progressing, joined("its health check does not pass yet", complaint(o)))
}

// complaint returns what a controller says about an object that is not ready.
func complaint(o *object) string {
	c := cmp.Or(o.condition("Stalled", metav1.ConditionTrue), o.condition("Ready", metav1.ConditionFalse),
		o.condition("Ready", metav1.ConditionUnknown), o.condition("Reconciling", metav1.ConditionTrue))
	if c == nil {
		return ""
	}
	return joined(c.Reason, c.Message)
}

// conventional judges by kstatus's conventions: observedGeneration, and the conditions Reconciling, Stalled and Ready.
func (s *scene) conventional(o *object) *Cause {
	ready, stalled := o.condition("Ready", metav1.ConditionTrue), o.condition("Stalled", metav1.ConditionTrue)
	outdated := func(c *condition) bool {
		return c != nil && c.ObservedGeneration > 0 && c.ObservedGeneration < o.Generation
	}
	switch {
	case o.standing.problem != "":
		return because(CodeStatusUnreadable, Blocked, joined("its status cannot be read", o.standing.problem))
	case o.standing.stale || outdated(ready) || outdated(stalled):
		if s.past(s.changed.Add(silenceGrace)) {
			return because(CodeNotReconciled, Blocked, "its controller has not observed the latest generation")
		}
		return because(CodeReconciling, Progressing, "its controller has not observed the latest generation yet")
	case o.standing.status == kstatus.CurrentStatus:
		return nil
	case o.standing.status == kstatus.FailedStatus:
		return because(CodeResourceStalled, Failed, joined("it is stalled", complaint(o)))
	}
	if c := o.condition("Ready", metav1.ConditionFalse); c != nil && !o.holds("Reconciling") && s.past(cmp.Or(c.Since.Time, s.changed).Add(silenceGrace)) {
		return because(CodeNotReady, Blocked, joined("it is not ready", complaint(o)))
	}
	return because(CodeReconciling, Progressing, joined("it is not ready yet", complaint(o)))
}

// firstStatus gives the controller of a new custom resource a moment, where kstatus would call the object ready.
func (s *scene) firstStatus(o *object) outcome {
	// A creation time is rounded down to the second, and comes from another clock.
	if s.inspecting || s.past(o.CreationTimestamp.Add(firstStatusGrace+time.Second)) || s.past(s.changed.Add(firstStatusGrace)) {
		return outcome{note: "it has no status"}
	}
	seen := s.look(query{Ref: s.named("", ""), discovery: longestDiscovery, once: true})
	if kind := seen.items[""]; seen.known && kind != nil && !kind.hasStatus {
		return outcome{}
	}
	return outcome{cause: because(CodeReconciling, Progressing, "it has no status yet")}
}

func (s *scene) definition(o *object) outcome {
	conflict := o.condition("NamesAccepted", metav1.ConditionFalse)
	switch {
	case conflict != nil && s.opts.Legacy:
		return outcome{note: "its names are not accepted"}
	case conflict != nil:
		return outcome{cause: because(CodeCRDNamesConflict, Blocked, joined(conflict.Reason, conflict.Message))}
	case o.holds("Established"):
		return outcome{}
	}
	return outcome{cause: because(CodeReconciling, Progressing, "it is not established yet")}
}

func (s *scene) service(o *object) outcome {
	const detail = "its load balancer has no address"
	switch {
	case o.spec.Type != "LoadBalancer" || len(o.status.LoadBalancer.Ingress) > 0 || len(o.spec.ExternalIPs) > 0:
		return outcome{}
	case !s.opts.Legacy:
		return outcome{note: detail}
	case !s.lasting():
		return outcome{cause: because(CodeLoadBalancerPending, Progressing, detail)}
	}
	if event := s.latestEvent(o, "SyncLoadBalancerFailed", "EnsuredLoadBalancer"); event.Reason == "SyncLoadBalancerFailed" {
		return outcome{cause: because(CodeLoadBalancerPending, Blocked, joined(detail, event.Message))}
	}
	return outcome{cause: because(CodeLoadBalancerPending, s.slowUntil(o.CreationTimestamp.Add(silenceGrace)), detail)}
}
