package chart

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// scripted is a host without a network, so that tests can run on a fake clock.
type scripted struct {
	requests atomic.Int32
	answer   func(*http.Request) (status int, retryAfter string)
}

func (s *scripted) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	status, retryAfter := s.answer(r)
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}, Body: http.NoBody}, nil
}

func try(ctx context.Context, transport http.RoundTripper, url string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	resp, err := transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

// persist returns how long it took for url to be served.
func persist(ctx context.Context, transport http.RoundTripper, url string) time.Duration {
	began := time.Now()
	for {
		outage, ok := errors.AsType[*OutageError](try(ctx, transport, url))
		if !ok {
			return time.Since(began)
		}
		outage.Wait(ctx)
	}
}

func TestManyWaitersProbeAFailingHostAsOneAndAllReturnWithIt(t *testing.T) {
	for _, c := range []struct {
		outage, delay time.Duration
		probes        int32
	}{{8 * time.Second, time.Second, 30}, {time.Hour, 35 * time.Second, 200}} {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(c.outage)
			host := &scripted{answer: func(*http.Request) (int, string) {
				if time.Now().Before(back) {
					return http.StatusServiceUnavailable, ""
				}
				return http.StatusOK, ""
			}}
			transport := &hosts{next: host, timeout: time.Minute}
			const waiters = 300
			var all sync.WaitGroup
			for i := range waiters {
				all.Go(func() { persist(t.Context(), transport, fmt.Sprint("http://charts.test/", i)) })
			}
			all.Wait()
			if late, probes := time.Since(back), host.requests.Load()-waiters; late > c.delay || probes > c.probes+requestsPerHost {
				t.Errorf("an outage of %s took %d probes, and its end was noticed after %s", c.outage, probes, late)
			}
		})
	}
}

func TestRetryAfterPausesTheHostAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &scripted{}
		host.answer = func(*http.Request) (int, string) {
			if host.requests.Load() == 1 {
				return http.StatusTooManyRequests, "120"
			}
			return http.StatusOK, ""
		}
		transport := &hosts{next: host, timeout: time.Minute}
		if try(t.Context(), transport, "http://busy.test/a") == nil {
			t.Fatal("429 counted as success")
		}
		if took := persist(t.Context(), transport, "http://idle.test/a"); took != 0 {
			t.Errorf("another host waited %s", took)
		}
		if took := persist(t.Context(), transport, "http://busy.test/b"); took != 2*time.Minute || host.requests.Load() != 3 {
			t.Errorf("served after %s and %d requests", took, host.requests.Load())
		}
	})
}

func TestOneBrokenPathDoesNotPauseItsHost(t *testing.T) {
	transport := &hosts{timeout: time.Minute, next: &scripted{answer: func(r *http.Request) (int, string) {
		if r.URL.Path == "/broken" {
			return http.StatusInternalServerError, ""
		}
		return http.StatusOK, ""
	}}}
	for range 10 {
		if try(t.Context(), transport, "http://charts.test/broken") == nil || try(t.Context(), transport, "http://charts.test/fine") != nil {
			t.Fatal("the paths did not fail and succeed each by itself")
		}
	}
}

func TestABrokenPathBacksOffThoughEachTryBeginsWithASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &scripted{answer: func(r *http.Request) (int, string) {
			if r.URL.Path == "/manifest" {
				return http.StatusOK, ""
			}
			return http.StatusInternalServerError, ""
		}}
		transport, end := &hosts{next: host, timeout: time.Minute}, time.Now().Add(time.Hour)
		var all sync.WaitGroup
		for _, blob := range []string{"/a", "/b"} {
			all.Go(func() {
				for time.Now().Before(end) && host.requests.Load() < 10_000 {
					_ = try(t.Context(), transport, "http://registry.test/manifest")
					if outage, ok := errors.AsType[*OutageError](try(t.Context(), transport, "http://registry.test"+blob)); ok {
						outage.Wait(t.Context())
					}
				}
			})
		}
		if all.Wait(); host.requests.Load() > 1000 {
			t.Errorf("%d requests in an hour", host.requests.Load())
		}
	})
}
