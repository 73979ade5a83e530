package drift

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxdiff "github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// wholeObject is the JSON pointer to an object itself.
const wholeObject = ""

type rule struct {
	target *fluxdiff.SelectorRegex // Nil matches every object.
	paths  []string
}

func compileRules(ignore []helmv2.IgnoreRule) ([]rule, error) {
	rules := make([]rule, len(ignore))
	for i, spec := range ignore {
		rules[i].paths = spec.Paths
		for _, path := range spec.Paths {
			if path != wholeObject && path[0] != '/' {
				return nil, fmt.Errorf("driftDetection.ignore[%d]: %q is not a JSON pointer, such as /spec/replicas", i, path)
			}
		}
		t := spec.Target
		if t == nil {
			continue
		}
		var err error
		rules[i].target, err = fluxdiff.NewSelectorRegex(&fluxdiff.Selector{
			Group: t.Group, Version: t.Version, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name,
			LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
		})
		if err != nil {
			return nil, fmt.Errorf("driftDetection.ignore[%d]: %w", i, err)
		}
	}
	return rules, nil
}

func ignoredPaths(rules []rule, object *unstructured.Unstructured) []string {
	var paths []string
	for _, r := range rules {
		if r.target == nil || r.target.MatchUnstructured(object) {
			paths = append(paths, r.paths...)
		}
	}
	return paths
}

// remove deletes what a JSON pointer names, if anything, and reports whether that was an item of a list.
func remove(node any, pointer []string) (rest any, wasItem bool) {
	token, last := jsonpointer.Unescape(pointer[0]), len(pointer) == 1
	switch node := node.(type) {
	case map[string]any:
		if child, ok := node[token]; last {
			delete(node, token)
		} else if ok {
			node[token], wasItem = remove(child, pointer[1:])
		}
	case []any:
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(node) {
			if last {
				return slices.Delete(node, i, i+1), true
			}
			node[i], wasItem = remove(node[i], pointer[1:])
		}
	}
	return node, wasItem
}

// shift returns what path was called before the list item at removed was taken out.
func shift(path, removed string) string {
	list := removed[:strings.LastIndexByte(removed, '/')+1]
	within, inList := strings.CutPrefix(path, list)
	token, _, _ := strings.Cut(within, "/")
	position, err := strconv.Atoi(token)
	if gap, _ := strconv.Atoi(removed[len(list):]); !inList || err != nil || position < gap {
		return path
	}
	return list + strconv.Itoa(position+1) + within[len(token):]
}
