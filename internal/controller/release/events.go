package release

import (
	"context"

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
