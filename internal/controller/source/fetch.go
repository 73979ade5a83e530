package source

import (
	"context"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
)

// Fetch puts into store the chart that a HelmChart, an OCIRepository or an ExternalArtifact would
// publish, with no controller: it goes to the origin with the credentials that reader gives, or
// with the user's registry logins in place of a cloud identity. The object need not exist in the cluster. The result has the artifact's revision and digest.
func Fetch(ctx context.Context, reader client.Reader, store *artifact.Store, source client.Object) (*meta.Artifact, error) {
	logins, err := chart.StoredCredentials("")
	if err != nil {
		return nil, err
	}
	s := &sources{
		Options: Options{HTTPTimeout: defaultHTTPTimeout}, lifetime: ctx, cache: reader, live: reader, clouds: &clouds{stored: logins},
		store: store, charts: chart.NewClient(ctx, store, chart.Limits{}), secretReads: make(chan struct{}, 1),
	}
	var made product
	switch obj := source.(type) {
	case *sourcev1.HelmChart:
		made, err = chartPass{s, pass{began: time.Now()}, &sourcev1.HelmChart{ObjectMeta: obj.ObjectMeta, Spec: obj.Spec}}.fromOrigin(ctx)
	case *sourcev1.OCIRepository:
		made, err = s.produceOCI(ctx, &sourcev1.OCIRepository{ObjectMeta: obj.ObjectMeta, Spec: obj.Spec}, pass{began: time.Now()})
	case object:
		if obj.GetArtifact() == nil {
			return nil, fmt.Errorf("%s has no artifact", obj.GetName())
		}
		return obj.GetArtifact(), s.download(ctx, obj.GetArtifact(), sourceWatcherHost)
	}
	return &meta.Artifact{Revision: made.revision, Digest: made.blob.Digest.String()}, err
}

func (c chartPass) fromOrigin(ctx context.Context) (product, error) {
	ref, source := c.obj.Spec.SourceRef, NewUpstream(c.obj.Spec.SourceRef.Kind)
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: c.obj.Namespace, Name: ref.Name}, source); err != nil {
		return product{}, err
	}
	switch repository, isRepository := source.(*sourcev1.HelmRepository); {
	case isRepository && viewOf(repository).inert:
		return c.fromRegistry(ctx, repository)
	case isRepository:
		repository.Spec.Suspend = true // The index is new, so a miss is no reason to ask again.
		return c.fromIndex(ctx, repository)
	case source.GetArtifact() == nil:
		return product{}, fmt.Errorf("%s '%s' has no artifact", ref.Kind, ref.Name)
	}
	return c.fromTree(ctx, source.GetArtifact())
}

// Upstream is a source that a HelmChart can refer to.
type Upstream = object

// NewUpstream returns an empty source of the kind in a HelmChart's sourceRef.
func NewUpstream(kind string) Upstream {
	switch kind {
	case sourcev1.GitRepositoryKind:
		return &sourcev1.GitRepository{}
	case sourcev1.BucketKind:
		return &sourcev1.Bucket{}
	}
	return &sourcev1.HelmRepository{}
}
