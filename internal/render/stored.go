package render

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

const largestFilesShown = 5

// storedChart remembers a chart's last encoding for a release record.
type storedChart struct {
	variant string
	json    json.RawMessage
}

// encode returns the record's "chart". Helm stores the chart after processing its dependencies, so the
// result varies with the version and the enabled subcharts, and with nothing else unless values are reused.
func (s *storedChart) encode(chart *chartv2.Chart, reused bool) (json.RawMessage, error) {
	if reused {
		return json.Marshal(chart)
	}
	var variant strings.Builder
	describeVariant(&variant, chart)
	if s.variant != variant.String() {
		data, err := json.Marshal(chart)
		if err != nil {
			return nil, err
		}
		*s = storedChart{variant: variant.String(), json: data}
	}
	return s.json, nil
}

func describeVariant(out *strings.Builder, chart *chartv2.Chart) {
	out.WriteString(chart.Name() + "@" + chart.Metadata.Version + "(")
	for _, dependency := range chart.Metadata.Dependencies {
		out.WriteString(dependency.Name + ",")
	}
	for _, subchart := range chart.Dependencies() {
		describeVariant(out, subchart)
	}
	out.WriteString(")")
}

// reuse replaces the chart's defaults with the current release's values, and returns the new record's config.
func reuse(chart *chartv2.Chart, current *Reused, values map[string]any) (map[string]any, error) {
	var stored struct {
		Values map[string]any `json:"values"`
	}
	err := json.Unmarshal(current.Chart, &stored)
	if err == nil {
		chart.Values, err = util.CoalesceValues(&chartv2.Chart{Metadata: chart.Metadata, Values: stored.Values}, current.Config)
	}
	if err != nil {
		return nil, failure(ChartInvalid, "the values of the current release cannot be reused: %v", err)
	}
	return util.CoalesceTables(values, current.Config), nil
}

// largestFiles ranks what a record holds: the files of the top chart, and the output of every template.
func largestFiles(chart *chartv2.Chart, output map[string]string) []File {
	files := []File{{Name: "values.schema.json", Bytes: len(chart.Schema)}}
	for _, file := range slices.Concat(chart.Templates, chart.Files) {
		files = append(files, File{Name: file.Name, Bytes: len(file.Data)})
	}
	for name, text := range output {
		files = append(files, File{Name: "output of " + name, Bytes: len(text)})
	}
	files = slices.DeleteFunc(files, func(f File) bool { return f.Bytes == 0 })
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(b.Bytes-a.Bytes, strings.Compare(a.Name, b.Name)) })
	files = files[:min(len(files), largestFilesShown)]
	for i := range files {
		files[i].Name = printable(files[i].Name)
	}
	return files
}
