package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// parallelRequests bounds what one release has in flight.
const parallelRequests = 8

// placed is a manifest's object and where it lives.
type placed struct {
	manifest.Object
	ref cluster.Ref
	// index is its position in the manifest.
	index int
}

// identity is the same for an object under every version of its API.
func (p placed) identity() cluster.Ref {
	ref := p.ref
	ref.Version = ""
	return ref
}

// place resolves an object. If its kind is not served, it returns the object with the cause.
func (r *Release) place(ctx context.Context, object manifest.Object, index int) (placed, error) {
	ref, err := r.Client.Resolve(ctx, object, r.Namespace)
	p := placed{Object: object, ref: ref, index: index}
	return p, explain(p, err)
}

// placeServed resolves objects under whichever version is served. It leaves out those of a kind
// that is not served at all, since they cannot exist.
func (r *Release) placeServed(ctx context.Context, objects []manifest.Object) ([]placed, error) {
	var all []placed
	served := map[[2]string]string{}
	for i, object := range objects {
		kind := [2]string{object.APIVersion, object.Kind}
		if _, known := served[kind]; !known {
			version, err := r.servedVersion(ctx, object)
			if err != nil {
				return nil, err
			}
			served[kind] = version
		}
		if object.APIVersion = served[kind]; object.APIVersion == "" || object.Name == "" {
			continue
		}
		p, err := r.place(ctx, object, i)
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func (r *Release) servedVersion(ctx context.Context, object manifest.Object) (string, error) {
	gvk := object.GroupVersionKind()
	mapping, err := r.Client.Discovery.Mapping(ctx, gvk)
	if meta.IsNoMatchError(err) {
		mapping, err = r.Client.Discovery.Mapping(ctx, gvk.GroupKind().WithVersion(""))
	}
	switch {
	case meta.IsNoMatchError(err):
		return "", nil
	case err != nil:
		return "", err
	}
	return mapping.GroupVersionKind.GroupVersion().String(), nil
}

// objectsOf resolves the objects of a record.
func (r *Release) objectsOf(ctx context.Context, rec *record.Record) ([]placed, error) {
	objects, err := rec.Objects()
	if err != nil {
		return nil, &readiness.Cause{Code: readiness.CodeManifestInvalid, Verdict: readiness.Blocked, Detail: err.Error()}
	}
	return r.placeServed(ctx, objects)
}

// earlier is what revisions before a given one may have left in the cluster.
type earlier struct {
	// objects are in manifest order, those of the newest revision first, and may repeat.
	objects []placed
	// newest and oldest index them. They differ where a failed revision changed a deployed one's object.
	newest, oldest map[cluster.Ref]placed
	// foreignFields means that the objects' fields may be owned under another method or manager.
	foreignFields bool
	deployed      bool
	// halfDeleted means that an uninstall of them was called off.
	halfDeleted bool
}

// earlierObjects reads the revisions before one, back to the last that was deployed. Helm reads only
// that one, and so forgets what failed revisions in between have created.
func (r *Release) earlierObjects(ctx context.Context, before int) (*earlier, error) {
	e := &earlier{newest: map[cluster.Ref]placed{}, oldest: map[cluster.Ref]placed{}}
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
		e.oldest[object.identity()] = object
		if _, known := e.newest[object.identity()]; !known {
			e.newest[object.identity()] = object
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

// inOrder works through objects kind by kind, and in parallel within a kind. It stops after the
// first kind with an error, and returns that of the first object, so that one fault reads the same each time.
func inOrder[T any](objects []T, kind func(T) string, do func(int, T) error) error {
	for start, end := 0, 0; start < len(objects); start = end {
		for end < len(objects) && kind(objects[end]) == kind(objects[start]) {
			end++
		}
		if err := inParallel(start, end, func(i int) error { return do(i, objects[i]) }); err != nil {
			return err
		}
	}
	return nil
}

func inParallel(start, end int, do func(int) error) error {
	if end-start == 1 {
		return do(start)
	}
	errs := make([]error, end-start)
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := start; i < end; i++ {
		group.Go(func() error {
			errs[i-start] = do(i)
			return nil
		})
	}
	_ = group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

func kindOfPlaced(p placed) string          { return p.Kind }
func kindOfObject(o manifest.Object) string { return o.Kind }

// explain turns an error about an object into its cause, or names the object in one that is transient.
func explain(object placed, err error) error {
	if err == nil {
		return nil
	}
	cause := readiness.ExplainError(object.ref, err)
	var status apierrors.APIStatus
	switch {
	case cause != nil && object.Source != "":
		return fmt.Errorf("%w (in %s)", cause, object.Source)
	case cause != nil:
		return cause
	case object.Kind == "Secret" && errors.As(err, &status):
		return fmt.Errorf("%s: the API server answered with status %d", object.ref, status.Status().Code)
	}
	return fmt.Errorf("%s: %w", object.ref, err)
}
