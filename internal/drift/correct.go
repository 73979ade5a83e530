package drift

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	"github.com/wI2L/jsondiff"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/cluster"
)

// Correct creates and updates objects in order, and goes on past one that fails. It never deletes.
func Correct(ctx context.Context, client *cluster.Client, changes []Change) error {
	var errs []error
	for _, change := range changes {
		errs = append(errs, objectError(change.Ref, change.correct(ctx, client)))
	}
	return errors.Join(errs...)
}

// correct applies where it can, which leaves field ownership as an upgrade expects it.
// An apply would also reset ignored fields, so an object that has some is patched.
func (c Change) correct(ctx context.Context, client *cluster.Client) error {
	if c.Action == Delete {
		return nil
	}
	if len(c.ignored) > 0 {
		_, err := patchAt(ctx, client, c.Ref, c.resourceVersion, c.livePatch())
		return err
	}
	body, err := c.wanted.MarshalJSON()
	if err == nil {
		_, _, err = client.Apply(ctx, c.Ref, body, cluster.Write{Force: true, MetadataOnly: true})
	}
	return err
}

// livePatch returns the patch with its list positions counted as in the live object, which still has its ignored items.
func (c Change) livePatch() jsondiff.Patch {
	patch := slices.Clone(c.patch)
	for i := range patch {
		for _, removed := range slices.Backward(c.removedItems) {
			patch[i].Path = shift(patch[i].Path, removed)
		}
	}
	return patch
}

// takeOver gives the named managers' fields to the client's own, and returns the object as it then is.
func takeOver(ctx context.Context, client *cluster.Client, ref cluster.Ref, live *unstructured.Unstructured, names []string) (*unstructured.Unstructured, error) {
	if len(names) == 0 {
		return live, nil
	}
	var managers []ssa.FieldManager
	for _, name := range names {
		managers = append(managers,
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationApply},
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationUpdate})
	}
	edits, err := ssa.PatchReplaceFieldsManagers(live, managers, client.FieldManager)
	if err != nil || len(edits) == 0 {
		return live, err
	}
	var patch jsondiff.Patch
	for _, edit := range edits {
		patch = append(patch, jsondiff.Operation{Type: edit.Operation, Path: edit.Path, Value: edit.Value})
	}
	if live, err = decode(patchAt(ctx, client, ref, live.GetResourceVersion(), patch)); err != nil {
		return nil, fmt.Errorf("taking over fields: %w", err)
	}
	return live, nil
}

// patchAt sends a JSON patch that fails with a conflict unless the object is still at resourceVersion.
func patchAt(ctx context.Context, client *cluster.Client, ref cluster.Ref, resourceVersion string, patch jsondiff.Patch) ([]byte, error) {
	guard := jsondiff.Operation{Type: jsondiff.OperationReplace, Path: "/metadata/resourceVersion", Value: resourceVersion}
	body, err := json.Marshal(append(jsondiff.Patch{guard}, patch...))
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, ref, types.JSONPatchType, body, cluster.Write{})
}
