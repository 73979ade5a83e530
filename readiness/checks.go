package readiness

import (
	"errors"
	"fmt"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// checkCostLimit bounds one evaluation. It is the limit that Kubernetes puts on one validation rule.
const checkCostLimit = 1_000_000

// Check judges one kind by CEL expressions, in which the object's top-level fields are variables.
//
// An object whose status.observedGeneration is behind is in progress. Otherwise InProgress, Failed and Current
// are evaluated in this order and the first that is true decides; if none is, the object is in progress.
// Only Current is required. The version in APIVersion is ignored, and an empty Kind covers the whole group.
type Check struct{ APIVersion, Kind, Current, InProgress, Failed string }

// Checks is a compiled set of checks, safe for concurrent use.
type Checks struct {
	byKind map[schema.GroupKind]expressions
}

type expressions []expression

type expression struct {
	name    string
	means   kstatus.Status
	program cel.Program
}

// CompileChecks compiles checks, of which each kind may have one. It returns nil for none.
func CompileChecks(checks []Check) (*Checks, error) {
	if len(checks) == 0 {
		return nil, nil
	}
	env, err := cel.NewEnv(cel.HomogeneousAggregateLiterals(), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Encoders())
	if err != nil {
		return nil, err
	}
	compiled := &Checks{byKind: make(map[schema.GroupKind]expressions, len(checks))}
	for _, check := range checks {
		kind := schema.FromAPIVersionAndKind(check.APIVersion, check.Kind).GroupKind()
		if compiled.byKind[kind] != nil {
			return nil, fmt.Errorf("health check for %s: the kind has one already", kind)
		}
		if compiled.byKind[kind], err = check.compile(env); err != nil {
			return nil, fmt.Errorf("health check for %s: %w", kind, err)
		}
	}
	return compiled, nil
}

func (c Check) compile(env *cel.Env) (expressions, error) {
	if c.Current == "" {
		return nil, errors.New("current is required")
	}
	var compiled expressions
	for _, e := range []struct {
		name, text string
		means      kstatus.Status
	}{
		{"inProgress", c.InProgress, kstatus.InProgressStatus},
		{"failed", c.Failed, kstatus.FailedStatus},
		{"current", c.Current, kstatus.CurrentStatus},
	} {
		if e.text == "" {
			continue
		}
		// The variables are whatever fields an object has, so the expression is parsed but not type-checked.
		ast, issues := env.Parse(e.text)
		if issues.Err() != nil {
			return nil, fmt.Errorf("%s: %s", e.name, oneLine(issues.Err().Error(), maxDetail))
		}
		program, err := env.Program(ast, cel.CostLimit(checkCostLimit))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		compiled = append(compiled, expression{e.name, e.means, program})
	}
	return compiled, nil
}

// check returns the expressions that judge ref's kind, if any.
func (o *Options) check(ref Ref) expressions {
	if o.Legacy || o.Checks == nil {
		return nil
	}
	if own := o.Checks.byKind[ref.groupKind()]; own != nil {
		return own
	}
	return o.Checks.byKind[schema.GroupKind{Group: ref.Group}]
}

func (all expressions) evaluate(ref Ref, content map[string]any) standing {
	for _, e := range all {
		value, _, err := e.program.Eval(content)
		if err != nil {
			problem := "the " + e.name + " expression cannot be evaluated"
			if !ref.of(secretKind) { // An error can quote the value that it stumbled over.
				problem += ": " + err.Error()
			}
			return standing{status: kstatus.UnknownStatus, checked: true, problem: problem}
		}
		switch result, ok := value.Value().(bool); {
		case !ok:
			return standing{status: kstatus.UnknownStatus, checked: true, problem: "the " + e.name + " expression is not a boolean"}
		case result:
			return standing{status: e.means, checked: true}
		}
	}
	return standing{status: kstatus.InProgressStatus, checked: true}
}
