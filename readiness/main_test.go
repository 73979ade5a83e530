package readiness_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/readiness"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

var local *cluster.Cluster

func TestMain(m *testing.M) {
	crds := definition("Widget", "widgets", "status: {}") + "\n---\n" + definition("Note", "notes", "")
	cluster.Main(m, &local, cluster.Options{CRDs: []byte(crds)})
}

func definition(kind, plural, subresources string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + plural + `.example.com},
spec: {group: example.com, scope: Namespaced, names: {kind: ` + kind + `, plural: ` + plural + `}, versions: [{name: v1, served: true, storage: true,
subresources: {` + subresources + `}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
}

// site is one test's namespace, and an observer whose requests are counted.
type site struct {
	testing.TB
	ns       string
	proxy    *proxy.Proxy
	mapper   meta.RESTMapper
	observer *readiness.Observer
}

func newSite(tb testing.TB) *site {
	tb.Helper()
	s := &site{TB: tb, ns: local.Namespace(tb), proxy: local.Proxy(tb)}
	client, err := rest.HTTPClientFor(local.Config())
	s.check(err)
	s.mapper, err = apiutil.NewDynamicRESTMapper(local.Config(), client)
	s.check(err)
	s.connect(s.proxy.Config())
	return s
}

// scenarios runs the cases side by side. They mostly wait, so they are not held to the number of processors.
func scenarios(t *testing.T, cases map[string]func(*site)) {
	t.Helper()
	t.Parallel()
	var all sync.WaitGroup
	for name, run := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { run(newSite(t)) }) })
	}
	all.Wait()
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) connect(config *rest.Config) {
	var err error
	s.observer, err = readiness.NewObserver(config, nil, s.mapper)
	s.check(err)
}

// restrict gives the observer an identity that has only these rules, in its own namespace.
func (s *site) restrict(rules string) {
	s.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant}, rules: [` + rules + `]}`)
	s.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant}, roleRef: {kind: Role, name: tenant}, subjects: [{kind: User, name: tenant}]}`)
	config := s.proxy.Config()
	config.Impersonate.UserName = "tenant"
	s.connect(config)
}

func (s *site) resource(ref readiness.Ref) dynamic.ResourceInterface {
	var u unstructured.Unstructured
	u.SetAPIVersion(strings.TrimPrefix(ref.Group+"/"+ref.Version, "/"))
	u.SetKind(ref.Kind)
	mapping, err := s.mapper.RESTMapping(u.GroupVersionKind().GroupKind(), ref.Version)
	s.check(err)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return local.Dynamic().Resource(mapping.Resource)
	}
	return local.Dynamic().Resource(mapping.Resource).Namespace(s.ns)
}

// try applies a manifest, in which NS stands for the namespace, and returns a target with the response.
func (s *site) try(manifest string, subresource ...string) (readiness.Target, error) {
	s.Helper()
	var u unstructured.Unstructured
	s.check(yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "NS", s.ns)), &u))
	kind := u.GroupVersionKind()
	target := readiness.Target{Ref: readiness.Ref{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: s.ns, Name: u.GetName()}}
	live, err := s.resource(target.Ref).Apply(s.Context(), u.GetName(), &u, metav1.ApplyOptions{FieldManager: "test", Force: true}, subresource...)
	if err != nil {
		return target, err
	}
	target.Namespace, target.UID = live.GetNamespace(), live.GetUID()
	target.Observed, err = live.MarshalJSON()
	return target, err
}

func (s *site) apply(manifest string, subresource ...string) readiness.Target {
	s.Helper()
	target, err := s.try(manifest, subresource...)
	s.check(err)
	return target
}

func (s *site) hook(manifest string) readiness.Target {
	s.Helper()
	target := s.apply(manifest)
	target.Goal = readiness.Complete
	return target
}

func (s *site) delete(ref readiness.Ref) {
	s.Helper()
	background := metav1.DeletePropagationBackground
	s.check(s.resource(ref).Delete(s.Context(), ref.Name, metav1.DeleteOptions{PropagationPolicy: &background}))
}

// settled waits, without the proxy, until the target meets its goal.
func (s *site) settled(targets ...readiness.Target) {
	s.Helper()
	direct, err := readiness.NewObserver(local.Config(), nil, s.mapper)
	s.check(err)
	ctx, cancel := context.WithTimeout(s.Context(), cluster.Patience)
	defer cancel()
	s.check(direct.Wait(ctx, targets, readiness.Options{}))
}

// trace is a Watch and every report that it has announced.
type trace struct {
	*readiness.Watch
	site *site
	mu   sync.Mutex
	seen []string
}

func describe(report readiness.Report) string {
	if report.Cause == nil {
		return "Done: " + report.Objects[0].Note
	}
	return fmt.Sprintf("%s %s: %v", report.Verdict, report.Cause.Code, report.Cause)
}

func (s *site) watch(targets ...readiness.Target) *trace {
	return s.watchWith(readiness.Options{WaitForJobs: true}, targets...)
}

func (s *site) watchWith(opts readiness.Options, targets ...readiness.Target) *trace {
	w := &trace{site: s}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Watch = s.observer.Watch(s.Context(), targets, opts, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seen = append(w.seen, describe(w.Report()))
	})
	w.seen = []string{describe(w.Report())}
	s.Cleanup(w.Stop)
	return w
}

// says waits until the last announced report holds all the fragments.
func (w *trace) says(fragments ...string) *trace {
	w.site.Helper()
	cluster.Eventually(w.site, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, fragment := range fragments {
			if !strings.Contains(w.seen[len(w.seen)-1], strings.ReplaceAll(fragment, "NS", w.site.ns)) {
				return fmt.Errorf("want %q; reports so far:\n%s", fragment, strings.Join(w.seen, "\n"))
			}
		}
		return nil
	})
	return w
}

// neverSaid fails if any report so far held one of the fragments.
func (w *trace) neverSaid(fragments ...string) {
	w.site.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, fragment := range fragments {
		if all := strings.Join(w.seen, "\n"); strings.Contains(all, fragment) {
			w.site.Errorf("a report said %q:\n%s", fragment, all)
		}
	}
}

// app is a workload named web. The three parts are added to its spec, its Pod's spec and its container.
func app(kind, image, spec, pod, container string) string {
	if strings.Contains(pod, "volumes") {
		container += "volumeMounts: [{name: v, mountPath: /v}]"
	}
	return `{apiVersion: apps/v1, kind: ` + kind + `, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "` + image + `", ` + container + `}], ` + pod + `}}, ` + spec + `}}`
}

func deployment(image, pod string) string { return app("Deployment", image, "", pod, "") }

func job(spec, restartPolicy string, images ...string) string {
	var containers strings.Builder
	for i, image := range images {
		fmt.Fprintf(&containers, "{name: c%d, image: %q},", i, image)
	}
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: ` + restartPolicy + `, containers: [` + containers.String() + `]}}, ` + spec + `}}`
}

func claim(class string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: ` + class + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
}

const (
	mountsSecret = `volumes: [{name: v, secret: {secretName: db}}]`
	mountsClaim  = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`
	secret       = `{apiVersion: v1, kind: Secret, metadata: {name: db}}`
	balancer     = `{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`
	widget       = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, `
)
