package render

import (
	"fmt"
	"time"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// readYAML returns the first document of text as a tree of JSON's types, in which no map is shared.
//
// It reads as kustomize does, and so as Flux reads every template's output: yes and off are strings, and
// dates become timestamps. Where kustomize gives up and Helm does not, it follows Helm: the last of two
// equal keys wins, and a number may be a key.
func readYAML(text string, aliases *yamllimit.Budget) (any, error) {
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(text), &root); err != nil || len(root.Content) == 0 {
		return nil, err
	}
	if err := aliases.Spend(root.Content[0]); err != nil {
		return nil, err
	}
	return valueOf(root.Content[0])
}

func valueOf(node *yamlv3.Node) (any, error) {
	switch node.Kind {
	case yamlv3.AliasNode:
		return valueOf(node.Alias)
	case yamlv3.MappingNode:
		return mapping(node)
	case yamlv3.ScalarNode:
		return scalar(node)
	default:
	}
	list := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if list[i], err = valueOf(item); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func mapping(node *yamlv3.Node) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yamlv3.AliasNode {
			key = key.Alias
		}
		if key.Kind != yamlv3.ScalarNode {
			return nil, fmt.Errorf("line %d: a key is a map or a list", key.Line)
		}
		value, err := valueOf(node.Content[i+1])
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
