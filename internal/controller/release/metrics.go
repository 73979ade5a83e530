package release

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/headwaycd/headway/internal/plan"
)

var (
	registered = promauto.With(metrics.Registry)

	releases = registered.NewGaugeVec(prometheus.GaugeOpts{
		Name: "headway_releases", Help: "HelmReleases by verdict and cause.",
	}, []string{"verdict", "cause"})
	attempts = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "headway_attempts_total", Help: "Attempts that have ended, by Helm action and result.",
	}, []string{"action", "result"})
	stepDuration = registered.NewHistogramVec(prometheus.HistogramOpts{
		Name: "headway_step_duration_seconds", Help: "Time spent in each finished step of a rollout.", Buckets: prometheus.ExponentialBuckets(0.005, 4, 10),
	}, []string{"step"})
	queueDelay = registered.NewHistogram(prometheus.HistogramOpts{
		Name: "headway_queue_delay_seconds", Help: "Time that a release waits for a worker.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	})
	passDuration = registered.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gotk_reconcile_duration_seconds", Help: "Duration of one pass over a resource.", Buckets: prometheus.ExponentialBucketsRange(0.01, 1800, 10),
	}, []string{"kind", "name", "namespace"})
)

func observeStep(step string, took time.Duration) {
	stepDuration.WithLabelValues(step).Observe(took.Seconds())
}

// Standing is a release's state in a word, and the code of its cause if it has one.
type Standing struct{ Verdict, Cause string }

// StandingOf reads a release's standing from its status.
func StandingOf(hr *helmv2.HelmRelease) Standing {
	var cause string
	if blocked := apimeta.FindStatusCondition(hr.Status.Conditions, BlockedCondition); blocked != nil {
		cause = blocked.Reason
	}
	switch _, paused := plan.NextRetry(hr); {
	case hr.Spec.Suspend:
		return Standing{Verdict: "suspended"}
	case plan.Ready(hr):
		return Standing{Verdict: "ready"}
	case plan.Stalled(hr):
		return Standing{"terminal", cause}
	case paused:
		return Standing{"failed", cause}
	case cause != "":
		return Standing{"blocked", cause}
	}
	return Standing{Verdict: "progressing"}
}

// moveTo moves a release from one gauge to another. The zero Standing has none.
func (s *Standing) moveTo(next Standing) {
	if *s == next {
		return
	}
	if s.Verdict != "" {
		releases.WithLabelValues(s.Verdict, s.Cause).Dec()
	}
	if *s = next; s.Verdict != "" {
		releases.WithLabelValues(s.Verdict, s.Cause).Inc()
	}
}
