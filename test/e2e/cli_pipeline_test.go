package e2e

import (
	"net/http"
	"testing"

	"github.com/headwaycd/headway/test/rig"
)

func TestAReleaseIsGoneThoughItsPostDeleteHookFails(t *testing.T) {
	sh := newStage(t).shell()
	const deploy = deployApp + "--set=image=,hooks.seed.events=pre-install,hooks.sweep.events=post-delete,hooks.sweep.image="
	sh.run(deploy + "sim.test/exit-1").want(0)
	sh.run("uninstall app").want(1, "app-sweep")
	sh.wantHistory("app", "")

	sh.run(deploy + "sim.test/hold").want(0)
	sh.run("uninstall app --timeout=2s").want(1, "timed out")
	local.Kubelet().Release(sh.ns, "")
	sh.run(deploy+"sim.test/ok").want(0, "REVISION: 1")
	sh.wantStarts("app-seed", 3)
}

func TestARevisionWhoseUninstallDeletedNothingIsStillTheOneToRollBackTo(t *testing.T) {
	sh := newStage(t).shell()
	const deploy = deployApp + "--set=image=,hooks.guard.events=pre-delete,hooks.guard.image=sim.test/exit-1,message="
	sh.run(deploy + "old").want(0)
	sh.run(deploy + "live").want(0)
	sh.run("uninstall app").want(1, "app-guard")
	sh.run(deploy+"bad,hooks.bad.events=post-upgrade,hooks.bad.image=sim.test/exit-1 --atomic").want(1, "rolled back to revision 2")
	sh.wantMessage("app", "live")
}

func TestEveryVerbFollowsHelmsVariables(t *testing.T) {
	sh := newStage(t).shell()
	sh.env = append(sh.env, "HELM_KUBECONTEXT=production")
	for _, line := range []string{deployApp, "history app", "watch app", "why app", "get"} {
		sh.run(line).want(2, "production")
	}
}

func TestANamespaceThatExistsNeedsNoRightToCreateIt(t *testing.T) {
	sh := newStage(t).shell()
	sh.grant("deployer", sh.ns, everything)
	sh.awaitRights("deployer", true)
	sh.run(deployApp+"--create-namespace --kube-as-user", "system:serviceaccount:"+sh.ns+":deployer").want(0)
}

func TestWatchFailsThoughTheFailedRevisionIsUndoneAtOnce(t *testing.T) {
	sh := newStage(t).shell()
	meter := local.Proxy(t)
	const deploy = deployApp + "--atomic --set=image=,hooks.bad.events=post-install\\,post-upgrade,hooks.bad.image="
	for starts, undone := range []string{"uninstalled", "rolled back"} {
		local.Kubelet().Hold(sh.ns, "")
		job := sh.start(deploy + "sim.test/hold/exit-1")
		sh.awaitStarts("app-bad", 1+2*starts)
		watcher := sh.through(meter.KubeconfigPath()).start("watch app").says("app-bad")
		resume := meter.PauseWatches()
		local.Kubelet().Release(sh.ns, "")
		job.want(1, undone)
		resume()
		watcher.want(1, "failed")
		sh.run(deploy + "sim.test/ok").want(0)
	}
}

func TestWhyNeitherMissesAnExpiredJobNorVouchesForWhatItCouldNotRead(t *testing.T) {
	sh := newStage(t).shell()
	sh.release("app", `values: {image: "", objects: {job: "{apiVersion: batch/v1, kind: Job, metadata: {name: seed},
		spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}}"}}`)
	sh.await("app", rig.Ready)
	sh.awaitField(jobsResource, "seed", "{.metadata.name}", absent)
	sh.run("why hr/app").want(0, "ttlSecondsAfterFinished")
	sh.through(sh.answering("/secrets", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })).
		run("why hr/app").want(2, "could not be read")
}
