package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/test/cluster"
)

func TestComposeValues(t *testing.T) {
	t.Parallel()
	local, err := cluster.Start(t.Context(), cluster.Options{APIOnly: true})
	must(t, err)
	t.Cleanup(local.Stop)
	reader, err := client.New(local.Config(), client.Options{})
	must(t, err)
	named := metav1.ObjectMeta{Namespace: local.Namespace(t), Name: "values"}
	must(t, reader.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{
		"values.yaml": "\ufeffdb: {host: public-host, user: overridden}\r\nreplicas: 1\r\n", "broken": "a: b: c", "bomb": aliasBomb(), "hidden": aliasBomb() + "---\n@",
	}}))
	must(t, reader.Create(t.Context(), &corev1.Secret{ObjectMeta: named, StringData: map[string]string{
		"values.yaml": "db: {user: &u private-user, also: *u, pin: 12345678}", "list": "{first-item,second-item}",
		"commas": "hunter2,hunter3", "broken": "a: 1\nb: hunter2: c", "scalar": "hunter2", "alias": "a: *hunter2",
	}}))
	compose := func(references ...meta.ValuesReference) (Values, error) {
		inline := &apiextensionsv1.JSON{Raw: []byte(`{"replicas": 2}`)}
		return ComposeValues(t.Context(), reader, &helmv2.HelmRelease{ObjectMeta: named, Spec: helmv2.HelmReleaseSpec{Values: inline, ValuesFrom: references}})
	}
	from := func(kind, key, path string) meta.ValuesReference {
		return meta.ValuesReference{Kind: kind, Name: named.Name, ValuesKey: key, TargetPath: path}
	}

	t.Run("merges in order and learns only the Secret's values", func(t *testing.T) {
		values, err := compose(from("ConfigMap", "", ""), from("Secret", "", ""), from("Secret", "list", "items"),
			meta.ValuesReference{Kind: "Secret", Name: "absent", Optional: true})
		must(t, err)
		text := asJSON(t, values.Map)
		mustContain(t, text, `{"db":{"also":"private-user","host":"public-host","pin":12345678,"user":"private-user"},"items":["first-item","second-item"],"replicas":2}`)
		mustContain(t, values.Secrets.Redact(text), `{"also":"[redacted]","host":"public-host","pin":[redacted],"user":"[redacted]"},"items":["[redacted]","[redacted]"]`)
		if values.Digest != DigestValues(values.Map) || strings.Contains(fmt.Sprintf("%+v", values.Secrets), "private") {
			t.Errorf("got the digest %s and the redactor %+v", values.Digest, values.Secrets)
		}
	})
	t.Run("names the fault but not a Secret's content", func(t *testing.T) {
		for reference, want := range map[meta.ValuesReference]struct {
			missing bool
			text    string
		}{
			{Kind: "Secret", Name: "absent"}: {true, "not found"},
			from("Secret", "absent", ""):     {true, "key 'absent'"},
			from("Secret", "broken", ""):     {false, "invalid YAML at line 2"},
			from("Secret", "scalar", ""):     {false, "not a YAML map"},
			from("Secret", "alias", ""):      {false, "not a YAML map"},
			from("Secret", "commas", "a"):    {false, "literal: true"},
			from("ConfigMap", "broken", ""):  {false, "mapping values are not allowed"},
			from("ConfigMap", "hidden", ""):  {false, "line 4"},
			from("ConfigMap", "bomb", ""):    {false, "aliases expand"},
		} {
			_, err := compose(reference)
			got, ok := errors.AsType[*ValuesError](err)
			if !ok || got.Missing != want.missing || got.Kind != reference.Kind || got.Name != reference.Name || strings.Contains(err.Error(), "hunter") {
				t.Fatalf("%v: got %#v", reference, err)
			}
			mustContain(t, err.Error(), want.text)
		}
	})
}

func TestTheDigestIsThatOfSortedYAML(t *testing.T) {
	t.Parallel()
	const ofNothing = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	const ofA1B2 = "sha256:d02b8bb58aa82e872f709035f39b734b9f28dde0c3d305698a95d04aec594cfa"
	if empty, two := DigestValues(map[string]any{}), DigestValues(map[string]any{"b": 2.0, "a": int64(1)}); empty != ofNothing || two != ofA1B2 {
		t.Errorf("got %s and %s", empty, two)
	}
}

func TestRedactHidesEveryFormAndLeavesOrdinaryText(t *testing.T) {
	t.Parallel()
	var secrets Redactor
	secrets.add([]any{`pa"ss'<word>`, "line one\nline two\n", "admin", "overlap-one", "one-overlap", 12345678.0, "1", "true", true, ""})
	for text, want := range map[string]string{
		`a pa"ss'<word> b`:           "a [redacted] b",
		`"pa\"ss'<word>"`:            `"[redacted]"`,
		`"pa\"ss'\u003cword\u003e"`:  `"[redacted]"`,
		`'pa"ss\'<word>' is invalid`: `'[redacted]' is invalid`,
		"!!str `pa\"ss'<...`":        "!!str `[redacted]`",
		"    line two":               "    [redacted]",
		"admin: administrator":       "[redacted]: administrator",
		"overlap-one-overlap":        "[redacted]",
		"1.2345678e+07 12345678":     "[redacted] [redacted]",
		"1 of 1 is true":             "1 of 1 is true",

		base64.StdEncoding.EncodeToString([]byte("line one\nline two\n")): "[redacted]",
	} {
		if got := secrets.Redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
		if got := (Redactor{}).Redact(text); got != text {
			t.Errorf("the zero value made %q of %q", got, text)
		}
	}
}
