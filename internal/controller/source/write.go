package source

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// fieldOwner is Flux's name, so that either controller can take over from the other.
const fieldOwner = client.FieldOwner("source-controller")

// write stores next if it differs from the status of old, and tells of the change.
func (l *loop) write(ctx context.Context, old object, next status) error {
	if reflect.DeepEqual(viewOf(old).status, next.status) {
		return nil
	}
	key := client.ObjectKeyFromObject(old)
	l.writing.Store(key, next.obj.DeepCopyObject())
	defer l.writing.Delete(key)
	if err := l.replaceStatus(ctx, next.obj, next.status); err != nil {
		return client.IgnoreNotFound(err)
	}
	l.mu.Lock()
	l.written[key] = next.obj
	l.mu.Unlock()
	l.announce(ctx, old, next.obj)
	return nil
}

// replaceStatus patches on condition of the UID and not the version: nobody
// else writes the status, but a namesake must not inherit it.
func (l *loop) replaceStatus(ctx context.Context, obj object, status any) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", obj.GetUID()}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	return l.mgr.GetClient().Status().Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch), fieldOwner)
}

func (l *loop) setFinalizer(ctx context.Context, obj object, wanted bool) error {
	if controllerutil.ContainsFinalizer(obj, sourcev1.SourceFinalizer) == wanted {
		return nil
	}
	patch := client.MergeFromWithOptions(obj.DeepCopyObject().(object), client.MergeFromWithOptimisticLock{})
	if wanted {
		controllerutil.AddFinalizer(obj, sourcev1.SourceFinalizer)
	} else {
		controllerutil.RemoveFinalizer(obj, sourcev1.SourceFinalizer)
	}
	if err := l.mgr.GetClient().Patch(ctx, obj, patch, fieldOwner); err != nil || !wanted {
		return client.IgnoreNotFound(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written[client.ObjectKeyFromObject(obj)] = obj.DeepCopyObject().(object)
	return nil
}

// release lets go of an object that is being deleted, or has become plain data.
func (l *loop) release(ctx context.Context, obj object) error {
	if obj.GetDeletionTimestamp().IsZero() && len(obj.GetConditions()) > 0 {
		if err := l.replaceStatus(ctx, obj, struct{}{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return l.setFinalizer(ctx, obj, false)
}

// announce makes at most one event: for a new artifact, a new failure or a recovery.
func (l *loop) announce(ctx context.Context, old, obj object) {
	was := apimeta.FindStatusCondition(old.GetConditions(), meta.ReadyCondition)
	ready := apimeta.FindStatusCondition(obj.GetConditions(), meta.ReadyCondition)
	if ready == nil {
		return
	}
	failedBefore := was != nil && was.Status == metav1.ConditionFalse
	eventType, reason, a := corev1.EventTypeNormal, ready.Reason, obj.GetArtifact()
	switch {
	case a != nil && !old.GetArtifact().HasDigest(a.Digest):
		reason = "NewArtifact"
		if stored := current(obj, sourcev1.ArtifactInStorageCondition); stored != nil && stored.Reason != meta.SucceededReason {
			reason = stored.Reason
		}
	case ready.Status == metav1.ConditionFalse && (!failedBefore || was.Message != ready.Message):
		eventType = corev1.EventTypeWarning
	case ready.Status != metav1.ConditionTrue || !failedBefore:
		return
	}
	log.FromContext(ctx).Info(ready.Message, "reason", reason)
	if l.Recorder == nil {
		return
	}
	var annotations map[string]string
	if a != nil && eventType == corev1.EventTypeNormal {
		group := sourcev1.GroupVersion.Group
		annotations = map[string]string{group + "/revision": a.Revision, group + "/digest": a.Digest}
	}
	l.Recorder.AnnotatedEventf(obj, annotations, eventType, reason, "%s", ready.Message)
}
