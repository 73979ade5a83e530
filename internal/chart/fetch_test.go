package chart_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/client-go/util/cert"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/repository"
)

type fixture struct {
	*chart.Client
	store *artifact.Store
	dir   string
}

func newFixture(t *testing.T, limits chart.Limits) fixture {
	t.Helper()
	dir := t.TempDir()
	store, err := artifact.Open(dir)
	must(t, err)
	return fixture{chart.NewClient(t.Context(), store, limits), store, dir}
}

func (f fixture) session(t *testing.T, access chart.Access) *chart.Session {
	t.Helper()
	session, err := f.Session(t.Context(), access)
	must(t, err)
	return session
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func indexOf(url, sum string) []byte {
	return fmt.Appendf(nil, "apiVersion: v1\nentries:\n  app:\n  - name: app\n    version: 1.0.0\n    digest: %q\n    urls:\n    - %s\n", sum, url)
}

func appArchive(t *testing.T, more ...repository.Files) []byte {
	return repository.Tarball(t, append(more, repository.Chart("app", "1.0.0").Under("app"))...)
}

func TestPullTakesEveryKindOfReference(t *testing.T) {
	t.Parallel()
	charts := []repository.Files{repository.Chart("app", "1.2.3+b5"), repository.Chart("app", "2.0.0-rc.1")}
	web, registry := repository.NewHTTP(t, charts...), repository.NewRegistry(t, charts...)
	pinned := registry.Manifest(t, "app", "2.0.0-rc.1").Digest.String()
	listing := repository.NewHTTP(t)
	listing.Put(t, "index.yaml", indexOf(registry.Charts+"/app:1.2.3_b5", ""))
	for ref, want := range map[chart.Reference]string{
		{Repository: web.URL, Chart: "app"}:                              "1.2.3+b5",
		{Repository: web.URL + "/", Chart: "app", Version: ">=1.0.0-0"}:  "2.0.0-rc.1",
		{Chart: web.URL + "/app-2.0.0-rc.1.tgz"}:                         "2.0.0-rc.1",
		{Repository: listing.URL, Chart: "app"}:                          "1.2.3+b5",
		{Repository: registry.Charts, Chart: "app", Version: "1.2.3+b5"}: "1.2.3+b5",
		{Chart: registry.Charts + "/app", Version: "1.x"}:                "1.2.3+b5",
		{Chart: registry.Charts + "/app:1.2.3_b5"}:                       "1.2.3+b5",
		{Chart: registry.Charts + "/app@" + pinned}:                      "2.0.0-rc.1",
	} {
		data, err := chart.Pull(t.Context(), ref, chart.Access{PlainHTTP: true}, chart.Limits{})
		if err != nil {
			t.Errorf("%+v: %v", ref, err)
			continue
		}
		if loaded, err := loader.LoadArchive(bytes.NewReader(data)); err != nil || loaded.Metadata.Version != want {
			t.Errorf("%+v: got %v, want version %s", ref, err, want)
		}
	}
}

func TestARangeInARegistryPassesOverTagsThatHelmDoes(t *testing.T) {
	t.Parallel()
	registry := repository.NewRegistry(t, repository.Chart("app", "1.4.0"))
	registry.PushArtifact(t, "app", "v2.0.0", nil, repository.Layer{MediaType: "application/gzip", Data: []byte("an image")})
	_, err := chart.Pull(t.Context(), chart.Reference{Chart: registry.Charts + "/app"}, chart.Access{PlainHTTP: true}, chart.Limits{})
	must(t, err)
}

func TestAnIndexsDigestHoldsForAChartInARegistry(t *testing.T) {
	t.Parallel()
	registry, web := repository.NewRegistry(t, repository.Chart("app", "1.0.0")), repository.NewHTTP(t)
	pull := func(sum digest.Digest) ([]byte, error) {
		web.Put(t, "index.yaml", indexOf(registry.Charts+"/app:1.0.0", sum.Encoded()))
		return chart.Pull(t.Context(), chart.Reference{Repository: web.URL, Chart: "app"}, chart.Access{PlainHTTP: true}, chart.Limits{})
	}
	archive, err := pull(registry.Manifest(t, "app", "1.0.0").Digest)
	must(t, err)
	_, err = pull(digest.FromBytes(archive))
	must(t, err)
	_, err = pull(digest.FromString("other"))
	wantError(t, err, "digest mismatch")
}

func TestAnArchiveMayHaveADotForItsFolder(t *testing.T) {
	t.Parallel()
	url, _ := repository.NewHTTP(t).Put(t, "app.tgz", repository.Tarball(t, repository.Chart("app", "1.0.0").Under(".")))
	_, err := chart.Pull(t.Context(), chart.Reference{Chart: url}, chart.Access{}, chart.Limits{})
	must(t, err)
}

func TestPullUsesHelmsStoredLogin(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	registry.SetFault(repository.Login("me", "hunter2"))
	ref := chart.Reference{Chart: registry.Charts + "/app"}
	if _, err := chart.Pull(t.Context(), ref, chart.Access{PlainHTTP: true}, chart.Limits{}); !chart.Denied(err) {
		t.Fatalf("without a login: %v", err)
	}
	config := filepath.Join(t.TempDir(), "config.json")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`,
		strings.TrimPrefix(registry.URL, "http://"), base64.StdEncoding.EncodeToString([]byte("me:hunter2"))), 0o600))
	stored, err := chart.StoredCredentials(config)
	must(t, err)
	_, err = chart.Pull(t.Context(), ref, chart.Access{PlainHTTP: true, Registry: stored}, chart.Limits{})
	must(t, err)
}

func TestEqualCredentialsShareOneFetchAndOthersGetNothing(t *testing.T) {
	t.Parallel()
	f, private := newFixture(t, chart.Limits{}), repository.NewHTTP(t, repository.Chart("app", "1.0.0"))
	private.SetFault(repository.Login("owner", "hunter2"))
	ref := chart.Reference{Repository: private.URL, Chart: "app"}
	var all sync.WaitGroup
	for range 50 {
		session := f.session(t, chart.Access{Username: "owner", Password: "hunter2"})
		all.Go(func() {
			if _, err := session.Fetch(t.Context(), ref, time.Time{}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if n := private.Requests("GET"); n != 2 {
		t.Errorf("%d requests, want one for the index and one for the chart", n)
	}

	// Another tenant lists the private chart's URL and digest in an index of their own.
	lure := repository.NewHTTP(t)
	lure.Put(t, "index.yaml", indexOf(private.URL+"/app-1.0.0.tgz", digest.FromBytes(private.File(t, "app-1.0.0.tgz")).Encoded()))
	for _, ref := range []chart.Reference{ref, {Repository: lure.URL, Chart: "app"}} {
		if _, err := f.session(t, chart.Access{}).Fetch(t.Context(), ref, time.Time{}); !chart.Denied(err) {
			t.Errorf("%+v without credentials: %v", ref, err)
		}
	}
}

func TestAnUnchangedIndexIsNotDownloadedAgain(t *testing.T) {
	t.Parallel()
	web := repository.NewHTTP(t)
	web.Put(t, "index.yaml", indexOf("a.tgz", ""))
	session := newFixture(t, chart.Limits{}).session(t, chart.Access{})
	first, err := session.Index(t.Context(), web.URL, time.Now())
	must(t, err)
	if again, err := session.Index(t.Context(), web.URL, time.Now()); again != first || err != nil || web.Requests("GET") != 2 {
		t.Errorf("got another index, or %v, after %d requests", err, web.Requests("GET"))
	}
	web.Put(t, "index.yaml", indexOf("b.tgz", ""))
	if changed, err := session.Index(t.Context(), web.URL, time.Now()); err != nil || changed.Blob == first.Blob {
		t.Errorf("the change was missed: %v", err)
	}
}

func TestCredentialsStayWithTheRepositoryUnlessPassed(t *testing.T) {
	t.Parallel()
	other := repository.NewHTTP(t)
	url, _ := other.Put(t, "app.tgz", appArchive(t))
	other.SetFault(repository.Login("me", "hunter2"))
	linking, redirecting := repository.NewHTTP(t), repository.NewHTTP(t)
	linking.Put(t, "index.yaml", indexOf(url+"?token=hunter2", ""))
	redirecting.Put(t, "index.yaml", indexOf("app.tgz", ""))
	redirecting.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/app.tgz" {
			http.Redirect(w, r, url+"?token=hunter2", http.StatusFound)
		}
		return r.URL.Path == "/app.tgz"
	})
	for _, web := range []*repository.HTTP{linking, redirecting} {
		ref, access := chart.Reference{Repository: web.URL, Chart: "app"}, chart.Access{Username: "me", Password: "hunter2"}
		if _, err := chart.Pull(t.Context(), ref, access, chart.Limits{}); !chart.Denied(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("without passCredentials: %v", err)
		}
		access.PassCredentials = true
		_, err := chart.Pull(t.Context(), ref, access, chart.Limits{})
		must(t, err)
	}
}

func TestAPrivateAuthorityAndAProxyAreUsed(t *testing.T) {
	t.Parallel()
	web := repository.NewHTTP(t)
	web.Put(t, "app.tgz", appArchive(t))
	secure := httptest.NewTLSServer(web)
	defer secure.Close()
	ref := chart.Reference{Chart: secure.URL + "/app.tgz"}
	_, err := chart.Pull(t.Context(), ref, chart.Access{}, chart.Limits{})
	wantError(t, err, "certificate")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	_, err = chart.Pull(t.Context(), ref, chart.Access{CA: ca}, chart.Limits{})
	must(t, err)

	// The origin lacks the file, which the proxy serves in its place.
	_, err = chart.Pull(t.Context(), chart.Reference{Chart: repository.NewHTTP(t).URL + "/app.tgz"}, chart.Access{Proxy: web.URL}, chart.Limits{})
	must(t, err)
}

func TestAClientCertificateIsPresented(t *testing.T) {
	t.Parallel()
	certificate, key, err := cert.GenerateSelfSignedCertKey("tenant", nil, nil)
	must(t, err)
	web, registry := repository.NewHTTP(t, repository.Chart("app", "1.0.0")), repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	for form, handler := range map[string]http.Handler{"https://%s": web, "oci://%s/charts": registry} {
		secure := httptest.NewUnstartedServer(handler)
		secure.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		secure.StartTLS()
		defer secure.Close()
		ref := chart.Reference{Repository: fmt.Sprintf(form, secure.Listener.Addr()), Chart: "app"}
		access := chart.Access{CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})}
		if _, err := chart.Pull(t.Context(), ref, access, chart.Limits{}); err == nil {
			t.Errorf("%s answered without a certificate", ref.Repository)
		}
		access.Cert, access.Key = certificate, key
		_, err = chart.Pull(t.Context(), ref, access, chart.Limits{})
		must(t, err)
	}
}

func TestBadDownloadsAreRefusedAndLeaveNoFile(t *testing.T) {
	t.Parallel()
	good := appArchive(t)
	endless := func(w http.ResponseWriter, _ *http.Request) bool {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
		return true
	}
	cutOff := func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Length", fmt.Sprint(len(good)))
		_, _ = w.Write(good[:40])
		return true
	}
	for name, c := range map[string]struct {
		data  []byte
		sum   digest.Digest
		fault repository.Fault
		want  string
	}{
		"announced size": {data: make([]byte, 1<<20+1), want: "size limit of 1048576 bytes"},
		"endless":        {fault: endless, want: "size limit of 1048576 bytes"},
		"cut off":        {fault: cutOff, want: "truncated"},
		"half a file":    {data: good[:len(good)/2], want: "truncated"},
		"silent":         {fault: repository.Stall(nil), want: "timeout after 50ms"},
		"wrong digest":   {data: good, sum: digest.FromString("other"), want: "digest mismatch"},
		"parent path":    {data: appArchive(t, repository.Files{"app/../../x": ""}), want: "leaves its folder"},
		"backslashes":    {data: appArchive(t, repository.Files{`app\..\..\x`: ""}), want: "leaves its folder"},
		"absolute path":  {data: appArchive(t, repository.Files{"/etc/x": ""}), want: "leaves its folder"},
		"bomb":           {data: appArchive(t, repository.Files{"app/zeros": strings.Repeat("0", 101<<20)}), want: "unpacked, the archive is larger"},
		"no chart":       {data: repository.Tarball(t, repository.Files{"app/x": ""}), want: "no Chart.yaml"},
		"name is a path": {data: repository.Tarball(t, repository.Chart("../x", "1.0.0").Under("app")), want: "is invalid"},
		"a web page":     {data: []byte("<html>Sign in</html>"), want: "not a gzipped archive"},
	} {
		t.Run(name, func(t *testing.T) {
			f, web, access := newFixture(t, chart.Limits{Chart: 1 << 20}), repository.NewHTTP(t), chart.Access{}
			web.Put(t, "app.tgz", c.data)
			web.SetFault(c.fault)
			if name == "silent" {
				access.Timeout = 50 * time.Millisecond
			}
			_, err := f.session(t, access).Download(t.Context(), web.URL, chart.Entry{URL: "app.tgz", Digest: c.sum})
			wantError(t, err, c.want)
			if left, _ := os.ReadDir(f.dir); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestAnInvalidURLIsNotRepeatedWithItsPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"ftp://me:hunter2@localhost/", "http://me:hunter2@local host/", "oci://me:hunter2@localhost/charts"} {
		_, err := chart.Pull(t.Context(), chart.Reference{Repository: url, Chart: "app"}, chart.Access{}, chart.Limits{})
		if !errors.Is(err, chart.ErrInvalidURL) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
