package e2e

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

const heldMigration = "--timeout=1h --set=image=,hooks.db.events=pre-install,hooks.db.image=sim.test/hold "

func TestTheSameCommandResumesAKilledJob(t *testing.T) {
	sh := newStage(t).shell()
	killed := sh.start(deployApp + heldMigration)
	sh.awaitStarts("app-db", 1)
	killed.signal(os.Kill).code()

	again := sh.start(deployApp + heldMigration).says("Resuming the install of revision 1").says("Job app-db: under way")
	watcher := sh.start("watch app").says("Job app-db: under way")
	local.Kubelet().Release(sh.ns, "app-db")
	again.want(0, "REVISION: 1")
	watcher.want(0, "is ready")
	sh.wantStarts("app-db", 1)
}

func TestOtherInputsCancelAKilledJob(t *testing.T) {
	sh := newStage(t).shell()
	sh.start(deployApp + "--wait --timeout=1h --set=image=sim.test/hold").says("wait: under way").signal(os.Kill).code()
	sh.run(deployApp+"--wait --set=message=other").want(0, "REVISION: 2")
	sh.wantHistory("app", "1:failed 2:deployed")
}

func TestARerunNeverDeletesOrOverlapsARunningHook(t *testing.T) {
	sh := newStage(t).shell()
	first := sh.start(deployApp + heldMigration)
	sh.awaitStarts("app-db", 1)
	first.signal(os.Interrupt).want(1, "interrupted")
	hook := sh.job("app-db").UID

	sh.run(deployApp+heldMigration+"--timeout=1s").want(1, "Resuming", "timed out")
	sh.run(deployApp+heldMigration+"--timeout=1s --set=message=other").want(4, "still running", "app-db")
	sh.run("uninstall app --timeout=1s").want(4, "still running")
	patient := sh.start(deployApp + heldMigration + "--set=message=other").says("Waiting for a hook")
	if job := sh.job("app-db"); job.UID != hook || job.DeletionTimestamp != nil {
		t.Error("the running hook was deleted")
	}
	sh.wantStarts("app-db", 1)
	local.Kubelet().Release(sh.ns, "app-db")
	patient.want(0, "REVISION: 2")
}

func TestOfTwoJobsAtOnceOnlyOneRollsOut(t *testing.T) {
	s := newStage(t)
	// Each is held at its first write until the other has got there too.
	var arrived sync.WaitGroup
	arrived.Add(2)
	var jobs []*invocation
	for _, message := range []string{"a", "b"} {
		gate, meet := local.Proxy(t), sync.OnceFunc(func() { arrived.Done(); arrived.Wait() })
		gate.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
			if r.IsWrite() {
				meet()
			}
			return proxy.Fault{}
		})
		jobs = append(jobs, s.shell().through(gate.KubeconfigPath()).start(deployApp+"--set=image=,message="+message))
	}
	codes := []int{jobs[0].code(), jobs[1].code()}
	if !slices.Contains(codes, 0) || !slices.Contains(codes, 4) {
		t.Fatalf("they exit with %v:\n%s\n%s", codes, jobs[0].output(), jobs[1].output())
	}
	s.wantHistory("app", "1:deployed")
	s.wantMessage("app", []string{"a", "b"}[slices.Index(codes, 0)])
}

// holdingFirstWrite returns a shell whose command stops before its first write of that verb to a record, until proceed is called.
func (s *stage) holdingFirstWrite(verb string) (sh *shell, reached <-chan struct{}, proceed func()) {
	gate, arrived := local.Proxy(s.t), make(chan struct{})
	held, proceed := context.WithCancel(s.t.Context())
	hold := sync.OnceFunc(func() { close(arrived); <-held.Done() })
	gate.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Verb == verb && r.Resource == "secrets" {
			hold()
		}
		return proxy.Fault{}
	})
	return s.shell().through(gate.KubeconfigPath()), arrived, proceed
}

func TestOfANewRevisionAndARetryOfTheOldOnlyOneRollsOut(t *testing.T) {
	sh := newStage(t).shell()
	const old = deployApp + "--wait --set=image=sim.test/hold,message=old "
	sh.run(old + "--timeout=1s").want(1)

	gated, reached, proceed := sh.holdingFirstWrite("create")
	late := gated.start(deployApp + "--set=message=new")
	<-reached
	retry := sh.start(old + "--timeout=1h").says("wait: under way")
	proceed()
	late.want(4, "someone else is at work")
	sh.wantHistory("app", "1:pending-install")
	sh.wantMessage("app", "old")
	retry.signal(os.Interrupt).want(1)

	gated, reached, proceed = sh.holdingFirstWrite("update")
	late = gated.start(old + "--timeout=1h")
	<-reached
	sh.run(deployApp + "--set=message=new").want(0)
	proceed()
	late.want(4)
	sh.wantHistory("app", "1:failed 2:deployed")
	sh.wantMessage("app", "new")
}

func TestAnInterruptedUninstallIsNotFinishedByAnotherCommand(t *testing.T) {
	sh := newStage(t).shell()
	const deploy = deployApp + "--set=image=,hooks.wipe.events=post-delete"
	sh.run(deploy).want(0)
	for _, mend := range []string{"rollback app 1", deploy} {
		sh.tamper(configMapsResource, "app", `metadata: {finalizers: [example.com/hold]}`)
		sh.run("uninstall app --wait --timeout=1s").want(1, "timed out")
		mending := sh.start(mend).says("held by example.com/hold")
		sh.tamper(configMapsResource, "app", `metadata: {finalizers: null}`)
		mending.want(0)
		sh.wantMessage("app", "hello")
	}
	sh.wantStarts("app-wipe", 0)
	sh.wantHistory("app", "1:failed 2:failed 3:deployed")
}

func TestAnotherStorageDriverIsRefused(t *testing.T) {
	sh := newStage(t).shell()
	sh.env = append(sh.env, "HELM_DRIVER=configmap")
	sh.run(deployApp).want(2, "HELM_DRIVER")
	sh.wantHistory("app", "")
}

func TestAJobThatIsStuckInARequestStillCountsAsAlive(t *testing.T) {
	sh := newStage(t).shell()
	slow, reached, proceed := local.Proxy(t), make(chan struct{}, 1), make(chan struct{})
	slow.SetHook(func(ctx context.Context, r proxy.Request) proxy.Fault {
		if r.Resource == "configmaps" && r.IsWrite() {
			reached <- struct{}{}
			select {
			case <-proceed:
			case <-ctx.Done():
			}
		}
		return proxy.Fault{}
	})
	first := sh.through(slow.KubeconfigPath()).start(deployApp)
	<-reached
	sh.run(deployApp).want(4, "someone else is at work", "is held by headway/")
	close(proceed)
	first.want(0)
}

func TestAJobOutlastsLostRepliesAndErrors(t *testing.T) {
	s := newStage(t)
	flaky := local.Proxy(t)
	var seen sync.Map
	flaky.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if _, repeated := seen.LoadOrStore(r.Verb+r.Resource, true); repeated || !r.IsWrite() {
			return proxy.Fault{}
		}
		return proxy.Fault{DropReply: true}
	})
	sh := s.shell().through(flaky.KubeconfigPath())
	sh.run(deployApp+"--wait --set=hooks.db.events=pre-install").want(0, "REVISION: 1")
	sh.wantStarts("app-db", 1)
	seen.Clear()
	sh.run(deployApp+"--set=message=next").want(0, "REVISION: 2")
	sh.wantHistory("app", "1:superseded 2:deployed")
	sh.run("uninstall app").want(0)
	sh.wantHistory("app", "")
}

func TestAPendingRecordOfHelmsIsUnlockedOnlyAfterTheTimeout(t *testing.T) {
	sh := newStage(t).shell()
	sh.storeRecord(1, "deployed", "")
	sh.storeRecord(2, "pending-upgrade", "")
	sh.start(deployApp+"--timeout=1h").says("was written by helm").signal(os.Interrupt).want(1, "before the rollout began")
	sh.wantHistory("app", "1:deployed 2:pending-upgrade")
	sh.run(deployApp+"--timeout=2s").want(0, "marked as failed")
	sh.wantHistory("app", "1:superseded 2:failed 3:deployed")
}
