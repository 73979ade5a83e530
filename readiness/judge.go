package readiness

import (
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// deletionGrace is how long finalizers may take before a deletion counts as stuck.
	deletionGrace = 30 * time.Second
	// longestDiscovery is the longest pause between asking whether a kind is served, while its CRD is watched too.
	longestDiscovery = 5 * time.Minute
)

// judge decides whether the target meets its goal, and why not.
func (s *scene) judge() outcome {
	result := s.judgeGoal()
	result.cause = result.cause.from(s.Ref)
	return result
}

func (s *scene) judgeGoal() outcome {
	switch {
	case s.Goal == Served:
		return outcome{cause: s.notServed()}
	case s.Goal == Reachable:
		return outcome{cause: s.noEndpoints()}
	case s.Goal == Complete && !s.of(jobKind, podKind):
		return outcome{}
	case s.Name == "":
		return outcome{cause: because(CodeObjectMissing, Blocked, "it has no name")}
	case s.Goal == Gone && (s.absent || meta.IsNoMatchError(s.err)):
		return outcome{}
	case s.err != nil && (!s.seen || apierrors.IsForbidden(s.err)):
		return outcome{cause: unreadable(s.Ref, s.err)}
	case !s.seen:
		return outcome{cause: because(CodeReconciling, Progressing, "it has not been read yet")}
	case s.Goal == Complete:
		return outcome{cause: s.hook()}
	case s.absent && s.Goal == Ready && s.of(jobKind) && mayHaveExpired(s.last):
		return s.expiredJob()
	case s.absent:
		return outcome{cause: because(CodeObjectMissing, Blocked, "it does not exist").until(s.Ref, Exists)}
	case s.Goal == Exists:
		return outcome{}
	case s.Goal == Gone || s.last.deleting():
		return outcome{cause: s.deletion(s.last)}
	}
	return s.ready(s.last)
}

// unreadable explains an error from reading ref. The chain is left to the caller.
func unreadable(ref Ref, err error) *Cause {
	if cause := explain(ref, err); cause != nil {
		cause.Verdict = Blocked
		return cause
	}
	// The error's own text has addresses and port numbers that differ each time.
	return because(CodeClusterUnreachable, Progressing, "the API server has not answered a request for it")
}

func (s *scene) deletion(o *object) *Cause {
	if !o.deleting() {
		return because(CodeDeleting, Progressing, "it still exists")
	}
	var holds []string
	if len(o.Finalizers) > 0 {
		holds = append(holds, "finalizers "+strings.Join(slices.Sorted(slices.Values(o.Finalizers)), ", "))
	}
	for _, name := range []string{"NamespaceFinalizersRemaining", "NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure"} {
		if c := o.condition(name, metav1.ConditionTrue); c != nil {
			holds = append(holds, instanceCounts().ReplaceAllString(c.Message, ""))
		}
	}
	if len(holds) == 0 {
		return because(CodeDeleting, Progressing, "it is being deleted")
	}
	code, verdict := CodeDeleting, s.slowUntil(o.DeletionTimestamp.Add(deletionGrace))
	if verdict == Blocked {
		code = CodeDeletionStuck
	}
	return because(code, verdict, "its deletion waits for "+strings.Join(holds, "; "))
}

// notServed asks discovery, which cannot be watched. A change to the CRD of the likely name has it asked again at
// once; any other definition is found by polling.
func (s *scene) notServed() *Cause {
	q := query{Ref: s.named("", ""), discovery: longestDiscovery}
	if !s.builtIn() {
		guess, _ := meta.UnsafeGuessKindToResource(s.groupVersionKind())
		crd := s.look(query{Ref: crdKind.named("", guess.GroupResource().String()), metadataOnly: true})
		for _, o := range crd.items {
			q.epoch = o.ResourceVersion
		}
		if crd.err != nil {
			q.discovery = longestWait
		}
	}
	switch seen := s.look(q); {
	case len(seen.items) > 0:
		return nil
	case !seen.answered():
		return because(CodeKindNotServed, Progressing, "discovery has not answered yet")
	}
	return because(CodeKindNotServed, Blocked, kindNotServed(s.Ref))
}

func (s *scene) noEndpoints() *Cause {
	seen := s.look(query{Ref: endpointSliceKind.named(s.Namespace, ""), labels: labels.Set{"kubernetes.io/service-name": labelValue(s.Name)}.String()})
	for _, slice := range seen.items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				return nil
			}
		}
	}
	switch {
	case seen.err != nil:
		return unreadable(endpointSliceKind, seen.err)
	case !seen.known:
		return because(CodeNoEndpoints, Progressing, "its endpoints have not been read yet")
	}
	return because(CodeNoEndpoints, Blocked, "it has no ready endpoint")
}
