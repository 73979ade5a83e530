package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

func TestWhenTheLeaderIsKilledTheOtherReplicaFinishesTheSameRevision(t *testing.T) {
	namespace := local.Namespace(t)
	election := []string{
		"--enable-leader-election", "--leader-election-namespace=" + namespace,
		"--leader-election-lease-duration=10s", "--leader-election-renew-deadline=8s", "--leader-election-retry-period=500ms",
	}
	s := newOwnStage(t, election...)
	s.release("app", `values: {image: "sim.test/hold:v1", hooks: {seed: {events: pre-install}, migrate: {events: pre-install, weight: 1, image: "sim.test/hold:v1"}, done: {events: post-install}}}`)
	s.awaitStarts("app-seed", 1)
	standbyProxy := local.Proxy(t)
	rig.MustStartController(t, standbyProxy.KubeconfigPath(), slices.Concat(election, []string{s.shardFlag()})...)
	s.awaitStarts("app-migrate", 1)
	s.request("app")
	if writes := standbyProxy.Snapshot().Writes().Where(func(r proxy.Request) bool { return r.Resource != "leases" }); len(writes) > 0 {
		t.Errorf("the replica that stands by wrote:\n%s", writes)
	}
	leases := s.in(namespace).listed(coordinationv1.SchemeGroupVersion.WithResource("leases"))
	if len(leases) != 1 || !strings.HasPrefix(leases[0].GetName(), "helm-controller-leader-election") {
		t.Errorf("the leases are %v", leases)
	}

	s.controller.Kill()
	local.Kubelet().Release(s.ns, "")
	s.await("app", rig.Ready)
	s.wantHistory("app", "1:deployed")
	for _, hook := range []string{"seed", "migrate", "done"} {
		s.wantStarts("app-"+hook, 1)
	}
}

func TestAStandbyServesArtifactsAndTurnsAwayWhatOnlyTheLeaderCanPublish(t *testing.T) {
	election := []string{"--enable-leader-election", "--leader-election-namespace=" + local.Namespace(t)}
	s := newOwnStage(t, election...)
	s.installed("app")
	standby := rig.MustStartController(t, local.KubeconfigPath(), slices.Concat(election, []string{s.shardFlag()})...)
	address := "http://" + standby.StorageAddr + "/" + s.field(helmChartsResource, s.ns+"-app", "{.status.artifact.path}")
	answers := func(want int) {
		t.Helper()
		cluster.Eventually(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, http.NoBody)
			s.must(err)
			response, err := (&http.Client{Timeout: cluster.Patience / 2}).Do(request)
			s.must(err)
			if s.must(response.Body.Close()); response.StatusCode != want || response.Close != (want != http.StatusOK) {
				return fmt.Errorf("the standby answers %s, and closes: %t", response.Status, response.Close)
			}
			return nil
		})
	}
	answers(http.StatusOK)
	s.patchSource("helmcharts", s.ns+"-app", `spec: {suspend: true}`)
	s.awaitField(helmChartsResource, s.ns+"-app", "{.status.observedGeneration}", "2")
	s.patchSource("helmcharts", s.ns+"-app", `status: {artifact: {digest: "sha256:`+strings.Repeat("1", 64)+`"}}`, "status")
	answers(http.StatusServiceUnavailable)
}
