package readiness

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
)

const maxEvidenceEvents = 5

// subject is a target and what has been learned about it.
type subject struct {
	Target
	// seen reports that the cluster has said whether the object exists.
	seen bool
	// last is the latest state, and stays when the object is absent.
	last   *object
	absent bool
	// err is why the object cannot be read at present.
	err error
	// overdue reports that the object was already waiting when it was first seen, as after a restart or a retry.
	overdue bool
	// changed is when this generation was first seen.
	changed time.Time

	// What the cluster forgets: that a container ran, how it ended, and why an image could not be pulled.
	started               bool
	lastExit, lastBlocker string
	pullErrors            map[string]string
	// unmountable is the object that the Pods were last found to lack for a volume.
	unmountable Ref
	// currentSet is the ReplicaSet of a Deployment's revision, once that has been looked up.
	currentSet struct{ revision, name string }
}

// observe takes in the object that now has the target's name, or nil.
func (t *subject) observe(o *object) {
	t.seen = true
	if o != nil && t.UID == "" && t.Goal == Complete {
		t.UID = o.UID
	}
	if t.absent = o == nil || (o.UID != t.UID && t.UID != "" && (t.Goal == Complete || t.Goal == Gone)); t.absent {
		return
	}
	if t.changed.IsZero() {
		t.overdue = time.Since(o.CreationTimestamp) > diagnoseAfter+time.Second && (o.ref.Group != "apps" || o.caughtUp())
	}
	if t.changed.IsZero() || t.last.Generation != o.Generation {
		t.changed = time.Now()
	}
	t.last = o
}

// sight is the answer to a query, by name. It is neither known nor an error while the request is under way.
type sight struct {
	known bool
	items map[string]*object
	err   error
}

func (s sight) answered() bool { return s.known || s.err != nil }

// sorted returns the objects, oldest first.
func (s sight) sorted() []*object {
	return slices.SortedFunc(maps.Values(s.items), func(a, b *object) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp), cmp.Compare(a.Name, b.Name))
	})
}

// scene is all that one judgement of one target can see. Judgements do no I/O and read no clock: they ask look,
// which answers from memory, and are run again when an answer changes or a time that they asked about has come.
type scene struct {
	*subject
	opts       *Options
	look       func(query) sight
	claims     *claimUse
	now, began time.Time
	inspecting bool

	// wake is the earliest time at which the judgement could differ with no other change.
	wake time.Time
	// incomplete is set if an answer is expected in a moment.
	incomplete bool
	// unstarted is set if it is known that no container has started.
	unstarted bool
	evidence  Evidence
	// deepest is the last object along the chain.
	deepest *object
}

// outcome is a judgement: the goal is met if there is no cause.
type outcome struct {
	cause *Cause
	note  string
}

func (s *scene) report(result outcome) ObjectReport {
	report := ObjectReport{Ref: s.Ref, Verdict: Done, Cause: result.cause, Note: result.note, Started: s.Goal == Complete && !s.unstarted}
	if result.cause != nil {
		report.Verdict = result.cause.Verdict
		if s.inspecting {
			evidence := s.evidence
			report.Evidence = &evidence
		}
	}
	return report
}

// past reports whether the time has come, and otherwise arranges for another judgement then.
func (s *scene) past(when time.Time) bool {
	if !s.now.Before(when) {
		return true
	}
	if s.wake.IsZero() || when.Before(s.wake) {
		s.wake = when
	}
	return false
}

// slowUntil is the verdict for something that is normal for a while.
func (s *scene) slowUntil(when time.Time) Verdict {
	if s.past(when) {
		return Blocked
	}
	return Progressing
}

// lasting reports whether the wait has gone on long enough to spend requests on explaining it.
func (s *scene) lasting() bool {
	return s.inspecting || s.overdue || s.past(s.began.Add(diagnoseAfter))
}

// lookup is the query for an object along a chain. Of most, all that matters is that they exist.
func lookup(ref Ref) query {
	changes := ref.of(claimKind, replicaSetKind)
	return query{Ref: ref, untilFound: !changes, metadataOnly: !changes && !ref.of(storageClassKind)}
}

// eventsOf goes by UID, as a name outlives its object. Events of a cluster-scoped object are in "default".
func eventsOf(o *object) query {
	return query{
		Ref:    eventKind.named(cmp.Or(o.ref.Namespace, "default"), ""),
		fields: fields.OneTermEqualSelector("involvedObject.uid", string(o.UID)).String(),
	}
}

// find returns one object, or nil, and whether that is known.
func (s *scene) find(ref Ref) (o *object, known bool) {
	seen := s.look(lookup(ref))
	return seen.items[ref.Name], seen.known
}

// events returns the Events of an object, newest first.
func (s *scene) events(o *object) []*object {
	seen := s.look(eventsOf(o))
	// Times have a resolution of a second, and come from many clocks. The order of writes is exact.
	return slices.SortedFunc(maps.Values(seen.items), func(a, b *object) int {
		return cmp.Or(cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)), cmp.Compare(b.ResourceVersion, a.ResourceVersion))
	})
}

// latestEvent returns the newest Event that has one of the reasons, or an empty one.
func (s *scene) latestEvent(o *object, reasons ...string) *object {
	for _, event := range s.events(o) {
		if slices.Contains(reasons, event.Reason) {
			return event
		}
	}
	return &object{}
}

// examine records the Pod, and the container if any, that a cause is read from.
func (s *scene) examine(pod *object, c *containerStatus) {
	ref := pod.ref
	s.deepest, s.evidence = pod, Evidence{Pod: &ref}
	if c != nil {
		s.evidence.Container, s.evidence.Restarts = c.Name, c.Restarts
		s.evidence.Previous = c.State.Terminated == nil && c.Last.Terminated != nil
	}
}

func (s *scene) collectEvents() {
	o := cmp.Or(s.deepest, s.last)
	if o == nil || o.ref.of(secretKind) {
		return
	}
	events := s.events(o)
	for _, event := range slices.Backward(events[:min(len(events), maxEvidenceEvents)]) {
		s.evidence.Events = append(s.evidence.Events, Event{
			Object: o.ref, Type: oneLine(event.Type, maxDetail), Reason: oneLine(event.Reason, maxDetail), Message: oneLine(event.Message, maxDetail),
			Count: event.Count, Time: cmp.Or(event.LastTimestamp, event.CreationTimestamp),
		})
	}
}
