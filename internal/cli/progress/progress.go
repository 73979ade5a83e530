// Package progress describes a rollout as rows: its steps, its hooks and the objects it waits for.
package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

// objectsShown bounds the rows for objects that are not ready.
const objectsShown = 8

// notBegun is the verdict of a step or a hook whose turn has not come.
const notBegun readiness.Verdict = ""

// Mark returns the symbol and the colour of a verdict.
func Mark(verdict readiness.Verdict) (string, screen.Style) {
	switch verdict {
	case readiness.Done:
		return "✓", screen.Green
	case readiness.Progressing:
		return "…", screen.Cyan
	case readiness.Blocked:
		return "!", screen.Yellow
	case readiness.Failed, readiness.Terminal:
		return "✗", screen.Red
	}
	return "·", screen.Faint
}

// Row returns a row with a verdict's mark, whose text is its news.
func Row(key string, depth int, verdict readiness.Verdict, text string) screen.Row {
	row := screen.Row{Key: key, Depth: depth, Text: text, News: text}
	row.Mark, row.Style = Mark(verdict)
	return row
}

// Rollout is an operation at one moment.
type Rollout struct {
	Record    *record.Record
	Operation plan.Operation
	Options   rollout.Options
	// Report is the state of what the operation waits for.
	Report readiness.Report
	Now    time.Time
}

// Rows describes the rollout.
func (r Rollout) Rows() []screen.Row {
	rec, verdict := r.Record, r.verdict()
	title := Row("title", 0, verdict, fmt.Sprintf("%s of %s/%s, revision %d", noun(r.Operation), rec.Namespace, rec.Name, rec.Version))
	rows := []screen.Row{title}
	if rec.Checkpoint == nil {
		// Helm keeps no note of its step.
		return append(rows, r.objectRows(1)...)
	}
	stages := rollout.Stages(rec, r.Operation, r.Options)
	current := slices.IndexFunc(stages, func(stage rollout.Stage) bool { return order(stage.Step) >= order(rec.Checkpoint.Step) })
	for i, stage := range stages {
		switch {
		case current < 0 || i < current:
			rows = append(rows, stageRows(stage, readiness.Done, "")...)
		case i > current:
			rows = append(rows, stageRows(stage, notBegun, "")...)
		case verdict == readiness.Failed:
			rows = append(append(rows, stageRows(stage, verdict, "")...), r.objectRows(2)...)
		default:
			left := "(times out in " + duration.HumanDuration(max(rec.Checkpoint.Deadline.Sub(r.Now), 0)) + ")"
			rows = append(append(rows, stageRows(stage, readiness.Progressing, left)...), r.objectRows(2)...)
		}
	}
	return rows
}

func order(step record.Step) int {
	return slices.Index([]record.Step{
		record.StepCRDs, record.StepPreHooks, record.StepApply, record.StepWait, record.StepDelete, record.StepPostHooks, record.StepTests, record.StepDone,
	}, step)
}

func noun(op plan.Operation) string {
	if op.Uninstalls() {
		op = plan.OpUninstall
	}
	return strings.ToUpper(string(op[:1])) + string(op[1:])
}

func (r Rollout) verdict() readiness.Verdict {
	switch at, status := r.Record.Checkpoint, r.Record.Info.Status; {
	case at != nil && at.Failure != nil, status == common.StatusFailed:
		return readiness.Failed
	case at != nil && at.Step == record.StepDone, at == nil && !status.IsPending() && status != common.StatusUninstalling:
		return readiness.Done
	}
	return readiness.Progressing
}

var states = map[readiness.Verdict]string{readiness.Done: "done", readiness.Progressing: "under way", readiness.Failed: "failed"}

var hookVerdicts = map[releasev1.HookPhase]readiness.Verdict{
	releasev1.HookPhaseRunning: readiness.Progressing, releasev1.HookPhaseSucceeded: readiness.Done, releasev1.HookPhaseFailed: readiness.Failed,
}

func stageRows(stage rollout.Stage, verdict readiness.Verdict, aside string) []screen.Row {
	step := Row(string(stage.Step), 1, verdict, string(stage.Step))
	step.Aside, step.News = aside, news(step.Text, verdict)
	rows := []screen.Row{step}
	for _, hook := range stage.Hooks {
		verdict := hookVerdicts[hook.LastRun.Phase]
		row := Row(step.Key+hook.Kind+hook.Name, 2, verdict, hook.Kind+" "+hook.Name)
		row.News = news(step.Text+": "+row.Text, verdict)
		rows = append(rows, row)
	}
	if len(rows) > 1 {
		rows[0].News = "" // Its hooks say it.
	}
	return rows
}

func news(subject string, verdict readiness.Verdict) string {
	if verdict == notBegun {
		return ""
	}
	return subject + ": " + states[verdict]
}

// objectRows lists what is not done, gravest first, and counts the rest.
func (r Rollout) objectRows(depth int) []screen.Row {
	if len(r.Report.Objects) == 0 && r.Report.Cause != nil {
		return []screen.Row{Row("cause", depth, r.Report.Verdict, Describe(r.Report.Cause))}
	}
	var rows []screen.Row
	open := Unfinished(r.Report)
	for _, object := range open[:min(len(open), objectsShown)] {
		row := Row(object.Ref.String(), depth, object.Verdict, object.Ref.String())
		if object.Cause != nil {
			row.Text = Describe(object.Cause)
		}
		row.News = strings.ToLower(string(object.Verdict)) + ": " + row.Text
		rows = append(rows, row)
	}
	if all := len(r.Report.Objects); all > 1 {
		count := Row("count", depth, notBegun, fmt.Sprintf("%d of %d objects done", all-len(open), all))
		count.News = ""
		rows = append(rows, count)
	}
	return rows
}

// Unfinished returns the objects of a report that are not done, gravest first.
func Unfinished(report readiness.Report) []readiness.ObjectReport {
	gravity := []readiness.Verdict{readiness.Terminal, readiness.Failed, readiness.Blocked, readiness.Progressing}
	open := slices.DeleteFunc(slices.Clone(report.Objects), func(object readiness.ObjectReport) bool { return object.Verdict == readiness.Done })
	slices.SortStableFunc(open, func(a, b readiness.ObjectReport) int {
		return cmp.Compare(slices.Index(gravity, a.Verdict), slices.Index(gravity, b.Verdict))
	})
	return open
}

// Describe returns a cause as one line that ends with its code.
func Describe(cause *readiness.Cause) string {
	return fmt.Sprintf("%s [%s]", cause.Error(), cause.Code)
}
