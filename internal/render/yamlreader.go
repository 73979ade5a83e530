package render

import (
	"errors"
	"fmt"
	"time"

	yamlv3 "go.yaml.in/yaml/v3"
)

var (
	errExpands = errors.New("YAML aliases expand past the size limit")
	errTooDeep = fmt.Errorf("YAML is nested more than %d levels deep", maxDocumentDepth)
)

// yamlReader reads YAML as kustomize does, and so as Flux reads every template's output: yes and off are
// strings, and dates become timestamps. Where kustomize gives up and Helm does not, it follows Helm:
// the last of two equal keys wins, and a number may be a key.
type yamlReader struct {
	// budget is how many more bytes aliases may stand for.
	budget int64
}

// read returns the first document of text as a tree of JSON's types, in which no map is shared.
func (r *yamlReader) read(text string) (any, error) {
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(text), &root); err != nil || len(root.Content) == 0 {
		return nil, err
	}
	return r.value(root.Content[0], 0, false)
}

func (r *yamlReader) value(node *yamlv3.Node, depth int, aliased bool) (any, error) {
	const nodeCost = 16
	if aliased {
		r.budget -= int64(nodeCost + len(node.Value))
	}
	switch {
	case r.budget < 0:
		return nil, errExpands
	case depth > maxDocumentDepth:
		return nil, errTooDeep
	case node.Kind == yamlv3.AliasNode:
		return r.value(node.Alias, depth+1, true)
	case node.Kind == yamlv3.MappingNode:
		return r.mapping(node, depth+1, aliased)
	case node.Kind == yamlv3.ScalarNode:
		return scalar(node)
	}
	list := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if list[i], err = r.value(item, depth+1, aliased); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (r *yamlReader) mapping(node *yamlv3.Node, depth int, aliased bool) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yamlv3.AliasNode {
			key = key.Alias
		}
		if key.Kind != yamlv3.ScalarNode {
			return nil, fmt.Errorf("line %d: a key is a map or a list", key.Line)
		}
		if aliased || key != node.Content[i] {
			r.budget -= int64(len(key.Value))
		}
		value, err := r.value(node.Content[i+1], depth, aliased)
		switch {
		case err != nil:
			return nil, err
		case key.Value != "<<": // Quotes do not protect it: YAML writers drop them.
			fields[key.Value] = value
		case !merge(fields, value):
			return nil, fmt.Errorf("line %d: << takes a map or a list of maps", key.Line)
		}
	}
	return fields, nil
}

// merge adds the entries that fields lacks, and reports whether from was fit to merge.
func merge(fields map[string]any, from any) bool {
	sources, ok := from.([]any)
	if !ok {
		sources = []any{from}
	}
	for _, source := range sources {
		entries, ok := source.(map[string]any)
		if !ok {
			return false
		}
		for key, value := range entries {
			if _, taken := fields[key]; !taken {
				fields[key] = value
			}
		}
	}
	return true
}

func scalar(node *yamlv3.Node) (any, error) {
	if node.Tag == "!!str" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("line %d: the value is not a valid %s", node.Line, node.Tag)
	}
	if moment, ok := value.(time.Time); ok {
		return moment.Format(time.RFC3339Nano), nil
	}
	return value, nil
}
