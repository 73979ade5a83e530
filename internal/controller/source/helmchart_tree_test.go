package source

import (
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/headwaycd/headway/test/repository"
)

func TestChartsAreBuiltFromAGitArtifactWithBorrowedCredentials(t *testing.T) {
	e := newTenant(t, Options{})
	e.applySecret("login", map[string]string{"username": "me", "password": "hunter2"})
	web, files := e.withApp(", secretRef: {name: login}"), repository.NewHTTP(t)
	web.SetFault(repository.Login("me", "hunter2"))
	site := repository.Chart("site", "0.1.0")
	site["Chart.yaml"] += "dependencies:\n- {name: app, version: 1.x, repository: '" + web.URL + "/'}\n"
	git := &sourcev1.GitRepository{ObjectMeta: e.chart("git").ObjectMeta}
	e.apply("GitRepository", "git", "url: 'https://git.test/site'")
	commit := func(hash string) {
		url, sum := files.Put(t, hash+".tgz", repository.Tarball(t, site.Under("site"), production, repository.Files{"commit": hash}))
		e.publish(git, url, sum, "main@sha1:"+strings.Repeat(hash, 40))
	}
	const spec = "chart: ./site, sourceRef: {kind: GitRepository, name: git}"
	e.apply("HelmChart", "by-version", spec)
	e.apply("HelmChart", "by-revision", spec+", reconcileStrategy: Revision, valuesFiles: [production.yaml]")
	byVersion, byRevision := e.chart("by-version"), e.chart("by-revision")

	commit("a")
	e.awaitRevision(byVersion, "0.1.0")
	e.awaitRevision(byRevision, "0.1.0+aaaaaaaaaaaa.1")
	first := byVersion.Status.Artifact.Digest
	site["values.yaml"] = "greeting: changed\n"
	commit("b")
	e.awaitRevision(byRevision, "0.1.0+bbbbbbbbbbbb.1")
	e.reconcile(byVersion)
	if s := byVersion.Status; s.Artifact.Digest != first || !strings.HasSuffix(s.ObservedSourceArtifactRevision, "b") {
		t.Errorf("a commit without a new version gave %+v", s)
	}

	second := byRevision.Status.Artifact.Digest
	e.restart(Options{})
	loaded, err := loader.Load(e.wantFile(byRevision))
	if err != nil || len(loaded.Dependencies()) != 1 || loaded.Values["greeting"] != "good day" || byRevision.Status.Artifact.Digest != second {
		t.Errorf("after a restart: %v, %+v", err, byRevision.Status)
	}
}

func TestAChartIsBuiltFromABucket(t *testing.T) {
	e := newTenant(t, Options{})
	e.apply("Bucket", "bucket", "bucketName: charts, endpoint: bucket.test")
	e.apply("HelmChart", "site", "chart: site, sourceRef: {kind: Bucket, name: bucket}, reconcileStrategy: Revision")
	url, sum := repository.NewHTTP(t).Put(t, "bucket.tgz", repository.Tarball(t, repository.Chart("site", "0.1.0").Under("site")))
	e.publish(&sourcev1.Bucket{ObjectMeta: e.chart("bucket").ObjectMeta}, url, sum, "sha256:"+strings.Repeat("c", 64))
	site := e.chart("site")
	e.awaitRevision(site, "0.1.0+cccccccccccc")
	if loaded, err := loader.Load(e.wantFile(site)); err != nil || loaded.Values["greeting"] != "hello" {
		t.Errorf("the archive holds %+v, %v", loaded, err)
	}
}
