package release

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

// checkDependencies returns a hold for the first dependency that is not ready.
func (p *pass) checkDependencies(ctx context.Context) (*hold, error) {
	fleet := func(name types.NamespacedName) *helmv2.HelmRelease { return p.find(ctx, name) }
	for i, name := range plan.Dependencies(p.hr) {
		dependency := fleet(name)
		ready := plan.Ready(dependency)
		if expr := p.m.readyExprs[i]; expr != nil && dependency != nil {
			if !p.mayRead(ctx, name) {
				dependency = outline(dependency)
			}
			satisfied, err := evaluateReadyExpr(ctx, expr, p.hr, dependency)
			if err != nil || !satisfied && ready {
				return unsatisfied(name, err), ctx.Err()
			}
			ready = satisfied && (ready || !p.AdditiveReadyExpr)
		}
		if !ready {
			return p.explainDependency(ctx, name, fleet), ctx.Err()
		}
	}
	return nil, nil
}

func unsatisfied(name types.NamespacedName, err error) *hold {
	message := fmt.Sprintf("dependency '%s' is not ready according to its readyExpr", name)
	if err != nil {
		message += ": " + err.Error()
	}
	return &hold{reason: helmv2.DependencyNotReadyReason, code: readiness.CodeDependencyNotReady, message: message}
}

// find returns a release, or nil. One that is outside this controller's scope is read, and polled.
func (p *pass) find(ctx context.Context, name types.NamespacedName) *helmv2.HelmRelease {
	if hr := p.peek(name); hr != nil || !p.Scope.partial() {
		return hr
	}
	p.dueAt(time.Now().Add(p.DependencyPoll))
	var hr helmv2.HelmRelease
	if p.live.Get(ctx, name, &hr) != nil {
		return nil
	}
	return &hr
}

// explainDependency names the release at the root of a wait and its cause, as far as this release's identity may read.
func (p *pass) explainDependency(ctx context.Context, first types.NamespacedName, fleet plan.Fleet) *hold {
	held := &hold{reason: helmv2.DependencyNotReadyReason, message: fmt.Sprintf("dependency '%s' is not ready", first)}
	chain, cycle := plan.BlockingChain(p.name(), first, fleet)
	if hidden := slices.IndexFunc(chain, func(name types.NamespacedName) bool { return !p.mayRead(ctx, name) }); hidden >= 0 {
		held.code = readiness.CodeDependencyNotReady
		held.message += path(chain[:hidden+1]) + ", which this release's identity may not read"
		return held
	}
	root := fleet(chain[len(chain)-1])
	switch {
	case cycle:
		held.code = readiness.CodeDependencyCycle
		held.message = "the dependencies form a cycle" + path(slices.Concat([]types.NamespacedName{p.name()}, chain))
	case root == nil:
		held.code, held.message = readiness.CodeDependencyNotReady, held.message+path(chain)+": it does not exist"
	case root.Spec.Suspend:
		held.code, held.message = readiness.CodeDependencyNotReady, held.message+path(chain)+": it is suspended"
	default:
		// A dependency that is merely rolling out blocks nothing, and its progress is not worth a write here.
		if cause := troubleOf(root); cause != "" {
			held.code, held.message = readiness.CodeDependencyNotReady, held.message+path(chain)+": "+cause
		}
	}
	return held
}

func troubleOf(hr *helmv2.HelmRelease) string {
	if blocked := apimeta.FindStatusCondition(hr.Status.Conditions, BlockedCondition); blocked != nil {
		return blocked.Reason + ": " + blocked.Message
	}
	if released := apimeta.FindStatusCondition(hr.Status.Conditions, helmv2.ReleasedCondition); released != nil &&
		apimeta.IsStatusConditionFalse(hr.Status.Conditions, meta.ReadyCondition) && released.Status == "False" {
		return released.Message
	}
	return ""
}

func path(chain []types.NamespacedName) string {
	links := make([]string, len(chain))
	for i, name := range chain {
		links[i] = helmv2.HelmReleaseKind + " " + name.String()
	}
	return ": " + strings.Join(links, " -> ")
}

// mayRead reports whether another release's details may be shown in this one's status. Whoever
// can read this release can read the others in its namespace.
func (p *pass) mayRead(ctx context.Context, name types.NamespacedName) bool {
	if name.Namespace == p.hr.Namespace || p.serviceAccount(p.hr) == "" {
		return true
	}
	if allowed, known := p.m.readable[name]; known {
		return allowed
	}
	identity, err := p.clients.Local(p.hr)
	if err != nil {
		return false
	}
	_, err = identity.GetMetadata(ctx, refOf(name))
	allowed := err == nil || apierrors.IsNotFound(err)
	if allowed || apierrors.IsForbidden(err) {
		if p.m.readable == nil {
			p.m.readable = map[types.NamespacedName]bool{}
		}
		p.m.readable[name] = allowed
	}
	return allowed
}
