package chart_test

import (
	"strings"
	"testing"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/repository"
)

// aliasBomb is 100 kB of YAML that stands for 100 MB.
var aliasBomb = "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]\n"

func TestAliasesInADownloadCannotFillTheMemory(t *testing.T) {
	t.Parallel()
	inEntry := "    " + strings.ReplaceAll(strings.TrimSpace(aliasBomb), "\n", "\n    ") + "\n    type: *a\n"
	app := repository.Chart("app", "1.0.0")
	app["Chart.yaml"] += aliasBomb
	for _, extra := range []string{aliasBomb, inEntry, ""} {
		web := repository.NewHTTP(t)
		web.Put(t, "index.yaml", append(indexOf("app.tgz", ""), extra...))
		web.Put(t, "app.tgz", repository.Tarball(t, app.Under("app")))
		_, err := chart.Pull(t.Context(), chart.Reference{Repository: web.URL, Chart: "app"}, chart.Access{}, chart.Limits{})
		if wantError(t, err, "aliases expand"); strings.Contains(err.Error(), "Chart.yaml") != (extra == "") {
			t.Errorf("the wrong file is blamed: %v", err)
		}
	}
}

func TestAChartInATreeCannotFillTheMemory(t *testing.T) {
	t.Parallel()
	packed := func(files repository.Files) string {
		return string(repository.Tarball(t, repository.Chart("sub", "1.0.0", files).Under("sub")))
	}
	large := packed(repository.Files{"zeros": strings.Repeat("0", 60<<20)})
	for want, files := range map[string]repository.Files{
		"values.yaml: the YAML is too large":           {"values.yaml": "~\n---#\n" + strings.NewReplacer("a: ", `{"a":`, "\nb: ", `,"b":`, "]", "]}").Replace(aliasBomb)},
		"charts/sub/Chart.lock: the YAML is too large": repository.Chart("sub", "1.0.0", repository.Files{"Chart.lock": aliasBomb}).Under("charts/sub"),
		"sub.tgz: values.yaml: the YAML is too large":  {"charts/sub.tgz": packed(repository.Files{"values.yaml": aliasBomb})},
		`"app/production.yaml": the YAML is too large`: {"production.yaml": "a: 1\n---\n" + aliasBomb},
		"dot.tgz: values.yaml: the YAML is too large": {
			"charts/dot.tgz": string(repository.Tarball(t, repository.Chart("dot", "1.0.0", repository.Files{"values.yaml": aliasBomb}).Under("."))),
		},
		`path "app": unpacked, the chart is larger`: {
			"zeros": strings.Repeat("0", 4<<20), "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: app, version: 1.x, repository: 'file://.'}]}",
		},
		"charts/two.tgz: unpacked, the chart is larger": {"charts/one.tgz": large, "charts/two.tgz": large},
	} {
		f, changes := newFixture(t, chart.Limits{}), chart.Changes{ValuesFiles: []string{"app/production.yaml"}}
		_, err := f.Build(f.tree(t, repository.Chart("app", "1.0.0", files).Under("app")), "app", changes)
		wantError(t, err, want)
	}
}
