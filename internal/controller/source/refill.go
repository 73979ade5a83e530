package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/chart"
)

// refillLifetime is how long a failing refill goes on after someone last asked
// for its file. Its waiters are then woken, and those that still care ask again.
const refillLifetime = 10 * time.Minute

type refillKey struct {
	owner       types.UID
	url, digest string
}

func keyOf(owner object, published *meta.Artifact) refillKey {
	return refillKey{owner.GetUID(), published.URL, published.Digest}
}

// refill is the fetching of a published file that storage lacks. Artifacts.mu guards it.
type refill struct {
	err     error
	askedAt time.Time
	waiters map[string]func()
	// news is closed whenever the waiters are woken.
	news chan struct{}
}

// join returns the refill of a file, and starts one if need be. The caller holds a.mu.
func (a *Artifacts) join(owner object, published *meta.Artifact) *refill {
	key := keyOf(owner, published)
	r := a.refills[key]
	if r == nil {
		r = &refill{err: ErrPending, waiters: map[string]func(){}, news: make(chan struct{})}
		a.refills[key] = r
		go a.run(a.lifetime, key, r, owner.DeepCopyObject().(object), published.DeepCopy())
	}
	r.askedAt = time.Now()
	return r
}

func (a *Artifacts) run(ctx context.Context, key refillKey, r *refill, owner object, published *meta.Artifact) {
	defer a.notify(r, func() bool { delete(a.refills, key); return true })
	p := pass{refill: true, began: time.Now(), since: time.Now().Add(-owner.GetRequeueAfter() / 2)}
	for failures := 0; ; failures++ {
		err := a.fetch(ctx, owner, published, p)
		if err == nil {
			return
		}
		var wanted bool
		a.notify(r, func() bool {
			changed := r.err.Error() != err.Error()
			r.err, wanted = err, time.Since(r.askedAt) < refillLifetime
			return changed
		})
		pause(ctx, err, time.Since(p.began), failures)
		if owner = a.stillPublishing(ctx, owner, key); owner == nil || !wanted {
			return
		}
		p.since, p.urgent = time.Now(), true
	}
}

// pause waits between attempts: briefly for a file that is expected back, and ever longer for one that was refused.
func pause(ctx context.Context, err error, failingFor time.Duration, failures int) {
	if outage, ok := errors.AsType[*chart.OutageError](err); ok {
		outage.Wait(ctx)
		return
	}
	delay := chart.Pause(failingFor)
	if !errors.Is(err, ErrPending) && !errors.Is(err, chart.StatusError(http.StatusNotFound)) {
		delay = backoff(failures + 1)
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

// notify makes a change under the lock, and wakes the waiters if that says so.
func (a *Artifacts) notify(r *refill, change func() (wake bool)) {
	a.mu.Lock()
	var waiters map[string]func()
	if change() {
		close(r.news)
		waiters, r.waiters, r.news = r.waiters, map[string]func(){}, make(chan struct{})
	}
	a.mu.Unlock()
	for _, wake := range waiters {
		wake()
	}
}

// stillPublishing returns the owner as it is now, or nil if the file is no longer its artifact.
func (a *Artifacts) stillPublishing(ctx context.Context, owner object, key refillKey) object {
	now := reflect.New(reflect.TypeOf(owner).Elem()).Interface().(object)
	if ctx.Err() != nil || a.cache.Get(ctx, client.ObjectKeyFromObject(owner), now) != nil || now.GetArtifact() == nil || keyOf(now, now.GetArtifact()) != key {
		return nil
	}
	return now
}

// fetch makes one attempt to bring a published file into storage.
func (a *Artifacts) fetch(ctx context.Context, owner object, published *meta.Artifact, p pass) error {
	if _, ok := a.stored(owner, published); ok {
		return nil
	}
	if _, foreign := owner.(*sourcev1.ExternalArtifact); foreign {
		err := a.download(ctx, published, sourceWatcherHost)
		if err == nil {
			a.proven.Store(keyOf(owner, published), true)
		}
		return err
	}
	l := a.loops[viewOf(owner).kind]
	if l == nil {
		return a.download(ctx, published, sourceControllerHost)
	}
	*viewOf(owner).artifact = published
	result, err := a.produce(ctx, owner, p)
	key := client.ObjectKeyFromObject(owner)
	switch {
	case err != nil:
		return err
	case published.HasDigest(result.blob.Digest.String()):
		return nil
	case !a.leading():
		return errors.New("the file cannot be made again as it was, and only the leader can publish another")
	// A spec that has changed since may give something else under the same revision.
	case published.HasRevision(result.revision) && result.file == path.Base(published.Path) && (built(owner) || viewOf(owner).suspended):
		l.republish(key, substitute{published.Digest, result})
		return ErrPending
	}
	l.poke(key)
	return fmt.Errorf("revision %q can no longer be fetched: the source now gives another %s", published.Revision, result.file)
}

func (a *Artifacts) leading() bool {
	select {
	case <-a.mgr.Elected():
		return true
	default:
		return false
	}
}
