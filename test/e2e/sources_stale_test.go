package e2e

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/repository"
	"github.com/headwaycd/headway/test/rig"
)

func TestNewValuesWaitForTheirChartThoughItsStallIsLifted(t *testing.T) {
	s := newStage(t)
	web := repository.NewHTTP(t, versionChart("1.0.0"))
	s.source("HelmRepository", "own", "url: %q, interval: 1h", web.URL)
	s.release("app", `chart: {spec: {version: 1.0.0, sourceRef: {name: own}}}`)
	s.await("app", rig.Ready)
	s.patch("app", `spec: {chart: {spec: {version: 2.0.0}}, values: {note: -new}}`)
	s.await("app", notReady("no version"))

	// The version is listed now, and its archive is still missing.
	web.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/app-2.0.0.tgz" && repository.Status(http.StatusNotFound)(w, r)
	})
	web.Add(t, versionChart("2.0.0"))
	s.patchSource("helmrepositories", "own", `metadata: {annotations: {reconcile.fluxcd.io/requestedAt: listed}}`)
	s.await("app", rig.Condition("SourceReady", metav1.ConditionFalse, "404"))
	s.request("app")
	s.wantHistory("app", "1:deployed")

	web.SetFault(nil)
	s.awaitMessage("app", "2.0.0-new")
}
