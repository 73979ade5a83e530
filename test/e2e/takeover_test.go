package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// fluxFolder holds Flux's helm-controller and source-controller, and may hold its CRDs as *.yaml.
var fluxFolder = os.Getenv("HEADWAY_FLUX")

const longName = "a-name-that-is-longer-than-helm-allows-for-a-release-at-all"

// The releases that change hands.
var (
	healthyFleet = []string{"values", "rendered", "tested", "ignored", "oci", "files", "drift", "client-side", longName}
	stalledFleet = []string{"stalled", "rolled-back", "failed-test"}
	wholeFleet   = slices.Concat(healthyFleet, stalledFleet)
)

// newFleetStage has a repository of its own with the given chart, and no controller yet.
func newFleetStage(t *testing.T, namespace string, chart []byte) *stage {
	s := &stage{t: t, ns: namespace, proxy: local.Proxy(t), labels: fmt.Sprintf("{%s: %s}", shardLabel, namespace)}
	repository := rig.NewRepository()
	t.Cleanup(repository.Close)
	_, _, err := repository.AddArchive(chart)
	s.must(err)
	s.apply(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, labels: %s}, spec: {url: %q, interval: 1h}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app, labels: %[1]s}, spec: {url: "%[3]s/app", insecure: true, interval: 1h, ref: {tag: 1.0.0},
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}}}`, s.labels, repository.URL(), repository.OCIURL()))
	return s
}

func (s *stage) shardFlag() string { return "--watch-label-selector=" + shardLabel + "=" + s.ns }

func (s *stage) startFlux(name string) *rig.Controller {
	s.t.Helper()
	program := rig.Program{Path: filepath.Join(fluxFolder, name), Args: []string{s.shardFlag(), "--concurrent=12"}, Storage: name == "source-controller"}
	if !program.Storage {
		program.Args = append(program.Args, "--requeue-dependency=1s")
	}
	controller, err := rig.StartProgram(s.t.Context(), local.KubeconfigPath(), program)
	s.must(err)
	s.t.Cleanup(controller.Close)
	return controller
}

// releaseFleet has whichever controller runs bring every release to its final state.
func (s *stage) releaseFleet() {
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {values.yaml: "{image: '', ratio: 1.5, whole: 3.0, big: 9007199254740993, none: null, text: '<a & é>'}", port: "8080"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {password: "s3cr,et{}", list: "{a,b}"}}`)
	s.release("values", `{values: {db: {user: app}, hooks: {migrate: {events: "pre-install,pre-upgrade"}}}, valuesFrom: [{kind: ConfigMap, name: settings},
		{kind: ConfigMap, name: settings, valuesKey: port, targetPath: db.port}, {kind: Secret, name: settings, valuesKey: password, targetPath: db.password, literal: true},
		{kind: Secret, name: settings, valuesKey: list, targetPath: list}, {kind: Secret, name: missing, optional: true}]}`)
	s.release("rendered", `{commonMetadata: {labels: {team: a}}, postRenderers: [{kustomize: {images: [{name: sim.test/ok, newTag: v2}],
		patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/patched", "value": "yes"}]'}]}}]}`)
	s.release("tested", `{test: {enable: true, filters: [{name: tested-skipped, exclude: true}]}, values: {image: "", hooks: {check: {events: test}, skipped: {events: test}}}}`)
	s.release("ignored", `{test: {enable: true, ignoreFailures: true}, values: {image: "", hooks: {check: {events: test, image: "sim.test/exit-1:v1"}}}}`)
	s.release("oci", `{chart: null, chartRef: {kind: OCIRepository, name: app}, values: {image: ""}}`)
	s.release("files", `{chart: {spec: {valuesFiles: [values.yaml, values-bare.yaml]}}}`)
	s.release("drift", `{driftDetection: {mode: enabled}}`)
	s.release("client-side", `{install: {serverSideApply: false}, driftDetection: {mode: warn}}`)
	s.release(longName, `values: {image: ""}`)
	s.release("stalled", `values: {image: "", hooks: {bad: {events: post-install, image: "sim.test/exit-1:v1"}}}`)
	s.release("failed-test", `{test: {enable: true}, values: {image: "", hooks: {check: {events: test, image: "sim.test/exit-1:v1"}}}}`)
	s.release("rolled-back", `values: {image: ""}`)
	s.await("rolled-back", rig.Ready)
	s.release("rolled-back", `{upgrade: {remediation: {remediateLastFailure: true}}, values: {image: "", message: broken, hooks: {bad: {events: post-upgrade, image: "sim.test/exit-1:v1"}}}}`)
	s.awaitFleet()
}

func (s *stage) awaitFleet() {
	s.t.Helper()
	for _, name := range healthyFleet {
		s.await(name, rig.Ready, isTrue("Released", ""))
	}
	s.await("ignored", isFalse("TestSuccess", "TestFailed"))
	for _, name := range stalledFleet {
		s.await(name, stalled("RetriesExceeded"))
	}
}

// passOverFleet has the running controller look at every release, and waits until all are at rest.
func (s *stage) passOverFleet(token string) {
	s.t.Helper()
	for _, name := range wholeFleet {
		s.patch(name, `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: `+token+`}}`)
	}
	for _, name := range wholeFleet {
		s.awaitField(rig.Releases, name, `{.status.lastHandledReconcileAt}{.status.conditions[?(@.type=="Reconciling")].message}`, token)
	}
	s.awaitFleet()
}

// footprint changes with any write to a record or a released ConfigMap, any new spec, and any hook that runs.
func (s *stage) footprint() map[string]string {
	marks := map[string]string{}
	for _, object := range slices.Concat(s.listed(secretsResource), s.listed(configMapsResource)) {
		if object.GetName() != "kube-root-ca.crt" {
			marks[object.GetKind()+" "+object.GetName()] = object.GetResourceVersion()
		}
	}
	for _, object := range slices.Concat(s.listed(deploymentsResource), s.listed(helmChartsResource), s.listed(rig.Releases)) {
		marks[object.GetKind()+" "+object.GetName()] = fmt.Sprint(object.GetGeneration())
	}
	for _, name := range wholeFleet {
		marks["status of "+name] = s.field(rig.Releases, name, "{.status.history[0]} {.status.lastAttemptedConfigDigest} {.status.lastAttemptedRevision} "+
			"{.status.lastAttemptedRevisionDigest} {.status.observedPostRenderersDigest} {.status.observedCommonMetadataDigest} {.status.installFailures} {.status.upgradeFailures}")
	}
	marks["hook runs"] = fmt.Sprint(local.Kubelet().Starts(s.ns, "values-migrate"), local.Kubelet().Starts(s.ns, "tested-check"), local.Kubelet().Starts(s.ns, "ignored-check"))
	return marks
}

func (s *stage) wantFootprint(when string, want map[string]string) {
	s.t.Helper()
	got := s.footprint()
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if got[key] != want[key] {
			s.t.Errorf("%s, %s is\n%s\nand was\n%s", when, key, got[key], want[key])
		}
	}
}

// wantExactSnapshots checks each entry of status.history against the digest that Headway computes from its stored record.
func (s *stage) wantExactSnapshots() {
	s.t.Helper()
	for _, name := range wholeFleet {
		hr := s.now(name)
		for _, stored := range hr.Status.History {
			computed, _, err := release.StrangerSnapshot(hr, s.revision(stored.Name, stored.Version))
			s.must(err)
			if computed.Digest != stored.Digest {
				s.t.Errorf("revision %d of %s has the digest %s, and the status says %s", stored.Version, name, computed.Digest, stored.Digest)
			}
		}
	}
}

// takeOver starts Headway, checks that it changes nothing, and then has it upgrade every healthy release.
func (s *stage) takeOver(sources string) {
	s.t.Helper()
	s.wantExactSnapshots()
	before := s.footprint()
	forecasts, code := s.check("--sources=external")
	for _, name := range wholeFleet {
		if want := map[bool]string{true: "adopt", false: "leave"}[slices.Contains(healthyFleet, name)]; code != 0 || !strings.HasPrefix(forecasts[name], want) {
			s.t.Errorf("headway check exits with %d, and says of %s: %s", code, name, forecasts[name])
		}
	}
	s.controller = rig.MustStartController(s.t, s.proxy.KubeconfigPath(), s.shardFlag(), "--sources="+sources)
	s.passOverFleet("headway")
	s.wantFootprint("after the takeover", before)
	if writes := s.proxy.Snapshot().In(s.ns).Writes().Where(func(r proxy.Request) bool {
		return r.Subresource != "status" && r.Resource != "events" && !strings.HasSuffix(r.Resource, "repositories")
	}); len(writes) > 0 {
		s.t.Errorf("the takeover wrote more than statuses and the finalizers of repositories:\n%s", writes)
	}
	s.await("drift", isFalse("Drifted", "NoDriftDetected"))
	s.await("client-side", isFalse("Drifted", "NoDriftDetected"))

	inventories := map[string][]string{}
	inventory := func(name string) []string {
		return slices.Sorted(slices.Values(strings.Fields(s.field(rig.Releases, name, "{.status.inventory.entries[*].id}"))))
	}
	for _, name := range healthyFleet {
		inventories[name] = inventory(name)
		s.patch(name, `spec: {values: {message: upgraded}}`)
	}
	for _, name := range healthyFleet {
		s.wantMessage(release.NameOf(s.await(name, rig.Ready, atRevision(2))), "upgraded")
		if got := inventory(name); !slices.Equal(got, inventories[name]) {
			s.t.Errorf("the inventory of %s is %v, and Flux's was %v", name, got, inventories[name])
		}
	}
	s.passOverFleet("upgraded")
	s.wantExactSnapshots()
}

func TestReleasesGoFromFluxToHeadwayAndBackWithNoNewRevision(t *testing.T) {
	if fluxFolder == "" {
		t.Skip("HEADWAY_FLUX names no folder with Flux's controllers")
	}
	t.Parallel()
	for _, sources := range []string{"external", "builtin"} {
		t.Run(sources, func(t *testing.T) {
			t.Parallel()
			chart, err := rig.Pack(os.DirFS("testdata/app"))
			if err != nil {
				t.Fatal(err)
			}
			s := newFleetStage(t, local.Namespace(t), chart)
			source, helm := s.startFlux("source-controller"), s.startFlux("helm-controller")
			s.releaseFleet()
			s.passOverFleet("flux")
			helm.Stop()
			if sources == "builtin" {
				source.Stop()
			} else if *rewriteTakeover {
				s.saveRecording(chart)
			}

			s.takeOver(sources)
			// Flux must also accept a rollback, and a stall, of Headway's.
			s.request("rolled-back", "resetAt")
			s.await("rolled-back", stalled("RetriesExceeded"), atRevision(5))
			s.controller.Stop()

			before := s.footprint()
			if sources == "builtin" {
				s.startFlux("source-controller")
			}
			s.startFlux("helm-controller")
			s.passOverFleet("back")
			s.wantFootprint("after the return to Flux", before)
		})
	}
}

func TestAReleaseOfTheHelmCommandIsAdoptedOnlyIfItIsWhatTheSpecAsks(t *testing.T) {
	s := newStage(t)
	for _, name := range []string{"same", "other", "patched"} {
		s.helmCommand("install", name, "testdata/app", "--set", "image=,message=mine,count=3")
	}
	s.release("same", `values: {image: "", message: mine, count: 3}`)
	s.release("other", `values: {image: "", message: mine, count: 4}`)
	s.release("patched", `{commonMetadata: {labels: {team: a}}, values: {image: "", message: mine, count: 3}}`)
	if hr := s.await("same", rig.Ready); len(hr.Status.Inventory.Entries) != 1 {
		t.Errorf("the inventory is %v", hr.Status.Inventory)
	}
	s.request("same")
	s.wantHistory("same", "1:deployed")
	s.await("other", rig.Ready, atRevision(2))
	s.await("patched", rig.Ready, atRevision(2))

	s.delete("same")
	s.awaitGone("same")
	s.wantMessage("same", "")
}
