package chart_test

import (
	"bytes"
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

	"helm.sh/helm/v4/pkg/chart/v2/loader"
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

func TestAReferenceNeverGivesAnotherVersionThanHelmWould(t *testing.T) {
	t.Parallel()
	registry := repository.NewRegistry(t, repository.Chart("app", "1.2"), repository.Chart("app", "1.2.9"))
	app, newer := registry.Charts+"/app", registry.Manifest(t, "app", "1.2.9").Digest.String()
	for ref, want := range map[chart.Reference]string{
		{Chart: app + ":1.2"}:                      "1.2",
		{Chart: app, Version: "1.2"}:               "1.2",
		{Chart: app, Version: "1.2.x"}:             "1.2.9",
		{Chart: app + ":1.2.9@" + newer}:           "1.2.9",
		{Chart: app + ":1.2", Version: "1.2.9"}:    "is asked for",
		{Chart: app + ":1.2@" + newer}:             "digest mismatch",
		{Chart: app + "@" + newer, Version: "1.2"}: "digest mismatch",
	} {
		data, err := chart.Pull(t.Context(), ref, chart.Access{PlainHTTP: true}, chart.Limits{})
		got := fmt.Sprint(err)
		if err == nil {
			loaded, err := loader.LoadArchive(bytes.NewReader(data))
			must(t, err)
			got = loaded.Metadata.Version
		}
		if got != want && (err == nil || !strings.Contains(want, " ") || !strings.Contains(got, want)) {
			t.Errorf("%+v gives %q, want %q", ref, got, want)
		}
	}
}
