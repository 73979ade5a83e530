package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/headwaycd/headway/internal/manifest"
)

func object(name string) string {
	return `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "` + name + `"}}`
}

const block = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"

// The builder is what Helm's client reads manifests with.
func TestParseReadsWhatTheResourceBuilderReads(t *testing.T) {
	for name, text := range map[string]string{
		"nothing":          "",
		"empty documents":  "---\n# comment\n---\n\n--- # comment\n" + block + "---\nnull\n---",
		"YAML 1.1":         block + "data: {a: yes, on: 0644, 9000: 1e+06, d: 2024-01-02, big: 9007199254740993, k: 1, k: 2}",
		"anchors":          block + "a: &a {x: 1}\nb: {<<: *a, z: 2}",
		"Windows":          "\ufeff" + strings.ReplaceAll(block+"data:\n  a: |\n    x\n    z\n---\n"+block, "\n", "\r\n"),
		"no last line end": block + "data:\n  a: |\n    x",
		"JSON stream":      object("a") + "\n" + object("b") + object("c"),
		"JSON, then YAML":  object("a") + "\n---\n" + block,
		"flow YAML":        "{apiVersion: v1, kind: Secret, metadata: {name: a}}",
		"list":             "apiVersion: v1\nkind: List\nitems: [" + object("a") + "," + object("b") + "]",
		"empty list":       "apiVersion: v1\nkind: List\nitems:\n",
		"typed list":       "apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}]",
		"null label":       block + "  labels: {a: null}",
	} {
		t.Run(name, func(t *testing.T) {
			infos, err := resource.NewLocalBuilder().Unstructured().Flatten().Stream(strings.NewReader(text), "").Do().Infos()
			if err != nil {
				t.Fatal(err)
			}
			objects, err := manifest.Parse(text)
			if err != nil {
				t.Fatal(err)
			}
			var want, got []any
			for _, info := range infos {
				want = append(want, info.Object.GetObjectKind().GroupVersionKind(), info.Name, info.Object)
			}
			for _, o := range objects {
				body := &unstructured.Unstructured{}
				if err := json.Unmarshal(o.JSON, body); err != nil {
					t.Fatal(err)
				}
				got = append(got, o.GroupVersionKind(), o.Name, body)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-builder +ours):\n%s", diff)
			}
		})
	}
}

func TestParseNotesSourceAndResourcePolicy(t *testing.T) {
	objects, err := manifest.Parse("---\n# Source: c/a.yaml\n" + block + "  namespace: other\n  annotations: {helm.sh/resource-policy: ' Keep'}\n" +
		"---\n# Source: c/b.yaml\n{apiVersion: v1, kind: Pod, metadata: {generateName: b-}}\n" +
		"---\n# Source: c/c.yaml\n{apiVersion: v1, kind: Pod, metadata: {name: c, annotations: {helm.sh/resource-policy: retain}}}\n" +
		"---\n# Source: c/d.yaml\n{apiVersion: v1, kind: PodList, metadata: {annotations: {helm.sh/resource-policy: keep}}, items: [{metadata: {name: d}}]}\n")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, fmt.Sprintf("%s %s/%s%s %t", o.Source, o.Namespace, o.Name, o.GenerateName, o.Keep))
	}
	if diff := cmp.Diff([]string{"c/a.yaml other/a true", "c/b.yaml /b- false", "c/c.yaml /c true", "c/d.yaml /d true"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameTheFileAndQuoteNoContent(t *testing.T) {
	aliasBomb := "a: &a " + strings.Repeat("hunter2", 1<<14) + "\nb: [" + strings.Repeat("*a,", 1000) + "]\n"
	const heading = "---\n# Source: c/a.yaml\n"
	for text, want := range map[string]string{
		heading + "a: 1\n  b: hunter2":                           "c/a.yaml: yaml: line 2",
		heading + "data: {a: hunter2}":                           "c/a.yaml: an object has no kind",
		heading + "kind: Secret\ndata: hunter2":                  "has no apiVersion",
		heading + "hunter2":                                      "c/a.yaml: a document is not a Kubernetes object",
		heading + "kind: List\nitems: hunter2":                   "are not a list",
		heading + "kind: List\nitems: [null]":                    "not a Kubernetes object",
		heading + block + "  labels: {version: 1}":               "metadata.labels",
		heading + "kind: List\nitems: [{kind: List, items: []}]": "are not a list of objects",
		heading + aliasBomb:                                      "c/a.yaml: the YAML is too large",
		object("a") + "\n" + aliasBomb:                           "document 2: the YAML is too large",
		block + "---\n- hunter2":                                 "document 2",
	} {
		if _, err := manifest.Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
