package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// crashMemory is how long a container has to run before its restarts are taken to be over.
	crashMemory = 2 * time.Minute
	// leastProbeBudget keeps a tight probe from making every start look blocked.
	leastProbeBudget = 15 * time.Second
)

var (
	missingKey  = pattern(`couldn't find key (\S+) in (Secret|ConfigMap) [^/ ]+/(\S+)`)
	podMention  = pattern(` \(pod: .*\)$`)
	backOffLead = pattern(`^Back-off pulling image "[^"]*"(?:: \w+: )?|^Failed to pull image "[^"]*": `)
)

// run is one container of a Pod.
type run struct {
	containerStatus
	spec container
	pod  *object
	init bool
}

func (r *run) cause(code Code, verdict Verdict, format string, args ...any) *Cause {
	return because(code, verdict, fmt.Sprintf("container %q ", r.Name)+fmt.Sprintf(format, args...))
}

// containers returns the gravest fault among a Pod's containers, init containers first.
func (s *scene) containers(pod *object) *Cause {
	var gravest *Cause
	for i, c := range slices.Concat(pod.status.InitContainers, pod.status.Containers) {
		if c.Ready {
			continue
		}
		r := &run{containerStatus: c, spec: pod.podSpec().container(c.Name), pod: pod, init: i < len(pod.status.InitContainers)}
		cause := cmp.Or(s.waiting(r), s.crashing(r))
		if cause == nil {
			cause = s.probing(r)
		}
		if cause.graver(gravest) {
			gravest = cause
			s.examine(pod, &c)
		}
	}
	return gravest
}

func (s *scene) waiting(r *run) *Cause {
	if r.State.Waiting == nil {
		return nil
	}
	switch message := r.State.Waiting.Message; r.State.Waiting.Reason {
	case "", "ContainerCreating", "PodInitializing", "CrashLoopBackOff":
		return nil
	case "InvalidImageName":
		return s.invalidImage(r)
	case "ErrImageNeverPull":
		return r.cause(CodeImageNotFound, Blocked, "needs image %q, which is not on the node and may not be pulled", r.spec.Image)
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "SignatureValidationFailed", "ImageInspectError":
		return s.withPullSecret(r, pullFailure(r, s.pullError(r)))
	case "CreateContainerConfigError":
		return s.misconfigured(r, message)
	case "CreateContainerError", "RunContainerError":
		return cannotStart(r, message)
	default:
		return r.cause(CodeContainerCannotStart, Blocked, "is waiting: %s", joined(r.State.Waiting.Reason, message))
	}
}

// invalidImage is terminal only if the reference is the template's. A webhook may have rewritten the Pod's.
func (s *scene) invalidImage(r *run) *Cause {
	verdict := Blocked
	if !s.of(podKind) && s.last.podSpec().container(r.Name).Image == r.spec.Image {
		verdict = Terminal
	}
	cause := r.cause(CodeImageNameInvalid, verdict, "has the invalid image reference %q", r.spec.Image)
	cause.Image = r.spec.Image
	return cause
}

// pullError returns the registry's answer, which older kubelets leave out while they back off.
func (s *scene) pullError(r *run) string {
	text := cmp.Or(backOffLead().ReplaceAllString(r.State.Waiting.Message, ""), s.pullErrors[r.spec.Image])
	if text == "" {
		events := s.events(r.pod)
		lead := fmt.Sprintf("Failed to pull image %q: ", r.spec.Image)
		if i := slices.IndexFunc(events, func(event *object) bool { return strings.HasPrefix(event.Message, lead) }); i >= 0 {
			text = strings.TrimPrefix(events[i].Message, lead)
		}
	}
	if s.pullErrors == nil {
		s.pullErrors = map[string]string{}
	}
	s.pullErrors[r.spec.Image] = text
	return text
}

func pullFailure(r *run, text string) *Cause {
	code, reason := CodeImagePullFailed, text
	switch answer := strings.ToLower(strings.ReplaceAll(text, r.spec.Image, "")); {
	case containsAny(answer, "too many requests", "toomanyrequests", "qps exceeded"):
		code, reason = CodeRegistryUnavailable, "the pull is throttled"
	case containsAny(answer, "unauthorized", "403 forbidden", "access denied", "denied:", "authorization failed", "authentication required", "no basic auth"):
		code, reason = CodeImagePullDenied, "the registry denies access, or has no such repository"
	case containsAny(answer, "no such host", "i/o timeout", "connection refused", "handshake timeout", "service unavailable", "bad gateway", "registry is unavailable"):
		code, reason = CodeRegistryUnavailable, "the registry cannot be reached"
	case strings.Contains(answer, "no match for platform"):
		code, reason = CodeImageNotFound, "it is not built for the node's platform"
	case containsAny(answer, "not found", "manifest unknown", "name unknown"):
		code, reason = CodeImageNotFound, "not found"
	}
	return r.cause(code, Blocked, "cannot pull image %s", joined(strconv.Quote(r.spec.Image), reason))
}

// withPullSecret blames a missing pull Secret only once a pull is denied: a public image does without it.
func (s *scene) withPullSecret(r *run, cause *Cause) *Cause {
	if cause.Code != CodeImagePullDenied {
		return cause
	}
	for _, name := range r.pod.podSpec().PullSecrets {
		ref := secretKind.named(s.Namespace, name.Name)
		if ref.Name == "" {
			continue
		}
		if o, known := s.find(ref); known && o == nil {
			return s.missing(ref)
		}
	}
	return cause
}

func (s *scene) misconfigured(r *run, message string) *Cause {
	if ref, found := missingIn(message, s.Namespace); found {
		return s.needs(ref)
	}
	if match := missingKey().FindStringSubmatch(message); match != nil {
		return because(CodeKeyMissing, Blocked, fmt.Sprintf("it has no key %q", match[1]), Ref{Version: "v1", Kind: match[2]}.named(s.Namespace, match[3]))
	}
	switch message = podMention().ReplaceAllString(message, ""); {
	case containsAny(message, "will run as root", "non-numeric user", "breaks non-root policy"):
		return r.cause(CodeRunAsRoot, Blocked, "may not start: %s", message)
	case containsAny(message, "failed to sync secret cache", "failed to sync configmap cache"):
		return r.cause(CodePodStarting, Progressing, "is being configured")
	}
	return r.cause(CodeContainerConfigInvalid, Blocked, "cannot be configured: %s", message)
}

// cannotStart repeats none of the runtime's text, which can quote the command and the environment with the values
// of Secrets filled in.
func cannotStart(r *run, message string) *Cause {
	for _, fault := range []string{"executable file not found", "exec format error", "no such file or directory", "permission denied", "no command specified", "read-only file system", "not a directory"} {
		if strings.Contains(message, fault) {
			return r.cause(CodeContainerCannotStart, Blocked, "cannot be started: %s", fault)
		}
	}
	return r.cause(CodeContainerCannotStart, Blocked, "cannot be started; the Pod's status has the runtime's message")
}

// crashing gives the same answer through the whole cycle of running, exiting and backing off.
func (s *scene) crashing(r *run) *Cause {
	exit := cmp.Or(r.State.Terminated, r.Last.Terminated)
	backingOff := r.State.Waiting != nil && r.State.Waiting.Reason == "CrashLoopBackOff"
	restarts := r.spec.RestartPolicy == "Always" || (!r.init && r.pod.podSpec().RestartPolicy == "Always")
	switch {
	case exit == nil && backingOff:
		return r.cause(CodeCrashLoop, Blocked, "keeps exiting")
	case exit == nil, exit.ExitCode == 0 && !restarts:
		return nil
	case r.State.Running != nil && (r.Restarts < 2 || s.past(r.State.Running.StartedAt.Add(crashMemory))):
		return nil
	case exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun":
		return cannotStart(r, exit.Message)
	case r.Restarts == 0 && !backingOff:
		return r.cause(CodePodStarting, Progressing, "exited with %s", exitText(exit))
	case exit.Reason == "OOMKilled":
		return r.cause(CodeOutOfMemory, Blocked, "keeps being killed for lack of memory")
	}
	if probe := s.killingProbe(r, exit); probe != "" {
		return r.cause(CodeProbeFailing, Blocked, "keeps being restarted, as it fails its %s probe", probe)
	}
	return r.cause(CodeCrashLoop, Blocked, "keeps exiting with %s", exitText(exit))
}

func exitText(exit *stateDetail) string {
	if exit.Reason == "OOMKilled" {
		return fmt.Sprintf("code %d (out of memory)", exit.ExitCode)
	}
	return fmt.Sprintf("code %d", exit.ExitCode)
}

// killedBySignal reports an end by SIGKILL or SIGTERM.
func killedBySignal(exit *stateDetail) bool {
	return exit.ExitCode == 128+9 || exit.ExitCode == 128+15
}

// killingProbe tells a kill by the kubelet from a crash, which look alike in the status.
func (s *scene) killingProbe(r *run, exit *stateDetail) string {
	if (r.spec.Liveness == nil && r.spec.Startup == nil) || (exit.ExitCode != 0 && !killedBySignal(exit)) {
		return ""
	}
	for _, event := range s.events(r.pod) {
		for _, probe := range []string{"liveness", "startup"} {
			if event.Reason == "Killing" && strings.HasPrefix(event.Message, fmt.Sprintf("Container %s failed %s probe", r.Name, probe)) {
				return probe
			}
		}
	}
	return ""
}

// probing does not quote a probe's output, which is the application's own.
func (s *scene) probing(r *run) *Cause {
	name, budget := "readiness", r.spec.Startup.budget()+r.spec.Readiness.budget()
	if r.spec.Startup != nil && !r.Started {
		name = "startup"
	}
	switch {
	case r.State.Running == nil, budget == 0 && (r.init || r.pod.podSpec().RestartPolicy != "Always"):
		return nil
	case budget == 0:
		return r.cause(CodePodStarting, Progressing, "is running, but is not ready yet")
	case s.past(r.State.Running.StartedAt.Add(max(budget, leastProbeBudget))):
		return r.cause(CodeProbeFailing, Blocked, "fails its %s probe", name)
	}
	return r.cause(CodePodStarting, Progressing, "has not passed its %s probe yet", name)
}

// budget is the time for which the probe's own settings accept failure.
func (p *probe) budget() time.Duration {
	if p == nil {
		return 0
	}
	return time.Duration(p.InitialDelay+min(p.Period*max(p.FailureThreshold, p.SuccessThreshold), 1<<30)) * time.Second
}
