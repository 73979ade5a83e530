package e2e

import (
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/rig"
)

// Values of testdata/app whose post-hook fails, always or only once.
const (
	failingValues = `{image: "", message: broken, hooks: {bad: {events: "post-install,post-upgrade", image: "sim.test/exit-1:v1"}}}`
	flakyValues   = `{image: "", message: flaky, hooks: {bad: {events: "post-install,post-upgrade", image: "sim.test/crash-1:v1"}}}`
	failingTest   = `{image: "", message: broken, hooks: {check: {events: test, image: "sim.test/exit-1:v1"}}}`
)

// installed brings releases of a lone ConfigMap to Ready.
func (s *stage) installed(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.release(name, `values: {image: ""}`)
	}
	for _, name := range names {
		s.await(name, rig.Ready)
	}
}

func TestAFailedInstallIsUninstalledAndTriedAgainUntilItsRetriesRunOut(t *testing.T) {
	s := newStage(t)
	s.release("kept", `{install: {remediation: {retries: 1}}, values: `+failingValues+`}`)
	s.release("cleared", `{install: {strategy: {name: RemediateOnFailure}, remediation: {remediateLastFailure: true}}, values: `+failingValues+`}`)
	s.release("flaky", `{install: {remediation: {retries: -1}}, values: `+flakyValues+`}`)

	s.await("kept", stalled("RetriesExceeded: Failed to install after 2 attempt(s)"), notReady("InstallFailed"))
	s.wantHistory("kept", "1:failed")
	s.wantStarts("kept-bad", 2)
	s.await("cleared", stalled("RetriesExceeded"), isTrue("Remediated", "UninstallSucceeded"), notReady("Helm install failed"))
	s.wantHistory("cleared", "")
	s.wantMessage("cleared", "")
	s.await("flaky", rig.Ready)
	s.wantHistory("flaky", "1:deployed")

	s.request("cleared", "forceAt")
	s.await("cleared", stalled("after 2 attempt(s)"))
	s.wantStarts("cleared-bad", 2)
}

func TestAFailedUpgradeIsRemediatedAsTheSpecSays(t *testing.T) {
	s := newStage(t)
	s.installed("back", "left", "anew", "flaky")
	s.release("back", `{maxHistory: 4, upgrade: {remediation: {retries: 1}}, values: `+failingValues+`}`)
	s.release("left", `{upgrade: {remediation: {retries: 1, remediateLastFailure: false}}, values: `+failingValues+`}`)
	s.release("anew", `{upgrade: {remediation: {retries: 1, strategy: uninstall}}, values: `+flakyValues+`}`)
	s.release("flaky", `{upgrade: {remediation: {retries: 1}}, values: `+flakyValues+`}`)

	s.await("back", stalled("Failed to upgrade after 2 attempt(s)"), notReady("RollbackSucceeded"))
	s.wantHistory("back", "2:failed 3:superseded 4:failed 5:deployed")
	s.wantMessage("back", "hello")
	s.await("left", stalled("RetriesExceeded"), notReady("UpgradeFailed"))
	s.wantHistory("left", "1:superseded 2:failed 3:deployed 4:failed")
	s.await("anew", rig.Ready, isTrue("Released", "InstallSucceeded"))
	s.wantHistory("anew", "1:deployed")
	s.wantMessage("anew", "flaky")
	s.await("flaky", rig.Ready, atRevision(4))

	// Going back to the values that the rollback restored needs no revision.
	s.release("back", `values: {image: ""}`)
	s.await("back", rig.Ready, atRevision(5))
	s.wantField(rig.Releases, "back", `{.status.conditions[?(@.type=="Remediated")].status}`, "")
}

func TestSomeoneElsesFailureIsNotRemediatedForAnEarlierOneOfOurs(t *testing.T) {
	s := newStage(t)
	s.release("app", `{install: {remediation: {retries: 3}}, values: `+flakyValues+`}`)
	if hr := s.await("app", rig.Ready); hr.Status.InstallFailures != 1 {
		t.Fatalf("%d installs have failed", hr.Status.InstallFailures)
	}
	uid := s.field(configMapsResource, "app", "{.metadata.uid}")
	records := storage.Init(driver.NewSecrets(local.Clientset().CoreV1().Secrets(s.ns)))
	stored, err := records.Get("app", 1)
	s.must(err)
	failed := stored.(*releasev1.Release)
	failed.Version, failed.Info.Status, failed.Labels = 2, common.StatusFailed, nil
	s.must(records.Create(failed))
	s.request("app")
	s.await("app", rig.Ready, atRevision(3))
	s.wantField(configMapsResource, "app", "{.metadata.uid}", uid)
}

func TestRetryOnFailureOverridesARemediation(t *testing.T) {
	s := newStage(t)
	s.installed("old")
	s.release("new", `{install: {strategy: {name: RetryOnFailure, retryInterval: 1s}, remediation: {remediateLastFailure: true}}, values: `+flakyValues+`}`)
	s.release("old", `{upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1s}, remediation: {remediateLastFailure: true}}, values: `+flakyValues+`}`)
	s.await("new", rig.Ready)
	s.await("old", rig.Ready)
	s.wantHistory("new", "1:deployed")
	s.wantHistory("old", "1:superseded 2:deployed")
}

func TestARollbackFindsItsTargetInHelmsStorageOrSaysThatThereIsNone(t *testing.T) {
	s := newStage(t)
	s.helmCommand("install", "adopted", "testdata/app", "--set", "image=,message=before")
	s.release("adopted", `{upgrade: {remediation: {remediateLastFailure: true}}, values: `+failingValues+`}`)
	s.installed("lost")
	s.release("lost", `{upgrade: {remediation: {remediateLastFailure: true}}, values: {image: "", hooks: {bad: {events: post-upgrade, image: "sim.test/hold/exit-1:v1"}}}}`)
	s.awaitStarts("lost-bad", 1)
	s.must(local.Clientset().CoreV1().Secrets(s.ns).Delete(t.Context(), "sh.helm.release.v1.lost.v1", metav1.DeleteOptions{}))
	local.Kubelet().Release(s.ns, "lost-bad")

	s.await("adopted", stalled("RetriesExceeded"), notReady("RollbackSucceeded"))
	s.wantMessage("adopted", "before")
	s.await("lost", stalled("MissingRollbackTarget"), notReady("no earlier good revision"))
	s.wantHistory("lost", "2:failed")
}

func TestARollbackFollowsItsOwnOptions(t *testing.T) {
	s := newStage(t)
	const good = `{image: "sim.test/hold:v1", hooks: {undo: {events: pre-rollback}}, objects: {job: ` + heldJob + `}}`
	for _, name := range []string{"eager", "timed"} {
		s.release(name, `{install: {disableWait: true}, values: `+good+`}`)
		s.await(name, rig.Ready)
	}
	s.release("jobs", `{install: {disableWait: true}, values: {image: "", objects: {job: `+heldJob+`}}}`)
	s.await("jobs", rig.Ready)
	const upgrade = `upgrade: {remediation: {remediateLastFailure: true}}, values: ` + failingValues
	s.release("eager", `{rollback: {disableWait: true, disableHooks: true, serverSideApply: disabled, force: true}, `+upgrade+`}`)
	s.release("timed", `{rollback: {timeout: 3s, disableHooks: true, cleanupOnFail: true}, `+upgrade+`}`)
	s.release("jobs", `{waitStrategy: {name: legacy}, rollback: {disableWaitForJobs: true}, `+upgrade+`}`)

	s.await("eager", stalled("RetriesExceeded"), isTrue("Remediated", "RollbackSucceeded"))
	s.wantStarts("eager-undo", 0)
	if s.revision("eager", 3).ServerSide() || !s.replaced("configmaps", "eager") {
		t.Error("the rollback did not replace the ConfigMap on the client side")
	}
	s.await("timed", stalled("RetriesExceeded"), isFalse("Remediated", "timed out after 3s"))
	s.wantField(deploymentsResource, "timed", "{.metadata.name}", absent)
	s.await("jobs", isTrue("Remediated", "RollbackSucceeded"))
}

func TestHelmTestsGateReadyOncePerRevision(t *testing.T) {
	s := newStage(t)
	const tests = `{image: "", hooks: {a: {events: test}, b: {events: test}, bad: {events: test, image: "sim.test/exit-1:v1"}}}`
	s.release("only", `{test: {enable: true, filters: [{name: only-a}]}, values: `+tests+`}`)
	s.release("but", `{test: {enable: true, filters: [{name: but-bad, exclude: true}]}, values: `+tests+`}`)
	s.release("none", `{test: {enable: true}, values: {image: ""}}`)
	s.release("slow", `{test: {enable: true, timeout: 2s}, install: {remediation: {}}, values: {image: "", hooks: {a: {events: test, image: "sim.test/absent:test"}}}}`)
	s.release("later", `values: {image: "", hooks: {a: {events: test}}}`)

	for _, name := range []string{"only", "but", "none"} {
		s.await(name, rig.Ready, isTrue("TestSuccess", "TestSucceeded"))
		s.request(name)
	}
	for hook, want := range map[string]int{"only-a": 1, "only-b": 0, "only-bad": 0, "but-a": 1, "but-b": 1, "but-bad": 0} {
		s.wantStarts(hook, want)
	}
	s.await("slow", stalled("RetriesExceeded"), notReady("timed out after 2s"))

	s.await("later", rig.Ready)
	s.patch("later", `spec: {test: {enable: true}}`)
	s.await("later", rig.Ready, isTrue("TestSuccess", ""), atRevision(1))
	s.wantStarts("later-a", 1)
	s.patch("later", `spec: {test: null}`)
	if conditions := rig.Conditions(s.await("later", rig.Ready)); strings.Contains(conditions, "TestSuccess") {
		t.Errorf("the tests are off, and the conditions are\n%s", conditions)
	}
}

func TestAFailedTestIsRemediatedUnlessItIsIgnored(t *testing.T) {
	s := newStage(t)
	s.installed("back", "upgraded")
	s.release("back", `{test: {enable: true}, upgrade: {remediation: {remediateLastFailure: true}}, values: `+failingTest+`}`)
	s.release("upgraded", `{test: {enable: true}, upgrade: {remediation: {retries: 1, ignoreTestFailures: true}}, values: `+failingTest+`}`)
	s.release("installed", `{test: {enable: true}, install: {remediation: {retries: 1, ignoreTestFailures: true}}, values: `+failingTest+`}`)
	s.release("ignored", `{test: {enable: true, ignoreFailures: true}, values: `+failingTest+`}`)

	s.await("back", stalled("RetriesExceeded"), notReady("Helm test failed"), atRevision(3))
	s.wantMessage("back", "hello")
	for _, name := range []string{"upgraded", "installed", "ignored"} {
		s.await(name, rig.Ready, isFalse("TestSuccess", "TestFailed"))
		s.request(name)
		s.wantMessage(name, "broken")
		s.wantStarts(name+"-check", 1)
	}
}
