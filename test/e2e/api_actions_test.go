package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// Entries for the objects of testdata/app.
const (
	heldJob = `'{apiVersion: batch/v1, kind: Job, metadata: {name: "{{ .Release.Name }}-job"}, ` +
		`spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "sim.test/hold:v1"}]}}}}'`
	extraMap = `'{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra"}, data: {message: extra}}'`
)

// replaced reports whether the controller has sent an object whole, with a PUT.
func (s *stage) replaced(resource, name string) bool {
	return len(s.proxy.Snapshot().In(s.ns).Writes().Where(func(r proxy.Request) bool {
		return r.Verb == "update" && r.Resource == resource && r.Name == name
	})) > 0
}

// publish adds a chart to the shared repository, and has the stage's HelmRepository fetch it.
func (s *stage) publish(name, version string, files map[string]string) {
	s.t.Helper()
	s.must(charts.Add(rig.NewChart(name, version, files)))
	repositories, token := helmChartsResource.GroupVersion().WithResource("helmrepositories"), name+version
	s.tamper(repositories, "charts", `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: `+token+`}}`)
	s.awaitField(repositories, "charts", "{.status.lastHandledReconcileAt}", token)
}

func messageTemplate(message string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  message: " + message + "\n"
}

func TestWaitsFollowTheSpec(t *testing.T) {
	s := newStage(t)
	s.installed("up-eager", "up-jobs", "up-timed")
	const held, job = `{image: "sim.test/hold:v1", hooks: {a: {events: "pre-install,pre-upgrade"}}}`, `{image: "", objects: {job: ` + heldJob + `}}`
	s.release("eager", `{install: {disableWait: true, disableHooks: true}, values: `+held+`}`)
	s.release("up-eager", `{upgrade: {disableWait: true, disableHooks: true}, values: `+held+`}`)
	s.release("jobs", `{waitStrategy: {name: legacy}, install: {disableWaitForJobs: true}, values: `+job+`}`)
	s.release("up-jobs", `{upgrade: {disableWaitForJobs: true}, values: `+job+`}`)
	s.release("timed", `{timeout: 1h, install: {timeout: 1s, remediation: {}}, waitStrategy: {name: legacy}, values: `+job+`}`)
	s.release("up-timed", `{timeout: 1h, upgrade: {timeout: 1s, remediation: {}}, waitStrategy: {name: poller}, values: `+job+`}`)
	for _, prefix := range []string{"", "up-"} {
		s.await(prefix+"eager", rig.Ready)
		s.wantStarts(prefix+"eager-a", 0)
		s.await(prefix+"jobs", rig.Ready)
		s.await(prefix+"timed", stalled("RetriesExceeded"), notReady("timed out after 1s"))
	}
}

func TestHealthCheckExprsDecideReadinessUnlessTheWaitIsLegacy(t *testing.T) {
	s := newStage(t)
	const checks = `install: {remediation: {}}, healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.message != 'other'", ` +
		`inProgress: "data.message == 'hello'", failed: "data.message == 'broken'"}]`
	s.release("app", `{`+checks+`, values: {image: ""}}`)
	s.release("broken", `{`+checks+`, values: {image: "", message: broken}}`)
	s.release("legacy", `{`+checks+`, waitStrategy: {name: legacy}, values: {image: ""}}`)
	s.release("invalid", `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data."}]`)
	s.await("broken", notReady("InstallFailed"), blocked("HealthCheckFailed"))
	s.await("legacy", rig.Ready)
	s.await("invalid", stalled("InvalidCELExpression"))
	s.wantHistory("invalid", "")

	s.awaitMessage("app", "hello")
	s.request("app")
	s.wantHistory("app", "1:pending-install")
	s.tamper(configMapsResource, "app", `data: {message: done}`)
	s.await("app", rig.Ready)
	s.release("invalid", `values: {image: ""}`)
	s.await("invalid", rig.Ready)
}

func TestValidationCanBeTurnedOff(t *testing.T) {
	s := newStage(t)
	s.publish("strict", "1.0.0", map[string]string{"templates/a.yaml": messageTemplate("hello"), "values.schema.json": `{"properties": {"count": {"type": "integer"}}}`})
	s.release("schema", `{chart: {spec: {chart: strict}}, values: {count: one}}`)
	s.await("schema", stalled("ValuesInvalid"))
	s.patch("schema", `spec: {install: {disableSchemaValidation: true}}`)
	s.await("schema", rig.Ready)
	s.patch("schema", `spec: {values: {count: two}}`)
	s.await("schema", stalled("ValuesInvalid"))
	s.patch("schema", `spec: {upgrade: {disableSchemaValidation: true}}`)
	s.await("schema", rig.Ready, atRevision(2))

	strictApplies := func() int {
		return len(s.proxy.Snapshot().In(s.ns).Writes().Where(func(r proxy.Request) bool {
			return r.Name == "lax" && strings.Contains(r.URI, "fieldValidation=Strict")
		}))
	}
	s.release("lax", `{install: {serverSideApply: true, disableOpenAPIValidation: true}, upgrade: {disableOpenAPIValidation: true}, values: {image: ""}}`)
	s.await("lax", rig.Ready)
	s.patch("lax", `spec: {values: {message: two}}`)
	s.await("lax", rig.Ready)
	before := strictApplies()
	s.patch("lax", `spec: {upgrade: null, values: {message: three}}`)
	s.await("lax", rig.Ready)
	if after := strictApplies(); before != 0 || after != 1 {
		t.Errorf("%d applies were strict with validation off, and %d with it on", before, after-before)
	}
}

func TestCRDsFollowTheirPolicyAndOutliveTheRelease(t *testing.T) {
	s := newStage(t)
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.policy.example.com, labels: {edition: %q}},
  spec: {group: policy.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	for _, version := range []string{"1.0.0", "2.0.0"} {
		s.publish("gadgets", version, map[string]string{
			"crds/gadget.yaml": fmt.Sprintf("---\n# A CRD\n"+crd, version), "templates/a.yaml": "apiVersion: policy.example.com/v1\nkind: Gadget\nmetadata: {name: one}\n",
		})
	}
	wantEdition := func(want string) {
		t.Helper()
		crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
		s.in("").wantField(crds, "gadgets.policy.example.com", "{.metadata.labels.edition}", want)
	}
	s.release("app", `{chart: {spec: {chart: gadgets, version: 1.0.0}}, install: {crds: Skip}}`)
	s.await("app", blocked("KindNotServed"))
	wantEdition(absent)
	s.patch("app", `spec: {install: {crds: Create}}`)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {chart: {spec: {version: 2.0.0}}}`)
	s.await("app", rig.Ready, atRevision(2))
	wantEdition("1.0.0")
	s.patch("app", `spec: {upgrade: {crds: CreateReplace}, values: {again: true}}`)
	s.await("app", rig.Ready, atRevision(3))
	wantEdition("2.0.0")
	s.wantField(rig.Releases, "app", "{.status.inventory.entries[*].id}",
		s.ns+"_one_policy.example.com_Gadget _gadgets.policy.example.com_apiextensions.k8s.io_CustomResourceDefinition")
	s.delete("app")
	s.awaitGone("app")
	wantEdition("2.0.0")
}

func TestAClientSideReleaseStaysSoUntilItIsMovedToTheServerSide(t *testing.T) {
	s := newStage(t)
	labelled := func(labels string) string {
		encoded, err := json.Marshal(`{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {` + labels + `}}`)
		s.must(err)
		return `{image: "", objects: {extra: ` + string(encoded) + `}}`
	}
	s.release("born", `{install: {serverSideApply: false}, values: {image: ""}}`)
	s.await("born", rig.Ready)
	s.helmCommand("install", "app", "testdata/app", "--server-side=false", "--set-json", string(s.json(labelled("a: x, b: x, c: x"))))
	s.tamper(configMapsResource, "extra", `data: {mine: x}`)
	s.release("app", `values: `+labelled("b: x, c: x"))
	s.await("app", rig.Ready, atRevision(2))
	s.wantField(configMapsResource, "extra", "{.data}", `{"b":"x","c":"x","mine":"x"}`)

	s.release("app", `{upgrade: {serverSideApply: enabled}, values: `+labelled("c: x")+`}`)
	s.await("app", rig.Ready, atRevision(3))
	s.wantField(configMapsResource, "extra", "{.data}", `{"c":"x","mine":"x"}`)
	if s.revision("born", 1).ServerSide() || s.revision("app", 2).ServerSide() || !s.revision("app", 3).ServerSide() {
		t.Error("the records name the wrong apply methods")
	}

	s.release("app", `{upgrade: {serverSideApply: disabled, force: true}, values: `+labelled("d: x")+`}`)
	s.await("app", rig.Ready, atRevision(4))
	s.wantField(configMapsResource, "extra", "{.data}", `{"d":"x"}`)
}

func TestCleanupOnFailRemovesOnlyWhatTheFailedUpgradeCreated(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.release("app", `{upgrade: {cleanupOnFail: true, remediation: {}},
		values: {image: "", message: new, objects: {extra: `+extraMap+`}, hooks: {bad: {events: post-upgrade, image: "sim.test/exit-1:v1"}}}}`)
	s.await("app", stalled("RetriesExceeded"))
	s.wantMessage("app", "new")
	s.wantMessage("app-extra", "")
}

func TestPreserveValuesKeepsOldValuesAndUpgradesOnce(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: "", message: first}`)
	s.await("app", rig.Ready)
	s.release("app", `{upgrade: {preserveValues: true}, values: {other: 1}}`)
	s.await("app", rig.Ready)
	s.request("app")
	s.wantMessage("app", "first")
	s.wantHistory("app", "1:superseded 2:deployed")
}

func TestAnExistingObjectIsTakenOverUnlessTheSpecForbidsIt(t *testing.T) {
	s := newStage(t)
	for _, name := range []string{"bold", "shy", "old-extra"} {
		s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}, data: {message: mine}}`)
	}
	s.installed("bold", "old")
	s.wantMessage("bold", "hello")
	s.release("shy", `{install: {disableTakeOwnership: true}, values: {image: ""}}`)
	s.release("old", `{upgrade: {disableTakeOwnership: true}, values: {image: "", objects: {extra: `+extraMap+`}}}`)
	s.await("shy", blocked("OwnedByAnother"))
	s.await("old", blocked("OwnedByAnother"))
	s.wantMessage("old-extra", "mine")
	s.delete("shy")
	s.awaitGone("shy")
	s.wantMessage("shy", "mine")
	s.must(local.Clientset().CoreV1().ConfigMaps(s.ns).Delete(t.Context(), "old-extra", metav1.DeleteOptions{}))
	s.await("old", rig.Ready)
}

func TestAnUninstallFollowsItsOptions(t *testing.T) {
	s := newStage(t)
	const stuck = `{image: "", objects: {stuck: '{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-stuck", finalizers: [example.com/hold]}}'}}`
	s.release("kept", `{uninstall: {keepHistory: true, disableHooks: true}, values: {image: "", hooks: {a: {events: pre-delete}}}}`)
	s.release("eager", `{uninstall: {disableWait: true}, values: `+stuck+`}`)
	s.release("timed", `{uninstall: {timeout: 1s}, values: `+stuck+`}`)
	s.release("orphan", `{uninstall: {deletionPropagation: orphan}}`)
	s.release("paused", `values: {image: ""}`)
	s.await("paused", rig.Ready)
	s.patch("paused", `spec: {suspend: true, values: {message: ignored}}`)
	for _, name := range []string{"kept", "eager", "timed", "orphan"} {
		s.await(name, rig.Ready)
		s.delete(name)
	}
	s.delete("paused")
	for _, name := range []string{"kept", "eager", "orphan", "paused"} {
		s.awaitGone(name)
	}
	s.wantHistory("kept", "1:uninstalled")
	s.wantStarts("kept-a", 0)
	s.wantMessage("paused", "hello")
	s.awaitField(helmChartsResource, s.ns+"-kept", "{.metadata.name}", absent)
	if sets := s.listed(deploymentsResource.GroupVersion().WithResource("replicasets")); len(sets) != 1 || len(sets[0].GetOwnerReferences()) > 0 {
		t.Errorf("the orphaned ReplicaSets are %v", sets)
	}
	s.await("timed", isFalse("Released", "UninstallFailed"), isFalse("Released", "timed out after 1s"))
	s.tamper(configMapsResource, "timed-stuck", `metadata: {finalizers: null}`)
	s.awaitGone("timed")

	// A name whose history was kept can be installed again.
	s.installed("kept")
	s.wantMessage("kept", "hello")
}

func TestAMovedReleaseIsUninstalledAndInstalledAgain(t *testing.T) {
	s := newStage(t)
	target, storage := s.in(s.ns+"-target"), s.in(local.Namespace(t))
	s.installed("app")
	s.patch("app", `spec: {releaseName: renamed}`)
	s.await("app", rig.Ready)
	s.wantMessage("app", "")
	s.wantHistory("app", "")
	s.wantHistory("renamed", "1:deployed")

	s.patch("app", `spec: {targetNamespace: `+target.ns+`, install: {createNamespace: true}}`)
	s.await("app", rig.Ready)
	s.wantMessage("renamed", "")
	target.wantMessage("renamed", "hello")
	s.wantHistory("renamed", "1:deployed")

	s.patch("app", `spec: {storageNamespace: `+storage.ns+`}`)
	s.await("app", rig.Ready)
	s.wantHistory("renamed", "")
	storage.wantHistory("renamed", "1:deployed")

	s.publish("second", "1.0.0", map[string]string{"templates/a.yaml": messageTemplate("second")})
	s.patch("app", `spec: {chart: {spec: {chart: unpublished}}}`)
	s.await("app", notReady("SourceNotReady"))
	target.wantMessage("renamed", "hello")
	s.patch("app", `spec: {chart: {spec: {chart: second}}}`)
	s.await("app", rig.Ready)
	target.wantMessage("renamed", "second")
	storage.wantHistory("renamed", "1:deployed")

	s.patch("app", `spec: {chart: {spec: {chart: app}}, upgrade: {chartNameChangeStrategy: InPlaceUpdate}}`)
	hr := s.await("app", rig.Ready)
	storage.wantHistory("renamed", "1:superseded 2:deployed")
	if !strings.HasPrefix(hr.Status.Inventory.Entries[0].ID, target.ns+"_renamed") {
		t.Errorf("the inventory is %v", hr.Status.Inventory)
	}
}
