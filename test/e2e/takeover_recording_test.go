package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/test/rig"
)

const recordingPath = "testdata/takeover.json.gz"

var rewriteTakeover = flag.Bool("rewrite-takeover", false, "rewrite "+recordingPath+" from the run with the Flux in HEADWAY_FLUX")

// recording is what Flux left in a namespace after releaseFleet, and the chart that it was given.
type recording struct {
	Namespace string
	Chart     []byte
	Objects   []*unstructured.Unstructured
}

func (s *stage) saveRecording(chart []byte) {
	saved := recording{Namespace: s.ns, Chart: chart}
	for _, resource := range []schema.GroupVersionResource{secretsResource, configMapsResource, deploymentsResource, helmChartsResource, rig.Releases} {
		for _, object := range s.listed(resource) {
			if object.GetName() != "kube-root-ca.crt" {
				saved.Objects = append(saved.Objects, &object)
			}
		}
	}
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	s.must(errors.Join(json.NewEncoder(zipped).Encode(saved), zipped.Close()))
	s.must(os.WriteFile(recordingPath, file.Bytes(), 0o600))
}

func loadRecording() (saved recording, err error) {
	file, err := os.ReadFile(recordingPath)
	if err != nil {
		return saved, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return saved, err
	}
	err = json.NewDecoder(unzipped).Decode(&saved)
	return saved, err
}

// restore creates an object again. One of Flux's kinds gets its generation and its status back too.
func (s *stage) restore(object *unstructured.Unstructured) {
	s.t.Helper()
	resource, _ := apimeta.UnsafeGuessKindToResource(object.GroupVersionKind())
	client, ctx := local.Dynamic().Resource(resource).Namespace(s.ns), s.t.Context()
	object.SetUID("")
	object.SetResourceVersion("")
	live, err := client.Create(ctx, object, metav1.CreateOptions{})
	s.must(err)
	if resource != rig.Releases && resource != helmChartsResource {
		return
	}
	for live.GetGeneration() < object.GetGeneration() {
		s.must(unstructured.SetNestedField(live.Object, fmt.Sprint(live.GetGeneration()+1, "h"), "spec", "interval"))
		// The HelmChart keeps its interval, as it must for its version to stay.
		s.must(unstructured.SetNestedField(live.Object, "1h", "spec", "chart", "spec", "interval"))
		live, err = client.Update(ctx, live, metav1.UpdateOptions{})
		s.must(err)
	}
	live.Object["status"] = object.Object["status"]
	_, err = client.UpdateStatus(ctx, live, metav1.UpdateOptions{})
	s.must(err)
}

func TestWhatFluxLeftInARecordedRunIsTakenOverWithNoNewRevision(t *testing.T) {
	t.Parallel()
	saved, err := loadRecording()
	if err == nil {
		// The namespace's name is part of each digest.
		_, err = local.Clientset().CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: saved.Namespace}}, metav1.CreateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	s := newFleetStage(t, saved.Namespace, saved.Chart)
	for _, object := range saved.Objects {
		s.restore(object)
	}
	s.awaitField(deploymentsResource, "drift", "{.status.readyReplicas}", "1")
	s.takeOver("builtin")

	s.patch("stalled", `spec: {values: {hooks: null}}`)
	s.await("stalled", rig.Ready)
}
