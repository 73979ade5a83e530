package node

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
)

const (
	podWorkers = 8
	retryDelay = 250 * time.Millisecond
)

// Kubelet plays the kubelet of every Node in a cluster.
type Kubelet struct {
	client   kubernetes.Interface
	pods     corelisters.PodLister
	queue    workqueue.TypedDelayingInterface[cache.ObjectName]
	recorder record.EventRecorder

	mu        sync.Mutex
	sandboxes map[cache.ObjectName]*sandbox // Each is used by one worker at a time.
	lastIP    netip.Addr
	forwards  map[string]string // Pod IP to loopback port.
	waiters   map[source]sets.Set[cache.ObjectName]
	pushed    sets.Set[string]
	released  sets.Set[cache.ObjectName]
	starts    map[cache.ObjectName]map[string]int // By Pod or Job, then by container.
}

// Start runs the kubelet and the volume provisioner until the context ends.
func Start(ctx context.Context, config *rest.Config) (*Kubelet, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects := informers.NewSharedInformerFactory(client, 0)
	names := metadatainformer.NewSharedInformerFactory(metadataClient, 0)
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})

	k := &Kubelet{
		client:    client,
		pods:      objects.Core().V1().Pods().Lister(),
		recorder:  events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet"}),
		sandboxes: map[cache.ObjectName]*sandbox{},
		lastIP:    netip.MustParseAddr(hostIP),
		forwards:  map[string]string{},
		waiters:   map[source]sets.Set[cache.ObjectName]{},
		pushed:    sets.New[string](),
		released:  sets.New[cache.ObjectName](),
		starts:    map[cache.ObjectName]map[string]int{},
	}
	k.queue = work(ctx, podWorkers, k.sync)
	err = errors.Join(
		onChange(objects.Core().V1().Pods().Informer(), k.queue.Add),
		onChange(names.ForResource(corev1.SchemeGroupVersion.WithResource("secrets")).Informer(), k.wakeWaiters(secret)),
		onChange(names.ForResource(corev1.SchemeGroupVersion.WithResource("configmaps")).Informer(), k.wakeWaiters(configMap)),
		provision(ctx, client, objects),
	)
	objects.Start(ctx.Done())
	names.Start(ctx.Done())
	return k, err
}

// work returns a queue whose items are handled, and retried on error, until the context ends.
func work(ctx context.Context, workers int, handle func(context.Context, cache.ObjectName) error) workqueue.TypedDelayingInterface[cache.ObjectName] {
	queue := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[cache.ObjectName]{})
	context.AfterFunc(ctx, queue.ShutDown)
	for range workers {
		go func() {
			for name, closed := queue.Get(); !closed; name, closed = queue.Get() {
				if err := handle(ctx, name); err != nil && !apierrors.IsNotFound(err) {
					queue.AddAfter(name, retryDelay)
				}
				queue.Done(name)
			}
		}()
	}
	return queue
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) error {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, object any) { handle(object) },
		DeleteFunc: handle,
	})
	return err
}

func (k *Kubelet) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || pod.Spec.NodeName == "" {
		k.forget(name)
		return err
	}
	// A Pod that someone else ended, as an eviction does, keeps its status.
	if !isTerminal(pod.Status.Phase) {
		if pod, err = k.advance(ctx, pod); err != nil {
			return err
		}
	}
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 || !isTerminal(pod.Status.Phase) {
		return nil
	}
	return k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

func isTerminal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func (k *Kubelet) advance(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	var readErr error
	p := &pass{
		pod: pod,
		now: time.Now(),
		keys: func(src source) (sets.Set[string], bool) {
			keys, err := k.readKeys(ctx, src, pod)
			if err != nil && !apierrors.IsNotFound(err) {
				readErr = err
			}
			return keys, err == nil
		},
		pushed:     k.isPushed,
		released:   func() bool { return k.isReleased(pod) },
		countStart: func(container string) int { return k.countStart(pod, container) },
	}
	s := k.sandboxOf(pod, p.now)
	events := s.advance(p)
	if readErr != nil {
		s.lastEvents = nil
		return nil, readErr
	}
	for _, e := range events {
		ref := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, FieldPath: e.fieldPath}
		k.recorder.Event(ref, e.kind, e.reason, e.message)
	}
	if !p.wake.IsZero() {
		k.queue.AddAfter(cache.MetaObjectToName(pod), time.Until(p.wake))
	}

	updated := *pod
	updated.ManagedFields = nil // The server keeps them when none are sent.
	if updated.Status = s.status(pod, p.now); equality.Semantic.DeepEqual(updated.Status, pod.Status) {
		return pod, nil
	}
	return k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &updated, metav1.UpdateOptions{FieldManager: "kubelet"})
}

func (k *Kubelet) sandboxOf(pod *corev1.Pod, now time.Time) *sandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	name := cache.MetaObjectToName(pod)
	if s := k.sandboxes[name]; s != nil && s.uid == pod.UID {
		return s
	}
	k.lastIP = k.lastIP.Next()
	s := newSandbox(pod, k.lastIP.String(), now)
	k.sandboxes[name] = s
	if port := pod.Annotations[ForwardAnnotation]; port != "" {
		k.forwards[s.ip] = port
	}
	return s
}

func (k *Kubelet) forget(name cache.ObjectName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.sandboxes[name]; s != nil {
		delete(k.forwards, s.ip)
		delete(k.sandboxes, name)
	}
}

// readKeys reads a source's keys, and has the Pod looked at again when the source changes.
func (k *Kubelet) readKeys(ctx context.Context, src source, pod *corev1.Pod) (sets.Set[string], error) {
	k.mu.Lock()
	if k.waiters[src] == nil {
		k.waiters[src] = sets.New[cache.ObjectName]()
	}
	k.waiters[src].Insert(cache.MetaObjectToName(pod))
	k.mu.Unlock()

	if src.kind == secret {
		object, err := k.client.CoreV1().Secrets(src.namespace).Get(ctx, src.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return sets.KeySet(object.Data), nil
	}
	object, err := k.client.CoreV1().ConfigMaps(src.namespace).Get(ctx, src.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return sets.KeySet(object.Data).Union(sets.KeySet(object.BinaryData)), nil
}

func (k *Kubelet) wakeWaiters(kind string) func(cache.ObjectName) {
	return func(name cache.ObjectName) {
		k.mu.Lock()
		defer k.mu.Unlock()
		src := source{kind, name.Namespace, name.Name}
		for pod := range k.waiters[src] {
			k.queue.Add(pod)
		}
		delete(k.waiters, src)
	}
}
