package readiness

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// diagnoseAfter is how long a wait lasts before anything is read to explain it. Most end sooner.
	diagnoseAfter = 3 * time.Second
	// patience is how long a report is held back for an answer that would complete it.
	patience = 1500 * time.Millisecond
	// Limits on the streams of one Watch. Further targets take their turn as others become done.
	maxFollowed  = 64
	maxDiagnosed = 32
)

// Watch is a running wait. It is safe for concurrent use.
type Watch struct {
	observer *Observer
	opts     Options
	changed  func()
	// inspected is set for Inspect, and closed when every question has been answered.
	inspected chan struct{}

	mu      sync.Mutex
	ctx     context.Context // Feeds are opened long after the call that gave it.
	cancel  context.CancelFunc
	began   time.Time
	reports []ObjectReport
	open    map[*tracked]struct{}
	sources map[query]*subscription
	// unanswered counts the subscriptions that have had no answer yet.
	unanswered          int
	followed, diagnosed seats
	claims              claimUse
	// due are the targets to judge again before the lock is released.
	due   []*tracked
	dirty bool
}

// tracked is a target that is not done yet.
type tracked struct {
	subject
	index int
	// own is the query that follows the target itself.
	own query
	// dropped is set once the object has left a shared stream. Its last state is then no point to resume from.
	dropped bool
	// reads are the subscriptions that the last judgement used.
	reads []*subscription
	timer *time.Timer
	due   bool
}

// Report returns the present state. After Stop it no longer changes.
func (w *Watch) Report() Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return summarize(slices.Clone(w.reports))
}

// Stop ends the watch and its requests. It may be called more than once.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel != nil {
		w.cancel()
	}
	for t := range w.open {
		t.wakeAt(time.Time{}, nil)
	}
	w.open, w.sources, w.due = nil, nil, nil
}

func (w *Watch) start(ctx context.Context, targets []Target) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began, w.reports = time.Now(), make([]ObjectReport, len(targets))
	w.followed.free, w.diagnosed.free = maxFollowed, maxDiagnosed
	var open []*tracked
	for i, target := range targets {
		if t := w.admit(i, target); t != nil {
			open = append(open, t)
		}
	}
	if len(open) > 0 {
		w.ctx, w.cancel = context.WithCancel(ctx)
		w.open, w.sources = make(map[*tracked]struct{}, len(open)), map[query]*subscription{}
		for _, t := range open {
			w.open[t] = struct{}{}
			w.claims.add(t)
			w.schedule(t)
		}
		w.share(open)
	}
	w.settle()
	w.dirty = false
}

// admit judges a target by its first observation alone, and returns nil if that meets its goal.
func (w *Watch) admit(index int, target Target) *tracked {
	observed := target.Observed
	target.Observed = nil
	t := &tracked{subject: subject{Target: target}, index: index}
	w.reports[index] = ObjectReport{Ref: t.Ref, Verdict: Done, Started: t.Goal == Complete}
	plain := t.statusless() && w.opts.check(t.Ref) == nil
	if len(observed) > 0 {
		// Secrets and ConfigMaps can be large, and this spares decoding them.
		if t.Goal == Ready && plain && bytes.Contains(observed, []byte(`"resourceVersion"`)) && !bytes.Contains(observed, []byte(`"deletionTimestamp"`)) {
			return nil
		}
		// An observation that cannot be read is replaced by a fresh one.
		if o, err := decode(t.Ref, observed, &w.opts); err == nil && o.ResourceVersion != "" {
			t.observe(o)
		} else if err == nil && t.Goal == Ready {
			t.last = o
		}
	}
	s := w.scene(t)
	s.look = w.observer.remembered
	result := s.judge()
	if w.reports[index] = s.report(result); result.cause == nil {
		return nil
	}
	if result.cause.Verdict == Failed {
		// The failure is reported in a moment, together with what the Pods say about it.
		w.reports[index] = s.report(outcome{cause: because(CodeReconciling, Progressing, "its outcome is being read", t.Ref)})
	}
	t.own = query{Ref: t.Ref, metadataOnly: t.Goal == Exists || (t.Goal == Gone && !t.of(namespaceKind)) || (t.Goal == Ready && plain)}
	return t
}

func (w *Watch) scene(t *tracked) *scene {
	return &scene{subject: &t.subject, opts: &w.opts, now: time.Now(), began: w.began, inspecting: w.inspected != nil, claims: &w.claims}
}

// update runs edit under the lock, judges the targets that it made due, and announces a change.
func (w *Watch) update(edit func()) {
	w.mu.Lock()
	if w.open != nil && w.ctx.Err() == nil {
		edit()
		w.settle()
	}
	dirty := w.dirty
	w.dirty = false
	w.mu.Unlock()
	if dirty && w.changed != nil {
		w.changed()
	}
}

func (w *Watch) schedule(targets ...*tracked) {
	for _, t := range targets {
		if _, open := w.open[t]; open && !t.due {
			t.due, w.due = true, append(w.due, t)
		}
	}
}

func (w *Watch) settle() {
	for i := 0; i < len(w.due); i++ { //nolint:intrange // Judging one target can make others due.
		t := w.due[i]
		t.due = false
		if _, open := w.open[t]; open {
			w.evaluate(t)
		}
	}
	w.due = nil
	if len(w.open) > 0 && (w.inspected == nil || w.unanswered > 0) {
		return
	}
	if w.cancel != nil {
		w.cancel()
	}
	if w.inspected != nil {
		close(w.inspected)
	}
}

// evaluate judges one target. Whatever the judgement looks at is followed until a later one no longer does.
func (w *Watch) evaluate(t *tracked) {
	s, previous := w.scene(t), t.reads
	t.reads = nil
	s.look = func(q query) sight { return w.look(t, s, q) }
	w.refresh(t, s)
	result := s.judge()
	if result.cause != nil && s.inspecting {
		s.collectEvents()
	}
	report := s.report(result)
	if old := w.reports[t.index]; s.incomplete && result.cause != nil && !s.inspecting {
		report.Verdict, report.Cause = old.Verdict, old.Cause
	}
	w.publish(t.index, report)
	if result.cause == nil {
		previous, t.reads, s.wake = append(previous, t.reads...), nil, time.Time{}
		delete(w.open, t)
		w.schedule(w.followed.leave(t)...)
		w.schedule(w.diagnosed.leave(t)...)
	}
	w.schedule(w.claims.update(t, result.cause == nil)...)
	w.release(t, previous)
	t.wakeAt(s.wake, w)
}

func (w *Watch) publish(index int, report ObjectReport) {
	old := w.reports[index]
	w.dirty = w.dirty || !old.Cause.equal(report.Cause) || old.Note != report.Note || old.Started != report.Started
	w.reports[index] = report
}

// wakeAt has the target judged again at the given time, or not at all if that is zero.
func (t *tracked) wakeAt(when time.Time, w *Watch) {
	switch {
	case when.IsZero() && t.timer != nil:
		t.timer.Stop()
	case when.IsZero():
	case t.timer != nil:
		t.timer.Reset(time.Until(when))
	default:
		t.timer = time.AfterFunc(time.Until(when), func() { w.update(func() { w.schedule(t) }) })
	}
}

// seats limits how many targets do something at once. The others are served in the order in which they asked.
type seats struct {
	free int
	// seated is false for a target that waits.
	seated  map[*tracked]bool
	waiting []*tracked
}

func (s *seats) take(t *tracked) bool {
	if seated, asked := s.seated[t]; asked {
		return seated
	}
	if s.seated == nil {
		s.seated = map[*tracked]bool{}
	}
	if s.seated[t] = s.free > 0; s.seated[t] {
		s.free--
	} else {
		s.waiting = append(s.waiting, t)
	}
	return s.seated[t]
}

// leave returns the target, if any, that takes over t's seat.
func (s *seats) leave(t *tracked) []*tracked {
	seated := s.seated[t]
	delete(s.seated, t)
	if !seated {
		return nil
	}
	for len(s.waiting) > 0 {
		next := s.waiting[0]
		s.waiting = s.waiting[1:]
		if _, waits := s.seated[next]; waits {
			s.seated[next] = true
			return []*tracked{next}
		}
	}
	s.free++
	return nil
}
