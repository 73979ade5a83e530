package e2e

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

func TestAPostDeleteHookThatFailsIsReportedAndTheUninstallEnds(t *testing.T) {
	s := newStage(t)
	s.release("failing", `values: {image: "", hooks: {sweep: {events: post-delete, image: "sim.test/exit-1:v1"}}}`)
	s.await("failing", rig.Ready)
	s.delete("failing")
	s.awaitGone("failing")
	if message := s.awaitEvent("UninstallFailed"); !strings.Contains(message, "failing-sweep") {
		t.Errorf("the event says %q", message)
	}
	s.wantHistory("failing", "")
	s.wantStarts("failing-sweep", 1)

	s.release("mended", `{timeout: 5s, install: {remediation: {retries: -1}},
		values: {image: "", hooks: {bad: {events: post-install, image: "sim.test/exit-1:v1"}, sweep: {events: post-delete, image: "sim.test/absent:sweep"}}}}`)
	s.awaitField(jobsResource, "mended-sweep", "{.metadata.name}", "mended-sweep")
	s.patch("mended", `spec: {values: {hooks: null}}`)
	s.await("mended", rig.Ready)
	s.wantField(jobsResource, "mended-sweep", "{.metadata.name}", absent)
}

func TestARequestOrAnEditEndsThePauseAfterAFailedUninstall(t *testing.T) {
	s := newOwnStage(t, "--min-retry-delay=1h", "--max-retry-delay=1h")
	s.release("app", `values: {image: "", hooks: {backup: {events: pre-delete, image: "sim.test/exit-1:v1"}}}`)
	s.await("app", rig.Ready)
	s.delete("app")
	s.await("app", paused)
	s.request("app")
	s.await("app", paused, failures(2))
	s.patch("app", `spec: {uninstall: {disableHooks: true}}`)
	s.awaitGone("app")
	s.wantStarts("app-backup", 2)
}

func TestTroubleWithTheDeletionOfAStalledReleaseIsReported(t *testing.T) {
	s := newStage(t)
	s.grant("deployer", s.ns, everything)
	s.release("app", `{serviceAccountName: deployer, install: {remediation: {}}, values: `+failingValues+`}`)
	s.await("app", stalled("RetriesExceeded"))
	s.grant("deployer", s.ns, `[]`)
	s.awaitRights("deployer", false)
	s.delete("app")
	s.await("app", blocked("Forbidden"), func(hr *helmv2.HelmRelease) bool { return !plan.Stalled(hr) })
	s.awaitEvent("StateError")
	s.grant("deployer", s.ns, everything)
	s.awaitGone("app")
}

// awaitRights waits until the API server does, or does not, let a ServiceAccount list Secrets.
func (s *stage) awaitRights(account string, want bool) {
	s.t.Helper()
	config := local.Config()
	config.Impersonate.UserName = "system:serviceaccount:" + s.ns + ":" + account
	cluster.Eventually(s.t, func() error {
		if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(s.ns).List(s.t.Context(), metav1.ListOptions{}); (err == nil) != want {
			return fmt.Errorf("listing as %s gives %w", account, err)
		}
		return nil
	})
}
