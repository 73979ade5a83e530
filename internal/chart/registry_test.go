package chart_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/repository"
)

func TestAnExpiredTokenIsRenewedHoweverItIsRefused(t *testing.T) {
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	for _, refusal := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusBadRequest} {
		var issued atomic.Int32
		token := func() string { return fmt.Sprint("token-", issued.Load()) }
		registry.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
			if _, password, given := r.BasicAuth(); given && password != token() && refusal != http.StatusUnauthorized {
				return repository.Status(refusal)(w, r)
			}
			return repository.Login("AWS", token())(w, r)
		})
		session := newFixture(t, chart.Limits{}).session(t, chart.Access{PlainHTTP: true, Registry: func(context.Context, string) (auth.Credential, error) {
			return auth.Credential{Username: "AWS", Password: token()}, nil
		}})
		app, err := session.Repository(t.Context(), registry.Charts+"/app")
		must(t, err)
		for range 2 {
			if _, err := app.Resolve(t.Context(), "1.0.0", time.Now()); err != nil {
				t.Errorf("with %d for an expired token: %v", refusal, err)
			}
			issued.Add(1)
		}
	}
}

func TestATagResolvesInARegistryThatSendsNoDigest(t *testing.T) {
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	behind, err := url.Parse(registry.URL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	proxy.ModifyResponse = func(resp *http.Response) error {
		resp.Header.Del("Docker-Content-Digest")
		return nil
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	session := newFixture(t, chart.Limits{}).session(t, chart.Access{PlainHTTP: true})
	app, err := session.Repository(t.Context(), strings.Replace(front.URL, "http", "oci", 1)+"/charts/app")
	must(t, err)
	if got, err := app.Resolve(t.Context(), "1.0.0", time.Now()); got != registry.Manifest(t, "app", "1.0.0").Digest {
		t.Errorf("the tag resolves to %q: %v", got, err)
	}
}
