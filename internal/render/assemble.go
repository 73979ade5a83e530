package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/headwaycd/headway/internal/manifest"
)

// assembleAsHelm sorts the templates' output into hooks and a manifest, and leaves its text as it is.
func assembleAsHelm(output map[string]string, limits Limits, result *Result) error {
	if err := checkCount(len(splitOutput(output)), limits); err != nil {
		return err
	}
	hooks, documents, err := releaseutil.SortManifests(output, nil, releaseutil.InstallOrder)
	if err != nil {
		return failure(Template, "%v", err)
	}
	var text strings.Builder
	for _, document := range documents {
		writeDocument(&text, document.Name, document.Content)
	}
	result.Hooks, result.Manifest = hooks, text.String()
	if result.Objects, err = manifest.Parse(result.Manifest); err != nil {
		return failure(Template, "%v", err)
	}
	return checkCount(len(result.Objects)+len(hooks), limits)
}

func checkCount(objects int, limits Limits) error {
	if objects > limits.Objects {
		return failure(Limit, "the chart renders %d objects, more than the limit of %d", objects, limits.Objects)
	}
	return nil
}

func writeDocument(out *strings.Builder, source, text string) {
	for _, part := range []string{"---\n", manifest.SourcePrefix, source, "\n", text, "\n"} {
		out.WriteString(part)
	}
}

// splitOutput returns the documents of all files in Helm's order, cut where Helm cuts them.
// Helm's own splitter runs a regular expression that costs about as much as parsing the YAML.
func splitOutput(output map[string]string) []document {
	var documents []document
	for _, source := range slices.Sorted(maps.Keys(output)) {
		rest := "\n" + strings.TrimLeftFunc(output[source], unicode.IsSpace)
		for rest != "" {
			text := rest
			if end := strings.Index(rest, "\n---"); end >= 0 {
				text, rest = rest[:end+1], rest[end+len("\n---"):]
			} else {
				rest = ""
			}
			if text = strings.TrimLeftFunc(text, unicode.IsSpace); text != "" {
				documents = append(documents, document{source: source, text: text})
			}
		}
	}
	return documents
}

// compareKinds is Helm's install order: the kinds it knows, then the others by name.
func compareKinds(a, b string) int {
	rank := func(kind string) int {
		if i := slices.Index(releaseutil.InstallOrder, kind); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	return cmp.Or(rank(a)-rank(b), strings.Compare(a, b))
}
