package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/test/rig"
)

func TestAForgedStatusDoesNotOpenANeighboursRecord(t *testing.T) {
	s := newOwnStage(t, lockdown...)
	s.grant("deployer", s.ns, everything)
	next := s.in(local.Namespace(t))
	next.addRepository()
	next.grant("deployer", next.ns, everything)
	next.release("app", `values: {image: "", password: `+privateText+`}`)
	status := next.await("app", rig.Ready).Status
	next.patch("app", `spec: {suspend: true}`)

	s.release("app", fmt.Sprintf(`{suspend: true, releaseName: app, targetNamespace: %[1]s, storageNamespace: %[1]s, upgrade: {preserveValues: true},
		values: {objects: {a: '{{ fail .Values.password }}'}}}`, next.ns))
	history, err := json.Marshal(status.History)
	s.must(err)
	forged := fmt.Appendf(nil, `{"status":{"storageNamespace":%q,"history":%s}}`, next.ns, history)
	_, err = local.Dynamic().Resource(rig.Releases).Namespace(s.ns).Patch(t.Context(), "app", types.MergePatchType, forged, metav1.PatchOptions{}, "status")
	s.must(err)
	s.patch("app", `spec: {suspend: false}`)
	s.await("app", blocked("Forbidden"))
	s.wantNothingShown(privateText)
}

func TestAPreservedValueOfAnEarlierSecretStaysHiddenAfterARestart(t *testing.T) {
	s := newOwnStage(t)
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {values.yaml: ` + base64.StdEncoding.EncodeToString([]byte("password: "+privateText)) + `}}`)
	s.release("app", `{valuesFrom: [{kind: Secret, name: db}], upgrade: {preserveValues: true}, values: {image: ""}}`)
	s.await("app", rig.Ready)
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {values.yaml: e30=}}`)
	s.restart()
	s.patch("app", `spec: {values: {objects: {a: '{{ fail .Values.password }}'}}}`)
	s.await("app", blocked("[redacted]"))
	s.wantNothingShown(privateText)
}
