package plan

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// Inputs are all that decides what a revision renders and applies. They are stored in checkpoints.
type Inputs struct {
	ChartName    string `json:"chart,omitempty"`
	ChartVersion string `json:"version,omitempty"`
	// Values, PostRenderers and CommonMetadata are digests, as Flux computes them.
	Values         string `json:"values,omitempty"`
	PostRenderers  string `json:"postRenderers,omitempty"`
	CommonMetadata string `json:"commonMetadata,omitempty"`
	// Identity names who applies the release, and where.
	Identity string `json:"identity,omitempty"`
}

// SameContent reports whether both give the same objects. A new identity alone upgrades nothing.
func (in Inputs) SameContent(other Inputs) bool {
	in.Identity = other.Identity
	return in == other
}

// Operation is a sequence of rollout steps.
type Operation string

// The operations. Their names are stored in checkpoints.
const (
	OpInstall              = Operation(helmv2.ReleaseActionInstall)
	OpUpgrade              = Operation(helmv2.ReleaseActionUpgrade)
	OpRollback             = Operation(helmv2.ReleaseActionRollback)
	OpUninstall            = Operation(helmv2.ReleaseActionUninstall)
	OpUninstallRemediation = Operation(helmv2.ReleaseActionUninstallRemediation)
	OpTest                 = Operation("test")
)

// Uninstalls reports whether the operation removes the release.
func (op Operation) Uninstalls() bool { return op == OpUninstall || op == OpUninstallRemediation }

// Releases reports whether the operation rolls out a newly rendered revision.
func (op Operation) Releases() bool { return op == OpInstall || op == OpUpgrade }

// State is where the newest revision of a release stands.
type State int

const (
	// Absent means that there is no record, or only that of an uninstall.
	Absent State = iota
	// Running means that an operation of ours is under way.
	Running
	// Locked means that someone else's operation is under way, or was abandoned.
	Locked
	// Failed means that the last operation ended without success.
	Failed
	// Deployed means that the revision was rolled out. Its tests may still have failed.
	Deployed
)

// Revision is what is known of a release's newest record.
type Revision struct {
	State State
	// Operation is the last one that was begun on the revision.
	Operation Operation
	// Content is what the revision was made from, and For what the spec asked when Operation began.
	// They differ in a rollback.
	Content, For Inputs
	// Ours means that the record has a checkpoint of ours, so its operation can be resumed.
	Ours bool
	// Modified is the time of the last write to a Locked record.
	Modified time.Time
	// HookRunning means that a hook of a Locked or Failed revision has started and not ended.
	HookRunning bool
	// HookOpen means that our checkpoint still tracks a hook whose end was not seen.
	HookOpen bool
	// Recovered means that what a Failed revision was waiting for has happened since.
	Recovered bool
	// Harmless means that an uninstall has deleted nothing yet.
	Harmless bool
	// Emptied means that an uninstall has deleted everything, and has only its post-delete hooks left.
	Emptied bool
	// Unlisted means that the status does not know the revision as it is: someone else made it, or an earlier HelmRelease of this name.
	Unlisted bool
}

// Observation is everything beside the HelmRelease itself that a decision rests on.
type Observation struct {
	Now time.Time
	// Desired is nil while the chart or the values cannot be determined.
	Desired *Inputs
	Latest  Revision
	// Untidy means that a revision before a deployed one still claims to be current.
	Untidy bool
	// RollbackTarget is the newest good revision before the latest, or zero.
	RollbackTarget int
	// Moved means that the spec names another release than the one that was made for it.
	Moved bool
	// Force is an unhandled forceAt request.
	Force bool
	// Unblocked ends a pause: what stopped the last attempt has gone, or someone has asked for a pass.
	Unblocked bool
}
