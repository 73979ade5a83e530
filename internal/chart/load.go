package chart

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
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
	return chart.load(&growth{})
}

func (f files) load(sofar *growth) (*helmchart.Chart, error) {
	var buffered []*helmarchive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(f)) {
		buffered = append(buffered, &helmarchive.BufferedFile{Name: name, Data: bytes.TrimPrefix(f[name], []byte("\ufeff"))})
	}
	if err := sofar.check(buffered); err != nil {
		return nil, err
	}
	return loader.LoadFiles(buffered)
}

// growth is what a chart and its subcharts have come to so far.
type growth struct {
	unpacked int
	aliases  yamllimit.Budget
}

func (g *growth) add(data []byte) error {
	if g.unpacked += len(data); g.unpacked > maxUnpackedChart {
		return fmt.Errorf("unpacked, the chart is %w", artifact.TooLargeError{Limit: maxUnpackedChart})
	}
	return nil
}

func (g *growth) check(chart []*helmarchive.BufferedFile) error {
	for _, file := range chart {
		if err := g.add(file.Data); err != nil {
			return err
		}
	}
	for _, file := range chart {
		if err := g.checkFile(file); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}

func (g *growth) checkFile(file *helmarchive.BufferedFile) error {
	switch parsed := parsedFile.MatchString(file.Name); {
	case parsed && path.Base(file.Name) == valuesFile:
		return g.aliases.CheckValues(file.Data)
	case parsed:
		return g.aliases.Check(file.Data)
	case !packedFile.MatchString(file.Name):
		return nil
	}
	subchart, err := helmarchive.LoadArchiveFiles(bytes.NewReader(file.Data))
	if err != nil {
		return err
	}
	return g.check(subchart)
}
