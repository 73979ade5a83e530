package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/node"
)

const ready = "Ready=True"

func applyPod(t *testing.T, ns, spec string) {
	t.Helper()
	local.MustApply(t, ns, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {"+spec+"}}")
}

// describePod gives the Pod "p" and its events as one text.
func describePod(t *testing.T, ns string) (string, error) {
	t.Helper()
	pod, err := local.Clientset().CoreV1().Pods(ns).Get(t.Context(), "p", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	events, err := local.Clientset().CoreV1().Events(ns).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		return "", err
	}
	lines := []string{"phase " + string(pod.Status.Phase)}
	for _, c := range pod.Status.Conditions {
		lines = append(lines, fmt.Sprintf("[%s=%s] %s %s", c.Type, c.Status, c.Reason, c.Message))
	}
	for _, c := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
		lines = append(lines, fmt.Sprintf("%s %s, last %s, restarts %d", c.Name, state(c.State), state(c.LastTerminationState), c.RestartCount))
	}
	for _, e := range events.Items {
		lines = append(lines, fmt.Sprintf("event %s: %s", e.Reason, e.Message))
	}
	return strings.Join(lines, "\n"), nil
}

func state(s corev1.ContainerState) string {
	switch {
	case s.Waiting != nil:
		return s.Waiting.Reason + ": " + s.Waiting.Message
	case s.Terminated != nil:
		return fmt.Sprintf("%s %d", s.Terminated.Reason, s.Terminated.ExitCode)
	case s.Running != nil:
		return "running"
	}
	return "none"
}

func awaitPod(t *testing.T, ns string, fragments ...string) {
	t.Helper()
	cluster.Eventually(t, func() error {
		text, err := describePod(t, ns)
		for _, fragment := range fragments {
			if fragment == ready {
				fragment = "[" + ready + "]"
			}
			if err == nil && !strings.Contains(text, fragment) {
				err = fmt.Errorf("no %q in:\n%s", fragment, text)
			}
		}
		return err
	})
}

func TestPodsShowWhatAKubeletWouldAndRecover(t *testing.T) {
	t.Parallel()
	image := func(name string) string { return "containers: [{name: c, image: '" + name + "'}]" }
	create := func(manifest string) func(*testing.T, string) {
		return func(t *testing.T, ns string) { t.Helper(); local.MustApply(t, ns, manifest) }
	}
	createSecret := create("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: v}}")
	release := func(_ *testing.T, ns string) { local.Kubelet().Release(ns, "p") }

	for name, tc := range map[string]struct {
		spec string
		want []string
		cure func(t *testing.T, ns string)
	}{
		"ordinary image": {spec: image("nginx"), want: []string{ready}},
		"slow":           {spec: image("sim.test/pull-200ms/start-200ms"), want: []string{ready, "event Pulling", "event Pulled"}},
		"missing volume": {
			spec: "volumes: [{name: v, secret: {secretName: s}}], containers: [{name: c, image: a, volumeMounts: [{name: v, mountPath: /v}]}]",
			want: []string{"c ContainerCreating", `event FailedMount: MountVolume.SetUp failed for volume "v" : secret "s" not found`},
			cure: createSecret,
		},
		"optional volume": {
			spec: "volumes: [{name: v, configMap: {name: m, optional: true}}], containers: [{name: c, image: a, volumeMounts: [{name: v, mountPath: /v}]}]",
			want: []string{ready},
		},
		"missing env source": {
			spec: "containers: [{name: c, image: a, envFrom: [{configMapRef: {name: m}}]}]",
			want: []string{`CreateContainerConfigError: configmap "m" not found`},
			cure: create("{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"),
		},
		"missing env key": {
			spec: "containers: [{name: c, image: a, env: [{name: E, valueFrom: {configMapKeyRef: {name: kube-root-ca.crt, key: k}}}]}]",
			want: []string{"CreateContainerConfigError: couldn't find key k in ConfigMap "},
		},
		"absent image": {
			spec: image("sim.test/absent:pushed-later"),
			want: []string{"c ImagePullBackOff", "sim.test/absent:pushed-later: not found", "Error: ErrImagePull"},
			cure: func(*testing.T, string) { local.Kubelet().Push("sim.test/absent:pushed-later") },
		},
		"private image": {
			spec: "imagePullSecrets: [{name: s}], " + image("sim.test/private"),
			want: []string{"pull access denied", "event FailedToRetrieveImagePullSecret"},
			cure: createSecret,
		},
		"throttled":     {spec: image("sim.test/throttled:1"), want: []string{"/v2/throttled/manifests/1: 429"}},
		"invalid image": {spec: image("Nginx::"), want: []string{"c InvalidImageName", "event InspectFailed"}},
		"unknown word":  {spec: image("sim.test/crsh"), want: []string{"CreateContainerConfigError", `"crsh"`}},
		"crash loop":    {spec: image("sim.test/exit-3"), want: []string{"c CrashLoopBackOff", "last Error 3", "event BackOff", "phase Running"}},
		"crash twice":   {spec: image("sim.test/crash-2"), want: []string{ready, "restarts 2"}},
		"out of memory": {spec: image("sim.test/oom"), want: []string{"last OOMKilled 137"}},
		"liveness":      {spec: image("sim.test/unhealthy"), want: []string{"failed liveness probe, will be restarted"}},
		"probe":         {spec: image("sim.test/unready"), want: []string{"ContainersNotReady", "Readiness probe failed"}, cure: release},
		"init": {
			spec: "initContainers: [{name: i, image: sim.test/hold}], " + image("a"),
			want: []string{"phase Pending", "i running", "c PodInitializing", "incomplete status: [i]"},
			cure: release,
		},
		"init fails":     {spec: "restartPolicy: Never, initContainers: [{name: i, image: sim.test/crash}], " + image("a"), want: []string{"phase Failed"}},
		"native sidecar": {spec: "restartPolicy: Never, initContainers: [{name: i, image: a, restartPolicy: Always}], " + image("a"), want: []string{"phase Succeeded"}},
		"lasting sidecar": {
			spec: "restartPolicy: Never, containers: [{name: c, image: a}, {name: proxy, image: sim.test/serve}]",
			want: []string{"phase Running", "c Completed 0", "proxy running"},
		},
		"exits":      {spec: "restartPolicy: Never, " + image("sim.test/run-100ms/exit-7"), want: []string{"phase Failed", "c Error 7"}},
		"on failure": {spec: "restartPolicy: OnFailure, " + image("sim.test/crash-1"), want: []string{"phase Succeeded", "restarts 1"}},
		"gate":       {spec: "readinessGates: [{conditionType: example.com/lb}], " + image("a"), want: []string{"ReadinessGatesNotReady"}},
		"new node": {
			spec: "nodeSelector: {pool: late}, " + image("a"),
			want: []string{"Unschedulable"},
			cure: func(t *testing.T, _ string) {
				t.Helper()
				if err := local.Kubelet().AddNode(t.Context(), node.Spec{Name: "late", Labels: map[string]string{"pool": "late"}}); err != nil {
					t.Fatal(err)
				}
			},
		},
		"default class":  {spec: claimedVolume + image("a"), want: []string{"Unschedulable"}, cure: create(claim(""))},
		"first consumer": {spec: claimedVolume + image("a"), want: []string{"Unschedulable"}, cure: create(claim("storageClassName: first-consumer,"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := local.Namespace(t)
			applyPod(t, ns, tc.spec)
			awaitPod(t, ns, tc.want...)
			if tc.cure != nil {
				tc.cure(t, ns)
				awaitPod(t, ns, ready)
			}
		})
	}
}

const claimedVolume = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], "

func claim(class string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {" + class +
		" accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}

func TestAHeldJobStartsOnceAndCompletesWhenReleased(t *testing.T) {
	t.Parallel()
	ns := local.Namespace(t)
	local.MustApply(t, ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {
		metadata: {annotations: {sim.headwaycd.io/script: hold}},
		spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}}}`)
	await := func(ready, succeeded int32) {
		t.Helper()
		cluster.Eventually(t, func() error {
			job, err := local.Clientset().BatchV1().Jobs(ns).Get(t.Context(), "migrate", metav1.GetOptions{})
			if err == nil && (job.Status.Ready == nil || *job.Status.Ready != ready || job.Status.Succeeded != succeeded) {
				err = fmt.Errorf("status is %s", &job.Status)
			}
			return err
		})
	}
	await(1, 0)
	local.Kubelet().Release(ns, "migrate")
	await(0, 1)
	if starts := local.Kubelet().Starts(ns, "migrate"); starts != 1 {
		t.Fatalf("started %d times", starts)
	}
}

func TestADeletedPodStaysWhileItStops(t *testing.T) {
	t.Parallel()
	ns := local.Namespace(t)
	applyPod(t, ns, "terminationGracePeriodSeconds: 3600, containers: [{name: c, image: sim.test/stop-1h}]")
	awaitPod(t, ns, ready)
	pods := local.Clientset().CoreV1().Pods(ns)
	if err := pods.Delete(t.Context(), "p", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	awaitPod(t, ns, "event Killing", "c running")

	if err := pods.Delete(t.Context(), "p", *metav1.NewDeleteOptions(1)); err != nil {
		t.Fatal(err)
	}
	cluster.Eventually(t, func() error {
		if text, err := describePod(t, ns); !apierrors.IsNotFound(err) {
			return fmt.Errorf("still there: %s", text)
		}
		return nil
	})
}
