package e2e

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/repository"
	"github.com/headwaycd/headway/test/rig"
)

func TestNewValuesWaitForTheirChartThoughItsStallIsLifted(t *testing.T) {
	s := newStage(t)
	web := repository.NewHTTP(t, versionChart("1.0.0"))
	s.source("HelmRepository", "own", "url: %q, interval: 1h", web.URL)
	s.release("app", `chart: {spec: {version: 1.0.0, sourceRef: {name: own}}}`)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {chart: {spec: {version: 2.0.0}}, values: {note: -new}}`)
	s.await("app", notReady("no version"))

	// The version is listed now, and its archive is still missing.
	web.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/app-2.0.0.tgz" && repository.Status(http.StatusNotFound)(w, r)
	})
	web.Add(t, versionChart("2.0.0"))
	s.patchSource("helmrepositories", "own", `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: listed}}`)
	s.await("app", rig.Condition("SourceReady", metav1.ConditionFalse, "404"))
	s.request("app")
	s.wantHistory("app", "1:deployed")

	web.SetFault(nil)
	s.awaitMessage("app", "2.0.0-new")
}

func TestANewChartThatCannotBeFetchedIsNotPassedOverInSilence(t *testing.T) {
	s := newStage(t)
	web := repository.NewHTTP(t)
	s.source("ExternalArtifact", "app", "")
	publish := func(version string) {
		url, digest := web.Put(t, version+".tgz", repository.Tarball(t, versionChart(version).Under("app")))
		s.patchSource("externalartifacts", "app", artifactStatus(url, digest, digest), "status")
	}
	publish("1.0.0")
	s.release("app", `{chart: null, chartRef: {kind: ExternalArtifact, name: app}}`)
	s.await("app", rig.Ready)
	web.SetFault(repository.Status(http.StatusNotFound))
	publish("2.0.0")
	s.await("app", notReady("ArtifactFailed"))
	s.awaitEvent("ArtifactFailed")
	web.SetFault(nil)
	s.await("app", rig.Ready, atRevision(2))
}

func TestAFieldThatSomeoneAddsToAHelmChartHoldsNothingUp(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.tamper(helmChartsResource, s.ns+"-app", `spec: {ignoreMissingValuesFiles: true}`)
	s.patch("app", `spec: {values: {message: again}}`)
	s.await("app", rig.Ready, atRevision(2))
	s.wantField(helmChartsResource, s.ns+"-app", "{.spec.ignoreMissingValuesFiles}", "true")
}

func TestASuspendedSourceStillServesItsChart(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.tamper(helmChartsResource, s.ns+"-app", `spec: {suspend: true}`)
	s.patch("app", `spec: {values: {message: again}}`)
	s.await("app", rig.Ready, atRevision(2))
}
