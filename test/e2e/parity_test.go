package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

func TestObjectsEqualThoseOfTheHelmSDK(t *testing.T) {
	s := newStage(t)
	archive, err := rig.Pack(os.DirFS("testdata/parity"))
	s.must(err)
	compareWithSDK(t, local, archive, nil)
}

// The charts have a cluster of their own, since they bring webhooks and aggregated APIs.
func TestPublicChartsGiveTheObjectsOfTheHelmSDK(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("HEADWAY_CHARTS"), "*.tgz"))
	if len(paths) == 0 {
		t.Skip("HEADWAY_CHARTS names no folder of chart archives")
	}
	own, err := cluster.Start(t.Context(), cluster.Options{CRDs: deploy.CRDs()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	rig.MustStartController(t, own.KubeconfigPath())
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			values, _ := os.ReadFile(regexp.MustCompile(`-v?\d+\.\d+\.\d+.*$`).ReplaceAllString(path, ".values.yaml"))
			compareWithSDK(t, own, archive, values)
		})
	}
}

// comparison takes one chart through its life, under one release name in one namespace.
type comparison struct {
	*stage
	on      *cluster.Cluster
	archive []byte
	values  map[string]any
}

// leaves holds every value of every object, by phase, object and path.
type leaves map[string]string

// compareWithSDK installs, upgrades and uninstalls a chart with Headway, and then twice with the
// SDK. What differs between the SDK's own runs is random or the server's, and is not compared.
func compareWithSDK(t *testing.T, on *cluster.Cluster, archive, values []byte) {
	t.Helper()
	c := &comparison{stage: &stage{t: t, ns: on.Namespace(t)}, on: on, archive: archive, values: map[string]any{}}
	c.must(yaml.Unmarshal(values, &c.values))
	ours, first, second := c.withHeadway(), c.withSDK(), c.withSDK()
	var differences []string
	for path, value := range first {
		if got, ok := ours[path]; second[path] == value && got != value || !ok && second[path] != "" {
			differences = append(differences, fmt.Sprintf("%s is %.200q, and with the SDK %.200q", path, got, value))
		}
	}
	for path := range ours {
		if _, ok := first[path]; !ok {
			differences = append(differences, path+" is not there with the SDK")
		}
	}
	if slices.Sort(differences); len(differences) > 0 || len(first) == 0 {
		t.Errorf("%d of %d values differ:\n%s", len(differences), len(first), strings.Join(differences[:min(20, len(differences))], "\n"))
	}
	t.Logf("%d values compared", len(first))
}

func (c *comparison) withHeadway() leaves {
	repository := rig.NewRepository()
	defer repository.Close()
	name, version, err := repository.AddArchive(c.archive)
	c.must(err)
	values, err := json.Marshal(c.values)
	c.must(err)
	c.on.MustApply(c.t, c.ns, repository.Manifest("compared")+fmt.Sprintf(`---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app}
spec: {interval: 1h, install: {disableWait: true}, upgrade: {disableWait: true}, uninstall: {disableWait: true}, values: %s,
  chart: {spec: {chart: %s, version: %q, sourceRef: {kind: HelmRepository, name: compared}}}}`, values, name, version))
	releases := c.on.Dynamic().Resource(rig.Releases).Namespace(c.ns)
	return c.live(func() { rig.MustAwaitRelease(c.t, c.on, c.ns, "app", rig.Ready) }, func() {
		force := []byte(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"1","reconcile.fluxcd.io/forceAt":"1"}}}`)
		_, err := releases.Patch(c.t.Context(), "app", types.MergePatchType, force, metav1.PatchOptions{})
		c.must(err)
		rig.MustAwaitRelease(c.t, c.on, c.ns, "app", rig.Condition("Ready", metav1.ConditionTrue, "UpgradeSucceeded"))
	}, func() {
		cluster.Eventually(c.t, func() error {
			if err := releases.Delete(c.t.Context(), "app", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the HelmRelease is still there: %w", err)
			}
			return nil
		})
	})
}

// unchanged stands for the post-renderer that adds origin labels. Without any, Helm adds a line
// break to a "|+" scalar that ends a document.
type unchanged struct{}

func (unchanged) Run(manifests *bytes.Buffer) (*bytes.Buffer, error) { return manifests, nil }

func (c *comparison) withSDK() leaves {
	run := func(do func(chart any, values map[string]any) error) func() {
		return func() {
			chart, err := loader.LoadArchive(bytes.NewReader(c.archive))
			c.must(err)
			c.must(do(chart, maps.Clone(c.values)))
		}
	}
	return c.live(run(func(chart any, values map[string]any) error {
		install := action.NewInstall(c.config())
		install.ReleaseName, install.Namespace, install.WaitStrategy, install.Timeout = "app", c.ns, kube.HookOnlyStrategy, cluster.Patience
		install.ForceConflicts, install.PostRenderer = true, unchanged{}
		_, err := install.Run(chart, values)
		return err
	}), run(func(chart any, values map[string]any) error {
		upgrade := action.NewUpgrade(c.config())
		upgrade.Namespace, upgrade.WaitStrategy, upgrade.Timeout, upgrade.ForceConflicts = c.ns, kube.HookOnlyStrategy, cluster.Patience, true
		upgrade.PostRenderer = unchanged{}
		_, err := upgrade.Run("app", chart, values)
		return err
	}), func() {
		uninstall := action.NewUninstall(c.config())
		uninstall.WaitStrategy, uninstall.Timeout = kube.HookOnlyStrategy, cluster.Patience
		_, err := uninstall.Run("app")
		c.must(err)
	})
}

func (c *comparison) config() *action.Configuration {
	flags := genericclioptions.NewConfigFlags(true).WithWrapConfigFn(func(config *rest.Config) *rest.Config {
		config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
		return config
	})
	flags.KubeConfig, flags.Namespace, flags.CacheDir = new(c.on.KubeconfigPath()), &c.ns, new(c.t.TempDir())
	config := action.NewConfiguration()
	c.must(config.Init(flags, c.ns, "secret"))
	return config
}

// live runs the three phases, and reads every object that the release has had after each. Before
// the uninstall, the helm command must be able to work with the records.
func (c *comparison) live(install, upgrade, uninstall func()) leaves {
	found, objects := leaves{}, kube.ResourceList{}
	for i, phase := range []func(){install, upgrade} {
		phase()
		config := c.config()
		latest, err := config.Releases.Last("app")
		c.must(err)
		release, _ := latest.(*releasev1.Release)
		manifests := []string{release.Manifest}
		for _, hook := range release.Hooks {
			manifests = append(manifests, hook.Manifest)
		}
		built, err := config.KubeClient.Build(strings.NewReader(strings.Join(manifests, "\n---\n")), false)
		c.must(err)
		objects = append(objects, built.Difference(objects)...)
		found[fmt.Sprint(i, " record")] = fmt.Sprint(release.Version, release.Info.Status, release.Info.Description, release.ApplyMethod, len(release.Hooks))
		found[fmt.Sprint(i, " notes")] = release.Info.Notes
		c.read(found, fmt.Sprint(i), objects)
	}
	for _, args := range [][]string{{"status", "app"}, {"rollback", "app", "1", "--no-hooks", "--force-conflicts"}, {"history", "app"}} {
		if output := helm(c.t, c.on, c.ns, args...); args[0] != "rollback" && !strings.Contains(output, "deployed") {
			c.t.Errorf("helm %v says:\n%s", args, output)
		}
	}
	uninstall()
	c.read(found, "uninstalled", objects)
	c.clear(objects)
	return found
}

func (c *comparison) read(into leaves, phase string, objects kube.ResourceList) {
	for _, info := range objects {
		err := info.Get()
		object, _ := info.Object.(*unstructured.Unstructured)
		if apierrors.IsNotFound(err) || object.GetDeletionTimestamp() != nil {
			continue
		}
		c.must(err)
		for _, path := range [][]string{{"status"}, {"metadata", "managedFields"}, {"metadata", "finalizers"}, {"metadata", "generation"}, {"metadata", "creationTimestamp"}} {
			unstructured.RemoveNestedField(object.Object, path...)
		}
		flatten(into, fmt.Sprintf("%s %s/%s", phase, object.GetKind(), object.GetName()), object.Object)
	}
}

// notFromTheChart matches Flux's origin labels, the labels that a Job takes from its Pods only if it
// has none of its own, and what other controllers add in their own time.
var notFromTheChart = regexp.MustCompile(`\.metadata\.labels\.helm\.toolkit\.fluxcd\.io/|Job/[^.]*\.metadata\.labels\.(batch|controller-uid|job-name)|` +
	`annotations\.(deployment|deprecated|pv|volume)\.|PersistentVolumeClaim/.*\.volumeName$`)

func flatten(into leaves, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			flatten(into, path+"."+key, item)
		}
	case []any:
		for i, item := range value {
			flatten(into, fmt.Sprint(path, "[", i, "]"), item)
		}
	default:
		if !notFromTheChart.MatchString(path) {
			into[path] = fmt.Sprintf("%T %[1]v", value)
		}
	}
}

// clear deletes what an uninstall leaves, so that the next run starts as this one did.
func (c *comparison) clear(objects kube.ResourceList) {
	_, errs := c.config().KubeClient.Delete(objects, metav1.DeletePropagationBackground)
	c.must(errors.Join(errs...))
	for _, info := range objects {
		cluster.Eventually(c.t, func() error {
			if err := info.Get(); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s is still there: %w", info.ObjectName(), err)
			}
			return nil
		})
	}
}
