package e2e

import (
	"strings"
	"testing"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/headwaycd/headway/test/rig"
)

// storeRecord writes a revision of the release "app" with Helm's own storage.
func (s *stage) storeRecord(version int, status, manifest string, hooks ...*releasev1.Hook) {
	s.t.Helper()
	s.must(storage.Init(driver.NewSecrets(local.Clientset().CoreV1().Secrets(s.ns))).Create(&releasev1.Release{
		Name: "app", Namespace: s.ns, Version: version, Manifest: manifest, Hooks: hooks, Info: &releasev1.Info{Status: common.Status(status)},
		Chart: &chartv2.Chart{Metadata: &chartv2.Metadata{APIVersion: "v2", Name: "app", Version: "0.9.0"}},
	}))
}

func TestEveryWedgedHistoryIsRepaired(t *testing.T) {
	t.Parallel()
	for before, after := range map[string]string{
		"pending-install":           "1:failed 2:deployed",
		"deployed pending-upgrade":  "1:superseded 2:failed 3:deployed",
		"deployed pending-rollback": "1:superseded 2:failed 3:deployed",
		"failed":                    "1:failed 2:deployed",
		"failed failed":             "1:failed 2:failed 3:deployed",
		"superseded":                "1:superseded 2:deployed",
		"uninstalled":               "1:uninstalled 2:deployed",
		"uninstalling":              "1:failed 2:deployed",
		"deployed deployed":         "1:superseded 2:superseded 3:deployed",
	} {
		t.Run(before, func(t *testing.T) {
			s := newStage(t)
			for i, status := range strings.Fields(before) {
				s.storeRecord(i+1, status, "")
			}
			s.release("app", `{timeout: 1h, values: {image: ""}}`)
			if strings.Contains(before, "pending") || before == "uninstalling" {
				s.await("app", blocked("ReleaseLocked"))
				s.wantMessage("app", "")
				s.patch("app", `spec: {timeout: 1s}`)
			}
			s.await("app", rig.Ready)
			s.wantHistory("app", after)
		})
	}
}

func TestSomeoneElsesPendingRecordStaysLockedWhileItsHookRuns(t *testing.T) {
	s := newStage(t)
	const pod = "# A hook\n{apiVersion: v1, kind: Pod, metadata: {name: migrate}, spec: {restartPolicy: Never, containers: [{name: c, image: 'sim.test/hold:v1'}]}}"
	s.apply(pod)
	s.awaitStarts("migrate", 1)
	s.storeRecord(1, "pending-install", "", &releasev1.Hook{
		Name: "migrate", Kind: "Pod", Manifest: pod, Events: []releasev1.HookEvent{releasev1.HookPreInstall}, LastRun: releasev1.HookExecution{Phase: releasev1.HookPhaseRunning},
	})
	s.release("app", `{timeout: 1ms, values: {image: ""}}`)
	s.await("app", blocked("ReleaseLocked"), blocked("migrate"))
	s.request("app")
	s.wantHistory("app", "1:pending-install")
	local.Kubelet().Release(s.ns, "")
	s.await("app", rig.Ready)
}

func TestARemovedAPIInTheStoredManifestDoesNotBlockAnUpgrade(t *testing.T) {
	s := newStage(t)
	const budget = "kind: PodDisruptionBudget, metadata: {name: app}, spec: {minAvailable: 1}}"
	s.storeRecord(1, "deployed", "# Old\n{apiVersion: policy/v1beta1, "+budget+"\n---\n# Gone\n{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: app}}")
	s.release("app", `values: {image: "", objects: {budget: "# New\n{apiVersion: policy/v1, `+budget+`"}}`)
	s.await("app", rig.Ready)
	s.wantHistory("app", "1:superseded 2:deployed")
}
