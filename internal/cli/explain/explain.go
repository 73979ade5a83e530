// Package explain builds and prints the tree from a subject down to the root cause of its trouble.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

// Node is one link between a subject and a root cause.
type Node struct {
	inquiry.Summary
	// Notes say what could not be looked at, or is unusual.
	Notes  []string          `json:"notes,omitempty"`
	Events []readiness.Event `json:"events,omitempty"`
	Log    *Log              `json:"log,omitempty"`
	// NextStep says what to do. It is set on root causes.
	NextStep string  `json:"nextStep,omitempty"`
	Children []*Node `json:"children,omitempty"`

	// unchecked means that what lies below could not be read, though the user may read it.
	unchecked bool
}

// Unchecked reports whether a fault kept a part of the tree from being read.
func (n *Node) Unchecked() bool {
	return n.unchecked || slices.ContainsFunc(n.Children, (*Node).Unchecked)
}

// Healthy reports whether the node and all below it are ready.
func (n *Node) Healthy() bool {
	return n.Verdict == inquiry.Ready && !slices.ContainsFunc(n.Children, func(child *Node) bool { return !child.Healthy() })
}

// explainer builds one tree.
type explainer struct {
	inquiry.Cluster
	// seen holds the HelmReleases that are in the tree.
	seen map[types.NamespacedName]bool
}

// Explain returns a subject's tree. What it cannot read becomes a note.
func Explain(ctx context.Context, cluster inquiry.Cluster, subject *inquiry.Subject) *Node {
	e := &explainer{Cluster: cluster, seen: map[types.NamespacedName]bool{}}
	var root *Node
	switch {
	case subject.App != nil:
		root = &Node{Summary: subject.Summary()}
		if subject.HR != nil {
			root.Children = []*Node{e.release(ctx, subject.HR)}
		}
	case subject.HR != nil:
		root = e.release(ctx, subject.HR)
	default:
		root = &Node{Summary: subject.Summary()}
		if revision := e.revision(ctx, subject, root); revision != nil {
			root = revision
		}
	}
	advise(root)
	return root
}

func (e *explainer) release(ctx context.Context, hr *helmv2.HelmRelease) *Node {
	name := client.ObjectKeyFromObject(hr)
	e.seen[name] = true
	subject := &inquiry.Subject{Ref: inquiry.ReleaseRef(name), HR: hr}
	node := &Node{Summary: subject.Summary()}
	if ready := apimeta.FindStatusCondition(hr.Status.Conditions, meta.ReadyCondition); ready != nil && ready.Reason == helmv2.DependencyNotReadyReason {
		for _, dependency := range plan.Dependencies(hr) {
			node.add(e.dependency(ctx, dependency))
		}
	}
	kind, from := release.SourceOf(hr)
	if object := release.NewSource(kind); object != nil && node.Message != inquiry.UnseenMessage {
		node.add(e.source(ctx, kind, from, object, node))
	}
	node.add(e.revision(ctx, subject, node))
	return node
}

func (n *Node) add(child *Node) {
	if child != nil {
		n.Children = append(n.Children, child)
	}
}

// dependency returns nil for one that is ready.
func (e *explainer) dependency(ctx context.Context, name types.NamespacedName) *Node {
	node := &Node{Summary: inquiry.Summary{Kind: helmv2.HelmReleaseKind, Namespace: name.Namespace, Name: name.Name, Verdict: inquiry.Blocked}}
	if e.seen[name] {
		node.Message = "see above"
		return node
	}
	subject, err := e.Read(ctx, inquiry.ReleaseRef(name))
	switch {
	case apierrors.IsNotFound(err):
		node.Message = "it does not exist"
	case err != nil:
		node.Message = err.Error()
	case plan.Ready(subject.HR):
		return nil
	default:
		return e.release(ctx, subject.HR)
	}
	return node
}

// source returns nil for one that is ready, or that cannot be read.
func (e *explainer) source(ctx context.Context, kind string, name types.NamespacedName, object release.Source, parent *Node) *Node {
	node := &Node{Summary: inquiry.Summary{Kind: kind, Namespace: name.Namespace, Name: name.Name, Verdict: inquiry.Blocked}}
	if err := e.Typed.Get(ctx, name, object); apierrors.IsNotFound(err) {
		node.Cause, node.Message = string(readiness.CodeSourceNotReady), "it does not exist"
		return node
	} else if err != nil {
		parent.Notes = append(parent.Notes, "its source could not be read: "+err.Error())
		return nil
	}
	if repository, ok := object.(*sourcev1.HelmRepository); ok && repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		return nil // It has no status.
	}
	switch ready := apimeta.FindStatusCondition(object.GetConditions(), meta.ReadyCondition); {
	case ready == nil:
		node.Verdict, node.Message = inquiry.Progressing, inquiry.UnseenMessage
	case ready.Status == metav1.ConditionTrue:
		return nil
	case ready.Status == metav1.ConditionUnknown:
		node.Verdict, node.Message = inquiry.Progressing, ready.Message
	default:
		node.Cause, node.Message = string(readiness.CodeSourceNotReady), ready.Message
	}
	if chart, ok := object.(*sourcev1.HelmChart); ok {
		ref := chart.Spec.SourceRef
		node.add(e.source(ctx, ref.Kind, types.NamespacedName{Namespace: chart.Namespace, Name: ref.Name}, source.NewUpstream(ref.Kind), node))
	}
	return node
}

// advise gives each deepest node that has a known cause its next step, and reports whether there is one.
func advise(node *Node) (advised bool) {
	for _, child := range node.Children {
		advised = advise(child) || advised
	}
	entry, known := readiness.Lookup(readiness.Code(node.Cause))
	command := fmt.Sprintf("%s/%s -n %s", strings.ToLower(node.Kind), node.Name, node.Namespace)
	switch {
	case node.Verdict == inquiry.Suspended && (node.Kind == helmv2.HelmReleaseKind || len(node.Children) == 0):
		node.NextStep = "Nothing is done while it is suspended. Resume it with: headway resume " + command
	case node.Verdict == inquiry.Terminal && node.Kind == helmv2.HelmReleaseKind:
		node.NextStep = "Nothing more is tried until its chart or spec changes, or you run: headway reconcile --reset " + command
		if known && !advised {
			node.NextStep = entry.NextStep + " " + node.NextStep
		}
	case node.Message == inquiry.UnseenMessage && node.Kind == helmv2.HelmReleaseKind:
		node.NextStep = "If this lasts, check that the controller is running, and that it serves this namespace and these labels."
	case !advised:
		node.NextStep = cmp.Or(node.NextStep, entry.NextStep)
	}
	return advised || node.NextStep != ""
}
