package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/cluster/node"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// writesTo returns the ConfigMaps that the controller has written with a verb, in order.
func (s *stage) writesTo(verb string) (names []string) {
	for _, request := range s.proxy.Snapshot().In(s.ns).Writes().Where(func(r proxy.Request) bool { return r.Verb == verb && r.Resource == "configmaps" }) {
		names = append(names, request.Name)
	}
	return names
}

// With a poll of an hour, only events can move the chain.
func TestAChainOfTenIsInstalledInOrderAndDeletedInReverse(t *testing.T) {
	s := newOwnStage(t, "--requeue-dependency=1h")
	names := make([]string, 10)
	for i := 9; i > 0; i-- {
		names[i] = fmt.Sprint("link-", i)
		s.release(names[i], fmt.Sprintf(`{dependsOn: [{name: link-%d}], values: {image: ""}}`, i-1))
	}
	s.await("link-9", notReady("HelmRelease "+s.ns+"/link-0: it does not exist"))
	names[0] = "link-0"
	began := time.Now()
	s.release(names[0], `values: {image: ""}`)
	s.await("link-9", rig.Ready)
	t.Logf("the chain was Ready after %s", time.Since(began))
	if got := s.writesTo("apply"); !slices.Equal(got, names) {
		t.Errorf("the order of the installs was %v", got)
	}

	for _, name := range names {
		s.delete(name)
	}
	s.awaitGone("link-0")
	slices.Reverse(names)
	if got := s.writesTo("delete"); !slices.Equal(got, names) {
		t.Errorf("the order of the uninstalls was %v", got)
	}
}

func TestDependantsNameTheRootCauseAndWakeWhenItHasGone(t *testing.T) {
	s := newStage(t)
	far := s.in(local.Namespace(t))
	far.addRepository()
	far.release("c", `values: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}, objects: {claim: '{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
		spec: {storageClassName: `+far.ns+`, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}'}}`)
	s.release("b", `{dependsOn: [{name: c, namespace: `+far.ns+`}], values: {image: ""}}`)
	s.release("a", `{dependsOn: [{name: b}], values: {image: ""}}`)
	for _, name := range []string{"a", "b"} {
		s.await(name, notReady("DependencyNotReady"), notReady(far.ns+"/c: StorageClassMissing"))
	}
	s.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ` + far.ns + `}, provisioner: ` + node.Provisioner + `}`)
	s.await("a", rig.Ready)

	// A healthy, unchanged release does not care what becomes of its dependency, and does not hold up its deletion.
	s.delete("b")
	s.awaitGone("b")
	if hr := s.request("a"); !rig.Ready(hr) {
		t.Errorf("the dependant is\n%s", rig.Conditions(hr))
	}
	s.patch("a", `spec: {values: {message: new}}`)
	s.await("a", notReady("it does not exist"))
	s.wantMessage("a", "hello")
}

func TestACycleIsReportedWithItsMembersAndCanBeDeleted(t *testing.T) {
	s := newStage(t)
	s.installed("a", "b", "c")
	for name, next := range map[string]string{"a": "b", "b": "c", "c": "a"} {
		s.patch(name, `spec: {dependsOn: [{name: `+next+`}]}`)
	}
	s.release("x", `dependsOn: [{name: "y"}]`)
	s.release(`"y"`, `dependsOn: [{name: x}]`)
	s.await("x", blocked("DependencyCycle"), notReady(strings.ReplaceAll("HelmRelease @/x -> HelmRelease @/y -> HelmRelease @/x", "@", s.ns)))
	all := []string{"a", "b", "c", "x", "y"}
	for _, name := range all {
		s.delete(name)
	}
	for _, name := range all {
		s.awaitGone(name)
		s.wantMessage(name, "")
	}
}

func TestAReadyExprReplacesTheReadyTest(t *testing.T) {
	s := newStage(t)
	s.release("base", `values: {image: "sim.test/hold:v1", stage: 1}`)
	s.release("app", `{dependsOn: [{name: base, readyExpr: "dep.spec.values.stage == self.spec.values.stage"}], values: {image: "", stage: 2}}`)
	s.release("invalid", `dependsOn: [{name: base, readyExpr: "dep."}]`)
	s.await("invalid", stalled("InvalidCELExpression"))
	s.await("app", notReady("DependencyNotReady"))
	s.patch("base", `spec: {values: {stage: 2}}`)
	s.await("app", rig.Ready)
}

func TestASuspendedDependencyThatWasReadyStillCounts(t *testing.T) {
	s := newStage(t)
	s.installed("base")
	s.patch("base", `spec: {suspend: true, commonMetadata: {labels: {team: a}}}`)
	s.release("app", `{dependsOn: [{name: base}], values: {image: ""}}`)
	s.await("app", rig.Ready)
	s.wantHistory("base", "1:deployed")
	s.patch("base", `spec: {suspend: false}`)
	s.await("base", rig.Ready, atRevision(2))
}
