package explain

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/readiness"
)

const (
	objectsShown = 5
	eventsShown  = 4
	logLines     = 10
	logBytes     = 16 << 10
	// logPatience is for all logs together: a node that is in trouble may never answer.
	logPatience = 2 * time.Second
)

// Log is the end of a container's log.
type Log struct {
	Pod       string   `json:"pod"`
	Container string   `json:"container"`
	Previous  bool     `json:"previous,omitempty"`
	Lines     []string `json:"lines"`
}

// revision returns the node of a subject's latest Helm revision, or nil if it has none that can be read.
func (e *explainer) revision(ctx context.Context, subject *inquiry.Subject, parent *Node) *Node {
	records, err := e.Records(ctx, subject)
	if records != nil {
		defer func() { parent.Message = records.Redact(parent.Message) }() // Flux hides nothing in a status.
	}
	if err == nil && records.History().Latest() == nil {
		return nil
	}
	var latest *inquiry.Revision
	if err == nil {
		latest, err = records.Latest(ctx)
	}
	if err != nil {
		parent.Notes = append(parent.Notes, "its Helm release could not be read: "+err.Error())
		parent.unchecked = !apierrors.IsForbidden(err)
		return nil
	}
	node := &Node{Summary: inquiry.SummarizeRecord(latest.Head)}
	node.Namespace, node.Name = records.Namespace, records.Name
	if metadata, err := latest.Record.Metadata(); err == nil {
		node.Chart, node.Version = metadata.Name, metadata.Version
	}
	if latest.Head.Checkpoint == nil && latest.Head.Status == common.StatusFailed {
		node.Message = latest.Record.Info.Description
	}
	report := records.Client.Observer.Inspect(ctx, latest.Targets, latest.Rules())
	addObjects(ctx, records.Client, node, report)
	if report.Cause != nil && (node.Verdict == inquiry.Ready || node.Verdict == inquiry.Progressing) {
		node.Verdict = inquiry.VerdictOf(report.Verdict)
	}
	redact(node, records.Redact)
	return node
}

func addObjects(ctx context.Context, client *cluster.Client, node *Node, report readiness.Report) {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	open := progress.Unfinished(report)
	for _, object := range open[:min(len(open), objectsShown)] {
		top, leaf := chain(object)
		node.Children = append(node.Children, top)
		if evidence := object.Evidence; evidence != nil {
			leaf.Events = evidence.Events[max(len(evidence.Events)-eventsShown, 0):]
			addLog(ctx, client, leaf, evidence)
		}
	}
	if more := len(open) - objectsShown; more > 0 {
		node.Notes = append(node.Notes, fmt.Sprintf("%d more objects are not ready", more))
	}
	for _, object := range report.Objects {
		if object.Note != "" {
			node.Notes = append(node.Notes, object.Ref.String()+": "+object.Note)
		}
	}
}

// chain returns the nodes from an object down to its cause.
func chain(object readiness.ObjectReport) (top, leaf *Node) {
	links, cause := []readiness.Ref{object.Ref}, object.Cause
	if cause != nil && len(cause.Chain) > 0 {
		links = cause.Chain
	}
	for _, ref := range links {
		if evidence := object.Evidence; ref.Kind == "Pod" && evidence != nil && evidence.Pod != nil {
			ref = *evidence.Pod
		}
		node := &Node{Summary: inquiry.Summary{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Verdict: inquiry.VerdictOf(object.Verdict)}}
		if top == nil {
			top = node
		} else {
			leaf.Children = []*Node{node}
		}
		leaf = node
	}
	if cause != nil {
		leaf.Cause, leaf.Message = string(cause.Code), cause.Detail
	}
	return top, leaf
}

// logged are the causes in which a container has run.
var logged = map[readiness.Code]bool{
	readiness.CodeCrashLoop: true, readiness.CodeOutOfMemory: true, readiness.CodeProbeFailing: true, readiness.CodeInitRunning: true,
	readiness.CodeJobFailed: true, readiness.CodeJobRunning: true, readiness.CodeHookFailed: true, readiness.CodeHookRunning: true,
}

func addLog(ctx context.Context, client *cluster.Client, node *Node, evidence *readiness.Evidence) {
	if evidence.Pod == nil || evidence.Container == "" || evidence.Restarts == 0 && !logged[readiness.Code(node.Cause)] {
		return
	}
	text, err := readLog(ctx, client, evidence)
	if err != nil {
		node.Notes = append(node.Notes, fmt.Sprintf("the log of container %s could not be read: %v", evidence.Container, err))
	} else if text = strings.TrimRight(text, "\r\n"); text != "" {
		node.Log = &Log{Pod: evidence.Pod.Name, Container: evidence.Container, Previous: evidence.Previous, Lines: strings.Split(text, "\n")}
	}
}

func readLog(ctx context.Context, client *cluster.Client, evidence *readiness.Evidence) (string, error) {
	core, err := corev1client.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return "", err
	}
	options := &corev1.PodLogOptions{Container: evidence.Container, Previous: evidence.Previous, TailLines: new(int64(logLines))}
	stream, err := core.Pods(evidence.Pod.Namespace).GetLogs(evidence.Pod.Name, options).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	text, err := io.ReadAll(io.LimitReader(stream, logBytes))
	return string(text), err
}

// redact rewrites all text in a tree that may quote a value.
func redact(node *Node, hide func(string) string) {
	node.Message = hide(node.Message)
	for i := range node.Notes {
		node.Notes[i] = hide(node.Notes[i])
	}
	for i := range node.Events {
		node.Events[i].Message = hide(node.Events[i].Message)
	}
	if node.Log != nil {
		node.Log.Lines = strings.Split(hide(strings.Join(node.Log.Lines, "\n")), "\n")
	}
	for _, child := range node.Children {
		redact(child, hide)
	}
}
