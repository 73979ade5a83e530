package release

import (
	"math/rand/v2"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
)

// requests are Flux's annotations that have not been served yet.
type requests struct{ pass, force, reset bool }

func (p *pass) readRequests() {
	annotations, status := p.hr.Annotations, &p.hr.Status
	token, requested := annotations[meta.ReconcileRequestAnnotation]
	requested = requested && token != status.LastHandledReconcileAt
	p.requests = requests{
		pass: requested,
		// A force that is there before any attempt is an old one, from a backup that has no status.
		force: requested && annotations[meta.ForceRequestAnnotation] == token && status.LastHandledForceAt != token && status.LastAttemptedGeneration != 0,
		reset: requested && annotations[helmv2.ResetRequestAnnotation] == token && status.LastHandledResetAt != token,
	}
	if p.recheck = requested || p.m.generation != p.hr.Generation || !time.Now().Before(p.m.recheckAt); p.recheck {
		jitter := 1 + p.IntervalJitter*(2*rand.Float64()-1) //nolint:gosec // It only spreads load.
		p.m.recheckAt = time.Now().Add(time.Duration(float64(max(p.hr.Spec.Interval.Duration, time.Second)) * jitter))
		p.m.readable = nil
	}
}

// echoRequests tells clients which requests have been served. A force or a reset that has to wait
// is not echoed, and so is still there after a restart.
func (p *pass) echoRequests() {
	echo := func(annotation string, handled *string, waiting bool) {
		if token, ok := p.hr.Annotations[annotation]; ok && !waiting {
			*handled = token
		}
	}
	status := &p.hr.Status
	echo(meta.ForceRequestAnnotation, &status.LastHandledForceAt, p.requests.force)
	echo(helmv2.ResetRequestAnnotation, &status.LastHandledResetAt, p.requests.reset)
	echo(meta.ReconcileRequestAnnotation, &status.LastHandledReconcileAt, p.requests.force || p.requests.reset)
}
