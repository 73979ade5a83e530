package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/rig"
)

func TestTheChartTemplateBecomesAHelmChartBesideItsSource(t *testing.T) {
	s := newStage(t)
	sources := s.in(local.Namespace(t))
	sources.addRepository()
	sources.publish("layered", "1.0.0", map[string]string{
		"templates/a.yaml": messageTemplate("{{ .Values.message }}"), "values.yaml": "message: default", "values-prod.yaml": "message: prod",
	})
	s.release("app", `{interval: 2h, chart: {metadata: {labels: {team: a}, annotations: {note: b}}, spec: {chart: layered, version: 1.x, interval: 3h,
		reconcileStrategy: Revision, valuesFiles: [values-prod.yaml, missing.yaml], ignoreMissingValuesFiles: true,
		sourceRef: {apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, name: charts, namespace: `+sources.ns+`}}}}`)
	s.await("app", rig.Ready)
	s.wantMessage("app", "prod")
	name := s.ns + "-app"
	sources.wantField(helmChartsResource, name, "{.metadata.labels.team} {.metadata.annotations.note} {.spec.interval} {.spec.reconcileStrategy}", "a b 3h0m0s Revision")
	s.patch("app", `spec: {chart: {metadata: {labels: null}}}`)
	sources.awaitField(helmChartsResource, name, "{.metadata.labels.team}", "")

	s.release("follower", `{chart: null, chartRef: {apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, name: `+name+`, namespace: `+sources.ns+`}}`)
	s.await("follower", rig.Ready)
	sources.publish("layered", "1.1.0", map[string]string{"templates/a.yaml": messageTemplate("newer")})
	s.awaitMessage("app", "newer")
	s.awaitMessage("follower", "newer")

	s.release("app", `{upgrade: {chartNameChangeStrategy: InPlaceUpdate}, values: {image: ""}}`)
	s.await("app", rig.Ready)
	sources.awaitField(helmChartsResource, name, "{.metadata.name}", absent)
}

func TestAChartThatMustBeSignedAndIsNotIsNeverInstalled(t *testing.T) {
	s := newStage(t)
	s.apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: oci}, spec: {type: oci, insecure: true, url: "` + charts.OCIURL() + `"}}`)
	s.release("app", `chart: {spec: {sourceRef: {name: oci}, verify: {provider: notation, secretRef: {name: no-such-keys}}}}`)
	s.await("app", notReady("no-such-keys"), isFalse("SourceReady", ""))
	s.wantField(helmChartsResource, s.ns+"-app", "{.spec.verify.provider}", "notation")
	s.wantHistory("app", "")
}

func TestValuesComeFromObjectsAndWatchedOnesActAtOnce(t *testing.T) {
	s := newStage(t)
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: watched, labels: {reconcile.fluxcd.io/watch: Enabled}}, data: {values.yaml: "{image: '', message: one}"}}`)
	s.release("app", `valuesFrom: [{kind: ConfigMap, name: watched}, {kind: Secret, name: late, valuesKey: text, targetPath: message, literal: true, optional: true}]`)
	s.release("needy", `{values: {image: ""}, valuesFrom: [{kind: Secret, name: late, valuesKey: text, targetPath: message, literal: true}]}`)
	s.await("app", rig.Ready)
	s.await("needy", notReady("ValuesError"), blocked("ValuesMissing"))
	s.tamper(configMapsResource, "watched", `data: {values.yaml: "{image: '', message: two}"}`)
	s.awaitMessage("app", "two")
	s.await("app", rig.Ready, atRevision(2))

	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {text: "a,{b}"}}`)
	s.awaitMessage("needy", "a,{b}")
	s.patch("app", `spec: {interval: 1s}`)
	s.awaitMessage("app", "a,{b}")
	s.tamper(secretsResource, "late", `stringData: {text: polled}`)
	s.awaitMessage("app", "polled")
}

func TestPostRenderersAndCommonMetadataShapeTheObjects(t *testing.T) {
	s := newStage(t)
	const digest = "sha256:0000000000000000000000000000000000000000000000000000000000000000"
	const objects = `{objects: {extra: ` + extraMap + `,
		hook: '{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-hook", annotations: {helm.sh/hook: pre-install}}}'}}`
	s.release("app", `{values: `+objects+`, commonMetadata: {labels: {team: a}, annotations: {note: b}}, postRenderers: [
		{kustomize: {images: [{name: sim.test/ok, newName: sim.test/ok/ok, newTag: v2, digest: "`+digest+`"}],
			patches: [{target: {kind: ConfigMap, name: app}, patch: '[{"op": "add", "path": "/metadata/labels", "value": {"step": "one"}}, {"op": "add", "path": "/metadata/annotations", "value": {"step": "one"}}]'}]}},
		{kustomize: {patches: [
			{target: {labelSelector: step=one, annotationSelector: step=one}, patch: '[{"op": "replace", "path": "/data/message", "value": "patched"}]'},
			{target: {group: apps, version: v1, namespace: elsewhere}, patch: '[{"op": "add", "path": "/spec/replicas", "value": 5}]'}]}}]}`)
	s.release("nohooks", `{values: `+objects+`, commonMetadata: {labels: {team: a}}, postRenderStrategy: nohooks}`)
	s.release("separate", `{values: `+objects+`, commonMetadata: {labels: {team: a}}, postRenderStrategy: separate}`)
	for name, want := range map[string]string{"app": "a", "nohooks": "", "separate": "a"} {
		s.await(name, rig.Ready)
		s.wantField(configMapsResource, name+"-hook", "{.metadata.labels.team}", want)
	}
	s.wantMessage("app", "patched")
	s.wantMessage("app-extra", "extra")
	s.wantField(deploymentsResource, "app", `{.spec.replicas} {.spec.template.spec.containers[0].image} {.metadata.annotations.note} {.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`,
		"1 sim.test/ok/ok:v2@"+digest+" b app")

	s.patch("app", `spec: {commonMetadata: null}`)
	s.await("app", rig.Ready, atRevision(2))
	s.wantField(configMapsResource, "app", "{.metadata.labels.team}", "")
	s.patch("app", `spec: {postRenderers: null}`)
	s.await("app", rig.Ready, atRevision(3))
	s.wantMessage("app", "hello")
}

func TestDriftIsReportedOrCorrectedWithNoNewRevision(t *testing.T) {
	s := newStage(t)
	s.release("warn", `{driftDetection: {mode: warn}, values: {image: ""}}`)
	s.release("app", `{commonMetadata: {labels: {team: a}, annotations: {note: b}}, values: {objects: {extra: `+extraMap+`}}, driftDetection: {mode: enabled, ignore: [
		{paths: [/spec/template], target: {group: apps, version: v1, kind: Deployment, name: app, namespace: `+s.ns+`, labelSelector: team=a, annotationSelector: note=b}}]}}`)
	s.await("warn", rig.Ready, isFalse("Drifted", "NoDriftDetected"))
	s.await("app", rig.Ready)
	s.tamper(configMapsResource, "warn", `data: {message: edited}`)
	s.tamper(configMapsResource, "app", `data: {message: edited}`)
	s.tamper(deploymentsResource, "app", `spec: {template: {spec: {containers: [{name: app, image: "sim.test/ok:edited"}]}}}`)
	s.must(local.Dynamic().Resource(configMapsResource).Namespace(s.ns).Delete(t.Context(), "app-extra", metav1.DeleteOptions{}))

	s.request("warn")
	s.await("warn", rig.Ready, isTrue("Drifted", "ConfigMap"))
	s.wantMessage("warn", "edited")
	s.request("app")
	s.wantMessage("app", "hello")
	s.wantMessage("app-extra", "extra")
	s.wantField(deploymentsResource, "app", "{.spec.template.spec.containers[0].image}", "sim.test/ok:edited")
	s.wantHistory("app", "1:deployed")
	if message := s.awaitEvent("DriftCorrected"); !strings.Contains(message, "app-extra") {
		t.Errorf("the event says %q", message)
	}
	s.patch("warn", `spec: {driftDetection: {mode: enabled}}`)
	s.await("warn", isFalse("Drifted", "NoDriftDetected"))
	s.wantMessage("warn", "hello")
}

func TestDriftIsCorrectedThoughAnotherObjectCannotBeChecked(t *testing.T) {
	s := newStage(t)
	frozen := func(text string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {message: ` + text + `}}`
	}
	s.release("app", `{driftDetection: {mode: enabled}, values: {image: "", objects: {c: "# Frozen\n`+frozen("one")+`"}}}`)
	s.await("app", rig.Ready)
	for _, name := range []string{"frozen", "app"} {
		s.must(local.Dynamic().Resource(configMapsResource).Namespace(s.ns).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	s.apply(frozen("other"))
	s.request("app")
	s.awaitMessage("app", "hello")
}
