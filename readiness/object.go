package readiness

import (
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// object is the little that is kept of an object of any kind. It holds no data and no environment value.
type object struct {
	ref Ref
	metadata
	spec   spec
	status status
	// hasStatus reports whether anything has been written to the status.
	hasStatus bool
	// final reports that this is the state in which the object was deleted.
	final bool
	// standing is the verdict of kstatus or of a health check. Only kinds that are targets have one.
	standing standing
	extras
}

type metadata struct {
	Name              string            `json:"name"`
	GenerateName      string            `json:"generateName"`
	UID               types.UID         `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Generation        int64             `json:"generation"`
	CreationTimestamp time.Time         `json:"creationTimestamp"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp"`
	Finalizers        []string          `json:"finalizers"`
	Labels            map[string]string `json:"labels"`
	Annotations       struct {
		Revision     string `json:"deployment.kubernetes.io/revision"`
		SelectedNode string `json:"volume.kubernetes.io/selected-node"`
		Class        string `json:"volume.beta.kubernetes.io/storage-class"`
		Template     string `json:"deprecated.daemonset.template.generation"`
		InitialEnd   string `json:"k8s.io/initial-events-end"`
	} `json:"annotations"`
	Owners []owner `json:"ownerReferences"`
}

type owner struct {
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller"`
}

// extras are the top-level fields of Events, StorageClasses and EndpointSlices.
type extras struct {
	Type          string    `json:"type"`
	Reason        string    `json:"reason"`
	Message       string    `json:"message"`
	Count         int       `json:"count"`
	LastTimestamp time.Time `json:"lastTimestamp"`
	BindingMode   string    `json:"volumeBindingMode"`
	Provisioner   string    `json:"provisioner"`
	Endpoints     []struct {
		Conditions struct {
			Ready *bool `json:"ready"`
		} `json:"conditions"`
	} `json:"endpoints"`
}

type spec struct {
	Replicas         *int                  `json:"replicas"`
	Paused           bool                  `json:"paused"`
	Suspend          bool                  `json:"suspend"`
	TTL              *int                  `json:"ttlSecondsAfterFinished"`
	Selector         *metav1.LabelSelector `json:"selector"`
	Strategy         strategy              `json:"strategy"`
	UpdateStrategy   strategy              `json:"updateStrategy"`
	PodManagement    string                `json:"podManagementPolicy"`
	Type             string                `json:"type"`
	ClusterIP        string                `json:"clusterIP"`
	ExternalIPs      []string              `json:"externalIPs"`
	StorageClassName *string               `json:"storageClassName"`
	VolumeName       string                `json:"volumeName"`
	Template         struct {
		// Spec is also where a Pod's own spec is kept.
		Spec podSpec `json:"spec"`
	} `json:"template"`
}

type strategy struct {
	Type          string `json:"type"`
	RollingUpdate struct {
		Partition      int                 `json:"partition"`
		MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
		MaxSurge       *intstr.IntOrString `json:"maxSurge"`
	} `json:"rollingUpdate"`
}

type podSpec struct {
	NodeName       string      `json:"nodeName"`
	SchedulerName  string      `json:"schedulerName"`
	RestartPolicy  string      `json:"restartPolicy"`
	InitContainers []container `json:"initContainers"`
	Containers     []container `json:"containers"`
	Volumes        []volume    `json:"volumes"`
	Gates          []reference `json:"schedulingGates"`
	PullSecrets    []reference `json:"imagePullSecrets"`
	ReadinessGates []struct {
		Type string `json:"conditionType"`
	} `json:"readinessGates"`
}

type container struct {
	Name          string      `json:"name"`
	Image         string      `json:"image"`
	RestartPolicy string      `json:"restartPolicy"`
	Startup       *probe      `json:"startupProbe"`
	Readiness     *probe      `json:"readinessProbe"`
	Liveness      *probe      `json:"livenessProbe"`
	Mounts        []reference `json:"volumeMounts"`
}

type reference struct {
	Name string `json:"name"`
}

type probe struct {
	InitialDelay     int `json:"initialDelaySeconds"`
	Period           int `json:"periodSeconds"`
	SuccessThreshold int `json:"successThreshold"`
	FailureThreshold int `json:"failureThreshold"`
}

type volume struct {
	Claim *struct {
		Name string `json:"claimName"`
	} `json:"persistentVolumeClaim"`
	Name      string    `json:"name"`
	Ephemeral *struct{} `json:"ephemeral"`
	mountable
	Projected *struct {
		Sources []mountable `json:"sources"`
	} `json:"projected"`
}

type mountable struct {
	Secret    *source `json:"secret"`
	ConfigMap *source `json:"configMap"`
}

type source struct {
	Name       string `json:"name"`
	SecretName string `json:"secretName"`
	Optional   bool   `json:"optional"`
}

type conditions struct {
	Conditions []condition `json:"conditions"`
}

type status struct {
	conditions
	ObservedGeneration int64             `json:"observedGeneration"`
	Phase              string            `json:"phase"`
	Reason             string            `json:"reason"`
	Replicas           int               `json:"replicas"`
	Updated            int               `json:"updatedReplicas"`
	Ready              int               `json:"readyReplicas"`
	CurrentRevision    string            `json:"currentRevision"`
	UpdateRevision     string            `json:"updateRevision"`
	NodesDesired       int               `json:"desiredNumberScheduled"`
	NodesScheduled     int               `json:"currentNumberScheduled"`
	NodesUpdated       int               `json:"updatedNumberScheduled"`
	NodesReady         int               `json:"numberReady"`
	Active             int               `json:"active"`
	JobReady           int               `json:"ready"`
	Succeeded          int               `json:"succeeded"`
	Failed             int               `json:"failed"`
	NominatedNode      string            `json:"nominatedNodeName"`
	InitContainers     []containerStatus `json:"initContainerStatuses"`
	Containers         []containerStatus `json:"containerStatuses"`
	LoadBalancer       struct {
		Ingress []struct{} `json:"ingress"`
	} `json:"loadBalancer"`
}

type condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason"`
	Message            string    `json:"message"`
	ObservedGeneration int64     `json:"observedGeneration"`
	Since              looseTime `json:"lastTransitionTime"`
}

// looseTime is zero where a controller wrote something other than a time.
type looseTime struct{ time.Time }

func (t *looseTime) UnmarshalJSON(data []byte) error {
	if t.Time.UnmarshalJSON(data) != nil {
		t.Time = time.Time{}
	}
	return nil
}

type containerStatus struct {
	Name     string         `json:"name"`
	Ready    bool           `json:"ready"`
	Started  bool           `json:"started"`
	Restarts int            `json:"restartCount"`
	State    containerState `json:"state"`
	Last     containerState `json:"lastState"`
}

type containerState struct {
	Waiting    *stateDetail `json:"waiting"`
	Running    *stateDetail `json:"running"`
	Terminated *stateDetail `json:"terminated"`
}

type stateDetail struct {
	Reason     string    `json:"reason"`
	Message    string    `json:"message"`
	ExitCode   int       `json:"exitCode"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt"`
}

// encoded is an object with its parts still in JSON.
type encoded struct {
	Metadata metadata        `json:"metadata"`
	Spec     json.RawMessage `json:"spec"`
	Status   json.RawMessage `json:"status"`
	extras
}

// decode reads an object of the given kind. With rules, it also works out the object's standing.
func decode(kind Ref, data []byte, rules *Options) (*object, error) {
	var parts encoded
	if err := unmarshalLoosely(data, &parts); err != nil {
		return nil, err
	}
	o := &object{ref: kind.named(kind.Namespace, parts.Metadata.Name), metadata: parts.Metadata}
	o.hasStatus = len(parts.Status) > len("null")
	var err error
	var statusFields any = &o.status
	switch {
	case !kind.builtIn():
		statusFields = &o.status.conditions
	case kind.of(eventKind, storageClassKind, endpointSliceKind):
		o.extras = parts.extras
	case kind.of(podKind):
		err = unmarshalLoosely(parts.Spec, o.podSpec())
	case kind.runsPods() || kind.of(serviceKind, claimKind):
		err = unmarshalLoosely(parts.Spec, &o.spec)
	}
	if err := errors.Join(err, unmarshalLoosely(parts.Status, statusFields)); err != nil {
		return nil, err
	}
	if rules != nil {
		o.standing = standingOf(o, &parts, data, rules)
	}
	return o, nil
}

// unmarshalLoosely skips fields of an unexpected type: custom resources reuse well-known names freely.
func unmarshalLoosely(data []byte, into any) error {
	if len(data) == 0 {
		return nil
	}
	err := json.Unmarshal(data, into)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); mismatch {
		return nil
	}
	return err
}

func (o *object) podSpec() *podSpec { return &o.spec.Template.Spec }

func (o *object) deleting() bool { return !o.DeletionTimestamp.IsZero() }

// caughtUp reports whether the status of a built-in workload describes its current spec.
func (o *object) caughtUp() bool { return o.status.ObservedGeneration >= o.Generation }

func (o *object) replicas() int {
	if o.spec.Replicas == nil {
		return 1
	}
	return *o.spec.Replicas
}

// condition returns the condition of that type if it has that status.
func (o *object) condition(conditionType string, want metav1.ConditionStatus) *condition {
	for i, c := range o.status.Conditions {
		if c.Type == conditionType && c.Status == string(want) {
			return &o.status.Conditions[i]
		}
	}
	return nil
}

func (o *object) holds(conditionType string) bool {
	return o.condition(conditionType, metav1.ConditionTrue) != nil
}

func (o *object) controller() owner {
	for _, candidate := range o.Owners {
		if candidate.Controller {
			return candidate
		}
	}
	return owner{}
}

// claims returns the claims that the object's Pods mount.
func (o *object) claims() []Ref {
	var claims []Ref
	for _, v := range o.podSpec().Volumes {
		switch {
		case v.Claim != nil:
			claims = append(claims, claimKind.named(o.ref.Namespace, v.Claim.Name))
		case v.Ephemeral != nil && o.ref.of(podKind):
			claims = append(claims, claimKind.named(o.ref.Namespace, o.Name+"-"+v.Name))
		}
	}
	return claims
}
