package release

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func request(namespace string, i int) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(i)}}
}

func queueOf(workers int) *fairQueue {
	return newFairQueue(workers, func(r reconcile.Request) lane {
		if strings.HasPrefix(r.Namespace, "remote") {
			return lane{r.Namespace, "kubeconfig"}
		}
		return lane{namespace: r.Namespace}
	})
}

func TestOneNamespacesBurstDoesNotHoldUpAnother(t *testing.T) {
	q := queueOf(1)
	for i := range 1000 {
		q.Add(request("burst", i))
	}
	q.Add(request("quiet", 0))
	first, _ := q.Get()
	q.Done(first)
	if second, _ := q.Get(); second.Namespace != "quiet" {
		t.Errorf("the second turn went to %v", second)
	}
}

func TestPassesThatNeverEndLeaveWorkersForOthers(t *testing.T) {
	q := queueOf(4)
	for i := range 100 {
		q.Add(request("slow", i))
		q.Add(request("remote-dead", i))
	}
	for range 3 + workersPerRemote {
		q.Get()
	}
	for _, namespace := range []string{"remote-alive", "quiet"} {
		q.Add(request(namespace, 0))
		if got, _ := q.Get(); got.Namespace != namespace {
			t.Errorf("the next turn went to %v, not to %s", got, namespace)
		}
	}
}

func TestEveryAddIsServedAndNoReleaseTwiceAtOnce(t *testing.T) {
	const releases, workers = 12, 4
	q, random := queueOf(workers), rand.New(rand.NewPCG(1, 2))
	type counts struct{ added, seen, busy atomic.Int64 }
	all := map[reconcile.Request]*counts{}
	for i := range releases {
		all[request(fmt.Sprint("ns", i%3), i)] = &counts{}
	}
	var group sync.WaitGroup
	served := make(chan struct{}, 1)
	for range 2 * workers {
		group.Go(func() {
			for r, closed := q.Get(); !closed; r, closed = q.Get() {
				if all[r].busy.Add(1) > 1 {
					t.Errorf("%v is in two passes", r)
				}
				all[r].seen.Store(all[r].added.Load())
				all[r].busy.Add(-1)
				q.Done(r)
				select {
				case served <- struct{}{}:
				default:
				}
			}
		})
	}
	for range 20000 {
		i := random.IntN(releases)
		r := request(fmt.Sprint("ns", i%3), i)
		all[r].added.Add(1)
		q.Add(r)
	}
	for _, c := range all {
		for c.seen.Load() != c.added.Load() {
			<-served // A lost add hangs here, until the test's timeout.
		}
	}
	q.ShutDown()
	group.Wait()
}
