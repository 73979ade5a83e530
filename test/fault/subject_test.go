package fault

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// spec is what varies in a HelmRelease of the chart.
type spec struct {
	Message string `json:"message"`
	// Verify is the script of a hook that fails, or empty for a good release.
	Verify string `json:"verify"`

	suspend, tests, cleanup bool
	// plain runs no install or upgrade hooks, which makes the start of another sequence cheap.
	plain bool
}

const failing = "exit-1"

var (
	base   = spec{Message: "one", plain: true}
	second = spec{Message: "two"}
)

func specOf(hr *helmv2.HelmRelease) (s spec) {
	_ = json.Unmarshal(hr.Spec.Values.Raw, &s) // These values were encoded from a spec.
	return s
}

// subject is one release in a namespace of its own. Its methods may be called from any goroutine.
type subject struct {
	arena *arena
	ns    string
	// name says in a failure what was done to it.
	name string
	// trap decides the fate of the controller's requests in the namespace.
	trap atomic.Pointer[proxy.Hook]
	// requests counts them.
	requests atomic.Int64
	// asked is the HelmRelease as it was last written, or nil once it has been deleted.
	asked atomic.Pointer[request]
	// want is the state that a clean run ends in.
	want state
	// meddled means that the helm command has changed the release too.
	meddled bool
}

type request struct {
	spec
	uid        types.UID
	generation int64
}

func (s *subject) String() string { return fmt.Sprintf("%s (namespace %s)", s.name, s.ns) }

func (s *subject) client(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return local.Dynamic().Resource(resource).Namespace(s.ns)
}

func (s *subject) context() context.Context { return s.arena.t.Context() }

func (s *subject) must(err error) {
	if err != nil && s.context().Err() == nil {
		s.arena.t.Errorf("%s: %v", s, err)
	}
}

func (s *subject) setTrap(trap proxy.Hook) { s.trap.Store(&trap) }

// set creates or edits the HelmRelease. A failed upgrade is rolled back, and not tried again.
func (s *subject) set(to spec) {
	manifest := fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, labels: {shard: %[1]s}}, spec: {
  interval: 1h, timeout: 30m, maxHistory: 3, suspend: %[2]t, values: {message: %[3]q, verify: %[4]q}, test: {enable: %[5]t},
  install: {disableHooks: %[6]t}, upgrade: {disableHooks: %[6]t, cleanupOnFail: %[7]t, remediation: {remediateLastFailure: %[8]t}},
  chart: {metadata: {labels: {shard: %[1]s}}, spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}}`,
		s.arena.shard, to.suspend, to.Message, to.Verify, to.tests, to.plain, to.cleanup, !to.cleanup)
	hr, err := s.client(rig.Releases).Patch(s.context(), "app", types.ApplyYAMLPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "test"})
	if s.must(err); err == nil {
		s.asked.Store(&request{to, hr.GetUID(), hr.GetGeneration()})
	}
}

func (s *subject) patch(resource schema.GroupVersionResource, name, patch string, subresource ...string) {
	_, err := s.client(resource).Patch(s.context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	s.must(err)
}

func (s *subject) delete() {
	s.must(s.client(rig.Releases).Delete(s.context(), "app", metav1.DeleteOptions{}))
	s.asked.Store(nil)
}

// dropFinalizer lets the HelmRelease go without the controller's consent.
func (s *subject) dropFinalizer() { s.patch(rig.Releases, "app", `{"metadata":{"finalizers":null}}`) }

func (s *subject) now() world { return replay(seen.story(s.ns), func(world, sighting) {}) }

// settled reports whether the controller has said its last word on what was last asked.
func (s *subject) settled() bool {
	asked, hr := s.asked.Load(), s.now().release()
	switch {
	case asked == nil || hr == nil:
		return asked == nil && hr == nil
	case hr.UID != asked.uid || hr.Generation != asked.generation:
		return false
	case asked.Verify != "":
		return rig.Condition("Stalled", metav1.ConditionTrue, "")(hr)
	}
	return rig.Ready(hr)
}

// writes returns the controller's writes in the namespace. Events are sent at leisure, and decide nothing.
func (s *subject) writes(log proxy.Log) proxy.Log { return log.In(s.ns).Where(decisive) }

func decisive(r proxy.Request) bool { return r.IsWrite() && r.Resource != "events" }

// describe gives what is needed to understand a failure.
func (s *subject) describe() string {
	var b strings.Builder
	now := s.now()
	fmt.Fprintf(&b, "%s\n%s\n", s, stateOf(s.ns, now))
	if hr := now.release(); hr != nil {
		b.WriteString(rig.Conditions(hr))
	}
	writes := s.writes(s.arena.proxy.Snapshot())
	for _, r := range writes[max(0, len(writes)-40):] {
		fmt.Fprintf(&b, "  %s %s %s: %d\n", r.Time.Format("04:05.000"), r.Class(), r.Name, r.Status)
	}
	for line := range strings.Lines(s.arena.controller.Log()) {
		if strings.Contains(line, s.ns) && strings.Contains(line, `"level":"error"`) {
			b.WriteString(line)
		}
	}
	return b.String()
}

func recordName(revision int) string { return fmt.Sprintf("sh.helm.release.v1.app.v%d", revision) }

// backdateCheckpoint makes a revision's current wait a day old.
func (s *subject) backdateCheckpoint(revision int) {
	secret, err := s.client(secrets).Get(s.context(), recordName(revision), metav1.GetOptions{})
	if s.must(err); err != nil {
		return
	}
	checkpoint, err := record.ParseCheckpoint(secret.GetAnnotations()[record.CheckpointAnnotation])
	if s.must(err); err != nil {
		return
	}
	checkpoint.Since = checkpoint.Since.Add(-24 * time.Hour)
	text, err := json.Marshal(checkpoint)
	s.must(err)
	s.patch(secrets, secret.GetName(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, record.CheckpointAnnotation, text))
}
