package fault

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

func (s *subject) plant(manifest string) {
	s.must(local.Apply(s.context(), s.ns, []byte("# YAML\n"+manifest)))
}

func (s *subject) plantRecord(revision int, status string) {
	s.plant(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {version: "%d", status: %s}}}`, recordName(revision), revision, status))
}

func (s *subject) plantHook() {
	s.plant(`{apiVersion: v1, kind: ConfigMap, metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}}`)
	s.must(s.client(configMaps).Delete(s.context(), "migrate", metav1.DeleteOptions{}))
}

// bugs do to a settled release what a faulty controller would, and name the check that must notice.
var bugs = []struct {
	name, check string
	do          func(*subject)
}{
	{"applies an old manifest", "equals a clean run", func(s *subject) { s.patch(configMaps, "app", `{"data":{"message":"old"}}`) }},
	{"leaks an object", "equals a clean run", func(s *subject) { s.plant(`{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}`) }},
	{"miscounts", "equals a clean run", func(s *subject) { s.patch(rig.Releases, "app", `{"status":{"failures":1}}`, "status") }},
	{"abandons a revision", "nothing pending", func(s *subject) { s.plantRecord(2, "pending-upgrade") }},
	{"does not supersede", "one deployed", func(s *subject) { s.plantRecord(2, "deployed") }},
	{"keeps its finalizer", "no finalizer left", (*subject).delete},
	{"repeats a hook", "hooks ran once", func(s *subject) {
		s.plantHook()
		s.plantHook()
	}},
	{"rolls back after the fix", "no stale rollback", func(s *subject) {
		s.set(spec{Message: "two", Verify: failing})
		s.set(second)
		s.plantRecord(2, "failed")
		s.plantRecord(3, "pending-rollback")
	}},
	{"uninstalls a live release", "no stale uninstall", func(s *subject) {
		s.patch(secrets, recordName(1), `{"metadata":{"labels":{"status":"uninstalling"}}}`)
	}},
	{"deletes a live object", "no stale uninstall", func(s *subject) {
		s.must(s.client(configMaps).Delete(s.context(), "app", metav1.DeleteOptions{}))
	}},
	{"is Ready too soon", "Ready only if applied", func(s *subject) {
		s.set(second)
		s.patch(rig.Releases, "app", `{"status":{"conditions":[{"type":"Ready","status":"True","observedGeneration":2,
			"reason":"UpgradeSucceeded","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`, "status")
	}},
}

func TestEachCheckOfAReleaseFindsItsPlantedBug(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	names, proven := make([]string, len(bugs)), map[string]bool{}
	for i, bug := range bugs {
		names[i], proven[bug.check] = "a controller that "+bug.name, true
	}
	if len(proven) != len(checks) {
		t.Errorf("there are %d checks, and bugs for %d", len(checks), len(proven))
	}
	subjects := a.installed(names...)
	a.learn(subjects...)
	a.verify(subjects...)
	a.controller.Kill() // It would repair some of the damage.
	for i, s := range subjects {
		bugs[i].do(s)
		s.await("the check to fail", func() bool { return checks[bugs[i].check](s) != nil })
	}
}

func TestEachCheckOfTheControllerFindsItsPlantedBug(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	s := a.installed("a bystander")[0]
	a.learn(s)
	a.verify(s)
	// The proxy takes this client for the controller.
	saboteur := kubernetes.NewForConfigOrDie(a.proxy.Config()).CoreV1().ConfigMaps(s.ns)

	watch, err := saboteur.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Stop()
	if a.noWatchLeft() == nil {
		t.Error("an open watch went unnoticed")
	}

	// The controller keeps a goroutine for each connection.
	for range 3 * spareGoroutines {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", a.controller.MetricsAddr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = connection.Close() })
	}
	s.await("the goroutines to be noticed", func() bool { return a.noGoroutineLeft() != nil })

	writing, stop := context.WithTimeout(t.Context(), cluster.Patience)
	defer stop()
	go func() {
		for ; writing.Err() == nil; time.Sleep(quietTime / 10) {
			go saboteur.Delete(writing, "absent", metav1.DeleteOptions{}) //nolint:errcheck // Only the request matters.
		}
	}()
	if a.silence() == nil {
		t.Error("endless writes went unnoticed")
	}
}
