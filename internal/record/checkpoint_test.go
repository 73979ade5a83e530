package record

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

func minute(n int) time.Time { return time.Date(2026, 3, 1, 12, n, 0, 0, time.UTC) }

// format1 is what clusters hold. Add to it, and never edit a text.
var format1 = []struct {
	text string
	want Checkpoint
}{
	{
		`{"format":1,"holder":"HelmRelease/shop/web","operation":"upgrade",
		"content":{"chart":"web","version":"1.2.0","values":"sha256:a","postRenderers":"sha256:b","commonMetadata":"sha256:c","identity":"deployer"},
		"ociDigest":"sha256:d","force":"now","step":"post-hooks",
		"began":"2026-03-01T12:00:00Z","since":"2026-03-01T12:02:00Z","deadline":"2026-03-01T12:07:00Z",
		"hooks":[{"step":"pre-hooks","index":1,"phase":"Succeeded","started":"2026-03-01T12:00:00Z","completed":"2026-03-01T12:01:00Z"},
		{"step":"post-hooks","index":0,"phase":"Running","started":"2026-03-01T12:02:00Z"}],
		"crds":["carts.shop.test"],"created":[0,2],
		"lookups":[{"apiVersion":"v1","kind":"Secret","namespace":"shop","name":"db","digest":"e"}]}`,
		Checkpoint{
			Format: 1, Holder: "HelmRelease/shop/web", Operation: plan.OpUpgrade,
			Content: plan.Inputs{
				ChartName: "web", ChartVersion: "1.2.0", Values: "sha256:a", PostRenderers: "sha256:b", CommonMetadata: "sha256:c", Identity: "deployer",
			},
			OCIDigest: "sha256:d", Force: "now", Step: StepPostHooks, Began: minute(0), Since: minute(2), Deadline: minute(7),
			Hooks: []HookRun{
				{Step: StepPreHooks, Index: 1, Phase: releasev1.HookPhaseSucceeded, Started: minute(0), Completed: minute(1)},
				{Step: StepPostHooks, Phase: releasev1.HookPhaseRunning, Started: minute(2)},
			},
			CRDs: []string{"carts.shop.test"}, Created: []int{0, 2},
			Lookups: []Lookup{{APIVersion: "v1", Kind: "Secret", Namespace: "shop", Name: "db", Digest: "e"}},
		},
	},
	{
		`{"format":1,"holder":"cli","heartbeat":"2026-03-01T12:03:00Z","operation":"rollback","content":{"version":"1"},"for":{"version":"2"},"step":"apply",
		"failure":{"code":"OwnedByAnother","verdict":"Blocked","message":"taken",
		"blocker":{"group":"apps","version":"v1","kind":"Deployment","namespace":"shop","name":"web","goal":2,"uid":"u"}},"ended":"2026-03-01T12:03:00Z"}`,
		Checkpoint{
			Format: 1, Holder: "cli", Heartbeat: minute(3), Operation: plan.OpRollback, Step: StepApply, Ended: minute(3),
			Content: plan.Inputs{ChartVersion: "1"}, For: plan.Inputs{ChartVersion: "2"},
			Failure: &Failure{Code: readiness.CodeOwnedByAnother, Verdict: readiness.Blocked, Message: "taken", Blocker: &readiness.Target{
				Ref: readiness.Ref{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "shop", Name: "web"}, Goal: readiness.Gone, UID: "u",
			}},
		},
	},
	{
		`{"format":1,"operation":"install","step":"wait","failure":{"verdict":"Failed","message":"overtaken","cancelled":true}}`,
		Checkpoint{Format: 1, Operation: plan.OpInstall, Step: StepWait, Failure: &Failure{Verdict: readiness.Failed, Message: "overtaken", Cancelled: true}},
	},
	{`{"format":1,"operation":"install","step":"crds"}`, Checkpoint{Format: 1, Operation: plan.OpInstall, Step: StepCRDs}},
	{`{"format":1,"operation":"upgrade","step":"wait","capabilities":"f"}`, Checkpoint{Format: 1, Operation: plan.OpUpgrade, Step: StepWait, Capabilities: "f"}},
	{`{"format":1,"operation":"uninstall","step":"delete","incomplete":true}`, Checkpoint{Format: 1, Operation: plan.OpUninstall, Step: StepDelete, Incomplete: true}},
	{`{"format":1,"operation":"test","step":"tests"}`, Checkpoint{Format: 1, Operation: plan.OpTest, Step: StepTests}},
	{`{"format":1,"operation":"uninstall","step":"delete"}`, Checkpoint{Format: 1, Operation: plan.OpUninstall, Step: StepDelete}},
	{
		`{"format":1,"operation":"uninstall-remediation","step":"done","addedLater":true}`,
		Checkpoint{Format: 1, Operation: plan.OpUninstallRemediation, Step: StepDone},
	},
}

func TestFormat1CheckpointsStayReadable(t *testing.T) {
	for _, c := range format1 {
		if got, err := ParseCheckpoint(c.text); err != nil || !reflect.DeepEqual(got, &c.want) {
			t.Errorf("%s\nreads as %+v (%v)\nwant     %+v", c.text, got, err, &c.want)
		}
	}
}

func TestAnUnreadableCheckpointMakesTheRecordSomeoneElses(t *testing.T) {
	for _, text := range []string{``, `null`, `{"format":1`, `{"format":2,"operation":"install"}`, `{"format":1,"since":"soon"}`} {
		if head := HeadOf(&metav1.ObjectMeta{Annotations: map[string]string{CheckpointAnnotation: text}}); head.Checkpoint != nil {
			t.Errorf("%s reads as %+v", text, head.Checkpoint)
		}
	}
	if _, err := ParseCheckpoint(`{"format":2}`); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("the error does not name the format: %v", err)
	}
}

// What has been read must survive being stored and read again.
func FuzzParseCheckpoint(f *testing.F) {
	for _, c := range format1 {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkpoint, err := ParseCheckpoint(text)
		if err != nil {
			return
		}
		stored, err := json.Marshal(checkpoint)
		if err != nil {
			return // Go reads some times that it does not write, such as one with an offset of 24 hours.
		}
		again, err := ParseCheckpoint(string(stored))
		if err != nil {
			t.Fatalf("%s: %v", stored, err)
		}
		restored, _ := json.Marshal(again)
		if string(restored) != string(stored) || again.Running() != checkpoint.Running() || again.Wanted() != checkpoint.Wanted() {
			t.Errorf("%s became %s", stored, restored)
		}
	})
}

func TestTheClocksOfARestoredRecordStartAgain(t *testing.T) {
	for created, want := range map[time.Time]time.Time{minute(0): minute(2), minute(3): minute(2), minute(30): minute(30)} {
		at := HeadOf(&metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created), Annotations: map[string]string{CheckpointAnnotation: format1[0].text}}).Checkpoint
		if !at.Since.Equal(want) || !at.OpenHook().Started.Equal(want) {
			t.Errorf("in a Secret from %s, the wait began at %s and the hook at %s", created, at.Since, at.OpenHook().Started)
		}
	}
}
