package release

import (
	"bytes"
	"context"
	"encoding/json"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/headwaycd/headway/internal/plan"
)

// notice is an event that is still to be sent.
type notice struct {
	kind, reason, message string
	// about gives the annotations that Flux's alerts show. It may be nil.
	about *helmv2.Snapshot
	// operation and result are set if the event ends an attempt.
	operation plan.Operation
	result    string
}

func (p *pass) notify(event notice) { p.events = append(p.events, event) }

// unconfirmed is a status, as JSON, whose write got no answer, and the events that belong to it.
type unconfirmed struct {
	status []byte
	events []notice
}

// sendUnconfirmed sends the events of a status that turns out to have been written. Of any other, the pass finds them again.
func (p *pass) sendUnconfirmed(ctx context.Context) {
	if last := p.m.unconfirmed; len(last.events) > 0 {
		if status, err := json.Marshal(&p.hr.Status); err == nil && bytes.Equal(status, last.status) {
			p.events = last.events
			p.sendEvents(ctx)
		}
	}
	p.m.unconfirmed = unconfirmed{}
}

func (p *pass) sendEvents(ctx context.Context) {
	for _, event := range p.events {
		message := plainText(event.message)
		log.FromContext(ctx).Info(message, "reason", event.reason)
		p.Recorder.AnnotatedEventf(p.hr, eventAnnotations(event.about), event.kind, event.reason, "%s", message)
		if event.result != "" {
			attempts.WithLabelValues(string(event.operation), event.result).Inc()
		}
	}
	p.events = nil
}

func eventAnnotations(about *helmv2.Snapshot) map[string]string {
	if about == nil {
		return nil
	}
	annotations := map[string]string{}
	for key, value := range map[string]string{"revision": about.ChartVersion, "token": about.ConfigDigest, "app-version": about.AppVersion, "oci-digest": about.OCIDigest} {
		if value != "" {
			annotations[helmv2.GroupVersion.Group+"/"+key] = value
		}
	}
	return annotations
}
