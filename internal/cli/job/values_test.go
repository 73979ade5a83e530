package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/cli/values"
)

func TestAFaultInAValuesFileIsNamedByFileAndLine(t *testing.T) {
	for content, line := range map[string]string{
		"```yaml\na: 1\n```\n":          "1",
		"a:\n\tb: 1\n":                  "2",
		"a: 1\n---\nb: 2\nc: d: e\n":    "4",
		"a: 1\r\nb: 2\r\nc: *gone\r\n":  "3",
		"a: 1\nb: caf\xe9\nc: 3\n":      "2",
		"a: 1\n---\nhunter22\n":         "3",
		"# a list\n- hunter22\n- two\n": "2",
	} {
		file := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := MergeValues(&values.Options{ValueFiles: []string{file}})
		if err == nil || !strings.HasPrefix(err.Error(), file+": line "+line+": ") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gives %v, want line %s", content, err, line)
		}
	}
}
