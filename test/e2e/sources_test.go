package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/repository"
	"github.com/headwaycd/headway/test/rig"
)

var helmCharts = sourcev1.GroupVersion.WithResource("helmcharts")

// versionChart is a chart whose ConfigMap's message is its version, and then the value "note".
func versionChart(version string, more ...repository.Files) repository.Files {
	return repository.Chart("app", version, append(more, repository.Files{"templates/configmap.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name | quote }}}
data: {message: "{{ .Chart.Version }}{{ .Values.note }}"}
`})...)
}

// source applies a source object. spec is the inside of a YAML flow mapping.
func (s *stage) source(kind, name, spec string, args ...any) {
	s.t.Helper()
	s.apply(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: %s, labels: %s}, spec: {%s}}`, kind, name, s.labels, fmt.Sprintf(spec, args...)))
}

// patchSource merges YAML into a source, or into its status, as soon as it exists.
func (s *stage) patchSource(resource, name, patch string, subresource ...string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		_, err := local.Dynamic().Resource(sourcev1.GroupVersion.WithResource(resource)).Namespace(s.ns).
			Patch(s.t.Context(), name, types.MergePatchType, s.json(patch), metav1.PatchOptions{}, subresource...)
		return err
	})
}

func (s *stage) refreshSource(resource, name string) {
	s.t.Helper()
	s.patchSource(resource, name, fmt.Sprintf("metadata: {annotations: {reconcile.fluxcd.io/requestedAt: %q}}", rand.String(8)))
}

func artifactStatus(url, digest, revision string) string {
	return fmt.Sprintf(`status: {artifact: {path: app.tgz, url: %q, digest: %q, revision: %q, lastUpdateTime: "2025-01-01T00:00:00Z"}}`, url, digest, revision)
}

func (s *stage) restartOnEmptyStorage() {
	s.t.Helper()
	s.controller.Kill()
	s.must(os.RemoveAll(s.controller.StoragePath))
	s.restart()
}

// keepReady fails the test if, from now on, the object is ever not Ready.
func (s *stage) keepReady(resource schema.GroupVersionResource, name string) {
	s.t.Helper()
	watch, err := local.Dynamic().Resource(resource).Namespace(s.ns).Watch(s.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	s.must(err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range watch.ResultChan() {
			object, ok := event.Object.(*unstructured.Unstructured)
			if !ok {
				continue
			}
			conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
			ready := false
			for _, c := range conditions {
				fields, _ := c.(map[string]any)
				ready = ready || (fields["type"] == "Ready" && fields["status"] == "True")
			}
			if !ready {
				s.t.Errorf("%s %s left Ready: %v", resource.Resource, name, conditions)
			}
		}
	})
	s.t.Cleanup(func() {
		watch.Stop()
		watching.Wait()
	})
}

func sourceReady(status metav1.ConditionStatus, text string) rig.Check {
	return rig.Condition("SourceReady", status, text)
}

func TestARestartOnEmptyStorageFlapsNothingAndNewReleasesWaitForTheRepository(t *testing.T) {
	s := newOwnStage(t, "--source-outage-grace=1s")
	web := repository.NewHTTP(t, versionChart("1.0.0"))
	s.source("HelmRepository", "charts", "url: %q, interval: 1h", web.URL)
	s.release("old", "{}")
	s.awaitMessage("old", "1.0.0")
	s.await("old", rig.Ready)
	s.keepReady(rig.Releases, "old")
	s.keepReady(helmCharts, s.ns+"-old")

	slow := make(chan struct{})
	web.SetFault(repository.Stall(slow))
	s.restartOnEmptyStorage()
	s.release("while-slow", "{}")
	s.await("while-slow", rig.Condition("Ready", metav1.ConditionUnknown, "being fetched"))
	s.request("old")
	close(slow)
	s.await("while-slow", rig.Ready, func(hr *helmv2.HelmRelease) bool { return hr.Status.Failures == 0 })

	web.SetFault(repository.Status(http.StatusServiceUnavailable))
	s.restartOnEmptyStorage()
	s.release("while-down", "{}")
	s.await("old", rig.Ready, sourceReady(metav1.ConditionFalse, "503"))
	s.await("while-down", sourceReady(metav1.ConditionFalse, "503"))
	// Every interval is an hour, so only an event can start the release.
	web.SetFault(nil)
	s.await("while-down", rig.Ready)
	s.await("old", rig.Ready, sourceReady(metav1.ConditionTrue, ""))
	s.wantHistory("old", "1:deployed")
}

func TestInExternalModeReleasesOutlastTheirArtifacts(t *testing.T) {
	s := newOwnStage(t, "--sources=external")
	server := repository.NewHTTP(t)
	url, digest := server.Put(t, "app.tgz", repository.Tarball(t, versionChart("1.0.0").Under("app")))
	publish := func(release string) {
		s.patchSource("helmcharts", s.ns+"-"+release, "status: {observedGeneration: 1, observedChartName: app}", "status")
		s.patchSource("helmcharts", s.ns+"-"+release, artifactStatus(url, digest, "1.0.0"), "status")
	}
	s.release("old", "{}")
	publish("old")
	s.await("old", rig.Ready)
	s.keepReady(rig.Releases, "old")

	// This is what source-controller does when it restarts: first its files go, then their statuses.
	server.SetFault(repository.Status(http.StatusNotFound))
	s.restartOnEmptyStorage()
	s.request("old")
	s.patchSource("helmcharts", s.ns+"-old", `status: {artifact: null, conditions: [
		{type: Ready, status: "False", reason: NoSourceArtifact, message: no artifact, lastTransitionTime: "2025-01-01T00:00:00Z"}]}`, "status")
	s.await("old", rig.Ready, sourceReady(metav1.ConditionFalse, "no artifact"))
	s.release("new", "{}")
	publish("new")
	s.await("new", sourceReady(metav1.ConditionFalse, "404"))

	server.SetFault(nil)
	s.patchSource("helmcharts", s.ns+"-old", "status: {conditions: null}", "status")
	publish("old")
	s.await("new", rig.Ready)
	s.await("old", rig.Ready, sourceReady(metav1.ConditionTrue, ""))
	s.wantHistory("old", "1:deployed")
}

func TestAFleetOfOneChartRestartsWithOneIndexDownload(t *testing.T) {
	s := newOwnStage(t)
	web := repository.NewHTTP(t, versionChart("1.0.0"))
	s.source("HelmRepository", "charts", "url: %q, interval: 1h", web.URL)
	const fleet = 500
	for i := range fleet {
		s.release(fmt.Sprint("app", i), "{}")
	}
	for i := range fleet {
		s.await(fmt.Sprint("app", i), rig.Ready)
	}
	if n := web.Requests(".tgz"); n != 1 {
		t.Errorf("installing took %d chart downloads", n)
	}

	web.Reset()
	s.restartOnEmptyStorage()
	s.proxy.Reset()
	s.release("late", "{}")
	s.await("late", rig.Ready)
	s.request(fmt.Sprint("app", fleet-1))
	if index, chart := web.Requests("index.yaml"), web.Requests(".tgz"); index != 1 || chart > 1 {
		t.Errorf("the restart took %d index and %d chart downloads", index, chart)
	}
	for _, r := range s.proxy.Snapshot().Writes() {
		if r.Group == sourcev1.GroupVersion.Group && !strings.HasSuffix(r.Name, "-late") && r.Name != "" {
			t.Errorf("the restart wrote to a source: %s", r)
		}
	}
}

func TestRefusedDownloadsLeaveTheReleaseRunningAndTellNoSecret(t *testing.T) {
	s := newOwnStage(t, "--helm-index-max-size=10000", "--helm-chart-max-size=10000", "--source-outage-grace=1ms")
	web, login := repository.NewHTTP(t, versionChart("1.0.0")), repository.Login("me", "hunter2")
	web.SetFault(login)
	s.apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: me, password: hunter2}}")
	s.source("HelmRepository", "charts", "url: %q, interval: 1h, secretRef: {name: login}", web.URL)
	s.release("app", "{}")
	s.awaitMessage("app", "1.0.0")
	s.await("app", rig.Ready)
	s.keepReady(rig.Releases, "app")

	next := versionChart("2.0.0").Under("app")
	good, stored := repository.Tarball(t, next), map[string]bool{}
	for _, c := range []struct {
		cause, padding, digest string
		archive                []byte
	}{
		{cause: "index.yaml: larger than the size limit", archive: good, padding: strings.Repeat("#", 10000)},
		{cause: "app.tgz: larger than the size limit", archive: make([]byte, 10001)},
		{cause: "truncated", archive: good[:len(good)/2]},
		{cause: "digest mismatch", archive: good, digest: strings.Repeat("a", 64)},
		{cause: "leaves its folder", archive: repository.Tarball(t, next, repository.Files{"app/../../x": ""})},
	} {
		_, refused := web.Put(t, "app.tgz", c.archive)
		_, index := web.Put(t, "index.yaml", fmt.Appendf(nil,
			"apiVersion: v1\nentries:\n  app:\n  - {name: app, version: 2.0.0, description: %q, digest: %q, urls: ['app.tgz']}\n%s", c.cause, c.digest, c.padding))
		s.refreshSource("helmrepositories", "charts")
		hr := s.await("app", rig.Ready, sourceReady(metav1.ConditionFalse, c.cause))
		stored[refused], stored[index] = false, c.padding == ""
		if said := rig.Conditions(hr) + s.controller.Log(); strings.Contains(said, "hunter2") {
			t.Errorf("the password appears in:\n%s", said)
		}
	}
	for digest, want := range stored {
		if _, err := os.Stat(s.controller.StoragePath + "/" + strings.Replace(digest, ":", "-", 1)); (err == nil) != want {
			t.Errorf("the file %s: %v, want stored = %v", digest, err, want)
		}
	}
	s.wantHistory("app", "1:deployed")
}

func TestAWronglySignedChartIsNotReleased(t *testing.T) {
	s := newStage(t)
	registry, key := repository.NewRegistry(t, versionChart("1.0.0")), repository.NewKey(t)
	registry.Sign(t, "app", "1.0.0", key)
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {cosign.pub: %q}}", key.Public))
	s.source("HelmRepository", "signed", "type: oci, url: %q, insecure: true", registry.Charts)
	s.release("app", "chart: {spec: {sourceRef: {name: signed}, verify: {provider: cosign, secretRef: {name: keys}}}}")
	s.await("app", rig.Ready)

	registry.Push(t, versionChart("1.1.0"))
	registry.Sign(t, "app", "1.1.0", repository.NewKey(t))
	s.refreshSource("helmcharts", s.ns+"-app")
	s.await("app", rig.Ready, sourceReady(metav1.ConditionFalse, "no matching signatures"))
	s.wantMessage("app", "1.0.0")
}

func TestChartRefTakesEachKindWithFluxsVersionSuffix(t *testing.T) {
	s := newStage(t)
	web := repository.NewHTTP(t, versionChart("1.0.0", repository.Files{"noted.yaml": "note: ' noted'"}))
	registry := repository.NewRegistry(t, versionChart("1.2.3+b5"))
	suffix := func() string { return registry.Manifest(t, "app", "1.2.3_b5").Digest.Encoded()[:12] }
	s.source("HelmRepository", "web", "url: %q", web.URL)
	s.source("HelmChart", "app", "chart: app, interval: 1h, valuesFiles: [noted.yaml], sourceRef: {kind: HelmRepository, name: web}")
	s.source("OCIRepository", "app", "url: '%s/app', interval: 1h, ref: {semver: 1.x}, layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip}", registry.Charts)
	s.source("ExternalArtifact", "app", "")
	// A platform that builds charts gives them all one version, and tells them apart by digest.
	build := func(note string) string {
		url, digest := web.Put(t, note+".tgz", repository.Tarball(t, versionChart("0.0.0", repository.Files{"values.yaml": "note: ' " + note + "'"}).Under("app")))
		s.patchSource("externalartifacts", "app", artifactStatus(url, digest, digest), "status")
		return "0.0.0+" + strings.TrimPrefix(digest, "sha256:")[:12] + " " + note
	}
	for _, kind := range []string{"HelmChart", "OCIRepository", "ExternalArtifact"} {
		s.release(strings.ToLower(kind), fmt.Sprintf("{chart: null, chartRef: {kind: %s, name: app}}", kind))
	}
	s.awaitMessage("helmchart", "1.0.0+1 noted")
	s.awaitMessage("ocirepository", "1.2.3+"+suffix())
	s.awaitMessage("externalartifact", build("first"))

	registry.Push(t, versionChart("1.2.3+b5", repository.Files{"values.yaml": "note: ' again'"}))
	s.refreshSource("ocirepositories", "app")
	s.awaitMessage("ocirepository", "1.2.3+"+suffix()+" again")
	s.awaitMessage("externalartifact", build("second"))
}
