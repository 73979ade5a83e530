package readiness_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/headwaycd/headway/readiness"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

func (s *site) costs(requests int) {
	s.Helper()
	if log := s.proxy.Snapshot(); log.Total().Requests > requests || log.Total().Received > 150<<10 {
		s.Errorf("want at most %d requests and 150 KiB:\n%s", requests, log)
	}
}

func (s *site) watching(streams int) {
	s.Helper()
	cluster.Eventually(s, func() error {
		open := s.proxy.Snapshot().OpenWatches().Where(func(r proxy.Request) bool { return r.Status == http.StatusOK })
		if len(open) != streams {
			return fmt.Errorf("want %d open watches:\n%s", streams, open)
		}
		return nil
	})
}

// widgets returns that many objects that are not ready, and a function that makes them ready.
func (s *site) widgets(count int, labels string) (targets []readiness.Target, finish func()) {
	manifest := func(i int, rest string) string {
		return fmt.Sprintf(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w%d, labels: {%s}}, %s}`, i, labels, rest)
	}
	for i := range count {
		s.apply(manifest(i, ""))
		targets = append(targets, s.apply(manifest(i, "status: {observedGeneration: 0}"), "status"))
	}
	return targets, func() {
		for i := range count {
			s.apply(manifest(i, "status: {observedGeneration: 1}"), "status")
		}
	}
}

func TestCostFollowsTheTargets(t *testing.T) {
	scenarios(t, map[string]func(*site){
		"what is ready when applied costs nothing": func(s *site) {
			if report := s.watch(s.apply(secret), s.apply(balancer), s.hook(deployment("web", ""))).Report(); report.Verdict != readiness.Done {
				s.Error(describe(report))
			}
			s.costs(0)
		},
		"a quick Deployment costs one request": func(s *site) {
			web := s.apply(deployment("web", ""))
			s.settled(web)
			s.watch(s.apply(secret), web).says("Done")
			s.costs(1)
			s.watching(0)
		},
		"a slow install costs three": func(s *site) {
			s.watch(s.apply(deployment("sim.test/pull-6s", ""))).says("Done")
			s.costs(3)
			s.watching(0)
		},
		"a slow upgrade costs four": func(s *site) {
			s.settled(s.apply(deployment("web", "")))
			s.watch(s.apply(deployment("sim.test/pull-6s", ""))).says("Done")
			s.costs(4)
		},
		"a blocked Deployment makes no further request": func(s *site) {
			w := s.watch(s.apply(deployment("sim.test/crash", ""))).says("CrashLoop")
			s.proxy.Reset()
			starts := s.restarts()
			cluster.Eventually(s, func() error {
				if s.restarts() <= starts {
					return errors.New("it has not crashed again")
				}
				return nil
			})
			s.costs(0)
			w.Stop()
			s.watching(0)
		},
		"a missing Secret is awaited on three streams": func(s *site) {
			s.watch(s.apply(deployment("web", mountsSecret))).says("SecretMissing")
			cluster.Eventually(s, func() error {
				if open := s.proxy.Snapshot().OpenWatches(); len(open) != 3 || open.By(proxy.Request.Class)["watch secrets"].Requests != 1 {
					return fmt.Errorf("want watches on the Deployment, its Pods and the Secret:\n%s", open)
				}
				return nil
			})
		},
		"objects with a label in common share a stream": func(s *site) {
			targets, finish := s.widgets(20, "release: a")
			w := s.watch(targets...)
			s.watching(1)
			finish()
			w.says("Done")
			s.costs(1)
		},
		"one that leaves a shared stream is looked up": func(s *site) {
			targets, _ := s.widgets(5, "release: a")
			w := s.watch(targets...)
			s.apply(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w0, labels: {release: b}}}`)
			s.watching(2)
			s.delete(targets[1].Ref)
			w.says("Blocked ObjectMissing: Widget NS/w1").neverSaid("w0: it does not exist")
		},
		"objects with none take turns": func(s *site) {
			targets, finish := s.widgets(70, "app.kubernetes.io/managed-by: Helm")
			w := s.watch(targets...)
			s.watching(64)
			finish()
			w.says("Done")
		},
		"a Secret's data is never read": func(s *site) {
			big := s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: ` + strings.Repeat("a", 300<<10) + `}}`)
			big.Observed = nil
			s.watch(big).says("Done")
			s.costs(1)
		},
	})
}

func (s *site) restarts() int {
	web := readiness.Target{Ref: readiness.Ref{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: s.ns, Name: "web"}}
	direct, err := readiness.NewObserver(local.Config(), nil, s.mapper)
	s.check(err)
	return direct.Inspect(s.Context(), []readiness.Target{web}, readiness.Options{}).Objects[0].Evidence.Restarts
}

func TestAWatchOutlivesFaultsAndRefusals(t *testing.T) {
	survives := func(prepare func(*site), disturb func(*site), want string) func(*site) {
		return func(s *site) {
			prepare(s)
			w := s.watch(s.apply(deployment("web", mountsSecret))).says(want)
			disturb(s)
			s.apply(secret)
			w.says("Done")
		}
	}
	nothing := func(*site) {}
	role := func(rules string) func(*site) { return func(s *site) { s.restrict(rules) } }
	refusal := func(s *site) {
		cluster.Eventually(s, func() error {
			if len(s.proxy.Snapshot().Where(func(r proxy.Request) bool { return r.Resource == "pods" && r.Status == http.StatusForbidden })) == 0 {
				return errors.New("Pods have not been refused")
			}
			return nil
		})
	}
	failing := func(status int, which func(proxy.Request) bool) func(*site) {
		return func(s *site) {
			s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
				if which(r) {
					return proxy.Fault{Status: status}
				}
				return proxy.Fault{}
			})
		}
	}
	scenarios(t, map[string]func(*site){
		"cut":                    survives(nothing, func(s *site) { s.proxy.CutWatches() }, "SecretMissing"),
		"no initial events":      survives(failing(http.StatusUnprocessableEntity, func(r proxy.Request) bool { return strings.Contains(r.URI, "sendInitialEvents") }), nothing, "SecretMissing"),
		"namespaced Role":        survives(role(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}`), nothing, "SecretMissing"),
		"no watch":               survives(role(`{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}`), nothing, "SecretMissing"),
		"no Events":              survives(role(`{apiGroups: ["*"], resources: [deployments, pods, secrets], verbs: [get, list, watch]}`), nothing, "SecretMissing"),
		"get alone, and no Pods": survives(role(`{apiGroups: [apps], resources: [deployments], verbs: [get]}`), refusal, "RollingOut"),
		"no access, then some": func(s *site) {
			s.restrict("")
			w := s.watch(s.apply(deployment("web", ""))).says("Blocked Forbidden", `cannot get resource "deployments"`)
			s.restrict(`{apiGroups: [apps], resources: [deployments], verbs: [get]}`)
			w.says("Done")
		},
		"expired, with the last events lost": func(s *site) {
			web := s.apply(deployment("web", mountsSecret))
			w := s.watch(web).says("SecretMissing")
			resume := s.proxy.PauseWatches()
			s.apply(secret)
			s.settled(web)
			s.proxy.ExpireWatches()
			resume()
			w.says("Done")
		},
		"an error is forgotten once the watch resumes": func(s *site) {
			w := s.watch(s.hook(job("", "Never", "sim.test/absent"))).says("ImageNotFound")
			started := func(want bool) {
				cluster.Eventually(s, func() error {
					if w.Report().Objects[0].Started != want {
						return fmt.Errorf("want Started to be %v", want)
					}
					return nil
				})
			}
			failing(http.StatusInternalServerError, proxy.Request.IsWatch)(s)
			s.proxy.CutWatches()
			started(true)
			s.proxy.SetHook(nil)
			started(false)
		},
		"server errors": func(s *site) {
			failing(http.StatusInternalServerError, func(proxy.Request) bool { return true })(s)
			w := s.watch(readiness.Target{Ref: s.apply(deployment("web", "")).Ref}).says("Progressing ClusterUnreachable")
			s.proxy.SetHook(nil)
			w.says("Done")
		},
		"a name stays a name": func(s *site) {
			s.apply(secret)
			for _, name := range []string{"../secrets/db", "db?x=1", "db,metadata.name=db", "d%62", ".."} {
				target := readiness.Target{Ref: readiness.Ref{Version: "v1", Kind: "Secret", Namespace: s.ns, Name: name}}
				s.watch(target).says("Blocked")
			}
		},
	})
}

// BenchmarkBlockedWatch reports the memory that a blocked wait holds, goroutine stacks included.
func BenchmarkBlockedWatch(b *testing.B) {
	const count = 500
	held := func() float64 {
		var stats runtime.MemStats
		for range 3 { // Each collection shrinks an idle stack by half.
			runtime.GC()
		}
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse + stats.StackInuse)
	}
	for _, c := range []struct{ image, pod, code string }{
		{"sim.test/absent", "", "ImageNotFound"}, {"web", mountsSecret, "SecretMissing"}, {"web", mountsClaim, "StorageClassMissing"},
	} {
		b.Run(c.code, func(b *testing.B) {
			s := newSite(b)
			s.connect(local.Config())
			s.apply(claim("absent"))
			web := s.apply(deployment(c.image, c.pod))
			s.watch(web).says(c.code)
			for b.Loop() {
				before, watches := held(), make([]*trace, count)
				for i := range watches {
					watches[i] = s.watch(web)
				}
				for _, w := range watches {
					w.says(c.code)
				}
				b.ReportMetric((held()-before)/count/1024, "KiB/watch")
				for _, w := range watches {
					w.Stop()
				}
			}
		})
	}
}
