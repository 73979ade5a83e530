package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/test/rig"
)

// placeholder stands for the release's name in the rendered fleet chart.
const placeholder = "placeholder"

// floorWriter makes only the writes that any controller must make for the
// fleet chart, with bodies prepared beforehand, and waits on one watch. Its
// time is the control plane's own.
type floorWriter struct {
	client      kubernetes.Interface
	deployments appslisters.DeploymentLister
	writers     *semaphore.Weighted
	limit       time.Duration
	objects     map[int64][]write // By revision.
	record      string
}

// write is a patch of that type, or with none a create.
type write struct {
	patch      types.PatchType
	path, body string
}

func newFloorWriter(t *trial) (*floorWriter, error) {
	client, err := kubernetes.NewForConfig(t.proxy.Config())
	if err != nil {
		return nil, err
	}
	archive, err := rig.Pack(os.DirFS(t.fleetChartDir()))
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	f := &floorWriter{
		client: client, deployments: factory.Apps().V1().Deployments().Lister(),
		writers: semaphore.NewWeighted(submitters), limit: t.opts.limit, objects: map[int64][]write{},
		record: base64.StdEncoding.EncodeToString(archive), // A real record holds the chart, and more.
	}
	factory.Start(t.ctx.Done())
	for _, revision := range []int64{1, 2} {
		manifests, err := t.helm("template", placeholder, t.fleetChartDir(), "--no-hooks", fmt.Sprint("--set=image.tag=v", revision))
		if err != nil {
			return nil, err
		}
		if f.objects[revision], err = writesOf(manifests); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func writesOf(manifests []byte) ([]write, error) {
	var writes []write
	for document := range bytes.SplitSeq(manifests, []byte("\n---\n")) {
		var object struct{ APIVersion, Kind string }
		body, err := yaml.YAMLToJSON(document)
		if err == nil {
			err = yaml.Unmarshal(body, &object)
		}
		if err != nil {
			return nil, err
		}
		root := "/apis/"
		if object.APIVersion == "v1" {
			root = "/api/"
		}
		writes = append(writes, write{types.ApplyPatchType, root + object.APIVersion + "/namespaces/%s/" + strings.ToLower(object.Kind) + "s/%s", string(body)})
	}
	return writes, nil
}

func (f *floorWriter) rollOut(ctx context.Context, r *release) error {
	revision, workload := r.Generation, r.Name+"-"+fleetChart
	releasePath := fmt.Sprintf("/apis/helm.toolkit.fluxcd.io/v2/namespaces/%s/helmreleases/%s", r.Namespace, r.Name)
	records := "/api/v1/namespaces/" + r.Namespace + "/secrets"
	record := func(revision int64) string { return fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, revision) }
	mark := func(revision int64, status string) write {
		return write{types.MergePatchType, records + "/" + record(revision), fmt.Sprintf(`{"metadata":{"labels":{"status":%q}}}`, status)}
	}

	var before, after []write
	if revision == 1 {
		before = append(chartWrites(r), write{types.MergePatchType, releasePath, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`})
	} else {
		after = []write{mark(revision-1, "superseded")}
	}
	before = append(before, write{"", records, fmt.Sprintf(`{"metadata":{"name":%q},"stringData":{"release":%q}}`, record(revision), f.record)})
	for _, object := range f.objects[revision] {
		before = append(before, write{object.patch, fmt.Sprintf(object.path, r.Namespace, workload), strings.ReplaceAll(object.body, placeholder, r.Name)})
	}
	after = append(after, mark(revision, "deployed"), markReady(releasePath, revision))

	if err := f.apply(ctx, before); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, f.limit, true, func(context.Context) (bool, error) {
		d, err := f.deployments.Deployments(r.Namespace).Get(workload)
		return err == nil && d.Status.ObservedGeneration >= revision && d.Status.Replicas == 1 && d.Status.UpdatedReplicas == 1 && d.Status.AvailableReplicas == 1, nil
	})
	if err != nil {
		return err
	}
	return f.apply(ctx, after)
}

func chartWrites(r *release) []write {
	charts, name := "/apis/source.toolkit.fluxcd.io/v1/namespaces/"+sourceNamespace+"/helmcharts", r.GetHelmChartName()
	return []write{
		{"", charts, fmt.Sprintf(`{"apiVersion":"source.toolkit.fluxcd.io/v1","kind":"HelmChart","metadata":{"name":%q},`+
			`"spec":{"chart":%q,"interval":"1h","sourceRef":{"kind":"HelmRepository","name":%q}}}`, name, fleetChart, sourceName)},
		markReady(charts+"/"+name, 1),
	}
}

func markReady(path string, generation int64) write {
	return write{types.MergePatchType, path + "/status", fmt.Sprintf(`{"status":{"observedGeneration":%[1]d,"conditions":[{"type":"Ready","status":"True",`+
		`"reason":"Succeeded","message":"","observedGeneration":%[1]d,"lastTransitionTime":%[2]q}]}}`, generation, time.Now().Format(time.RFC3339))}
}

func (f *floorWriter) apply(ctx context.Context, writes []write) error {
	if err := f.writers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.writers.Release(1)
	for _, w := range writes {
		request := f.client.CoreV1().RESTClient().Patch(w.patch)
		if w.patch == "" {
			request = f.client.CoreV1().RESTClient().Post().SetHeader("Content-Type", "application/json")
		}
		if err := request.AbsPath(w.path).Param("fieldManager", floor).Body([]byte(w.body)).Do(ctx).Error(); err != nil {
			return fmt.Errorf("%s: %w", w.path, err)
		}
	}
	return nil
}
