package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

// Desired is what a new revision is to be made from.
type Desired struct {
	// Render gives the chart, the values and the post-renderers. The engine fills in the rest.
	Render render.Request
	// ReuseValues lays the values over those of the deployed revision.
	ReuseValues bool
	// NoLookups has the template function lookup find nothing.
	NoLookups bool
	// Inputs, OCIDigest and Force are kept in the checkpoint.
	Inputs           plan.Inputs
	OCIDigest, Force string
}

// Draft is a revision that has been rendered and not stored.
type Draft struct {
	Record   *record.Record
	Rendered *render.Result
}

// Render renders the next revision. It reads the cluster, and writes nothing.
func (r *Release) Render(ctx context.Context, op plan.Operation, desired Desired, options Options) (*Draft, error) {
	defer r.engine.observe("render", time.Now())
	if err := chartutil.ValidateReleaseName(r.Name); err != nil {
		return nil, &record.Failure{Code: readiness.CodeUnsupported, Verdict: readiness.Terminal, Message: fmt.Sprintf("release name %q: %v", r.Name, err)}
	}
	rec, err := r.nextRecord(ctx, op, options)
	if err != nil {
		return nil, err
	}
	lookups := &lookupLog{release: r}
	request := desired.Render
	request.Name, request.Namespace, request.Revision, request.Upgrade = r.Name, r.Namespace, rec.Version, op == plan.OpUpgrade
	request.SkipCRDs, request.Lookup = options.CRDs == helmv2.Skip, lookups.answer
	if desired.NoLookups {
		request.Lookup = nil
	}
	if request.Capabilities, err = r.Client.Discovery.Capabilities(ctx); err != nil {
		return nil, err
	}
	if desired.ReuseValues && op == plan.OpUpgrade {
		if request.Reuse, err = r.currentValues(ctx); err != nil {
			return nil, err
		}
	}
	rendered, err := r.engine.Renderer.Render(ctx, request)
	if err != nil {
		return nil, RenderFailure(err)
	}
	if len(rendered.Config) > 0 {
		if rec.Config, err = json.Marshal(rendered.Config); err != nil {
			return nil, err
		}
	}
	rec.Chart, rec.Hooks, rec.Info.Notes = rendered.Chart, rendered.Hooks, rendered.Notes
	rec.SetManifest(rendered.Manifest, rendered.Objects)
	rec.Checkpoint = &record.Checkpoint{
		Operation: op, Step: record.StepPreHooks, Content: desired.Inputs, OCIDigest: desired.OCIDigest, Force: desired.Force,
		CRDs: crdNames(rendered.CRDs), Lookups: lookups.seen, Capabilities: digestCapabilities(request.Capabilities),
	}
	return &Draft{Record: rec, Rendered: rendered}, nil
}

// nextRecord returns the next revision's record, with all that it inherits from the latest.
func (r *Release) nextRecord(ctx context.Context, op plan.Operation, options Options) (*record.Record, error) {
	rec := &record.Record{Name: r.Name, Namespace: r.Namespace, Version: 1, Info: releasev1.Info{FirstDeployed: now(), LastDeployed: now()}}
	rec.Info.Status, rec.Info.Description = pendingStatus(op)
	serverSide := true
	if head := r.History().Latest(); head != nil {
		rec.Version = head.Version + 1
		latest, err := r.Load(ctx, *head)
		if err != nil {
			return nil, err
		}
		if op != plan.OpInstall {
			rec.Info.FirstDeployed, rec.Labels, serverSide = latest.Info.FirstDeployed, maps.Clone(latest.Labels), latest.ServerSide()
		}
	}
	setApplyMethod(rec, serverSide, options)
	return rec, nil
}

func setApplyMethod(rec *record.Record, inherited bool, options Options) {
	rec.ApplyMethod = string(releasev1.ApplyMethodClientSideApply)
	if options.ServerSide == nil && inherited || options.ServerSide != nil && *options.ServerSide {
		rec.ApplyMethod = string(releasev1.ApplyMethodServerSideApply)
	}
}

// Current returns the revision that Helm upgrades from: the last deployed one, or else the latest.
func (r *Release) Current(ctx context.Context) (*record.Record, error) {
	head := r.History().Find(lastDeployed(r.History()))
	if head == nil {
		head = r.History().Latest()
	}
	return r.Load(ctx, *head)
}

func (r *Release) currentValues(ctx context.Context) (*render.Reused, error) {
	current, err := r.Current(ctx)
	if err != nil {
		return nil, err
	}
	values, err := current.Values()
	return &render.Reused{Chart: current.Chart, Config: values}, err
}

// RenderFailure turns a renderer's error into a *record.Failure, unless it is transient.
func RenderFailure(err error) error {
	fault, ok := errors.AsType[*render.Error](err)
	if !ok {
		return err
	}
	failure := &record.Failure{Code: readiness.CodeRenderFailed, Verdict: readiness.Terminal, Message: fault.Message}
	switch fault.Kind {
	case render.ChartInvalid:
		failure.Code = readiness.CodeChartInvalid
	case render.Schema:
		failure.Code = readiness.CodeValuesInvalid
	case render.KubeVersion:
		failure.Code = readiness.CodeKubeVersionMismatch
	case render.Limit:
		failure.Code = readiness.CodeRenderLimitExceeded
	case render.Template, render.PostRender:
	}
	if fault.DependsOnCluster {
		failure.Verdict = readiness.Blocked
	}
	if lookup := fault.Unwrap(); lookup != nil {
		cause, lasting := errors.AsType[*readiness.Cause](lookup)
		if !lasting {
			return fmt.Errorf("lookup: %w", lookup)
		}
		failure.Code, failure.Blocker = cause.Code, cause.Blocker
	}
	return failure
}
