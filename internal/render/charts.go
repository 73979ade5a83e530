package render

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// loaded is a chart as it was read, with what has been worked out from it so far.
type loaded struct {
	digest  string
	chart   *chartv2.Chart
	bytes   int64
	schemas map[*byte]*valuesSchema // By the schema's first byte, which copies of the chart share.
	crds    map[*common.File][]crd
	record  storedChart
}

// chartCache holds loaded charts, the one used last at the end.
type chartCache []*loaded

// load returns the chart, and drops the least recently used others until the cache fits its budget.
func (c *chartCache) load(source Chart, budget int64) (*loaded, error) {
	if i := slices.IndexFunc(*c, func(l *loaded) bool { return l.digest == source.Digest }); i >= 0 {
		found := (*c)[i]
		*c = append(slices.Delete(*c, i, i+1), found)
		return found, nil
	}
	l, err := loadChart(source)
	if err != nil || source.Digest == "" {
		return l, err
	}
	total, keep := l.bytes, len(*c)
	for keep > 0 && total+(*c)[keep-1].bytes <= budget {
		keep--
		total += (*c)[keep].bytes
	}
	*c = append(slices.Delete(*c, 0, keep), l)
	return l, nil
}

func loadChart(source Chart) (*loaded, error) {
	chart, err := loader.Load(source.Path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "larger than the maximum"):
		return nil, failure(Limit, "%v", err)
	case err != nil:
		return nil, failure(ChartInvalid, "%s", strings.ReplaceAll(err.Error(), " '"+source.Path+"'", ""))
	case chart.Metadata.APIVersion != chartv2.APIVersionV1 && chart.Metadata.APIVersion != chartv2.APIVersionV2:
		return nil, failure(ChartInvalid, "Chart.yaml: apiVersion %q is not supported", chart.Metadata.APIVersion)
	}
	return &loaded{
		digest:  source.Digest,
		chart:   chart,
		bytes:   settle(chart),
		schemas: map[*byte]*valuesSchema{},
		crds:    map[*common.File][]crd{},
	}, nil
}

// settle drops what rendering never reads, puts subcharts in a stable order, and estimates the memory that the chart will hold.
func settle(chart *chartv2.Chart) int64 {
	// Files are also kept as the record's JSON or as parsed CRDs; values and schemas become trees.
	const fileCost, treeCost = 3, 10
	chart.Raw = nil
	values, _ := measure(chart.Values, 0)
	size := int64(treeCost * (values + len(chart.Schema)))
	for _, file := range slices.Concat(chart.Templates, chart.Files) {
		size += int64(fileCost * len(file.Data))
	}
	slices.SortFunc(chart.Dependencies(), func(a, b *chartv2.Chart) int { return strings.Compare(a.Name(), b.Name()) })
	for _, subchart := range chart.Dependencies() {
		size += settle(subchart)
	}
	return size
}

// workingCopy copies what Helm or a template can modify. Files are shared, and so are values, which Helm copies itself.
func workingCopy(chart *chartv2.Chart) *chartv2.Chart {
	copied, metadata := *chart, *chart.Metadata
	copied.Metadata = &metadata
	metadata.Keywords, metadata.Sources = slices.Clone(metadata.Keywords), slices.Clone(metadata.Sources)
	metadata.Annotations, metadata.Dependencies = maps.Clone(metadata.Annotations), slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	copied.SetDependencies()
	for _, subchart := range chart.Dependencies() {
		copied.AddDependency(workingCopy(subchart))
	}
	return &copied
}

func checkInstallable(chart *chartv2.Chart) error {
	if chart.Metadata.Type == "library" {
		return failure(ChartInvalid, "%s is a library chart, which cannot be installed", chart.Name())
	}
	for _, wanted := range chart.Metadata.Dependencies {
		if !slices.ContainsFunc(chart.Dependencies(), func(c *chartv2.Chart) bool { return c.Name() == wanted.Name }) {
			return failure(ChartInvalid, "Chart.yaml names the dependency %s, which is not in charts/: run helm dependency build", wanted.Name)
		}
	}
	return nil
}
