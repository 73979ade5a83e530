package e2e

import (
	"context"
	"fmt"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

func TestAReleaseIsInstalledUpgradedAndUninstalled(t *testing.T) {
	s := newStage(t)
	const hooks = `hooks: {a: {events: pre-install}, b: {events: post-install}, c: {events: pre-upgrade}, d: {events: post-upgrade}, e: {events: pre-delete}, f: {events: post-delete}}`
	s.release("app", `values: {`+hooks+`}`)
	hr := s.await("app", rig.Ready)
	s.wantMessage("app", "hello")
	if len(hr.Status.Inventory.Entries) != 2 || hr.Status.History[0].Action != helmv2.ReleaseActionInstall || hr.Status.ObservedGeneration != 1 {
		t.Errorf("the status after the install is %+v", hr.Status)
	}
	s.awaitEvent(helmv2.InstallSucceededReason)

	s.release("app", `values: {message: again, image: "", `+hooks+`}`)
	hr = s.await("app", rig.Ready)
	s.wantMessage("app", "again")
	s.wantHistory("app", "1:superseded 2:deployed")
	if len(hr.Status.History) != 2 || hr.Status.History[1].Status != "superseded" {
		t.Errorf("status.history is %v", hr.Status.History)
	}
	if _, err := local.Clientset().AppsV1().Deployments(s.ns).Get(t.Context(), "app", metav1.GetOptions{}); err == nil {
		t.Error("the Deployment that the chart dropped is still there")
	}

	s.delete("app")
	s.awaitGone("app")
	s.wantMessage("app", "")
	s.wantHistory("app", "")
	for _, hook := range "abcdef" {
		s.wantStarts("app-"+string(hook), 1)
	}
}

func TestStuckReleasesHoldNoWorker(t *testing.T) {
	s := newOwnStage(t, "--concurrent=1")
	for i := range 40 {
		s.release(fmt.Sprint("stuck-", i), `{timeout: 1h, values: {image: "sim.test/hold:v1"}}`)
	}
	s.await("stuck-39", rig.Condition("Reconciling", metav1.ConditionTrue, "Running 'install'"))
	s.release("app", `{}`)
	s.await("app", rig.Ready)
}

func TestACorrectionCancelsTheWaitAndCountsNoFailure(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 1h, values: {image: "sim.test/absent:never", hooks: {seed: {events: pre-install}, done: {events: post-install}}}}`)
	s.await("app", blocked("ImageNotFound"))
	s.request("app")
	s.wantHistory("app", "1:pending-install")

	s.patch("app", `spec: {values: {image: "sim.test/ok:v1"}}`)
	hr := s.await("app", rig.Ready)
	s.wantHistory("app", "1:failed 2:deployed")
	s.awaitEvent("HealthCheckCanceled")
	if hr.Status.Failures+hr.Status.InstallFailures+hr.Status.UpgradeFailures != 0 {
		t.Errorf("a failure was counted: %+v", hr.Status)
	}
	s.wantStarts("app-seed", 1)
	s.wantStarts("app-done", 1)
}

func TestAKilledControllerFinishesTheSameRevision(t *testing.T) {
	s := newOwnStage(t)
	s.release("app", `values: {image: "sim.test/hold:v1", hooks: {
		migrate: {events: pre-install, image: "sim.test/hold:v1", ttl: 0}, backup: {events: pre-delete, image: "sim.test/hold:v1", policy: hook-succeeded}}}`)
	s.awaitStarts("app-migrate", 1)
	s.controller.Kill()
	local.Kubelet().Release(s.ns, "app-migrate")
	s.restart()

	s.awaitMessage("app", "hello")
	s.restart()
	s.wantHistory("app", "1:pending-install")
	local.Kubelet().Release(s.ns, "")
	s.await("app", rig.Ready)
	s.wantHistory("app", "1:deployed")

	local.Kubelet().Hold(s.ns, "")
	s.delete("app")
	s.awaitStarts("app-backup", 1)
	s.restart()
	s.wantHistory("app", "1:uninstalling")
	local.Kubelet().Release(s.ns, "app-backup")
	s.awaitGone("app")
	s.wantHistory("app", "")
	s.wantStarts("app-migrate", 1)
	s.wantStarts("app-backup", 1)
}

func TestARenameJustAfterTheFirstRecordLeavesNothingUnderTheOldName(t *testing.T) {
	s := newOwnStage(t)
	stored, renamed := make(chan struct{}), make(chan struct{})
	s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Class() != "create secrets" {
			return proxy.Fault{}
		}
		s.proxy.SetHook(nil)
		return proxy.Fault{After: func(int) {
			close(stored)
			<-renamed
		}}
	})
	s.release("app", `values: {image: ""}`)
	<-stored
	s.patch("app", `spec: {releaseName: renamed}`)
	close(renamed)
	s.await("app", rig.Ready)
	s.wantHistory("renamed", "1:deployed")
	s.wantHistory("app", "")
}

func TestAJobThatItsTTLRemovedIsNotMissedAfterARestart(t *testing.T) {
	s := newOwnStage(t)
	s.release("app", `{timeout: 1h, values: {image: "sim.test/hold:v1", objects: {job: "{apiVersion: batch/v1, kind: Job, metadata: {name: seed},
		spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}}"}}}`)
	s.awaitStarts("seed", 1)
	s.awaitField(jobsResource, "seed", "{.metadata.name}", absent)
	s.restart()
	local.Kubelet().Release(s.ns, "app")
	s.awaitFirstRevision("app")
	s.wantStarts("seed", 1)
}
