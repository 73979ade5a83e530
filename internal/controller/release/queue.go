package release

import (
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// remoteWorkers serve releases in other clusters, beside the local workers. Each cluster gets a few.
const remoteWorkers, workersPerRemote = 128, 4

// lane is a share of the queue: a namespace's releases in this cluster, or in one other.
type lane struct{ namespace, remote string }

type laneState struct {
	lane
	waiting []reconcile.Request
	busy    int
}

type entry struct {
	lane  *laneState
	added time.Time
	// busy means that a worker has it, and again that it was added since.
	busy, again bool
}

// fairQueue is a work queue that serves its lanes in turn. No lane may take every worker, so one
// whose passes are slow cannot hold up the others either.
type fairQueue struct {
	laneOf                 func(reconcile.Request) lane
	localWorkers, perLocal int

	mu      sync.Mutex
	changed *sync.Cond
	entries map[reconcile.Request]*entry
	lanes   map[lane]*laneState
	// turns holds the lanes that have something waiting, next first.
	turns                 []*laneState
	localBusy, remoteBusy int
	closed                bool
}

func newFairQueue(workers int, laneOf func(reconcile.Request) lane) *fairQueue {
	q := &fairQueue{
		laneOf: laneOf, localWorkers: workers, perLocal: max(1, workers*3/4),
		entries: map[reconcile.Request]*entry{}, lanes: map[lane]*laneState{},
	}
	q.changed = sync.NewCond(&q.mu)
	return q
}

func (q *fairQueue) Add(request reconcile.Request) {
	name := q.laneOf(request)
	q.mu.Lock()
	defer q.mu.Unlock()
	if known := q.entries[request]; known != nil || q.closed {
		if known != nil && known.busy {
			known.again = true
		}
		return
	}
	state := q.lanes[name]
	if state == nil {
		state = &laneState{lane: name}
		q.lanes[name] = state
	}
	if state.waiting = append(state.waiting, request); len(state.waiting) == 1 {
		q.turns = append(q.turns, state)
	}
	q.entries[request] = &entry{lane: state, added: time.Now()}
	q.changed.Signal()
}

func (q *fairQueue) Get() (request reconcile.Request, shutdown bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed {
		if i := slices.IndexFunc(q.turns, q.admits); i >= 0 {
			return q.take(i), false
		}
		q.changed.Wait()
	}
	return request, true
}

func (q *fairQueue) admits(state *laneState) bool {
	if state.remote != "" {
		return state.busy < workersPerRemote && q.remoteBusy < remoteWorkers
	}
	return state.busy < q.perLocal && q.localBusy < q.localWorkers
}

func (q *fairQueue) take(turn int) reconcile.Request {
	state := q.turns[turn]
	request := state.waiting[0]
	q.turns = slices.Delete(q.turns, turn, turn+1)
	if state.waiting = state.waiting[1:]; len(state.waiting) > 0 {
		q.turns = append(q.turns, state)
	}
	q.count(state, 1)
	q.entries[request].busy = true
	queueDelay.Observe(time.Since(q.entries[request].added).Seconds())
	return request
}

func (q *fairQueue) count(state *laneState, change int) {
	state.busy += change
	if state.remote != "" {
		q.remoteBusy += change
	} else {
		q.localBusy += change
	}
}

func (q *fairQueue) Done(request reconcile.Request) {
	q.mu.Lock()
	done := q.entries[request]
	delete(q.entries, request)
	if q.count(done.lane, -1); done.lane.busy == 0 && len(done.lane.waiting) == 0 {
		delete(q.lanes, done.lane.lane)
	}
	q.changed.Signal()
	q.mu.Unlock()
	if done.again {
		q.Add(request)
	}
}

func (q *fairQueue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.entries) - q.localBusy - q.remoteBusy
}

func (q *fairQueue) ShutDown() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}

// ShutDownWithDrain need not drain: every pass can be taken up again after a restart.
func (q *fairQueue) ShutDownWithDrain() { q.ShutDown() }

func (q *fairQueue) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed
}
