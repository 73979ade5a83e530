package record

import (
	"encoding/json"
	"fmt"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

// CheckpointAnnotation holds a Checkpoint, as JSON, on a release Secret. It is not a label, since
// Helm copies labels to the next revision. Helm drops it whenever it rewrites the Secret.
const CheckpointAnnotation = "headwaycd.io/checkpoint"

// CheckpointFormat is the version of the stored format. Every later release must read it.
const CheckpointFormat = 1

// Step is one step of an operation.
type Step string

// The steps. Their names are stored.
const (
	StepCRDs      Step = "crds"
	StepPreHooks  Step = "pre-hooks"
	StepApply     Step = "apply"
	StepWait      Step = "wait"
	StepDelete    Step = "delete"
	StepPostHooks Step = "post-hooks"
	StepTests     Step = "tests"
	// StepDone means that the operation succeeded.
	StepDone Step = "done"
)

// Checkpoint is the position of the last operation that was begun on a revision.
type Checkpoint struct {
	Format int `json:"format"`
	// Holder names who runs the operation. Heartbeat is set by holders that may vanish: the command line.
	Holder    string    `json:"holder"`
	Heartbeat time.Time `json:"heartbeat,omitzero"`

	Operation plan.Operation `json:"operation"`
	// Content is what the revision was made from. For is what was asked for when the operation
	// began, if that is something else.
	Content plan.Inputs `json:"content"`
	For     plan.Inputs `json:"for,omitzero"`
	// OCIDigest is the digest of the chart's OCI artifact, and Force the forceAt request that was served.
	OCIDigest string `json:"ociDigest,omitempty"`
	Force     string `json:"force,omitempty"`

	Step Step `json:"step"`
	// Began is when the attempt began, and Since when its current wait did. The wait ends at
	// Deadline, unless the timeout has been changed.
	Began    time.Time `json:"began,omitzero"`
	Since    time.Time `json:"since,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`

	Hooks []HookRun `json:"hooks,omitempty"`
	// CRDs are the chart's crds/, which the record does not keep.
	CRDs []string `json:"crds,omitempty"`
	// Created are the positions in the manifest of the objects that the attempt created. They are
	// kept only if a failure is to delete them.
	Created []int `json:"created,omitempty"`
	// Incomplete means that the revision which is being uninstalled was not the deployed one.
	Incomplete bool `json:"incomplete,omitempty"`
	// Lookups are what the render read from outside the release.
	Lookups []Lookup `json:"lookups,omitempty"`
	// Capabilities is a digest of what the render was told of the cluster.
	Capabilities string `json:"capabilities,omitempty"`

	// Failure is set once the attempt has failed, and Ended once it has been cleared up after.
	Failure *Failure  `json:"failure,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`
}

// HookRun is one hook's part in the operation. A run is stored before its Job or Pod is created,
// and after the previous one has gone: so whatever exists under its name is this run.
type HookRun struct {
	Step Step `json:"step"`
	// Index is the hook's position in the record.
	Index     int                 `json:"index"`
	Phase     releasev1.HookPhase `json:"phase"`
	Started   time.Time           `json:"started,omitzero"`
	Completed time.Time           `json:"completed,omitzero"`
}

// Lookup is a template's query, and a digest of the answer.
type Lookup struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	Digest     string `json:"digest,omitempty"`
}

// Failure is why an attempt ended without success.
type Failure struct { //nolint:errname // It is stored data first, and an error only on its way there.
	Code    readiness.Code    `json:"code,omitempty"`
	Verdict readiness.Verdict `json:"verdict,omitempty"`
	Message string            `json:"message"`
	// Blocker, once met, makes another attempt worthwhile before its time.
	Blocker *readiness.Target `json:"blocker,omitempty"`
	// Cancelled means that the attempt was overtaken, and is not counted.
	Cancelled bool `json:"cancelled,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Running reports whether the operation is under way.
func (c *Checkpoint) Running() bool { return c != nil && c.Ended.IsZero() }

// Wanted returns what was asked for when the operation began.
func (c *Checkpoint) Wanted() plan.Inputs {
	if c.For == (plan.Inputs{}) {
		return c.Content
	}
	return c.For
}

// OpenHook returns the run of the hook whose end has not been seen, if there is one.
func (c *Checkpoint) OpenHook() *HookRun {
	for i := range c.Hooks {
		if c.Hooks[i].Phase == releasev1.HookPhaseRunning {
			return &c.Hooks[i]
		}
	}
	return nil
}

// ParseCheckpoint decodes the annotation's value.
func ParseCheckpoint(text string) (*Checkpoint, error) {
	var checkpoint Checkpoint
	if err := json.Unmarshal([]byte(text), &checkpoint); err != nil {
		return nil, fmt.Errorf("checkpoint: %w", err)
	}
	if checkpoint.Format != CheckpointFormat {
		return nil, fmt.Errorf("checkpoint has format %d, and this version of Headway reads format %d", checkpoint.Format, CheckpointFormat)
	}
	return &checkpoint, nil
}
