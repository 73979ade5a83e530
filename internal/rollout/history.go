package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/headwaycd/headway/internal/record"
)

// lastDeployed returns the newest revision that is marked deployed, or zero.
func lastDeployed(history record.History) int {
	for _, head := range slices.Backward(history) {
		if head.Status == common.StatusDeployed {
			return head.Version
		}
	}
	return 0
}

// lastSwept returns the newest revision that is known to have deleted what earlier ones left, or zero.
func lastSwept(history record.History) int {
	for _, head := range slices.Backward(history) {
		at := head.Checkpoint
		pastApply := at != nil && !at.Operation.Uninstalls() && (at.Step == record.StepWait || at.Step == record.StepPostHooks)
		if pastApply || head.Status == common.StatusDeployed || head.Status == common.StatusUninstalled {
			return head.Version
		}
	}
	return 0
}

// overtaken reports whether a record claims to be current, though a later one is.
func overtaken(head record.Head, current int) bool {
	return head.Version < current && (head.Status == common.StatusDeployed || head.Status.IsPending() && head.Checkpoint != nil)
}

// Untidy reports whether a revision before the last deployed one is still marked deployed, or was
// left pending when the helm command overtook it.
func (r *Release) Untidy() bool {
	current := lastDeployed(r.History())
	return slices.ContainsFunc(r.History(), func(head record.Head) bool { return overtaken(head, current) })
}

// Tidy prunes the history, and closes the revisions that make it Untidy.
func (r *Release) Tidy(ctx context.Context, options Options) error {
	if err := r.prune(ctx, options.MaxHistory); err != nil {
		return err
	}
	return r.closeBefore(ctx, lastDeployed(r.History()))
}

func (r *Release) closeBefore(ctx context.Context, current int) error {
	for _, head := range r.History() {
		if !overtaken(head, current) {
			continue
		}
		rec, err := r.Load(ctx, head)
		if err != nil {
			return err
		}
		if rec.Info.Status = common.StatusSuperseded; head.Status.IsPending() {
			rec.Info.Status, rec.Info.Description, rec.Checkpoint = common.StatusFailed, "Overtaken by a later revision", nil
		}
		if err := r.store.Update(ctx, rec); err != nil {
			return err
		}
	}
	return nil
}

// prune deletes the oldest revisions beyond a limit, but never the latest, the last deployed one, or
// the only record of objects that are still to be deleted.
func (r *Release) prune(ctx context.Context, limit int) error {
	history, deployed := r.History(), lastDeployed(r.History())
	swept := lastSwept(history)
	for _, head := range history {
		if limit <= 0 || len(r.History()) <= limit || head.Version == history.Latest().Version {
			break
		}
		if owed := head.Version >= swept && head.Checkpoint != nil && !neverApplied(head); head.Version != deployed && !owed {
			if err := r.store.Delete(ctx, head); err != nil {
				return err
			}
		}
	}
	return nil
}

// purge deletes every record. The latest goes last, since its checkpoint says that the rest is to go.
func (x *run) purge(ctx context.Context) error {
	if len(x.at.Hooks) > 0 && len(x.History()) > 1 {
		if err := x.save(ctx); err != nil {
			return err
		}
	}
	return x.Purge(ctx)
}

// Purge deletes the records of a release that has been uninstalled.
func (r *Release) Purge(ctx context.Context) error {
	for _, head := range r.History() {
		if err := r.store.Delete(ctx, head); err != nil {
			return err
		}
	}
	return nil
}

// Unlock marks the latest revision, whose operation was abandoned, as over. Nothing is deleted,
// even if that was an uninstall.
func (r *Release) Unlock(ctx context.Context) error {
	rec, err := r.Load(ctx, *r.History().Latest())
	if err != nil {
		return err
	}
	r.StopWatching()
	rec.Info.Description = fmt.Sprintf("Release unlocked from stale state '%s'", rec.Info.Status)
	rec.Info.Status = common.StatusFailed
	if at := rec.Checkpoint; at != nil && at.Operation.Uninstalls() && at.Step == record.StepPreHooks && !at.Incomplete {
		// It is still whole, and so remains the revision to roll back to.
		rec.Info.Status, rec.Info.Deleted = common.StatusSuperseded, time.Time{}
	}
	rec.Checkpoint = nil
	return r.store.Update(ctx, rec)
}

// MarkFollowed marks a revision as followed by the latest. It returns record.ErrStale if someone has written to it since head was read.
func (r *Release) MarkFollowed(ctx context.Context, head record.Head) error {
	return r.store.MarkFollowed(ctx, head, r.History().Latest().UID)
}

// Withdraw deletes the latest revision, which must not have taken a step.
func (r *Release) Withdraw(ctx context.Context) error {
	return r.store.Delete(ctx, *r.History().Latest())
}
