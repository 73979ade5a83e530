package application

import (
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/headwaycd/headway/api/v1alpha1"
)

// owners reads and writes what definitions and Packages have in common.
type owners struct {
	client   client.Client
	recorder record.EventRecorder
	shard    shard
}

// fetch reports whether the object exists and is this controller's to work on, and then it has the finalizer.
func (o *owners) fetch(ctx context.Context, key client.ObjectKey, obj client.Object) (bool, error) {
	if err := o.client.Get(ctx, key, obj); err != nil || !o.shard.Matches(labels.Set(obj.GetLabels())) {
		return false, client.IgnoreNotFound(err)
	}
	if obj.GetDeletionTimestamp() != nil {
		return controllerutil.ContainsFinalizer(obj, v1alpha1.Finalizer), nil
	}
	err := o.editFinalizers(ctx, obj, controllerutil.AddFinalizer)
	return err == nil, err
}

func (o *owners) letGo(ctx context.Context, obj client.Object) error {
	return client.IgnoreNotFound(o.editFinalizers(ctx, obj, controllerutil.RemoveFinalizer))
}

func (o *owners) editFinalizers(ctx context.Context, obj client.Object, edit func(client.Object, string) bool) error {
	before := obj.DeepCopyObject().(client.Object)
	if !edit(obj, v1alpha1.Finalizer) {
		return nil
	}
	return o.client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// writeStatus also records an event when Ready has come to a new verdict.
func (o *owners) writeStatus(ctx context.Context, obj client.Object, previous []metav1.Condition, ready metav1.Condition) error {
	if err := o.client.Status().Update(ctx, obj); err != nil {
		return err
	}
	old := apimeta.FindStatusCondition(previous, meta.ReadyCondition)
	switch {
	case old != nil && old.Status == ready.Status && old.Reason == ready.Reason:
	case ready.Status == metav1.ConditionTrue:
		o.recorder.Event(obj, corev1.EventTypeNormal, ready.Reason, ready.Message)
	case ready.Status == metav1.ConditionFalse:
		o.recorder.Event(obj, corev1.EventTypeWarning, ready.Reason, ready.Message)
	}
	return nil
}
