package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// job returns a Job, or nil if there is none.
func (s *stage) job(name string) *batchv1.Job {
	s.t.Helper()
	job, err := local.Clientset().BatchV1().Jobs(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.must(err)
	return job
}

func TestHooksRunByWeightThenNameAndObeyTheirPolicies(t *testing.T) {
	s := newStage(t)
	s.release("app", `{`+slowRetries+`, values: {image: "", hooks: {
		z: {events: pre-install, weight: -1, policy: hook-succeeded}, a: {events: pre-install, ttl: 600}, b: {events: pre-install, policy: hook-failed},
		fails: {events: post-install, image: "sim.test/crash-1:v1", policy: hook-failed}}}}`)
	s.await("app", paused, blocked("app-fails"))
	var created []string
	for _, request := range s.proxy.Snapshot().In(s.ns).Where(func(r proxy.Request) bool { return r.Class() == "apply jobs" }) {
		created = append(created, request.Name)
	}
	if want := []string{"app-z", "app-a", "app-b", "app-fails"}; !slices.Equal(created, want) {
		t.Errorf("the hooks ran as %v, want %v", created, want)
	}
	for name, stays := range map[string]bool{"app-z": false, "app-a": true, "app-b": true, "app-fails": false} {
		if (s.job(name) != nil) != stays {
			t.Errorf("%s should stay: %t", name, stays)
		}
	}
	if ttl := s.job("app-a").Spec.TTLSecondsAfterFinished; ttl == nil || *ttl != 600 {
		t.Errorf("the hook's TTL is %v", ttl)
	}
	s.request("app")
	s.awaitFirstRevision("app")
	s.wantStarts("app-z", 1)
	s.wantStarts("app-fails", 2)
}

func TestAHookIsCreatedOnlyWhenItsPredecessorHasGone(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: "", hooks: {migrate: {events: "pre-install,pre-upgrade"}}}`)
	s.await("app", rig.Ready)
	setFinalizers := func(list string) {
		_, err := local.Clientset().BatchV1().Jobs(s.ns).Patch(t.Context(), "app-migrate", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
		s.must(err)
	}
	setFinalizers(`["example.test/hold"]`)
	s.patch("app", `spec: {values: {message: again}}`)
	s.await("app", rig.Condition("Ready", metav1.ConditionUnknown, "example.test/hold"))
	s.wantMessage("app", "hello")
	setFinalizers(`null`)
	s.await("app", rig.Ready)
	s.wantStarts("app-migrate", 2)
}

func TestARetryLeavesARunningHookAloneAndItsLateSuccessResumesTheRevision(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 2s, values: {image: "", hooks: {migrate: {events: pre-install, image: "sim.test/hold:v1", policy: "before-hook-creation,hook-failed"}}}}`)
	s.awaitStarts("app-migrate", 1)
	s.await("app", failures(2))
	s.patch("app", `spec: {`+slowRetries+`}`)
	s.await("app", paused)
	local.Kubelet().Release(s.ns, "")
	s.awaitFirstRevision("app")
	s.wantStarts("app-migrate", 1)
}

func TestNewInputsWaitForARunningHookUntilItsTimeout(t *testing.T) {
	s := newStage(t)
	const hook = `hooks: {migrate: {events: "pre-install,pre-upgrade", image: "sim.test/hold:v1"}}`
	for _, name := range []string{"ends", "overruns"} {
		s.release(name, `{timeout: 1h, values: {image: "", `+hook+`}}`)
		s.awaitStarts(name+"-migrate", 1)
		s.patch(name, `spec: {values: {message: new, hooks: {migrate: {image: "sim.test/ok:v1"}}}}`)
		s.await(name, blocked("HookRunning"))
		s.wantHistory(name, "1:pending-install")
	}
	local.Kubelet().Release(s.ns, "ends-migrate")
	s.await("ends", rig.Ready)

	s.patch("overruns", `spec: {timeout: 1s, `+slowRetries+`}`)
	s.awaitEvent("HookReplaced")
	s.await("overruns", rig.Ready)
	for _, name := range []string{"ends", "overruns"} {
		s.wantHistory(name, "1:failed 2:deployed")
		s.wantMessage(name, "new")
		s.wantStarts(name+"-migrate", 2)
	}
}

func TestNewInputsDoNotWaitForAHookThatNeverStarted(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 1h, values: {image: "", hooks: {migrate: {events: pre-install, image: "sim.test/absent:never"}}}}`)
	s.await("app", blocked("ImageNotFound"))
	s.patch("app", `spec: {values: {hooks: {migrate: {image: "sim.test/ok:v1"}}}}`)
	s.await("app", rig.Ready)
}

func TestAPodThatNeedsAPostInstallHookIsNamedADeadlock(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {pod: {initContainers: [{name: i, image: i, envFrom: [{secretRef: {name: token}}]}]},
		objects: {token: "# A hook\n{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {helm.sh/hook: post-install}}}"}}`)
	s.await("app", blocked("HookDeadlock"), blocked("token"), blocked("Deployment"))
}

func TestAnInstallHookIsNotRunAgainThoughALaterRevisionFailsInItsHooks(t *testing.T) {
	s := newStage(t)
	set := func(image, migration string) {
		s.release("app", `{`+slowRetries+`, values: {image: "`+image+`", hooks: {password: {events: pre-install}, migrate: {events: "pre-install,pre-upgrade", weight: 1, image: "`+migration+`"}}}}`)
	}
	set("sim.test/absent:v1", "sim.test/ok:v1")
	s.await("app", blocked("ImageNotFound"))
	set("sim.test/ok:v1", "sim.test/exit-1:v1")
	s.await("app", paused)
	set("sim.test/ok:v1", "sim.test/ok:v1")
	s.await("app", rig.Ready, atRevision(3))
	s.wantStarts("app-password", 1)
}

func TestAnInstallHookRunsAgainForNewValuesIfNothingWasApplied(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 1h, values: {image: "", hooks: {seed: {events: pre-install, image: "sim.test/hold:wrong"}}}}`)
	s.awaitStarts("app-seed", 1)
	s.patch("app", `spec: {values: {hooks: {seed: {image: "sim.test/ok:right"}}}}`)
	s.await("app", blocked("HookRunning"))
	local.Kubelet().Release(s.ns, "")
	s.await("app", rig.Ready)
	s.wantField(jobsResource, "app-seed", "{.spec.template.spec.containers[0].image}", "sim.test/ok:right")
}

func TestTheInstallHooksOfAKilledHelmRunAgainOnlyIfItHadAppliedNothing(t *testing.T) {
	t.Parallel()
	for name, starts := range map[string]int{"app": 0, "unapplied": 1} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.storeRecord(1, "pending-install", "# Its object\n{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}", &releasev1.Hook{
				Name: "app-seed", Kind: "Job", Manifest: "# Its hook\n{apiVersion: batch/v1, kind: Job, metadata: {name: app-seed}}",
				Events: []releasev1.HookEvent{releasev1.HookPreInstall}, LastRun: releasev1.HookExecution{Phase: releasev1.HookPhaseRunning},
			})
			s.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: app, labels: {app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: %s}}}`, s.ns))
			s.release("app", `{install: {timeout: 3s}, values: {image: "", hooks: {seed: {events: pre-install}}}}`)
			s.await("app", rig.Ready)
			s.wantStarts("app-seed", starts)
		})
	}
}

func TestAHookThatNeverStartedIsRemovedBeforeItsRevisionIsRolledBack(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.patch("app", `spec: {upgrade: {timeout: 5s, remediation: {remediateLastFailure: true}}, values: {hooks: {
		first: {events: pre-upgrade, policy: hook-succeeded}, migrate: {events: pre-upgrade, image: "sim.test/absent:migrate"}}}}`)
	s.await("app", stalled("RetriesExceeded"), notReady("RollbackSucceeded"))
	for _, name := range []string{"app-first", "app-migrate"} {
		s.wantField(jobsResource, name, "{.metadata.name}", absent)
	}
}

func TestTheHookOfAFailedRollbackIsWaitedFor(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: "", hooks: {undo: {events: pre-rollback, image: "sim.test/hold:v1"}}}`)
	s.await("app", rig.Ready)
	s.release("app", `{rollback: {timeout: 4s}, upgrade: {remediation: {retries: 3}}, values: `+flakyValues+`}`)
	s.await("app", blocked("nothing is done while its hook runs"))
	s.request("app")
	s.wantHistory("app", "1:deployed 2:failed 3:failed")
	local.Kubelet().Release(s.ns, "")
	s.await("app", rig.Ready, atRevision(4))
}

func TestAHookThatIsSlowToGoIsDeletedOnce(t *testing.T) {
	s := newStage(t)
	s.release("app", `{timeout: 2s, `+slowRetries+`, values: {image: "", hooks: {migrate: {events: pre-install, image: "sim.test/hold/stop-3s:v1"}}}}`)
	s.await("app", paused)
	s.patch("app", `spec: {values: {hooks: null}}`)
	s.await("app", rig.Ready)
	// The first is that of a predecessor, before the hook was created.
	if deletions := s.proxy.Snapshot().In(s.ns).Where(func(r proxy.Request) bool { return r.Class() == "delete jobs" }); len(deletions) > 2 {
		t.Errorf("the hook was deleted %d times", len(deletions)-1)
	}
}

func TestARetryForAKindThatNoCRDOfTheChartServesRerunsNoHook(t *testing.T) {
	s := newStage(t)
	s.publish(s.ns, "1.0.0", map[string]string{"crds/widget.yaml": widgetCRD(s.ns + ".test"), "templates/hooks.yaml": `# Hooks
{apiVersion: v1, kind: Pod, metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}, spec: {restartPolicy: Never, containers: [{name: c, image: sim.test/ok}]}}
---
{apiVersion: nowhere.test/v1, kind: Gadget, metadata: {name: g, annotations: {helm.sh/hook: post-install}}}`})
	s.release("app", `{timeout: 3s, `+slowRetries+`, chart: {spec: {chart: `+s.ns+`}}}`)
	s.await("app", paused, blocked("KindNotServed"))
	count := s.now("app").Status.Failures
	s.request("app")
	s.await("app", paused, failures(count+1))
	s.wantStarts("migrate", 1)
	s.wantHistory("app", "1:failed")
}

func TestAHookWithAGeneratedNameRuns(t *testing.T) {
	s := newStage(t)
	s.release("app", `values: {image: "", objects: {p: "# A hook\n{apiVersion: v1, kind: Pod, metadata: {generateName: gen-, annotations: {helm.sh/hook: pre-install}}, spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}"}}`)
	s.await("app", rig.Ready)
	pods, err := local.Clientset().CoreV1().Pods(s.ns).List(t.Context(), metav1.ListOptions{})
	if s.must(err); len(pods.Items) != 1 || pods.Items[0].GenerateName != "gen-" {
		t.Errorf("the Pods are %v", pods.Items)
	}
}

func TestAnUpgradeCostsTheSameBesideManyLargeSecrets(t *testing.T) {
	s := newOwnStage(t)
	s.release("app", `values: {image: "", objects: {token: "# A hook\n{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}}"}}`)
	s.await("app", rig.Ready)
	upgrade := func(message string) proxy.Totals {
		s.proxy.Reset()
		s.patch("app", `spec: {values: {message: `+message+`}, maxHistory: 1}`)
		s.await("app", rig.Ready)
		// The status can be seen before the reply to its write has been counted.
		cluster.Eventually(t, func() error {
			if open := s.proxy.Snapshot().Where(func(r proxy.Request) bool { return r.Open && !r.IsWatch() }); len(open) > 0 {
				return fmt.Errorf("under way:\n%s", open)
			}
			return nil
		})
		// Events are sent in the background, and a lagging cache may cost a list of the records' metadata.
		return s.proxy.Snapshot().In(s.ns).Where(func(r proxy.Request) bool { return r.Resource != "events" && r.Verb != "list" }).Total()
	}
	upgrade("first")
	alone := upgrade("alone")

	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 125 {
				s.createLargeSecret(fmt.Sprint("large-", worker, "-", i))
			}
		})
	}
	group.Wait()
	t.Cleanup(func() {
		s.must(local.Clientset().CoreV1().Secrets(s.ns).DeleteCollection(context.WithoutCancel(t.Context()), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "large"}))
	})
	beside := upgrade("crowd")
	if beside.Requests != alone.Requests || beside.Received > alone.Received*11/10 {
		t.Errorf("the upgrade cost %+v alone, and %+v beside the Secrets", alone, beside)
	}
	if all := s.proxy.Snapshot().Where(func(r proxy.Request) bool {
		return r.Resource == "secrets" && (r.Namespace == s.ns || r.Verb == "list")
	}).Total(); all.Received > 100<<10 {
		t.Errorf("it read %d bytes of Secrets", all.Received)
	}
}

func (s *stage) createLargeSecret(name string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"large": "yes"}}, Data: map[string][]byte{"data": make([]byte, 300<<10)}}
	if _, err := local.Clientset().CoreV1().Secrets(s.ns).Create(s.t.Context(), secret, metav1.CreateOptions{}); err != nil {
		s.t.Error(err)
	}
}
