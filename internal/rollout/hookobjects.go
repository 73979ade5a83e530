package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

// hookObjects resolves a hook's manifest, which nearly always holds one object.
func (x *run) hookObjects(ctx context.Context, index int) ([]placed, error) {
	return x.objectsOfHook(ctx, x.record, index)
}

func (r *Release) objectsOfHook(ctx context.Context, rec *record.Record, index int) ([]placed, error) {
	if index < 0 || index >= len(rec.Hooks) {
		return nil, nil
	}
	hook := rec.Hooks[index]
	objects, err := manifest.Parse(hook.Manifest)
	if err != nil {
		return nil, &readiness.Cause{Code: readiness.CodeManifestInvalid, Verdict: readiness.Terminal, Detail: hook.Path + ": " + err.Error()}
	}
	all := make([]placed, len(objects))
	for i, object := range objects {
		object.Source = hook.Path
		if object.Name == "" {
			// A name from the server could not be found again after a restart.
			suffix := sha256.Sum256(fmt.Append(nil, rec.UID(), index, i))
			object.Name = fmt.Sprintf("%.58s%.5s", object.GenerateName, fmt.Sprintf("%x", suffix))
			if object.JSON, err = jsonpatch.MergePatch(object.JSON, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, object.Name)); err != nil {
				return nil, err
			}
		}
		if all[i], err = r.place(ctx, object, i); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// removePrevious deletes what an earlier run of a hook left under its name, and waits until it has gone.
func (x *run) removePrevious(ctx context.Context, index int, objects []placed) (*Wait, error) {
	if x.watching(forHookRemoval(index)) {
		return x.await(ctx)
	}
	hook := x.record.Hooks[index]
	var lingering []readiness.Target
	for _, object := range objects {
		remove := deletedOn(hook, releasev1.HookBeforeHookCreation)
		if !remove && runsOnce(hook) {
			var err error
			if remove, err = x.isDeadHook(ctx, object); err != nil {
				return nil, err
			}
		}
		if !remove {
			continue
		}
		target, err := x.delete(ctx, object, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		if err != nil {
			return nil, err
		}
		lingering = append(lingering, target)
	}
	x.startWatch(x.key(forHookRemoval(index)), lingeringOnly(lingering), readiness.Options{})
	return x.await(ctx)
}

// isDeadHook reports whether a hook's name is taken by an earlier hook that failed or is being
// deleted. Without a delete policy, that would fail every later attempt.
func (x *run) isDeadHook(ctx context.Context, object placed) (bool, error) {
	live, err := x.Client.Get(ctx, object.ref)
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, explain(object, err)
	}
	metadata, err := cluster.MetadataOf(live)
	if err != nil || metadata.Annotations[releasev1.HookAnnotation] == "" {
		return false, err
	}
	report := x.Client.Observer.Inspect(ctx, []readiness.Target{{Ref: object.ref, Goal: readiness.Complete, Observed: live}}, readiness.Options{})
	dead := report.Verdict != readiness.Done && (!pending(report.Verdict) || !report.Objects[0].Started)
	return dead || metadata.DeletionTimestamp != nil, ctx.Err()
}

// createHook creates a hook's object and returns it. With attach, one that exists is left as it is.
func (x *run) createHook(ctx context.Context, object placed, attach bool) ([]byte, error) {
	if attach {
		if live, err := x.Client.Get(ctx, object.ref); !apierrors.IsNotFound(err) {
			return live, explain(object, err)
		}
	}
	// A Job that its TTL removes while nobody watches takes its outcome with it. So the TTL is set
	// only once the outcome has been stored: see clearHooks.
	if timeToLive(object) != nil {
		var err error
		if object.JSON, err = jsonpatch.MergePatch(object.JSON, []byte(`{"spec":{"ttlSecondsAfterFinished":null}}`)); err != nil {
			return nil, err
		}
	}
	w := x.writer(x.record, &earlier{})
	w.stamp, w.replace = manifest.Metadata{}, false
	live, _, err := w.put(ctx, object)
	if attach && err == nil {
		// Its time has not been running while nobody was there to create it.
		x.restartClock()
		x.at.OpenHook().Started = x.at.Since
	}
	return live, err
}

// timeToLive returns the patch that sets a Job's TTL, or nil if it has none.
func timeToLive(object placed) []byte {
	var job struct {
		Spec struct {
			TTL *int32 `json:"ttlSecondsAfterFinished"`
		} `json:"spec"`
	}
	if object.Kind != "Job" || object.ref.Group != "batch" || json.Unmarshal(object.JSON, &job) != nil || job.Spec.TTL == nil {
		return nil
	}
	return fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, *job.Spec.TTL)
}

// clearHooks applies delete policies and TTLs to the step's hooks, last first, and returns what
// lingers. While a hook is still running it does nothing, since that may need the others.
func (x *run) clearHooks(ctx context.Context) ([]readiness.Target, error) {
	if x.at.OpenHook() != nil {
		return nil, nil
	}
	var lingering []readiness.Target
	// The runs say which hooks there are, since the options may have disabled them since.
	for _, run := range slices.Backward(x.at.Hooks) {
		index := run.Index
		if run.Step != x.at.Step || index < 0 || index >= len(x.record.Hooks) {
			continue
		}
		hook, policy := x.record.Hooks[index], releasev1.HookFailed
		if run.Phase == releasev1.HookPhaseSucceeded {
			policy = releasev1.HookSucceeded
		}
		if remove := deletedOn(hook, policy); remove || hook.Kind == "Job" {
			targets, err := x.clearHook(ctx, index, remove)
			if err != nil {
				return nil, err
			}
			lingering = append(lingering, targets...)
		}
	}
	return lingeringOnly(lingering), nil
}

func (x *run) clearHook(ctx context.Context, index int, remove bool) ([]readiness.Target, error) {
	objects, err := x.hookObjects(ctx, index)
	if err != nil {
		return nil, err
	}
	targets := make([]readiness.Target, len(objects))
	for i, object := range objects {
		ttl := timeToLive(object)
		if !remove && ttl == nil {
			continue
		}
		// The object is the only evidence of the hook's outcome until that is stored.
		if err := x.save(ctx); err != nil {
			return nil, err
		}
		if remove {
			targets[i], err = x.delete(ctx, object, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		} else if _, err = x.Client.Patch(ctx, object.ref, types.MergePatchType, ttl, cluster.Write{MetadataOnly: true}); apierrors.IsNotFound(err) {
			err = nil
		} else {
			err = explain(object, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}
