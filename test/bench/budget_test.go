package main

import (
	"os"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/test/cluster"
)

func TestASmallFleetKeepsToTheBudgets(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("budgets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var budgets map[string]struct{ Requests, ReadKiB float64 }
	if err := yaml.UnmarshalStrict(content, &budgets); err != nil {
		t.Fatal(err)
	}

	var rows []row
	for _, s := range scenarios {
		if s.isNamed("fleet") {
			measured, err := runTrial(t.Context(), s, contenders[0], options{size: 10, limit: cluster.Patience, idle: 4 * time.Second, verbose: true})
			if err != nil {
				t.Fatal(err)
			}
			rows = append(rows, measured...)
		}
	}
	for step, budget := range budgets {
		i := slices.IndexFunc(rows, func(r row) bool { return r.step() == step })
		if i < 0 {
			t.Errorf("%s: not measured", step)
		} else if r := rows[i]; r.requestsEach() > budget.Requests || r.kibReadEach() > budget.ReadKiB {
			t.Errorf("%s: %.1f requests and %.1f KiB for each release; the budget is %+v", step, r.requestsEach(), r.kibReadEach(), budget)
		}
	}
}
