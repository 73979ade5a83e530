package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/rig"
)

// check runs headway check on the stage's namespace. It returns "action: reason" by release, and any conflicts under "".
func (s *stage) check(flags ...string) (forecasts map[string]string, code int) {
	s.t.Helper()
	binary, err := rig.Binary()
	s.must(err)
	watched := local.Proxy(s.t)
	command := exec.CommandContext(s.t.Context(), binary, append([]string{"check", "--kubeconfig", watched.KubeconfigPath(), "-n", s.ns, "-o", "json"}, flags...)...)
	output, _ := command.CombinedOutput()
	var report struct {
		Releases  []struct{ Name, Action, Reason string }
		Conflicts []string
	}
	if err := json.Unmarshal(output, &report); err != nil {
		s.t.Fatalf("%v in:\n%s", err, output)
	}
	if writes := watched.Snapshot().Writes(); len(writes) > 0 {
		s.t.Errorf("headway check wrote:\n%s", writes)
	}
	forecasts = map[string]string{"": strings.Join(report.Conflicts, "\n")}
	for _, release := range report.Releases {
		forecasts[release.Name] = release.Action + ": " + release.Reason
	}
	return forecasts, command.ProcessState.ExitCode()
}

func TestCheckForetellsWhatTheControllerThenDoes(t *testing.T) {
	s := newOwnStage(t)
	s.installed("same", "values", "labels", "moved", "version", "paused", "tests", "deleted", "needy", "forced")
	s.release("new", `{values: {image: ""}, valuesFrom: [{kind: ConfigMap, name: late}]}`)
	s.await("new", blocked("ValuesMissing"), isTrue("SourceReady", ""))
	s.controller.Kill()
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: late}, data: {values.yaml: "{}"}}`)
	s.patch("values", `spec: {values: {message: new}}`)
	s.patch("labels", `spec: {commonMetadata: {labels: {a: b}}}`)
	s.patch("moved", `spec: {releaseName: elsewhere}`)
	s.patch("version", `spec: {chart: {spec: {version: 1.x}}}`)
	s.patch("paused", `spec: {suspend: true, values: {message: new}}`)
	s.patch("tests", `spec: {test: {enable: true}}`)
	s.patch("needy", `spec: {valuesFrom: [{kind: Secret, name: missing}]}`)
	s.patch("forced", `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now, reconcile.fluxcd.io/forceAt: now}}`)
	s.delete("deleted")

	forecasts, code := s.check("--sources=external")
	for name, want := range map[string]string{
		"same": "adopt: revision 1 is deployed", "values": "upgrade: the values differ", "labels": "upgrade: commonMetadata differs", "moved": "reinstall:",
		"version": "fetch:", "paused": "leave: it is suspended", "tests": "test:", "deleted": "uninstall:", "needy": "wait:", "forced": "upgrade: a forceAt", "new": "install:",
	} {
		if code != 1 || !strings.HasPrefix(forecasts[name], want) {
			t.Errorf("the exit code is %d, and the forecast for %s is %q, want %q", code, name, forecasts[name], want)
		}
	}
	if forecasts, _ = s.check("--sources=external", "--default-service-account=nobody"); !strings.Contains(forecasts["same"], "forbidden") {
		t.Errorf("for an identity without rights, the forecast is %q", forecasts["same"])
	}

	binary, err := rig.Binary()
	s.must(err)
	table, _ := exec.CommandContext(t.Context(), binary, "check", "--kubeconfig", local.KubeconfigPath(), "--sources=external", s.shardFlag()).Output()
	if words := strings.Join(strings.Fields(string(table)), " "); !strings.Contains(words, s.ns+" values upgrade the values differ") || !strings.HasSuffix(words, "act on 8 of 11 releases.") {
		t.Errorf("the table is\n%s", table)
	}

	s.restart()
	for name, revision := range map[string]int{"same": 1, "values": 2, "labels": 2, "moved": 1, "tests": 1, "forced": 2, "new": 1} {
		s.await(name, rig.Ready, atRevision(revision))
	}
}

func TestCheckFindsASourceControllerThatWouldFightOverHelmSources(t *testing.T) {
	s := newStage(t)
	s.tamper(helmChartsResource.GroupVersion().WithResource("helmrepositories"), "charts", `metadata: {labels: {serve: flux}}`)
	wantConflict := func(want string, flags ...string) {
		t.Helper()
		if forecasts, code := s.check(flags...); !strings.Contains(forecasts[""], want) || (code == 0) != (want == "") {
			t.Errorf("the exit code is %d and the conflict is %q, want %q", code, forecasts[""], want)
		}
	}
	deploy := func(args string) {
		s.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: flux}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: manager, image: "example.com/source-controller:v1", args: [--log-level, info, ` + args + `]}]}}}}`)
	}
	wantConflict("")
	s.apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: source-controller-leader-election},
  spec: {holderIdentity: someone, leaseDurationSeconds: 600, renewTime: %q}}`, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
	wantConflict("holds the Lease")
	deploy("--enable-leader-election")
	wantConflict("every Helm source")
	wantConflict("", "--sources=external")
	deploy("--watch-label-selector=serve=flux")
	wantConflict("HelmRepository " + s.ns + "/charts")
	deploy("--watch-label-selector=serve=git")
	wantConflict("")
}
