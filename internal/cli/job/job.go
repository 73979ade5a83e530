// Package job runs one Helm operation to its end with no controller, as a pipeline does: it gets
// hold of the release, drives the rollout steps, and keeps a heartbeat in the checkpoint meanwhile.
package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

// FieldManager is helm's own, so that the two can take turns on a release.
const FieldManager = "helm"

const recordCacheBytes = 64 << 20

// ErrNotFound means that a release has no record.
var ErrNotFound = errors.New("not found")

// LockedError means that someone else is at work on the release, which was left alone.
type LockedError struct{ Reason string }

func (e *LockedError) Error() string { return e.Reason }

// Job is one process's hold on one release. An operation that fails returns a *record.Failure.
// When a call's context ends, its operation fails as it would at its timeout.
type Job struct {
	release *rollout.Release
	view    *screen.Live
	wake    chan struct{}
	// Renderer is closed by Close.
	Renderer *render.Pool
}

// New returns a job that shows its progress in view. It makes no request.
func New(client *cluster.Client, namespace, name string, view *screen.Live) *Job {
	j := &Job{view: view, wake: make(chan struct{}, 1), Renderer: render.NewPool(render.Limits{})}
	host, _ := os.Hostname()
	engine := &rollout.Engine{Renderer: j.Renderer, Records: record.NewCache(recordCacheBytes)}
	target := rollout.Target{
		Client: client, Name: name, Namespace: namespace, StorageNamespace: namespace,
		Holder: fmt.Sprintf("headway/%s/%d/%s", host, os.Getpid(), rand.Text()[:6]), Heartbeat: true,
	}
	// Watches outlive an interrupt, so that it can name the cause.
	j.release = engine.Open(context.Background(), target, func() {
		select {
		case j.wake <- struct{}{}:
		default:
		}
	})
	return j
}

// Close ends the job's watches and child processes.
func (j *Job) Close() {
	j.release.StopWatching()
	j.Renderer.Close()
}

// Read reads the release's history. It comes before any operation.
func (j *Job) Read(ctx context.Context) error { return j.release.Refresh(ctx) }

// Discover reads what the cluster serves, so that a render need not wait for that.
func (j *Job) Discover(ctx context.Context) error {
	_, err := j.release.Client.Discovery.Capabilities(ctx)
	return err
}

func (j *Job) String() string { return j.release.Namespace + "/" + j.release.Name }

func (j *Job) notFound() error { return fmt.Errorf("release %s was %w", j, ErrNotFound) }

// sleep returns when a watch has news, at a time, or when ctx ends; and after a second at most, for the view's clock.
func (j *Job) sleep(ctx context.Context, until time.Time) {
	pause := time.Second
	if !until.IsZero() {
		pause = min(pause, time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-j.wake:
	case <-time.After(pause):
	}
}
