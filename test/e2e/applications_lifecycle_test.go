package e2e

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// readyApplication orders the Application "a", and returns its tenant, a stage for its namespace and its release's name.
func (s *stage) readyApplication() (u *tenant, home *stage, release string) {
	s.t.Helper()
	u = s.offerFromCatalogue("anything", "")
	u.order("a", `{}`)
	u.see("a", says("Ready", ""))
	return u, u.in(u.home), u.releaseName("a")
}

func TestATenantAsksForAnotherAttemptAndNoHookRunsAgain(t *testing.T) {
	u := newStage(t).offer("app", "timeout: 1h, "+slowRetries)
	home, name := u.in(u.home), u.releaseName("shop")
	u.order("shop", `{image: "", hooks: {migrate: {events: pre-install}}, objects: {check: `+failingPod+`}}`)
	again := func(token string, attempts int, check appCheck) *v1alpha1.Application {
		u.annotate("shop", `{reconcile.fluxcd.io/requestedAt: `+token+`}`)
		home.awaitStarts("check", attempts)
		return u.see("shop", check, func(app *v1alpha1.Application) bool { return app.Status.LastHandledReconcileAt == token })
	}
	u.see("shop", func(app *v1alpha1.Application) bool { return app.Status.NextRetryTime != nil })
	again("in-a-pause", 2, func(app *v1alpha1.Application) bool { return app.Status.Failures == 2 })

	u.annotate("shop", `{headwaycd.io/retry: never}`)
	u.see("shop", says("Stalled", "RetriesExceeded"))
	if status := again("in-a-stall", 3, says("Stalled", "RetriesExceeded")).Status; status.NextRetryTime != nil {
		t.Errorf("got %+v", status)
	}
	home.wantStarts("check", 3)
	home.wantStarts(name+"-migrate", 1)
	home.wantHistory(name, "1:failed")
}

func TestASuspendedApplicationWaitsEvenWhenItIsDeletedInTheForeground(t *testing.T) {
	u, home, name := newStage(t).readyApplication()
	home.patch(name, `spec: {suspend: true}`)
	// The garbage collector does this, but learns of a new kind only after half a minute.
	home.delete(name)
	u.must(u.apps.Delete(t.Context(), "a", metav1.DeleteOptions{}))
	u.see("a", says("Blocked", "uninstalled once it is resumed"))
	home.patch(name, `spec: {suspend: false}`)
	u.awaitNotFound(func() (any, error) { return u.apps.Get(t.Context(), "a", metav1.GetOptions{}) })
	home.wantHistory(name, "")
}

func TestAnOrphanedReleaseIsNotDeletedFromAStaleCache(t *testing.T) {
	u, home, name := newOwnStage(t).readyApplication()
	// The release is orphaned, as the garbage collector would, after the controller has decided to delete it.
	u.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Verb == "delete" && r.Resource == "helmreleases" {
			_, _ = local.Dynamic().Resource(rig.Releases).Namespace(u.home).
				Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`), metav1.PatchOptions{})
		}
		return proxy.Fault{}
	})
	u.cancel("a")
	if hr := home.await(name, rig.Ready); hr.DeletionTimestamp != nil {
		t.Error("the orphan is being deleted")
	}
	u.order("a", `{}`)
	u.see("a", says("Blocked", "belongs to something else"))
}

func TestDiffAllowsTheSourceThatADefinitionOffers(t *testing.T) {
	u := newStage(t).offerFromCatalogue("anything", "")
	u.order("first", `{}`)
	u.see("first", says("Ready", "")) // So the definition has been accepted.
	file := u.file("a.yaml", `{apiVersion: apps.headwaycd.io/v1alpha1, kind: `+u.kind+`, metadata: {name: a, namespace: `+u.home+`}, spec: {}}`)
	u.shell().run("diff --own-identity --no-cross-namespace-refs -f", file).want(1, "install with chart anything")
}
