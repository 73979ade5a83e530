package plan_test

import (
	"math/rand/v2"
	"strconv"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/plan"
)

// world is a model of a release and its cluster, on which decisions are carried out.
type world struct {
	random *rand.Rand
	hr     *helmv2.HelmRelease
	now    time.Time
	// healthy says whether operations succeed.
	healthy bool
	desired plan.Inputs
	force   bool

	latest  plan.Revision
	version int
	// good is the content of the last revision that was deployed before the latest, and goodVersion its number.
	good        plan.Inputs
	goodVersion int
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), hr: &helmv2.HelmRelease{}, now: time.Unix(1e9, 0)}
	w.edit()
	if state := pick(w.random, plan.Absent, plan.Absent, plan.Locked, plan.Failed, plan.Deployed); state != plan.Absent {
		op := plan.OpUpgrade
		if state == plan.Locked {
			op = pick(w.random, plan.OpInstall, plan.OpUpgrade, plan.OpRollback, plan.OpUninstall)
		}
		w.latest, w.version = plan.Revision{State: state, Operation: op, Modified: w.now, Content: plan.Inputs{Values: "someone else's"}}, 1
	}
	return w
}

// edit gives the release a random spec, and perhaps new values.
func (w *world) edit() {
	random, spec := w.random, helmv2.HelmReleaseSpec{Install: &helmv2.Install{}, Upgrade: &helmv2.Upgrade{}}
	strategies := []string{"", "", "", string(helmv2.ActionStrategyRetryOnFailure), string(helmv2.ActionStrategyRemediateOnFailure)}
	if name := pick(random, strategies...); name != "" {
		spec.Install.Strategy = &helmv2.InstallStrategy{Name: name}
	}
	if name := pick(random, strategies...); name != "" {
		spec.Upgrade.Strategy = &helmv2.UpgradeStrategy{Name: name}
	}
	last := func() *bool { return pick(random, nil, new(true), new(false)) }
	spec.Install.Remediation = pick(random, nil, &helmv2.InstallRemediation{Retries: random.IntN(4) - 1, RemediateLastFailure: last()})
	spec.Upgrade.Remediation = pick(random, nil, &helmv2.UpgradeRemediation{
		Retries: random.IntN(4) - 1, RemediateLastFailure: last(), Strategy: pick(random, nil, new(helmv2.UninstallRemediationStrategy)),
	})
	spec.Test = pick(random, nil, nil, &helmv2.Test{Enable: true, IgnoreFailures: random.IntN(2) == 0})
	w.hr.Spec, w.hr.Generation = spec, w.hr.Generation+1
	w.hr.Annotations = pick(random, nil, nil, nil, nil, map[string]string{v1alpha1.RetryAnnotation: v1alpha1.RetryNever})
	if w.desired.Values == "" || random.IntN(3) > 0 {
		w.desired = plan.Inputs{ChartName: "app", ChartVersion: "1", Values: strconv.Itoa(random.IntN(3))}
	}
}

func (w *world) observe() plan.Observation {
	plan.NoteInputs(w.hr, w.desired, false)
	return plan.Observation{Now: w.now, Desired: new(w.desired), Latest: w.latest, RollbackTarget: w.goodVersion, Force: w.force}
}

func (w *world) begin(op plan.Operation, content plan.Inputs, newRevision bool) {
	if newRevision {
		if w.latest.State == plan.Deployed && !w.hr.Status.History.Latest().HasTestInPhase("Failed") {
			w.good, w.goodVersion = w.latest.Content, w.version
		}
		w.version++
	}
	w.latest = plan.Revision{State: plan.Running, Operation: op, Content: content, For: w.desired, Ours: true, Harmless: true}
	w.hr.Status.History = helmv2.Snapshots{{Version: w.version}}
	plan.MarkRunning(w.hr, op)
}

// end finishes the running operation.
func (w *world) end() {
	op := w.latest.Operation
	w.latest.Harmless = false
	switch {
	case op == plan.OpTest:
		w.latest.State = plan.Deployed
		w.hr.Status.History[0].SetTestHooks(map[string]*helmv2.TestHookStatus{"t": {Phase: map[bool]string{true: "Succeeded", false: "Failed"}[w.healthy]}})
	case !w.healthy:
		w.latest.State = plan.Failed
	case op.Uninstalls():
		w.latest, w.goodVersion = plan.Revision{}, 0
	default:
		w.latest.State = plan.Deployed
	}
	if w.healthy {
		plan.CountSuccess(w.hr, op, plan.DefaultBackoff, w.now)
	} else {
		plan.CountFailure(w.hr, op, true, plan.DefaultBackoff, w.now)
	}
}

// carryOut does to the model what the controller does to the cluster.
func (w *world) carryOut(decision plan.Decision) {
	switch decision.Action {
	case plan.Release:
		op := plan.OpUpgrade
		if w.latest.State == plan.Absent || w.latest.State == plan.Failed && w.latest.Operation == plan.OpInstall {
			op = plan.OpInstall
		}
		w.force = false
		w.begin(op, w.desired, true)
	case plan.Advance:
		w.end()
	case plan.Retry, plan.Finish:
		w.latest.State, w.force = plan.Running, false
		plan.MarkRunning(w.hr, w.latest.Operation)
	case plan.Cancel, plan.Unlock:
		w.cancel()
	case plan.Test:
		w.begin(plan.OpTest, w.latest.Content, false)
	case plan.Rollback:
		w.begin(plan.OpRollback, w.good, true)
	case plan.Remediate:
		w.begin(plan.OpUninstallRemediation, w.latest.Content, false)
	case plan.Uninstall:
		w.begin(plan.OpUninstall, w.latest.Content, false)
	case plan.Settle:
		plan.NoteSettled(w.hr)
	case plan.Pause, plan.WaitForLock:
		w.now = decision.Until
	case plan.Stall:
		if decision.Reason != "" {
			apimeta.SetStatusCondition(&w.hr.Status.Conditions, metav1.Condition{Type: meta.StalledCondition, Status: metav1.ConditionTrue, Reason: decision.Reason})
		}
		plan.CountNothing(w.hr)
	case plan.Tidy, plan.Forget, plan.Hold, plan.WaitForHook:
	}
}

func (w *world) cancel() {
	plan.CountNothing(w.hr)
	switch {
	case w.latest.Operation == plan.OpTest:
		w.latest.State = plan.Deployed
	case w.latest.Operation.Uninstalls(), !w.latest.Ours:
		w.latest = plan.Revision{State: plan.Failed, Operation: plan.OpUpgrade, Content: w.latest.Content}
	default:
		w.latest.State = plan.Failed
	}
}
