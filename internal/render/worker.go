package render

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartv2util "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/headwaycd/headway/internal/manifest"
)

const notesFile = "NOTES.txt"

// worker does a child's jobs, one at a time.
type worker struct {
	ask          func(Query) answer
	charts       chartCache
	capabilities *common.Capabilities
}

// rendering is one job under way.
type rendering struct {
	*job
	source       *loaded
	chart        *chartv2.Chart
	capabilities *common.Capabilities
	lookups      *lookups
}

func (w *worker) do(j *job) (*Result, error) {
	if j.Capabilities != nil {
		w.capabilities = j.Capabilities.restore()
	}
	source, err := w.charts.load(j.Request.Chart, j.Limits.CacheBytes)
	if err != nil {
		return nil, err
	}
	chart := workingCopy(source.chart)
	chart.Metadata.Version = cmp.Or(j.Request.Chart.Version, chart.Metadata.Version)
	if j.MetadataOnly {
		return &Result{Metadata: chart.Metadata}, nil
	}
	r := rendering{job: j, source: source, chart: chart, capabilities: w.capabilities, lookups: &lookups{ask: w.ask}}
	return r.run()
}

// run takes the steps of Helm's install and upgrade actions, up to the release that they would store.
func (r *rendering) run() (*Result, error) {
	result := &Result{Metadata: r.chart.Metadata}
	for _, step := range []func(*Result) error{r.resolveDependencies, r.readCRDs, r.renderTemplates} {
		if err := step(result); err != nil {
			return nil, err
		}
	}
	var err error
	if result.Chart, err = r.source.record.encode(r.chart, r.Request.Reuse != nil); err != nil {
		return nil, failure(ChartInvalid, "the chart cannot be stored: %v", err)
	}
	return result, nil
}

func (r *rendering) resolveDependencies(result *Result) (err error) {
	if r.Request.CheckInstallable {
		if err := checkInstallable(r.chart); err != nil {
			return err
		}
	}
	if r.Request.Reuse != nil {
		if r.Values, err = reuse(r.chart, r.Request.Reuse, r.Values); err != nil {
			return err
		}
		result.Config = r.Values
	}
	if err := chartv2util.ProcessDependencies(r.chart, r.Values); err != nil {
		return failure(Schema, "the values do not fit the chart's dependencies: %v", err)
	}
	return nil
}

func (r *rendering) renderTemplates(result *Result) error {
	scope, err := r.scope()
	if err != nil {
		return err
	}
	if !r.Request.SkipSchemaValidation {
		values, _ := scope["Values"].(common.Values)
		if result.Warnings, err = r.source.validate(r.chart, values); err != nil {
			return err
		}
	}
	version := r.capabilities.KubeVersion
	if wanted := r.chart.Metadata.KubeVersion; wanted != "" && !chartv2util.IsCompatibleRange(wanted, version.String()) {
		err := failure(KubeVersion, "chart requires kubeVersion: %s which is incompatible with Kubernetes %s", wanted, version.Version)
		err.DependsOnCluster = true
		return err
	}
	err = r.execute(scope, result)
	if failed, ok := errors.AsType[*Error](err); ok {
		failed.DependsOnCluster = r.lookups.used() || r.Request.EnableDNS || !r.failsWithoutCapabilities(failed)
	}
	return err
}

// scope returns a fresh top-level object for the templates, which may modify it.
func (r *rendering) scope() (common.Values, error) {
	release := common.ReleaseOptions{
		Name:      r.Request.Name,
		Namespace: r.Request.Namespace,
		Revision:  r.Request.Revision,
		IsInstall: !r.Request.Upgrade,
		IsUpgrade: r.Request.Upgrade,
	}
	scope, err := util.ToRenderValuesWithSchemaValidation(r.chart, r.Values, release, r.capabilities, true)
	if err != nil {
		return nil, failure(Schema, "the values do not fit the chart's dependencies: %v", err)
	}
	return scope, nil
}

func (r *rendering) execute(scope common.Values, result *Result) error {
	templates := engine.Engine{
		EnableDNS:           r.Request.EnableDNS,
		CustomTemplateFuncs: template.FuncMap{"lookup": r.lookups.lookup},
	}
	output, err := templates.RenderWithContext(context.Background(), r.chart, scope)
	if err != nil {
		return failure(Template, "%v", err)
	}
	result.LargestFiles = largestFiles(r.chart, output)
	var size int64
	for _, text := range output {
		size += int64(len(text))
	}
	if size > r.Limits.RenderedBytes {
		return failure(Limit, "the templates' output is larger than the limit of %s; the largest part is %s",
			byteSize(r.Limits.RenderedBytes), result.LargestFiles[0].Name)
	}
	result.Notes = output[path.Join(r.chart.Name(), "templates", notesFile)]
	maps.DeleteFunc(output, func(name, _ string) bool { return strings.HasSuffix(name, notesFile) })
	for _, name := range slices.Sorted(maps.Keys(output)) {
		if err := manifest.CheckLineEnds(name, output[name]); err != nil {
			return failure(Template, "%v", err)
		}
	}
	if r.Request.OriginLabels == nil {
		return assembleAsHelm(output, r.Limits, result)
	}
	return assembleAsFlux(output, &r.Request, r.Limits, result)
}

// failsWithoutCapabilities renders again with capabilities that cannot be read. If the failure is the same,
// no template had consulted them.
func (r *rendering) failsWithoutCapabilities(failed *Error) bool {
	scope, err := r.scope()
	if err != nil {
		return false
	}
	scope["Capabilities"] = unreadable{}
	err = r.execute(scope, &Result{})
	return err != nil && err.Error() == failed.Message
}

// unreadable fails a template that selects a field of it or encodes it.
type unreadable struct{}

// MarshalJSON panics, since toYaml and toJson swallow an error. The template engine recovers.
func (unreadable) MarshalJSON() ([]byte, error) { panic("capabilities were read") }
