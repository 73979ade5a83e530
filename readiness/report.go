package readiness

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Verdict says whether waiting can help.
type Verdict string

const (
	// Done means that the goal is met.
	Done Verdict = "Done"
	// Progressing means that work is under way.
	Progressing Verdict = "Progressing"
	// Blocked means that something outside must change, and the cause names it.
	Blocked Verdict = "Blocked"
	// Failed means that this attempt is over. Another may succeed.
	Failed Verdict = "Failed"
	// Terminal means that the objects as they are written can never succeed.
	Terminal Verdict = "Terminal"
)

func (v Verdict) gravity() int {
	return slices.Index([]Verdict{Done, Progressing, Blocked, Failed, Terminal}, v)
}

// Cause says why a goal is not met. Causes in a Report are shared, and must not be modified.
type Cause struct { //nolint:errname // It is part of a report first, and an error only where a wait ends.
	Code    Code    `json:"code"`
	Verdict Verdict `json:"verdict"`
	// Chain leads from the target to the root cause. A generated Pod name ends in "*" in place of its random part.
	Chain  []Ref  `json:"chain,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Blocker, if set, is a target whose being met makes another try worthwhile. It can be met while the fault
	// lasts, so it is no substitute for backing off.
	Blocker *Target `json:"blocker,omitempty"`
	// Image is the reference, if the code is CodeImageNameInvalid. The verdict is then Terminal if the workload's
	// template has it, and only the caller can tell whether admission put it there.
	Image string `json:"-"`
}

// Bounds, in bytes, on a detail and on a whole message.
const (
	maxDetail  = 700
	maxMessage = 1500
)

// Error returns the chain and the detail as one line of bounded length. The same fault gives the same words.
func (c *Cause) Error() string {
	links := make([]string, len(c.Chain))
	for i, ref := range c.Chain {
		links[i] = ref.String()
	}
	text := oneLine(c.Detail, maxDetail)
	if text == "" {
		text = string(c.Code)
	}
	if len(links) == 0 {
		return text
	}
	return oneLine(strings.Join(links, " -> "), maxMessage-maxDetail-len(": ")) + ": " + text
}

// because starts a cause at its root. Callers add the links above it with from.
func because(code Code, verdict Verdict, detail string, chain ...Ref) *Cause {
	return &Cause{Code: code, Verdict: verdict, Detail: oneLine(detail, maxDetail), Chain: chain}
}

func (c *Cause) from(links ...Ref) *Cause {
	if c == nil {
		return nil
	}
	longer := *c
	longer.Chain = slices.Concat(links, c.Chain)
	return &longer
}

func (c *Cause) until(ref Ref, goal Goal) *Cause {
	c.Blocker = &Target{Ref: ref, Goal: goal}
	return c
}

func (c *Cause) equal(other *Cause) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.Code == other.Code && c.Verdict == other.Verdict && c.Detail == other.Detail && slices.Equal(c.Chain, other.Chain)
}

// graver reports whether c should be shown rather than other: by verdict, then by how far it got to a root.
func (c *Cause) graver(other *Cause) bool {
	if c == nil || other == nil {
		return c != nil
	}
	if c.Verdict != other.Verdict {
		return c.Verdict.gravity() > other.Verdict.gravity()
	}
	return len(c.Chain) > len(other.Chain)
}

// oneLine makes foreign text safe for a terminal and a status: printable, single-spaced and at most limit bytes.
func oneLine(text string, limit int) string {
	const ellipsis = "..."
	var line strings.Builder
	for word := range strings.FieldsFuncSeq(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if line.Len() > 0 {
			line.WriteByte(' ')
		}
		line.WriteString(word)
		if line.Len() > limit {
			long, end := line.String(), limit-len(ellipsis)
			for !utf8.RuneStart(long[end]) {
				end--
			}
			return long[:end] + ellipsis
		}
	}
	return line.String()
}

// Report is the state of a set of targets.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Cause is the gravest cause among the objects, and nil only when the verdict is Done.
	Cause *Cause `json:"cause,omitempty"`
	// Objects has one entry per target, in their order.
	Objects []ObjectReport `json:"objects,omitempty"`
}

// ObjectReport is the state of one target.
type ObjectReport struct {
	Ref     Ref     `json:"ref"`
	Verdict Verdict `json:"verdict"`
	Cause   *Cause  `json:"cause,omitempty"`
	// Note says what is unusual about an object that counts as done, such as a paused rollout.
	Note string `json:"note,omitempty"`
	// Started applies to the goal Complete. It is false only if no container is known ever to have started.
	Started bool `json:"started,omitempty"`
	// Evidence is set by Inspect alone, because it changes while the fault stays the same.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Evidence is where to look for more about a cause.
type Evidence struct {
	// Pod is the Pod that the cause was read from, by its real name.
	Pod       *Ref   `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	Restarts  int    `json:"restarts,omitempty"`
	// Previous reports that the log of interest is that of the container's previous run.
	Previous bool `json:"previous,omitempty"`
	// Events are the last ones of the deepest object that was examined, oldest first.
	Events []Event `json:"events,omitempty"`
}

// Event is a Kubernetes Event, with its message made safe to print.
type Event struct {
	Object  Ref       `json:"object"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int       `json:"count,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

func summarize(objects []ObjectReport) Report {
	report := Report{Verdict: Done, Objects: objects}
	for _, object := range objects {
		if object.Cause.graver(report.Cause) {
			report.Verdict, report.Cause = object.Verdict, object.Cause
		}
	}
	return report
}
