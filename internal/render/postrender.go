package render

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	yamlv2 "go.yaml.in/yaml/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/yamllimit"
)

// document is a piece of the templates' output.
type document struct {
	source string
	text   string
	// fields is the parsed text. Once it has been edited, it is what counts.
	fields map[string]any
}

// assembleAsFlux makes the objects that Flux's chain of post-renderers makes, but parses and writes each only once.
func assembleAsFlux(output map[string]string, request *Request, limits Limits, result *Result) error {
	documents, err := parseOutput(output, limits)
	if err != nil {
		return err
	}
	streams, untouched := divide(documents, request.Strategy)
	var all []document
	for _, stream := range streams {
		if stream, err = kustomize(stream, request.PostRenderers); err != nil {
			return err
		}
		for _, d := range stream {
			all = append(all, d.flatten()...)
		}
	}
	if err := checkCount(len(all)+len(untouched), limits); err != nil {
		return err
	}
	for i := range all {
		if err := all[i].stamp(request); err != nil {
			return err
		}
	}
	hooks, objects := splitHooks(all)
	if result.Hooks, err = sortHooks(append(untouched, hooks...)); err != nil {
		return err
	}
	return writeManifest(objects, result)
}

func parseOutput(output map[string]string, limits Limits) ([]document, error) {
	documents := splitOutput(output)
	aliases := yamllimit.Budget{Limit: limits.RenderedBytes}
	objects := 0
	for i, d := range documents {
		value, err := readYAML(d.text, &aliases)
		fields, isObject := value.(map[string]any)
		switch {
		case errors.Is(err, yamllimit.ErrExceeded):
			return nil, failure(Limit, "%s: %v", d.source, err)
		case err != nil:
			return nil, failure(Template, "YAML parse error on %s: %v", d.source, err)
		case value != nil && !isObject:
			return nil, failure(Template, "%s: a document is not a Kubernetes object", d.source)
		case len(fields) > 0:
			objects++
		}
		if objects > limits.Objects {
			return nil, checkCount(objects+len(documents)-i-1, limits)
		}
		documents[i].fields = fields
	}
	return slices.DeleteFunc(documents, func(d document) bool { return len(d.fields) == 0 }), nil
}

// divide returns the streams that are post-rendered, each by itself, and the hooks that are not.
func divide(documents []document, strategy helmv2.PostRenderStrategy) (streams [][]document, untouched []document) {
	hooks, others := splitHooks(documents)
	switch strategy {
	case helmv2.PostRenderStrategyNoHooks:
		return [][]document{others}, hooks
	case helmv2.PostRenderStrategySeparate:
		return [][]document{hooks, others}, nil
	default:
		return [][]document{documents}, nil
	}
}

func splitHooks(documents []document) (hooks, others []document) {
	for _, d := range documents {
		if _, ok := d.metadata("annotations")[releasev1.HookAnnotation]; ok {
			hooks = append(hooks, d)
		} else {
			others = append(others, d)
		}
	}
	return hooks, others
}

func (d *document) kind() string {
	kind, _ := d.fields["kind"].(string)
	return kind
}

func (d *document) metadata(field string) map[string]any {
	metadata, _ := d.fields["metadata"].(map[string]any)
	entries, _ := metadata[field].(map[string]any)
	return entries
}

// flatten replaces a list with its items.
func (d *document) flatten() []document {
	value, hasItems := d.fields["items"]
	items, isList := value.([]any)
	if !hasItems || !strings.HasSuffix(d.kind(), "List") || (value != nil && !isList) {
		return []document{*d}
	}
	var flat []document
	for _, value := range items {
		fields, isObject := value.(map[string]any)
		if value == nil || (isObject && len(fields) == 0) {
			continue
		}
		if isObject && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"], fields["apiVersion"] = strings.TrimSuffix(d.kind(), "List"), d.fields["apiVersion"]
		}
		item := document{source: d.source, fields: fields}
		flat = append(flat, item.flatten()...)
	}
	return flat
}

// stamp adds the common metadata and then the origin labels, and writes the document's text anew.
func (d *document) stamp(request *Request) error {
	metadata, ok := d.fields["metadata"].(map[string]any)
	if !ok {
		return failure(Template, "%s: an object has no metadata", d.source)
	}
	if common := request.CommonMetadata; common != nil {
		ok = overlay(metadata, "labels", common.Labels) && overlay(metadata, "annotations", common.Annotations)
	}
	if !ok || !overlay(metadata, "labels", request.OriginLabels) || !overlay(metadata, "annotations", nil) {
		return failure(Template, "%s: the labels or annotations of a %s are not a map", d.source, d.kind())
	}
	text, err := yamlv2.Marshal(d.fields)
	if err != nil {
		return failure(Template, "%s: %v", d.source, err)
	}
	d.text = string(text)
	return nil
}

// overlay sets entries in a map of metadata, drops that map if it stays empty, and reports whether it is a map.
func overlay(metadata map[string]any, field string, entries map[string]string) bool {
	own, ok := metadata[field].(map[string]any)
	if !ok {
		if metadata[field] != nil {
			return false
		}
		own = make(map[string]any, len(entries))
	}
	for key, value := range entries {
		own[key] = value
	}
	metadata[field] = own
	if len(own) == 0 {
		delete(metadata, field)
	}
	return true
}

func sortHooks(documents []document) ([]*releasev1.Hook, error) {
	texts := map[string][]string{}
	for _, d := range documents {
		texts[d.source] = append(texts[d.source], d.text)
	}
	files := make(map[string]string, len(texts))
	for source, parts := range texts {
		files[source] = strings.Join(parts, "---\n") // Only a file's last document can lack a line end.
	}
	hooks, _, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, failure(Template, "%v", err)
	}
	return hooks, nil
}

func writeManifest(documents []document, result *Result) error {
	slices.SortStableFunc(documents, func(a, b document) int {
		if a.kind() == b.kind() {
			return strings.Compare(a.source, b.source)
		}
		return compareKinds(a.kind(), b.kind())
	})
	var text strings.Builder
	for _, d := range documents {
		writeDocument(&text, d.source, strings.TrimSuffix(d.text, "\n"))
		data, err := json.Marshal(d.fields)
		if err != nil {
			return failure(Template, "%s: %v", d.source, err)
		}
		objects, err := manifest.FromJSON(d.source, data)
		if err != nil {
			return failure(Template, "%s: %v", d.source, err)
		}
		result.Objects = append(result.Objects, objects...)
	}
	result.Manifest = text.String()
	return checkUnique(result.Objects)
}

// checkUnique refuses, as Flux does, an object that is rendered twice: each apply would undo the other.
func checkUnique(objects []manifest.Object) error {
	sources := make(map[[4]string]string, len(objects))
	for _, o := range objects {
		id := [...]string{o.APIVersion, o.Kind, o.Namespace, o.Name}
		if first, seen := sources[id]; seen && o.Name != "" {
			return failure(Template, "%s %s is rendered twice, by %s and by %s", o.Kind, o.Name, first, o.Source)
		}
		sources[id] = o.Source
	}
	return nil
}
