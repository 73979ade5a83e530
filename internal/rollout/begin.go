package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

// Begin checks a draft against the cluster, applies its CRDs and stores it as the pending revision.
func (r *Release) Begin(ctx context.Context, draft *Draft, options Options) error {
	x := &run{Release: r, options: options, record: draft.Record, at: draft.Record.Checkpoint}
	err := x.prepare(ctx, draft)
	if err == nil {
		err = x.create(ctx)
	}
	if large, ok := errors.AsType[*record.TooLargeError](err); ok {
		return x.inDoubt(tooLarge(large, draft.Rendered.LargestFiles))
	}
	return x.failureOr(err)
}

// Check makes the checks that Begin starts with, and writes nothing.
func (r *Release) Check(ctx context.Context, draft *Draft, options Options) error {
	x := &run{Release: r, options: options, record: draft.Record, at: draft.Record.Checkpoint}
	return x.failureOr(x.preflight(ctx, draft))
}

func (x *run) prepare(ctx context.Context, draft *Draft) error {
	if err := x.preflight(ctx, draft); err != nil {
		return err
	}
	if x.at.Operation == plan.OpInstall {
		if err := x.inheritInstallHooks(ctx); err != nil {
			return err
		}
		if err := x.createNamespace(ctx); err != nil {
			return err
		}
	}
	written, err := x.applyCRDs(ctx, draft.Rendered.CRDs, x.options.CRDs)
	if written {
		x.at.Step = record.StepCRDs
	}
	return err
}

func (x *run) createNamespace(ctx context.Context) error {
	if !x.options.CreateNamespace {
		return nil
	}
	namespace := placed{ref: cluster.Ref{Version: "v1", Kind: "Namespace", Name: x.Namespace}}
	body, err := json.Marshal(corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: x.Namespace, Labels: map[string]string{"name": x.Namespace}},
	})
	if err != nil {
		return err
	}
	if _, err = x.Client.Create(ctx, namespace.ref, body, cluster.Write{MetadataOnly: true}); apierrors.IsAlreadyExists(err) {
		return nil
	}
	// A role within a namespace lets its holder read that, but not try to create it.
	if apierrors.IsForbidden(err) {
		if _, absent := x.Client.GetMetadata(ctx, namespace.ref); absent == nil {
			return nil
		}
	}
	return explain(namespace, err)
}

// start sets the clocks of a new operation.
func (x *run) start() {
	x.StopWatching()
	x.restartClock()
	x.at.Began, x.at.Deadline = x.at.Since, x.deadline()
	x.stamp(x.at)
}

func (x *run) create(ctx context.Context) error {
	x.start()
	if x.at.Step == record.StepPreHooks && len(x.hooksOf(record.StepPreHooks)) == 0 {
		x.at.Step = record.StepApply // That saves a checkpoint.
	}
	err := x.store.Create(ctx, x.record)
	if cause := readiness.ExplainError(x.store.Ref(x.record.Version), err); cause != nil {
		return cause
	}
	return err
}

func tooLarge(err *record.TooLargeError, largest []render.File) *record.Failure {
	files := make([]string, len(largest))
	for i, file := range largest {
		files[i] = fmt.Sprintf("%s (%d KiB)", file.Name, file.Bytes>>10)
	}
	return &record.Failure{
		Code: readiness.CodeRecordTooLarge, Verdict: readiness.Terminal, Message: err.Error() + "; the largest files are " + strings.Join(files, ", "),
	}
}

func (x *run) failureOr(err error) error {
	if failure := asFailure(err); failure != nil {
		return x.inDoubt(failure)
	}
	return err
}

// BeginRollback stores a copy of an earlier revision as the pending one. content says what that
// revision was made from, and wanted what is being asked for meanwhile.
func (r *Release) BeginRollback(ctx context.Context, to record.Head, content, wanted plan.Inputs, ociDigest string, options Options) error {
	target, err := r.Load(ctx, to)
	if err != nil {
		return err
	}
	if target.Namespace != r.Namespace {
		return &readiness.Cause{Code: readiness.CodeOwnedByAnother, Verdict: readiness.Blocked, Detail: fmt.Sprintf(
			"revision %d was made for the namespace %s, so there is no rolling back to it", to.Version, target.Namespace)}
	}
	rec, err := r.nextRecord(ctx, plan.OpRollback, options)
	if err != nil {
		return err
	}
	rec.Chart, rec.Config, rec.Manifest, rec.Hooks, rec.Labels = target.Chart, target.Config, target.Manifest, target.Hooks, maps.Clone(target.Labels)
	// Info.RollbackRevision stays unset: older versions of Flux would digest the record without it, and upgrade.
	rec.Info.Notes, rec.Info.Description = target.Info.Notes, fmt.Sprintf("Rollback to %d", to.Version)
	setApplyMethod(rec, target.ServerSide(), options)
	for _, hook := range rec.Hooks {
		hook.LastRun = releasev1.HookExecution{}
	}
	rec.Checkpoint = &record.Checkpoint{Operation: plan.OpRollback, Step: record.StepPreHooks, Content: content, For: wanted, OCIDigest: ociDigest}
	if to.Checkpoint != nil {
		rec.Checkpoint.CRDs = to.Checkpoint.CRDs
	}
	x := &run{Release: r, options: options, record: rec, at: rec.Checkpoint}
	return x.failureOr(x.create(ctx))
}

// BeginUninstall marks the latest revision as being uninstalled. If someone else had begun that,
// the hooks that they ran to success are not run again.
func (r *Release) BeginUninstall(ctx context.Context, op plan.Operation, wanted plan.Inputs, options Options) error {
	x, err := r.beginOnLatest(ctx, op, options)
	if err != nil {
		return err
	}
	x.at.For, x.at.Incomplete = wanted, x.record.Info.Status != common.StatusDeployed
	for _, index := range x.hooksOf(record.StepPreHooks) {
		if last := x.record.Hooks[index].LastRun; x.record.Info.Status == common.StatusUninstalling && last.Phase == releasev1.HookPhaseSucceeded {
			x.at.Hooks = append(x.at.Hooks, record.HookRun{
				Step: record.StepPreHooks, Index: index, Phase: last.Phase, Started: last.StartedAt, Completed: last.CompletedAt,
			})
		}
	}
	x.record.Info.Status, x.record.Info.Description = pendingStatus(op)
	x.record.Info.Deleted = now()
	return r.store.Update(ctx, x.record)
}

// BeginTest starts the tests of the latest revision, which is deployed and was made from content.
// If they have failed before, only those that did not succeed are run.
func (r *Release) BeginTest(ctx context.Context, content plan.Inputs, options Options) error {
	if head := r.History().Latest(); r.Holds(head) && head.Checkpoint.Operation == plan.OpTest && head.Checkpoint.Failure != nil &&
		head.Checkpoint.Content == content {
		return r.Retry(ctx, options)
	}
	x, err := r.beginOnLatest(ctx, plan.OpTest, options)
	if err != nil {
		return err
	}
	x.at.Content = content
	return x.save(ctx)
}

// beginOnLatest gives the latest revision a checkpoint for another operation, and does not store it.
func (r *Release) beginOnLatest(ctx context.Context, op plan.Operation, options Options) (*run, error) {
	rec, err := r.Load(ctx, *r.History().Latest())
	if err != nil {
		return nil, err
	}
	at := &record.Checkpoint{Operation: op, Step: sequence(op)[0]}
	if before := rec.Checkpoint; before != nil {
		at.Content, at.OCIDigest, at.Force, at.CRDs = before.Content, before.OCIDigest, before.Force, before.CRDs
	}
	rec.Checkpoint = at
	x := &run{Release: r, options: options, record: rec, at: at}
	x.start()
	return x, nil
}
