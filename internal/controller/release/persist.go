package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/headwaycd/headway/internal/cluster"
)

// errConflict means that the HelmRelease has changed since the pass read it. The pass ends, and
// the next derives again what this one could not write.
var errConflict = errors.New("the HelmRelease has changed")

func refOf(name types.NamespacedName) cluster.Ref {
	return cluster.Ref{
		Group: helmv2.GroupVersion.Group, Version: helmv2.GroupVersion.Version, Kind: helmv2.HelmReleaseKind, Namespace: name.Namespace, Name: name.Name,
	}
}

func (p *pass) name() types.NamespacedName {
	return types.NamespacedName{Namespace: p.hr.Namespace, Name: p.hr.Name}
}

// flush writes the status if it has changed, and then sends the events.
func (p *pass) flush(ctx context.Context) error {
	if !p.gone && !equality.Semantic.DeepEqual(&p.hr.Status, &p.stored) {
		slices.SortStableFunc(p.hr.Status.Conditions, func(a, b metav1.Condition) int { return cmp.Compare(rank(b.Type), rank(a.Type)) })
		status, err := json.Marshal(&p.hr.Status)
		if err != nil {
			return err
		}
		before := p.stored
		p.stored = *p.hr.Status.DeepCopy()
		if err := p.patch(ctx, "/status", status, cluster.Write{Status: true}); err != nil {
			if p.stored = before; !errors.Is(err, errConflict) {
				p.m.unconfirmed = unconfirmed{status, p.events}
			}
			return err
		}
	}
	p.sendEvents(ctx)
	return nil
}

// rank puts the conditions that summarise a release first, in Flux's order.
func rank(condition string) int {
	return slices.Index([]string{meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition}, condition)
}

func (p *pass) setFinalizer(ctx context.Context, present bool) error {
	change := controllerutil.RemoveFinalizer
	if present {
		change = controllerutil.AddFinalizer
	}
	if !change(p.hr, helmv2.HelmReleaseFinalizer) {
		return nil
	}
	finalizers, err := json.Marshal(p.hr.Finalizers)
	if err != nil {
		return err
	}
	return p.patch(ctx, "/metadata/finalizers", finalizers, cluster.Write{})
}

// patch replaces one part of the HelmRelease, provided that nothing else of it has changed.
func (p *pass) patch(ctx context.Context, path string, value []byte, write cluster.Write) error {
	write.MetadataOnly = true
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":%q,"value":%s}]`,
		p.hr.ResourceVersion, path, value)
	reply, err := p.local.Patch(ctx, refOf(p.name()), types.JSONPatchType, patch, write)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errConflict
	} else if err != nil {
		p.m.conflicted = true // The write may have been made, and only its reply lost.
		return fmt.Errorf("writing the HelmRelease: %w", err)
	}
	metadata, err := cluster.MetadataOf(reply)
	if err != nil {
		return err
	}
	p.hr.ResourceVersion = metadata.ResourceVersion
	written := *p.hr
	written.Status = p.stored
	p.m.written = written.DeepCopy()
	return nil
}

// confirm makes sure that neither the HelmRelease nor its records have changed since they were
// read. It comes before whatever cannot be undone.
func (p *pass) confirm(ctx context.Context) error {
	live, err := p.local.GetMetadata(ctx, refOf(p.name()))
	if apierrors.IsNotFound(err) || err == nil && live.ResourceVersion != p.hr.ResourceVersion {
		return errConflict
	} else if err != nil {
		return err
	}
	return p.confirmHistory(ctx)
}
