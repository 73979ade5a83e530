package fault

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/headwaycd/headway/test/rig"
)

var (
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
	jobs       = batchv1.SchemeGroupVersion.WithResource("jobs")
	helmCharts = sourcev1.GroupVersion.WithResource("helmcharts")
)

// sighting is one version of one object.
type sighting struct {
	// at is the resourceVersion. One etcd holds every kind, so it orders changes across kinds too.
	at             int
	kind, name     string
	uid            types.UID
	deleting, gone bool
	hook           bool
	// message is a ConfigMap's.
	message string
	// revision and status are a release record's.
	revision int
	status   string
	release  *helmv2.HelmRelease
}

// witness notes every change in the cluster. It watches the API server directly, so no fault touches it.
type witness struct {
	informers []cache.SharedIndexInformer

	mu     sync.Mutex
	latest int
	byName map[string][]sighting
}

func startWitness(ctx context.Context) (*witness, error) {
	w := &witness{byName: map[string][]sighting{}}
	factory := dynamicinformer.NewDynamicSharedInformerFactory(local.Dynamic(), 0)
	for _, resource := range []schema.GroupVersionResource{configMaps, secrets, pods, jobs, helmCharts, rig.Releases} {
		informer := factory.ForResource(resource).Informer()
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { w.note(item, false) },
			UpdateFunc: func(_, item any) { w.note(item, false) },
			DeleteFunc: func(item any) { w.note(item, true) },
		})
		if err != nil {
			return nil, err
		}
		w.informers = append(w.informers, informer)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return w, nil
}

func (w *witness) note(item any, gone bool) {
	tombstone, missed := item.(cache.DeletedFinalStateUnknown)
	if missed {
		item = tombstone.Obj
	}
	object, _ := item.(*unstructured.Unstructured)
	s := sighting{
		at: number(object.GetResourceVersion()), kind: object.GetKind(), name: object.GetName(), uid: object.GetUID(),
		deleting: object.GetDeletionTimestamp() != nil, gone: gone, hook: object.GetAnnotations()[releasev1.HookAnnotation] != "",
		revision: number(object.GetLabels()["version"]), status: object.GetLabels()["status"],
	}
	s.message, _, _ = unstructured.NestedString(object.Object, "data", "message")
	if s.kind == helmv2.HelmReleaseKind {
		s.release = &helmv2.HelmRelease{}
		utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, s.release))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest = max(w.latest, s.at); missed {
		s.at = w.latest
	}
	w.byName[object.GetNamespace()] = append(w.byName[object.GetNamespace()], s)
}

// caughtUp returns an error until every kind has been read up to a resourceVersion.
func (w *witness) caughtUp(version string) error {
	for _, informer := range w.informers {
		if at := informer.LastSyncResourceVersion(); number(at) < number(version) {
			return fmt.Errorf("the witness is at %s, and not yet at %s", at, version)
		}
	}
	return nil
}

// story returns all that has happened in a namespace, in order.
func (w *witness) story(namespace string) []sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortStableFunc(w.byName[namespace], func(a, b sighting) int { return cmp.Compare(a.at, b.at) })
	return slices.Clone(w.byName[namespace])
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// world is a namespace at one moment, by "Kind/name".
type world map[string]sighting

// replay shows each change to visit, with the world just before it, and returns the world at the end.
func replay(story []sighting, visit func(before world, change sighting)) world {
	w := world{}
	for _, change := range story {
		visit(w, change)
		if w[change.key()] = change; change.gone {
			delete(w, change.key())
		}
	}
	return w
}

func (s sighting) key() string { return s.kind + "/" + s.name }

// release returns the HelmRelease, or nil.
func (w world) release() *helmv2.HelmRelease { return w["HelmRelease/app"].release }

// records returns the release's records, oldest first.
func (w world) records() []sighting {
	var records []sighting
	for _, s := range w {
		if s.revision > 0 {
			records = append(records, s)
		}
	}
	slices.SortFunc(records, func(a, b sighting) int { return cmp.Compare(a.revision, b.revision) })
	return records
}

// latest returns the newest record, or the zero value.
func (w world) latest() (record sighting) {
	if records := w.records(); len(records) > 0 {
		record = records[len(records)-1]
	}
	return record
}
