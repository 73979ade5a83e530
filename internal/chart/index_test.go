package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	yamlv3 "go.yaml.in/yaml/v3"
	helmrepo "helm.sh/helm/v4/pkg/repo/v1"
	"sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Helm warns of each entry that it drops.
	m.Run()
}

const indexHead = "apiVersion: v1\nentries:\n  app:\n"

// untidyIndexes are all accepted by Helm. streams says that they must not need the whole-file parser.
var untidyIndexes = map[string]struct {
	text    string
	streams bool
}{
	"plain":             {indexHead + "  - name: app\n    version: 1.0.0\n    urls:\n    - a.tgz\n    - b.tgz\n  - name: app\n    version: v1.1.0\n    urls:\n    - c.tgz\ngenerated: \"2024-01-01T00:00:00Z\"\n", true},
	"indented lists":    {"---\n# note\napiVersion: v1\nentries:\n    app:\n        -   name: 'app'\n            urls:\n                - \"a.tgz\"\n            version: 1.0.0 # why\n", true},
	"windows":           {"\ufeff" + strings.ReplaceAll(indexHead+"  - name: app\n    version: 1.0.0\n    urls:\n    - a.tgz\n", "\n", "\r\n"), true},
	"folded URL":        {indexHead + "    - name: app\n      version: 1.0.0\n      urls:\n        - >-\n          https://example.com/a.tgz\n", true},
	"flow entry":        {indexHead + "  - {name: app, version: 1.0.0, urls: [a.tgz]}\n  - name: app\n    version: 2.0.0\n    urls: ['b.tgz']\n", true},
	"dash alone":        {indexHead + "  -\n    name: app\n    version: 1.0.0\n    urls:\n    - a.tgz\n", true},
	"lookalike in text": {indexHead + "  - name: app\n    description: |\n      \"open\n      - name: app\n        version: 9.0.0\n    version: 1.0.0\n    home: \"x\n  - name: app\n    version: 8.0.0\"\n    icon: it\n      'goes on\n    urls:\n    - a.tgz\n", true},
	"dropped entries": {indexHead + "  - name: app\n    version: 1.0.0\n  - null\n  - name: app\n    version: latest\n  - version: 2.0.0\n  - name: app\n    version: 3.0.0\n    type: plugin\n" +
		"  - name: app\n    version: 4.0.0\n    maintainers:\n    - null\n  - name: app\n    version: 5.0.0\n    dependencies:\n    - name: x\n      alias: a.b\n  - name: a/b\n    version: 6.0.0\n", true},
	"repeated dependency": {indexHead + "  - name: app\n    version: 1.0.0\n    dependencies:\n    - name: x\n      version: 9.0.0\n    - name: x\n", true},
	"empty chart":         {"entries:\n  none: []\n  nil:\n  \"app\":\n  - Name: app\n    Version: \"1.2\"\n    URLs:\n    - a.tgz\napiVersion: v1\nserverInfo:\n  contextPath: /x\n", true},
	"no entries":          {"apiVersion: v1\nentries: {}\n", false},
	"anchors in asides":   {indexHead + "  - name: app\n    version: 1.0.0\n    keywords: &k\n    - x\n  - name: app\n    version: 2.0.0\n    keywords: *k\n", true},
	"aliases":             {indexHead + "  - &first\n    name: app\n    version: 1.0.0\n    urls: &u\n    - a.tgz\n  - name: app\n    version: 2.0.0\n    urls: *u\n  other:\n  - *first\n", false},
	"flow throughout":     {"{apiVersion: v1, entries: {app: [{name: app,\n version: 1.0.0, urls: [a.tgz]}]}}", false},
	"second document":     {indexHead + "  - name: app\n    version: 1.0.0\n---\n" + indexHead + "  - name: app\n    version: 2.0.0\n", false},
	"JSON":                {`{"entries":{"app":[null,{"name":"app","version":"1.0.0-rc.1","urls":["a.tgz"],"extra":1}],"nil":null},"apiVersion":"v1"}`, true},
}

func TestUntidyIndexesResolveAsInHelm(t *testing.T) {
	for name, index := range untidyIndexes {
		t.Run(name, func(t *testing.T) {
			if !compareWithHelm(t, t.TempDir(), []byte(index.text)) {
				t.Fatal("Helm does not accept the index")
			}
			_, yamlErr := streamYAML(strings.NewReader(index.text))
			_, jsonErr := streamJSON(strings.NewReader(index.text))
			if streams := yamlErr == nil || jsonErr == nil; streams != index.streams {
				t.Errorf("streams = %v, want %v", streams, index.streams)
			}
		})
	}
}

func FuzzIndexResolvesAsInHelm(f *testing.F) {
	for _, index := range untidyIndexes {
		f.Add([]byte(index.text))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) { compareWithHelm(t, dir, data) })
}

func TestGeneratedAndMutatedIndexesResolveAsInHelm(t *testing.T) {
	random, dir, accepted := rand.New(rand.NewPCG(1, 2)), t.TempDir(), 0
	const rounds = 600
	for range rounds {
		data := randomIndex(random)
		if !compareWithHelm(t, dir, data) {
			t.Fatalf("Helm does not accept:\n%s", data)
		}
		for range 5 {
			if compareWithHelm(t, dir, mutate(random, data)) {
				accepted++
			}
		}
	}
	if accepted < rounds {
		t.Errorf("only %d mutants were valid indexes", accepted)
	}
}

var awkward = []string{
	"plain", "it's", `"quoted"`, "a: b", "- item", "# no comment", "tail #x", "two\nlines", "\n  - name: app\n    version: 9.9.9\n", " lead", "[", "{a", "*star", "&amp", "!bang",
	"null", "~", "yes", "1e3", "tab\there", "é\u2028x", `back\`, "---", "|", strings.Repeat("long 'words' \"wrap\" ", 9), "",
}

func randomIndex(random *rand.Rand) []byte {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	entries := map[string][]map[string]any{}
	for i := range 1 + random.IntN(6) {
		name := pick("app", "db", "yes", "1", "a b")
		entries[name] = append(entries[name], map[string]any{
			"name": pick(name, name, name, ""), "type": pick("", "", "application", "library", "odd"),
			"version":      fmt.Sprintf(pick("1.%d.0", "v2.%d.0", "1.%d", "3.0.%d-rc.1", "1.0.%d+b5", "x%d"), i),
			"urls":         []string{pick(awkward...) + "a.tgz", "mirror.tgz"}[:random.IntN(3)],
			"digest":       fmt.Sprintf("%064x", random.Uint64()),
			"description":  pick(awkward...),
			"annotations":  map[string]string{pick("version", "urls", "a/b"): pick(awkward...)},
			"keywords":     []string{pick(awkward...)},
			"maintainers":  []map[string]string{{"name": pick(awkward...)}},
			"dependencies": []map[string]string{{"name": "dep", "version": "7.0.0", "alias": pick("", "ok", "ok", pick(awkward...))}},
		})
	}
	marshal := []func(any) ([]byte, error){yaml.Marshal, yaml.Marshal, yamlv3.Marshal, json.Marshal}[random.IntN(4)]
	data, err := marshal(map[string]any{"apiVersion": "v1", "entries": entries})
	if err != nil || yaml.Unmarshal(data, new(any)) != nil { // One emitter garbles text that starts with a line break.
		return randomIndex(random)
	}
	return data
}

func mutate(random *rand.Rand, data []byte) []byte {
	pieces := []string{" ", "\n", "\n\n", "\t", "'", "\"", " #", "\n#\n", "- ", ": ", "&a ", "!!str ", "|\n", "[", "]", "\n      more", ""}
	at := random.IntN(len(data))
	if random.IntN(2) == 0 {
		at += max(0, bytes.IndexAny(data[at:], "\n:")+random.IntN(3))
	}
	at = min(at, len(data)-1)
	return bytes.Join([][]byte{data[:at], data[at+random.IntN(2):]}, []byte(pieces[random.IntN(len(pieces))]))
}

// compareWithHelm reports whether Helm accepts an index, and fails the test unless we then resolve what it resolves.
func compareWithHelm(t *testing.T, dir string, data []byte) bool {
	t.Helper()
	parsed, err := parseIndex(bytes.NewReader(data))
	path := filepath.Join(dir, fmt.Sprint(os.Getpid()))
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	theirs, helmErr := helmrepo.LoadIndexFile(path)
	if helmErr != nil {
		return false
	}
	if err != nil {
		t.Fatalf("%v, for:\n%s", err, data)
	}
	for name, versions := range theirs.Entries {
		if got := parsed.charts[name]; len(got) != len(versions) {
			t.Fatalf("chart %q has versions %v, and %d in Helm, for:\n%s", name, got, len(versions), data)
		}
		for _, v := range versions {
			if !hasRow(parsed.charts[name], v) {
				t.Fatalf("chart %q has %v, and lacks %s %q %s, for:\n%s", name, parsed.charts[name], v.Version, v.URLs, v.Digest, data)
			}
		}
		for _, versions := range []string{"", "*", "1.x", ">=0.0.0-0", "1.0.0", "~2.1"} {
			want, wantErr := theirs.Get(name, versions)
			got, err := (&Index{table: parsed}).Find(name, versions)
			if (err == nil) != (wantErr == nil) || (err == nil && !semver.MustParse(got.Version).Equal(semver.MustParse(want.Version))) {
				t.Fatalf("%q %q gives %v, %v; Helm gives %v, %v; for:\n%s", name, versions, got, err, want, wantErr, data)
			}
		}
	}
	return true
}

func hasRow(rows []row, v *helmrepo.ChartVersion) bool {
	// Helm rewrites a value that looks like a number or a boolean; we keep its text.
	same := func(ours, theirs string) bool {
		var value any
		_ = yaml.Unmarshal([]byte(ours), &value)
		_, isText := value.(string)
		return ours == theirs || (value != nil && !isText)
	}
	for _, r := range rows {
		if r.version == v.Version && same(r.url, append(v.URLs, "")[0]) && same(r.digest, v.Digest) {
			return true
		}
	}
	return false
}

func TestEqualVersionsGoToTheNewestUnlessOneIsSpelledOut(t *testing.T) {
	parsed, err := parseIndex(strings.NewReader(indexHead +
		"  - {name: app, version: 1.0.0+a, created: '2024-01-01T00:00:00Z'}\n  - {name: app, version: 1.0.0+b, created: '2024-02-01T00:00:00Z'}\n"))
	if err != nil {
		t.Fatal(err)
	}
	for versions, want := range map[string]string{"*": "1.0.0+b", "1.0.0+a": "1.0.0+a"} {
		if got, _ := (&Index{table: parsed}).Find("app", versions); got.Version != want {
			t.Errorf("%q gives %q, want %q", versions, got.Version, want)
		}
	}
}

func TestOtherFilesAreNotIndexes(t *testing.T) {
	for _, text := range []string{"", "<html>\n<body>Sign in</body>\n</html>\n", "entries:\n  app: []\n", `{"error":"denied"}`, `{"apiVersion":"v1","entries":{"app":[{"name":`, "\x1f\x8b\x08\x00"} {
		if _, err := parseIndex(strings.NewReader(text)); !errors.Is(err, ErrInvalidIndex) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

// largeIndex returns about 25 MB in the shape that "helm repo index" writes.
func largeIndex() []byte {
	out := bytes.NewBufferString("apiVersion: v1\nentries:\n")
	for chart := 0; out.Len() < 25e6; chart++ {
		fmt.Fprintf(out, "  chart-%d:\n", chart)
		for v := range 200 {
			fmt.Fprintf(out, `  - annotations:
      images: |
        - name: server
          image: example.com/charts/server:1.%[2]d.0
    apiVersion: v2
    appVersion: 1.%[2]d.0
    created: %[3]q
    dependencies:
    - alias: shared
      name: common
      repository: oci://example.com/charts
      version: 2.x.x
    description: A server that keeps data, and has a description long enough to be
      folded over more than one line by the program that wrote this index.
    digest: a%063[2]x
    keywords:
    - database
    maintainers:
    - name: The maintainers of this chart, who have a name that goes on for so long
        that it is folded
      url: https://example.com
    name: chart-%[1]d
    urls:
    - https://example.com/charts/chart-%[1]d-1.%[2]d.0.tgz
    version: 1.%[2]d.0
`, chart, v, time.Unix(int64(v), 0).UTC().Format(time.RFC3339))
		}
	}
	return out.Bytes()
}

func TestALargeIndexIsNeverHeldWhole(t *testing.T) {
	data := largeIndex()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parsed, err := parseIndex(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	runtime.ReadMemStats(&after)
	if err != nil || len(parsed.charts["chart-7"]) != 200 {
		t.Fatal(err)
	}
	// All that was ever allocated bounds the peak.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2*uint64(len(data)) {
		t.Errorf("parsing %d bytes allocated %d", len(data), allocated)
	}
}

func BenchmarkParseIndex(b *testing.B) {
	data := largeIndex()
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parseIndex(bytes.NewReader(data)); err != nil {
			b.Fatal(err)
		}
	}
}
