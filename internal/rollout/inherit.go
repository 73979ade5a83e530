package rollout

import (
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
)

// inheritInstallHooks keeps a second revision of a first install from repeating the hooks that
// are meant to run once, such as one that generates a password, when objects may be using their work.
func (x *run) inheritInstallHooks(ctx context.Context) error {
	head := x.History().Latest()
	if head == nil || head.Status != common.StatusFailed {
		return nil
	}
	if applied, err := x.appliedSinceUninstall(ctx); !applied {
		return err
	}
	failed, err := x.Load(ctx, *head)
	if err != nil {
		return err
	}
	done := map[[2]string]releasev1.HookExecution{}
	for _, hook := range failed.Hooks {
		// Helm stores a hook's success only with the next hook or the outcome, so a killed helm leaves its last one running.
		succeeded := hook.LastRun.Phase == releasev1.HookPhaseSucceeded || hook.LastRun.Phase == releasev1.HookPhaseRunning && head.Checkpoint == nil
		if succeeded && slices.Contains(hook.Events, releasev1.HookPreInstall) {
			done[[2]string{hook.Kind, hook.Name}] = hook.LastRun
		}
	}
	for _, index := range x.hooksOf(record.StepPreHooks) {
		hook := x.record.Hooks[index]
		last, succeeded := done[[2]string{hook.Kind, hook.Name}]
		scaffolding := !runsOnce(hook) && deletedOn(hook, releasev1.HookSucceeded)
		if succeeded && !scaffolding && !slices.Contains(hook.Events, releasev1.HookPreUpgrade) {
			x.at.Hooks = append(x.at.Hooks, record.HookRun{
				Step: record.StepPreHooks, Index: index, Phase: releasev1.HookPhaseSucceeded, Started: last.StartedAt, Completed: last.CompletedAt,
			})
		}
	}
	return nil
}

// appliedSinceUninstall reports whether the present install has got past its hooks, in any revision.
func (r *Release) appliedSinceUninstall(ctx context.Context) (bool, error) {
	for _, head := range slices.Backward(r.History()) {
		switch {
		case head.Status == common.StatusUninstalled:
			return false, nil
		case head.Checkpoint == nil:
			if applied, err := r.strangerApplied(ctx, head); applied || err != nil {
				return applied, err
			}
		case !neverApplied(head):
			return true, nil
		}
	}
	return false, nil
}

// strangerApplied tells by its hooks, or else by its objects, whether an install without a checkpoint got past its hooks.
func (r *Release) strangerApplied(ctx context.Context, head record.Head) (bool, error) {
	rec, err := r.Load(ctx, head)
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(rec.Hooks, func(hook *releasev1.Hook) bool {
		return slices.Contains(hook.Events, releasev1.HookPreInstall) && hook.LastRun.Phase != releasev1.HookPhaseSucceeded
	}) {
		return true, nil
	}
	objects, err := r.objectsOf(ctx, rec)
	if err != nil {
		return false, err
	}
	for _, object := range objects {
		switch live, err := r.Client.GetMetadata(ctx, object.ref); {
		case gone(err), apierrors.IsForbidden(err):
		case err != nil:
			return false, explain(object, err)
		case live.CreationTimestamp.Time.Before(head.Created): // It was kept, or marked for adoption.
		case marks(live).Includes(manifest.Ownership(r.Name, r.Namespace)):
			return true, nil
		}
	}
	return false, nil
}
