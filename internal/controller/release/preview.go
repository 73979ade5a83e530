package release

import (
	"context"
	"fmt"
	pathpkg "path"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
)

// Forecast is what the controller would do first about a release.
type Forecast struct {
	Action string `json:"action"`
	// Changes is false only if it is known that nothing but the status would be written.
	Changes bool   `json:"changes"`
	Reason  string `json:"reason"`
}

// Previewer makes the controller's own pass over releases as far as the decision, and stops there.
// It only reads, and fetches no chart. It is safe for concurrent use.
type Previewer struct{ controller *controller }

// NewPreviewer returns a previewer of a controller with a policy. Both clients are that controller's, and reader has no cache.
func NewPreviewer(ctx context.Context, local *cluster.Client, reader client.Client, policy Policy) Previewer {
	return Previewer{&controller{
		Options: Options{Policy: policy, Backoff: plan.DefaultBackoff}, previewing: true, lifetime: ctx, cache: reader, live: reader, local: local,
		clients: NewClients(local, reader, policy), engine: &rollout.Engine{Records: record.NewCache(recordCacheBytes)},
	}}
}

// Forecast says what would become of a release.
func (v Previewer) Forecast(ctx context.Context, hr *helmv2.HelmRelease) Forecast {
	p := v.controller.newPass(hr.DeepCopy(), &memory{wake: func() {}})
	defer p.m.rest()
	forecast, err := p.forecast(ctx)
	if err != nil {
		forecast = Forecast{"unknown", true, err.Error()}
	}
	forecast.Reason = plainText(p.redact(forecast.Reason))
	return forecast
}

func (p *pass) forecast(ctx context.Context) (Forecast, error) {
	switch {
	case p.hr.Spec.Suspend:
		return Forecast{"leave", false, "it is suspended"}, nil
	case !p.hr.DeletionTimestamp.IsZero():
		return Forecast{"uninstall", true, "the HelmRelease is being deleted"}, nil
	}
	p.readRequests()
	if refusal := p.checkSpec(); refusal != nil {
		// A release that works today would no longer be served.
		return Forecast{"refuse", !plan.Stalled(p.hr), refusal.message}, nil
	}
	if reason, err := p.helmChartChange(ctx); reason != "" || err != nil {
		return Forecast{"fetch", true, reason}, err
	}
	if err := p.resolveInputs(ctx); err != nil {
		return Forecast{}, err
	}
	decision, seen, err := p.decide(ctx, true)
	if err != nil {
		return Forecast{}, err
	}
	return p.describeDecision(ctx, decision, seen)
}

// helmChartChange says why the release's HelmChart would be written. What follows from that cannot be foreseen.
func (p *pass) helmChartChange(ctx context.Context) (string, error) {
	kind, name := SourceOf(p.hr)
	live := NewSource(kind)
	err := p.live.Get(ctx, name, live)
	if chart, _ := live.(*sourcev1.HelmChart); p.hr.Spec.Chart != nil && (apierrors.IsNotFound(err) || err == nil && !sameHelmChart(HelmChartOf(p.hr), chart, true)) {
		return fmt.Sprintf("HelmChart %s is missing or not as spec.chart describes it, so the chart is not known yet", name), nil
	}
	return "", client.IgnoreNotFound(err)
}

// presumedChart identifies a source's chart without opening it. Only a HelmChart publishes the name
// and the version. For other kinds they come from the release's history, the tag and the address.
func presumedChart(hr *helmv2.HelmRelease, from Source) Chart {
	revision := from.GetArtifact().Revision
	chart := Chart{Name: from.GetName(), Version: "0.0.0"}
	switch typed := from.(type) {
	case *sourcev1.HelmChart:
		return Chart{Name: typed.Status.ObservedChartName, Version: revision}
	case *sourcev1.OCIRepository:
		chart.Name = pathpkg.Base(typed.Spec.URL)
	}
	if latest := hr.Status.History.Latest(); latest != nil {
		chart = Chart{Name: latest.ChartName, Version: latest.ChartVersion}
	}
	tag, _, _ := strings.Cut(strings.ReplaceAll(revision, "_", "+"), "@")
	if _, err := semver.NewVersion(tag); err == nil {
		chart.Version = tag
	}
	return chart
}

func (p *pass) describeDecision(ctx context.Context, decision plan.Decision, seen *observation) (Forecast, error) {
	var revision string
	if seen.head != nil {
		revision = fmt.Sprintf("revision %d is %s", seen.head.Version, seen.head.Status)
	}
	switch decision.Action {
	case plan.Settle:
		return Forecast{"adopt", false, revision + ", with the chart and the values that the spec asks for"}, nil
	case plan.Tidy:
		return Forecast{"tidy", true, "an earlier revision still claims to be current, and is closed first"}, nil
	case plan.Hold:
		return Forecast{"wait", false, seen.hold.message}, nil
	case plan.Stall:
		p.reportStall(decision.Reason)
		return Forecast{"leave", false, "it stays stalled until a change, a reset or a force: " + p.condition(meta.StalledCondition).Message}, nil
	case plan.Test:
		return Forecast{"test", true, revision + ", and has not passed its tests"}, nil
	case plan.Rollback:
		return Forecast{"roll back", true, fmt.Sprintf("%s, and the spec's remediation goes back to revision %d", revision, seen.RollbackTarget)}, nil
	case plan.Remediate:
		return Forecast{"uninstall", true, revision + ", and the spec's remediation is to uninstall"}, nil
	case plan.Uninstall, plan.Forget:
		return Forecast{"reinstall", true, "the release's name, namespace, storage namespace or chart name has changed"}, nil
	case plan.Unlock, plan.WaitForLock:
		return Forecast{"unlock", true, revision + "; unless that operation ends, it is marked failed after the timeout and made again"}, nil
	case plan.Release:
		return p.describeRelease(ctx, seen, revision)
	default:
		return Forecast{"resume", true, "an attempt of Headway's is unfinished, or is to be repeated"}, nil
	}
}

func (p *pass) describeRelease(ctx context.Context, seen *observation, revision string) (Forecast, error) {
	op, err := p.m.release.NextOperation(ctx)
	if err != nil {
		return Forecast{}, err
	}
	reasons := differences(seen.Latest.Content, *seen.Desired)
	switch {
	case seen.Latest.State == plan.Absent:
		reasons = []string{"there is no Helm release " + p.m.release.Name}
	case seen.Force:
		reasons = append(reasons, "a forceAt request has not been served")
	case seen.Latest.State == plan.Failed:
		reasons = append(reasons, revision)
	}
	held, err := p.checkDependencies(ctx)
	if held != nil {
		reasons = append(reasons, "it waits first, since "+held.message)
	}
	return Forecast{string(op), true, strings.Join(reasons, "; ")}, err
}

func differences(has, wants plan.Inputs) (reasons []string) {
	note := func(differs bool, reason string) {
		if differs {
			reasons = append(reasons, reason)
		}
	}
	note(has.ChartName != wants.ChartName || has.ChartVersion != wants.ChartVersion,
		fmt.Sprintf("the chart is %s@%s, and the source has %s@%s", has.ChartName, has.ChartVersion, wants.ChartName, wants.ChartVersion))
	note(has.Values != wants.Values, "the values differ")
	note(has.PostRenderers != wants.PostRenderers, "the post-renderers differ")
	note(has.CommonMetadata != wants.CommonMetadata, "commonMetadata differs")
	return reasons
}
