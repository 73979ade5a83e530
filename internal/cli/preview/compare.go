package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/drift"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

const recordCacheBytes = 64 << 20

// comparison is the preview of one release.
type comparison struct {
	*Previewer
	// hr is the spec to preview, with the status that the cluster has. live is empty if it has none.
	hr, live *helmv2.HelmRelease
	// values are those of hr, and before those of live, whose Secrets must stay hidden too.
	values, before render.Values
	result         *Result
}

func (c *comparison) redact(text string) string {
	return c.before.Secrets.With(c.values.Secrets).Redact(text)
}

func (c *comparison) note(format string, args ...any) {
	c.result.Notes = append(c.result.Notes, c.redact(fmt.Sprintf(format, args...)))
}

func (c *comparison) compare(ctx context.Context) error {
	file, chart, err := c.chart(ctx, c.hr)
	if err != nil {
		return err
	}
	c.result.Chart, c.result.Version = chart.Name, chart.Version
	if c.hr.Spec.Suspend {
		c.note("It is suspended, so nothing changes until it is resumed.")
	}
	target, err := c.open(ctx, c.hr)
	if err != nil {
		return err
	}
	if release.Moved(c.hr, chart.Name) {
		if err := c.uninstall(ctx, target); err != nil {
			return err
		}
	}
	deployed, err := c.deployedAsAsked(ctx, target, chart)
	switch {
	case err != nil:
		return err
	case deployed != nil:
		return c.correct(ctx, target, deployed)
	}
	return c.rollOut(ctx, target, file)
}

// open reads the history of a spec's Helm release, as the spec's identity.
func (c *comparison) open(ctx context.Context, hr *helmv2.HelmRelease) (*rollout.Release, error) {
	identity, policy := hr.DeepCopy(), c.Policy
	if c.AsUser {
		identity.Spec.ServiceAccountName, policy.DefaultServiceAccount = "", ""
	}
	target := release.TargetOf(hr)
	var err error
	if target.Client, err = release.NewClients(c.Cluster.Client, c.reader(), policy).For(ctx, identity); err != nil {
		return nil, err
	}
	opened := (&rollout.Engine{Renderer: c.Renderer, Records: record.NewCache(recordCacheBytes)}).Open(ctx, target, func() {})
	err = opened.Refresh(ctx)
	if apierrors.IsForbidden(err) && target.Client.Config.Impersonate.UserName != c.Cluster.Client.Config.Impersonate.UserName {
		err = fmt.Errorf("%w; --own-identity compares with your rights in place of the release's", err)
	}
	if err == nil && render.UsesSecrets(c.live) {
		err = c.hideStored(ctx, opened)
	}
	return opened, err
}

// hideStored learns the values of each revision whose objects may be in the cluster.
func (c *comparison) hideStored(ctx context.Context, target *rollout.Release) error {
	for _, head := range slices.Backward(target.History()) {
		rec, err := target.Load(ctx, head)
		if err != nil {
			return err
		}
		stored, err := rec.Values()
		if c.before.HideStored(c.live, stored); err != nil || head.Status == common.StatusDeployed {
			return err
		}
	}
	return nil
}

// deployedAsAsked returns the latest revision if the controller would make no new one.
func (c *comparison) deployedAsAsked(ctx context.Context, target *rollout.Release, chart release.Chart) (*record.Record, error) {
	head := target.History().Latest()
	latest := release.RevisionOf(head, target.Holds(head))
	if latest.State != plan.Deployed {
		return nil, nil
	}
	rec, err := target.Load(ctx, *head)
	if err != nil {
		return nil, err
	}
	if rec.Namespace != target.Namespace {
		return nil, nil
	}
	if head.Checkpoint == nil {
		snapshot, _, err := release.StrangerSnapshot(c.live, rec)
		if err != nil {
			return nil, err
		}
		latest.Content = release.StrangerContent(c.live, snapshot, c.Policy.Inputs(c.live, chart, ""))
	}
	if !latest.Content.SameContent(c.Policy.Inputs(c.hr, chart, c.values.Digest)) {
		return nil, nil
	}
	return rec, nil
}

// correct finds what drift correction would do. Nothing is rendered, since the controller would not.
func (c *comparison) correct(ctx context.Context, target *rollout.Release, deployed *record.Record) error {
	spec := c.hr.GetDriftDetection()
	if spec.GetMode() != helmv2.DriftDetectionEnabled {
		return nil
	}
	objects, err := deployed.Objects()
	if err != nil {
		return err
	}
	if err = c.detect(ctx, target, drift.Input{Objects: objects, Ignore: spec.Ignore}); len(c.result.Changes) > 0 {
		c.result.Action = ActionCorrect
	}
	return err
}

// uninstall finds what goes with the release that a moved spec leaves behind.
func (c *comparison) uninstall(ctx context.Context, next *rollout.Release) error {
	old, err := c.open(ctx, c.live)
	if err != nil {
		return err
	}
	c.note("The Helm release %s/%s is UNINSTALLED first, since the spec names another release, namespace or chart.", old.Namespace, old.Name)
	dropped, err := old.Dropped(ctx, nil)
	if err != nil {
		return err
	}
	if old.Name == next.Name && old.StorageNamespace == next.StorageNamespace {
		next.Assume(nil)
	}
	return c.detect(ctx, old, drift.Input{Preview: true, Dropped: dropped})
}

func (c *comparison) rollOut(ctx context.Context, target *rollout.Release, file render.Chart) error {
	op, err := target.NextOperation(ctx)
	if err != nil {
		return err
	}
	options := c.Policy.RolloutOptions(c.hr, op)
	draft, err := target.Render(ctx, op, c.Policy.Desired(c.hr, op, file, c.values.Map), options)
	if err != nil {
		return err
	}
	c.result.Action = string(op)
	c.noteCRDs(ctx, target, draft, options.CRDs)
	for _, stage := range rollout.Stages(draft.Record, op, options) {
		names := make([]string, len(stage.Hooks))
		for i, hook := range stage.Hooks {
			names[i] = hook.Kind + " " + hook.Name
		}
		if len(names) > 0 {
			c.note("The %s run: %s.", stage.Step, strings.Join(names, ", "))
		}
	}
	dropped, err := target.Dropped(ctx, draft.Rendered.Objects)
	if err != nil {
		return err
	}
	dryRun, err := target.DryRun(ctx, draft, options)
	if err != nil {
		return err
	}
	return c.detect(ctx, target, drift.Input{Objects: draft.Rendered.Objects, Preview: true, Dropped: dropped, DryRun: dryRun})
}

func (c *comparison) noteCRDs(ctx context.Context, target *rollout.Release, draft *rollout.Draft, policy helmv2.CRDsPolicy) {
	for _, name := range draft.Record.Checkpoint.CRDs {
		if _, err := target.Client.GetMetadata(ctx, rollout.CRDRef(name)); apierrors.IsNotFound(err) {
			c.note("The CRD %s is created.", name)
		} else if policy == helmv2.CreateReplace {
			c.note("The CRD %s is replaced by the chart's.", name)
		}
	}
}

func (c *comparison) detect(ctx context.Context, target *rollout.Release, input drift.Input) error {
	input.Release, input.Namespace = target.Name, target.Namespace
	changes, err := drift.Detect(ctx, target.Client, input)
	for _, change := range changes {
		text, diffErr := change.Diff(c.redact)
		c.result.Changes = append(c.result.Changes, Change{Object: change.Ref, Action: change.Action, Diff: text})
		err = errors.Join(err, diffErr)
	}
	return err
}
