package render

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/headwaycd/headway/internal/manifest"
)

// lookups serves the template function lookup for one render, as if the chart's crds/ were installed.
// It asks the parent each question once.
type lookups struct {
	ask      func(Query) answer
	answers  map[Query]answer
	crds     []manifest.Object
	unserved []schema.GroupVersionKind
}

func (l *lookups) used() bool { return l.answers != nil }

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	found := l.answer(Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
	object := map[string]any{}
	if len(found.JSON) == 0 && slices.Contains(l.unserved, schema.FromAPIVersionAndKind(apiVersion, kind)) {
		if name == "" {
			object = map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": []any{}}
		}
		return object, nil
	}
	if found.Error != "" {
		return object, errors.New(found.Error)
	}
	if len(found.JSON) == 0 {
		i := slices.IndexFunc(l.crds, func(o manifest.Object) bool {
			return o.APIVersion == apiVersion && o.Kind == kind && o.Name == name
		})
		if i < 0 {
			return object, nil
		}
		found.JSON = l.crds[i].JSON
	}
	err := utiljson.Unmarshal(found.JSON, &object)
	return object, err
}

func (l *lookups) answer(query Query) answer {
	found, ok := l.answers[query]
	if !ok {
		if l.answers == nil {
			l.answers = map[Query]answer{}
		}
		found = l.ask(query)
		l.answers[query] = found
	}
	return found
}
