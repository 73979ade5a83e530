package fault

import (
	"fmt"
	"slices"
	"strings"
)

// state is what a run leaves behind, in a form that can be compared between namespaces.
type state struct {
	// objects depend only on the final spec.
	objects string
	// path depends on the edits that led there too: hooks, records and counters. If it is empty, any will do.
	path string
}

func (s state) String() string { return "objects: " + s.objects + "\npath: " + s.path }

// anyPath is the state of a run that reaches the same spec by other edits.
func (s state) anyPath() state { return state{objects: s.objects} }

func (s state) matches(want state) bool {
	return s.objects == want.objects && (want.path == "" || s.path == want.path)
}

var hookNames = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "verify", "test", "pre-rollback", "pre-delete", "post-delete"}

func stateOf(namespace string, now world) state {
	var objects, path []string
	for key, s := range now {
		switch {
		case s.name == "kube-root-ca.crt":
		case s.revision > 0:
			path = append(path, fmt.Sprintf("%d:%s", s.revision, s.status))
		case s.hook && s.kind == "Pod": // Helm leaves these behind.
			path = append(path, key)
		case s.deleting:
			objects = append(objects, key+"(deleting)")
		default:
			objects = append(objects, strings.TrimSuffix(key+"="+s.message, "="))
		}
	}
	for _, hook := range hookNames {
		if starts := local.Kubelet().Starts(namespace, hook); starts > 0 {
			path = append(path, fmt.Sprintf("starts(%s)=%d", hook, starts))
		}
	}
	if hr := now.release(); hr != nil {
		status := &hr.Status
		objects = append(objects, fmt.Sprint("finalizers=", hr.Finalizers))
		for _, c := range status.Conditions {
			path = append(path, fmt.Sprintf("%s=%s(%s: %s)", c.Type, c.Status, c.Reason, c.Message))
		}
		for _, snapshot := range status.History {
			path = append(path, fmt.Sprintf("history(%d)=%s", snapshot.Version, snapshot.Status))
		}
		path = append(path, fmt.Sprintf("failures=%d/%d/%d", status.Failures, status.InstallFailures, status.UpgradeFailures), fmt.Sprint("inventory=", status.Inventory))
	}
	text := func(parts []string) string {
		slices.Sort(parts)
		return strings.ReplaceAll(strings.Join(parts, ", "), namespace, "ns")
	}
	return state{objects: text(objects), path: text(path)}
}

func (s *subject) state() state { return stateOf(s.ns, s.now()) }

// learn notes what subjects that have met no fault end as, once the cluster has cleared up after them.
func (a *arena) learn(subjects ...*subject) {
	a.t.Helper()
	a.await("a clean run to end", subjects, func(s *subject) bool {
		if !s.settled() {
			return false
		}
		objects := s.state().objects
		return !strings.Contains(objects, "deleting") && !strings.Contains(objects, "/post-") &&
			strings.Contains(objects, "HelmChart") == strings.Contains(objects, "HelmRelease") && strings.Count(objects, "Pod/") <= 1
	})
	a.awaitSilence()
	if a.idle == 0 {
		a.idle, _ = a.goroutines()
	}
	for _, s := range subjects {
		s.want = s.state()
	}
}
