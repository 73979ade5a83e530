package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
)

// ErrPending says that a file is being fetched.
var ErrPending = errors.New("the artifact is being fetched")

// Flux's variables for reaching artifact servers from outside the cluster.
const (
	sourceControllerHost = "SOURCE_CONTROLLER_LOCALHOST"
	sourceWatcherHost    = "SOURCE_WATCHER_LOCALHOST"
)

// Artifacts hands out the files that sources publish.
type Artifacts struct {
	*sources
	// proven holds the ExternalArtifacts whose URL did yield their digest. Anyone
	// may write one, and knowing a digest must not unlock another tenant's file.
	proven sync.Map

	mu      sync.Mutex
	refills map[refillKey]*refill
}

// Path returns the local, digest-verified file of the artifact that owner (a
// HelmChart, OCIRepository or ExternalArtifact) publishes.
//
// It never blocks on the network. On a miss it starts or joins one background
// fetch, and returns ErrPending, or the last error while that backs off. wake is
// called once, when the file has arrived or there is another reason to ask again.
// Calls with the same waiter replace each other's wake.
func (a *Artifacts) Path(owner client.Object, published *meta.Artifact, waiter string, wake func()) (string, error) {
	source, isSource := owner.(object)
	if !isSource || published == nil {
		return "", fmt.Errorf("%s has no artifact", owner.GetName())
	}
	if err := digest.Digest(published.Digest).Validate(); err != nil {
		return "", fmt.Errorf("the artifact's digest %q cannot be checked: %w", published.Digest, err)
	}
	if file, ok := a.stored(source, published); ok {
		return file, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.join(source, published)
	if wake != nil {
		r.waiters[waiter] = wake
	}
	return "", r.err
}

func (a *Artifacts) stored(owner object, published *meta.Artifact) (string, bool) {
	if _, foreign := owner.(*sourcev1.ExternalArtifact); foreign {
		if _, ok := a.proven.Load(keyOf(owner, published)); !ok {
			return "", false
		}
	}
	return a.store.Path(digest.Digest(published.Digest))
}

// download fetches an artifact from the controller that publishes it.
func (s *sources) download(ctx context.Context, published *meta.Artifact, hostVariable string) error {
	session, err := s.charts.Session(ctx, chart.Access{Timeout: s.HTTPTimeout, Controller: hostVariable == sourceControllerHost})
	if err != nil {
		return err
	}
	address := published.URL
	if u, err := url.Parse(address); err == nil {
		u.Host = cmp.Or(os.Getenv(hostVariable), u.Host)
		address = u.String()
	}
	_, err = session.Artifact(ctx, address, digest.Digest(published.Digest))
	return err
}

// locate finds a file for the artifact server, and waits a while for one that must be fetched again.
func (a *Artifacts) locate(ctx context.Context, address artifact.Address) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		owner, err := a.publisher(ctx, address)
		if err != nil {
			return "", err
		}
		if file, ok := a.stored(owner, owner.GetArtifact()); ok {
			return file, nil
		}
		a.mu.Lock()
		r := a.join(owner, owner.GetArtifact())
		err, news := r.err, r.news
		a.mu.Unlock()
		if !errors.Is(err, ErrPending) {
			return "", err
		}
		select {
		case <-news:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (a *Artifacts) publisher(ctx context.Context, address artifact.Address) (object, error) {
	for kind, l := range a.loops {
		if strings.ToLower(kind) != address.Kind {
			continue
		}
		key := types.NamespacedName{Namespace: address.Namespace, Name: address.Name}
		if next, ok := l.writing.Load(key); ok && publishes(next.(object), address.File) {
			return next.(object), nil
		}
		obj, err := l.get(ctx, key)
		if apierrors.IsNotFound(err) {
			break
		}
		if err != nil {
			return nil, err
		}
		if publishes(obj, address.File) {
			return obj, nil
		}
	}
	return nil, fs.ErrNotExist
}

func publishes(obj object, file string) bool {
	published := obj.GetArtifact()
	return published != nil && (file == path.Base(published.Path) || file == viewOf(obj).latest)
}
