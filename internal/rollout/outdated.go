package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// Redraft renders the inputs of the latest revision again. It returns no draft if they are not at hand.
type Redraft func(context.Context) (*Draft, error)

// Outdated reports whether the latest revision, which failed, should be rendered again rather than retried: something
// that its render looked up has changed, a CRD that only the chart holds is gone, or the cluster now calls for other kinds.
func (r *Release) Outdated(ctx context.Context, redraft Redraft) (bool, error) {
	at := r.History().Latest().Checkpoint
	if at.OpenHook() != nil {
		return false, nil
	}
	if lackedKind(at) {
		for _, name := range at.CRDs {
			if _, err := r.Client.GetMetadata(ctx, CRDRef(name)); apierrors.IsNotFound(err) {
				return true, nil
			}
		}
	}
	for _, before := range at.Lookups {
		current := before
		if _, err := r.lookUp(ctx, &current); err != nil && asFailure(err) == nil {
			return false, err
		} else if err == nil && current != before {
			return true, nil
		}
	}
	if at.Capabilities == "" {
		return false, nil
	}
	capabilities, err := r.Client.Discovery.Capabilities(ctx)
	if err != nil || digestCapabilities(capabilities) == at.Capabilities {
		return false, err
	}
	return r.rendersOtherKinds(ctx, redraft)
}

// rendersOtherKinds compares no more than kinds. Contents may differ at each render, and a new revision runs its hooks again.
func (r *Release) rendersOtherKinds(ctx context.Context, redraft Redraft) (bool, error) {
	draft, err := redraft(ctx)
	if asFailure(err) != nil {
		return false, nil //nolint:nilerr // If it no longer renders, the stored manifest is all there is.
	}
	if draft == nil || err != nil {
		return false, err
	}
	failed, err := r.Load(ctx, *r.History().Latest())
	if err != nil {
		return false, err
	}
	objects, err := failed.Objects()
	before, now := kindsOf(objects), kindsOf(draft.Rendered.Objects)
	// A chart may leave out an object that it looks up and finds, so a kind that is missing counts only if that was the fault.
	return !before.IsSuperset(now) || lackedKind(failed.Checkpoint) && !now.IsSuperset(before), err
}

func lackedKind(at *record.Checkpoint) bool {
	return at.Failure != nil && at.Failure.Code == readiness.CodeKindNotServed
}

func kindsOf(objects []manifest.Object) sets.Set[[2]string] {
	kinds := sets.New[[2]string]()
	for _, object := range objects {
		kinds.Insert([2]string{object.APIVersion, object.Kind})
	}
	return kinds
}

func digestCapabilities(capabilities *common.Capabilities) string {
	hash := sha256.New()
	_, _ = fmt.Fprint(hash, capabilities.KubeVersion.Version, capabilities.APIVersions)
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
