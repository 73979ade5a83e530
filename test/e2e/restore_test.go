package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// abandon deletes a HelmRelease without an uninstall, as the loss of a cluster or a removed finalizer does.
func (s *stage) abandon(name string) {
	s.t.Helper()
	s.patch(name, `spec: {suspend: true}`)
	s.delete(name)
	s.awaitGone(name)
}

// backUp returns the records of a release as a backup holds them.
func (s *stage) backUp(name string) []corev1.Secret {
	s.t.Helper()
	list, err := local.Clientset().CoreV1().Secrets(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + name})
	s.must(err)
	for i, secret := range list.Items {
		list.Items[i].ObjectMeta = metav1.ObjectMeta{Name: secret.Name, Labels: secret.Labels, Annotations: secret.Annotations}
	}
	return list.Items
}

func (s *stage) restoreRecords(records []corev1.Secret) {
	s.t.Helper()
	secrets := local.Clientset().CoreV1().Secrets(s.ns)
	for i := range records {
		_ = secrets.Delete(s.t.Context(), records[i].Name, metav1.DeleteOptions{})
		_, err := secrets.Create(s.t.Context(), &records[i], metav1.CreateOptions{})
		s.must(err)
	}
}

func TestARestoreIntoAnotherNamespaceLeavesTheOriginalAlone(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	uid, copied := s.field(configMapsResource, "app", "{.metadata.uid}"), s.in(local.Namespace(t))
	copied.addRepository()
	copied.restoreRecords(s.backUp("app"))
	copied.installed("app")
	copied.request("app")
	copied.await("app", rig.Ready)
	copied.wantMessage("app", "hello")
	copied.wantHistory("app", "1:superseded 2:deployed")
	s.wantField(configMapsResource, "app", "{.metadata.uid}", uid)
}

func TestAHelmReleaseThatIsMadeAnewUninstallsNothingOfItsPredecessors(t *testing.T) {
	s := newStage(t)
	s.publish(s.ns, "1.0.0", map[string]string{"templates/a.yaml": "# Its own\n{apiVersion: v1, kind: ConfigMap, metadata: {name: forked}, data: {message: forked}}"})
	elsewhere := local.Namespace(t)
	s.installed("forked", "retargeted")
	for name, spec := range map[string]string{
		"forked":     `{chart: {spec: {chart: ` + s.ns + `}}}`,
		"retargeted": `{releaseName: retargeted, targetNamespace: ` + elsewhere + `, values: {image: ""}}`,
	} {
		uid := s.field(configMapsResource, name, "{.metadata.uid}")
		s.abandon(name)
		s.release(name, spec)
		s.await(name, rig.Ready)
		s.request(name)
		s.wantHistory(name, "1:superseded 2:deployed")
		s.wantField(configMapsResource, name, "{.metadata.uid}", uid)
	}
}

func TestWhatAPredecessorMadeOfAnotherChartOrNamespaceIsNotRolledBackTo(t *testing.T) {
	s := newStage(t)
	s.publish(s.ns, "1.0.0", map[string]string{"templates/a.yaml": "# It fails\n" + strings.NewReplacer(`\n`, "\n", "post-install", "post-upgrade").Replace(strings.Trim(failingPod, `"`))})
	s.installed("forked", "retargeted")
	for name, spec := range map[string]string{
		"forked":     `chart: {spec: {chart: ` + s.ns + `}}`,
		"retargeted": `releaseName: retargeted, targetNamespace: ` + local.Namespace(t) + `, values: ` + failingValues,
	} {
		s.abandon(name)
		s.release(name, `{upgrade: {remediation: {retries: 1}}, `+spec+`}`)
		s.await(name, stalled("MissingRollbackTarget"))
		s.wantHistory(name, "1:deployed 2:failed")
	}
}

func TestDeletingAHelmReleaseThatHasNotTakenItsReleaseOverSaysSo(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.abandon("app")
	s.release("app", `valuesFrom: [{kind: Secret, name: absent}]`)
	s.await("app", notReady("ValuesError"))
	s.delete("app")
	s.awaitGone("app")
	s.awaitEvent("UninstallSkipped")
	s.wantMessage("app", "hello")
}

func TestAHelmReleaseThatIsPutBackCallsOffItsPredecessorsUninstall(t *testing.T) {
	s := newOwnStage(t)
	spec := `values: {image: "", objects: {data: ` + configMap("data", "") + `}}`
	s.release("app", spec)
	s.await("app", rig.Ready)
	uid := s.field(configMapsResource, "data", "{.metadata.uid}")
	s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Class() == "delete configmaps" && r.Name == "data" {
			return proxy.Fault{Status: http.StatusForbidden}
		}
		return proxy.Fault{}
	})
	s.delete("app")
	s.await("app", paused)
	s.controller.Kill()
	s.patch("app", `metadata: {finalizers: null}`)
	s.proxy.SetHook(nil)
	s.release("app", spec)
	s.restartOnEmptyStorage()
	s.await("app", rig.Ready)
	s.wantMessage("app", "hello")
	s.wantField(configMapsResource, "data", "{.metadata.uid}", uid)
}

func TestAnOldForceIsNotServedAgainAfterARestore(t *testing.T) {
	s := newStage(t)
	s.installed("app")
	s.abandon("app")
	s.release("app", `{suspend: true, values: {image: ""}}`)
	s.patch("app", `{metadata: {annotations: {reconcile.fluxcd.io/requestedAt: old, reconcile.fluxcd.io/forceAt: old}}, spec: {suspend: false}}`)
	s.await("app", rig.Ready, func(hr *helmv2.HelmRelease) bool { return hr.Status.LastHandledForceAt == "old" })
	s.wantHistory("app", "1:deployed")
}

func TestARolloutThatIsRestoredGetsItsTimeAgain(t *testing.T) {
	s := newStage(t)
	const spec = `{timeout: 1h, install: {remediation: {remediateLastFailure: true}}, values: {image: "sim.test/hold:v1"}}`
	s.release("app", spec)
	s.await("app", atRevision(1))
	cluster.Eventually(t, func() error {
		if step := s.records("app").Latest().Checkpoint.Step; step != record.StepWait {
			return fmt.Errorf("the step is %s", step)
		}
		return nil
	})
	s.abandon("app")
	at, records := s.records("app").Latest().Checkpoint, s.backUp("app")
	at.Since = at.Since.Add(-24 * time.Hour)
	text, err := json.Marshal(at)
	s.must(err)
	records[0].Annotations[record.CheckpointAnnotation] = string(text)
	s.restoreRecords(records)
	s.release("app", spec)
	s.await("app", atRevision(1))
	s.request("app")
	local.Kubelet().Release(s.ns, "")
	s.awaitFirstRevision("app")
}

func TestAnApplicationTakesBackItsHelmReleaseAfterARestore(t *testing.T) {
	u, home, name := newStage(t).readyApplication()
	owner := home.field(rig.Releases, name, "{.metadata.ownerReferences[0].uid}")
	home.patch(name, `metadata: {ownerReferences: null}`)
	u.annotate("a", `{reconcile.fluxcd.io/requestedAt: restored}`)
	home.awaitField(rig.Releases, name, "{.metadata.ownerReferences[*].uid}", owner)
	u.see("a", says("Ready", ""))
	home.wantHistory(name, "1:deployed")
}
