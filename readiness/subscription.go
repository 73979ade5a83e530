package readiness

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// shareFrom is the number of targets of one kind and namespace from which they share a stream.
const shareFrom = 4

// subscription is the state of one query, and the targets that read it. The Watch's lock guards it.
type subscription struct {
	query query
	sight
	opened  time.Time
	cancel  context.CancelFunc
	readers map[*tracked]struct{}
	// members are the targets by name, if this is a stream that they share.
	members map[string]*tracked
}

// refresh brings what the target knows of itself up to date.
func (w *Watch) refresh(t *tracked, s *scene) {
	if t.Goal == Served || t.Goal == Reachable {
		return
	}
	if t.own.Name == "" {
		// An object drops out of a shared stream when it loses a label, so only its own stream can say that it is gone.
		if shared := w.read(t, t.own); shared.err == nil && shared.items[t.Name] != nil {
			t.observe(shared.items[t.Name])
			return
		}
		t.own, t.dropped = query{Ref: t.Ref}, true
	}
	if !s.inspecting && !w.followed.take(t) {
		return
	}
	own := w.read(t, t.own)
	if t.err = own.err; own.known {
		t.observe(own.items[t.Name])
	}
}

// look answers a question of a diagnosis.
func (w *Watch) look(t *tracked, s *scene, q query) sight {
	if remembered := w.observer.remembered(q); remembered.known {
		return remembered
	}
	// These can decide that a goal is met, or are needed just once, so they do not queue.
	decisive := q.once || t.Goal == Served || t.Goal == Reachable || t.of(claimKind)
	if !decisive && !s.inspecting && !w.diagnosed.take(t) {
		return sight{}
	}
	sub := w.read(t, q)
	if !sub.answered() && !s.past(sub.opened.Add(patience)) {
		s.incomplete = true
	}
	return sub.sight
}

// read returns the subscription to q, opening it if need be, and notes that t depends on it.
func (w *Watch) read(t *tracked, q query) *subscription {
	sub := w.sources[q]
	if sub == nil {
		var seeds []*object
		if q == t.own && t.seen && !t.absent && !t.dropped {
			seeds = append(seeds, t.last)
		}
		sub = w.subscribe(q, q.of(t.Ref) || q.of(claimKind) || t.Goal == Reachable, seeds)
	}
	sub.readers[t] = struct{}{}
	if !slices.Contains(t.reads, sub) {
		t.reads = append(t.reads, sub)
	}
	return sub
}

// subscribe starts a feed. With seeds, it resumes from the oldest of them and reads nothing.
func (w *Watch) subscribe(q query, judged bool, seeds []*object) *subscription {
	ctx, cancel := context.WithCancel(w.ctx)
	sub := &subscription{query: q, opened: time.Now(), cancel: cancel, readers: map[*tracked]struct{}{}}
	w.sources[q] = sub
	f := &feed{observer: w.observer, query: q, deliver: func(c change) { w.receive(sub, c) }}
	f.query.once = q.once || w.inspected != nil
	if judged {
		f.rules = &w.opts
	}
	if len(seeds) > 0 {
		sub.known, sub.items = true, make(map[string]*object, len(seeds))
	} else {
		w.unanswered++
	}
	for _, seed := range seeds {
		sub.items[seed.Name] = seed
		if f.version == "" || older(seed.ResourceVersion, f.version) {
			f.version = seed.ResourceVersion
		}
	}
	if !f.query.once || len(seeds) == 0 {
		go f.run(ctx)
	}
	return sub
}

func older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// release ends those of t's previous subscriptions that nothing reads any more.
func (w *Watch) release(t *tracked, previous []*subscription) {
	for _, sub := range previous {
		if slices.Contains(t.reads, sub) {
			continue
		}
		delete(sub.readers, t)
		if sub.members[t.Name] == t {
			delete(sub.members, t.Name)
			delete(sub.items, t.Name)
		}
		if len(sub.readers) == 0 && len(sub.members) == 0 && w.sources[sub.query] == sub {
			sub.cancel()
			delete(w.sources, sub.query)
			if !sub.answered() {
				w.unanswered--
			}
		}
	}
}

func (w *Watch) receive(sub *subscription, c change) {
	if c.deleted {
		// The last state can hold an outcome that no earlier event showed.
		c.one.final = true
		w.receive(sub, change{one: c.one})
	}
	w.update(func() {
		if w.sources[sub.query] != sub {
			return
		}
		if !sub.answered() {
			w.unanswered--
		}
		w.schedule(sub.apply(c)...)
		if sub.query.untilFound && len(sub.items) > 0 {
			sub.cancel()
		}
	})
}

// apply takes in a change, and returns the targets that it concerns.
func (sub *subscription) apply(c change) []*tracked {
	sub.err = c.err
	switch {
	case c.err != nil:
		if !refused(c.err) && sub.members != nil {
			sub.err = nil // The feed tries again, which is cheaper than a stream for each member.
			return nil
		}
	case c.all != nil:
		sub.known, sub.items = true, c.all
	case c.one == nil:
	case sub.members != nil && sub.members[c.one.Name] == nil:
		return nil
	case c.deleted:
		delete(sub.items, c.one.Name)
	default:
		// A shared stream starts at its oldest member's version, and so replays the past of the others.
		if old := sub.items[c.one.Name]; old == nil || !older(c.one.ResourceVersion, old.ResourceVersion) {
			sub.items[c.one.Name] = c.one
		}
	}
	if c.one != nil && sub.members != nil {
		return []*tracked{sub.members[c.one.Name]}
	}
	return slices.SortedFunc(maps.Keys(sub.readers), func(a, b *tracked) int { return a.index - b.index })
}

// share gives one stream to many targets of a kind and namespace, if they have labels in common that set them apart.
func (w *Watch) share(targets []*tracked) {
	if len(targets) < shareFrom {
		return
	}
	groups := map[Ref]map[string]*tracked{}
	for _, t := range targets {
		if t.Goal == Ready && t.seen {
			kind := t.named(t.Namespace, "")
			if groups[kind] == nil {
				groups[kind] = map[string]*tracked{}
			}
			groups[kind][t.Name] = t
		}
	}
	for kind, members := range groups {
		var seeds []*object
		for _, t := range members {
			seeds = append(seeds, t.last)
		}
		q := query{Ref: kind, labels: commonLabels(seeds), epoch: "shared"}
		if len(members) < shareFrom || q.labels == "" {
			continue
		}
		w.subscribe(q, true, seeds).members = members
		for _, t := range members {
			t.own = q
		}
	}
}

// commonLabels returns a selector for the labels that all the objects have, or nothing if every release has those.
func commonLabels(objects []*object) string {
	common := maps.Clone(objects[0].Labels)
	for _, o := range objects[1:] {
		maps.DeleteFunc(common, func(key, value string) bool {
			got, found := o.Labels[key]
			return !found || got != value
		})
	}
	delete(common, "app.kubernetes.io/managed-by")
	delete(common, "heritage")
	return labels.Set(common).String()
}

// claimUse knows which claims are mounted by targets that are not done yet.
type claimUse struct {
	targets map[Ref]*tracked
	users   map[Ref]int
	// counted holds each workload's share of users. unseen holds the workloads that have not been read yet.
	counted map[*tracked][]Ref
	unseen  map[*tracked]struct{}
}

func (u *claimUse) add(t *tracked) {
	if u.targets == nil {
		*u = claimUse{map[Ref]*tracked{}, map[Ref]int{}, map[*tracked][]Ref{}, map[*tracked]struct{}{}}
	}
	if t.of(claimKind) {
		u.targets[claimKind.named(t.Namespace, t.Name)] = t
	} else if t.runsPods() {
		u.unseen[t] = struct{}{}
	}
}

// update takes note of a target that has been judged, and returns the claims to judge again.
func (u *claimUse) update(t *tracked, done bool) []*tracked {
	if len(u.targets) == 0 {
		return nil
	}
	var due []*tracked
	if _, unseen := u.unseen[t]; unseen && (t.seen || t.err != nil || done) {
		if delete(u.unseen, t); len(u.unseen) == 0 {
			due = slices.Collect(maps.Values(u.targets))
		}
		if t.last != nil {
			u.counted[t] = t.last.claims()
		}
		for _, claim := range u.counted[t] {
			u.users[claim]++
		}
	}
	if done {
		for _, claim := range u.counted[t] {
			if u.users[claim]--; u.targets[claim] != nil {
				due = append(due, u.targets[claim])
			}
		}
		delete(u.counted, t)
	}
	return due
}

// mayBeUsed reports whether a target that is not done mounts the claim, or might.
func (u *claimUse) mayBeUsed(claim Ref) bool {
	return u.targets == nil || len(u.unseen) > 0 || u.users[claimKind.named(claim.Namespace, claim.Name)] > 0
}
