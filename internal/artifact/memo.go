package artifact

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
)

// errorLifetime lets a burst of callers share one failure. It is shorter than any retry pause.
const errorLifetime = 200 * time.Millisecond

// Memo remembers the answers of a slow function, and lets one call serve
// everyone who asks meanwhile. The zero value is ready for use.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*memoEntry[V]
}

type memoEntry[V any] struct {
	good    *memoCall[V] // the last call that succeeded
	last    *memoCall[V] // the latest call, perhaps still running
	askedAt time.Time
}

type memoCall[V any] struct {
	started, ended time.Time
	done           chan struct{}
	value          V
	err            error
}

// Get returns the answer of a call of fetch that started at or after since,
// and makes such a call if need be. fetch is given the last good answer, if
// any. It carries on for the others when ctx ends, so it must bound its own time.
func (m *Memo[K, V]) Get(ctx context.Context, key K, since time.Time, fetch func(previous V) (V, error)) (V, error) {
	for {
		call := m.join(key, since, fetch)
		select {
		case <-ctx.Done():
			var zero V
			return zero, ctx.Err()
		case <-call.done:
		}
		if call.err != nil || !call.started.Before(since) {
			return call.value, call.err
		}
	}
}

func (m *Memo[K, V]) join(key K, since time.Time, fetch func(V) (V, error)) *memoCall[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[key]
	if e == nil {
		if m.entries == nil {
			m.entries = map[K]*memoEntry[V]{}
		}
		e = &memoEntry[V]{}
		m.entries[key] = e
	}
	e.askedAt = time.Now()
	switch {
	case e.good != nil && !e.good.started.Before(since):
		return e.good
	case e.last != nil && e.last.ended.IsZero():
		return e.last
	case e.last != nil && e.last.err != nil && !e.last.started.Before(since) && time.Since(e.last.ended) < errorLifetime:
		return e.last
	}
	var previous V
	if e.good != nil {
		previous = e.good.value
	}
	call := &memoCall[V]{started: time.Now(), done: make(chan struct{})}
	e.last = call
	go func() {
		defer close(call.done)
		value, err := func() (_ V, err error) {
			defer Contain(&err)
			return fetch(previous)
		}()
		m.mu.Lock()
		defer m.mu.Unlock()
		call.value, call.err, call.ended = value, err, time.Now()
		if err == nil {
			e.good = call
		}
	}()
	return call
}

// Contain turns a panic into an error when it is deferred. Fetches parse what
// strangers serve, outside of any worker, and must fail alone.
func Contain(err *error) {
	if cause := recover(); cause != nil {
		slog.Error("a fetch panicked", "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("internal error: %v", cause)
	}
}

// GetValid is Get for answers that do not age, but hold only while valid says so.
func (m *Memo[K, V]) GetValid(ctx context.Context, key K, valid func(V) bool, fetch func() (V, error)) (V, error) {
	asked := time.Now()
	value, err := m.Get(ctx, key, time.Time{}, func(V) (V, error) { return fetch() })
	if err != nil || valid(value) {
		return value, err
	}
	return m.Get(ctx, key, asked, func(previous V) (V, error) {
		if valid(previous) {
			return previous, nil
		}
		return fetch()
	})
}

// Sweep forgets the answers that nobody has asked for after cutoff.
func (m *Memo[K, V]) Sweep(cutoff time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, e := range m.entries {
		if !e.askedAt.After(cutoff) && !e.last.ended.IsZero() {
			delete(m.entries, key)
		}
	}
}
