package release

import (
	"cmp"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/rollout"
)

// hasRival reports whether the Helm release belongs to another HelmRelease. Two of them would upgrade it
// back and forth, and deleting either would uninstall it. Suspending one is how it hands its release over.
func (p *pass) hasRival() bool {
	head, own := p.m.release.History().Latest(), p.m.release.Target
	if head == nil || head.Status == common.StatusUninstalled || p.m.release.Holds(head) {
		return false
	}
	if head.Checkpoint != nil {
		if holder, isRelease := strings.CutPrefix(head.Checkpoint.Holder, holderPrefix); isRelease {
			namespace, name, _ := strings.Cut(holder, "/")
			if other := p.peek(types.NamespacedName{Namespace: namespace, Name: name}); other != nil && !other.Spec.Suspend && sameStorage(TargetOf(other), own) {
				return true
			}
		}
	}
	if p.previewing {
		return false // It has no index of HelmReleases.
	}
	// An adoption writes no checkpoint, so only a status tells of it.
	others := p.referrers(recordsKind, own.StorageNamespace, own.Name)
	for i := range others {
		if adoptedFirst(&others[i], p.hr, own) {
			return true
		}
	}
	return false
}

// adoptedFirst reports whether other has a better claim to a release than hr. If both have it in their status, the older does.
func adoptedFirst(other, hr *helmv2.HelmRelease, release rollout.Target) bool {
	theirs, made := madeTarget(other)
	if other.UID == hr.UID || other.Spec.Suspend || !made || !sameStorage(theirs, release) || clusterOf(other) != clusterOf(hr) {
		return false
	}
	_, also := madeTarget(hr)
	return !also || cmp.Or(other.CreationTimestamp.Compare(hr.CreationTimestamp.Time), cmp.Compare(other.UID, hr.UID)) < 0
}

func sameStorage(a, b rollout.Target) bool {
	return a.Name == b.Name && a.StorageNamespace == b.StorageNamespace
}

// clusterOf is empty for this cluster.
func clusterOf(hr *helmv2.HelmRelease) string {
	if ref := hr.Spec.KubeConfig; ref == nil {
		return ""
	} else if ref.SecretRef != nil {
		return hr.Namespace + "/" + kubeconfigName(hr) + "/" + ref.SecretRef.Key
	}
	return hr.Namespace + "/" + kubeconfigName(hr)
}
