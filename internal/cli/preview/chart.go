package preview

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/equality"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/render"
)

// proxyPatience bounds the wait for an answer through the API server, which a network policy may swallow.
const proxyPatience = 5 * time.Second

// chart returns the chart that the controller would render for a spec. That is the one which its
// source has published, unless the source would change. Then, and where the artifact server cannot
// be reached, the chart comes from its origin.
func (p *Previewer) chart(ctx context.Context, hr *helmv2.HelmRelease) (render.Chart, release.Chart, error) {
	kind, name := release.SourceOf(hr)
	from, unchanged, err := p.source(ctx, hr)
	if err != nil {
		return render.Chart{}, release.Chart{}, fmt.Errorf("%s %s: %w", kind, name, err)
	}
	published := from.GetArtifact()
	if !unchanged || !p.throughAPIServer(ctx, published) {
		if published, err = p.fromOrigin(ctx, from); err != nil {
			return render.Chart{}, release.Chart{}, fmt.Errorf("fetching the chart of %s %s: %w", kind, name, err)
		}
	}
	path, _ := p.Store.Path(digest.Digest(published.Digest))
	file := render.Chart{Path: path, Digest: published.Digest}
	metadata, err := p.Renderer.Metadata(ctx, file)
	if err != nil {
		return file, release.Chart{}, err
	}
	if repository, ok := from.(*sourcev1.OCIRepository); ok {
		repository.Status.Artifact = published
	} else if helmChart, ok := from.(*sourcev1.HelmChart); ok {
		helmChart.Status.Artifact = published
	}
	identity, err := p.Policy.WithDigest(release.Chart{Name: metadata.Name, Version: metadata.Version}, from)
	if identity.OCIDigest != "" {
		file.Version = identity.Version
	}
	return file, identity, err
}

// source returns a spec's source as it would be, and whether the cluster has it so already.
func (p *Previewer) source(ctx context.Context, hr *helmv2.HelmRelease) (from release.Source, unchanged bool, err error) {
	kind, name := release.SourceOf(hr)
	live, wanted := release.NewSource(kind), release.NewSource(kind)
	liveErr := p.Cluster.Typed.Get(ctx, name, live)
	if hr.Spec.Chart != nil {
		wanted = release.HelmChartOf(hr)
	} else if err := p.reader().Get(ctx, name, wanted); err != nil {
		return nil, false, err
	}
	unchanged = liveErr == nil
	switch wanted := wanted.(type) {
	case *sourcev1.HelmChart:
		live := live.(*sourcev1.HelmChart)
		unchanged = unchanged && equality.Semantic.DeepEqual(wanted.Spec, live.Spec) && live.Status.ObservedGeneration == live.Generation &&
			!p.redefines(wanted.Spec.SourceRef.Kind, wanted.Namespace, wanted.Spec.SourceRef.Name)
	case *sourcev1.OCIRepository:
		live := live.(*sourcev1.OCIRepository)
		unchanged = unchanged && equality.Semantic.DeepEqual(wanted.Spec, live.Spec) && live.Status.ObservedGeneration == live.Generation
	}
	if unchanged {
		return live, true, nil
	}
	wanted.SetGeneration(live.GetGeneration() + 1) // Values files put it into the chart's version.
	return wanted, false, nil
}

func (p *Previewer) redefines(kind, namespace, name string) bool {
	return slices.ContainsFunc(p.Objects, func(object manifest.Object) bool {
		return object.Kind == kind && object.Namespace == namespace && object.Name == name
	})
}

func (p *Previewer) fromOrigin(ctx context.Context, from release.Source) (*meta.Artifact, error) {
	if helmChart, ok := from.(*sourcev1.HelmChart); ok && helmChart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		// A Git repository or a bucket is read through its artifact, which Fetch finds in the store.
		tree := source.NewUpstream(helmChart.Spec.SourceRef.Kind)
		if p.reader().Get(ctx, client.ObjectKey{Namespace: helmChart.Namespace, Name: helmChart.Spec.SourceRef.Name}, tree) == nil {
			p.throughAPIServer(ctx, tree.GetArtifact())
		}
	}
	return source.Fetch(ctx, p.reader(), p.Store, from)
}

// throughAPIServer downloads an artifact from a Service by the API server's proxy, and reports whether it could.
func (p *Previewer) throughAPIServer(ctx context.Context, published *meta.Artifact) bool {
	if published == nil || digest.Digest(published.Digest).Validate() != nil {
		return false
	}
	address, err := url.Parse(published.URL)
	if err != nil {
		return false
	}
	host := strings.Split(address.Hostname(), ".")
	core, err := corev1client.NewForConfigAndClient(p.Cluster.Client.Config, p.Cluster.Client.HTTP)
	if len(host) < 3 || host[2] != "svc" || err != nil {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unanswered := time.AfterFunc(proxyPatience, cancel)
	stream, err := core.Services(host[1]).ProxyGet(address.Scheme, host[0], cmp.Or(address.Port(), "80"), address.Path, nil).Stream(ctx)
	if unanswered.Stop(); err != nil {
		return false
	}
	defer stream.Close()
	_, err = p.Store.Put(stream, artifact.Expect{Digest: digest.Digest(published.Digest), MaxSize: chart.DefaultLimits.Artifact})
	return err == nil
}
