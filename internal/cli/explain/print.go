package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/readiness"
)

// narrowestText is the room that text keeps, however deep the tree and narrow the terminal.
const narrowestText = 20

type printer struct {
	out   *screen.Screen
	now   time.Time
	text  strings.Builder
	steps []string
}

// Print writes a tree, and then what to do.
func Print(out *screen.Screen, root *Node, now time.Time) error {
	p := &printer{out: out, now: now}
	p.node(root, "", "")
	if len(p.steps) > 0 {
		p.text.WriteString("\n" + out.Paint(screen.Bold, "What to do") + "\n")
	}
	for _, step := range p.steps {
		p.paragraph("  - ", "    ", screen.Plain, step)
	}
	_, err := fmt.Fprint(out, p.text.String())
	return err
}

// node prints a node after branch, and all that belongs to it after indent.
func (p *printer) node(node *Node, branch, indent string) {
	body := indent + "  "
	if len(node.Children) > 0 {
		body = indent + "│ "
	}
	mark, style := progress.Mark(node.Verdict.OfObject())
	p.paragraph(branch+p.out.Paint(style, mark)+" ", body, screen.Bold, p.heading(node))
	// A message repeats what the nodes below it say in detail.
	if !slices.ContainsFunc(node.Children, func(child *Node) bool { return explains(child, node.Cause) }) {
		p.paragraph(body, body, screen.Plain, node.Message)
	}
	for _, note := range node.Notes {
		p.paragraph(body, body, screen.Faint, "Note: "+note)
	}
	p.evidence(node, body)
	if node.NextStep != "" && !slices.Contains(p.steps, node.NextStep) {
		p.steps = append(p.steps, node.NextStep)
	}
	for i, child := range node.Children {
		if i < len(node.Children)-1 {
			p.node(child, indent+"├ ", indent+"│ ")
		} else {
			p.node(child, indent+"└ ", indent+"  ")
		}
	}
}

// explains reports whether a cause of a node's parent is found again in the node, or below it.
func explains(node *Node, cause string) bool {
	dependency := cause == string(readiness.CodeDependencyNotReady) && node.Kind == helmv2.HelmReleaseKind
	return cause != "" && (node.Cause == cause || dependency || slices.ContainsFunc(node.Children, func(child *Node) bool { return explains(child, cause) }))
}

func (p *printer) heading(node *Node) string {
	name := readiness.Ref{Kind: node.Kind, Namespace: node.Namespace, Name: node.Name}.String()
	if node.Kind == inquiry.HelmKind {
		name = fmt.Sprintf("Helm release %s/%s, revision %d", node.Namespace, node.Name, node.Revision)
		if node.Chart != "" {
			name += fmt.Sprintf(" (%s %s)", node.Chart, node.Version)
		}
	} else if node.Cause == "" && node.Message == "" && len(node.Children) > 0 && node.Verdict != inquiry.Suspended {
		return name // A link on the way to a cause.
	}
	facts := []string{string(node.Verdict)}
	if node.Cause != "" {
		facts = append(facts, node.Cause)
	}
	if node.Attempts > 0 {
		facts = append(facts, fmt.Sprintf("attempt %d", node.Attempts))
	}
	if !node.NextRetry.IsZero() {
		facts = append(facts, "next in "+duration.HumanDuration(max(node.NextRetry.Sub(p.now), 0)))
	}
	return name + ": " + strings.Join(facts, ", ")
}

func (p *printer) evidence(node *Node, body string) {
	if len(node.Events) > 0 {
		p.paragraph(body, body, screen.Faint, "Last events of the "+node.Events[0].Object.Kind+":")
	}
	for _, event := range node.Events {
		when := duration.HumanDuration(max(p.now.Sub(event.Time), 0)) + " ago"
		if event.Count > 1 {
			when += fmt.Sprintf(", %d times", event.Count)
		}
		p.paragraph(body+"  ", body+"    ", screen.Plain, fmt.Sprintf("%s (%s): %s", event.Reason, when, event.Message))
	}
	if node.Log == nil {
		return
	}
	title := "Last log lines of container " + node.Log.Container
	if node.Log.Previous {
		title += ", before its restart"
	}
	p.paragraph(body, body, screen.Faint, title+":")
	for _, line := range node.Log.Lines {
		p.paragraph(body+"  ", body+"    ", screen.Plain, line)
	}
}

// paragraph prints anyone's text, wrapped, with first before its first line and rest before the others.
func (p *printer) paragraph(first, rest string, style screen.Style, text string) {
	room := p.out.Width()
	if room > 0 {
		room = max(room-utf8.RuneCountInString(rest), narrowestText)
	}
	for given := range strings.Lines(strings.ReplaceAll(screen.Text(text), "\t", "    ")) {
		for _, line := range screen.Wrap(strings.TrimRight(given, "\n "), room) {
			p.text.WriteString(first + p.out.Paint(style, line) + "\n")
			first = rest
		}
	}
}
