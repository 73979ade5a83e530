package readiness

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func custom(status string) string {
	return `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, generation: 3, creationTimestamp: NOW}, spec: {replicas: many}, status: ` + status + `}`
}

func holding(conditionType, rest string) string {
	return `conditions: [{type: ` + conditionType + `, status: "True", ` + rest + `}]`
}

func TestObjectsAreJudgedByTheirStatus(t *testing.T) {
	legacy, jobs := Options{Legacy: true}, Options{WaitForJobs: true}
	const balancer = `{apiVersion: v1, kind: Service, metadata: {name: lb, uid: lb, creationTimestamp: NOW}, spec: {type: LoadBalancer, clusterIP: 10.0.0.1}}`
	const deleted = `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, deletionTimestamp: NOW, finalizers: [example.com/hold]}}`
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: c}, status: {conditions: [%s]}}`
	late := `conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded, lastTransitionTime: %s}]`
	lenient := "replicas: %d, strategy: {rollingUpdate: {maxUnavailable: 1}}"
	expect(t, []expectation{
		{"paused", of(workload("Deployment", "paused: true", "")), "Done", "paused"},
		{"scaled to zero", of(workload("Deployment", "replicas: 0", holding("Available", ""))), "Done", "zero"},
		{"OnDelete StatefulSet", of(workload("StatefulSet", "updateStrategy: {type: OnDelete}", "")), "Done", "OnDelete"},
		{"OnDelete DaemonSet", of(workload("DaemonSet", "updateStrategy: {type: OnDelete}", "desiredNumberScheduled: 2")), "Done", "OnDelete"},
		{"partition", of(workload("StatefulSet", "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}}", "replicas: 2, readyReplicas: 2")), "Done", "partition"},
		{"DaemonSet without nodes", of(workload("DaemonSet", "", "desiredNumberScheduled: 0")), "Done", "no node"},
		{"an earlier attempt's deadline", of(workload("Deployment", "", fmt.Sprintf(late, "OLD"))), "Progressing RollingOut", ""},
		{"this attempt's deadline", of(workload("Deployment", "", fmt.Sprintf(late, "'2026-01-01T12:00:00Z'"))), "Blocked ProgressDeadlineExceeded", ""},
		{"legacy accepts maxUnavailable", of(workload("Deployment", fmt.Sprintf(lenient, 2), "replicas: 2, updatedReplicas: 2, readyReplicas: 1")).with(legacy), "Done", ""},
		{"legacy wants one Pod", of(workload("Deployment", fmt.Sprintf(lenient, 1), "replicas: 1, updatedReplicas: 1")).with(legacy), "Progressing RollingOut", ""},
		{"legacy counts no old Pod", of(workload("Deployment", fmt.Sprintf(lenient, 2), "replicas: 3, updatedReplicas: 1, readyReplicas: 2")).with(legacy), "Progressing RollingOut", ""},
		{"legacy StatefulSet between revisions", of(workload("StatefulSet", "", "updatedReplicas: 1, readyReplicas: 1, currentRevision: a, updateRevision: b")).with(legacy), "Progressing RollingOut", ""},
		{"legacy DaemonSet", of(workload("DaemonSet", "updateStrategy: {rollingUpdate: {maxUnavailable: 1}}", "desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberReady: 2")).with(legacy), "Done", ""},
		{"legacy ignores custom resources", of(custom("{observedGeneration: 1}")).with(legacy), "Done", ""},
		{"load balancer", of(balancer), "Done", "no address"},
		{"legacy load balancer", of(balancer).with(legacy), "Progressing LoadBalancerPending", "Service ns/lb"},
		{"legacy load balancer for long", of(aged(balancer)).with(legacy), "Blocked LoadBalancerPending", ""},
		{"legacy load balancer fails", of(balancer, event("lb", "1", "SyncLoadBalancerFailed", "no quota")).with(legacy), "Blocked LoadBalancerPending", "no quota"},
		{"Job not awaited", of(workload("Job", "", "")), "Done", "not awaited"},
		{"Job running", of(workload("Job", "", "active: 1")).with(jobs), "Progressing JobRunning", ""},
		{"Job suspended", of(workload("Job", "suspend: true", "")).with(jobs), "Blocked JobSuspended", ""},
		{"Job failing", of(workload("Job", "", holding("FailureTarget", "reason: DeadlineExceeded"))).with(jobs), "Failed JobFailed", "DeadlineExceeded"},
		{"Job within its limit", of(workload("Job", "", "failed: 1"), pod("nodeName: a", "", "phase: Failed, containerStatuses: [{name: app, state: {terminated: {exitCode: 3}}}]")).with(jobs), "Progressing JobRunning", "code 3"},
		{"hook of another kind", of(deployment).toward(Complete), "Done", ""},
		{"generation as a string", of(custom(`{observedGeneration: "3"}`)), "Done", ""},
		{"old generation as a string", of(custom(`{observedGeneration: "2"}`)), "Progressing Reconciling", ""},
		{"a hash for a generation", of(custom(`{observedGeneration: abc}`)), "Done", ""},
		{"unreadable status", of(custom(`{conditions: fine}`)), "Blocked StatusUnreadable", ""},
		{"stale Ready", of(custom("{" + holding("Ready", "observedGeneration: 2") + "}")), "Progressing Reconciling", ""},
		{"stalled", of(custom("{" + holding("Stalled", "reason: Bad, message: spec") + "}")), "Failed ResourceStalled", "Bad: spec"},
		{"stalled at an old generation", of(custom("{observedGeneration: 2, " + holding("Stalled", "") + "}")), "Progressing Reconciling", ""},
		{"not ready", of(custom(`{conditions: [{type: Ready, status: "False", message: issuing, lastTransitionTime: soon}]}`)), "Progressing Reconciling", "issuing"},
		{"not ready for long", of(custom(`{conditions: [{type: Ready, status: "False", lastTransitionTime: OLD}]}`)), "Blocked NotReady", ""},
		{"never gets a status", of(aged(custom("null"))), "Done", "no status"},
		{"CRD installing", of(fmt.Sprintf(crd, "")), "Progressing Reconciling", ""},
		{"CRD in conflict", of(fmt.Sprintf(crd, `{type: NamesAccepted, status: "False", reason: KindConflict}`)), "Blocked CRDNamesConflict", "KindConflict"},
		{"deleting", of(deleted).toward(Gone), "Progressing Deleting", "example.com/hold"},
		{"deletion stuck", of(aged(deleted)).toward(Gone), "Blocked DeletionStuck", "example.com/hold"},
		{"not ready while deleting", of(deleted), "Progressing Deleting", ""},
	})
}

func TestAHookCountsAsStartedUnlessItIsKnownNotToHave(t *testing.T) {
	job, pulling := workload("Job", "", "active: 1"), waitingPod("ErrImagePull", "")
	for name, c := range map[string]struct {
		world
		started bool
	}{
		"image missing":       {of(job, pulling), false},
		"no Pod":              {of(job), false},
		"Pods unreadable":     {of(job, pulling).without("Pod"), true},
		"running":             {of(job, runningPod("", "state: {running: {}}")), true},
		"an earlier Pod went": {of(workload("Job", "", "active: 1, failed: 1"), pulling), true},
		"init ran":            {of(job, pod(placed, "", "phase: Pending, initContainerStatuses: [{name: i, state: {terminated: {}}}]")), true},
	} {
		s := c.toward(Complete).scene(t)
		if got := s.report(s.judge()).Started; got != c.started {
			t.Errorf("%s: Started = %v", name, got)
		}
	}
}

func TestOnlyAWaitThatHasLastedIsDiagnosed(t *testing.T) {
	for generation, want := range map[string]bool{"1": true, "2": false} {
		s := of(strings.Replace(deployment, "generation: 1,", "generation: "+generation+",", 1)).scene(t)
		if s.began = noon; s.lasting() != want {
			t.Errorf("an old Deployment at generation %s, observed at 1: diagnosed at once = %v", generation, !want)
		}
	}
}

func TestHealthChecksDecideInOrder(t *testing.T) {
	check := func(kind, current, inProgress, failed string) Options {
		checks, err := CompileChecks([]Check{{"example.com/v2", kind, current, inProgress, failed}})
		if err != nil {
			t.Fatal(err)
		}
		return Options{Checks: checks}
	}
	widget := of(custom("{phase: Up, n: [" + strings.Repeat("1,", 200) + "1]}"))
	expect(t, []expectation{
		{"current", widget.with(check("Widget", "status.phase == 'Up' && metadata.generation == 3", "", "")), "Done", ""},
		{"none is true", widget.with(check("Widget", "false", "", "")), "Progressing Reconciling", "health check"},
		{"whole group", widget.with(check("", "false", "", "")), "Progressing Reconciling", ""},
		{"another kind", widget.with(check("Gadget", "false", "", "")), "Done", ""},
		{"failed before current", widget.with(check("Widget", "true", "", "true")), "Failed HealthCheckFailed", ""},
		{"inProgress before failed", widget.with(check("Widget", "true", "true", "true")), "Progressing Reconciling", ""},
		{"stale generation first", of(custom("{observedGeneration: 2}")).with(check("Widget", "true", "", "true")), "Progressing Reconciling", ""},
		{"missing field", widget.with(check("Widget", "status.ready", "", "")), "Progressing HealthCheckError", "ready"},
		{"no boolean", widget.with(check("Widget", "status.phase", "", "")), "Progressing HealthCheckError", "boolean"},
		{"too costly", of(strings.Replace(widget.objects[0], " n:", " all:", 1)).with(check("Widget", "status.all.all(a, status.all.all(b, status.all.all(c, true)))", "", "")), "Progressing HealthCheckError", "cost limit"},
	})
	good := Check{APIVersion: "v1", Kind: "Pod", Current: "true"}
	for want, checks := range map[string][]Check{
		"current is required": {{APIVersion: "v1", Kind: "Pod"}},
		"Pod: failed: ":       {{APIVersion: "v1", Kind: "Pod", Current: "true", Failed: "a ==\n("}},
		"has one already":     {good, good},
	} {
		if _, err := CompileChecks(checks); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRandomWorkloadsAreDoneExactlyWhenKstatusSaysCurrent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	count := func() int { return 2 - random.IntN(8)/6 + random.IntN(12)/11 }
	done := 0
	for range 600 {
		text := workload([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}[random.IntN(4)], fmt.Sprintf("replicas: %d", count()),
			fmt.Sprintf("replicas: %d, updatedReplicas: %d, readyReplicas: %d, availableReplicas: %d, currentReplicas: 2, fullyLabeledReplicas: 2, ", count(), count(), count(), count())+
				fmt.Sprintf("desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: %d, numberAvailable: 2, numberReady: %d, ", count(), count())+holding("Available", ""))
		var whole unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "NOW", "null")), &whole); err != nil {
			t.Fatal(err)
		}
		want, err := kstatus.Compute(&whole)
		if err != nil {
			t.Fatal(err)
		}
		cause := of(text).scene(t).judge().cause
		if (cause == nil) != (want.Status == kstatus.CurrentStatus) {
			t.Fatalf("kstatus says %s, and the cause is %v, for %s", want.Status, cause, text)
		}
		if cause == nil {
			done++
		}
	}
	if done < 50 || done > 550 {
		t.Errorf("%d of 600 were done, which tests only one side", done)
	}
}

func TestRandomTextIsNeverTerminalAndMakesOneBoundedLine(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	pieces := []string{"\x1b[2J", "\n", "\u202e", "é", "\xff", " ", `"`, "not found", "invalid", `secret "`, "0/1 nodes are available: ", ", ", strings.Repeat("界", 300)}
	worlds := []world{refusedPods("?"), of(deployment, unschedulablePod("", "?")), of(deployment, waitingPod("ContainerCreating", ""), event("pod-uid", "1", "FailedMount", "?"))}
	for _, reason := range []string{"ErrImagePull", "CreateContainerConfigError", "RunContainerError", "Unheard"} {
		worlds = append(worlds, of(deployment, waitingPod(reason, "?")))
	}
	for range 500 {
		parts := make([]string, 1+random.IntN(12))
		for i := range parts {
			parts[i] = pieces[random.IntN(len(pieces))]
		}
		text := strings.Join(parts, "")
		w := worlds[random.IntN(len(worlds))]
		w.objects = strings.Split(strings.ReplaceAll(strings.Join(w.objects, "|"), "'?'", fmt.Sprintf("%+q", text)), "|")
		cause := w.scene(t).judge().cause
		for _, line := range []string{cause.Error(), (&Cause{Chain: []Ref{{Kind: text, Name: text}}, Detail: text}).Error()} {
			if len(line) > maxMessage || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Fatalf("%q gave %q", text, line)
			}
		}
		if cause.Verdict.gravity() > Blocked.gravity() {
			t.Fatalf("%q gave %s", text, cause.Verdict)
		}
	}
}
