package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

func TestAnObjectThatCouldNotBeMadeHoldsUpNothingLater(t *testing.T) {
	s := newStage(t)
	s.grant("deployer", s.ns, everything)
	const role = `"# Beyond its rights\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: '{{ .Release.Namespace }}'}}"`
	for _, name := range []string{"reverted", "deleted"} {
		s.release(name, `{serviceAccountName: deployer, `+slowRetries+`, values: {image: ""}}`)
		s.await(name, rig.Ready)
		s.patch(name, `spec: {values: {objects: {role: `+role+`}}}`)
		s.await(name, paused, blocked("Forbidden"))
	}
	s.patch("reverted", `spec: {values: {objects: null}}`)
	s.await("reverted", rig.Ready)
	s.delete("deleted")
	s.awaitGone("deleted")
	s.wantMessage("deleted", "")
}

func TestANameThatNoObjectCanHaveIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	s := newStage(t)
	s.storeRecord(1, "failed", "# A ConfigMap\n{apiVersion: v1, kind: ConfigMap, metadata: {name: feature/x}}")
	s.release("app", `values: {image: "", objects: {a: `+configMap("feature/x", "")+`}}`)
	s.await("app", stalled("ManifestInvalid"), stalled("feature/x"))
	s.wantHistory("app", "1:failed")
	s.patch("app", `spec: {values: {objects: null}}`)
	s.await("app", rig.Ready)
}

func TestACRDThatIsDroppedTakesItsResourcesAlong(t *testing.T) {
	s := newOwnStage(t)
	group := s.ns + ".test"
	s.release("app", fmt.Sprintf(`{%s, values: {image: "", objects: {crd: %q, widget: %q}}}`, slowRetries,
		"# A CRD\n"+widgetCRD(group), "# A Widget\n{apiVersion: "+group+"/v1, kind: Widget, metadata: {name: w}}"))
	s.await("app", rig.Ready)
	// The reply to the CRD's deletion waits until the controller has had time to hear that it has gone.
	s.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
		if r.Class() == "delete customresourcedefinitions" {
			return proxy.Fault{Delay: 2 * time.Second}
		}
		return proxy.Fault{}
	})
	s.patch("app", `spec: {values: {objects: null}}`)
	s.await("app", rig.Ready, atRevision(2))
}

func TestOnTheClientSideAnEditThatIsTakenBackDuringItsWaitIsUndone(t *testing.T) {
	s := newStage(t)
	group := s.ns + ".test"
	s.apply(widgetCRD(group))
	widget := func(spec string) string {
		return fmt.Sprintf(`objects: {widget: "# A Widget\n{apiVersion: %s/v1, kind: Widget, metadata: {name: w}, spec: %s}"}`, group, spec)
	}
	widgets := schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}
	first := `{timeout: 1h, install: {serverSideApply: false}, values: {` + widget("{size: 1}") + `}}`
	s.release("app", first)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {values: {image: "sim.test/hold:v1", pod: {hostname: other}, `+widget("{size: 2, colour: red}")+`}}`)
	s.awaitField(widgets, "w", "{.spec}", `{"colour":"red","size":2}`)
	s.patch("app", `spec: {values: {image: null, pod: null, `+widget("{size: 1}")+`}}`)
	s.await("app", rig.Ready, atRevision(3))
	s.wantField(widgets, "w", "{.spec}", `{"size":1}`)
	s.wantField(deploymentsResource, "app", "{.spec.template.spec.hostname}", "")
}

func TestOfAnObjectThatAChartHasTwiceTheLastIsApplied(t *testing.T) {
	sh := newStage(t).shell()
	var copies []string
	for i := range 16 {
		copies = append(copies, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: twice}, data: {message: copy-%d}}", i))
	}
	values := sh.file("values.yaml", fmt.Sprintf("image: ''\nobjects: {all: %q}", "# Copies\n"+strings.Join(copies, "\n---\n# Another\n")))
	sh.run("upgrade --install app testdata/app -f", values).want(0)
	sh.wantMessage("twice", "copy-15")
	sh.wantField(configMapsResource, "twice", "{.metadata.managedFields[*].manager}", "helm")
}
