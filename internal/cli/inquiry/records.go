package inquiry

import (
	"cmp"
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

const recordCacheBytes = 32 << 20

// Records is the Helm release behind a subject, for someone who only looks on.
type Records struct {
	*rollout.Release

	hr     *helmv2.HelmRelease
	values render.Values
	learnt map[types.UID]bool
}

// Redact hides the values that the HelmRelease takes from Secrets, and that the loaded revisions may have taken.
func (r *Records) Redact(text string) string { return r.values.Secrets.Redact(text) }

// Load returns a revision's record, and learns what to hide of its values.
func (r *Records) Load(ctx context.Context, head record.Head) (*record.Record, error) {
	rec, err := r.Release.Load(ctx, head)
	if err != nil || r.hr == nil || r.learnt[head.UID] {
		return rec, err
	}
	stored, err := rec.Values()
	r.values.HideStored(r.hr, stored)
	r.learnt[head.UID] = err == nil
	return rec, err
}

// Records reads the history of the Helm release behind a subject, in whichever cluster that is.
func (c Cluster) Records(ctx context.Context, subject *Subject) (*Records, error) {
	records := &Records{hr: subject.HR, learnt: map[types.UID]bool{}}
	target := rollout.Target{Client: c.Client, Name: subject.Ref.Name, Namespace: subject.Ref.Namespace, StorageNamespace: subject.Ref.Namespace}
	switch {
	case subject.HR != nil:
		asUser := subject.HR.DeepCopy()
		asUser.Spec.ServiceAccountName = ""
		client, err := release.NewClients(c.Client, c.Typed, release.Policy{}).For(ctx, asUser)
		if err != nil {
			return nil, err
		}
		target = release.TargetOf(subject.HR)
		target.Client = client
		records.values, _ = render.ComposeValues(ctx, c.Typed, subject.HR) // Without them, more of each revision is hidden.
	case subject.App != nil:
		return nil, fmt.Errorf("the HelmRelease behind %s does not exist, or you may not read it", subject.Ref)
	}
	records.Release = (&rollout.Engine{Records: record.NewCache(recordCacheBytes)}).Open(ctx, target, func() {})
	if subject.History != nil {
		records.Assume(subject.History)
		return records, nil
	}
	return records, records.Refresh(ctx)
}

// Revision is the latest revision, what it waits for or failed on, and by which rules.
type Revision struct {
	Head      record.Head
	Record    *record.Record
	Operation plan.Operation
	Options   rollout.Options
	Targets   []readiness.Target
}

// Rules returns how the revision's targets are judged.
func (r *Revision) Rules() readiness.Options {
	return readiness.Options{Legacy: r.Options.LegacyWait, WaitForJobs: r.Options.WaitForJobs, Checks: r.Options.Checks}
}

// Latest loads the latest revision, which must exist.
func (r *Records) Latest(ctx context.Context) (*Revision, error) {
	head := r.History().Latest()
	revision := &Revision{Head: *head, Operation: release.RevisionOf(head, false).Operation, Options: rollout.Options{Wait: true, WaitForJobs: true}}
	switch {
	case head.Checkpoint != nil:
		revision.Operation = head.Checkpoint.Operation
	case revision.Operation == "":
		revision.Operation = plan.OpUninstall
	case revision.Operation == plan.OpUpgrade && head.Version == 1:
		revision.Operation = plan.OpInstall
	}
	var err error
	if r.hr != nil {
		revision.Options = release.Policy{}.RolloutOptions(r.hr, revision.Operation)
		revision.Options.Checks, _ = release.HealthChecks(r.hr) // The status reports a check that does not compile.
	}
	if revision.Record, err = r.Load(ctx, *head); err != nil {
		return nil, err
	}
	r.Namespace = cmp.Or(revision.Record.Namespace, r.Namespace) // Records may be kept apart from the objects.
	revision.Targets, err = r.Awaited(ctx, revision.Record, revision.Operation)
	return revision, err
}
