// Package notify sends events to Kubernetes and to Flux's notification-controller.
package notify

import (
	"fmt"
	"time"

	"github.com/fluxcd/pkg/runtime/events"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
)

const (
	// backlog bounds the events that wait for a slow or absent notification-controller.
	backlog = 4096
	// lastCall is how long they may still take at a shutdown.
	lastCall = 5 * time.Second
)

// Poster posts events from the background, so that no pass waits for that.
type Poster struct {
	address string
	scheme  *runtime.Scheme
	log     logr.Logger
	queue   chan func()
	// closing is closed by Close, and done when the queue has then run empty.
	closing, done chan struct{}
}

// NewPoster starts posting to an address, which may be empty. Close it when done.
func NewPoster(address string, scheme *runtime.Scheme, log logr.Logger) *Poster {
	p := &Poster{address: address, scheme: scheme, log: log, queue: make(chan func(), backlog), closing: make(chan struct{}), done: make(chan struct{})}
	go p.run()
	return p
}

func (p *Poster) run() {
	defer close(p.done)
	for {
		select {
		case post := <-p.queue:
			post()
		case <-p.closing:
			if len(p.queue) == 0 {
				return
			}
		}
	}
}

// Close gives the waiting events a moment to go out. Their statuses have been written, so no later leader would send them.
func (p *Poster) Close() {
	close(p.closing)
	select {
	case <-p.done:
	case <-time.After(lastCall):
		p.log.Info("events were not posted before the shutdown", "count", len(p.queue)+1)
	}
}

// Recorder returns a recorder that also posts, in a controller's name. Without an address it returns cluster itself.
func (p *Poster) Recorder(cluster record.EventRecorder, controller string) (record.EventRecorder, error) {
	if p.address == "" {
		return cluster, nil
	}
	// A FakeRecorder without a channel discards: Flux's recorder is used for its posts alone.
	flux, err := events.NewRecorderForScheme(p.scheme, &record.FakeRecorder{}, p.log, p.address, controller)
	if err != nil {
		return nil, fmt.Errorf("events address: %w", err)
	}
	return &recorder{poster: p, cluster: cluster, flux: flux}, nil
}

type recorder struct {
	poster        *Poster
	cluster, flux record.EventRecorder
}

// Event implements record.EventRecorder.
func (r *recorder) Event(object runtime.Object, kind, reason, message string) {
	r.AnnotatedEventf(object, nil, kind, reason, "%s", message)
}

// Eventf implements record.EventRecorder.
func (r *recorder) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, kind, reason, format, args...)
}

// AnnotatedEventf implements record.EventRecorder.
func (r *recorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.cluster.AnnotatedEventf(object, annotations, kind, reason, "%s", message)
	object = object.DeepCopyObject()
	select {
	case r.poster.queue <- func() { r.flux.AnnotatedEventf(object, annotations, kind, reason, "%s", message) }:
	default:
		r.poster.log.Info("an event was not posted, since too many are waiting", "reason", reason)
	}
}
