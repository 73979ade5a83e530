package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

const (
	// linger lets the writes that follow an outcome, such as events, be counted with it.
	linger = 500 * time.Millisecond
	// quiet is how long a contender must write nothing to count as settled.
	quiet = 3 * time.Second
	// newCRDAge outlasts the time after a CRD is established in which the API server delays each create of its kind, by 2 s.
	newCRDAge = 5 * time.Second
)

var errLimit = errors.New("not done within the limit")

// trial is one scenario run for one contender. After its first error every
// step does nothing, so a scenario reads as a plain list of steps.
type trial struct {
	ctx       context.Context
	opts      options
	scenario  string
	contender string
	size      int

	cluster     *cluster.Cluster
	proxy       *proxy.Proxy
	repo        *rig.Repository
	releases    *releases
	controllers []*rig.Controller
	floor       *floorWriter
	meter       meter
	dir         string

	rows []row
	err  error
}

func runTrial(ctx context.Context, s scenario, c contender, opts options) ([]row, error) {
	fmt.Fprintf(os.Stderr, "%s, %s\n", s.name, c.name)
	local, err := cluster.Start(ctx, cluster.Options{CRDs: deploy.CRDs()})
	if err != nil {
		return nil, err
	}
	defer local.Stop()
	started := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	t := &trial{ctx: ctx, opts: opts, scenario: s.name, contender: c.name, size: cmp.Or(opts.size, s.size), cluster: local, repo: rig.NewRepository()}
	defer t.close()
	if err := t.start(c); err != nil {
		return nil, err
	}
	t.pause(newCRDAge - time.Since(started))
	s.run(t)
	if t.err != nil && opts.verbose {
		for _, controller := range t.controllers {
			fmt.Fprintln(os.Stderr, controller.Tail())
		}
	}
	return t.rows, t.err
}

func (t *trial) start(c contender) (err error) {
	if t.dir, err = os.MkdirTemp("", "headway-bench-"); err != nil {
		return err
	}
	if t.proxy, err = t.cluster.StartProxy(t.ctx); err != nil {
		return err
	}
	if t.releases, err = watchReleases(t.ctx, t.cluster.Config()); err != nil {
		return err
	}
	if err := t.publishCharts(); err != nil {
		return err
	}
	if c.name == floor {
		if t.floor, err = newFloorWriter(t); err != nil {
			return err
		}
	}
	programs, err := c.programs(t.opts)
	if err != nil {
		return err
	}
	for _, program := range programs {
		controller, err := rig.StartProgram(t.ctx, t.proxy.KubeconfigPath(), program)
		if err != nil {
			return err
		}
		t.controllers = append(t.controllers, controller)
		t.meter.follow(controller.PID())
	}
	return nil
}

func (t *trial) close() {
	for _, controller := range t.controllers {
		controller.Close()
	}
	t.repo.Close()
	_ = os.RemoveAll(t.dir)
}

// do runs a step, unless an earlier one failed.
func (t *trial) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

// measure adds a row for what steps do to n releases. A target is the time that Headway must keep to; 0 is none.
func (t *trial) measure(label string, n int, target time.Duration, steps func()) {
	if t.err != nil {
		return
	}
	t.proxy.Reset()
	finish := t.meter.start()
	began := time.Now()
	steps()
	r := row{scenario: t.scenario, label: label, contender: t.contender, releases: n, took: time.Since(began), target: target}
	t.pause(linger)
	r.usage = finish()
	log := t.proxy.Snapshot()
	r.traffic, r.err = log.Total(), t.err
	t.rows = append(t.rows, r)

	fmt.Fprintf(os.Stderr, "  %s: %s\n", label, r.time())
	if t.opts.verbose {
		fmt.Fprint(os.Stderr, log)
	}
}

// remark adds to the last row.
func (t *trial) remark(describe func(last row) string) {
	if t.err == nil {
		last := &t.rows[len(t.rows)-1]
		last.remark = describe(*last)
	}
}

// measureRest adds a row for a time in which nothing is asked of the contender.
func (t *trial) measureRest(label string, n int) {
	t.measure(label, n, 0, func() { t.pause(t.opts.idle) })
	t.remark(func(r row) string {
		return fmt.Sprintf("%.1f%% of a core, %d requests", 100*r.usage.cpu.Seconds()/(r.took+linger).Seconds(), r.traffic.Requests)
	})
}

func (t *trial) pause(d time.Duration) {
	t.do(func() error {
		select {
		case <-time.After(d):
		case <-t.ctx.Done():
		}
		return t.ctx.Err()
	})
}

// poll waits until pending, which says what is still awaited, returns "".
func (t *trial) poll(interval time.Duration, pending func() string) {
	t.do(func() error {
		var last string
		err := wait.PollUntilContextTimeout(t.ctx, interval, t.opts.limit, true, func(context.Context) (bool, error) {
			last = pending()
			return last == "", nil
		})
		if err != nil {
			return cmp.Or(t.ctx.Err(), fmt.Errorf("%w: %s", errLimit, last))
		}
		return nil
	})
}

// settle waits until the contender has stopped writing.
func (t *trial) settle() {
	t.poll(quiet, func() string {
		writes := t.proxy.Snapshot().Writes()
		if len(writes) > 0 && time.Since(writes[len(writes)-1].Time) < quiet {
			return "still writing"
		}
		return ""
	})
}

func (t *trial) create(namespace, manifests string) {
	t.do(func() error { return t.cluster.Apply(t.ctx, namespace, []byte(manifests)) })
}

func (t *trial) killControllers() {
	for _, controller := range t.controllers {
		controller.Kill()
	}
	t.meter.forget()
}

func (t *trial) restartControllers() {
	for _, controller := range t.controllers {
		t.do(func() error { return controller.Restart(t.ctx) })
		t.meter.follow(controller.PID())
	}
}
