package release

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

// maxSnapshots bounds status.history between the passes that cut it back as Flux does.
const maxSnapshots = 5

// digested is the part of a record that Flux digests, in the order that it encodes it. Flux
// upgrades a release whose snapshot does not match its record, so this must stay exact.
type digested struct {
	Name          string            `json:"name"`
	Version       int               `json:"version"`
	Info          releasev1.Info    `json:"info"`
	ChartMetadata *chartv2.Metadata `json:"chartMetadata"`
	Config        map[string]any    `json:"config"`
	Manifest      string            `json:"manifest"`
	Hooks         []*releasev1.Hook `json:"hooks"`
	Namespace     string            `json:"namespace"`
	OCIDigest     string            `json:"ociDigest,omitempty"`
}

// snapshotOf returns a record's entry in status.history. What the record itself does not say
// comes from its checkpoint, or else from the entry that it had before, which may be nil.
func snapshotOf(rec *record.Record, before *helmv2.Snapshot) (*helmv2.Snapshot, error) {
	metadata, err := rec.Metadata()
	if err != nil {
		return nil, err
	}
	values, err := rec.Values()
	if err != nil {
		return nil, err
	}
	snapshot := &helmv2.Snapshot{
		APIVersion: helmv2.CurrentSnapshotAPIVersion, Name: rec.Name, Namespace: rec.Namespace, Version: rec.Version, Status: rec.Info.Status.String(),
		ChartName: metadata.Name, ChartVersion: metadata.Version, AppVersion: metadata.AppVersion,
		FirstDeployed: required(rec.Info.FirstDeployed), LastDeployed: required(rec.Info.LastDeployed), Deleted: seconds(rec.Info.Deleted),
	}
	if before != nil && before.LastDeployed.Equal(&snapshot.LastDeployed) {
		snapshot.Action, snapshot.OCIDigest, snapshot.TestHooks = before.Action, before.OCIDigest, before.TestHooks
	}
	if at := rec.Checkpoint; at != nil {
		snapshot.ConfigDigest, snapshot.OCIDigest = at.Content.Values, cmp.Or(at.OCIDigest, snapshot.OCIDigest)
		if at.Operation == plan.OpTest {
			snapshot.TestHooks = testResults(rec)
		} else {
			snapshot.Action = helmv2.ReleaseAction(at.Operation)
		}
	}
	if snapshot.ConfigDigest == "" {
		snapshot.ConfigDigest = render.DigestValues(values)
	}
	subject := digested{Name: rec.Name, Version: rec.Version, Info: rec.Info, ChartMetadata: metadata, Manifest: rec.Manifest, Namespace: rec.Namespace, OCIDigest: snapshot.OCIDigest}
	if len(values) > 0 {
		subject.Config = values
	}
	for _, hook := range rec.Hooks {
		if !slices.Contains(hook.Events, releasev1.HookTest) {
			subject.Hooks = append(subject.Hooks, hook)
		}
	}
	snapshot.Digest = digestJSON(subject)
	return snapshot, nil
}

// StrangerSnapshot returns the snapshot of a record that someone else wrote, and whether the status
// holds it already. Then the status also knows the digest of the values before JSON rounded their integers.
func StrangerSnapshot(hr *helmv2.HelmRelease, rec *record.Record) (snapshot *helmv2.Snapshot, reported bool, err error) {
	known := snapshotAt(hr, rec.Version)
	if snapshot, err = snapshotOf(rec, known); err != nil || known == nil || known.Digest != snapshot.Digest {
		return snapshot, false, err
	}
	snapshot.ConfigDigest = known.ConfigDigest
	return snapshot, true, nil
}

// testResults returns the outcome of a revision's tests, or nil if they have none yet.
func testResults(rec *record.Record) *map[string]*helmv2.TestHookStatus {
	at := rec.Checkpoint
	if at.Running() || at.Failure != nil && at.Failure.Cancelled {
		return nil
	}
	results := map[string]*helmv2.TestHookStatus{}
	for _, hook := range rec.Hooks {
		if run := hook.LastRun; slices.Contains(hook.Events, releasev1.HookTest) && run.Phase != "" {
			results[hook.Name] = &helmv2.TestHookStatus{LastStarted: seconds(run.StartedAt), LastCompleted: seconds(run.CompletedAt), Phase: run.Phase.String()}
		}
	}
	tested := helmv2.Snapshot{TestHooks: &results}
	if at.Failure != nil && !tested.HasTestInPhase(releasev1.HookPhaseFailed.String()) {
		// The run failed before a test could, and must not read as a success.
		results["(run)"] = &helmv2.TestHookStatus{Phase: releasev1.HookPhaseFailed.String()}
	}
	return &results
}

// seconds rounds a time as the API server stores it.
func seconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// required is for times that the CRD insists on, and that a record from another tool may lack.
func required(t time.Time) metav1.Time {
	if t.IsZero() {
		return metav1.Unix(0, 0)
	}
	return seconds(t)
}

func snapshotAt(hr *helmv2.HelmRelease, version int) *helmv2.Snapshot {
	if i := slices.IndexFunc(hr.Status.History, func(snapshot *helmv2.Snapshot) bool { return snapshot.Version == version }); i >= 0 {
		return hr.Status.History[i]
	}
	return nil
}

// putSnapshot makes a snapshot the newest in the status, which from then on names its release as this one's.
func (p *pass) putSnapshot(snapshot *helmv2.Snapshot) {
	status := &p.hr.Status
	earlier := slices.DeleteFunc(status.History, func(other *helmv2.Snapshot) bool { return other.Version >= snapshot.Version })
	status.History = append(helmv2.Snapshots{snapshot}, earlier...)
	if len(status.History) > maxSnapshots {
		// That keeps all since the last good one. Of those, Helm's records say well enough which have failed.
		status.History.Truncate(plan.IgnoresTestFailures(p.hr))
		older := status.History[min(len(status.History), maxSnapshots-1):]
		kept := slices.DeleteFunc(older, func(old *helmv2.Snapshot) bool { return old.Status == common.StatusFailed.String() })
		status.History = status.History[:len(status.History)-len(older)+len(kept)]
	}
	status.StorageNamespace = p.m.release.StorageNamespace
}

// syncSnapshots brings the status's history up to date with the latest record, which is ours.
func (p *pass) syncSnapshots(ctx context.Context) (*record.Record, error) {
	history := p.m.release.History()
	rec, err := p.m.release.Load(ctx, *history.Latest())
	if err != nil {
		return nil, err
	}
	snapshot, err := snapshotOf(rec, snapshotAt(p.hr, rec.Version))
	if err != nil {
		return nil, err
	}
	p.putSnapshot(snapshot)
	for i, known := range p.hr.Status.History {
		if head := history.Find(known.Version); head != nil && head.Status.String() != known.Status {
			earlier, err := p.m.release.Load(ctx, *head)
			if err == nil {
				snapshot, err = snapshotOf(earlier, known)
			}
			if err != nil {
				return nil, err
			}
			p.hr.Status.History[i] = snapshot
		}
	}
	return rec, nil
}

// takeInventory lists a revision's objects and CRDs in the status.
func (p *pass) takeInventory(ctx context.Context, rec *record.Record) error {
	refs, err := p.m.release.Objects(ctx, rec)
	if err != nil {
		return err
	}
	if rec.Checkpoint != nil {
		for _, name := range rec.Checkpoint.CRDs {
			refs = append(refs, rollout.CRDRef(name))
		}
	}
	inventory := &helmv2.ResourceInventory{Entries: make([]helmv2.ResourceRef, len(refs))}
	for i, ref := range refs {
		inventory.Entries[i] = inventoryEntry(ref)
	}
	p.hr.Status.Inventory = inventory
	return nil
}

func inventoryEntry(ref cluster.Ref) helmv2.ResourceRef {
	id := object.ObjMetadata{Namespace: ref.Namespace, Name: ref.Name, GroupKind: schema.GroupKind{Group: ref.Group, Kind: ref.Kind}}
	return helmv2.ResourceRef{ID: id.String(), Version: ref.Version}
}
