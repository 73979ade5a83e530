package node

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Registry is the registry whose image paths are scripts.
	Registry = "sim.test"
	// ScriptAnnotation gives a script to a Pod's regular containers. With
	// ".<container>" appended, it gives one to that container alone.
	ScriptAnnotation = "sim.headwaycd.io/script"
	// ForwardAnnotation holds the loopback port that stands in for the Pod's server.
	ForwardAnnotation = "sim.headwaycd.io/forward-port"
)

// script is how one container behaves. The zero value is a healthy container.
type script struct {
	given bool

	absent, private, throttled, root bool
	hold, unready, serve             bool
	pull, start, run, stop           time.Duration

	failure  string // The word that says how a run fails: crash, oom, noexec or unhealthy.
	failures int    // How many runs fail; 0 for all.
	exitCode int32
}

func scriptOf(pod *corev1.Pod, c *corev1.Container, init bool) (script, error) {
	var words []string
	if path, ok := strings.CutPrefix(c.Image, Registry+"/"); ok {
		path, _, _ = strings.Cut(path, "@")
		path, _, _ = strings.Cut(path, ":")
		words = strings.Split(path, "/")
	}
	if !init {
		words = append(words, strings.Fields(pod.Annotations[ScriptAnnotation])...)
	}
	words = append(words, strings.Fields(pod.Annotations[ScriptAnnotation+"."+c.Name])...)

	s := script{given: len(words) > 0}
	for _, word := range words {
		if err := s.read(word); err != nil {
			return script{}, fmt.Errorf("simulated node: script word %q: %w", word, err)
		}
	}
	return s, nil
}

func (s *script) read(word string) (err error) {
	flags := map[string]*bool{
		"ok": &s.given, "absent": &s.absent, "private": &s.private, "throttled": &s.throttled,
		"root": &s.root, "hold": &s.hold, "unready": &s.unready, "serve": &s.serve,
	}
	durations := map[string]*time.Duration{"pull": &s.pull, "start": &s.start, "run": &s.run, "stop": &s.stop}
	name, argument, hasArgument := strings.Cut(word, "-")
	switch {
	case flags[word] != nil:
		*flags[word] = true
	case durations[name] != nil:
		*durations[name], err = time.ParseDuration(argument)
	case name == "exit":
		var code uint64
		code, err = strconv.ParseUint(argument, 10, 8)
		s.exitCode = int32(code)
	case name == crash, name == oom, name == noexec, name == unhealthy:
		s.failure = name
		if hasArgument {
			s.failures, err = strconv.Atoi(argument)
		}
	default:
		err = strconv.ErrSyntax
	}
	return err
}

const (
	crash     = "crash"
	oom       = "oom"
	noexec    = "noexec"
	unhealthy = "unhealthy"
)

// outcome says how a run ends, given how many came before it.
func (s *script) outcome(earlierRuns int) corev1.ContainerStateTerminated {
	switch {
	case s.failures > 0 && earlierRuns >= s.failures, s.failure == "" && s.exitCode == 0:
		return exit(0)
	case s.failure == oom:
		return corev1.ContainerStateTerminated{ExitCode: exitKilled, Reason: "OOMKilled"}
	case s.failure == noexec:
		return corev1.ContainerStateTerminated{ExitCode: exitNotStarted, Reason: reasonStartError, Message: startErrorMessage}
	case s.failure == unhealthy:
		return exit(exitKilled)
	default:
		return exit(max(s.exitCode, 1))
	}
}

const (
	exitNotStarted = 128
	exitKilled     = 137
	exitTerminated = 143

	reasonStartError  = "StartError"
	startErrorMessage = "failed to create containerd task: failed to create shim task: OCI runtime create failed: " +
		`runc create failed: unable to start container process: exec: "app": executable file not found in $PATH: unknown`
)

func exit(code int32) corev1.ContainerStateTerminated {
	if code == 0 {
		return corev1.ContainerStateTerminated{Reason: "Completed"}
	}
	return corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error"}
}
