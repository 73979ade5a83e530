package drift

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/wI2L/jsondiff"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/cluster"
)

const (
	mask = "***"
	// maxSummaryLines keeps a summary fit for an event and a condition.
	maxSummaryLines = 50
)

// Summary has a line for each change, worded as in Flux's events. It shows no content.
func Summary(changes []Change) string {
	var lines []string
	for _, change := range changes[:min(len(changes), maxSummaryLines)] {
		lines = append(lines, change.String())
	}
	if more := len(changes) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// String says what has happened to the object in the cluster.
func (c Change) String() string {
	switch c.Action {
	case Create:
		return name(c.Ref) + " removed"
	case Delete:
		return name(c.Ref) + " no longer in the manifest"
	default:
		count := map[string]int{}
		for _, operation := range c.patch {
			count[operation.Type]++
		}
		return fmt.Sprintf("%s changed (%d additions, %d changes, %d removals)", name(c.Ref),
			count[jsondiff.OperationAdd], count[jsondiff.OperationReplace], count[jsondiff.OperationRemove])
	}
}

// Diff returns a unified diff of the object's YAML, from the cluster to the manifest. A Secret's data is masked,
// and hide removes the secret values that a chart has put anywhere else.
func (c Change) Diff(hide func(string) string) (string, error) {
	before, after := c.before, c.after
	if isSecret(c.Ref) {
		before, after = masked(c.before, c.after, "before"), masked(c.after, c.before, "after")
	}
	from, fromErr := asYAML(before, after, "before", hide)
	to, toErr := asYAML(after, before, "after", hide)
	// Keys and numbers are left for this last pass.
	return hide(udiff.Unified("live/"+name(c.Ref), "wanted/"+name(c.Ref), from, to)), errors.Join(fromErr, toErr)
}

func asYAML(fields, other map[string]any, side string, hide func(string) string) (string, error) {
	if fields == nil {
		return "", nil
	}
	text, err := yaml.Marshal(withHidden(fields, other, side, hide))
	return string(text), err
}

// withHidden applies hide to each string before YAML folds it and the diff marks its lines. Where
// that would make it equal a different string on the other side, it names the side.
func withHidden(value, other any, side string, hide func(string) string) any {
	switch value := value.(type) {
	case map[string]any:
		others, _ := other.(map[string]any)
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = withHidden(field, others[key], side, hide)
		}
		return fields
	case []any:
		others, _ := other.([]any)
		items := make([]any, len(value))
		copy(items, others)
		for i, item := range value {
			items[i] = withHidden(item, items[i], side, hide)
		}
		return items
	case string:
		text := hide(value)
		if opposite, ok := other.(string); ok && opposite != value && hide(opposite) == text {
			text += " (" + side + ")"
		}
		return text
	}
	return value
}

// masked returns a Secret without its values, marking those that differ on the other side.
func masked(secret, other map[string]any, side string) map[string]any {
	if secret == nil {
		return nil
	}
	object := (&unstructured.Unstructured{Object: secret}).DeepCopy()
	for _, field := range []string{"data", "stringData"} {
		values, isMap := object.Object[field].(map[string]any)
		if !isMap && object.Object[field] != nil {
			object.Object[field] = mask
		}
		others, _ := other[field].(map[string]any)
		for key, value := range maps.Clone(values) {
			values[key] = mask
			if opposite, ok := others[key]; ok && !reflect.DeepEqual(value, opposite) {
				values[key] = mask + " (" + side + ")"
			}
		}
	}
	if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		annotations[corev1.LastAppliedConfigAnnotation] = mask
		object.SetAnnotations(annotations)
	}
	return object.Object
}

func isSecret(ref cluster.Ref) bool { return ref.Group == "" && ref.Kind == "Secret" }

// name escapes any control characters, since a chart chooses the names.
func name(ref cluster.Ref) string {
	parts := []string{ref.Kind, ref.Namespace, ref.Name}
	if ref.Namespace == "" {
		parts = []string{ref.Kind, ref.Name}
	}
	return strings.Trim(strconv.Quote(strings.Join(parts, "/")), `"`)
}

// objectError names the object. The server may quote a Secret that it rejects, so of such an answer
// only the reason and the fields are kept.
func objectError(ref cluster.Ref, err error) error {
	if err == nil {
		return nil
	}
	rejection, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !isSecret(ref) || apierrors.IsConflict(err) || deniedByRBAC(rejection) {
		return fmt.Errorf("%s: %w", name(ref), err)
	}
	status := rejection.ErrStatus
	status.Message = fmt.Sprintf("the API server answered %d %s", status.Code, status.Reason)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			status.Message += fmt.Sprintf("; %s: %s", cause.Field, cause.Type)
		}
	}
	status.Details = nil
	return fmt.Errorf("%s: %w", name(ref), &apierrors.StatusError{ErrStatus: status})
}

func deniedByRBAC(err *apierrors.StatusError) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), ` resource "secrets" in API group `)
}
