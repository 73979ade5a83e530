package source

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/artifact"
)

// object is a source of any kind.
type object interface {
	client.Object
	sourcev1.Source
	GetConditions() []metav1.Condition
}

// view points at the fields that the reconciled kinds have in common.
type view struct {
	kind string
	// latest is the file name in status.url, which stands for the current artifact.
	latest    string
	suspended bool
	// inert objects are plain data, without a status.
	inert bool

	status             any
	observedGeneration *int64
	conditions         *[]metav1.Condition
	artifact           **meta.Artifact
	url                *string
	handledRequest     *string
}

func viewOf(obj client.Object) view {
	switch o := obj.(type) {
	case *sourcev1.HelmRepository:
		s := &o.Status
		return view{sourcev1.HelmRepositoryKind, "index.yaml", o.Spec.Suspend, o.Spec.Type == sourcev1.HelmRepositoryTypeOCI,
			s, &s.ObservedGeneration, &s.Conditions, &s.Artifact, &s.URL, &s.LastHandledReconcileAt}
	case *sourcev1.HelmChart:
		s := &o.Status
		return view{sourcev1.HelmChartKind, "latest.tar.gz", o.Spec.Suspend, false,
			s, &s.ObservedGeneration, &s.Conditions, &s.Artifact, &s.URL, &s.LastHandledReconcileAt}
	case *sourcev1.OCIRepository:
		s := &o.Status
		return view{sourcev1.OCIRepositoryKind, "latest.tar.gz", o.Spec.Suspend, false,
			s, &s.ObservedGeneration, &s.Conditions, &s.Artifact, &s.URL, &s.LastHandledReconcileAt}
	}
	return view{}
}

// pass is one attempt to work out what a source resolves to.
type pass struct {
	// since is how old an answer from the network may be.
	since time.Time
	// began is when the object's present spec and request were first seen.
	began time.Time
	// urgent passes follow a request or a failure, and trust no remembered credentials.
	urgent bool
	// refill asks for the file of the published revision, and for nothing newer.
	refill bool
}

// product is what a pass found.
type product struct {
	// blob is zero if the published artifact still stands. Then file, metadata, reason and message are unused.
	blob            artifact.Blob
	revision, file  string
	metadata        map[string]string
	reason, message string
	// verified is the message of a verification that this pass made.
	verified string
	// observe, if set, fills in the status fields that only this kind has.
	observe func(object)
}

// produce runs a pass for any kind. It may block on the network, and does not change obj.
func (s *sources) produce(ctx context.Context, obj object, p pass) (_ product, err error) {
	defer artifact.Contain(&err)
	switch o := obj.(type) {
	case *sourcev1.HelmRepository:
		return s.produceIndex(ctx, o, p)
	case *sourcev1.HelmChart:
		return s.produceChart(ctx, o, p)
	default:
		return s.produceOCI(ctx, obj.(*sourcev1.OCIRepository), p)
	}
}

// current returns a condition, if it speaks of the object's present spec.
func current(obj object, conditionType string) *metav1.Condition {
	if c := apimeta.FindStatusCondition(obj.GetConditions(), conditionType); c != nil && c.ObservedGeneration == obj.GetGeneration() {
		return c
	}
	return nil
}

func isTrue(obj object, conditionType string) bool {
	c := current(obj, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue
}

// settled reports whether the published artifact answers the present spec.
func settled(obj object) bool {
	return obj.GetArtifact() != nil && isTrue(obj, meta.ReadyCondition)
}

// Suspended reports whether a source that Headway reconciles stays as it is.
func Suspended(obj client.Object) bool {
	switch typed := obj.(type) {
	case *sourcev1.HelmChart:
		return typed.Spec.Suspend
	case *sourcev1.OCIRepository:
		return typed.Spec.Suspend
	}
	return false
}

// built reports whether the published artifact was made from the present spec, whatever has failed since.
func built(obj object) bool {
	return obj.GetArtifact() != nil && isTrue(obj, sourcev1.ArtifactInStorageCondition)
}

func request(obj client.Object) string { return obj.GetAnnotations()[meta.ReconcileRequestAnnotation] }
