package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"
	chartvalues "helm.sh/helm/v4/pkg/chart/common/util"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

var errReplaceOnServer = errors.New("--force-replace does not go with server-side apply: add --server-side=false")

// Reuse says what becomes of the current revision's values.
type Reuse int

const (
	// ReuseIfNone keeps them only if no values are given.
	ReuseIfNone Reuse = iota
	// Reset drops them.
	Reset
	// ReuseAll lays the given values over them, and keeps the old chart's defaults too.
	ReuseAll
	// ResetThenReuse lays the given values over them, with the new chart's defaults.
	ResetThenReuse
)

// Upgrade is what helm upgrade is told.
type Upgrade struct {
	Chart  Chart
	Values map[string]any
	Reuse  Reuse
	// Labels go on the record. The value "null" removes one.
	Labels  map[string]string
	Options rollout.Options

	Install, RollbackOnFailure                 bool
	SkipSchemaValidation, EnableDNS, NoLookups bool
}

// inputs identifies the request, so that only the same one resumes its revision.
func (u Upgrade) inputs() plan.Inputs {
	// Encoding these cannot fail.
	rest, _ := json.Marshal([]any{u.Chart.Digest, u.Reuse, u.Labels, u.Options.ServerSide, u.Options.CRDs, u.Options.NoHooks, u.SkipSchemaValidation, u.EnableDNS})
	return plan.Inputs{
		ChartName: u.Chart.Name, ChartVersion: u.Chart.Version, Values: render.DigestValues(u.Values), Identity: digest.FromBytes(rest).Encoded()[:32],
	}
}

// Upgrade installs or upgrades the release, and returns the new revision.
func (j *Job) Upgrade(ctx context.Context, u Upgrade) (*record.Record, error) {
	if at := j.latest().Checkpoint; at != nil && strings.HasPrefix(at.Holder, helmv2.HelmReleaseKind+"/") {
		j.view.Say("Warning: %s manages this release, and will undo the change unless it is suspended.", at.Holder)
	}
	before := j.revision()
	fresh := before.State == plan.Absent || before.State == plan.Running && before.Operation == plan.OpInstall && j.latest().Version == 1
	rec, err := j.run(ctx, operation{
		Job: plan.Job{Operation: plan.OpUpgrade, For: u.inputs(), Timeout: u.Options.Timeout}, options: u.Options,
		redraft: func(ctx context.Context) (*rollout.Draft, error) {
			draft, _, err := j.draft(ctx, u)
			return draft, err
		},
		begin: func(ctx context.Context) error {
			fresh = j.revision().State == plan.Absent
			draft, options, err := j.draft(ctx, u)
			if err != nil {
				return err
			}
			return j.release.Begin(ctx, draft, options)
		},
	})
	if err != nil && rec != nil && u.RollbackOnFailure {
		return rec, fmt.Errorf("%w\n%s", err, j.undo(context.WithoutCancel(ctx), rec.Checkpoint.Operation, fresh, u.Options))
	}
	return rec, err
}

// Preview returns the revision that Upgrade would store, and writes nothing.
func (j *Job) Preview(ctx context.Context, u Upgrade) (*record.Record, error) {
	draft, options, err := j.draft(ctx, u)
	// As in helm, only an install that is not to ask the server goes unchecked.
	if err == nil && (!u.NoLookups || draft.Record.Checkpoint.Operation == plan.OpUpgrade) {
		err = j.release.Check(ctx, draft, options)
	}
	if err != nil {
		return nil, err
	}
	draft.Record.Info.Description = "Dry run complete"
	return draft.Record, nil
}

func (j *Job) draft(ctx context.Context, u Upgrade) (*rollout.Draft, rollout.Options, error) {
	options, absent := u.Options, j.revision().State == plan.Absent
	if absent && !u.Install {
		return nil, options, fmt.Errorf("%w; add --install to install it", j.notFound())
	}
	op, err := j.release.NextOperation(ctx)
	if err != nil {
		return nil, options, err
	}
	if op == plan.OpUpgrade {
		options.CRDs = helmv2.Skip // Helm installs crds/ once, and never upgrades them.
	}
	desired := rollout.Desired{
		Render: render.Request{
			Chart: u.Chart.File, Values: u.Values, CheckInstallable: true, SkipSchemaValidation: u.SkipSchemaValidation, EnableDNS: u.EnableDNS,
		},
		ReuseValues: u.Reuse == ReuseAll && op == plan.OpUpgrade, NoLookups: u.NoLookups, Inputs: u.inputs(),
	}
	if !absent && !desired.ReuseValues {
		if desired.Render.Values, err = j.withCurrentValues(ctx, u); err != nil {
			return nil, options, err
		}
	}
	draft, err := j.release.Render(ctx, op, desired, options)
	if err != nil {
		return nil, options, err
	}
	if options.Replace && draft.Record.ServerSide() {
		return nil, options, errReplaceOnServer
	}
	for _, warning := range draft.Rendered.Warnings {
		j.view.Say("Warning: %s", warning)
	}
	at := draft.Record.Checkpoint
	at.For, at.Content.Values = desired.Inputs, render.DigestValues(draft.Rendered.Config)
	draft.Record.Labels = withLabels(draft.Record.Labels, u.Labels)
	return draft, options, nil
}

func (j *Job) withCurrentValues(ctx context.Context, u Upgrade) (map[string]any, error) {
	if u.Reuse == Reset || u.Reuse == ReuseIfNone && len(u.Values) > 0 {
		return u.Values, nil
	}
	current, err := j.release.Current(ctx)
	if err != nil {
		return nil, err
	}
	values, err := current.Values()
	if err != nil || len(u.Values) == 0 {
		return values, err
	}
	return chartvalues.CoalesceTables(u.Values, values), nil
}

func withLabels(inherited, given map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, inherited)
	maps.Copy(labels, given)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "null" })
	return labels
}

// undo clears up after a failed install or upgrade, and says how that went.
func (j *Job) undo(ctx context.Context, failed plan.Operation, fresh bool, options rollout.Options) string {
	options.Description, options.CleanupOnFail = "", false
	target := release.RollbackTarget(&helmv2.HelmRelease{}, j.release.History())
	switch plan.Undo(failed, fresh, target) {
	case plan.OpRollback:
		if _, err := j.Rollback(ctx, target, options); err != nil {
			return fmt.Sprintf("It could not be rolled back to revision %d: %v", target, err)
		}
		return fmt.Sprintf("It has been rolled back to revision %d.", target)
	case plan.OpUninstallRemediation:
		if _, err := j.uninstall(ctx, plan.OpUninstallRemediation, options); err != nil {
			return fmt.Sprintf("It could not be uninstalled: %v", err)
		}
		return "It has been uninstalled."
	default:
		return "It was left as it is: there is no earlier good revision, and the objects of an earlier attempt may be in use."
	}
}
