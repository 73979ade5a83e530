package source

import (
	"fmt"
	"path"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/artifact"
)

const maxMessage = 2000

// status edits the status of one object in memory. It does no I/O.
type status struct {
	view
	obj object
}

func statusOf(obj object) status { return status{viewOf(obj), obj} }

func (s status) set(conditionType string, value metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(s.conditions, metav1.Condition{
		Type: conditionType, Status: value, Reason: reason,
		Message: fmt.Sprintf("%.*s", maxMessage, message), ObservedGeneration: s.obj.GetGeneration(),
	})
}

func (s status) remove(conditionTypes ...string) {
	for _, t := range conditionTypes {
		apimeta.RemoveStatusCondition(s.conditions, t)
	}
}

// progress says that the present spec has no answer yet. One that has an answer keeps it.
func (s status) progress(message string) {
	if ready := current(s.obj, meta.ReadyCondition); ready != nil && ready.Status == metav1.ConditionTrue {
		return
	}
	s.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, message)
	s.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, message)
	s.remove(meta.StalledCondition, sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
}

func (s status) succeed(p product) {
	if p.blob.Digest != "" {
		s.publish(p)
	} else if stored := apimeta.FindStatusCondition(*s.conditions, sourcev1.ArtifactInStorageCondition); stored != nil {
		p.reason, p.message = stored.Reason, stored.Message
	}
	s.set(meta.ReadyCondition, metav1.ConditionTrue, p.reason, p.message)
	s.set(sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, p.reason, p.message)
	if p.verified != "" {
		s.set(sourcev1.SourceVerifiedCondition, metav1.ConditionTrue, meta.SucceededReason, p.verified)
	} else if !isTrue(s.obj, sourcev1.SourceVerifiedCondition) {
		s.remove(sourcev1.SourceVerifiedCondition)
	}
	s.remove(meta.ReconcilingCondition, meta.StalledCondition, sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition,
		sourcev1.ArtifactOutdatedCondition, sourcev1.StorageOperationFailedCondition)
	if p.observe != nil {
		p.observe(s.obj)
	}
	*s.observedGeneration = s.obj.GetGeneration()
	s.acknowledge()
}

func (s status) publish(p product) {
	old := *s.artifact
	next := &meta.Artifact{
		Path: s.address(p.file), Revision: p.revision, Digest: p.blob.Digest.String(), Size: &p.blob.Size,
		Metadata: p.metadata, LastUpdateTime: metav1.Now().Rfc3339Copy(),
	}
	if old != nil && old.Digest == next.Digest && old.Revision == next.Revision {
		next.LastUpdateTime = old.LastUpdateTime
	}
	*s.artifact = next
}

// fail reports a failure. The last good artifact stays published.
func (s status) fail(f *failure) {
	message := f.Error()
	s.remove(sourcev1.StorageOperationFailedCondition)
	s.set(meta.ReadyCondition, metav1.ConditionFalse, f.reason, message)
	for _, t := range []string{sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition} {
		if t == f.condition() {
			s.set(t, metav1.ConditionTrue, f.reason, message)
		} else {
			s.remove(t)
		}
	}
	if f.reason == sourcev1.VerificationError || f.reason == reasonChartVerification {
		s.set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, sourcev1.VerificationError, message)
	}
	if f.class == stalled {
		s.set(meta.StalledCondition, metav1.ConditionTrue, f.reason, message)
		s.remove(meta.ReconcilingCondition)
		*s.observedGeneration = s.obj.GetGeneration()
	} else {
		s.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, message)
		s.remove(meta.StalledCondition)
	}
	s.acknowledge()
}

// warn reports trouble upstream of an artifact that is still good.
func (s status) warn(f *failure) {
	s.set(sourcev1.FetchFailedCondition, metav1.ConditionTrue, f.reason, f.Error())
}

func (s status) acknowledge() {
	if token := request(s.obj); token != "" {
		*s.handledRequest = token
	}
}

// advertise points the URLs at host, which changes when another controller published them.
func (s status) advertise(host string) {
	if a := *s.artifact; a != nil {
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
		host = strings.TrimSuffix(host, "/") + "/"
		a.URL, *s.url = host+s.address(path.Base(a.Path)), host+s.address(s.latest)
	}
}

func (s status) address(file string) string {
	return artifact.Address{Kind: strings.ToLower(s.kind), Namespace: s.obj.GetNamespace(), Name: s.obj.GetName(), File: file}.String()
}
