package readiness

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Ref names an object. Namespace is empty for a cluster-scoped one.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// String returns the kind and the name, as in "Deployment shop/web".
func (r Ref) String() string {
	switch {
	case r.Name == "":
		return r.Kind
	case r.Namespace == "":
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func (r Ref) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

func (r Ref) groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}
}

func (r Ref) is(other Ref) bool {
	r.Version = other.Version
	return r == other
}

// Goal is what a target has to reach.
type Goal int

const (
	// Ready is met when the object has been reconciled and is available.
	Ready Goal = iota
	// Complete is the goal of a hook: a Job or Pod must succeed, and any other kind passes at once.
	Complete
	// Gone is met when the target's UID, or its name if it has none, no longer exists.
	Gone
	// Exists is met when there is an object of that name.
	Exists
	// Served is met when the API server serves the target's group, version and kind. The name is not used.
	Served
	// Reachable is met when the target, a Service, has a ready endpoint.
	Reachable
)

// Target is an object and its goal.
type Target struct {
	Ref
	Goal Goal `json:"goal,omitempty"`
	// UID ties Complete and Gone to one incarnation of the name. For Complete it defaults to the first one seen.
	UID types.UID `json:"uid,omitempty"`
	// Observed is the object as JSON, as the API server returned it from a create or an apply. It is the first
	// observation and the point from which the watch starts. It is optional, and is not retained. A manifest,
	// which has no resourceVersion, is no observation; it only tells that a Job that is absent had a TTL.
	Observed []byte `json:"-"`
}

// Options says how targets are judged. The zero value applies kstatus's rules.
type Options struct {
	// Legacy applies Helm 3's readiness rules, and ignores Checks.
	Legacy bool
	// WaitForJobs makes a Job with the goal Ready wait for completion.
	WaitForJobs bool
	// Checks replaces the rules for the kinds that it covers.
	Checks *Checks
	// Later lists objects that only a later hook creates. A Pod that needs one of them is in a deadlock.
	Later []Ref
	// Release lists the release's other objects. A Pod that waits for one of them is slow, not blocked.
	Release []Ref
}
