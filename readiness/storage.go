package readiness

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var missingClaim = pattern(`persistentvolumeclaim "([^"]+)" not found`)

// claim judges a PersistentVolumeClaim that is a target.
func (s *scene) claim(o *object) outcome {
	if o.status.Phase == "Bound" {
		return outcome{}
	}
	// The scheduler selects a node as soon as any Pod wants the claim, whoever made that Pod.
	unused := !s.claims.mayBeUsed(s.Ref) && o.Annotations.SelectedNode == "" && o.spec.VolumeName == ""
	if unused && s.lazy(o) {
		return outcome{note: "it will be bound when a Pod first uses it"}
	}
	if !s.lasting() {
		return outcome{cause: because(CodeClaimPending, Progressing, "it is not bound yet")}
	}
	return outcome{cause: cmp.Or(s.unbound(o), because(CodeClaimPending, Progressing, "it waits for its Pod to be scheduled"))}
}

func className(claim *object) string {
	if claim.spec.StorageClassName == nil {
		return claim.Annotations.Class
	}
	return cmp.Or(claim.Annotations.Class, *claim.spec.StorageClassName)
}

// lazy reports whether the claim's class binds on first use. A tenant may not read classes, but may read Events.
func (s *scene) lazy(claim *object) bool {
	if className(claim) == "" {
		return false
	}
	seen := s.look(lookup(storageClassKind.named("", className(claim))))
	if class := seen.items[className(claim)]; class != nil {
		return class.BindingMode == "WaitForFirstConsumer"
	}
	return seen.err != nil && s.latestEvent(claim, "WaitForFirstConsumer").Reason != ""
}

// unboundClaim explains the first of a Pod's claims that holds it up.
func (s *scene) unboundClaim(pod *object) *Cause {
	var complaint []string
	if c := pod.condition("PodScheduled", metav1.ConditionFalse); c != nil {
		complaint = missingClaim().FindStringSubmatch(c.Message)
	}
	var gravest *Cause
	for _, ref := range pod.claims() {
		var cause *Cause
		switch claim, known := s.find(ref); {
		case claim != nil && claim.deleting():
			cause = s.deletion(claim).from(ref)
		case claim != nil:
			cause = s.unbound(claim).from(ref)
		case known && strings.HasPrefix(ref.Name, pod.Name+"-"):
			cause = because(CodeClaimPending, Progressing, "this ephemeral claim is being created", ref)
		case known || (complaint != nil && complaint[1] == ref.Name):
			cause = s.missing(ref)
		}
		if cause.graver(gravest) {
			gravest = cause
		}
	}
	return gravest
}

// unbound explains a claim. It returns nil for one that is bound, or that only waits for its Pod.
func (s *scene) unbound(claim *object) *Cause {
	if claim.status.Phase == "Bound" {
		return nil
	}
	s.deepest = claim
	name, patientUntil := className(claim), claim.CreationTimestamp.Add(silenceGrace)
	switch {
	case claim.status.Phase == "Lost":
		return because(CodeProvisioningFailed, Blocked, "it has lost its volume")
	case claim.spec.VolumeName != "":
		return because(CodeClaimPending, s.slowUntil(patientUntil), fmt.Sprintf("it is not bound to volume %q yet", claim.spec.VolumeName))
	case name == "":
		return because(CodeStorageClassMissing, Blocked, "it has no StorageClass, and no existing volume matches it")
	}
	classRef := storageClassKind.named("", name)
	class, known := s.find(classRef)
	if known && class == nil {
		return s.missing(classRef)
	}
	if claim.Annotations.SelectedNode == "" && s.lazy(claim) {
		return nil
	}
	// A provisioner that fails and the controller that waits for it write their Events in turn.
	event := s.latestEvent(claim, "ProvisioningFailed", "ProvisioningSucceeded")
	classMissed := strings.Contains(event.Message, fmt.Sprintf("storageclass.storage.k8s.io %q not found", name))
	switch {
	case classMissed && !known:
		return s.missing(classRef)
	case event.Reason == "ProvisioningFailed" && !classMissed:
		return because(CodeProvisioningFailed, Blocked, event.Message)
	case class != nil && s.latestEvent(claim, "Provisioning").Reason == "" && s.past(patientUntil):
		return because(CodeProvisioningFailed, Blocked, fmt.Sprintf("provisioner %q has not taken it up", class.Provisioner))
	}
	return because(CodeClaimPending, Progressing, "its volume is being provisioned")
}
