package release

import (
	"context"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
)

// maxActions bounds one pass. The longest real sequence is about half of it.
const maxActions = 16

// pass is one turn of one release.
type pass struct {
	*controller
	m *memory
	// hr is edited as the pass goes. stored is its status as the API server has it.
	hr     *helmv2.HelmRelease
	stored helmv2.HelmReleaseStatus
	// events are sent once the status that they belong to has been written.
	events []notice

	requests requests
	// recheck means that what is not watched is due to be read again.
	recheck bool
	inputs  inputs
	// client is the release's identity, once the pass has needed it.
	client *cluster.Client
	// released means that this pass has finished an install or an upgrade.
	released bool
	// gone means that the finalizer has been removed.
	gone bool
	// due is when the next pass is needed, if nothing wakes the release before.
	due time.Time
}

// Reconcile makes one pass.
func (c *controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	began, m := time.Now(), c.memoryOf(request.NamespacedName)
	hr, err := c.current(ctx, request, m)
	if apierrors.IsNotFound(err) {
		c.forget(request.NamespacedName, m)
		if c.peek(request.NamespacedName) != nil {
			c.memoryOf(request.NamespacedName).conflicted = true // What the cache still holds must not be installed again.
		}
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if m.uid != hr.UID {
		c.forget(request.NamespacedName, m)
		m = c.memoryOf(request.NamespacedName)
		m.uid = hr.UID
	}
	p := c.newPass(hr, m)
	p.sendUnconfirmed(ctx)
	err = p.conclude(ctx, p.run(ctx))
	if m.release != nil {
		m.release.Rest()
	}
	m.standing.moveTo(StandingOf(hr))
	passDuration.WithLabelValues(helmv2.HelmReleaseKind, hr.Name, hr.Namespace).Observe(time.Since(began).Seconds())
	switch {
	case errors.Is(err, errConflict):
		m.conflicted = true
		c.queue.AddRateLimited(request)
	case err != nil && ctx.Err() == nil:
		return reconcile.Result{}, errors.New(p.redact(err.Error()))
	case !p.due.IsZero():
		return reconcile.Result{RequeueAfter: max(time.Until(p.due), time.Millisecond)}, nil
	}
	return reconcile.Result{}, nil
}

func (c *controller) newPass(hr *helmv2.HelmRelease, m *memory) *pass {
	if c.RetryOnFailure {
		defaultStrategies(hr) // The spec is never written back.
	}
	return &pass{controller: c, m: m, hr: hr, stored: *hr.Status.DeepCopy()}
}

// current returns a release that is at least as new as this controller's last write to it.
func (c *controller) current(ctx context.Context, request reconcile.Request, m *memory) (*helmv2.HelmRelease, error) {
	hr := &helmv2.HelmRelease{}
	if err := c.cache.Get(ctx, request.NamespacedName, hr); err != nil {
		return nil, err
	}
	if m.conflicted {
		hr = &helmv2.HelmRelease{}
		if err := c.live.Get(ctx, request.NamespacedName, hr); err != nil {
			return nil, err
		}
		m.conflicted, m.written = false, hr.DeepCopy()
		return hr, nil
	}
	if m.written != nil && older(hr, m.written) {
		return m.written.DeepCopy(), nil
	}
	m.written = nil
	return hr, nil
}

func older(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0
}

func (p *pass) run(ctx context.Context) error {
	switch {
	case !p.hr.DeletionTimestamp.IsZero():
		return p.finalize(ctx)
	case p.hr.Spec.Suspend:
		p.m.rest()
		// As in Flux. Otherwise a Ready release would read as in progress to its dependants and to kstatus.
		p.hr.Status.ObservedGeneration = p.hr.Generation
		if plan.InFlight(p.hr) {
			p.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.SuspendedReason,
				"Suspended in the middle of a Helm action, which goes on when the release is resumed")
		}
		return nil
	}
	if err := p.setFinalizer(ctx, true); err != nil {
		return err
	}
	p.readRequests()
	defer p.echoRequests()
	if refusal := p.checkSpec(); refusal != nil {
		p.m.rest()
		p.requests.force, p.requests.reset = false, false
		p.reportHold(refusal)
		return nil
	}
	if err := p.resolveInputs(ctx); err != nil {
		return err
	}
	return p.converge(ctx)
}

// converge acts until the release has something to wait for.
func (p *pass) converge(ctx context.Context) error {
	for actions := range maxActions {
		done, err := p.actOnce(ctx, actions == 0)
		if errors.Is(err, record.ErrStale) {
			p.m.historyKnown = false
		} else if done || err != nil {
			return err
		}
	}
	return errors.New("the release's records keep changing under another writer")
}

func (p *pass) actOnce(ctx context.Context, first bool) (done bool, err error) {
	decision, seen, err := p.decide(ctx, first)
	if err != nil {
		return false, err
	}
	log.FromContext(ctx).V(1).Info("decided", "action", decision.Action)
	if err := p.secureOutcome(ctx, decision.Action); err != nil {
		return false, err
	}
	return p.act(ctx, decision, seen)
}

// decide observes the release, and chooses its next action.
func (p *pass) decide(ctx context.Context, first bool) (plan.Decision, *observation, error) {
	if err := p.openRelease(ctx, first); err != nil {
		return plan.Decision{}, nil, err
	}
	if err := p.learnStored(ctx); err != nil {
		return plan.Decision{}, nil, err
	}
	if err := p.absorb(ctx); err != nil {
		return plan.Decision{}, nil, err
	}
	p.noteInputs()
	seen, err := p.observe(ctx)
	if err != nil {
		return plan.Decision{}, nil, err
	}
	decision := plan.Decide(p.hr, seen.Observation)
	if decision.Action == plan.Rollback {
		err = p.checkRollbackTarget(ctx, seen)
		decision = plan.Decide(p.hr, seen.Observation)
	}
	return decision, seen, err
}

// conclude writes what the pass has found, also if it ended in trouble.
func (p *pass) conclude(ctx context.Context, err error) error {
	p.m.unsure = p.m.unsure || err != nil
	switch {
	case errors.Is(err, errConflict), ctx.Err() != nil:
		return err
	case p.m.conflicted:
		return err // It is the HelmRelease that cannot be written.
	case errors.Is(err, render.ErrBusy):
		// Other releases' templates have run away, and are about to be stopped.
		p.dueAt(time.Now().Add(time.Second))
		return nil
	case err != nil:
		p.reportTrouble(err)
	default:
		p.m.troubleSince = time.Time{}
	}
	return errors.Join(err, p.flush(ctx))
}

// dueAt asks for another pass at a time, unless one is due sooner.
func (p *pass) dueAt(at time.Time) {
	if !at.IsZero() && (p.due.IsZero() || at.Before(p.due)) {
		p.due = at
	}
}
