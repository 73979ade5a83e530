package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/test/rig"
)

const (
	perNamespace = 10
	// submitters is how many requests the benchmark itself has under way.
	submitters = 8
)

type release = helmv2.HelmRelease

// releases writes HelmReleases and follows them, past the proxy.
type releases struct {
	client *rest.RESTClient
	store  cache.Store
}

func watchReleases(ctx context.Context, config *rest.Config) (*releases, error) {
	scheme := runtime.NewScheme()
	if err := helmv2.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &helmv2.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	source := cache.NewListWatchFromClient(client, rig.Releases.Resource, metav1.NamespaceAll, fields.Everything())
	go cache.NewReflector(source, &release{}, store, 0).RunWithContext(ctx)
	return &releases{client: client, store: store}, nil
}

// apply writes a release, and notes its generation in it.
func (rs *releases) apply(ctx context.Context, r *release) error {
	wanted := *r
	wanted.Generation = 0
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	var stored release
	err = rs.client.Patch(types.ApplyPatchType).Namespace(r.Namespace).Resource(rig.Releases.Resource).Name(r.Name).
		Param("fieldManager", "bench").Body(body).Do(ctx).Into(&stored)
	r.Generation = stored.Generation
	return err
}

// current returns the release as last seen, or an empty one if its latest write has not been seen.
func (rs *releases) current(r *release) *release {
	item, _, _ := rs.store.Get(r)
	if seen, ok := item.(*release); ok && seen.Generation >= r.Generation {
		return seen
	}
	return &release{}
}

// newReleases describes n releases of a chart, and creates their namespaces.
func (t *trial) newReleases(prefix, chart string, n int) []*release {
	set := make([]*release, n)
	var namespace string
	for i := range set {
		if i%perNamespace == 0 {
			t.do(func() (err error) {
				namespace, err = t.cluster.CreateNamespace(t.ctx, prefix)
				return err
			})
		}
		set[i] = &release{
			TypeMeta:   metav1.TypeMeta{APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: prefix},
			Spec: helmv2.HelmReleaseSpec{
				Interval: metav1.Duration{Duration: time.Hour},
				Chart: &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{
					Chart:     chart,
					SourceRef: helmv2.CrossNamespaceObjectReference{Kind: "HelmRepository", Namespace: sourceNamespace, Name: sourceName},
				}},
			},
		}
		if n > 1 {
			set[i].Name += fmt.Sprint("-", i)
		}
	}
	return set
}

// setValues replaces the releases' values with the given YAML.
func (t *trial) setValues(set []*release, values string) {
	t.do(func() error {
		raw, err := yaml.YAMLToJSON([]byte(values))
		for _, r := range set {
			r.Spec.Values = &apiextensionsv1.JSON{Raw: raw}
		}
		return err
	})
}

// inParallel runs a step for each of n items.
func (t *trial) inParallel(n int, step func(i int) error) {
	t.do(func() error {
		var group errgroup.Group
		group.SetLimit(submitters)
		for i := range n {
			group.Go(func() error { return step(i) })
		}
		return group.Wait()
	})
}

func (t *trial) submit(set []*release) {
	var floorWrites errgroup.Group
	t.inParallel(len(set), func(i int) error {
		err := t.releases.apply(t.ctx, set[i])
		if err == nil && t.floor != nil {
			floorWrites.Go(func() error { return t.floor.rollOut(t.ctx, set[i]) })
		}
		return err
	})
	t.do(floorWrites.Wait)
}

// await waits until check has held for each release.
func (t *trial) await(set []*release, check rig.Check) {
	if t.err != nil {
		return
	}
	next := 0
	t.poll(2*time.Millisecond, func() string {
		for ; next < len(set); next++ {
			if !check(t.releases.current(set[next])) {
				return "waiting"
			}
		}
		return ""
	})
	if errors.Is(t.err, errLimit) {
		left := slices.DeleteFunc(slices.Clone(set), func(r *release) bool { return check(t.releases.current(r)) })
		t.err = fmt.Errorf("%w: %d of %d left\n%s:\n%s", errLimit, len(left), len(set), set[next].Name, rig.Conditions(t.releases.current(set[next])))
	}
}

func isReady(r *release) bool { return rig.Ready(r) && r.Status.ObservedGeneration == r.Generation }

// deploy submits the releases, and waits until they are Ready.
func (t *trial) deploy(set []*release) {
	t.submit(set)
	t.await(set, isReady)
}

// recheck asks for a reconciliation as `flux reconcile` does, and waits until it is done.
func (t *trial) recheck(set []*release) {
	token := time.Now().Format(time.RFC3339Nano)
	for _, r := range set {
		r.Annotations = map[string]string{meta.ReconcileRequestAnnotation: token}
	}
	t.submit(set)
	t.await(set, func(r *release) bool { return r.Status.LastHandledReconcileAt == token && isReady(r) })
}

// remarkHistory notes how many revisions and failures a release took.
func (t *trial) remarkHistory(r *release) {
	t.remark(func(row) string {
		status := t.releases.current(r).Status
		if len(status.History) == 0 {
			return "no history"
		}
		return fmt.Sprintf("revision %d, %d failures", status.History[0].Version, status.Failures)
	})
}
