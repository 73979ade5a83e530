package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

// stage is one test's namespace, with a HelmRepository "charts", and the controller that serves it.
type stage struct {
	t          *testing.T
	ns         string
	controller *rig.Controller
	proxy      *proxy.Proxy
	// labels go on the objects that the stage's controller is to serve.
	labels string
}

// newStage runs the test in parallel, on the shared controller.
func newStage(t *testing.T) *stage {
	t.Helper()
	t.Parallel()
	s := &stage{t: t, ns: local.Namespace(t), controller: shared, proxy: sharedProxy, labels: "{}"}
	s.addRepository()
	return s
}

// newOwnStage runs the test in parallel, on a controller and a proxy of its own.
func newOwnStage(t *testing.T, flags ...string) *stage {
	t.Helper()
	t.Parallel()
	s := &stage{t: t, ns: local.Namespace(t), proxy: local.Proxy(t)}
	s.labels = fmt.Sprintf("{%s: %s}", shardLabel, s.ns)
	s.controller = rig.MustStartController(t, s.proxy.KubeconfigPath(), slices.Concat(quickRetries, flags, []string{"--watch-label-selector=" + shardLabel + "=" + s.ns})...)
	s.addRepository()
	return s
}

func (s *stage) addRepository() {
	s.apply(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, labels: %s}, spec: {url: %q, interval: 1h}}`,
		s.labels, charts.URL()))
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) json(text string) []byte {
	s.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	s.must(err)
	return data
}

func (s *stage) apply(manifests string) {
	s.t.Helper()
	local.MustApply(s.t, s.ns, "---\n# YAML, even if it starts with a brace\n"+manifests)
}

// release applies a HelmRelease of the chart testdata/app, with spec, in YAML, merged into its spec.
func (s *stage) release(name, spec string) {
	s.t.Helper()
	base := s.json(fmt.Sprintf(`{interval: 1h, chart: {metadata: {labels: %s}, spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}`, s.labels))
	merged, err := jsonpatch.MergePatch(base, s.json(spec))
	s.must(err)
	s.apply(fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s, labels: %s}, spec: %s}`, name, s.labels, merged))
}

// patch merges YAML into a HelmRelease.
func (s *stage) patch(name, patch string) {
	s.t.Helper()
	_, err := local.Dynamic().Resource(rig.Releases).Namespace(s.ns).Patch(s.t.Context(), name, types.MergePatchType, s.json(patch), metav1.PatchOptions{})
	s.must(err)
}

// request sets requestedAt, and any of forceAt and resetAt, and waits until that has been handled.
func (s *stage) request(name string, also ...string) *helmv2.HelmRelease {
	s.t.Helper()
	token, annotations := rand.String(8), map[string]string{}
	for _, key := range append(also, "requestedAt") {
		annotations["reconcile.fluxcd.io/"+key] = token
	}
	encoded, err := json.Marshal(annotations)
	s.must(err)
	s.patch(name, fmt.Sprintf("metadata: {annotations: %s}", encoded))
	return s.await(name, func(hr *helmv2.HelmRelease) bool { return hr.Status.LastHandledReconcileAt == token })
}

// await returns a HelmRelease once all checks hold at once.
func (s *stage) await(name string, checks ...rig.Check) *helmv2.HelmRelease {
	s.t.Helper()
	return rig.MustAwaitRelease(s.t, local, s.ns, name, func(hr *helmv2.HelmRelease) bool {
		return !slices.ContainsFunc(checks, func(check rig.Check) bool { return !check(hr) })
	})
}

func blocked(text string) rig.Check  { return rig.Condition("Blocked", metav1.ConditionTrue, text) }
func stalled(text string) rig.Check  { return rig.Condition("Stalled", metav1.ConditionTrue, text) }
func notReady(text string) rig.Check { return rig.Condition("Ready", metav1.ConditionFalse, text) }

func failures(atLeast int64) rig.Check {
	return func(hr *helmv2.HelmRelease) bool { return hr.Status.Failures >= atLeast }
}

func (s *stage) delete(name string) {
	s.t.Helper()
	s.must(local.Dynamic().Resource(rig.Releases).Namespace(s.ns).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// awaitGone waits until a HelmRelease no longer exists.
func (s *stage) awaitGone(name string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		hr, err := local.Dynamic().Resource(rig.Releases).Namespace(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("HelmRelease %s is still there (%w): %v", name, err, hr)
	})
}

// records returns the heads of a Helm release's records.
func (s *stage) records(name string) record.History {
	s.t.Helper()
	secrets, err := local.Clientset().CoreV1().Secrets(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + name})
	s.must(err)
	heads := make([]metav1.PartialObjectMetadata, len(secrets.Items))
	for i := range secrets.Items {
		heads[i].ObjectMeta = secrets.Items[i].ObjectMeta
	}
	return record.HistoryOf(heads)
}

// history returns a Helm release's revisions, as in "1:superseded 2:deployed".
func (s *stage) history(name string) string {
	s.t.Helper()
	var revisions []string
	for _, head := range s.records(name) {
		revisions = append(revisions, strconv.Itoa(head.Version)+":"+head.Status.String())
	}
	return strings.Join(revisions, " ")
}

func (s *stage) wantHistory(name, want string) {
	s.t.Helper()
	if got := s.history(name); got != want {
		s.t.Errorf("the history of %s is %q, want %q", name, got, want)
	}
}

// awaitStarts waits until a Job or Pod has started that many containers.
func (s *stage) awaitStarts(name string, want int) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		if got := local.Kubelet().Starts(s.ns, name); got < want {
			return fmt.Errorf("%s has started %d times, want %d", name, got, want)
		}
		return nil
	})
}

func (s *stage) wantStarts(name string, want int) {
	s.t.Helper()
	if got := local.Kubelet().Starts(s.ns, name); got != want {
		s.t.Errorf("%s has started %d times, want %d", name, got, want)
	}
}

// message returns the text in the chart's ConfigMap, or nothing if that does not exist.
func (s *stage) message(name string) string {
	s.t.Helper()
	configMap, err := local.Clientset().CoreV1().ConfigMaps(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	s.must(err)
	return configMap.Data["message"]
}

func (s *stage) wantMessage(name, want string) {
	s.t.Helper()
	if got := s.message(name); got != want {
		s.t.Errorf("ConfigMap %s says %q, want %q", name, got, want)
	}
}

func (s *stage) awaitMessage(name, want string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		if got := s.message(name); got != want {
			return fmt.Errorf("ConfigMap %s says %q, want %q", name, got, want)
		}
		return nil
	})
}

// awaitEvent waits for an event with a reason in the namespace, and returns its message.
func (s *stage) awaitEvent(reason string) (message string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		events, err := local.Clientset().CoreV1().Events(s.ns).List(s.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil || len(events.Items) == 0 {
			return fmt.Errorf("no event %s: %w", reason, err)
		}
		message = events.Items[0].Message
		return nil
	})
	return message
}

// restart kills the stage's own controller with SIGKILL, and starts it again.
func (s *stage) restart() {
	s.t.Helper()
	s.must(s.controller.Restart(context.WithoutCancel(s.t.Context())))
}

// refreshIndex has the stage's HelmRepository fetch the index again.
func (s *stage) refreshIndex() {
	s.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, rand.String(8))
	_, err := local.Dynamic().Resource(sourcev1.GroupVersion.WithResource("helmrepositories")).Namespace(s.ns).
		Patch(s.t.Context(), "charts", types.MergePatchType, patch, metav1.PatchOptions{})
	s.must(err)
}

// awaitQuota waits until a ResourceQuota is enforced.
func (s *stage) awaitQuota(name string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		quota, err := local.Clientset().CoreV1().ResourceQuotas(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
		if err != nil || len(quota.Status.Hard) == 0 {
			return fmt.Errorf("ResourceQuota %s has no status: %w", name, err)
		}
		return nil
	})
}

// helm runs the helm command in the namespace, and returns its output.
func (s *stage) helm(args ...string) string {
	s.t.Helper()
	return helm(s.t, local, s.ns, args...)
}

func helm(t *testing.T, on *cluster.Cluster, namespace string, args ...string) string {
	t.Helper()
	path, err := programs.Helm(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), path, append(args, "--namespace", namespace, "--kubeconfig", on.KubeconfigPath())...)
	command.Env = append(os.Environ(), "HOME="+t.TempDir())
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("helm %v: %v\n%s", args, err, output)
	}
	return string(output)
}
