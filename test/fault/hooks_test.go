package fault

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

func (s *subject) has(key string) bool {
	_, there := s.now()[key]
	return there
}

func (s *subject) awaitVerifyStarts(starts int) {
	s.arena.t.Helper()
	s.await("the hook verify", func() bool { return local.Kubelet().Starts(s.ns, "verify") >= starts })
}

// deleteRunningHook starts an upgrade whose hook runs until it is released, calls meanwhile, and deletes the hook.
func (s *subject) deleteRunningHook(meanwhile func()) {
	s.arena.t.Helper()
	s.set(spec{Message: "two", Verify: "hold"})
	s.awaitVerifyStarts(1)
	s.arena.awaitSilence()
	meanwhile()
	s.must(s.client(pods).Delete(s.context(), "verify", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func TestADeletedHookFailsTheAttemptIfThatIsSeen(t *testing.T) {
	t.Parallel()
	s := newArena(t).installed("a deleted hook")[0]
	s.deleteRunningHook(func() {})
	s.await("the failure", s.settled)
	if !rig.Condition("Released", metav1.ConditionFalse, "deleted before its outcome was seen")(s.now().release()) || local.Kubelet().Starts(s.ns, "verify") != 1 {
		t.Error(s.describe())
	}
}

func TestADeletedHookIsCreatedAgainIfThatIsNotSeen(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	s := a.installed("a hook deleted in an outage")[0]
	s.deleteRunningHook(a.controller.Kill)
	a.restart()
	s.awaitVerifyStarts(2)
	local.Kubelet().Release(s.ns, "verify")
	s.await("success", func() bool { return rig.Ready(s.now().release()) })
	if path := s.state().path; !strings.HasPrefix(path, "1:superseded, 2:deployed, P") || !strings.Contains(path, "starts(pre-upgrade)=1") {
		t.Error(s.describe())
	}
}

// A hook's timeout must not run while no controller is there to create it.
func TestAnOutageLongerThanTheTimeoutDoesNotFailAHookThatNeverBegan(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	want, s := a.clean(setting(second)), a.installed("a long outage")[0]
	s.holdAt("apply pods", func() { s.set(second) })
	a.controller.Kill()
	s.backdateCheckpoint(2)
	a.restart()
	s.want = want
	a.verify(s)
}

func TestCleanupOnFailRemovesWhatALostReplyCreated(t *testing.T) {
	t.Parallel()
	s := newArena(t).installed("cleanupOnFail")[0]
	letHook := s.holdAt("apply pods", func() { s.set(spec{Message: "two", Verify: failing, cleanup: true}) })
	letWorkload := s.holdAt("apply pods", func() { letHook(proxy.Fault{}) })
	letWorkload(proxy.Fault{DropReply: true})
	s.await("the failure", s.settled)
	s.await("the new Pod's removal", func() bool { return !s.has("Pod/app-two") })
}

func TestAHookIsClearedUpThoughHooksAreDisabledWhileItRuns(t *testing.T) {
	t.Parallel()
	s := newArena(t).installed("hooks disabled meanwhile")[0]
	s.set(spec{Message: "two", Verify: "hold/" + failing})
	s.awaitVerifyStarts(1)
	s.set(base)
	s.await("the wait for the hook", func() bool {
		return rig.Condition("Blocked", metav1.ConditionTrue, "may be a migration")(s.now().release())
	})
	local.Kubelet().Release(s.ns, "verify")
	s.await("the hook's removal", func() bool { return s.settled() && !s.has("Pod/verify") })
}
