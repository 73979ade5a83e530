package readiness_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/readiness"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/node"
)

const restricted = `{apiVersion: v1, kind: Namespace, metadata: {name: NS, labels: {pod-security.kubernetes.io/enforce: restricted}}}`

// fillQuota returns once admission enforces a quota of no Pods.
func (s *site) fillQuota() {
	quota := s.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {pods: "0"}}}`)
	cluster.Eventually(s, func() error {
		live, err := s.resource(quota.Ref).Get(s.Context(), quota.Name, metav1.GetOptions{})
		if err == nil && !strings.Contains(fmt.Sprint(live.Object["status"]), "used") {
			return errors.New("the quota has not been counted")
		}
		return err
	})
}

func TestOrdinaryBreakagesAreNamed(t *testing.T) {
	scenarios(t, map[string]func(*site){
		"missing image, though one Pod may be unavailable": func(s *site) {
			image := "sim.test/absent:" + s.ns
			web := s.apply(app("Deployment", image, "strategy: {rollingUpdate: {maxUnavailable: 1}}", "", ""))
			watches := []*trace{s.watch(web), s.watchWith(readiness.Options{Legacy: true}, web)}
			for _, w := range watches {
				w.says("Blocked ImageNotFound", image)
			}
			local.Kubelet().Push(image)
			for _, w := range watches {
				w.says("Done")
			}
		},
		"missing Secret": func(s *site) {
			w := s.watch(s.apply(deployment("web", mountsSecret))).says("Blocked SecretMissing: Deployment NS/web -> Pod NS/web-", "-* -> Secret NS/db: it does not exist")
			s.apply(secret)
			w.says("Done")
		},
		"missing key": func(s *site) {
			s.apply(secret)
			s.watch(s.apply(app("DaemonSet", "web", "", "", "env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: password}}}]"))).says("Blocked KeyMissing", "Secret NS/db", "password")
		},
		"crash loop": func(s *site) {
			web := s.apply(deployment("sim.test/crash/exit-3", ""))
			s.watch(web).says("Blocked CrashLoop", `container "app" keeps exiting with code 3`).neverSaid("Failed")
			web.Observed = nil
			report := s.observer.Inspect(s.Context(), []readiness.Target{web}, readiness.Options{})
			e := report.Objects[0].Evidence
			if e == nil || e.Pod == nil || e.Container != "app" || len(e.Events) == 0 {
				s.Fatalf("%s has the evidence %+v", describe(report), e)
			}
			_, err := s.resource(*e.Pod).Get(s.Context(), e.Pod.Name, metav1.GetOptions{})
			s.check(err)
		},
		"missing StorageClass": func(s *site) {
			w := s.watch(s.apply(claim("NS")), s.apply(deployment("web", mountsClaim)))
			w.says("Blocked StorageClassMissing: Deployment NS/web", "PersistentVolumeClaim NS/data -> StorageClass NS: it does not exist")
			s.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NS}, provisioner: ` + node.Provisioner + `}`)
			w.says("Done")
		},
		"quota": func(s *site) {
			s.fillQuota()
			s.watch(s.apply(deployment("web", ""))).says("Blocked QuotaExceeded", "web: exceeded quota: tight")
			s.watch(s.apply(app("StatefulSet", "web", "", "", ""))).says("Blocked QuotaExceeded", "web: exceeded quota: tight")
		},
		"missing ServiceAccount": func(s *site) {
			w := s.watch(s.apply(deployment("web", "serviceAccountName: runner"))).says("Blocked ServiceAccountMissing", "ServiceAccount NS/runner")
			s.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}`)
			w.says("Done")
		},
		"Pod Security": func(s *site) {
			s.apply(restricted)
			web, hook := s.watch(s.apply(deployment("web", ""))), s.watch(s.hook(job("", "Never", "tool")))
			web.says("Blocked PodSecurityViolation", "web: violates PodSecurity")
			if hook.says("Blocked PodSecurityViolation").Report().Objects[0].Started {
				s.Error("a hook without a Pod counts as started")
			}
		},
		"invalid image, then corrected": func(s *site) {
			w := s.watch(s.apply(deployment("Web::1", ""))).says("Terminal ImageNameInvalid")
			fixed := s.watch(s.apply(deployment("sim.test/hold", ""))).says("Progressing", "Pod NS/web-")
			local.Kubelet().Release(s.ns, "")
			fixed.says("Done").neverSaid("Terminal", "Web::1")
			w.says("Done")
		},
		"a StatefulSet stuck on its old Pod": func(s *site) {
			s.watch(s.apply(app("StatefulSet", "sim.test/absent:old", "", "", ""))).says("Blocked ImageNotFound", "Pod NS/web-0")
			w := s.watch(s.apply(app("StatefulSet", "web", "", "", ""))).says("Blocked StalePod", "Pod NS/web-0")
			s.delete(w.Report().Cause.Chain[1])
			w.says("Done").neverSaid("absent")
		},
		"a Secret that only a later hook creates": func(s *site) {
			later := readiness.Options{Later: []readiness.Ref{{Version: "v1", Kind: "Secret", Namespace: s.ns, Name: "db"}}}
			s.watchWith(later, s.apply(deployment("web", mountsSecret))).says("Blocked HookDeadlock", "Deployment NS/web", "Secret NS/db")
		},
		"a load balancer under the legacy rules": func(s *site) {
			s.watchWith(readiness.Options{Legacy: true}, s.apply(balancer)).says("LoadBalancerPending: Service NS/lb")
		},
		"a missing object": func(s *site) {
			w := s.watch(readiness.Target{Ref: readiness.Ref{Version: "v1", Kind: "Secret", Namespace: s.ns, Name: "db"}}).says("Blocked ObjectMissing")
			s.apply(secret)
			w.says("Done")
		},
	})
}

func TestSlowOrUnusualReleasesRaiseNoFalseAlarm(t *testing.T) {
	done := func(manifest, note string) func(*site) {
		return func(s *site) { s.watch(s.apply(manifest)).says("Done", note).neverSaid("Blocked", "Failed") }
	}
	scenarios(t, map[string]func(*site){
		"paused":              done(app("Deployment", "web", "paused: true", "", ""), "paused"),
		"scaled to zero":      done(app("Deployment", "web", "replicas: 0", "", ""), "zero"),
		"OnDelete":            done(app("StatefulSet", "sim.test/hold", "updateStrategy: {type: OnDelete}", "", ""), "OnDelete"),
		"no matching node":    done(app("DaemonSet", "web", "", "nodeSelector: {none: here}", ""), "no node"),
		"finished Job":        done(job("", "Never", "tool"), ""),
		"unused lazy claim":   done(claim(node.FirstConsumerClass), "first uses it"),
		"load balancer":       done(balancer, "no address"),
		"slow pull":           done(deployment("sim.test/pull-5s", ""), ""),
		"never gets a status": done(widget+"}", "no status"),
		"crashes, then starts": func(s *site) {
			s.watch(s.apply(deployment("sim.test/crash-3", ""))).says("Done").neverSaid("Failed", "Terminal")
		},
		"used lazy claim": func(s *site) {
			w := s.watch(s.apply(claim(node.FirstConsumerClass)), s.apply(deployment("web", mountsClaim+", schedulingGates: [{name: queue}]"))).says("SchedulingGated")
			if verdict := w.Report().Objects[0].Verdict; verdict != readiness.Progressing {
				s.Errorf("the claim is %s before it is bound", verdict)
			}
			s.apply(deployment("web", mountsClaim))
			w.says("Done")
		},
		"waits for a node": func(s *site) {
			pool := "nodeSelector: {pool: NS}"
			w := s.watch(s.apply(app("StatefulSet", "web", "", pool, ""))).says("Blocked NoMatchingNode")
			pod, err := s.resource(w.Report().Cause.Chain[1]).Get(s.Context(), "web-0", metav1.GetOptions{})
			s.check(err)
			s.apply(`{apiVersion: v1, kind: Event, metadata: {name: up}, reason: TriggeredScaleUp, involvedObject: {kind: Pod, namespace: NS, uid: ` + string(pod.GetUID()) + `}}`)
			w.says("Progressing ScalingUp")
			s.check(local.Kubelet().AddNode(s.Context(), node.Spec{Name: s.ns, Labels: map[string]string{"pool": s.ns}}))
			w.says("Done").neverSaid("Failed", "Terminal")
		},
		"an earlier progress deadline": func(s *site) {
			manifest := app("Deployment", "web", "progressDeadlineSeconds: 1", mountsSecret, "")
			web := s.apply(manifest)
			cluster.Eventually(s, func() error {
				if web = s.apply(manifest); !strings.Contains(string(web.Observed), "ProgressDeadlineExceeded") {
					return errors.New("the deadline has not passed")
				}
				return nil
			})
			w := s.watch(web)
			w.neverSaid("Deadline") // Once the Pod moves, so short a deadline can really pass again.
			s.apply(secret)
			w.says("Done").neverSaid("Failed")
		},
		"a status that comes late": func(s *site) {
			target := s.apply(widget + "}")
			s.apply(widget+`status: {observedGeneration: "1", conditions: [{type: Ready, status: "False", message: issuing}]}}`, "status")
			w := s.watch(target).says("Progressing", "issuing")
			s.apply(widget+`status: {observedGeneration: "1", conditions: [{type: Ready, status: "True"}]}}`, "status")
			w.says("Done")
		},
		"a kind without a status": func(s *site) {
			note := s.apply(`{apiVersion: example.com/v1, kind: Note, metadata: {name: memo}}`)
			s.watch(note).says("Done")
			if again := s.watch(note).Report(); again.Verdict != readiness.Done {
				s.Errorf("the second time, the kind was not remembered: %s", describe(again))
			}
		},
	})
}

func TestHooksAreJudgedByTheirOutcome(t *testing.T) {
	vanished := func(s *site, hook readiness.Target) readiness.Target {
		s.settled(readiness.Target{Ref: hook.Ref, Goal: readiness.Gone})
		return hook
	}
	scenarios(t, map[string]func(*site){
		"succeeded and removed by its TTL": func(s *site) {
			s.watch(vanished(s, s.hook(job("ttlSecondsAfterFinished: 0", "Never", "tool")))).says("Done")
		},
		"failed and removed by its TTL": func(s *site) {
			s.watch(vanished(s, s.hook(job("ttlSecondsAfterFinished: 0, backoffLimit: 0", "Never", "sim.test/exit-1")))).says("Failed HookFailed", "BackoffLimitExceeded")
		},
		"removed unseen": func(s *site) {
			hook := vanished(s, s.hook(job("ttlSecondsAfterFinished: 0", "Never", "tool")))
			hook.Observed = nil
			s.watch(hook).says("Failed HookOutcomeUnknown")
			s.apply(job("", "Never", "tool"))
			s.watch(hook).says("Failed HookOutcomeUnknown")
			s.watch(readiness.Target{Ref: hook.Ref, Goal: readiness.Complete}).says("Done")
		},
		"a plain Job removed by its TTL": func(s *site) {
			target := vanished(s, s.apply(job("ttlSecondsAfterFinished: 0", "Never", "tool")))
			target.Observed = []byte(`{"spec": {"ttlSecondsAfterFinished": 0}}`)
			s.watch(target).says("Done", "ttlSecondsAfterFinished")
		},
		"a plain Job with a TTL, deleted while it runs": func(s *site) {
			target := s.apply(job("ttlSecondsAfterFinished: 0", "Never", "sim.test/hold"))
			w := s.watch(target).says("Progressing")
			s.delete(target.Ref)
			w.says("Blocked ObjectMissing").neverSaid("Done")
		},
		"a failure beside a sidecar": func(s *site) {
			s.watch(s.hook(job("", "Never", "sim.test/exit-3", "sim.test/serve"))).says("Blocked SidecarRunning", "code 3")
		},
		"an OnFailure Job keeps its exit code": func(s *site) {
			w := s.watch(s.hook(job("backoffLimit: 1", "OnFailure", "sim.test/exit-7"))).says("Failed HookFailed", "code 7")
			if !w.Report().Objects[0].Started {
				s.Error("a hook that ran counts as not started")
			}
		},
		"Wait returns the failure with its exit code": func(s *site) {
			err := s.observer.Wait(s.Context(), []readiness.Target{s.hook(job("backoffLimit: 0", "Never", "sim.test/exit-7"))}, readiness.Options{})
			if cause, ok := errors.AsType[*readiness.Cause](err); !ok || cause.Code != readiness.CodeHookFailed || !strings.Contains(cause.Detail, "code 7") {
				s.Errorf("got %v", err)
			}
		},
		"a sidecar keeps it alive": func(s *site) {
			s.watch(s.hook(job("", "Never", "tool", "sim.test/serve"))).says("Blocked SidecarRunning", `"c1" is still running`)
		},
		"it starts once its image exists": func(s *site) {
			image := "sim.test/absent/hold:" + s.ns
			w := s.watch(s.hook(job("", "Never", image))).says("Blocked ImageNotFound")
			before := w.Report().Objects[0].Started
			local.Kubelet().Push(image)
			if after := w.says("Progressing HookRunning").Report().Objects[0].Started; before || !after {
				s.Errorf("Started went from %v to %v", before, after)
			}
			local.Kubelet().Release(s.ns, "")
			w.says("Done")
		},
		"an old hook is gone only when its finalizer is": func(s *site) {
			old := s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: db, finalizers: [example.com/hold]}}`)
			old.Goal, old.Observed = readiness.Gone, nil
			s.delete(old.Ref)
			w := s.watch(old).says("Progressing Deleting", "example.com/hold")
			s.apply(secret)
			w.says("Done")
			s.apply(secret)
			s.watch(old).says("Done")
		},
	})
}

func TestTheServersRefusalsAreExplained(t *testing.T) {
	refused := func(want string, manifests ...string) func(*site) {
		return func(s *site) {
			for _, manifest := range manifests[:len(manifests)-1] {
				s.apply(manifest)
			}
			target, err := s.try(manifests[len(manifests)-1])
			cause := readiness.ExplainError(target.Ref, err)
			if cause == nil {
				s.Errorf("no cause for %v", err)
				return
			}
			got := describe(readiness.Report{Verdict: cause.Verdict, Cause: cause})
			if slices.ContainsFunc(strings.Split(want, "..."), func(part string) bool { return !strings.Contains(got, part) }) || strings.Contains(got, "31337") {
				s.Errorf("got %s\nwant %s\nfrom %v", got, want, err)
			}
		}
	}
	const port = `{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30001}]}}`
	const secretWith = `{apiVersion: v1, kind: Secret, metadata: {name: db}, `
	scenarios(t, map[string]func(*site){
		"invalid":          refused("Terminal ManifestInvalid...spec.replicas", app("Deployment", "web", "replicas: -1", "", "")),
		"unknown field":    refused("Blocked ManifestInvalid...replcas", app("Deployment", "web", "replcas: 1", "", "")),
		"selector":         refused("Blocked ImmutableField...spec.selector: Invalid value: field is immutable", deployment("web", ""), strings.ReplaceAll(deployment("web", ""), "app: web", "app: new")),
		"Job template":     refused("Blocked ImmutableField...field is immutable", job("", "Never", "a"), job("", "Never", "b")),
		"StatefulSet":      refused("Blocked ImmutableField", app("StatefulSet", "web", "", "", ""), app("StatefulSet", "web", "serviceName: other", "", "")),
		"port":             refused("Blocked AddressTaken", fmt.Sprintf(port, "a"), fmt.Sprintf(port, "b")),
		"Secret mistyped":  refused("ManifestInvalid", secretWith+`stringData: {pin: 31337}}`),
		"Secret immutable": refused("Blocked ImmutableField...data", secretWith+`immutable: true}`, secretWith+`immutable: true, stringData: {pin: "31337"}}`),
		"record":           refused("Terminal RecordTooLarge", `{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.a.v1}, stringData: {a: `+strings.Repeat("a", 1<<20+1)+`}}`),
		"namespace": func(s *site) {
			s.ns += "-later"
			target, err := s.try(secret)
			w := s.watch(*readiness.ExplainError(target.Ref, err).Blocker).says("Blocked")
			s.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS}}`)
			w.says("Done")
		},
		"webhook": func(s *site) {
			s.apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 443}]}}`)
			s.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NS}, webhooks: [{name: w.example.com,
sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: NS, name: web}}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}},
rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: ["*"]}]}]}`)
			var cause *readiness.Cause
			cluster.Eventually(s, func() error {
				target, err := s.try(secret)
				if cause = readiness.ExplainError(target.Ref, err); cause == nil || cause.Blocker == nil {
					return fmt.Errorf("no blocker for %w", err)
				}
				return nil
			})
			w := s.watch(*cause.Blocker).says("Blocked NoEndpoints: Service NS/web")
			s.apply(deployment("web", ""))
			w.says("Done")
		},
		"kinds, with and without a regular plural": func(s *site) {
			for kind, plural := range map[string]string{"Gadget": "gadgets", "Mouse": "mice"} {
				ref := readiness.Ref{Group: "example.com", Version: "v1", Kind: kind, Namespace: s.ns, Name: "a"}
				w := s.watch(readiness.Target{Ref: ref}).says("Blocked KindNotServed")
				served := s.watch(*w.Report().Cause.Blocker).says("Blocked KindNotServed")
				s.watch(readiness.Target{Ref: ref, Goal: readiness.Gone}).says("Done")
				s.watch(s.apply(definition(kind, plural, ""))).says("Done")
				served.says("Done")
			}
		},
	})
}

func TestABindingOfAMissingRoleNamesTheRole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.restrict(`{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: ["*"]}`)
	config := local.Config()
	config.Impersonate.UserName = "tenant"
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "app"}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "reader"}}
	cluster.Eventually(t, func() error {
		_, err := kubernetes.NewForConfigOrDie(config).RbacV1().RoleBindings(s.ns).Create(t.Context(), binding, metav1.CreateOptions{})
		cause := readiness.ExplainError(readiness.Ref{Group: rbacv1.GroupName, Version: "v1", Kind: "RoleBinding", Namespace: s.ns, Name: "app"}, err)
		if cause == nil || cause.Blocker != nil || !strings.Contains(cause.Error(), `the role "reader" that it binds does not exist`) {
			return fmt.Errorf("%w is explained as %w", err, cause)
		}
		return nil
	})
}
