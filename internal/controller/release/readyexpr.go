package release

import (
	"context"
	"fmt"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// readyExprCost bounds one evaluation, at the API server's own limit for a validation rule.
const readyExprCost = 1_000_000

var readyExprEnv = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(cel.Variable("self", object), cel.Variable("dep", object), cel.HomogeneousAggregateLiterals(), cel.DefaultUTCTimeZone(true),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Encoders())
})

// compileReadyExprs returns a program, or nil, for each of a release's dependencies.
func compileReadyExprs(hr *helmv2.HelmRelease) ([]cel.Program, error) {
	programs := make([]cel.Program, len(hr.Spec.DependsOn))
	for i, dependency := range hr.Spec.DependsOn {
		if dependency.ReadyExpr == "" {
			continue
		}
		env, err := readyExprEnv()
		if err != nil {
			return nil, err
		}
		tree, issues := env.Compile(dependency.ReadyExpr)
		if err = issues.Err(); err == nil && !tree.OutputType().IsAssignableType(cel.BoolType) {
			err = fmt.Errorf("it gives a %s, not a bool", tree.OutputType())
		}
		if err == nil {
			programs[i], err = env.Program(tree, cel.CostLimit(readyExprCost))
		}
		if err != nil {
			return nil, fmt.Errorf("readyExpr of dependency %s: %w", dependency.Name, err)
		}
	}
	return programs, nil
}

func evaluateReadyExpr(ctx context.Context, program cel.Program, self, dependency *helmv2.HelmRelease) (bool, error) {
	variables := map[string]any{}
	for name, hr := range map[string]*helmv2.HelmRelease{"self": self, "dep": dependency} {
		var err error
		if variables[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(hr); err != nil {
			return false, err
		}
	}
	result, _, err := program.ContextEval(ctx, variables)
	return result == types.True, err
}

// outline is what a readyExpr sees of a release that its identity may not read: no more than
// waiting for that release reveals anyway.
func outline(hr *helmv2.HelmRelease) *helmv2.HelmRelease {
	bare := &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: hr.Namespace, Name: hr.Name, Generation: hr.Generation}}
	bare.Status.ObservedGeneration = hr.Status.ObservedGeneration
	for _, condition := range hr.Status.Conditions {
		bare.Status.Conditions = append(bare.Status.Conditions, metav1.Condition{
			Type: condition.Type, Status: condition.Status, ObservedGeneration: condition.ObservedGeneration,
		})
	}
	return bare
}
