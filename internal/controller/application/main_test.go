package application

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
)

// These tests run no release controller: they write each HelmRelease's status themselves, at the moment they choose.
var (
	local *cluster.Cluster
	admin client.Client
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	if local, err = cluster.Start(ctx, cluster.Options{APIOnly: true, CRDs: deploy.CRDs()}); err == nil {
		defer local.Stop()
		err = startControllers(ctx)
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

func newManager(config *rest.Config) (manager.Manager, error) {
	scheme, flux := runtime.NewScheme(), runtime.NewSchemeBuilder(helmv2.AddToScheme, sourcev1.AddToScheme)
	if err := flux.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{Scheme: scheme, Metrics: metrics.Options{BindAddress: "0"}})
}

func startControllers(ctx context.Context) error {
	mgr, err := newManager(local.Config())
	if err != nil {
		return err
	}
	if err := Setup(ctx, mgr, Options{Recorder: &record.FakeRecorder{}}); err != nil {
		return err
	}
	go mgr.Start(ctx) //nolint:errcheck // Every test fails if it does not run.
	admin, err = client.New(local.Config(), client.Options{Scheme: mgr.GetScheme()})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func object(t *testing.T, document string, args ...any) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(fmt.Appendf(nil, document, args...), obj))
	return obj
}

func patch(t *testing.T, obj client.Object, merge string) {
	t.Helper()
	document, err := yaml.YAMLToJSON([]byte(merge))
	must(t, err)
	must(t, admin.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, document)))
}

// wantCondition waits for a condition of the object's current generation, given as "Type=Status/Reason".
func wantCondition(t *testing.T, obj *unstructured.Unstructured, want, fragment string) (status v1alpha1.ApplicationStatus) {
	t.Helper()
	kind, _, _ := strings.Cut(want, "=")
	cluster.Eventually(t, func() error {
		if err := admin.Get(t.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		app, err := toApplication(obj.DeepCopy())
		must(t, err)
		status = app.Status
		c := apimeta.FindStatusCondition(observed(status.Conditions, app.Generation), kind)
		if c == nil || fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason) != want || !strings.Contains(c.Message, fragment) {
			return fmt.Errorf("%s: want %s with %q, got %+v", obj.GetName(), want, fragment, status)
		}
		return nil
	})
	return status
}

func wantGone(t *testing.T, obj client.Object) {
	t.Helper()
	cluster.Eventually(t, func() error {
		if err := admin.Get(t.Context(), client.ObjectKeyFromObject(obj), obj); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s is still there (%w)", obj.GetName(), err)
		}
		return nil
	})
}

// wantRelease waits for a HelmRelease whose JSON has the fragment.
func wantRelease(t *testing.T, namespace, name, fragment string) (hr *helmv2.HelmRelease) {
	t.Helper()
	cluster.Eventually(t, func() error {
		hr = &helmv2.HelmRelease{}
		if err := admin.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, hr); err != nil {
			return err
		}
		if document := toJSON(t, hr); !strings.Contains(document, fragment) {
			return fmt.Errorf("want %s in %s", fragment, document)
		}
		return nil
	})
	return hr
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	document, err := yaml.Marshal(value)
	must(t, err)
	document, err = yaml.YAMLToJSON(document)
	must(t, err)
	return string(document)
}

// observe does the release controller's part, for the generation that hr has.
func observe(t *testing.T, hr *helmv2.HelmRelease, failures int64, conditions ...metav1.Condition) {
	t.Helper()
	generation := hr.Generation
	must(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(hr), hr))
		hr.Status = helmv2.HelmReleaseStatus{
			LastAttemptedGeneration: generation, Failures: failures, Conditions: stamp(conditions, nil, generation, metav1.Now().Time),
		}
		return admin.Status().Update(t.Context(), hr)
	}))
}

var (
	succeeded = condition("Ready", "True", "InstallSucceeded", "installed")
	failed    = condition("Ready", "False", "InstallFailed", "failed")
	stalled   = condition("Stalled", "True", "RetriesExceeded", "gave up")
)

const (
	webChart   = `chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts, namespace: default}}}`
	openSchema = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
)

var serial atomic.Int32

// offering is a definition with a kind and a namespace of its own.
type offering struct {
	*unstructured.Unstructured
	kind, namespace string
}

func propose(t *testing.T, schema, release string) offering {
	t.Helper()
	kind := fmt.Sprintf("Kind%d", serial.Add(1))
	definition := object(t, `{apiVersion: headwaycd.io/v1alpha1, kind: ApplicationDefinition, metadata: {name: %s},
  spec: {names: {kind: %s, plural: %[1]ss}, schema: %[3]s, release: {%s}}}`, strings.ToLower(kind), kind, schema, release)
	must(t, admin.Create(t.Context(), definition))
	return offering{definition, kind, local.Namespace(t)}
}

func offer(t *testing.T, schema, release string) offering {
	t.Helper()
	o := propose(t, schema, release)
	wantCondition(t, o.Unstructured, "Ready=True/Served", "")
	return o
}

func (o offering) try(t *testing.T, name, spec string) (*unstructured.Unstructured, error) {
	t.Helper()
	app := object(t, `{apiVersion: apps.headwaycd.io/v1alpha1, kind: %s, metadata: {name: %s, namespace: %s}, spec: %s}`, o.kind, name, o.namespace, spec)
	var err error
	cluster.Eventually(t, func() error {
		if err = admin.Create(t.Context(), app, client.FieldValidation("Strict")); apimeta.IsNoMatchError(err) {
			return err
		}
		return nil
	})
	return app, err
}

func (o offering) order(t *testing.T, name, spec string) *unstructured.Unstructured {
	t.Helper()
	app, err := o.try(t, name, spec)
	must(t, err)
	return app
}

func (o offering) release(t *testing.T, name, fragment string) *helmv2.HelmRelease {
	t.Helper()
	return wantRelease(t, o.namespace, releasePrefix(o.kind)+name, fragment)
}
