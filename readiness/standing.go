package readiness

import (
	"strconv"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// standing is what kstatus or a health check says of an object. It needs the whole object, so it is worked out
// as the object arrives.
type standing struct {
	status kstatus.Status
	// stale reports that the status describes an earlier generation.
	stale bool
	// checked reports that a health check decided.
	checked bool
	// problem says why there is no status.
	problem string
}

func standingOf(o *object, parts *encoded, data []byte, rules *Options) standing {
	check := rules.check(o.ref)
	content, err := contentOf(o, parts, data, check != nil)
	if err != nil {
		return standing{status: kstatus.UnknownStatus, problem: err.Error()}
	}
	observed, found := observedGeneration(content)
	if found && o.Generation != 0 && observed != o.Generation {
		return standing{status: kstatus.InProgressStatus, stale: true, checked: check != nil}
	}
	if check != nil {
		return check.evaluate(o.ref, content)
	}
	// The generation is settled, and kstatus would stumble over one that is written as a string.
	unstructured.RemoveNestedField(content, "status", "observedGeneration")
	if found {
		_ = unstructured.SetNestedField(content, observed, "status", "observedGeneration") // The status is a map: it had the field.
	}
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
	if err != nil {
		return standing{status: kstatus.UnknownStatus, problem: err.Error()}
	}
	return standing{status: result.Status}
}

// contentOf decodes as much as the rules read. The spec of a CRD or a custom resource can be very large.
func contentOf(o *object, parts *encoded, data []byte, whole bool) (map[string]any, error) {
	if whole {
		var content map[string]any
		return content, utiljson.Unmarshal(data, &content)
	}
	content := map[string]any{
		"apiVersion": o.ref.groupVersion().String(),
		"kind":       o.ref.Kind,
		"metadata":   map[string]any{"generation": o.Generation},
	}
	if o.Generation == 0 {
		delete(content, "metadata")
	}
	fields := map[string][]byte{"status": parts.Status}
	if o.ref.Group == "apps" || o.ref.of(serviceKind) {
		fields["spec"] = parts.Spec
	}
	for name, raw := range fields {
		var value any
		if len(raw) == 0 {
			continue
		}
		if err := utiljson.Unmarshal(raw, &value); err != nil {
			return nil, err
		}
		if value != nil {
			content[name] = value
		}
	}
	return content, nil
}

// observedGeneration also accepts a number in a string, as Argo Rollouts writes it. Other text is no generation.
func observedGeneration(content map[string]any) (int64, bool) {
	status, _ := content["status"].(map[string]any)
	switch value := status["observedGeneration"].(type) {
	case int64:
		return value, true
	case string:
		number, err := strconv.ParseInt(value, 10, 64)
		return number, err == nil
	}
	return 0, false
}
