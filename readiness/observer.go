package readiness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
)

const (
	concurrentReads   = 32
	discoveryLifetime = 10 * time.Minute
)

// Observer reads one cluster as one identity. It is cheap, holds nothing that needs closing, and is safe for
// concurrent use.
type Observer struct {
	server *url.URL
	client *http.Client
	mapper meta.RESTMapper
	turns  chan struct{}
	// subresources remembers, by kind, whether there is a status subresource.
	subresources *cache.Expiring
}

// NewObserver returns an Observer that sends its requests through httpClient, which carries the credentials.
// If httpClient is nil, one is made from config.
func NewObserver(config *rest.Config, httpClient *http.Client, mapper meta.RESTMapper) (*Observer, error) {
	if config == nil || mapper == nil {
		return nil, errors.New("an observer needs a config and a mapper")
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	if httpClient == nil {
		if httpClient, err = rest.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	untimed := *httpClient
	untimed.Timeout = 0 // It would cut every watch short. Reads have a deadline of their own.
	return &Observer{server: server, client: &untimed, mapper: mapper, turns: make(chan struct{}, concurrentReads), subresources: cache.NewExpiring()}, nil
}

// Watch follows the targets until all are done, ctx ends or Stop is called. It does no I/O before it returns.
// If the Observed states meet every goal, the report is Done at once and nothing is started.
//
// A target that has been done once stays done. Any other verdict can still change, Failed and Terminal included.
// changed, which may be nil, is called whenever the report changes after the first one. It is called from other
// goroutines, possibly at the same time and shortly after Stop, and must not block; it may call Report and Stop.
func (o *Observer) Watch(ctx context.Context, targets []Target, opts Options, changed func()) *Watch {
	w := &Watch{observer: o, opts: opts, changed: changed}
	w.start(ctx, targets)
	return w
}

// Inspect reads the targets once, and explains at once each one that is not done, with its Evidence.
// If ctx ends first, it returns what it has found so far.
func (o *Observer) Inspect(ctx context.Context, targets []Target, opts Options) Report {
	w := &Watch{observer: o, opts: opts, inspected: make(chan struct{})}
	w.start(ctx, targets)
	defer w.Stop()
	select {
	case <-w.inspected:
	case <-ctx.Done():
	}
	return w.Report()
}

// Wait blocks until every target is done, one is Failed or Terminal, or ctx ends. Its error wraps a *Cause, and
// also the context's error if that ended the wait.
func (o *Observer) Wait(ctx context.Context, targets []Target, opts Options) error {
	changes := make(chan struct{}, 1)
	w := o.Watch(ctx, targets, opts, func() {
		select {
		case changes <- struct{}{}:
		default:
		}
	})
	defer w.Stop()
	for {
		switch report := w.Report(); {
		case report.Verdict == Done:
			return nil
		case report.Verdict == Failed || report.Verdict == Terminal:
			return report.Cause
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ctx.Err(), report.Cause)
		}
		select {
		case <-changes:
		case <-ctx.Done():
		}
	}
}
