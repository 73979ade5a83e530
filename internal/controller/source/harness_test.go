package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

var local *cluster.Cluster

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	cluster.Main(m, &local, cluster.Options{APIOnly: true, CRDs: deploy.CRDs()})
}

// tenant is a namespace with a controller of its own.
type tenant struct {
	*testing.T
	*Artifacts
	ns     string
	admin  client.Client
	meter  *proxy.Proxy
	events *record.FakeRecorder
	stop   func()

	logMu sync.Mutex
	log   strings.Builder
}

func newTenant(t *testing.T, o Options) *tenant {
	t.Helper()
	t.Parallel()
	scheme := runtime.NewScheme()
	must(t, errors.Join(sourcev1.AddToScheme(scheme), corev1.AddToScheme(scheme)))
	admin, err := client.New(local.Config(), client.Options{Scheme: scheme})
	must(t, err)
	e := &tenant{T: t, ns: local.Namespace(t), admin: admin, meter: local.Proxy(t), stop: func() {}}
	e.restart(o)
	return e
}

// restart starts a new controller, on empty storage.
func (e *tenant) restart(o Options) {
	e.Helper()
	e.stop()
	e.meter.Reset()
	mgr, err := manager.New(e.meter.Config(), manager.Options{
		Scheme: runtime.NewScheme(), Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{e.ns: {}}},
		Logger: funcr.New(func(_, line string) {
			e.logMu.Lock()
			defer e.logMu.Unlock()
			e.log.WriteString(line + "\n")
		}, funcr.Options{}),
	})
	must(e.T, err)
	e.events = record.NewFakeRecorder(10000)
	o.StoragePath, o.StorageAddr, o.Recorder = e.TempDir(), "127.0.0.1:0", e.events
	ctx, cancel := context.WithCancel(context.Background())
	e.Artifacts, err = Setup(ctx, mgr, o)
	must(e.T, err)
	done := make(chan error)
	go func() { done <- mgr.Start(ctx) }()
	e.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			e.Error(err)
		}
	})
	e.Cleanup(e.stop)
	mgr.GetCache().WaitForCacheSync(ctx)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// apply creates or changes a source. spec is the inside of a YAML flow mapping.
func (e *tenant) apply(kind, name, spec string, args ...any) {
	e.Helper()
	if !strings.Contains(spec, "interval:") && kind != sourcev1.ExternalArtifactKind {
		spec += ", interval: 1h"
	}
	local.MustApply(e, e.ns, fmt.Sprintf("apiVersion: source.toolkit.fluxcd.io/v1\nkind: %s\nmetadata: {name: %s, finalizers: [%s]}\nspec: {%s}",
		kind, name, sourcev1.SourceFinalizer, fmt.Sprintf(spec, args...)))
}

// applyChart applies a HelmChart for the chart "app" of the HelmRepository "repo".
func (e *tenant) applyChart(name, more string) {
	e.Helper()
	e.apply("HelmChart", name, "chart: app, sourceRef: {kind: HelmRepository, name: repo}, %s", more)
}

func (e *tenant) applySecret(name string, data map[string]string) {
	e.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: name}, StringData: data}
	must(e.T, client.IgnoreNotFound(e.admin.Delete(e.Context(), secret)))
	must(e.T, e.admin.Create(e.Context(), secret))
}

func (e *tenant) chart(name string) *sourcev1.HelmChart {
	return &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: name}}
}

func (e *tenant) repository(name string) *sourcev1.HelmRepository {
	return &sourcev1.HelmRepository{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: name}}
}

func (e *tenant) oci(name string) *sourcev1.OCIRepository {
	return &sourcev1.OCIRepository{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: name}}
}

// await reads obj until check passes.
func (e *tenant) await(obj object, check func() error) {
	e.Helper()
	key := client.ObjectKeyFromObject(obj)
	cluster.Eventually(e, func() error {
		reflect.ValueOf(obj).Elem().SetZero()
		if err := e.admin.Get(e.Context(), key, obj); err != nil {
			return err
		}
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w; artifact %+v; conditions %+v", key.Name, err, obj.GetArtifact(), obj.GetConditions())
		}
		return nil
	})
}

// awaitCondition waits for a condition of the present spec whose "status/reason: message" contains each text.
func (e *tenant) awaitCondition(obj object, conditionType string, texts ...string) {
	e.Helper()
	e.await(obj, func() error {
		for _, text := range texts {
			if c := current(obj, conditionType); c == nil || !strings.Contains(fmt.Sprintf("%s/%s: %s", c.Status, c.Reason, c.Message), text) {
				return fmt.Errorf("%s does not say %q", conditionType, text)
			}
		}
		return nil
	})
}

func (e *tenant) awaitRevision(obj object, revision string) {
	e.Helper()
	e.await(obj, func() error {
		if !settled(obj) || !strings.HasPrefix(obj.GetArtifact().Revision, revision) {
			return fmt.Errorf("not ready at revision %q", revision)
		}
		return nil
	})
}

// awaitIdle waits until the controller has finished a pass over so many HelmCharts, and runs none.
func (e *tenant) awaitIdle(charts int) {
	e.Helper()
	l := e.loops[sourcev1.HelmChartKind]
	cluster.Eventually(e, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		idle := 0
		for _, t := range l.tasks {
			if !t.running && t.outcome == nil && !t.poked && !t.due.IsZero() {
				idle++
			}
		}
		if idle != charts {
			return fmt.Errorf("%d of %d charts are idle", idle, charts)
		}
		return nil
	})
}

// reconcile requests a pass, and waits for its echo.
func (e *tenant) reconcile(obj object) {
	e.Helper()
	token := time.Now().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, token)
	must(e.T, e.admin.Patch(e.Context(), obj, client.RawPatch(types.MergePatchType, patch)))
	e.await(obj, func() error {
		if *viewOf(obj).handledRequest != token {
			return errors.New("the request is not handled")
		}
		return nil
	})
}

// publish writes an artifact into a status, as another controller would.
func (e *tenant) publish(obj object, url, sum, revision string) {
	e.Helper()
	patch := fmt.Appendf(nil, `{"status":{"artifact":{"path":%q,"url":%q,"digest":%q,"revision":%q,"lastUpdateTime":"2025-01-01T00:00:00Z"}}}`, path.Base(url), url, sum, revision)
	must(e.T, e.admin.Status().Patch(e.Context(), obj, client.RawPatch(types.MergePatchType, patch)))
}

// file asks for obj's file as the release controller does: again only when woken. It returns the first answer that is not ErrPending.
func (e *tenant) file(obj object) (string, error) {
	e.Helper()
	for {
		must(e.T, e.admin.Get(e.Context(), client.ObjectKeyFromObject(obj), obj))
		woken := make(chan struct{})
		file, err := e.Path(obj, obj.GetArtifact(), "test", func() { close(woken) })
		if !errors.Is(err, ErrPending) {
			return file, err
		}
		e.receive(woken)
	}
}

func (e *tenant) receive(signal <-chan struct{}) {
	e.Helper()
	select {
	case <-signal:
	case <-time.After(cluster.Patience):
		e.Fatal("never woken")
	}
}

// wantFile checks that obj's file is at hand and has the published digest.
func (e *tenant) wantFile(obj object) string {
	e.Helper()
	file, err := e.file(obj)
	must(e.T, err)
	data, err := os.ReadFile(file)
	if got := digest.FromBytes(data).String(); err != nil || got != obj.GetArtifact().Digest {
		e.Fatalf("the file has digest %s, the status %s: %v", got, obj.GetArtifact().Digest, err)
	}
	return file
}

func (e *tenant) get(url string) (status int, sum string) {
	e.Helper()
	req, err := http.NewRequestWithContext(e.Context(), http.MethodGet, url, nil)
	must(e.T, err)
	resp, err := http.DefaultClient.Do(req)
	must(e.T, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(e.T, err)
	return resp.StatusCode, digest.FromBytes(data).String()
}

// requests returns the controller's API requests since the last reset, apart from filling its caches.
func (e *tenant) requests() proxy.Log {
	return e.meter.Snapshot().Where(func(r proxy.Request) bool { return r.Name != "" && !r.Earlier })
}

// wantUnspoken checks that no log line, event or condition of objs holds text.
func (e *tenant) wantUnspoken(text string, objs ...object) {
	e.Helper()
	e.logMu.Lock()
	lines := []string{e.log.String()}
	e.logMu.Unlock()
	for len(e.events.Events) > 0 {
		lines = append(lines, <-e.events.Events)
	}
	for _, obj := range objs {
		lines = append(lines, fmt.Sprint(obj.GetConditions()))
	}
	if said := strings.Join(lines, "\n"); strings.Contains(said, text) {
		e.Errorf("%q appears in:\n%s", text, said)
	}
}
