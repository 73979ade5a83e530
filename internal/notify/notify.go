// Package notify sends events to Kubernetes and to Flux's notification-controller.
package notify

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/runtime/events"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
)

// backlog bounds the events that wait for a slow or absent notification-controller.
const backlog = 4096

// Recorder records events in the cluster, and posts them from the background, so that no pass waits for that.
type Recorder struct {
	cluster record.EventRecorder
	queue   chan func(record.EventRecorder)
	log     logr.Logger
}

// New returns a recorder that also posts to address until ctx ends. Without an address it returns cluster itself.
func New(ctx context.Context, cluster record.EventRecorder, scheme *runtime.Scheme, address, controller string, log logr.Logger) (record.EventRecorder, error) {
	if address == "" {
		return cluster, nil
	}
	// A FakeRecorder without a channel discards: Flux's recorder is used for its posts alone.
	poster, err := events.NewRecorderForScheme(scheme, &record.FakeRecorder{}, log, address, controller)
	if err != nil {
		return nil, fmt.Errorf("events address: %w", err)
	}
	r := &Recorder{cluster: cluster, queue: make(chan func(record.EventRecorder), backlog), log: log}
	go func() {
		for {
			select {
			case post := <-r.queue:
				post(poster)
			case <-ctx.Done():
				return
			}
		}
	}()
	return r, nil
}

// Event implements record.EventRecorder.
func (r *Recorder) Event(object runtime.Object, kind, reason, message string) {
	r.AnnotatedEventf(object, nil, kind, reason, "%s", message)
}

// Eventf implements record.EventRecorder.
func (r *Recorder) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, kind, reason, format, args...)
}

// AnnotatedEventf implements record.EventRecorder.
func (r *Recorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.cluster.AnnotatedEventf(object, annotations, kind, reason, "%s", message)
	object = object.DeepCopyObject()
	select {
	case r.queue <- func(to record.EventRecorder) { to.AnnotatedEventf(object, annotations, kind, reason, "%s", message) }:
	default:
		r.log.Info("an event was not posted, since too many are waiting", "reason", reason)
	}
}
