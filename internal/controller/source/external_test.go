package source

import (
	"net/http"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/headwaycd/headway/test/repository"
)

func TestExternalModeDownloadsAndWaitsOutAVanishedArtifact(t *testing.T) {
	e := newTenant(t, Options{External: true})
	server, c := repository.NewHTTP(t), e.chart("app")
	url, sum := server.Put(t, "app.tgz", []byte("a chart"))
	e.applyChart("app", "version: 1.0.0")
	e.publish(c, url, sum, "1.0.0")
	server.SetFault(repository.Status(http.StatusNotFound))
	if _, err := e.file(c); err == nil || !strings.Contains(err.Error(), "404") {
		t.Fatalf("got %v", err)
	}
	woken := make(chan struct{})
	_, _ = e.Path(c, c.GetArtifact(), "test", func() { close(woken) })
	server.SetFault(nil)
	e.receive(woken)
	e.wantFile(c)
	if got := e.requests(); len(got) != 0 {
		t.Errorf("API requests:\n%s", got)
	}
}

func TestAnExternalArtifactMustServeTheDigestThatItClaims(t *testing.T) {
	e := newTenant(t, Options{})
	server := repository.NewHTTP(t)
	private, sum := server.Put(t, "private.tgz", []byte("private"))
	other, otherSum := server.Put(t, "other.tgz", []byte("other"))
	owner, stranger := &sourcev1.ExternalArtifact{ObjectMeta: e.chart("owner").ObjectMeta}, &sourcev1.ExternalArtifact{ObjectMeta: e.chart("stranger").ObjectMeta}
	e.apply("ExternalArtifact", "owner", "")
	e.apply("ExternalArtifact", "stranger", "")
	e.publish(owner, private, sum, "0.0.0")
	e.publish(stranger, other, sum, "0.0.0")
	e.wantFile(owner)
	if _, err := e.file(stranger); err == nil || !strings.Contains(err.Error(), "digest mismatch") || strings.Contains(err.Error(), otherSum) {
		t.Errorf("got %v", err)
	}
}

func TestAnExternalArtifactCannotPointAtAnotherSourcesFile(t *testing.T) {
	e := newTenant(t, Options{})
	e.withApp("")
	e.applyChart("app", "version: 1.0.0")
	private, stranger := e.chart("app"), &sourcev1.ExternalArtifact{ObjectMeta: e.chart("stranger").ObjectMeta}
	e.awaitRevision(private, "1.0.0")
	e.apply("ExternalArtifact", "stranger", "")
	e.publish(stranger, private.Status.Artifact.URL, private.Status.Artifact.Digest, "0.0.0")
	if _, err := e.file(stranger); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("got %v", err)
	}
}
