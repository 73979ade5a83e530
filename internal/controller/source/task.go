package source

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience is how long an answer may take before the status says that work is under way.
	patience = time.Second
	// recent is how old an answer may be for a new or changed object, so that a burst of them shares one.
	recent = time.Second

	firstRetry = time.Second
	lastRetry  = 2 * time.Minute
)

// inputs are what starts an object's work afresh.
type inputs struct {
	uid        types.UID
	generation int64
	request    string
}

func inputsOf(obj object) inputs { return inputs{obj.GetUID(), obj.GetGeneration(), request(obj)} }

// task is what the loop remembers about one object, for as long as its inputs stay the same.
type task struct {
	inputs inputs
	began  time.Time
	// stop ends the running pass, or the wait that follows a failed one.
	stop    context.CancelFunc
	running bool
	// outcome is a finished pass that the status does not show yet.
	outcome *outcome
	// poked asks for a pass as soon as none is running.
	poked bool
	due   time.Time

	failures     int
	failingSince time.Time
}

type outcome struct {
	product product
	failure *failure
}

func outcomeOf(p product, err error) *outcome {
	f, _ := errors.AsType[*failure](classify(err, meta.FailedReason))
	return &outcome{p, f}
}

// nextPass decides how fresh the answers of a pass that starts now must be.
func (t *task) nextPass(obj object, now time.Time) pass {
	p := pass{began: t.began, since: now.Add(-obj.GetRequeueAfter() / 2)}
	switch {
	case t.inputs.request != "" && t.inputs.request != *viewOf(obj).handledRequest:
		p.since, p.urgent = t.began, true
	case t.failures > 0:
		p.since, p.urgent = now, true
	case !built(obj):
		p.since = t.began.Add(-recent)
	}
	return p
}

// conclude puts an outcome into the status, and returns when the next pass is due.
func (t *task) conclude(s status, o *outcome, grace time.Duration, now time.Time) time.Time {
	interval := max(s.obj.GetRequeueAfter(), time.Second)
	f := o.failure
	switch {
	case f == nil:
		t.failures = 0
		s.succeed(o.product)
		return now.Add(wait.Jitter(interval, 0.05))
	case f.class == premature, f.class == waiting && now.Before(t.began.Add(patience)):
		return t.began.Add(patience)
	case f.class == waiting:
		s.progress(f.Error())
		return now.Add(interval)
	}
	if t.failures++; t.failures == 1 {
		t.failingSince = now
	}
	retry := now.Add(min(backoff(t.failures), interval))
	if f.class != upstream || s.kind != sourcev1.HelmChartKind || !settled(s.obj) {
		s.fail(f)
		if f.class == stalled {
			return now.Add(interval)
		}
		return retry
	}
	s.acknowledge()
	lasting := t.failingSince.Add(grace)
	if !now.Before(lasting) {
		s.warn(f)
	} else if lasting.Before(retry) {
		return lasting
	}
	return retry
}

// backoff returns the pause after so many failures in a row.
func backoff(failures int) time.Duration {
	return wait.Jitter(min(firstRetry<<min(failures-1, 10), lastRetry), 0.1)
}
