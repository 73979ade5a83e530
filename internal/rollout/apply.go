package rollout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// apply sends the manifest's objects, then deletes those that earlier revisions had and it has not.
func (x *run) apply(ctx context.Context) (*Wait, error) {
	// A hook may share its name with an object, and must not be cleared up again once that exists.
	// And later revisions look for leftovers only in one that is known to have got this far.
	if len(x.at.Hooks) > 0 || neverApplied(*x.History().Latest()) {
		if err := x.save(ctx); err != nil {
			return nil, err
		}
	}
	before, err := x.earlierObjects(ctx, x.record.Version)
	if err != nil {
		return nil, err
	}
	if err := x.noteCreations(ctx, before); err != nil {
		return nil, err
	}
	obstacle, err := x.applyObjects(ctx, before)
	if err != nil {
		return nil, err
	}
	if obstacle != nil {
		return x.obstructed(obstacle)
	}
	x.StopWatching()
	if len(before.objects) == 0 {
		return nil, nil
	}
	current, err := x.objectsOf(ctx, x.record)
	if err != nil {
		return nil, err
	}
	_, err = x.deleteOwned(ctx, before.without(current), true)
	return nil, err
}

// noteCreations stores which objects the apply is about to create, if a failure is to delete them.
// Afterwards only the replies would tell, and those can be lost.
func (x *run) noteCreations(ctx context.Context, before *earlier) error {
	if !x.options.CleanupOnFail {
		return nil
	}
	objects, err := x.objectsOf(ctx, x.record)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if _, existed := before.forms[object.identity()]; existed || slices.Contains(x.at.Created, object.index) {
			continue
		}
		if _, err := x.Client.GetMetadata(ctx, object.ref); apierrors.IsNotFound(err) {
			x.at.Created, x.unsaved = append(x.at.Created, object.index), true
		} else if err != nil {
			return explain(object, err)
		}
	}
	return x.save(ctx)
}

// applyObjects goes on past an obstacle, and returns the first: what clears it may come later in the manifest.
func (x *run) applyObjects(ctx context.Context, before *earlier) (*readiness.Cause, error) {
	objects, err := x.record.Objects()
	if err != nil {
		return nil, &readiness.Cause{Code: readiness.CodeManifestInvalid, Verdict: readiness.Blocked, Detail: err.Error()}
	}
	w := x.writer(x.record, before)
	obstacles := make([]*readiness.Cause, len(objects))
	x.applied = make([][]byte, len(objects))
	put := func(ctx context.Context, i int, object manifest.Object) error {
		p, err := x.place(ctx, object, i)
		var created bool
		if err == nil {
			x.applied[i], created, err = w.put(ctx, p)
		}
		if err == nil && (x.options.Wait || before.halfDeleted) {
			err = stillDeleting(p, x.applied[i])
		}
		if cause, ok := errors.AsType[*readiness.Cause](err); ok && passes(cause) {
			obstacles[i] = ownKindIsSlow(cause, objects)
			return nil
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		if created && x.options.CleanupOnFail && !slices.Contains(x.at.Created, i) {
			x.at.Created, x.unsaved = append(x.at.Created, i), true
		}
		return err
	}
	overridden := overridden(objects, x.Namespace)
	err = x.beating(ctx, func(ctx context.Context) error {
		return inOrder(objects, kindOfObject, func(i int, object manifest.Object) error {
			if overridden[i] {
				return nil
			}
			return put(ctx, i, object)
		})
	})
	if i := slices.IndexFunc(obstacles, func(cause *readiness.Cause) bool { return cause != nil }); i >= 0 && err == nil {
		return obstacles[i], nil
	}
	return nil, err
}

// overridden marks the objects that the manifest has again further on. Helm applies them in turn, so the last wins.
func overridden(objects []manifest.Object, namespace string) []bool {
	marked, last := make([]bool, len(objects)), make(map[cluster.Ref]int, len(objects))
	for i, object := range objects {
		ref := cluster.Ref{Group: object.GroupVersionKind().Group, Kind: object.Kind, Namespace: cmp.Or(object.Namespace, namespace), Name: object.Name}
		if earlier, found := last[ref]; found && object.Name != "" {
			marked[earlier] = true
		}
		last[ref] = i
	}
	return marked
}

// stillDeleting returns an obstacle if an apply went to an object that is being deleted, and so will not last.
func stillDeleting(object placed, live []byte) error {
	if !bytes.Contains(live, []byte(`"deletionTimestamp"`)) {
		return nil
	}
	metadata, err := cluster.MetadataOf(live)
	if err != nil || metadata.DeletionTimestamp == nil {
		return err
	}
	detail := "an earlier object of this name is still being deleted"
	if len(metadata.Finalizers) > 0 {
		detail += ", and is held by " + strings.Join(metadata.Finalizers, ", ")
	}
	return &readiness.Cause{
		Code: readiness.CodeDeleting, Verdict: readiness.Blocked, Chain: []readiness.Ref{object.ref}, Detail: detail,
		Blocker: &readiness.Target{Ref: object.ref, Goal: readiness.Gone, UID: metadata.UID},
	}
}

// ownKindIsSlow keeps a release from being called blocked by a CRD that it has only just applied.
func ownKindIsSlow(cause *readiness.Cause, objects []manifest.Object) *readiness.Cause {
	if cause.Code != readiness.CodeKindNotServed || cause.Blocker == nil || !definesGroup(objects, cause.Blocker.Group) {
		return cause
	}
	slow := *cause
	slow.Verdict = readiness.Progressing
	return &slow
}

func (x *run) writer(rec *record.Record, before *earlier) *writer {
	return &writer{
		client: x.Client, serverSide: rec.ServerSide(), replace: x.options.Replace, stamp: manifest.Ownership(x.Name, x.Namespace),
		write:    cluster.Write{Force: x.options.ForceConflicts, Strict: rec.ServerSide() && !x.options.NoValidation},
		previous: before.forms, migrate: before.foreignFields,
	}
}

// awaitObjects waits for the manifest's objects to be ready.
func (x *run) awaitObjects(ctx context.Context) (*Wait, error) {
	if !x.options.Wait {
		x.StopWatching()
		return nil, nil
	}
	if err := x.watchObjects(ctx); err != nil {
		return nil, err
	}
	return x.await(ctx)
}

func (x *run) watchObjects(ctx context.Context) error {
	if x.watching(forStep) {
		return nil
	}
	objects, err := x.objectsOf(ctx, x.record)
	if err != nil {
		return err
	}
	options := readiness.Options{Legacy: x.options.LegacyWait, WaitForJobs: x.options.WaitForJobs, Checks: x.options.Checks}
	targets := make([]readiness.Target, len(objects))
	for i, object := range objects {
		targets[i].Ref = object.ref
		if x.applied != nil {
			targets[i].Observed = x.applied[object.index]
		} else {
			targets[i].Observed = x.expiry(object)
		}
		options.Release = append(options.Release, object.ref)
	}
	for _, index := range x.hooksOf(record.StepPostHooks) {
		hook := x.record.Hooks[index]
		if later, err := x.hookObjects(ctx, index); err == nil && !runsOnce(hook) && len(later) > 0 {
			options.Later = append(options.Later, later[0].ref)
		}
	}
	x.startWatch(x.key(forStep), targets, options)
	for i, object := range objects {
		x.wait.targets[i].Observed = x.expiry(object)
	}
	return nil
}

// expiry tells readiness that a Job, if it is absent, has been removed by its TTL. After a failure
// that proves nothing, since the Job may be what failed.
func (x *run) expiry(object placed) []byte {
	if x.at.Failure != nil {
		return nil
	}
	return timeToLive(object)
}
