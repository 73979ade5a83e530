package release

import (
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
)

// identityError means that the release's client could not be made.
type identityError struct{ error }

func (e identityError) Unwrap() error { return e.error }

// openRelease gets a handle on the Helm release, and its current history. That is the release which
// was made for the HelmRelease, even if the spec names another by now.
func (p *pass) openRelease(ctx context.Context, first bool) error {
	target, made := madeTarget(p.hr)
	if !made {
		target = TargetOf(p.hr)
	}
	if open := p.m.release; !made && open != nil && open.Holds(open.History().Latest()) && open.History().Latest().Checkpoint.Running() {
		target = open.Target // The spec changed between the first record and the status that would have named it.
	}
	if p.client == nil {
		var err error
		if p.client, err = p.clients.For(ctx, p.hr); err != nil {
			return identityError{err}
		}
	}
	if target.Client = p.client; p.m.release == nil || p.m.release.Target != target {
		p.m.closeRelease()
		p.m.release = p.engine.Open(p.lifetime, target, p.m.wake)
	}
	if p.m.historyKnown && !first {
		return nil
	}
	cached, ok := p.cachedHistory(ctx, target)
	switch {
	case ok && !p.m.unsure && p.m.historyKnown && sameRecords(cached, p.m.release.History()):
	case ok && !p.m.unsure && first && !p.m.historyKnown && asReported(cached, p.hr):
		// The cache was filled as the controller, so it may only confirm what the status says already.
		p.m.release.Assume(cached)
	default:
		p.m.historyKnown = false
		if err := p.m.release.Refresh(ctx); err != nil {
			return err
		}
	}
	p.m.historyKnown, p.m.unsure = true, false
	return nil
}

// cachedHistory returns a release's history without a request, if the cache covers it.
func (p *pass) cachedHistory(ctx context.Context, target rollout.Target) (record.History, bool) {
	if p.hr.Spec.KubeConfig != nil || p.Scope.Namespace != "" && p.Scope.Namespace != target.StorageNamespace {
		return nil, false
	}
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	err := p.cache.List(ctx, &list, client.MatchingFields{recordsIndex: reference(recordsKind, target.StorageNamespace, target.Name)}, client.UnsafeDisableDeepCopy)
	return record.HistoryOf(list.Items), err == nil
}

func sameRecords(a, b record.History) bool {
	return slices.EqualFunc(a, b, func(a, b record.Head) bool { return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion })
}

func asReported(history record.History, hr *helmv2.HelmRelease) bool {
	head, snapshot := history.Latest(), hr.Status.History.Latest()
	return head != nil && snapshot != nil && head.Version == snapshot.Version && head.Status == common.StatusDeployed &&
		snapshot.Status == head.Status.String() && !plan.InFlight(hr) && !head.Checkpoint.Running()
}

// confirmHistory returns record.ErrStale unless the history is as this pass knows it.
func (p *pass) confirmHistory(ctx context.Context) error {
	known := p.m.release.History()
	if err := p.m.release.Refresh(ctx); err != nil {
		return err
	}
	if !sameRecords(known, p.m.release.History()) {
		return record.ErrStale
	}
	return nil
}
