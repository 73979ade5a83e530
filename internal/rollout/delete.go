package rollout

import (
	"cmp"
	"context"
	"slices"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/readiness"
)

// deleteObjects is an uninstall's main step: it deletes the release's objects, and waits until they have gone.
func (x *run) deleteObjects(ctx context.Context) (*Wait, error) {
	// From here on the uninstall can no longer be called off.
	if err := x.save(ctx); err != nil {
		return nil, err
	}
	if err := x.watchDeletion(ctx); err != nil {
		return nil, err
	}
	return x.await(ctx)
}

func (x *run) watchDeletion(ctx context.Context) error {
	if x.watching(forStep) {
		return nil
	}
	objects, err := x.objectsOf(ctx, x.record)
	if err != nil {
		return err
	}
	before, err := x.earlierObjects(ctx, x.record.Version)
	if err != nil {
		return err
	}
	leftovers := before.without(objects)
	lingering, err := x.deleteOwned(ctx, inUninstallOrder(slices.DeleteFunc(objects, func(p placed) bool { return p.Keep })), false)
	if err != nil {
		return err
	}
	more, err := x.deleteOwned(ctx, inUninstallOrder(leftovers), true)
	if err != nil {
		return err
	}
	if lingering = append(lingering, more...); !x.options.Wait {
		lingering = nil
	}
	x.startWatch(x.key(forStep), lingering, readiness.Options{})
	return nil
}

func inUninstallOrder(objects []placed) []placed {
	rank := func(p placed) uint { return uint(slices.Index(releaseutil.UninstallOrder, p.Kind)) } // Unknown kinds wrap round to the end.
	slices.SortStableFunc(objects, func(a, b placed) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind)) })
	return objects
}

// deleteOwned deletes those of the objects that still belong to the release, and returns the ones
// that linger. Of dropped objects, as in Helm, the live resource policy is obeyed.
func (x *run) deleteOwned(ctx context.Context, objects []placed, dropped bool) ([]readiness.Target, error) {
	ownership := manifest.Ownership(x.Name, x.Namespace)
	targets := make([]readiness.Target, len(objects))
	remove := func(ctx context.Context, i int, object placed) error {
		live, err := x.Client.GetMetadata(ctx, object.ref)
		switch {
		case gone(err):
			return nil
		case apierrors.IsForbidden(err) && (dropped || x.at.Incomplete):
			return nil // Most likely the same refusal kept it from being made. Helm leaves it too.
		case err != nil:
			return explain(object, err)
		case !marks(live).Includes(ownership), dropped && live.Annotations[manifest.ResourcePolicyAnnotation] == manifest.KeepPolicy:
			return nil
		}
		targets[i], err = x.delete(ctx, object, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &live.UID}, PropagationPolicy: new(cmp.Or(x.options.Propagation, metav1.DeletePropagationBackground)),
		})
		return err
	}
	err := x.beating(ctx, func(ctx context.Context) error {
		return inOrder(objects, kindOfPlaced, func(i int, object placed) error { return remove(ctx, i, object) })
	})
	return lingeringOnly(targets), err
}

// delete returns a target with a UID if the object lingers.
func (r *Release) delete(ctx context.Context, object placed, options metav1.DeleteOptions) (readiness.Target, error) {
	uid, err := r.Client.Delete(ctx, object.ref, options)
	if gone(err) {
		err = nil
	}
	return readiness.Target{Ref: object.ref, Goal: readiness.Gone, UID: uid}, explain(object, err)
}

// gone reports whether an object is absent, by itself or along with its CRD.
func gone(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

func lingeringOnly(targets []readiness.Target) []readiness.Target {
	return slices.DeleteFunc(targets, func(target readiness.Target) bool { return target.UID == "" })
}

func marks(metadata *metav1.ObjectMeta) manifest.Metadata {
	return manifest.Metadata{Labels: metadata.Labels, Annotations: metadata.Annotations}
}
