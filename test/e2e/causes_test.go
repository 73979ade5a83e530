package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/test/rig"
)

func TestOrdinaryBreakagesAreNamedLongBeforeTheTimeout(t *testing.T) {
	t.Parallel()
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: gold, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	for _, c := range []struct{ code, names, values, setUp, namespaceLabels string }{
		{code: "ImageNotFound", names: "sim.test/absent:v9", values: `{image: "sim.test/absent:v9"}`},
		{code: "SecretMissing", names: "db-password", values: `{pod: {volumes: [{name: v, secret: {secretName: db-password}}], initContainers: [{name: i, image: i, volumeMounts: [{name: v, mountPath: /v}]}]}}`},
		{code: "CrashLoop", names: "app", values: `{image: "sim.test/crash:v1"}`},
		{code: "StorageClassMissing", names: "gold", values: `{pod: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}, objects: {claim: "` + claim + `"}}`},
		{code: "QuotaExceeded", names: "no-pods", values: `{}`, setUp: `{apiVersion: v1, kind: ResourceQuota, metadata: {name: no-pods}, spec: {hard: {pods: "0"}}}`},
		{code: "ServiceAccountMissing", names: "runner", values: `{pod: {serviceAccountName: runner}}`},
		{code: "PodSecurityViolation", names: "restricted", values: `{}`, namespaceLabels: `{"pod-security.kubernetes.io/enforce": "restricted"}`},
	} {
		t.Run(c.code, func(t *testing.T) {
			s := newStage(t)
			if c.setUp != "" {
				s.apply(c.setUp)
				s.awaitQuota("no-pods")
			}
			if c.namespaceLabels != "" {
				_, err := local.Clientset().CoreV1().Namespaces().Patch(t.Context(), s.ns, types.MergePatchType, []byte(`{"metadata":{"labels":`+c.namespaceLabels+`}}`), metav1.PatchOptions{})
				s.must(err)
			}
			s.release("app", `{timeout: 1h, values: `+c.values+`}`)
			hr := s.await("app", blocked(c.code+": "), blocked(c.names), rig.Condition("Ready", metav1.ConditionUnknown, c.names))
			if hr.Status.Failures != 0 || !rig.Condition("Ready", metav1.ConditionUnknown, "(attempt 1)")(hr) {
				t.Errorf("the attempt is not still the first:\n%s", rig.Conditions(hr))
			}
		})
	}
}

func TestSlowReleasesEndReadyOnTheirFirstRevision(t *testing.T) {
	s := newStage(t)
	releases := map[string]string{
		"crashes": `{image: "sim.test/crash-2:v1"}`,
		"pulls":   `{image: "sim.test/pull-6s:v1"}`,
		"empty":   `{image: "", objects: {claim: "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: lazy}, spec: {storageClassName: first-consumer, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"}}`,
	}
	for name, values := range releases {
		s.release(name, `values: `+values)
	}
	for name := range releases {
		if hr := s.await(name, rig.Ready); hr.Status.Failures != 0 || blocked("")(hr) {
			t.Errorf("%s: %s", name, rig.Conditions(hr))
		}
		s.wantHistory(name, "1:deployed")
	}
}

func TestABadChartIsNamedAndWhatRunsIsUntouched(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 1500<<10)
	_, _ = rand.Read(noise)
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: changed}}"
	deployment := func(labels, container string) string {
		return fmt.Sprintf(`# A Deployment
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: %[1]s}, template: {metadata: {labels: %[1]s}, spec: {containers: [%s]}}}}`, labels, container)
	}
	for name, c := range map[string]struct {
		file, content string
		says          []string
		terminal      bool
	}{
		"unloadable":    {"values.yaml", "a: [", []string{"ChartInvalid", "values.yaml"}, true},
		"template":      {"templates/bad.yaml", "\n{{ .Values.a.b }}", []string{"RenderFailed", "templates/bad.yaml:2"}, true},
		"yaml":          {"templates/bad.yaml", "a: b: c", []string{"RenderFailed", "templates/bad.yaml"}, true},
		"schema":        {"values.schema.json", `{"required": ["domain"]}`, []string{"ValuesInvalid", "domain"}, true},
		"lookup":        {"templates/bad.yaml", `{{ if not (lookup "v1" "Secret" .Release.Namespace "key") }}{{ fail "no key" }}{{ end }}`, []string{"RenderFailed", "no key"}, false},
		"runaway":       {"templates/bad.yaml", `{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`, []string{"RenderLimitExceeded"}, false},
		"too large":     {"noise.txt", base64.StdEncoding.EncodeToString(noise), []string{"RecordTooLarge", "noise.txt"}, true},
		"invalid":       {"templates/bad.yaml", deployment("{app: app}", "{name: Not_Valid, image: x}"), []string{"ManifestInvalid", "Deployment", "Not_Valid", "templates/bad.yaml"}, true},
		"looked up":     {"templates/bad.yaml", `{{ $_ := lookup "v1" "Secret" .Release.Namespace "key" }}` + deployment("{app: app}", "{name: Not_Valid, image: x}"), []string{"ManifestInvalid"}, false},
		"no image":      {"templates/bad.yaml", deployment("{app: app}", "{name: other}"), []string{"ManifestInvalid", "image"}, false},
		"unknown field": {"templates/bad.yaml", deployment("{app: app}", "{name: app, image: x, imagez: x}"), []string{"ManifestInvalid", "Deployment", "imagez"}, false},
		"immutable":     {"templates/bad.yaml", deployment("{app: other}", "{name: app, image: x}"), []string{"ImmutableField", "spec.selector"}, false},
		"unknown kind":  {"templates/bad.yaml", "# A Gadget\n{apiVersion: nowhere.test/v1, kind: Gadget, metadata: {name: g}}", []string{"KindNotServed", "Gadget"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.must(charts.Add(rig.NewChart(s.ns, "1.0.0", map[string]string{
				"templates/a.yaml": "# A ConfigMap\n" + strings.Replace(configMap, "changed", "hello", 1), "templates/b.yaml": deployment("{app: app}", "{name: app, image: x}"),
			})))
			s.must(charts.Add(rig.NewChart(s.ns, "2.0.0", map[string]string{"templates/a.yaml": "# A ConfigMap\n" + configMap, c.file: c.content})))
			s.refreshIndex()
			s.release("app", fmt.Sprintf(`chart: {spec: {chart: %s, version: 1.0.0}}`, s.ns))
			s.await("app", rig.Ready)

			s.patch("app", `spec: {chart: {spec: {version: 2.0.0}}}`)
			checks := []rig.Check{notReady("")}
			for _, text := range c.says {
				checks = append(checks, blocked(text))
			}
			if hr := s.await("app", checks...); name != "runaway" && stalled("")(hr) != c.terminal {
				t.Errorf("terminal should be %t:\n%s", c.terminal, rig.Conditions(hr))
			}
			s.wantHistory("app", "1:deployed")
			s.wantMessage("app", "hello")

			s.patch("app", `spec: {chart: {spec: {version: 1.0.0}}}`)
			s.await("app", rig.Ready, func(hr *helmv2.HelmRelease) bool { return !blocked("")(hr) && !stalled("")(hr) })
			s.wantHistory("app", "1:deployed")
		})
	}
}

func TestASecretValueNeverReachesTheStatusOrTheLog(t *testing.T) {
	s := newStage(t)
	const secret = "hunter2-s3cr3t"
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {tag: "sim.test/absent:` + secret + `"}}`)
	s.release("app", `{timeout: 4s, valuesFrom: [{kind: Secret, name: values, valuesKey: tag, targetPath: image}]}`)
	hr := s.await("app", failures(1), blocked("ImageNotFound"))
	for where, text := range map[string]string{"status": rig.Conditions(hr), "event": s.awaitEvent("InstallFailed"), "log": s.controller.Tail()} {
		if strings.Contains(text, secret) {
			t.Errorf("the %s shows the secret: %s", where, text)
		}
	}
}
