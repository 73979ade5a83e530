package release

import (
	"context"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/drift"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

// memory is what the controller keeps about a release between passes. It only saves requests and
// holds watches: all that a decision needs is in the status and the records.
type memory struct {
	uid  types.UID
	wake func()
	// written is the release as this controller last wrote it, until the cache has caught up.
	written *helmv2.HelmRelease
	// conflicted means that the release has changed behind the cache's back.
	conflicted  bool
	unconfirmed unconfirmed
	// unsure means that a pass broke off, so there may be records that neither the status nor the cache shows.
	unsure bool

	// generation is the spec that the fields below were derived from.
	generation int64
	// generationSeen is when this controller first saw that generation.
	generationSeen time.Time
	checks         *readiness.Checks
	readyExprs     []cel.Program
	// recheckAt is when the interval next runs out.
	recheckAt time.Time
	values    valuesMemory
	chart     chartMemory
	drift     *drift.Memo

	// release is nil while the release is settled.
	release      *rollout.Release
	historyKnown bool
	stranger     strangerMemory

	blocker blockerWatch
	// stopValuesWatch ends the watches on values objects, which a release has while it is stuck.
	stopValuesWatch context.CancelFunc
	// readable remembers which other releases this one's identity may read.
	readable map[types.NamespacedName]bool

	deletionSeen, troubleSince time.Time
	standing                   Standing
}

// memoryOf returns a release's memory. Only one pass at a time uses it.
func (c *controller) memoryOf(name types.NamespacedName) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memories[name] == nil {
		c.memories[name] = &memory{wake: func() { c.wake(name) }}
	}
	return c.memories[name]
}

func (c *controller) forget(name types.NamespacedName, m *memory) {
	m.rest()
	m.standing.moveTo(Standing{})
	passDuration.DeleteLabelValues(helmv2.HelmReleaseKind, name.Name, name.Namespace)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.memories, name)
}

// rest ends every watch, and drops what only a release in motion needs.
func (m *memory) rest() {
	m.closeRelease()
	m.blocker.reset()
	m.unwatchValues()
	m.readable = nil
}

func (m *memory) closeRelease() {
	if m.release != nil {
		m.release.StopWatching()
	}
	m.release, m.historyKnown = nil, false
}
