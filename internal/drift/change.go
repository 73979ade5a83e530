package drift

import (
	"maps"
	"strings"

	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/wI2L/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/headwaycd/headway/internal/cluster"
)

// Action is what would bring an object into line with the manifest.
type Action string

// The actions. Only a preview has Delete.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is an object that differs from the manifest. What it holds of the object is shown only masked.
type Change struct {
	Ref    cluster.Ref
	Action Action

	wanted *unstructured.Unstructured
	// before and after are the compared content; nil where there is no object.
	before, after   map[string]any
	patch           jsondiff.Patch
	ignored         []string
	removedItems    []string
	resourceVersion string
}

// compare works out what tells live from merged, the result of a dry run.
func (c *Change) compare(live, merged *unstructured.Unstructured, preview bool) (err error) {
	if !preview { // As in Flux, a label or an annotation too many is no drift.
		merged.SetLabels(union(live.GetLabels(), merged.GetLabels()))
		merged.SetAnnotations(union(live.GetAnnotations(), merged.GetAnnotations()))
	}
	if c.before, c.removedItems, err = c.compared(live); err != nil {
		return err
	}
	if c.after, _, err = c.compared(merged); err != nil {
		return err
	}
	c.patch, err = jsondiff.Compare(c.before, c.after)
	return err
}

func union(base, over map[string]string) map[string]string {
	if base == nil {
		return over
	}
	maps.Copy(base, over)
	return base
}

// compared returns the content without the ignored paths, and which of those were items of a list.
func (c *Change) compared(object *unstructured.Unstructured) (fields map[string]any, removedItems []string, err error) {
	object = &unstructured.Unstructured{Object: content(object)}
	if err := normalize.DryRunUnstructured(object); err != nil {
		return nil, nil, err
	}
	fields = runtime.DeepCopyJSON(content(object))
	for _, path := range c.ignored {
		if _, wasItem := remove(fields, strings.Split(path, "/")[1:]); wasItem {
			removedItems = append(removedItems, path)
		}
	}
	return fields, removedItems, nil
}

// content returns what a manifest can say about an object: no status, and none of the server's metadata.
func content(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "status")
	all, _ := fields["metadata"].(map[string]any)
	metadata := map[string]any{}
	for _, field := range []string{"name", "namespace", "labels", "annotations"} {
		if value, ok := all[field]; ok {
			metadata[field] = value
		}
	}
	fields["metadata"] = metadata
	return fields
}
