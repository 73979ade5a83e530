package chart

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	helmarchive "helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/yamllimit"
)

// The files that Helm's loader parses, and those that it unpacks.
var (
	parsedFile = regexp.MustCompile(`^(charts/[^/]+/)*((Chart|requirements)\.(yaml|lock)|values\.yaml)$`)
	packedFile = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz$`)
)

// Load is Helm's loader for an archive that is read in this process. Outside a render process nothing
// would stop a chart that grows without bound, through YAML aliases or archives within archives.
func Load(path string) (*helmchart.Chart, error) {
	archive, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	chart, err := unpackChart(archive)
	if err != nil {
		return nil, err
	}
	return chart.load()
}

func (f files) load() (*helmchart.Chart, error) {
	if err := new(growth).check(f); err != nil {
		return nil, err
	}
	var buffered []*helmarchive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(f)) {
		buffered = append(buffered, &helmarchive.BufferedFile{Name: name, Data: bytes.TrimPrefix(f[name], []byte("\ufeff"))})
	}
	return loader.LoadFiles(buffered)
}

// growth is what a chart and its subcharts have come to so far.
type growth struct {
	unpacked int
	aliases  yamllimit.Budget
}

func (g *growth) check(chart files) error {
	for _, data := range chart {
		g.unpacked += len(data)
	}
	if g.unpacked > maxUnpackedChart {
		return fmt.Errorf("unpacked, the chart is %w", artifact.TooLargeError{Limit: maxUnpackedChart})
	}
	for _, name := range slices.Sorted(maps.Keys(chart)) {
		if err := g.checkFile(name, chart[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (g *growth) checkFile(name string, data []byte) error {
	if parsedFile.MatchString(name) {
		return g.aliases.Check(data)
	}
	if !packedFile.MatchString(name) {
		return nil
	}
	subchart, err := unpackChart(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return g.check(subchart)
}
