package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/jsonpath"

	headwaycluster "github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

var (
	configMapsResource  = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	secretsResource     = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	deploymentsResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	jobsResource        = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	helmChartsResource  = schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "helmcharts"}
)

// absent is what field returns for an object that does not exist.
const absent = "(absent)"

// in returns the stage as seen from another namespace.
func (s *stage) in(namespace string) *stage {
	other := *s
	other.ns = namespace
	return &other
}

// field evaluates a JSONPath template on a live object.
func (s *stage) field(resource schema.GroupVersionResource, name, template string) string {
	s.t.Helper()
	object, err := local.Dynamic().Resource(resource).Namespace(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return absent
	}
	s.must(err)
	var text strings.Builder
	path := jsonpath.New("").AllowMissingKeys(true)
	s.must(errors.Join(path.Parse(template), path.Execute(&text, object.Object)))
	return text.String()
}

func (s *stage) wantField(resource schema.GroupVersionResource, name, template, want string) {
	s.t.Helper()
	if got := s.field(resource, name, template); got != want {
		s.t.Errorf("%s of %s %s is %q, want %q", template, resource.Resource, name, got, want)
	}
}

func (s *stage) awaitField(resource schema.GroupVersionResource, name, template, want string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		if got := s.field(resource, name, template); got != want {
			return fmt.Errorf("%s of %s %s is %q, want %q", template, resource.Resource, name, got, want)
		}
		return nil
	})
}

// tamper merges YAML into a live object, as someone with kubectl would.
func (s *stage) tamper(resource schema.GroupVersionResource, name, patch string) {
	s.t.Helper()
	_, err := local.Dynamic().Resource(resource).Namespace(s.ns).Patch(s.t.Context(), name, types.MergePatchType, s.json(patch), metav1.PatchOptions{FieldManager: "kubectl"})
	s.must(err)
}

func (s *stage) listed(resource schema.GroupVersionResource) []unstructured.Unstructured {
	s.t.Helper()
	list, err := local.Dynamic().Resource(resource).Namespace(s.ns).List(s.t.Context(), metav1.ListOptions{})
	s.must(err)
	return list.Items
}

// now returns a HelmRelease as it is.
func (s *stage) now(name string) *helmv2.HelmRelease {
	s.t.Helper()
	return s.await(name)
}

// revision reads a Helm record from the cluster.
func (s *stage) revision(name string, version int) *record.Record {
	s.t.Helper()
	client, err := headwaycluster.New(local.Config(), "test")
	s.must(err)
	store := record.Store{Client: client, Namespace: s.ns, Name: name, Cache: record.NewCache(0)}
	s.must(store.Refresh(s.t.Context()))
	head := store.History.Find(version)
	if head == nil {
		s.t.Fatalf("%s has no revision %d", name, version)
	}
	rec, err := store.Load(s.t.Context(), *head)
	s.must(err)
	return rec
}

// helmCommand runs the helm command in the stage's namespace.
func (s *stage) helmCommand(args ...string) {
	s.t.Helper()
	path, err := programs.Helm(s.t.Context())
	s.must(err)
	command := exec.CommandContext(s.t.Context(), path, append(args, "--namespace", s.ns)...)
	command.Env = []string{"KUBECONFIG=" + local.KubeconfigPath(), "HOME=" + s.t.TempDir()}
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("helm %v: %v\n%s", args, err, output)
	}
}

// atRevision holds when the status's newest snapshot is that revision.
func atRevision(version int) rig.Check {
	return func(hr *helmv2.HelmRelease) bool {
		return hr.Status.History.Latest() != nil && hr.Status.History.Latest().Version == version
	}
}

func isTrue(condition, text string) rig.Check {
	return rig.Condition(condition, metav1.ConditionTrue, text)
}

func isFalse(condition, text string) rig.Check {
	return rig.Condition(condition, metav1.ConditionFalse, text)
}
