// Package process runs the servers that tests, benchmarks and the demo need,
// as children that log to a file and do not outlive their parent.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	stopGrace    = 20 * time.Second
	pollInterval = 25 * time.Millisecond
	tailLines    = 40
)

// Spec says how to start a program.
type Spec struct {
	Path string
	Args []string
	// Env is the child's whole environment: nothing is inherited, so that no
	// proxy setting or credential of the machine reaches it.
	Env []string
	// LogPath receives both output streams, after what it already holds.
	LogPath string
}

// Process is a started program.
type Process struct {
	spec   Spec
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the program in a process group of its own.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...) //nolint:noctx // It runs until Stop or Kill, not until a context ends.
	cmd.Env = append([]string{}, spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = childAttributes()

	p := &Process{spec: spec, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends,
		// so that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Await polls ready until it returns nil. It fails, quoting the log, if the
// process or the context ends first.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	name := filepath.Base(p.spec.Path)
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended with %s:\n%s", name, p.cmd.ProcessState, p.Tail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w:\n%s", name, err, p.Tail())
		case <-time.After(pollInterval):
		}
	}
}

// Stop asks the process to end, and kills it if it does not.
func (p *Process) Stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Fails only if it has ended.
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
		p.Kill()
	}
}

// Kill ends the process and its children at once, as the loss of a container does.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // Fails only if it has ended.
		<-p.exited
	}
}

// Log returns all output so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.spec.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Tail returns the last lines of the log.
func (p *Process) Tail() string {
	lines := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "")
}

// LogPath returns the file that holds the output.
func (p *Process) LogPath() string { return p.spec.LogPath }
