package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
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
	s := newOwnStage(t)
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
	held := make(chan struct{})
	web.SetFault(repository.Stall(held))
	s.restartOnEmptyStorage()
	if hr := s.request("app"); rig.Ready(hr) {
		t.Errorf("it is Ready on the old chart while the new one is being fetched:\n%s", rig.Conditions(hr))
	}
	close(held)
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

func TestASourceThatIsSuspendedInAnOutageStillServesItsChart(t *testing.T) {
	s := newStage(t)
	registry := repository.NewRegistry(t, versionChart("1.0.0"))
	s.source("OCIRepository", "app", "url: '%s/app', ref: {tag: 1.0.0}, interval: 1h", registry.Charts)
	s.release("app", `{chart: null, chartRef: {kind: OCIRepository, name: app}}`)
	s.await("app", rig.Ready)
	registry.SetFault(repository.Status(http.StatusNotFound))
	s.refreshSource("ocirepositories", "app")
	s.await("app", sourceReady(metav1.ConditionFalse, ""))
	s.patchSource("ocirepositories", "app", `spec: {suspend: true}`)
	s.patch("app", `spec: {values: {note: -new}}`)
	s.await("app", rig.Ready, atRevision(2))
}

func TestAKindOfSourceThatIsInstalledLaterIsTakenUp(t *testing.T) {
	t.Parallel()
	crds := bytes.Split(deploy.CRDs(), []byte("\n---\n"))
	at := slices.IndexFunc(crds, func(crd []byte) bool { return bytes.Contains(crd, []byte("name: externalartifacts.")) })
	later := crds[at]
	bare, err := cluster.Start(t.Context(), cluster.Options{APIOnly: true, CRDs: bytes.Join(slices.Delete(crds, at, at+1), []byte("\n---\n"))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(bare.Stop)
	rig.MustStartController(t, bare.KubeconfigPath())
	ns := bare.Namespace(t)
	bare.MustApply(t, ns, "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app}\nspec: {interval: 1h, chartRef: {kind: ExternalArtifact, name: app}}")
	rig.MustAwaitRelease(t, bare, ns, "app", notReady("does not exist"))
	bare.MustApply(t, ns, string(later))
	cluster.Eventually(t, func() error {
		return bare.Apply(t.Context(), ns, []byte("apiVersion: source.toolkit.fluxcd.io/v1\nkind: ExternalArtifact\nmetadata: {name: app}\nspec: {}"))
	})
	rig.MustAwaitRelease(t, bare, ns, "app", rig.Condition("Ready", metav1.ConditionUnknown, "is being fetched"))
}
