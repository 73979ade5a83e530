package rig

import (
	"context"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/headwaycd/headway/test/cluster"
)

// Releases is the HelmRelease resource.
var Releases = helmv2.GroupVersion.WithResource("helmreleases")

// Check says whether a HelmRelease is in the awaited state.
type Check func(*helmv2.HelmRelease) bool

// Ready holds when a release is Ready at its current generation.
func Ready(release *helmv2.HelmRelease) bool {
	return Condition("Ready", metav1.ConditionTrue, "")(release)
}

// Condition holds when a condition has that status at the release's current
// generation, and its "reason: message" contains text.
func Condition(kind string, status metav1.ConditionStatus, text string) Check {
	return func(release *helmv2.HelmRelease) bool {
		c := meta.FindStatusCondition(release.Status.Conditions, kind)
		return c != nil && c.Status == status && c.ObservedGeneration == release.Generation && strings.Contains(c.Reason+": "+c.Message, text)
	}
}

// Conditions describes a release's conditions, a line each.
func Conditions(release *helmv2.HelmRelease) string {
	var b strings.Builder
	for _, c := range release.Status.Conditions {
		fmt.Fprintf(&b, "%s=%s %s: %s\n", c.Type, c.Status, c.Reason, c.Message)
	}
	return b.String()
}

// AwaitRelease watches a HelmRelease, from its present state on, until check holds.
func AwaitRelease(ctx context.Context, c *cluster.Cluster, namespace, name string, check Check) (*helmv2.HelmRelease, error) {
	client, selector := c.Dynamic().Resource(Releases).Namespace(namespace), "metadata.name="+name
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, metav1.ListOptions{FieldSelector: selector})
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = selector
			return client.Watch(ctx, opts)
		},
	}
	release := &helmv2.HelmRelease{}
	_, err := watchtools.UntilWithSync(ctx, source, &unstructured.Unstructured{}, nil, func(event watch.Event) (bool, error) {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Deleted {
			return false, nil
		}
		release = &helmv2.HelmRelease{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, release)
		return err == nil && check(release), err
	})
	if err != nil {
		return nil, fmt.Errorf("HelmRelease %s/%s at generation %d: %w\n%s", namespace, name, release.Generation, err, Conditions(release))
	}
	return release, nil
}

// MustAwaitRelease is AwaitRelease for tests, limited to cluster.Patience.
func MustAwaitRelease(t testing.TB, c *cluster.Cluster, namespace, name string, check Check) *helmv2.HelmRelease {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	release, err := AwaitRelease(ctx, c, namespace, name, check)
	if err != nil {
		t.Fatal(err)
	}
	return release
}
