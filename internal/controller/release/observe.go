package release

import (
	"context"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

// observation is what plan decides on, and what acting on the decision needs beside that.
type observation struct {
	plan.Observation
	head *record.Head
	// hold says why Desired is nil.
	hold      *hold
	aftermath rollout.Aftermath
}

// strangerMemory saves reading a record that has no checkpoint on every pass.
type strangerMemory struct {
	uid             types.UID
	resourceVersion string
	// snapshot is the record's own, and reported means that the status holds exactly that.
	snapshot *helmv2.Snapshot
	reported bool
}

func (p *pass) observe(ctx context.Context) (*observation, error) {
	release := p.m.release
	seen := &observation{head: release.History().Latest(), hold: p.inputs.hold}
	if head := seen.head; release.Holds(head) && head.Checkpoint.Force == p.hr.Annotations[meta.ForceRequestAnnotation] {
		p.requests.force = false // It was served, and the status was not written before a restart.
	}
	seen.Observation = plan.Observation{
		Desired: p.inputs.desired, Force: p.requests.force, Untidy: release.Untidy(), RollbackTarget: RollbackTarget(p.hr, release.History()),
		Unblocked: p.requests.pass || p.m.blocker.cleared(),
	}
	if p.hasRival() {
		// For this HelmRelease there is nothing to drive, and nothing to uninstall.
		seen.Observation = plan.Observation{Moved: Moved(p.hr, "")}
		seen.hold = &hold{reason: stateErrorReason, code: readiness.CodeOwnedByAnother, message: "the Helm release " + release.Name +
			" belongs to another HelmRelease; give this one another releaseName, or suspend the other to hand it over"}
		p.dueAt(p.m.recheckAt)
		return seen, nil
	}
	if seen.Desired == nil && p.unclaimed(seen.head) {
		seen.Observation = plan.Observation{} // Only the chart can tell whether the revision is this HelmRelease's.
		return seen, nil
	}
	err := p.observeMove(ctx, seen)
	if err == nil {
		seen.Latest, err = p.observeLatest(ctx, seen)
	}
	seen.Now = time.Now()
	return seen, err
}

// unclaimed reports whether a revision has this HelmRelease's name on it, and was kept out of its status.
func (p *pass) unclaimed(head *record.Head) bool {
	return p.m.release.Holds(head) && head.Status != common.StatusUninstalled && p.hr.Status.History.Latest() == nil
}

// Moved reports whether the spec names another Helm release than the one that was made for it, so
// that this must be uninstalled first. An empty chart name is not compared.
func Moved(hr *helmv2.HelmRelease, chartName string) bool {
	made, ok := madeTarget(hr)
	return ok && (made != TargetOf(hr) || chartName != "" && reinstalls(hr, hr.Status.History.Latest().ChartName, chartName))
}

// reinstalls reports whether going from one chart to another takes an uninstall.
func reinstalls(hr *helmv2.HelmRelease, from, to string) bool {
	return from != to && hr.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
}

// observeMove lets a release be uninstalled for a move only when its successor can be installed at once.
func (p *pass) observeMove(ctx context.Context, seen *observation) (err error) {
	if seen.Desired == nil || !Moved(p.hr, seen.Desired.ChartName) {
		// An uninstall for a move stays wanted while the inputs are unknown.
		seen.Moved = seen.Desired == nil && p.uninstalling(seen.head)
		return nil
	}
	if !p.uninstalling(seen.head) {
		if _, seen.hold = p.fetchChart(); seen.hold == nil {
			seen.hold, err = p.checkDependencies(ctx)
		}
	}
	if seen.Moved = seen.hold == nil; !seen.Moved {
		seen.Desired, seen.Force = nil, false
	}
	return err
}

func (p *pass) uninstalling(head *record.Head) bool {
	return p.m.release.Holds(head) && head.Checkpoint.Operation == plan.OpUninstall && head.Status == common.StatusUninstalling
}

// RevisionOf returns what a record's metadata alone says about it. ours says whose checkpoint it has.
func RevisionOf(head *record.Head, ours bool) plan.Revision {
	if head == nil || head.Status == common.StatusUninstalled {
		return plan.Revision{State: plan.Absent}
	}
	revision := plan.Revision{State: plan.Failed, Operation: plan.OpUpgrade, Ours: ours, Modified: head.Modified}
	switch head.Status {
	case common.StatusDeployed:
		revision.State = plan.Deployed
	case common.StatusPendingInstall:
		revision.State, revision.Operation = plan.Locked, plan.OpInstall
	case common.StatusPendingUpgrade:
		revision.State = plan.Locked
	case common.StatusPendingRollback:
		revision.State, revision.Operation = plan.Locked, plan.OpRollback
	case common.StatusUninstalling:
		revision.State, revision.Operation = plan.Locked, plan.OpUninstall
	default:
	}
	at := head.Checkpoint
	if at == nil {
		return revision
	}
	revision.Operation, revision.Content, revision.For = at.Operation, at.Content, at.Wanted()
	revision.HookOpen, revision.Harmless = ours && at.OpenHook() != nil, at.Step == record.StepPreHooks
	revision.Emptied = at.Operation.Uninstalls() && at.Step == record.StepPostHooks
	if ours && at.Running() {
		revision.State = plan.Running
	} else if ours && revision.State == plan.Locked {
		revision.State = plan.Failed
	}
	return revision
}

func (p *pass) observeLatest(ctx context.Context, seen *observation) (plan.Revision, error) {
	release, head := p.m.release, seen.head
	latest := RevisionOf(head, release.Holds(head))
	if p.unclaimed(head) {
		latest.Content, latest.For, latest.Unlisted = plan.Inputs{}, plan.Inputs{}, true
	}
	if latest.State == plan.Absent || latest.State == plan.Running {
		return latest, nil
	}
	if !latest.Ours && latest.State != plan.Locked && seen.Desired != nil {
		if err := p.observeStranger(ctx, *head, &latest, *seen.Desired); err != nil {
			return latest, err
		}
	}
	// Following an uninstall deletes what is left.
	staying := p.hr.DeletionTimestamp.IsZero()
	calledOff := latest.Ours && staying && !seen.Moved && plan.Interrupted(latest) && !latest.HookOpen
	if p.previewing || latest.State == plan.Deployed || calledOff || plan.Stalled(p.hr) && !seen.Force && staying && !latest.HookOpen {
		release.StopWatching()
		return latest, nil
	}
	var err error
	seen.aftermath, err = release.Follow(ctx, p.options(latest.Operation))
	latest.Recovered, latest.HookRunning = seen.aftermath.Recovered, seen.aftermath.HookRunning
	return latest, err
}

// observeStranger works out what someone else's revision was made from. If it is deployed and is
// what the spec asks for, it is adopted as it is.
func (p *pass) observeStranger(ctx context.Context, head record.Head, latest *plan.Revision, desired plan.Inputs) error {
	memory := &p.m.stranger
	if memory.uid != head.UID || memory.resourceVersion != head.ResourceVersion {
		rec, err := p.m.release.Load(ctx, head)
		if err != nil {
			return err
		}
		snapshot, reported, err := StrangerSnapshot(p.hr, rec)
		if err != nil {
			return err
		}
		*memory = strangerMemory{uid: head.UID, resourceVersion: head.ResourceVersion, snapshot: snapshot, reported: reported}
	}
	if head.Checkpoint == nil {
		latest.Content = StrangerContent(p.hr, memory.snapshot, desired)
		if known := snapshotAt(p.hr, head.Version); known != nil && known.Action == helmv2.ReleaseActionRollback {
			latest.Operation = plan.OpRollback
		}
	}
	if memory.snapshot.Namespace != p.m.release.Namespace {
		// It is a copy, as after a restore into another namespace, and its objects are the original's.
		latest.Content, latest.Unlisted = plan.Inputs{}, true
		return nil
	}
	reported := memory.reported && p.hr.Status.History.Latest() != nil && p.hr.Status.History.Latest().Digest == memory.snapshot.Digest
	if reported || latest.State != plan.Deployed || !latest.Content.SameContent(desired) {
		latest.Unlisted = !reported
		return nil
	}
	rec, err := p.m.release.Load(ctx, head)
	if err != nil {
		return err
	}
	memory.reported = true
	p.putSnapshot(memory.snapshot.DeepCopy())
	return p.takeInventory(ctx, rec)
}

// StrangerContent returns what a record without a checkpoint was made from. Post-renderers leave
// no trace in a record, so only the status can say which were used, and only of a revision that it lists.
func StrangerContent(hr *helmv2.HelmRelease, snapshot *helmv2.Snapshot, desired plan.Inputs) plan.Inputs {
	content := plan.Inputs{ChartName: snapshot.ChartName, ChartVersion: snapshot.ChartVersion, Values: snapshot.ConfigDigest}
	switch known := snapshotAt(hr, snapshot.Version); {
	case known == nil || !known.LastDeployed.Equal(&snapshot.LastDeployed):
	case plan.Ready(hr) && known == hr.Status.History.Latest():
		content.PostRenderers, content.CommonMetadata = desired.PostRenderers, desired.CommonMetadata
	default:
		content.PostRenderers, content.CommonMetadata = hr.Status.ObservedPostRenderersDigest, hr.Status.ObservedCommonMetadataDigest
	}
	return content
}

// RollbackTarget returns the newest revision before the latest that was deployed and did not fail its tests, or zero.
func RollbackTarget(hr *helmv2.HelmRelease, history record.History) int {
	for _, head := range slices.Backward(history[:max(len(history)-1, 0)]) {
		if head.Status == common.StatusUninstalled {
			break
		}
		at := head.Checkpoint
		failedTests := snapshotAt(hr, head.Version).HasTestInPhase("Failed") ||
			at != nil && at.Operation == plan.OpTest && at.Failure != nil && !at.Failure.Cancelled
		if (head.Status == common.StatusDeployed || head.Status == common.StatusSuperseded) && (!failedTests || plan.IgnoresTestFailures(hr)) {
			return head.Version
		}
	}
	return 0
}

func (p *pass) options(op plan.Operation) rollout.Options {
	options := p.RolloutOptions(p.hr, op)
	options.Checks = p.m.checks
	return options
}
