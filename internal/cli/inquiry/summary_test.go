package inquiry

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

func TestAStatusThatFluxWroteHasAVerdict(t *testing.T) {
	const failed = `{type: Ready, status: "False", reason: UpgradeFailed, observedGeneration: 2}, {type: Released, status: "False"}`
	for status, want := range map[string]string{
		`{}`: "progressing ",
		`{observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}`:                                   "ready ",
		`{observedGeneration: 1, conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`:            "progressing ",
		`{observedGeneration: 1, conditions: [{type: Ready, status: "False"}, {type: Stalled, status: "True"}]}`: "progressing ",
		`{conditions: [{type: Ready, status: "False", reason: DependencyNotReady, observedGeneration: 2}]}`:      "progressing DependencyNotReady",
		`{conditions: [{type: Ready, status: "False", reason: SourceNotReady, observedGeneration: 2}]}`:          "blocked SourceNotReady",
		`{conditions: [` + failed + `]}`:                                                                            "failed UpgradeFailed",
		`{conditions: [` + failed + `, {type: Stalled, status: "True"}]}`:                                           "terminal UpgradeFailed",
		`{conditions: [` + failed + `, {type: Reconciling, status: "True", message: "Running 'rollback' action"}]}`: "progressing UpgradeFailed",
	} {
		data, err := yaml.YAMLToJSON([]byte(`{metadata: {name: app, generation: 2}, status: ` + status + `}`))
		if err != nil {
			t.Fatal(err)
		}
		subject, err := Decode(ReleaseRef(types.NamespacedName{}), data)
		if err != nil {
			t.Fatal(err)
		}
		if summary := subject.Summary(); fmt.Sprint(summary.Verdict, " ", summary.Cause) != want {
			t.Errorf("%s is %s %s, want %s", status, summary.Verdict, summary.Cause, want)
		}
	}
}
