package node

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// exitShown is how long an exit stays in the status before a restart or back-off.
	exitShown = 200 * time.Millisecond
	// firstBackOff is a tenth of a kubelet's.
	firstBackOff = time.Second
	maxBackOff   = 5 * time.Minute
)

// container is the state of one simulated container.
type container struct {
	spec      *corev1.Container
	init      bool
	policy    corev1.RestartPolicy
	script    script
	scriptErr error
	status    corev1.ContainerStatus

	pulled                bool
	pullBegan, pullFailed time.Time
	runs                  int
	startedAt, exitedAt   time.Time
	outcome               corev1.ContainerStateTerminated
	done                  bool // It has exited, and will not be restarted.
}

func newContainer(pod *corev1.Pod, spec *corev1.Container, init bool) *container {
	c := &container{spec: spec, init: init, policy: pod.Spec.RestartPolicy}
	c.script, c.scriptErr = scriptOf(pod, spec, init)
	switch {
	case c.isSidecar():
		c.policy = corev1.RestartPolicyAlways
	case init && c.policy == corev1.RestartPolicyAlways:
		c.policy = corev1.RestartPolicyOnFailure
	}
	c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Started: new(false)}
	if len(pod.Spec.InitContainers) > 0 {
		c.wait("PodInitializing", "")
	} else {
		c.wait("ContainerCreating", "")
	}
	return c
}

func (c *container) isSidecar() bool {
	return c.init && c.spec.RestartPolicy != nil && *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func (c *container) isRunning() bool { return c.status.State.Running != nil }

func (c *container) succeeded() bool { return c.done && c.outcome.ExitCode == 0 }

// advance takes the container as far as it can go at this moment.
func (c *container) advance(p *pass) {
	if c.done {
		return
	}
	if !c.isRunning() {
		if !c.backOff(p) || !c.pull(p) || !c.configure(p) {
			return
		}
		c.start(p)
	}
	c.run(p)
}

// backOff reports whether the container may start. As on a real node, the first restart is immediate.
func (c *container) backOff(p *pass) bool {
	if c.runs == 0 {
		return true
	}
	if !p.reached(c.exitedAt.Add(exitShown)) {
		return false
	}
	if c.status.State.Terminated != nil {
		c.status.LastTerminationState = c.status.State
	}
	if c.runs == 1 {
		return true
	}
	pause := min(firstBackOff<<min(c.runs-2, 10), maxBackOff)
	message := fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", pause, c.spec.Name, describe(p.pod))
	if c.wait("CrashLoopBackOff", message) {
		c.warn(p, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, describe(p.pod)))
	}
	return p.reached(c.exitedAt.Add(pause))
}

func (c *container) start(p *pass) {
	c.outcome = c.script.outcome(p.countStart(c.spec.Name))
	if c.runs > 0 {
		c.status.RestartCount++
	}
	c.runs++
	c.startedAt = p.now
	c.status.ContainerID = fmt.Sprintf("containerd://%s-%s-%d", p.pod.UID, c.spec.Name, c.runs)
	c.status.ImageID = c.spec.Image
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: timestamp(p.now)}}
	c.status.Started = new(true)
	c.note(p, "Created", "Container created")
	if c.outcome.Reason == reasonStartError {
		c.warn(p, "Failed", "Error: "+c.outcome.Message)
	} else {
		c.note(p, "Started", "Container started")
	}
}

func (c *container) run(p *pass) {
	held := c.script.hold && !p.released()
	ends := c.outcome.ExitCode != 0 || (c.policy != corev1.RestartPolicyAlways && !c.script.serve)
	if ends && !held && p.reached(c.startedAt.Add(c.script.run)) {
		if c.script.failure == unhealthy && c.outcome.ExitCode != 0 {
			c.warn(p, "Unhealthy", "Liveness probe failed: "+probeFailure)
			c.note(p, "Killing", fmt.Sprintf("Container %s failed liveness probe, will be restarted", c.spec.Name))
		}
		c.exit(p.now)
		c.done = c.policy == corev1.RestartPolicyNever || c.outcome.ExitCode == 0
		c.status.Ready = c.init && c.succeeded()
		return
	}

	failsProbe := c.script.unready && !p.released()
	if failsProbe {
		c.warn(p, "Unhealthy", "Readiness probe failed: "+probeFailure)
	}
	neverReady := c.init && !c.isSidecar()
	heldUnready := held && c.policy == corev1.RestartPolicyAlways
	c.status.Ready = p.reached(c.startedAt.Add(c.script.start)) && !failsProbe && !heldUnready && !neverReady
}

const probeFailure = "HTTP probe failed with statuscode: 503"

// stop ends the container for good, with the given code if it is running.
func (c *container) stop(now time.Time, code int32) {
	if c.isRunning() {
		c.outcome = exit(code)
		c.exit(now)
		c.done = true
	}
}

func (c *container) exit(now time.Time) {
	state := c.outcome
	state.StartedAt, state.FinishedAt, state.ContainerID = timestamp(c.startedAt), timestamp(now), c.status.ContainerID
	c.exitedAt = now
	c.status.State = corev1.ContainerState{Terminated: &state}
	c.status.Ready, c.status.Started = false, new(false)
}

// wait puts the container in a waiting state, and reports whether that is news.
func (c *container) wait(reason, message string) bool {
	waiting := corev1.ContainerStateWaiting{Reason: reason, Message: message}
	if was := c.status.State.Waiting; was != nil && *was == waiting {
		return false
	}
	c.status.State = corev1.ContainerState{Waiting: &waiting}
	return true
}

func (c *container) warn(p *pass, reason, message string) {
	p.emit(c.fieldPath(), corev1.EventTypeWarning, reason, message)
}

// note emits a Normal event, for scripted containers only: for a healthy
// fleet they would be most of the node's writes.
func (c *container) note(p *pass, reason, message string) {
	if c.script.given {
		p.emit(c.fieldPath(), corev1.EventTypeNormal, reason, message)
	}
}

func (c *container) fieldPath() string {
	if c.init {
		return "spec.initContainers{" + c.spec.Name + "}"
	}
	return "spec.containers{" + c.spec.Name + "}"
}

// timestamp keeps what the API stores, so that an unchanged status compares equal.
func timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
