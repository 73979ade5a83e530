package render

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/utils/lru"
)

var (
	errClosed  = errors.New("the render pool is closed")
	errTimeout = errors.New("the render ran out of time")
)

// rememberedRunaways bounds the jobs that are known to belong in the slow lanes.
const rememberedRunaways = 4096

// Pool renders charts in child processes, which it starts when needed and retires when idle.
// It is safe for concurrent use.
type Pool struct {
	limits   Limits
	lanes    *lanes
	runaways *lru.Cache

	closed   context.Context // The pool's lifetime, which ends its children.
	close    context.CancelFunc
	children sync.WaitGroup

	mu   sync.Mutex
	idle []*child
}

// NewPool returns a pool with no children yet. The program must have called ServeIfChild.
func NewPool(limits Limits) *Pool {
	limits = limits.withDefaults()
	p := &Pool{limits: limits, lanes: newLanes(limits), runaways: lru.New(rememberedRunaways)}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

// Close ends the children, and fails the renders that are under way.
func (p *Pool) Close() {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.children.Wait()
}

// Warm starts a child ahead of its first job. That job reports any fault.
func (p *Pool) Warm() {
	if c, err := p.take(); err == nil {
		p.keep(c)
	}
}

// Metadata returns a chart's Chart.yaml.
func (p *Pool) Metadata(ctx context.Context, chart Chart) (*chartv2.Metadata, error) {
	result, err := p.do(ctx, job{MetadataOnly: true, Request: Request{Chart: chart}})
	if err != nil {
		return nil, err
	}
	return result.Metadata, nil
}

// Render returns the release that Helm, or with origin labels Flux, would make of the request.
func (p *Pool) Render(ctx context.Context, request Request) (*Result, error) {
	if err := checkValues(request.Values); err != nil {
		return nil, err
	}
	if request.Capabilities == nil {
		request.Capabilities = common.DefaultCapabilities
	}
	result, err := p.do(ctx, job{Request: request, Values: request.Values})
	if err != nil {
		return nil, err
	}
	if request.Reuse == nil {
		result.Config = request.Values
	}
	return result, nil
}

func (p *Pool) do(ctx context.Context, j job) (*Result, error) {
	j.Limits = p.limits
	key := j.identity()
	_, slow := p.runaways.Get(key)
	run := p.lanes.run
	if slow {
		run = p.lanes.runSlow
	}
	var result *Result
	err := run(ctx, func(ctx context.Context) (err error) {
		result, err = p.attempt(ctx, j)
		return err
	})
	if failed, ok := errors.AsType[*Error](err); errors.Is(err, ErrBusy) || (ok && failed.stopped) {
		p.runaways.Add(key, nil)
	} else if slow && ctx.Err() == nil {
		p.runaways.Remove(key)
	}
	return result, err
}

// identity tells whether a job repeats one that ran away. Corrected values make it a new one.
func (j *job) identity() [sha256.Size]byte {
	data, _ := json.Marshal([]any{j.Request.Namespace, j.Request.Name, j.Request.Chart, j.Values}) // At worst, jobs share a key.
	return sha256.Sum256(data)
}

// attempt runs the job in one child, which it ends if ctx does.
func (p *Pool) attempt(ctx context.Context, j job) (*Result, error) {
	c, err := p.take()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.limits.Time, errTimeout)
	defer cancel()
	defer context.AfterFunc(p.closed, cancel)()
	spare := context.AfterFunc(ctx, c.kill)
	outcome, err := c.exchange(ctx, j)
	if spared := spare(); spared && err == nil {
		p.keep(c)
	} else {
		c.kill()
		<-c.exited
	}
	switch {
	case err == nil:
		return outcome.unpack()
	case p.closed.Err() != nil:
		return nil, errClosed
	case errors.Is(context.Cause(ctx), errTimeout):
		return nil, exceeded("rendering took longer than the limit of %s", p.limits.Time)
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, c.causeOfDeath(p.limits, err)
}

// take returns the child that was used last, so that its cache stays warm and the others can retire.
func (p *Pool) take() (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil {
		return nil, errClosed
	}
	p.idle = slices.DeleteFunc(p.idle, (*child).hasExited)
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if c.retirement.Stop() {
			return c, nil
		}
	}
	return startChild(p.closed, &p.children)
}

func (p *Pool) keep(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.retirement = time.AfterFunc(p.limits.Idle, c.kill)
	p.idle = append(p.idle, c)
}
