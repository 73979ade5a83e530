package inquiry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/record"
)

// Scope is which subjects are meant. An empty namespace is all of them.
type Scope struct{ Namespace, Selector string }

// Listing is the subjects in a scope.
type Listing struct {
	Summaries []Summary
	// Kinds are those that were listed, and Refusals the answers for those that the user may not list.
	Kinds    []schema.GroupVersionKind
	Refusals []error
}

// List summarizes the HelmReleases and the Applications. It fails if it may list none of the kinds.
func (c Cluster) List(ctx context.Context, kinds []schema.GroupVersionKind, scope Scope) (Listing, error) {
	found, errs := make([][]Summary, len(kinds)), make([]error, len(kinds))
	var group sync.WaitGroup
	for i, kind := range kinds {
		group.Go(func() { found[i], errs[i] = c.listKind(ctx, RefOf(kind, scope.Namespace, ""), scope.Selector) })
	}
	group.Wait()
	listing := Listing{Summaries: sorted(slices.Concat(found...))}
	for i, err := range errs {
		switch {
		case err == nil:
			listing.Kinds = append(listing.Kinds, kinds[i])
		case !apierrors.IsForbidden(err):
			return Listing{}, err
		default:
			listing.Refusals = append(listing.Refusals, err)
		}
	}
	if len(listing.Kinds) == 0 {
		return Listing{}, errors.Join(listing.Refusals...)
	}
	return listing, nil
}

func (c Cluster) listKind(ctx context.Context, ref cluster.Ref, selector string) ([]Summary, error) {
	data, err := c.Client.List(ctx, ref, selector)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(list.Items))
	for i, item := range list.Items {
		subject, err := Decode(ref, item)
		if err != nil {
			return nil, err
		}
		summaries[i] = subject.Summary()
	}
	return summaries, nil
}

// ListHelm summarizes the releases in Helm's storage, from the records' metadata alone.
func (c Cluster) ListHelm(ctx context.Context, scope Scope) (Listing, error) {
	selector := record.OwnerSelector
	if scope.Selector != "" {
		selector += "," + scope.Selector
	}
	secrets, err := c.Client.ListMetadata(ctx, cluster.Ref{Version: "v1", Kind: "Secret", Namespace: scope.Namespace}, selector)
	releases := map[cluster.Ref][]metav1.PartialObjectMetadata{}
	for _, secret := range secrets {
		ref := cluster.Ref{Kind: HelmKind, Namespace: secret.Namespace, Name: secret.Labels["name"]}
		releases[ref] = append(releases[ref], secret)
	}
	var summaries []Summary
	for ref, records := range releases {
		if history := record.HistoryOf(records); len(history) > 0 {
			summaries = append(summaries, (&Subject{Ref: ref, History: history}).Summary())
		}
	}
	return Listing{Summaries: sorted(summaries)}, err
}

func sorted(summaries []Summary) []Summary {
	slices.SortFunc(summaries, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return summaries
}

// Deleted is the verdict of a subject that a watch has seen go.
const Deleted Verdict = "deleted"

// Follow sends the summary of every subject of a kind, and then of each that changes, until ctx ends.
func (c Cluster) Follow(ctx context.Context, kind schema.GroupVersionKind, scope Scope, news chan<- Summary) error {
	mapping, err := c.Client.Discovery.Mapping(ctx, kind)
	if err != nil {
		return err
	}
	objects, err := dynamic.NewForConfigAndClient(c.Client.Config, c.Client.HTTP)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	resource := objects.Resource(mapping.Resource).Namespace(scope.Namespace)
	send := func(object any, gone bool) {
		summary, err := summarize(RefOf(kind, "", ""), object)
		if err != nil {
			fail(err)
			return
		} else if gone {
			summary = Summary{Kind: summary.Kind, Namespace: summary.Namespace, Name: summary.Name, Verdict: Deleted, Created: summary.Created}
		}
		select {
		case news <- summary:
		case <-ctx.Done():
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.LabelSelector = scope.Selector
				return resource.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.LabelSelector = scope.Selector
				stream, err := resource.Watch(ctx, options)
				if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
					fail(err)
				}
				return stream, err
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { send(object, false) }, UpdateFunc: func(_, object any) { send(object, false) },
			DeleteFunc: func(object any) { send(object, true) },
		},
	})
	informer.RunWithContext(ctx)
	return context.Cause(ctx)
}

func summarize(ref cluster.Ref, object any) (Summary, error) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	data, err := json.Marshal(object)
	if err != nil {
		return Summary{}, err
	}
	subject, err := Decode(ref, data)
	return subject.Summary(), err
}
