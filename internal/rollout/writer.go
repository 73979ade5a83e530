package rollout

import (
	"context"
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
)

// helmManager is the field manager of the helm command.
const helmManager = "helm"

// writer sends objects by one of Helm's two methods.
type writer struct {
	client              *cluster.Client
	write               cluster.Write
	stamp               manifest.Metadata
	serverSide, replace bool
	// previous holds the forms in which the objects may have been sent last, for a client-side patch.
	previous map[cluster.Ref][][]byte
	// migrate takes over the fields of previous objects that Helm wrote by the other method, or
	// under its own name. Otherwise a field that the chart drops would stay for ever.
	migrate bool
}

// put creates or updates an object. It returns the result, and whether the object is new.
func (w *writer) put(ctx context.Context, object placed) (live []byte, created bool, err error) {
	body, err := object.Stamped(object.ref.Namespace, w.stamp)
	if err != nil {
		return nil, false, explain(object, apierrors.NewBadRequest(err.Error()))
	}
	// Quota and other controllers write at the same time, and the API server reports that as a conflict.
	err = retry.OnError(retry.DefaultRetry, racedWithOthers, func() error {
		switch {
		case object.Name == "":
			live, err = w.client.Create(ctx, object.ref, body, w.write)
			created = err == nil
		case w.serverSide:
			live, created, err = w.applyServerSide(ctx, object, body)
		default:
			live, created, err = w.applyClientSide(ctx, object, body)
		}
		return err
	})
	return live, created, explain(object, err)
}

// predict makes a dry run. That cannot take fields over first, so those that would then go are removed here.
func (w *writer) predict(ctx context.Context, object placed) ([]byte, error) {
	result, _, err := w.put(ctx, object)
	if err != nil || !w.serverSide {
		return result, err
	}
	body, err := object.Stamped(object.ref.Namespace, w.stamp)
	if err != nil {
		return nil, err
	}
	return withoutDropped(object, w.previous[object.identity()], body, result)
}

func racedWithOthers(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

func (w *writer) applyServerSide(ctx context.Context, object placed, body []byte) ([]byte, bool, error) {
	if _, existed := w.previous[object.identity()]; existed && w.migrate && !w.write.DryRun {
		if err := w.migrateFields(ctx, object.ref); err != nil && !apierrors.IsNotFound(err) {
			return nil, false, err
		}
	}
	return w.client.Apply(ctx, object.ref, body, w.write)
}

func (w *writer) migrateFields(ctx context.Context, ref cluster.Ref) error {
	metadata, err := w.client.GetMetadata(ctx, ref)
	if err != nil {
		return err
	}
	for i, entry := range metadata.ManagedFields {
		if entry.Manager == helmManager && entry.Manager != w.client.FieldManager {
			metadata.ManagedFields[i].Operation = metav1.ManagedFieldsOperationUpdate // Only those are merged.
		}
	}
	managers := sets.New(helmManager, w.client.FieldManager)
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(&metav1.PartialObjectMetadata{ObjectMeta: *metadata}, managers, w.client.FieldManager)
	if err != nil || patch == nil {
		return err
	}
	_, err = w.client.Patch(ctx, ref, types.JSONPatchType, patch, cluster.Write{MetadataOnly: true})
	return err
}

func (w *writer) applyClientSide(ctx context.Context, object placed, body []byte) ([]byte, bool, error) {
	live, err := w.client.Get(ctx, object.ref)
	switch {
	case apierrors.IsNotFound(err):
		live, err = w.client.Create(ctx, object.ref, body, w.write)
		return live, err == nil, err
	case err != nil:
		return nil, false, err
	case w.replace:
		live, err = w.replaceWith(ctx, object.ref, live, body)
		return live, false, err
	}
	patchType, patch, err := patchFor(object, w.previous[object.identity()], body, live)
	if err != nil {
		return nil, false, apierrors.NewBadRequest("no patch can be made for it: " + err.Error())
	}
	if string(patch) != "{}" {
		live, err = w.client.Patch(ctx, object.ref, patchType, patch, w.write)
	}
	return live, false, err
}

func (w *writer) replaceWith(ctx context.Context, ref cluster.Ref, live, body []byte) ([]byte, error) {
	metadata, err := cluster.MetadataOf(live)
	if err != nil {
		return nil, err
	}
	version, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: metadata.ResourceVersion}})
	if err != nil {
		return nil, err
	}
	if body, err = jsonpatch.MergeMergePatches(body, version); err != nil {
		return nil, err
	}
	return w.client.Update(ctx, ref, body, w.write)
}
