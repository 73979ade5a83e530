package source

import (
	"context"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// fileRetention is how long a file that no source publishes outlives its last use.
	fileRetention = 2 * time.Minute
	// answerRetention is the same for indexes, tag lists and credentials in memory.
	answerRetention = 2 * time.Hour
)

// onEveryReplica runs on a standby too, which fetches the files that it is asked to serve.
type onEveryReplica struct{ manager.RunnableFunc }

func (onEveryReplica) NeedLeaderElection() bool { return false }

func (a *Artifacts) keepTidy(ctx context.Context) error {
	ticker := time.NewTicker(fileRetention)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticker.C:
			if err := a.tidy(ctx, now); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "tidying the artifact cache")
			}
		}
	}
}

// tidy drops what is neither published nor in use. It makes no API request.
func (a *Artifacts) tidy(ctx context.Context, now time.Time) error {
	a.charts.Sweep(now.Add(-answerRetention))
	a.credentials.Sweep(now.Add(-answerRetention))

	lists := []client.ObjectList{&sourcev1.HelmChartList{}, &sourcev1.OCIRepositoryList{}}
	if !a.External {
		lists = append(lists, &sourcev1.HelmRepositoryList{})
	}
	for range a.proven.Range {
		lists = append(lists, &sourcev1.ExternalArtifactList{})
		break
	}
	files, keys := map[digest.Digest]bool{}, map[refillKey]bool{}
	for _, list := range lists {
		err := a.cache.List(ctx, list, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = apimeta.EachListItem(list, func(item runtime.Object) error {
				if published := item.(object).GetArtifact(); published != nil {
					files[digest.Digest(published.Digest)], keys[keyOf(item.(object), published)] = true, true
				}
				return nil
			})
		}
		if err != nil && !apimeta.IsNoMatchError(err) {
			return err
		}
	}
	for key := range a.proven.Range {
		if !keys[key.(refillKey)] {
			a.proven.Delete(key)
		}
	}
	return a.store.Sweep(files, now.Add(-fileRetention))
}
