package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// slowRetries makes a pause outlast any test, so that only an event can end it.
const slowRetries = `install: {strategy: {name: RetryOnFailure, retryInterval: 1h}}, upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1h}}`

func paused(hr *helmv2.HelmRelease) bool {
	_, ok := plan.NextRetry(hr)
	return ok && notReady("the next is at")(hr)
}

// failingPod is a post-install hook "check", as an entry of the value objects.
const failingPod = `"# A hook\n{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: post-install}}, ` +
	`spec: {restartPolicy: Never, containers: [{name: c, image: 'sim.test/crash:v1'}]}}"`

// wantPause checks the pause that the status announces against the failure's time in the checkpoint.
func (s *stage) wantPause(hr *helmv2.HelmRelease, want time.Duration) time.Time {
	s.t.Helper()
	next, _ := plan.NextRetry(hr)
	got := next.Sub(s.records(hr.Name).Latest().Checkpoint.Ended)
	if got < want-time.Second || got > want*11/10 {
		s.t.Errorf("the pause after %d failures is %s, want %s", hr.Status.Failures, got, want)
	}
	return next
}

func TestPausesDoubleUpToTheCapAndOutlastARestart(t *testing.T) {
	s := newOwnStage(t, "--min-retry-delay=10m", "--max-retry-delay=1h")
	s.release("app", `values: {image: "", objects: {check: `+failingPod+`}}`)
	for i, want := range []time.Duration{10 * time.Minute, 20 * time.Minute, 40 * time.Minute, time.Hour, time.Hour} {
		if i > 0 {
			s.request("app") // That ends the pause, and keeps the count.
		}
		next := s.wantPause(s.await("app", failures(int64(i+1)), paused), want)
		if i == 1 {
			s.restart()
			s.release("witness", `values: {image: ""}`)
			s.await("witness", rig.Ready)
			if after, _ := plan.NextRetry(s.await("app", paused)); !after.Equal(next) {
				t.Errorf("the restart moved the next attempt from %s to %s", next, after)
			}
		}
	}
	s.wantStarts("check", 5)

	s.patch("app", `spec: {values: {message: new}}`)
	hr := s.await("app", paused)
	if s.wantPause(hr, 10*time.Minute); hr.Status.Failures != 1 {
		t.Errorf("a new spec left %d failures, want 1", hr.Status.Failures)
	}
}

func TestTenRetriesAddNoRevisionAndRerunNoJobThatSucceeded(t *testing.T) {
	s := newOwnStage(t, "--min-retry-delay=10ms", "--max-retry-delay=20ms")
	s.release("app", `values: {hooks: {migrate: {events: pre-install, policy: hook-succeeded}, seed: {events: post-install, weight: -1}},
		objects: {check: `+failingPod+`,
		  own: "# It looks up only the release's own object.\n{{ lookup \"v1\" \"ConfigMap\" .Release.Namespace \"app\" | len | print \"# \" }}"}}`)
	s.await("app", failures(11), blocked("Pod "+s.ns+"/check"))
	s.patch("app", `metadata: {annotations: {headwaycd.io/retry: never}}`)
	s.await("app", stalled("RetriesExceeded"))
	s.wantHistory("app", "1:failed")
	s.wantStarts("app-migrate", 1)
	s.wantStarts("app-seed", 1)
}

func TestARetryRendersAgainOnlyIfALookupHasChanged(t *testing.T) {
	s := newStage(t)
	hook := strings.Trim(failingPod, `"`)
	s.release("app", `{`+slowRetries+`, values: {image: "", objects: {check: "{{ if not (lookup \"v1\" \"Secret\" .Release.Namespace \"key\") }}`+hook+`{{ end }}"}}}`)
	s.await("app", failures(1), paused)
	s.request("app")
	s.await("app", failures(2), paused)
	s.wantHistory("app", "1:failed")
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key}}`)
	s.request("app")
	s.await("app", rig.Ready)
	s.wantHistory("app", "1:failed 2:deployed")
}

func TestARetryRendersAgainOnlyIfTheClusterNowCallsForAnotherKind(t *testing.T) {
	s := newStage(t)
	group := s.ns + ".test"
	s.release("app", `{`+slowRetries+`, values: {image: "", objects: {check: `+failingPod+`,
		widget: "{{ if .Capabilities.APIVersions.Has \"`+group+`/v1\" }}# A Widget\n{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: w}}{{ end }}"}}}`)
	s.await("app", paused)
	serve := func(group string) {
		s.apply(widgetCRD(group))
		cluster.Eventually(t, func() error {
			_, err := local.Clientset().Discovery().ServerResourcesForGroupVersion(group + "/v1")
			return err
		})
	}
	serve("other." + group)
	s.request("app")
	s.await("app", paused, failures(2))
	s.wantHistory("app", "1:failed")
	serve(group)
	cluster.Eventually(t, func() error {
		if s.request("app"); !atRevision(2)(s.await("app", paused)) {
			return errors.New("it has not been rendered again")
		}
		return nil
	})
	s.wantField(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, "w", "{.metadata.name}", "w")
}

func TestATerminalReleaseStallsAfterOneAttemptAndThenIsSilent(t *testing.T) {
	s := newOwnStage(t, "--min-retry-delay=10ms", "--max-retry-delay=20ms")
	s.release("app", `{interval: 1s, values: {image: "Not An Image"}}`)
	s.await("app", stalled("ImageNameInvalid"))
	s.awaitEvent(helmv2.InstallFailedReason)
	s.proxy.Reset()
	time.Sleep(3 * time.Second) // Three intervals, and many pauses.
	if requests := s.proxy.Snapshot().In(s.ns).Where(func(r proxy.Request) bool { return !r.Earlier || r.Open }); len(requests) > 0 {
		t.Errorf("a stalled release made requests:\n%v", []proxy.Request(requests))
	}
	if hr := s.await("app", stalled("")); hr.Status.Failures != 1 {
		t.Errorf("it made %d attempts", hr.Status.Failures)
	}
}

func TestAnInvalidImageNameIsNotTerminalAfterALookup(t *testing.T) {
	s := newStage(t)
	s.release("app", `{`+slowRetries+`, values: {image: "Not An Image", objects: {k: "# {{ lookup \"v1\" \"Secret\" .Release.Namespace \"key\" | len }}"}}}`)
	s.await("app", paused, blocked("ImageNameInvalid"))
}

func TestAnInvalidImageNameIsNotTerminalIfTheChartDoesNotHaveIt(t *testing.T) {
	s := newStage(t)
	s.release("app", `{`+slowRetries+`, values: {image: "sim.test/unready:v1"}}`)
	s.awaitField(deploymentsResource, "app", "{.metadata.name}", "app")
	rewrite := []byte(`{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "/mirror"}]}}}}`)
	_, err := local.Clientset().AppsV1().Deployments(s.ns).Patch(t.Context(), "app", types.StrategicMergePatchType, rewrite, metav1.PatchOptions{})
	s.must(err)
	s.await("app", paused, blocked("ImageNameInvalid"))
}

func TestResetAndForceEndAStall(t *testing.T) {
	s := newStage(t)
	s.release("app", `{suspend: true, values: {image: "", objects: {check: `+failingPod+`}}}`)
	s.patch("app", `{metadata: {annotations: {headwaycd.io/retry: never}}, spec: {suspend: false}}`)
	s.await("app", stalled("RetriesExceeded"))
	s.request("app")
	s.wantStarts("check", 1)

	s.request("app", "forceAt")
	s.await("app", stalled("RetriesExceeded"), failures(2))
	s.wantHistory("app", "1:failed 2:failed")

	s.request("app", "resetAt")
	s.awaitStarts("check", 3)
	if hr := s.await("app", stalled("RetriesExceeded")); hr.Status.Failures != 1 {
		t.Errorf("after a reset there are %d failures, want 1", hr.Status.Failures)
	}
	s.wantHistory("app", "1:failed 2:failed")
}

func TestARevisionThatTurnsHealthyAfterItsTimeoutIsFinished(t *testing.T) {
	s := newOwnStage(t)
	image := "sim.test/absent:" + s.ns
	s.release("secret", `{timeout: 1s, `+slowRetries+`, values: {hooks: {done: {events: post-install}},
		pod: {initContainers: [{name: i, image: i, envFrom: [{secretRef: {name: late}}]}]}}}`)
	s.release("image", `{timeout: 1s, `+slowRetries+`, values: {image: "`+image+`"}}`)
	s.await("secret", paused, blocked("SecretMissing"))
	s.await("image", paused, blocked("ImageNotFound"))

	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}}`)
	s.awaitFirstRevision("secret")
	s.restart()
	local.Kubelet().Push(image)
	s.awaitFirstRevision("image")
	s.wantStarts("secret-done", 1)
}

// awaitFirstRevision waits until a release is Ready on its first revision, with its failures forgotten.
func (s *stage) awaitFirstRevision(name string) {
	s.t.Helper()
	if hr := s.await(name, rig.Ready); hr.Status.Failures != 0 || hr.Status.History[0].Action != helmv2.ReleaseActionInstall {
		s.t.Errorf("the status of %s is %+v", name, hr.Status)
	}
	s.wantHistory(name, "1:deployed")
}

func TestAReleaseWakesWhenItsBlockerAppears(t *testing.T) {
	s := newStage(t)
	group := s.ns + ".test"
	s.release("crd", `{`+slowRetries+`, values: {image: "", objects: {w: "# A Widget\n{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: w}}"}}}`)
	s.release("values", `{`+slowRetries+`, values: {image: ""}, valuesFrom: [{kind: Secret, name: values, valuesKey: message, targetPath: message}]}`)
	s.await("crd", paused, blocked("KindNotServed"))
	s.await("values", blocked("ValuesMissing"), notReady("ValuesError"))

	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}}`)
	s.await("values", blocked("key"))
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {message: found}}`)
	s.await("values", rig.Ready)
	s.wantMessage("values", "found")

	s.apply(widgetCRD(group))
	s.await("crd", rig.Ready)
}

func TestABlockerOfAFailureWithNoRecordIsWatchedAgainAfterARestart(t *testing.T) {
	s := newOwnStage(t)
	group, target := s.ns+".test", s.ns+"-target"
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}`)
	specs := map[string]string{
		"crd":       slowRetries + `, values: {image: "", objects: {w: "# A Widget\n{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: w}}"}}`,
		"namespace": slowRetries + `, storageNamespace: ` + target + `, values: {image: ""}`,
		"taken":     `install: {disableTakeOwnership: true, strategy: {name: RetryOnFailure, retryInterval: 1h}}, values: {image: ""}`,
	}
	for name, spec := range specs {
		s.release(name, "{"+spec+"}")
		s.await(name, paused)
		s.wantHistory(name, "")
	}
	s.restart()
	s.release("witness", `values: {image: ""}`)
	s.await("witness", rig.Ready)
	for name := range specs {
		if hr := s.await(name, paused); hr.Status.Failures != 1 {
			t.Errorf("%s has %d failures after the restart, want 1", name, hr.Status.Failures)
		}
	}

	s.apply(widgetCRD(group))
	s.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + target + `}}`)
	s.must(local.Clientset().CoreV1().ConfigMaps(s.ns).Delete(t.Context(), "taken", metav1.DeleteOptions{}))
	for name := range specs {
		s.await(name, rig.Ready)
	}
}

func widgetCRD(group string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {group: %[1]s, scope: Namespaced, `+
		`names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group)
}

func TestAnImmutableFieldFailsAtOnceAndSucceedsWhenTheObjectIsDeleted(t *testing.T) {
	s := newStage(t)
	frozen := func(text string) string {
		return `{` + slowRetries + `, values: {image: "", objects: {c: "# Frozen\n{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {message: ` + text + `}}"}}}`
	}
	s.release("app", frozen("one"))
	s.await("app", rig.Ready)
	s.release("app", frozen("two"))
	s.await("app", paused, blocked("ImmutableField"))
	s.wantMessage("frozen", "one")
	s.wantHistory("app", "1:deployed") // So there is nothing to remediate either.
	s.must(local.Clientset().CoreV1().ConfigMaps(s.ns).Delete(t.Context(), "frozen", metav1.DeleteOptions{}))
	s.await("app", rig.Ready)
	s.wantMessage("frozen", "two")
}

func TestAHoldThatHasEndedNoLongerShowsAsTheCause(t *testing.T) {
	s := newOwnStage(t)
	// The ConfigMap goes between the controller's read of it and its watch.
	deleted, proceed := context.WithCancel(t.Context())
	defer proceed()
	s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.IsWatch() && r.Resource == "configmaps" && r.Namespace == s.ns {
			<-deleted.Done()
		}
		return proxy.Fault{}
	})
	const values = `{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: "message: there"}}`
	s.apply(values)
	s.release("app", `{`+slowRetries+`, valuesFrom: [{kind: ConfigMap, name: values}], values: {image: "", objects: {check: `+failingPod+`}}}`)
	s.await("app", paused)
	s.must(local.Clientset().CoreV1().ConfigMaps(s.ns).Delete(t.Context(), "values", metav1.DeleteOptions{}))
	proceed()
	s.await("app", blocked("ValuesMissing"))
	s.apply(values)
	if hr := s.await("app", paused); blocked("ValuesMissing")(hr) || hr.Status.Failures != 1 {
		t.Errorf("after %d failures:\n%s", hr.Status.Failures, rig.Conditions(hr))
	}
}
