package rollout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// preflight finds, before anything is written, what would stop a draft halfway: a kind that is not
// served, an object of someone else's, or a change that the API server refuses.
func (x *run) preflight(ctx context.Context, draft *Draft) error {
	before, err := x.earlierObjects(ctx, x.record.Version)
	if err != nil {
		return err
	}
	objects, err := x.placeDraft(ctx, draft)
	if err != nil {
		return err
	}
	var added, changed []placed
	for _, object := range objects {
		forms, existed := before.forms[object.identity()]
		if !existed {
			added = append(added, object)
		}
		if len(forms) != 1 || !bytes.Equal(forms[0], object.JSON) {
			changed = append(changed, object)
		}
	}
	if !x.options.TakeOwnership {
		if err := inParallel(0, len(added), func(i int) error { return x.checkOwnership(ctx, added[i]) }); err != nil {
			return err
		}
	}
	if !before.deployed {
		return nil // There is nothing to protect.
	}
	preHooks := len(x.hooksOf(record.StepPreHooks)) > 0
	w := x.writer(x.record, before)
	w.write.DryRun, w.write.MetadataOnly = true, true
	definitions := slices.Concat(draft.Rendered.Objects, draft.Rendered.CRDs)
	return inParallel(0, len(changed), func(i int) error {
		_, _, err := w.put(ctx, changed[i])
		mayChange := preHooks || w.migrate && w.serverSide && !x.options.ForceConflicts || definesGroup(definitions, changed[i].ref.Group)
		if cause, ok := errors.AsType[*readiness.Cause](err); ok && certain(cause, mayChange) {
			return err
		}
		return nil
	})
}

// certain reports whether a dry run's refusal would be repeated by the real apply. Most would not:
// an earlier object may supply the namespace, the permission or the webhook. And a hook or a new
// CRD may change even what is immutable or valid.
func certain(cause *readiness.Cause, mayChange bool) bool {
	if cause.Code == readiness.CodeManifestInvalid || cause.Code == readiness.CodeImmutableField {
		return cause.Verdict == readiness.Terminal || !mayChange
	}
	return false
}

// placeDraft resolves a draft's named objects, apart from those whose kind the draft itself defines.
func (x *run) placeDraft(ctx context.Context, draft *Draft) ([]placed, error) {
	definitions := slices.Concat(draft.Rendered.Objects, draft.Rendered.CRDs)
	for _, hook := range draft.Record.Hooks {
		definitions = append(definitions, manifest.Object{Kind: hook.Kind, Name: hook.Name})
	}
	var objects []placed
	coming := map[string]bool{}
	for i, object := range draft.Rendered.Objects {
		if coming[object.APIVersion+object.Kind] {
			continue
		}
		p, err := x.place(ctx, object, i)
		switch cause, ok := errors.AsType[*readiness.Cause](err); {
		case ok && cause.Code == readiness.CodeKindNotServed && definesGroup(definitions, p.ref.Group):
			coming[object.APIVersion+object.Kind] = true
		case err != nil:
			return nil, err
		case p.Name != "":
			objects = append(objects, p)
		}
	}
	return objects, nil
}

func (x *run) checkOwnership(ctx context.Context, object placed) error {
	live, err := x.Client.GetMetadata(ctx, object.ref)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return explain(object, err)
	case marks(live).Includes(manifest.Ownership(x.Name, x.Namespace)):
		return nil
	}
	detail := "it exists already, and is not part of this release"
	if owner := live.Annotations[manifest.ReleaseNameAnnotation]; owner != "" {
		detail = fmt.Sprintf("it belongs to the release %s/%s", live.Annotations[manifest.ReleaseNamespaceAnnotation], owner)
	}
	return &readiness.Cause{
		Code: readiness.CodeOwnedByAnother, Verdict: readiness.Blocked, Chain: []readiness.Ref{object.ref}, Detail: detail,
		Blocker: &readiness.Target{Ref: object.ref, Goal: readiness.Gone},
	}
}
