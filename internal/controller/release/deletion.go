package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

const (
	// together is how long after a release its dependants may be deleted and still go first.
	together = 2 * time.Second
	// namespaceRecheck is how often a deletion that waits to be resumed looks whether its namespace is going.
	namespaceRecheck = time.Minute
)

// finalize uninstalls the release of a HelmRelease that is being deleted.
func (p *pass) finalize(ctx context.Context) error {
	switch {
	case !controllerutil.ContainsFinalizer(p.hr, helmv2.HelmReleaseFinalizer):
		p.m.rest()
		return nil
	case p.hr.Spec.Suspend && generated(p.hr) && !p.namespaceLeaving(ctx):
		// The garbage collector has deleted it with its owner, which must not vanish while its objects stay.
		p.m.rest()
		p.dueAt(time.Now().Add(namespaceRecheck))
		return nil
	case p.hr.Spec.Suspend:
		return p.letGo(ctx)
	}
	if has, err := p.hasRelease(ctx); err != nil {
		return err
	} else if !has {
		return p.deleteChartAndLetGo(ctx)
	}
	if p.readRequests(); p.m.deletionSeen.IsZero() {
		p.m.deletionSeen = time.Now()
	}
	p.requests.force, p.requests.reset = false, false
	defer p.echoRequests()
	if p.waitsForDependants() {
		return nil
	}
	if render.UsesSecrets(p.hr) && !p.m.values.secretsKnown {
		_, _ = p.readValues(ctx, false) // They are read only to be kept out of messages.
	}
	missing, err := p.missingIdentity(ctx)
	if missing == "" && err == nil {
		err = p.converge(ctx)
		missing = p.lostRights(ctx, err)
	}
	if missing == "" {
		return err
	}
	p.skipUninstall(missing)
	return p.deleteChartAndLetGo(ctx)
}

// hasRelease reports whether a Helm release was made for the HelmRelease. A restart may have come
// between its first record and the status that names it.
func (p *pass) hasRelease(ctx context.Context) (bool, error) {
	if _, made := madeTarget(p.hr); made {
		return true, nil
	}
	if p.m.release != nil && p.m.unsure {
		// An identity that may not read records has written none, and must not hold up the deletion.
		if err := p.m.release.Refresh(ctx); err != nil && time.Since(p.hr.DeletionTimestamp.Time) < plan.Timeout(p.hr, plan.OpUninstall) &&
			!apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			return false, err
		}
	}
	history, _ := p.cachedHistory(ctx, TargetOf(p.hr))
	if p.m.release != nil && len(p.m.release.History()) > 0 {
		history = p.m.release.History()
	}
	head := history.Latest()
	named := head != nil && head.Checkpoint != nil && head.Checkpoint.Holder == holderOf(p.hr) && head.Status != common.StatusUninstalled
	if named && !head.Checkpoint.Running() {
		p.skipUninstall("an earlier HelmRelease of this name made it, and this one had not taken it over")
	}
	return named && head.Checkpoint.Running(), nil
}

func (p *pass) skipUninstall(reason string) {
	p.notify(notice{kind: corev1.EventTypeWarning, reason: "UninstallSkipped", message: "The Helm release was not uninstalled, because " + reason})
}

// waitsForDependants lets releases that are deleted together go in reverse order. It waits for no
// dependant that stays, and for none longer than the uninstall's timeout.
func (p *pass) waitsForDependants() bool {
	limit := p.hr.DeletionTimestamp.Add(plan.Timeout(p.hr, plan.OpUninstall))
	if latest := p.hr.Status.History.Latest(); latest == nil || latest.Status == common.StatusUninstalling.String() || time.Now().After(limit) {
		return false
	}
	dependants := p.referrers(helmv2.HelmReleaseKind, p.hr.Namespace, p.hr.Name)
	for i := range dependants {
		if dependant := &dependants[i]; plan.UninstallsFirst(dependant, p.hr, p.peek) {
			message := fmt.Sprintf("Waiting until %s for the releases that depend on this one to be uninstalled", clock(limit))
			p.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, message)
			p.dueAt(limit)
			return true
		}
	}
	for i := range dependants {
		if until := p.m.deletionSeen.Add(together); dependants[i].DeletionTimestamp.IsZero() && time.Now().Before(until) {
			p.dueAt(until)
			return true
		}
	}
	return false
}

// missingIdentity names the kubeconfig or ServiceAccount that the uninstall needs, if that is gone.
func (p *pass) missingIdentity(ctx context.Context) (string, error) {
	var err error
	if p.client, err = p.clients.For(ctx, p.hr); apierrors.IsNotFound(err) {
		return "its kubeconfig no longer exists", nil
	} else if err != nil {
		return "", identityError{err}
	}
	account := cluster.Ref{Version: "v1", Kind: "ServiceAccount", Namespace: p.hr.Namespace, Name: p.serviceAccount(p.hr)}
	if account.Name == "" || p.hr.Spec.KubeConfig != nil {
		return "", nil
	}
	if _, err = p.local.GetMetadata(ctx, account); apierrors.IsNotFound(err) {
		return "its " + account.String() + " no longer exists", nil
	}
	return "", err
}

// lostRights tells when an uninstall cannot go on because its namespace is being deleted: that
// takes the identity's roles away, and admits no hook. The namespace would wait for it for ever.
func (p *pass) lostRights(ctx context.Context, err error) string {
	blocked := p.condition(BlockedCondition)
	refused := blocked != nil && (blocked.Reason == string(readiness.CodeForbidden) || blocked.Reason == string(readiness.CodeNamespaceTerminating))
	if p.gone || errors.Is(err, errConflict) || !refused && !apierrors.IsForbidden(err) || !p.namespaceLeaving(ctx) {
		return ""
	}
	return "its namespace is being deleted, and no longer permits that"
}

func (p *pass) namespaceLeaving(ctx context.Context) bool {
	namespace, err := p.local.GetMetadata(ctx, cluster.Ref{Version: "v1", Kind: "Namespace", Name: p.hr.Namespace})
	return err == nil && namespace.DeletionTimestamp != nil
}

// generated reports whether an Application or a Package controls a HelmRelease.
func generated(hr *helmv2.HelmRelease) bool {
	owner := metav1.GetControllerOf(hr)
	return owner != nil && (owner.APIVersion == v1alpha1.GroupVersion.String() || owner.APIVersion == v1alpha1.ApplicationGroupVersion.String())
}

// forgetRelease closes the books on a release that has been uninstalled, and reports whether the pass is done.
func (p *pass) forgetRelease(ctx context.Context) (bool, error) {
	release := p.m.release
	if head := release.History().Latest(); head != nil && head.Status == common.StatusUninstalled && !p.hr.GetUninstall().KeepHistory {
		if err := release.Purge(ctx); err != nil {
			return false, err
		}
	}
	if !p.hr.DeletionTimestamp.IsZero() {
		return true, p.deleteChartAndLetGo(ctx)
	}
	status := &p.hr.Status
	status.History, status.Inventory, status.StorageNamespace = nil, nil, ""
	plan.StartOver(p.hr)
	p.m.closeRelease()
	return false, nil
}

func (p *pass) deleteChartAndLetGo(ctx context.Context) error {
	// The status names the HelmChart only once the cache has shown it.
	if _, name := SourceOf(p.hr); p.hr.Spec.Chart != nil && p.hr.Status.HelmChart != name.String() {
		if err := p.deleteOwnHelmChart(ctx, name); err != nil {
			return err
		}
	}
	if err := p.deleteHelmChart(ctx); err != nil {
		return err
	}
	return p.letGo(ctx)
}

// letGo removes the finalizer. There is then no status left to write.
func (p *pass) letGo(ctx context.Context) error {
	p.m.rest()
	if err := p.setFinalizer(ctx, false); err != nil {
		return err
	}
	p.gone, p.due = true, time.Time{}
	return nil
}
