package chart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	requestsPerHost = 8
	// hostWideFailures is how many different URLs must fail before the rest of a
	// host is paused too: one broken path is not an outage.
	hostWideFailures = 3
	maxRetryAfter    = time.Hour
	// A host remembers that many broken requests, each until it has not failed for brokenMemory.
	maxBroken    = 1000
	brokenMemory = 5 * time.Minute
)

// Pause returns how long to wait before trying again something that has been
// failing for the given time: a tenth of it, within bounds and with jitter.
// A blip is thus over at once, and a long outage costs two requests a minute.
func Pause(failingFor time.Duration) time.Duration {
	return wait.Jitter(min(max(failingFor/10, 250*time.Millisecond), 30*time.Second), 0.1)
}

// hosts is a transport that bounds the requests to each host, in number and
// in time, and leaves a failing host alone for a while.
type hosts struct {
	next    http.RoundTripper
	timeout time.Duration
	byName  sync.Map
}

type host struct {
	slots  chan struct{}
	prober chan struct{} // held by the one waiter that tries next

	mu     sync.Mutex
	outage *outage
	// broken holds the requests whose last try failed, by method and path.
	broken map[string]breakage
}

type breakage struct {
	since, last time.Time
	// began is the outage in which it first failed.
	began *outage
}

type outage struct {
	since, until time.Time
	nextProbe    time.Time
	err          *OutageError
	paths        map[string]bool
	hostWide     bool
	over         chan struct{}
}

// OutageError reports a host that cannot be reached, or that cannot serve just now.
type OutageError struct {
	cause  error
	host   *host
	outage *outage
	// notBefore is set for a request that keeps failing while the host answers others.
	notBefore time.Time
}

func (e *OutageError) Error() string { return e.cause.Error() }

// Wait blocks until the failed call is worth repeating: the host has answered
// someone, or it is this caller's turn to try. However many wait, one tries per pause.
func (e *OutageError) Wait(ctx context.Context) {
	h, o := e.host, e.outage
	select {
	case <-time.After(time.Until(e.notBefore)):
	case <-ctx.Done():
	}
	select {
	case h.prober <- struct{}{}:
		defer func() { <-h.prober }()
	case <-o.over:
		return
	case <-ctx.Done():
		return
	}
	for {
		h.mu.Lock()
		left := max(time.Until(o.until), time.Until(o.nextProbe))
		if left <= 0 {
			o.nextProbe = time.Now().Add(Pause(time.Since(o.since)))
		}
		h.mu.Unlock()
		if left <= 0 {
			return
		}
		select {
		case <-time.After(left):
		case <-o.over:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (t *hosts) RoundTrip(req *http.Request) (*http.Response, error) {
	entry, _ := t.byName.LoadOrStore(req.URL.Host, &host{slots: make(chan struct{}, requestsPerHost), prober: make(chan struct{}, 1)})
	h := entry.(*host)
	select {
	case h.slots <- struct{}{}:
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	ctx, cancel := context.WithTimeoutCause(req.Context(), t.timeout, fmt.Errorf("timeout after %s", t.timeout))
	release := sync.OnceFunc(func() { cancel(); <-h.slots })
	context.AfterFunc(ctx, release) // For a caller that holds one response while it waits for another.
	resp, err := h.send(req.Context(), t.next, req.WithContext(ctx))
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = &body{ReadCloser: resp.Body, release: release}
	return resp, nil
}

func (h *host) send(caller context.Context, next http.RoundTripper, req *http.Request) (*http.Response, error) {
	if err := h.paused(req.URL.Path); err != nil {
		return nil, err
	}
	resp, err := next.RoundTrip(req)
	switch {
	case caller.Err() != nil && err != nil:
		return nil, err
	case err != nil:
		return nil, h.failed(req, steady(err), isDialError(err), 0)
	case resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= http.StatusInternalServerError:
		resp.Body.Close()
		after := retryAfter(resp.Header.Get("Retry-After"))
		return nil, h.failed(req, StatusError(resp.StatusCode), after > 0 || resp.StatusCode == http.StatusTooManyRequests, after)
	}
	h.answered(req)
	return resp, nil
}

func (h *host) paused(path string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if o := h.outage; o != nil && time.Now().Before(o.until) && (o.hostWide || o.paths[path]) {
		return o.err
	}
	return nil
}

func (h *host) failed(req *http.Request, cause error, hostWide bool, atLeast time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage == nil {
		h.outage = &outage{since: time.Now(), paths: map[string]bool{}, over: make(chan struct{})}
	}
	o := h.outage
	if len(o.paths) < hostWideFailures {
		o.paths[req.URL.Path] = true
	}
	o.hostWide = o.hostWide || hostWide || len(o.paths) == hostWideFailures
	o.until = time.Now().Add(max(Pause(time.Since(o.since)), atLeast, time.Until(o.until)))
	o.err = &OutageError{cause: cause, host: h, outage: o}
	own := *o.err
	if b := h.noteBroken(req); b.began != o {
		own.notBefore = time.Now().Add(Pause(time.Since(b.since)))
	}
	return &own
}

// noteBroken notes a failure in the present outage. The caller holds h.mu.
func (h *host) noteBroken(req *http.Request) breakage {
	b := h.broken[req.Method+req.URL.Path]
	if time.Since(b.last) > brokenMemory {
		b.since, b.began = time.Now(), h.outage
	}
	if b.last = time.Now(); h.broken == nil || len(h.broken) > maxBroken {
		h.broken = map[string]breakage{}
	}
	h.broken[req.Method+req.URL.Path] = b
	return b
}

// answered ends an outage, unless the whole host is still to be left alone:
// then the answer was to a request sent earlier.
func (h *host) answered(req *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.broken, req.Method+req.URL.Path)
	if o := h.outage; o != nil && (!o.hostWide || !time.Now().Before(o.until)) {
		close(o.over)
		h.outage = nil
	}
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}

// steady drops ports and addresses from a network error, so that the same fault has the same text.
func steady(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return fmt.Errorf("lookup %s: no such host", dns.Name)
		}
		return fmt.Errorf("lookup %s: the name server did not answer", dns.Name)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return steady(op.Err)
	}
	return err
}

// body gives the host's slot back when the response is closed.
type body struct {
	io.ReadCloser
	release func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, steady(err)
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
