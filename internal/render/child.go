package render

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
)

const (
	childVariable = "HEADWAY_RENDER_CHILD"
	// exitOutOfMemory differs from the codes that the Go runtime exits with.
	exitOutOfMemory = 75
	keptStderrBytes = 1024
)

// child is the parent's end of a render process.
type child struct {
	in         io.Writer
	out        io.Reader
	kill       context.CancelFunc
	retirement *time.Timer
	// capabilities are those that the process holds.
	capabilities *common.Capabilities

	// exited is closed when the fields below may be read.
	exited chan struct{}
	state  *os.ProcessState
	stderr prefixWriter
}

// startChild starts a process that lives no longer than ctx, with none of the parent's environment but its time zone.
func startChild(ctx context.Context, running *sync.WaitGroup) (*child, error) {
	if os.Getenv(childVariable) != "" {
		return nil, errors.New("this program did not call render.ServeIfChild")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancel(ctx)
	c := &child{kill: kill, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, self, "render-child") //nolint:gosec // The program's own binary.
	// The collector is off until the child serves, which takes a quarter off its start.
	cmd.Env = []string{childVariable + "=1", "GOMAXPROCS=2", "GOGC=off"}
	if zone, ok := os.LookupEnv("TZ"); ok {
		cmd.Env = append(cmd.Env, "TZ="+zone)
	}
	cmd.Stderr = &c.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("starting a render process: %w", err)
	}
	c.in, c.out = in, bufio.NewReader(out)
	running.Go(func() {
		_ = cmd.Wait() // A child only ever dies, and its state says how.
		c.state = cmd.ProcessState
		kill()
		close(c.exited)
	})
	return c, nil
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// exchange sends a job and answers its lookups. After an error the child is of no further use.
func (c *child) exchange(ctx context.Context, j job) (toParent, error) {
	if wanted := j.Request.Capabilities; wanted != nil && wanted != c.capabilities {
		j.Capabilities = &capabilities{Helm: wanted, ComparableVersion: wanted.KubeVersion.String()}
		c.capabilities = wanted
	}
	var lookupErr error
	for message := (toChild{Job: &j}); ; {
		if err := send(c.in, message); err != nil {
			return toParent{}, err
		}
		reply, err := receive[toParent](c.out)
		if err != nil || reply.Query == nil {
			if reply.Failure != nil {
				reply.Failure.lookup = lookupErr
			}
			return reply, err
		}
		message = toChild{Answer: &answer{}}
		if j.Request.Lookup == nil {
			continue
		}
		if message.Answer.JSON, lookupErr = j.Request.Lookup(ctx, *reply.Query); lookupErr != nil {
			if ctx.Err() != nil {
				return toParent{}, lookupErr
			}
			message.Answer.Error = lookupErr.Error()
		}
	}
}

func (m toParent) unpack() (*Result, error) {
	switch {
	case m.Failure != nil:
		return nil, m.Failure
	case m.Result == nil:
		return nil, errors.New(m.Transient)
	}
	return m.Result, nil
}

// causeOfDeath explains why the exchange with a child that has exited broke off.
func (c *child) causeOfDeath(limits Limits, err error) error {
	stderr := string(c.stderr)
	switch {
	case c.state.ExitCode() == exitOutOfMemory, strings.Contains(stderr, "out of memory"):
		return exceeded("rendering needed more memory than the limit of %s", byteSize(limits.MemoryBytes))
	case strings.Contains(stderr, "stack exceeds"):
		return exceeded("rendering recursed without end: a template or a value refers to itself")
	}
	firstLine, _, _ := strings.Cut(stderr, "\n")
	return fmt.Errorf("the render process ended (%s): %w", strings.TrimSpace(c.state.String()+" "+printable(firstLine)), err)
}

// exceeded reports a render that was stopped from outside, so that nothing is known of what it depended on.
func exceeded(format string, args ...any) *Error {
	err := failure(Limit, format, args...)
	err.DependsOnCluster, err.stopped = true, true
	return err
}

// prefixWriter keeps the start of what is written to it.
type prefixWriter []byte

func (w *prefixWriter) Write(data []byte) (int, error) {
	*w = append(*w, data[:min(len(data), keptStderrBytes-len(*w))]...)
	return len(data), nil
}
