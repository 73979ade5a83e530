package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// releaseFile writes a HelmRelease "app" with a chart version and further fields of its spec.
func (s *stage) releaseFile(chart, version, spec string) string {
	s.t.Helper()
	return s.file("release.yaml", fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app}
spec: {interval: 1h, chart: {spec: {chart: %s, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}, %s}`, chart, version, spec))
}

func TestDiffShowsWhatTheControllerWouldDoAndWritesNothing(t *testing.T) {
	s := newStage(t)
	meter := local.Proxy(t)
	sh := s.shell().through(meter.KubeconfigPath())
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: old}, stringData: {values.yaml: "message: first-secret"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: new}, stringData: {values.yaml: "message: second-secret"}}`)
	const random = `objects: {s: "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {k: inline-{{ randAlpha 9 }} }}"}`
	const spec = `valuesFrom: [{kind: Secret, name: old}], values: {` + random + `}`
	same := s.releaseFile("app", "*", spec)
	sh.run("diff -f", same).want(1, "install with chart app 1.0.0, 3 object(s)").without("first-secret", "inline-", "aW5saW5l")
	s.release("app", "{"+spec+"}")
	s.await("app", rig.Ready)
	sh.run("diff -f", same).want(0, "no change")

	sh.run("diff -f", s.releaseFile("app", "*", `valuesFrom: [{kind: Secret, name: new}], values: {image: "", hooks: {db: {events: pre-upgrade}}, `+random+`},
  postRenderers: [{kustomize: {patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/patched", "value": "yes"}]'}]}}]`)).
		want(1, "upgrade with", `+  patched: "yes"`, "-kind: Deployment", "(after)", "Job app-db").without("first-secret", "second-secret", "aW5saW5l")
	sh.run("diff -f", s.releaseFile("app", "*", "releaseName: moved, "+spec)).want(1, "UNINSTALLED", "-  name: app", "+  name: moved")
	sh.run("diff -f", s.releaseFile("app", "*", "serviceAccountName: nobody")).want(2, "system:serviceaccount:"+s.ns+":nobody", "--own-identity")
	sh.run("diff --own-identity -f", s.releaseFile("app", "*", "serviceAccountName: nobody")).want(1, "+  message: hello")
	sh.run("diff -f", s.releaseFile("app", "*", "valeus: {}")).want(2, `unknown field "spec.valeus"`)
	sh.run("diff -f", s.file("broken.yaml", "kind: A\napiVersion: v1\n---\na: b: c\n")).want(2, "broken.yaml: line 4")

	s.tamper(configMapsResource, "app", `data: {message: tampered}`)
	sh.run("diff -f", same).want(0, "no change")
	sh.run("diff -f", s.releaseFile("app", "*", "driftDetection: {mode: enabled}, "+spec)).want(1, "drift", "-  message: tampered")
	if writes := meter.Snapshot().Writes().Where(func(r proxy.Request) bool { return !r.DryRun }); len(writes) > 0 {
		t.Errorf("diff wrote:\n%s", writes)
	}
}

func TestDiffAndWhyHideFoldedRotatedAndDeletedSecrets(t *testing.T) {
	s := newStage(t)
	rotate := func(password string) {
		s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {values.yaml: "message: host=database.production.svc.cluster.local port=5432 user=application sslmode=require password=` + password + ` timeout=5"}}`)
	}
	const spec = `valuesFrom: [{kind: Secret, name: database}], values: {image: sim.test/crash,
  objects: {c: "# Folded by toYaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: nested}\ndata: {file: {{ pick .Values \"message\" | toYaml | quote }} }"}}`
	rotate("first-secret")
	s.release("app", "{timeout: 1h, "+spec+"}")
	s.await("app", blocked("CrashLoop"))
	s.patch("app", `spec: {suspend: true}`)
	rotate("second-secret")
	sh := s.shell().through(s.answering("/log", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "cannot reach "+s.message("app"))
	}))
	sh.run("diff -f", s.releaseFile("app", "*", spec)).want(1, "[redacted] (before)", "[redacted] (after)", "nested").without("-secret", "5432")
	s.must(local.Clientset().CoreV1().Secrets(s.ns).Delete(t.Context(), "database", metav1.DeleteOptions{}))
	sh.run("diff -f", s.releaseFile("app", "*", "")).want(1, "+  message: hello").without("-secret", "5432")
	sh.run("why hr/app").want(1, "cannot reach [redacted]").without("-secret")
}

func TestDiffFetchesAChartThatTheClusterDoesNotHaveYet(t *testing.T) {
	sh := newStage(t).shell()
	sh.publish("previewed", "1.0.0", map[string]string{"templates/a.yaml": messageTemplate("one")})
	sh.release("app", `{chart: {spec: {chart: previewed, version: 1.0.0}}}`)
	sh.await("app", rig.Ready)
	sh.must(charts.Add(rig.NewChart("previewed", "2.0.0", map[string]string{"templates/a.yaml": messageTemplate("two")})))
	sh.run("diff -f", sh.releaseFile("previewed", "2.x", "")).want(1, "previewed 2.0.0", "-  message: one", "+  message: two")
	sh.run("diff -f", sh.releaseFile("previewed", "3.x", "")).want(2, "3.x")

	sh.run("diff -f", sh.file("oci.yaml", `apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: unapplied}
spec: {interval: 1h, insecure: true, url: "`+charts.OCIURL()+`/previewed", ref: {tag: 2.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: unapplied}}`)).want(1, "previewed 2.0.0+", "+  message: two")
}

func TestDiffReachesAnArtifactServiceThroughTheAPIServer(t *testing.T) {
	s := newStage(t)
	archive, err := rig.Pack(rig.NewChart("inside", "1.0.0", map[string]string{"templates/a.yaml": messageTemplate("proxied")}))
	s.must(err)
	s.apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: ExternalArtifact, metadata: {name: inside}, spec: {}}`)
	s.patchSource("externalartifacts", "inside", artifactStatus("http://store.flux-system.svc.cluster.local./a/b.tgz", digest.FromBytes(archive).String(), "1.0.0"), "status")
	sh := s.shell().through(s.answering("/proxy/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/namespaces/flux-system/services/http:store:80/proxy/a/b.tgz") {
			_, _ = w.Write(archive)
		}
	}))
	sh.env = append(sh.env, "SOURCE_WATCHER_LOCALHOST="+strings.TrimPrefix(charts.URL(), "http://")) // So that no name is ever looked up.
	sh.run("diff -f", s.file("release.json", `{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "app"},
		"spec": {"interval": "1h", "chartRef": {"kind": "ExternalArtifact", "name": "inside"}}}`)).want(1, "+  message: proxied")
}

func TestDiffHidesAnOldValueThatHoldsAPresentOne(t *testing.T) {
	sh := newStage(t).shell()
	rotate := func(password string) {
		sh.apply(`{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {values.yaml: "{user: administrator, message: 'db://administrator:` + password + `@db'}"}}`)
	}
	const spec = `valuesFrom: [{kind: Secret, name: database}], values: {image: ""}`
	rotate("first-secret")
	sh.release("app", "{"+spec+"}")
	sh.await("app", rig.Ready)
	rotate("second-secret")
	sh.run("diff -f", sh.releaseFile("app", "*", spec)).want(1, "[redacted] (before)").without("-secret")
}

func TestDiffShowsAFieldThatGoesHoweverItWasApplied(t *testing.T) {
	t.Parallel()
	for _, serverSide := range []string{"true", "false"} {
		t.Run(serverSide, func(t *testing.T) {
			sh := newStage(t).shell()
			sh.helm("install", "app", "testdata/app", "--server-side="+serverSide, "--set=pod.hostname=dropped")
			sh.run("diff -f", sh.releaseFile("app", "*", "")).want(1, "-      hostname: dropped").without("+      hostname")
			sh.release("app", `{}`)
			sh.await("app", rig.Ready)
			sh.wantField(deploymentsResource, "app", "{.spec.template.spec.hostname}", "")
		})
	}
}
