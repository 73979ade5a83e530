package application

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// writeMemory is how long a write stands in for a cache that has not shown it.
const writeMemory = time.Minute

// ownWrites remembers what was written until the cache shows it, so that a lagging cache causes no second write.
type ownWrites struct{ objects *cache.Expiring }

func newOwnWrites() ownWrites { return ownWrites{objects: cache.NewExpiring()} }

func (w ownWrites) note(obj client.Object) {
	w.objects.Set(client.ObjectKeyFromObject(obj), obj.DeepCopyObject(), writeMemory)
}

func (w ownWrites) forget(obj client.Object) { w.objects.Delete(client.ObjectKeyFromObject(obj)) }

// newer returns what was written under the key if the cache, which holds cachedVersion or "", is behind it.
func (w ownWrites) newer(key client.ObjectKey, cachedVersion string) (client.Object, bool) {
	entry, ok := w.objects.Get(key)
	if !ok {
		return nil, false
	}
	written := entry.(client.Object)
	if order, err := resourceversion.CompareResourceVersion(cachedVersion, written.GetResourceVersion()); err == nil && order >= 0 {
		w.objects.Delete(key)
		return nil, false
	}
	return written.DeepCopyObject().(client.Object), true
}

// store reads one kind of generated object from a cache, and reads its own writes.
type store[T any, P interface {
	*T
	client.Object
}] struct {
	kind        string
	cache, live client.Reader
	writer      client.Writer
	written     ownWrites
}

func newStore[T any, P interface {
	*T
	client.Object
}](kind string, cached, live client.Reader, writer client.Writer) *store[T, P] {
	return &store[T, P]{kind: kind, cache: cached, live: live, writer: writer, written: newOwnWrites()}
}

// get returns nil if there is no such object.
func (s *store[T, P]) get(ctx context.Context, key client.ObjectKey) (P, error) {
	obj := P(new(T))
	err := s.cache.Get(ctx, key, obj)
	if written, ok := s.written.newer(key, obj.GetResourceVersion()); ok {
		return written.(P), nil
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// getOrCreate returns the object of that name, and refuses one that is not ours.
func (s *store[T, P]) getOrCreate(ctx context.Context, want P, ours func(metav1.Object) bool) (P, error) {
	key := client.ObjectKeyFromObject(want)
	obj, err := s.get(ctx, key)
	if err == nil && obj == nil {
		obj, err = s.create(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", s.kind, key.Name, err)
	}
	if !ours(obj) {
		return nil, refuse(v1alpha1.ReasonNameConflict, "%s %s already exists and belongs to something else", s.kind, key.Name)
	}
	return obj, nil
}

// create returns the existing object if the name is taken.
func (s *store[T, P]) create(ctx context.Context, want P) (P, error) {
	obj := want.DeepCopyObject().(P)
	err := s.writer.Create(ctx, obj)
	switch {
	case err == nil:
		s.written.note(obj)
	case apierrors.IsAlreadyExists(err):
		obj = new(T)
		err = s.live.Get(ctx, client.ObjectKeyFromObject(want), obj)
	case apierrors.IsNotFound(err):
		err = refuse(v1alpha1.ReasonWriteRefused, "%s %s cannot be created: %v", s.kind, want.GetName(), err)
	}
	return obj, err
}

func (s *store[T, P]) update(ctx context.Context, obj P) error {
	if err := s.writer.Update(ctx, obj); err != nil {
		s.written.forget(obj)
		return fmt.Errorf("%s %s: %w", s.kind, obj.GetName(), err)
	}
	s.written.note(obj)
	return nil
}

// remove deletes the object only if it is still as it was read: it may have been orphaned or suspended since.
func (s *store[T, P]) remove(ctx context.Context, obj P) error {
	s.written.forget(obj)
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	return client.IgnoreNotFound(s.writer.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}))
}

func (s *store[T, P]) removeIf(ctx context.Context, key client.ObjectKey, ours func(metav1.Object) bool) error {
	obj, err := s.get(ctx, key)
	if err != nil || obj == nil || !ours(obj) {
		return err
	}
	return s.remove(ctx, obj)
}

// deletions keeps an object that someone else deleted from living on in the memory of writes. It filters nothing.
func (s *store[T, P]) deletions() predicate.Predicate {
	return predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
		s.written.forget(e.Object)
		return true
	}}
}

func controlledBy(owner metav1.Object) func(metav1.Object) bool {
	return func(obj metav1.Object) bool { return metav1.IsControlledBy(obj, owner) }
}

func madeFor(definition string) func(metav1.Object) bool {
	return func(obj metav1.Object) bool { return obj.GetLabels()[v1alpha1.DefinitionLabel] == definition }
}

func equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }
