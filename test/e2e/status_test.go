package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

func TestTheStatusListsFewOfManyFailedRevisionsAndKeepsTheLastGoodOne(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	for version := 2; version < 10; version++ {
		s.patch("app", fmt.Sprintf(`spec: {values: {image: "sim.test/hold:v%d"}}`, version))
		s.await("app", atRevision(version))
	}
	s.wantField(rig.Releases, "app", "{.status.history[*].version}", "9 8 7 6 1")
}

func TestAReleaseThatIsSuspendedInARolloutSaysSoAndFinishesItLater(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 1h, values: {image: "sim.test/hold:v1"}}`)
	s.await("app", atRevision(1))
	s.patch("app", `spec: {suspend: true}`)
	s.await("app", rig.Condition("Ready", metav1.ConditionUnknown, "Suspended in the middle"))
	local.Kubelet().Release(s.ns, "")
	s.patch("app", `spec: {suspend: false}`)
	s.awaitFirstRevision("app")
}

func TestAnEventIsSentThoughTheReplyToItsStatusIsLost(t *testing.T) {
	s := newOwnStage(t)
	s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		return proxy.Fault{DropReply: r.Class() == "patch helmreleases/status" && strings.HasSuffix(s.history("app"), "deployed")}
	})
	s.installed("app")
	s.awaitEvent("InstallSucceeded")
}
