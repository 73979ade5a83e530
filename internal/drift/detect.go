// Package drift compares a manifest with the cluster, by asking the API server what an apply would change.
package drift

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/ssa/normalize"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
)

const parallelism = 8

// Input is what to compare.
type Input struct {
	Objects []manifest.Object
	// Release and Namespace name the Helm release that owns the objects.
	Release, Namespace string
	Ignore             []helmv2.IgnoreRule
	// OverrideManagers are field managers whose fields are taken over first, so that what they added counts as drift.
	OverrideManagers []string
	// Memo, if set, spares the dry run for objects that have not changed since they were found in order.
	Memo *Memo

	// Preview says that Objects are about to be applied. Then no object can opt out, labels and annotations
	// that would go are shown, and an object whose kind is not served yet is one to create.
	Preview bool
	// Dropped are the objects that a previewed upgrade would delete.
	Dropped []manifest.Object
	// DryRun, if set, tells what would become of an object, in place of a server-side apply.
	DryRun func(context.Context, manifest.Object) ([]byte, error) `json:"-"`
}

// Detect returns the objects that differ from the cluster, in order. It goes on past an object that it cannot
// check, so it may return both changes and an error. It writes nothing, unless OverrideManagers asks.
func Detect(ctx context.Context, client *cluster.Client, input Input) ([]Change, error) {
	rules, err := compileRules(input.Ignore)
	if err != nil {
		return nil, err
	}
	d := &detection{Input: input, client: client, rules: rules, memo: input.Memo.begin(input)}
	defer d.memo.finish()

	objects := slices.Concat(input.Objects, input.Dropped)
	found, errs := make([]*Change, len(objects)), make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, object := range objects {
		group.Go(func() error {
			found[i], errs[i] = d.inspect(ctx, object, i >= len(input.Objects))
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	var changes []Change
	for _, change := range found {
		if change != nil {
			changes = append(changes, *change)
		}
	}
	return changes, errors.Join(errs...)
}

type detection struct {
	Input
	client *cluster.Client
	rules  []rule
	memo   *memoPass
}

// inspect returns nil for an object that is in order, or is not to be looked at.
func (d *detection) inspect(ctx context.Context, object manifest.Object, dropped bool) (change *Change, err error) {
	if object.Name == "" {
		return nil, nil // The server chose its name.
	}
	ref, err := d.client.Resolve(ctx, object, d.Namespace)
	served := err == nil
	if d.Preview && meta.IsNoMatchError(err) {
		err = nil
	} else if meta.IsNoMatchError(err) {
		// The cluster has dropped the manifest's version of the kind, and the fields of another cannot be compared.
		if _, unserved := d.client.Discovery.Mapping(ctx, object.GroupVersionKind().GroupKind().WithVersion("")); unserved == nil {
			return nil, nil
		}
	}
	switch {
	case err != nil:
	case !dropped:
		change, err = d.inspectWanted(ctx, ref, object, served)
	case served:
		change, err = d.inspectDropped(ctx, ref)
	}
	return change, objectError(ref, err)
}

func (d *detection) inspectDropped(ctx context.Context, ref cluster.Ref) (*Change, error) {
	live, err := d.get(ctx, ref)
	if live == nil || live.GetAnnotations()[manifest.ResourcePolicyAnnotation] == manifest.KeepPolicy {
		return nil, err
	}
	return &Change{Ref: ref, Action: Delete, before: content(live)}, nil
}

func (d *detection) inspectWanted(ctx context.Context, ref cluster.Ref, object manifest.Object, served bool) (*Change, error) {
	if d.memo.stillInOrder(ctx, d.client, ref, object) {
		return nil, nil
	}
	wanted, err := d.wanted(ref, object)
	if err != nil {
		return nil, err
	}
	ignored := ignoredPaths(d.rules, wanted)
	if d.optsOut(wanted) || slices.Contains(ignored, wholeObject) {
		return nil, nil
	}
	var live *unstructured.Unstructured
	if served {
		if live, err = d.get(ctx, ref); err != nil {
			return nil, err
		}
	}
	if live == nil {
		return &Change{Ref: ref, Action: Create, wanted: wanted, after: content(wanted)}, nil
	}
	if !d.optsOut(live) {
		if live, err = takeOver(ctx, d.client, ref, live, d.OverrideManagers); err != nil {
			return nil, err
		}
		if change, err := d.dryRun(ctx, ref, object, wanted, live, ignored); change != nil || err != nil {
			return change, err
		}
	}
	d.memo.note(ref, object, live.GetResourceVersion())
	return nil, nil
}

// wanted returns the object as it is applied, but passed through its Go type as Flux does. That drops
// unknown fields, and placeholders such as an empty caBundle that some other controller fills in.
func (d *detection) wanted(ref cluster.Ref, object manifest.Object) (*unstructured.Unstructured, error) {
	wanted, err := decode(object.Stamped(ref.Namespace, manifest.Ownership(d.Release, d.Namespace)))
	if err != nil {
		return nil, err
	}
	return wanted, normalize.UnstructuredList([]*unstructured.Unstructured{wanted})
}

func (d *detection) optsOut(object *unstructured.Unstructured) bool {
	key, disabled := helmv2.DriftDetectionMetadataKey, helmv2.DriftDetectionDisabledValue
	return !d.Preview && (object.GetLabels()[key] == disabled || object.GetAnnotations()[key] == disabled)
}

// get returns nil for an object that does not exist.
func (d *detection) get(ctx context.Context, ref cluster.Ref) (*unstructured.Unstructured, error) {
	live, err := decode(d.client.Get(ctx, ref))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// dryRun compares live with the result of applying wanted. If another writer came between the read and
// the dry run, that writer's edit would look like drift, so it reads again.
func (d *detection) dryRun(ctx context.Context, ref cluster.Ref, object manifest.Object, wanted, live *unstructured.Unstructured, ignored []string) (*Change, error) {
	const attempts = 4
	for range attempts {
		merged, err := decode(d.predict(ctx, ref, object, wanted))
		if err != nil {
			return nil, fmt.Errorf("dry run: %w", err)
		}
		change := &Change{Ref: ref, Action: Update, wanted: wanted, ignored: ignored, resourceVersion: live.GetResourceVersion()}
		if err := change.compare(live, merged, d.Preview); err != nil || len(change.patch) == 0 {
			return nil, err
		}
		if merged.GetResourceVersion() == live.GetResourceVersion() {
			return change, nil
		}
		if live, err = decode(d.client.Get(ctx, ref)); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("it changes too often to be compared")
}

func (d *detection) predict(ctx context.Context, ref cluster.Ref, object manifest.Object, wanted *unstructured.Unstructured) ([]byte, error) {
	if d.DryRun != nil {
		return d.DryRun(ctx, object)
	}
	body, err := wanted.MarshalJSON()
	if err != nil {
		return nil, err
	}
	result, _, err := d.client.Apply(ctx, ref, body, cluster.Write{Force: true, DryRun: true})
	return result, err
}

func decode(data []byte, err error) (*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return object, nil
}
