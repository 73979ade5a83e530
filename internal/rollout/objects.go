package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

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
	if err == nil && !addressable(ref.Namespace, ref.Name) {
		return p, inSource(p, &readiness.Cause{
			Code: readiness.CodeManifestInvalid, Verdict: readiness.Terminal, Chain: []readiness.Ref{ref},
			Detail: `a name or a namespace may not be "." or "..", nor contain "/" or "%"`,
		})
	}
	return p, explain(p, err)
}

// addressable reports whether names can be part of a request's path. No object has any other.
func addressable(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return len(rest.IsValidPathSegmentName(name)) > 0 })
}

// placeServed resolves objects under whichever version is served. It leaves out those of a kind
// that is not served at all, and those with no usable name, since they cannot exist.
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
		if object.APIVersion = served[kind]; object.APIVersion == "" || object.Name == "" || !addressable(object.Name) {
			continue
		}
		if p, err := r.place(ctx, object, i); err == nil {
			all = append(all, p)
		} else if addressable(p.ref.Namespace) {
			return nil, err
		}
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
	case cause != nil:
		return inSource(object, cause)
	case object.Kind == "Secret" && errors.As(err, &status):
		return fmt.Errorf("%s: the API server answered with status %d", object.ref, status.Status().Code)
	}
	return fmt.Errorf("%s: %w", object.ref, err)
}

func inSource(object placed, cause *readiness.Cause) error {
	if object.Source == "" {
		return cause
	}
	return fmt.Errorf("%w (in %s)", cause, object.Source)
}
