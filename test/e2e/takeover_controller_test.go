package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

// fluxFlags are those of helm-controller v1.6, apart from its addresses and its label selector.
var fluxFlags = strings.Fields(`--concurrent=4 --default-kubeconfig-service-account= --default-service-account= --enable-leader-election=false --graceful-shutdown-timeout=10m
	--http-retry=9 --http-timeout=30s --insecure-kubeconfig-exec=false --insecure-kubeconfig-tls=false --interval-jitter-percentage=5 --kube-api-burst=300 --kube-api-qps=50
	--leader-election-lease-duration=35s --leader-election-release-on-cancel --leader-election-renew-deadline=30s --leader-election-retry-period=5s --log-encoding=json --log-level=info
	--max-retry-delay=15m --min-retry-delay=750ms --no-cross-namespace-refs --oom-watch-current-memory-path= --oom-watch-interval=500ms --oom-watch-max-memory-path=
	--oom-watch-memory-threshold=95 --override-manager=kubectl --requeue-dependency=30s --snapshot-digest-algo=sha256 --token-cache-max-duration=1h --token-cache-max-size=100
	--watch-all-namespaces --watch-configs-label-selector=a=b
	--feature-gates=CancelHealthCheckOnNewRevision=true,DefaultToRetryOnFailure=true,UseHelm3Defaults=true,DisableChartDigestTracking=true,ExternalArtifact=true
	--feature-gates=AdditiveCELDependencyCheck=true,AllowDNSLookups=true,CacheSecretsAndConfigMaps=true,DisableConfigWatchers=true,DirectSourceFetch=true
	--feature-gates=ObjectLevelWorkloadIdentity=true,OOMWatch=true,DetectDrift=true,CorrectDrift=true,AdoptLegacyReleases=true`)

func TestFluxsFlagsAndGatesAreAcceptedAndTakeEffect(t *testing.T) {
	s := newOwnStage(t, fluxFlags...)
	s.apply(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app, labels: %s},
  spec: {url: %s/app, insecure: true, interval: 1h, ref: {tag: 1.0.0}}}`, s.labels, charts.OCIURL()))
	s.release("app", `{chart: null, chartRef: {kind: OCIRepository, name: app}, install: {remediation: {}}, values: `+flakyValues+`}`)
	s.release("base", `values: {image: "sim.test/hold:v1"}`)
	s.release("top", `{dependsOn: [{name: base, readyExpr: "true"}], values: {image: ""}}`)
	if latest := s.await("app", rig.Ready).Status.History.Latest(); latest.ChartVersion != "1.0.0" || s.revision("app", 1).ServerSide() {
		t.Errorf("the chart's version is %s, or it was applied on the server side", latest.ChartVersion)
	}
	s.await("top", notReady("DependencyNotReady"))
}

func TestFluxsAlertsAndDashboardsAreFed(t *testing.T) {
	posted := make(chan eventv1.Event, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		if json.NewDecoder(r.Body).Decode(&event) == nil && event.InvolvedObject.Kind == "HelmRelease" {
			posted <- event
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(receiver.Close)
	s := newOwnStage(t, "--events-addr="+receiver.URL)
	for _, want := range []struct{ values, reason, severity string }{{`{image: ""}`, "InstallSucceeded", "info"}, {failingValues, "UpgradeFailed", "error"}} {
		s.release("app", `{upgrade: {remediation: {}}, values: `+want.values+`}`)
		select {
		case event := <-posted:
			const prefix = "helm.toolkit.fluxcd.io/"
			object := event.InvolvedObject
			if event.Reason != want.reason || event.Severity != want.severity || event.ReportingController != "helm-controller" ||
				object.APIVersion != "helm.toolkit.fluxcd.io/v2" || object.Namespace != s.ns || object.Name != "app" || event.Timestamp.IsZero() ||
				event.Metadata[prefix+"revision"] != "1.0.0" || event.Metadata[prefix+"app-version"] != "1" || !strings.HasPrefix(event.Metadata[prefix+"token"], "sha256:") {
				t.Errorf("the event for %s is %+v", want.reason, event)
			}
		case <-time.After(cluster.Patience):
			t.Fatalf("no event %s was posted", want.reason)
		}
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.controller.MetricsAddr+"/metrics", http.NoBody)
	s.must(err)
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	s.must(err)
	for _, want := range []string{
		`gotk_reconcile_duration_seconds_count{kind="HelmRelease",name="app",namespace="` + s.ns + `"}`,
		`controller_runtime_reconcile_total{controller="helmrelease"`,
	} {
		if !bytes.Contains(metrics, []byte(want)) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

// fluxCRDs returns Flux's own CRDs if fluxFolder has them, and otherwise Headway's copies.
func fluxCRDs() (stream []byte, err error) {
	crds := slices.DeleteFunc(bytes.Split(deploy.CRDs(), []byte("\n---\n")), func(crd []byte) bool { return bytes.Contains(crd, []byte("group: headwaycd.io")) })
	if paths, _ := filepath.Glob(filepath.Join(fluxFolder, "*.yaml")); fluxFolder != "" && len(paths) > 0 {
		crds = make([][]byte, len(paths))
		for i := 0; i < len(paths) && err == nil; i++ {
			crds[i], err = os.ReadFile(paths[i])
		}
	}
	return bytes.Join(crds, []byte("\n---\n")), err
}

func TestTheControllerRunsOnFluxsCRDsAloneAndRefusesALaterFormOfTheAPI(t *testing.T) {
	t.Parallel()
	s := &stage{t: t}
	crds, err := fluxCRDs()
	s.must(err)
	bare, err := cluster.Start(t.Context(), cluster.Options{APIOnly: true, CRDs: crds})
	s.must(err)
	t.Cleanup(bare.Stop)
	// From API 1.7 on, spec.chart may describe an OCIRepository.
	_, err = bare.Dynamic().Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}).Patch(
		t.Context(), "helmreleases.helm.toolkit.fluxcd.io", types.JSONPatchType, s.json(`[{op: replace, value: {type: object, x-kubernetes-preserve-unknown-fields: true},
			path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/chart}]`), metav1.PatchOptions{})
	s.must(err)
	rig.MustStartController(t, bare.KubeconfigPath())
	binary, err := rig.Binary()
	s.must(err)
	manifests, err := exec.CommandContext(t.Context(), binary, "manifests", "--flux-crds=false").Output()
	if err != nil || bytes.Contains(manifests, []byte(".toolkit.fluxcd.io\n  names:")) || !bytes.Contains(manifests, []byte("headwaycd.io\n  names:")) {
		t.Errorf("the manifests for a cluster with Flux do not hold Headway's CRDs alone (%v)", err)
	}
	s.ns = bare.Namespace(t)
	release := func(chart string) []byte {
		return []byte("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app}\nspec: {interval: 1h, values: {image: ''}, chart: " + chart + "}")
	}
	bare.MustApply(t, s.ns, charts.Manifest("charts")+"---\n"+string(release(`{spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}`)))
	rig.MustAwaitRelease(t, bare, s.ns, "app", rig.Ready)

	cluster.Eventually(t, func() error {
		return bare.Apply(t.Context(), s.ns, release(`{kind: OCIRepository, spec: {url: "`+charts.OCIURL()+`/app", ref: {tag: 1.0.0}}}`))
	})
	rig.MustAwaitRelease(t, bare, s.ns, "app", stalled("spec.chart.kind: OCIRepository"))
	if _, err := bare.Clientset().CoreV1().ConfigMaps(s.ns).Get(t.Context(), "app", metav1.GetOptions{}); err != nil {
		t.Errorf("the release was touched: %v", err)
	}
}
