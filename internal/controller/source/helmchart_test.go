package source

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/repository"
)

var production = repository.Files{"production.yaml": "greeting: good day\n"}

// withApp starts a repository with version 1.0.0 of the chart "app", and a HelmRepository "repo" for it.
func (e *tenant) withApp(more string) *repository.HTTP {
	e.Helper()
	web := repository.NewHTTP(e, repository.Chart("app", "1.0.0", production))
	e.apply("HelmRepository", "repo", "url: '%s'"+more, web.URL)
	return web
}

func TestAChartFollowsItsRangeAndIsServedAtItsURLs(t *testing.T) {
	e := newTenant(t, Options{})
	web, c, repo := e.withApp(""), e.chart("app"), e.repository("repo")
	e.applyChart("app", "version: 1.x")
	e.awaitRevision(c, "1.0.0")
	web.Add(t, repository.Chart("app", "1.1.0"), repository.Chart("app", "2.0.0"))
	e.reconcile(repo)
	e.awaitRevision(c, "1.1.0")
	e.awaitCondition(c, sourcev1.ArtifactInStorageCondition, "True/ChartPullSucceeded: pulled 'app' chart with version '1.1.0'")
	if s := c.Status; s.ObservedChartName != "app" || s.ObservedSourceArtifactRevision != repo.Status.Artifact.Revision ||
		s.ObservedGeneration != 1 || s.Artifact.Path != "helmchart/"+e.ns+"/app/app-1.1.0.tgz" {
		t.Errorf("status: %+v", s)
	}
	for _, obj := range []object{c, repo} {
		for _, url := range []string{obj.GetArtifact().URL, *viewOf(obj).url} {
			if status, sum := e.get(url); status != http.StatusOK || sum != obj.GetArtifact().Digest {
				t.Errorf("%s gives %d, %s", url, status, sum)
			}
		}
	}
	if status, _ := e.get(strings.Replace(c.Status.URL, "/app/", "/other/", 1)); status != http.StatusNotFound {
		t.Errorf("an unpublished file gives %d", status)
	}

	file := e.wantFile(c)
	must(t, e.tidy(t.Context(), time.Now().Add(time.Hour)))
	if left, _ := os.ReadDir(e.StoragePath); len(left) != 2 {
		t.Errorf("tidying left %v, want the published index and chart", left)
	}
	must(t, e.admin.Delete(t.Context(), c))
	cluster.Eventually(t, func() error {
		must(t, e.tidy(t.Context(), time.Now().Add(time.Hour)))
		_, fileErr := os.Stat(file)
		if err := e.admin.Get(t.Context(), client.ObjectKeyFromObject(c), c); !apierrors.IsNotFound(err) || fileErr == nil {
			return fmt.Errorf("the chart %v or its file is still there", c.Finalizers)
		}
		return nil
	})
}

func TestAFileIsServedAsSoonAsAnyoneCanSeeItPublished(t *testing.T) {
	e := newTenant(t, Options{})
	e.withApp("")
	heard := make(chan struct{})
	defer close(heard)
	e.meter.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Class() != "patch helmcharts/status" {
			return proxy.Fault{}
		}
		resume := e.meter.PauseWatches()
		return proxy.Fault{After: func(int) {
			c := e.chart("app")
			if e.admin.Get(t.Context(), client.ObjectKeyFromObject(c), c) == nil && c.Status.Artifact != nil {
				<-heard
			}
			resume()
		}}
	})
	c := e.chart("app")
	e.applyChart("app", "version: 1.x")
	e.awaitRevision(c, "1.0.0")
	if status, sum := e.get(c.Status.Artifact.URL); status != http.StatusOK || sum != c.Status.Artifact.Digest {
		t.Errorf("it gives %d, %s", status, sum)
	}
}

func TestASuspendedRepositoryMovesNoChartThoughItsIndexIsShared(t *testing.T) {
	e := newTenant(t, Options{})
	web, twin, c := e.withApp(""), e.repository("twin"), e.chart("app")
	e.awaitCondition(e.repository("repo"), meta.ReadyCondition, "True")
	e.apply("HelmRepository", "repo", "url: '%s', suspend: true", web.URL)
	e.apply("HelmRepository", "twin", "url: '%s'", web.URL)
	publish := func(version string) {
		web.Add(t, repository.Chart("app", version))
		e.reconcile(twin)
	}
	publish("1.1.0")
	e.applyChart("app", "version: 1.x")
	e.awaitCondition(c, meta.ReadyCondition, "True")
	first := c.Status.Artifact.Revision
	publish("1.2.0")
	if e.reconcile(c); c.Status.Artifact.Revision != first {
		t.Errorf("it moved from %s to %s", first, c.Status.Artifact.Revision)
	}
	e.apply("HelmRepository", "repo", "url: '%s'", web.URL)
	e.awaitRevision(c, "1.2.0")
}

func TestAnotherChartCostsOneRequestAndAnIdlePassNone(t *testing.T) {
	e := newTenant(t, Options{})
	e.applySecret("login", map[string]string{"username": "me", "password": "hunter2"})
	web := e.withApp(", secretRef: {name: login}")
	web.SetFault(repository.Login("me", "hunter2"))
	e.applyChart("first", "version: 1.0.0")
	e.awaitRevision(e.chart("first"), "1.0.0")
	e.awaitIdle(1)
	e.meter.Reset()
	web.Reset()

	const charts = 20
	for i := range charts {
		e.apply("HelmChart", fmt.Sprint("app", i), "chart: app, sourceRef: {kind: HelmRepository, name: repo}, interval: 1s")
	}
	e.awaitRevision(e.chart(fmt.Sprint("app", charts-1)), "1.0.0")
	l, settledAt := e.loops[sourcev1.HelmChartKind], time.Now()
	cluster.Eventually(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.tasks[client.ObjectKeyFromObject(e.chart("app0"))].due.Before(settledAt.Add(2 * time.Second)) {
			return fmt.Errorf("no periodic pass yet")
		}
		return nil
	})
	if got := e.requests(); len(got) != charts || web.Requests("") != 0 || len(e.events.Events) > charts+2 {
		t.Errorf("%d downloads, %d events, and API requests:\n%s", web.Requests(""), len(e.events.Events), got)
	}
}

func TestARestartOnEmptyStorageWritesNothingAndFetchesOnDemand(t *testing.T) {
	options := Options{StorageAdvAddr: "headway.test"}
	e := newTenant(t, options)
	web := e.withApp("")
	const charts = 500
	for i := range charts - 1 {
		e.applyChart(fmt.Sprint("app", i), "version: 1.x")
	}
	e.applyChart("packaged", "valuesFiles: [values.yaml, production.yaml]")
	e.awaitRevision(e.chart("packaged"), "1.0.0+1")
	e.awaitIdle(charts)
	e.awaitRevision(e.chart("app498"), "1.0.0")

	e.stop()
	web.Reset()
	slow := make(chan struct{})
	web.SetFault(repository.Stall(slow))
	e.restart(options)
	e.awaitIdle(charts)
	if n := web.Requests(".tgz"); n != 0 {
		t.Errorf("%d charts were downloaded unasked", n)
	}
	close(slow)
	for i := range charts - 1 {
		e.wantFile(e.chart(fmt.Sprint("app", i)))
	}
	loaded, err := loader.Load(e.wantFile(e.chart("packaged")))
	if err != nil || loaded.Values["greeting"] != "good day" {
		t.Errorf("the packaged chart: %v, %v", loaded, err)
	}
	if got := e.requests(); len(got) != 0 || web.Requests("index.yaml") != 1 || web.Requests(".tgz") != 1 {
		t.Errorf("%d index and %d chart downloads, and API requests:\n%s", web.Requests("index.yaml"), web.Requests(".tgz"), got)
	}
}

func TestTheServerRefillsALostFile(t *testing.T) {
	e := newTenant(t, Options{})
	e.withApp("")
	c, repo := e.chart("app"), e.repository("repo")
	e.applyChart("app", "valuesFiles: [production.yaml]")
	e.awaitRevision(c, "1.0.0+1")
	e.awaitRevision(repo, "sha256:")
	must(t, os.RemoveAll(e.StoragePath))
	for _, obj := range []object{c, repo} {
		if status, sum := e.get(obj.GetArtifact().URL); status != http.StatusOK || sum != obj.GetArtifact().Digest {
			t.Errorf("%s gives %d, %s", obj.GetName(), status, sum)
		}
	}
}

func TestBytesThatCannotBeMadeAgainAreRepublishedAtTheSameRevision(t *testing.T) {
	e := newTenant(t, Options{})
	web, c := e.withApp(""), e.chart("app")
	e.applyChart("app", "valuesFiles: [production.yaml]")
	e.awaitRevision(c, "1.0.0+1")
	ours := c.Status.Artifact.Digest
	e.stop()
	web.Add(t, repository.Chart("app", "1.1.0", production))
	e.applyChart("app", "valuesFiles: [production.yaml], suspend: true")
	e.publish(c, "http://flux.test/app-1.0.0+1.tgz", "sha256:"+strings.Repeat("1", 64), "1.0.0+1")

	e.restart(Options{})
	e.wantFile(c)
	if a := c.Status.Artifact; a.Revision != "1.0.0+1" || a.Digest != ours || !strings.Contains(a.URL, e.StorageAdvAddr) {
		t.Errorf("status: %+v", c.Status)
	}
}

func TestALostFileIsNotReplacedByWhatANewSpecGives(t *testing.T) {
	e := newTenant(t, Options{})
	web, c := e.withApp(""), e.chart("app")
	web.Add(t, repository.Chart("other", "1.0.0"))
	e.applyChart("app", "version: 1.0.0")
	e.awaitRevision(c, "1.0.0")
	e.apply("HelmChart", "app", "chart: other, version: 2.0.0, sourceRef: {kind: HelmRepository, name: repo}")
	e.restart(Options{})
	if _, err := e.file(c); err == nil || !strings.Contains(err.Error(), "can no longer be fetched") {
		t.Errorf("got %v with %+v", err, c.Status.Artifact)
	}
}

func TestAnOutageLeavesChartsReadyShowsWhenItLastsAndEndsByItself(t *testing.T) {
	e := newTenant(t, Options{})
	web, old, waiting := e.withApp(""), e.chart("old"), e.chart("waiting")
	e.applyChart("old", "version: 1.0.0")
	e.awaitRevision(old, "1.0.0")
	e.stop()
	web.SetFault(repository.Status(http.StatusServiceUnavailable))

	e.restart(Options{OutageGrace: time.Hour})
	e.awaitCondition(e.repository("repo"), meta.ReadyCondition, "False", "503")
	e.reconcile(old)
	if current(old, sourcev1.FetchFailedCondition) != nil || !settled(old) {
		t.Errorf("within the grace period: %+v", old.Status.Conditions)
	}

	e.restart(Options{OutageGrace: time.Millisecond})
	e.awaitCondition(old, sourcev1.FetchFailedCondition, "True/SourceUnavailable", "503")
	e.applyChart("waiting", "version: 1.0.0")
	e.awaitCondition(waiting, meta.ReadyCondition, "False", "503")
	if _, err := e.file(old); !settled(old) || err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("got %v with %+v", err, old.Status.Conditions)
	}
	woken := make(chan struct{})
	_, _ = e.Path(old, old.GetArtifact(), "test", func() { t.Error("a replaced wake was called") })
	_, _ = e.Path(old, old.GetArtifact(), "test", func() { close(woken) })

	web.SetFault(nil)
	e.receive(woken)
	e.wantFile(old)
	e.awaitRevision(waiting, "1.0.0")
	e.await(old, func() error {
		if len(old.Status.Conditions) != 2 {
			return fmt.Errorf("the outage still shows")
		}
		return nil
	})
}

func TestSlowRepositoriesMakeChartsUnknownAndHoldUpNoOther(t *testing.T) {
	e := newTenant(t, Options{Concurrent: 1})
	slow, release := repository.NewHTTP(t, repository.Chart("app", "1.0.0")), make(chan struct{})
	slow.SetFault(repository.Stall(release))
	for i := range 20 {
		e.apply("HelmRepository", fmt.Sprint("slow", i), "url: '%s?%d', timeout: 10m", slow.URL, i)
	}
	e.apply("HelmChart", "slow", "chart: app, sourceRef: {kind: HelmRepository, name: slow0}")
	e.withApp("")
	e.applyChart("app", "version: 1.0.0")
	e.awaitRevision(e.chart("app"), "1.0.0")
	e.awaitCondition(e.chart("slow"), meta.ReadyCondition, "Unknown/Progressing", "HelmRepository 'slow0'")
	close(release)
	e.awaitRevision(e.chart("slow"), "1.0.0")
	e.wantUnspoken("Warning")
}

func TestAMissingVersionRefreshesTheIndexOnceForAll(t *testing.T) {
	e := newTenant(t, Options{})
	web, repo := e.withApp(""), e.repository("repo")
	e.awaitRevision(repo, "sha256:")
	stale := repo.Status.Artifact.Revision
	web.Add(t, repository.Chart("app", "1.1.0"))
	e.applyChart("app", "version: 1.1.0")
	e.awaitRevision(e.chart("app"), "1.1.0")
	e.wantUnspoken("Warning")
	e.await(repo, func() error {
		if repo.Status.Artifact.Revision == stale {
			return fmt.Errorf("the repository has not caught up")
		}
		return nil
	})

	web.Reset()
	began := time.Now()
	for i := range 20 {
		e.applyChart(fmt.Sprint("typo", i), "version: 9.9.9")
	}
	allowed := 2 + int(time.Since(began)/(5*time.Second))
	for i := range 20 {
		e.awaitCondition(e.chart(fmt.Sprint("typo", i)), meta.StalledCondition, "True/InvalidChartReference", `matching "9.9.9"`)
	}
	if n := web.Requests("index.yaml"); n > allowed {
		t.Errorf("%d refreshes", n)
	}
	web.Add(t, repository.Chart("app", "9.9.9"))
	e.reconcile(repo)
	e.awaitRevision(e.chart("typo0"), "9.9.9")
}

func TestRefusedDownloadsKeepTheLastGoodArtifact(t *testing.T) {
	e := newTenant(t, Options{Limits: chart.Limits{Index: 4000}})
	web, c, repo := e.withApp(""), e.chart("app"), e.repository("repo")
	e.applyChart("app", "version: 1.x")
	e.awaitRevision(c, "1.0.0")
	web.Add(t, repository.Chart("app", "1.1.0"))
	web.Put(t, "app-1.1.0.tgz", web.File(t, "app-1.0.0.tgz"))
	e.reconcile(repo)
	e.awaitCondition(c, meta.ReadyCondition, "False/ChartPullError", "digest mismatch")
	before, _ := os.ReadDir(e.StoragePath)

	for content, want := range map[string]string{strings.Repeat("#", 5000): "size limit of 4000 bytes", "<html>": "IndexationFailed"} {
		web.Put(t, "index.yaml", []byte(content))
		e.reconcile(repo)
		e.awaitCondition(repo, sourcev1.FetchFailedCondition, want)
	}
	e.wantFile(c)
	e.stop()
	after, _ := os.ReadDir(e.StoragePath)
	after = slices.DeleteFunc(after, func(f os.DirEntry) bool { return strings.HasPrefix(f.Name(), "partial-") })
	if c.Status.Artifact.Revision != "1.0.0" || repo.Status.Artifact == nil || len(after) > len(before) {
		t.Errorf("revision %s; files before %v, after %v", c.Status.Artifact.Revision, before, after)
	}
}

func TestCredentialsAreNeitherSharedNorSpokenAndMayBeRotated(t *testing.T) {
	e := newTenant(t, Options{})
	web := repository.NewHTTP(t, repository.Chart("app", "1.0.0"))
	web.SetFault(repository.Login("me", "hunter2"))
	e.applySecret("login", map[string]string{"username": "me", "password": "hunter1"})
	e.apply("HelmRepository", "repo", "url: '%s', secretRef: {name: login}", web.URL)
	e.applyChart("app", "version: 1.0.0")
	repo, c := e.repository("repo"), e.chart("app")
	e.awaitCondition(repo, meta.ReadyCondition, "False/AuthenticationFailed", "401")
	e.awaitCondition(c, meta.ReadyCondition, "False/NoSourceArtifact", "401")
	e.applySecret("login", map[string]string{"username": "me", "password": "hunter2"})
	e.awaitRevision(e.chart("app"), "1.0.0")

	stranger, inline := e.repository("stranger"), e.repository("inline")
	e.apply("HelmRepository", "stranger", "url: '%s'", web.URL)
	e.apply("HelmRepository", "inline", "url: '%s?token=hunter3'", strings.Replace(web.URL, "//", "//me:hunter3@", 1))
	e.awaitCondition(stranger, meta.ReadyCondition, "False/AuthenticationFailed")
	e.awaitCondition(inline, meta.ReadyCondition, "False/AuthenticationFailed")
	e.wantUnspoken("hunter", repo, c, stranger, inline)
}

func TestFaultsOfTheSpecStall(t *testing.T) {
	e := newTenant(t, Options{})
	e.withApp("")
	e.apply("HelmRepository", "oci", "url: 'oci://localhost/charts'")
	e.applyChart("range", "version: newest")
	e.applyChart("values", "valuesFiles: [gone.yaml]")
	e.awaitCondition(e.repository("oci"), meta.StalledCondition, "True/URLInvalid")
	e.awaitCondition(e.chart("range"), meta.StalledCondition, "True/InvalidChartReference", `"newest"`)
	e.awaitCondition(e.chart("values"), meta.StalledCondition, "True/ValuesFilesError", `"gone.yaml"`)
}
