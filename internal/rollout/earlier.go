package rollout

import (
	"bytes"
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/record"
)

// earlier is what revisions before a given one may have left in the cluster.
type earlier struct {
	// objects are in manifest order, those of the newest revision first, and may repeat.
	objects []placed
	// forms holds each object as JSON. It has several if a failed revision changed it, and may then be in any of them.
	forms map[cluster.Ref][][]byte
	// foreignFields means that the objects' fields may be owned under another method or manager.
	foreignFields bool
	deployed      bool
	// halfDeleted means that an uninstall of them was called off.
	halfDeleted bool
}

// earlierObjects reads the revisions before one, back to the last that was deployed. Helm reads only
// that one, and so forgets what failed revisions in between have created.
func (r *Release) earlierObjects(ctx context.Context, before int) (*earlier, error) {
	e := &earlier{forms: map[cluster.Ref][][]byte{}}
	for _, head := range slices.Backward(r.History()) {
		if head.Version >= before || neverApplied(head) {
			continue
		}
		if head.Status == common.StatusUninstalled || e.deployed {
			break
		}
		rec, err := r.Load(ctx, head)
		if err != nil {
			return nil, err
		}
		objects, err := r.objectsOf(ctx, rec)
		if err != nil {
			return nil, err
		}
		e.add(objects)
		e.halfDeleted = e.halfDeleted || !rec.Info.Deleted.IsZero()
		e.foreignFields = e.foreignFields || !rec.ServerSide() || !r.Heartbeat && !r.Holds(&head)
		e.deployed = head.Status == common.StatusDeployed || head.Status == common.StatusSuperseded
	}
	return e, nil
}

func neverApplied(head record.Head) bool {
	at := head.Checkpoint
	return at != nil && !at.Operation.Uninstalls() && (at.Step == record.StepCRDs || at.Step == record.StepPreHooks)
}

func (e *earlier) add(objects []placed) {
	e.objects = append(e.objects, objects...)
	for _, object := range objects {
		if forms := e.forms[object.identity()]; !slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Equal(form, object.JSON) }) {
			e.forms[object.identity()] = append(forms, object.JSON)
		}
	}
}

// without returns the earlier objects that are not among the given ones, each once.
func (e *earlier) without(current []placed) []placed {
	seen := make(map[cluster.Ref]bool, len(current))
	for _, object := range current {
		seen[object.identity()] = true
	}
	var dropped []placed
	for _, object := range e.objects {
		if !seen[object.identity()] {
			seen[object.identity()] = true
			dropped = append(dropped, object)
		}
	}
	return dropped
}
