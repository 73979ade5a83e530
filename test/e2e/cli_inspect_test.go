package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/test/rig"
)

func TestGetListsVerdictsCausesAndRetries(t *testing.T) {
	sh := newStage(t).shell()
	sh.run("get").want(0, "No releases")
	follower := sh.start("get --watch").says("VERDICT")
	sh.release("good", `{}`)
	sh.release("stuck", `{timeout: 1h, values: {image: "sim.test/absent:get"}}`)
	sh.release("hopeless", `{values: {objects: {x: "{{ fail \"no\" }}"}}}`)
	sh.release("retrying", `{install: {strategy: {name: RetryOnFailure, retryInterval: 1h}}, values: {hooks: {x: {events: pre-install, image: sim.test/exit-1}}}}`)
	sh.await("good", rig.Ready)
	sh.await("stuck", blocked("ImageNotFound"))
	sh.await("hopeless", stalled("RenderFailed"))
	sh.await("retrying", failures(1))

	var list struct{ Items []inquiry.Summary }
	sh.must(json.Unmarshal([]byte(sh.run("get -o json").want(0).output()), &list))
	var got strings.Builder
	for _, item := range list.Items {
		fmt.Fprintf(&got, "%s %s %s %d %t; ", item.Name, item.Verdict, item.Cause, item.Attempts, !item.NextRetry.IsZero())
	}
	if want := "good ready  0 false; hopeless terminal RenderFailed 1 false; retrying failed HookFailed 1 true; stuck blocked ImageNotFound 1 false; "; got.String() != want {
		t.Errorf("get lists %q, want %q", got.String(), want)
	}
	sh.run("get -A -o wide good").want(0, "NAMESPACE", sh.ns, "hr/good", "1.0.0").without("hr/stuck")
	sh.run("get stuck").want(0, "   Deployment "+sh.ns+"/stuck -> Pod").without("Running 'install'")
	sh.run("get --helm").want(0, "helm/good")
	sh.run("get nothing").want(2, "not found")
	sh.run("watch hopeless").want(3, "terminal")
	sh.run("watch retrying").want(1, "failed")
	sh.run("watch stuck --timeout=1s").want(1, "still blocked")
	sh.delete("good")
	follower.says("ImageNotFound").says("deleted").signal(os.Interrupt).want(0)
}

func TestWhyFollowsDependenciesToALogAndHidesSecrets(t *testing.T) {
	s := newStage(t)
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: "password: correct-horse"}}`)
	s.release("db", `{timeout: 1h, valuesFrom: [{kind: Secret, name: values}], values: {image: sim.test/crash}}`)
	s.release("api", `{dependsOn: [{name: db}]}`)
	s.release("web", `{dependsOn: [{name: api}, {name: nobody}]}`)
	s.await("db", blocked("CrashLoop"))
	s.await("web", blocked("CrashLoop"))
	sh := s.shell().through(s.answering("/log", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "\x1b]0;title\a\u009b2J\r\nlogin with correct-horse refused\n")
	}))
	sh.run("why web").want(1, "HelmRelease "+s.ns+"/api", "HelmRelease "+s.ns+"/db", "nobody: blocked", "Pod "+s.ns+"/db-", "CrashLoop", "login with", "What to do").
		without("correct-horse", "\x1b", "\a", "\u009b", "\r")
	sh.run("why web -o json").want(1, `"nextStep"`, `"lines"`).without("correct-horse", "\x1b", "\u009b")
	sh.run("why nothing").want(2, "not found")
	sh.run("why pod/x").want(2, `no kind "pod"`)
}

func TestWhyFindsASourceAndACycle(t *testing.T) {
	sh := newStage(t).shell()
	sh.release("lost", `{chart: {spec: {sourceRef: {name: absent}}}}`)
	sh.release("a", `{dependsOn: [{name: b}]}`)
	sh.release("b", `{dependsOn: [{name: a}]}`)
	sh.await("lost", blocked("SourceNotReady"))
	sh.await("a", blocked("DependencyCycle"))
	sh.run("why hr/lost").want(1, "HelmChart ", "HelmRepository "+sh.ns+"/absent", "it does not exist")
	sh.run("why a").want(1, "DependencyCycle", "see above")
}

func TestWhyExplainsAHookOfHelmsOwn(t *testing.T) {
	sh := newStage(t).shell()
	sh.helm("install", "app", appChart, "--wait")
	sh.run("why app").want(0, "ready")
	sh.run("suspend app").want(2, "plain Helm release")
	sh.helm("upgrade", "app", appChart, "--set=image=sim.test/absent:plain")
	sh.run("why app").want(1, "revision 2", "Deployment "+sh.ns+"/app")

	sh.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: db}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: sim.test/exit-3}]}}}}`)
	sh.storeRecord(3, "failed", "", &releasev1.Hook{
		Name: "db", Kind: "Job", Manifest: "apiVersion: batch/v1\nkind: Job\nmetadata: {name: db}", Events: []releasev1.HookEvent{releasev1.HookPreUpgrade},
		LastRun: releasev1.HookExecution{Phase: releasev1.HookPhaseFailed},
	})
	sh.run("why app").want(1, "revision 3", "Job "+sh.ns+"/db")
}

func TestReconcileSuspendAndResumeFollowTheOutcome(t *testing.T) {
	sh := newStage(t).shell()
	sh.release("app", `{timeout: 1h, values: {image: sim.test/hold}}`)
	watcher := sh.start("watch app").says("wait: under way")
	local.Kubelet().Release(sh.ns, "app")
	watcher.want(0, "is ready")

	sh.run("reconcile app").want(0, "is ready")
	sh.wantHistory("app", "1:deployed")
	sh.run("reconcile app --force").want(0, "is ready")
	sh.wantHistory("app", "1:superseded 2:deployed")

	sh.run("suspend app").want(0)
	sh.patch("app", `spec: {values: {hooks: {x: {events: pre-upgrade, image: sim.test/crash-1}}}, upgrade: {remediation: {retries: 0}}}`)
	sh.run("reconcile app").want(2, "suspended")
	sh.run("why app").want(1, "headway resume")
	sh.run("resume app").want(3, "terminal")
	sh.run("reconcile app --reset").want(0, "is ready")
	sh.await("app", func(hr *helmv2.HelmRelease) bool { return hr.Status.LastHandledResetAt != "" })
	sh.run("history app").want(0, "app-1.0.0", "Upgrade complete")
}

func TestApplicationsAnswerToTheirTenantAndToAnAdministrator(t *testing.T) {
	u := newStage(t).offer("app", "timeout: 1h")
	u.order("shop", `{image: "sim.test/absent:tenant"}`)
	u.see("shop", says("Blocked", "ImageNotFound"))
	sh, asTenant := u.in(u.home).shell(), " --as "+u.home
	sh.run("get"+asTenant).want(0, "/shop", "ImageNotFound").without("hr/")
	sh.run("why shop"+asTenant).want(1, "ImageNotFound", "What to do").without("HelmRelease")
	sh.run("why "+u.plural+"/shop").want(1, u.kind+" "+u.home+"/shop", "HelmRelease", "Pod ")

	fixed := sh.file("shop.yaml", fmt.Sprintf("apiVersion: apps.headwaycd.io/v1alpha1\nkind: %s\nmetadata: {name: shop}\nspec: {image: sim.test/ok:v2}", u.kind))
	sh.run("diff -f", fixed).want(1, "+      - image: sim.test/ok:v2")
	watcher := sh.start("watch shop" + asTenant).says("blocked")
	u.order("shop", `{image: "sim.test/ok:v2"}`)
	watcher.want(0, "is ready")
	sh.run("diff -f", fixed).want(0, "no change")
	sh.run("reconcile shop --force"+asTenant).want(0, "is ready")
	sh.run("suspend shop").want(0)
	sh.run("resume shop").want(0, "is ready")
}
