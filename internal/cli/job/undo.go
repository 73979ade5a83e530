package job

import (
	"context"
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/utils/ptr"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
)

// Revision returns a revision's record. Zero means the one before the latest, as in helm rollback.
func (j *Job) Revision(ctx context.Context, version int) (*record.Record, error) {
	latest := j.latest().Version
	if version == 0 {
		version = latest - 1
	}
	switch head := j.release.History().Find(version); {
	case latest == 0:
		return nil, j.notFound()
	case version == 0:
		return nil, fmt.Errorf("release %s has no earlier revision", j)
	case head == nil:
		return nil, fmt.Errorf("release %s has no revision %d; headway history lists those that it has", j, version)
	default:
		return j.release.Load(ctx, *head)
	}
}

// Rollback rolls out a copy of the revision that Revision returns, and returns the copy.
func (j *Job) Rollback(ctx context.Context, version int, options rollout.Options) (*record.Record, error) {
	// Nothing is cancelled or unlocked for the sake of a revision that does not exist.
	if _, err := j.Revision(ctx, version); err != nil {
		return nil, err
	}
	wanted := plan.Inputs{Identity: fmt.Sprintf("rollback to %d", version)}
	return j.run(ctx, operation{
		Job: plan.Job{Operation: plan.OpRollback, For: wanted, Timeout: options.Timeout}, options: options,
		begin: func(ctx context.Context) error {
			target, err := j.Revision(ctx, version)
			if err != nil {
				return err
			}
			if options.Replace && ptr.Deref(options.ServerSide, target.ServerSide()) {
				return errReplaceOnServer
			}
			var content plan.Inputs
			if target.Checkpoint != nil {
				content = target.Checkpoint.Content
			}
			return j.release.BeginRollback(ctx, *j.release.History().Find(target.Version), content, wanted, "", options)
		},
	})
}

// Latest returns the record of the newest revision.
func (j *Job) Latest(ctx context.Context) (*record.Record, error) {
	return j.Revision(ctx, j.latest().Version)
}

// Uninstall removes the release, and returns the record of its last revision.
func (j *Job) Uninstall(ctx context.Context, options rollout.Options) (*record.Record, error) {
	last, err := j.Latest(ctx)
	switch {
	case err != nil:
		return nil, err
	case last.Info.Status != common.StatusUninstalled:
		return j.uninstall(ctx, plan.OpUninstall, options)
	case options.KeepHistory:
		return nil, fmt.Errorf("release %s has been uninstalled already", j)
	}
	return last, j.release.Purge(ctx)
}

func (j *Job) uninstall(ctx context.Context, op plan.Operation, options rollout.Options) (*record.Record, error) {
	uninstall := operation{
		Job: plan.Job{Operation: op, Timeout: options.Timeout}, options: options,
		begin: func(ctx context.Context) error { return j.release.BeginUninstall(ctx, op, plan.Inputs{}, options) },
	}
	rec, err := j.run(ctx, uninstall)
	if err == nil || rec == nil || ctx.Err() != nil || !j.revision().Emptied {
		return rec, err
	}
	// As in helm, a post-delete hook's failure is reported, and the release is gone all the same.
	if after, unknown := j.release.Follow(ctx, options); unknown != nil || after.HookRunning {
		return rec, err
	}
	a := &acquisition{Job: j, op: uninstall, first: j.latest()}
	if trouble := a.pastHook(ctx, j.release.SkipHooks); trouble != nil {
		return rec, errors.Join(err, trouble)
	}
	_, trouble := j.release.Advance(ctx, options)
	return rec, errors.Join(err, trouble)
}
