package readiness

import (
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// noon is the time of every pure judgement. Fixtures write it as NOW, and an hour earlier as OLD.
var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// world is the input of a pure judgement. Its first object is the target.
type world struct {
	objects []string
	goal    Goal
	opts    Options
	// denied lists the kinds that may not be read.
	denied string
}

type fixture struct {
	*object
	about string
}

func parse(t *testing.T, text string, opts *Options) fixture {
	t.Helper()
	text = strings.NewReplacer("NOW", "'2026-01-01T11:59:55Z'", "OLD", "'2026-01-01T11:00:00Z'").Replace(text)
	data, err := yaml.YAMLToJSON([]byte(text))
	var head struct{ APIVersion, Kind, About string }
	if err := errors.Join(err, unmarshalLoosely(data, &head)); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	gvk := schema.FromAPIVersionAndKind(head.APIVersion, head.Kind)
	kind := Ref{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Namespace: "ns"}
	if kind.of(storageClassKind, priorityClassKind, crdKind, namespaceKind) {
		kind.Namespace = ""
	}
	o, err := decode(kind, data, opts)
	if err != nil {
		t.Fatal(err)
	}
	return fixture{o, head.About}
}

func (w world) scene(t *testing.T) *scene {
	t.Helper()
	var all []fixture
	for _, text := range w.objects {
		all = append(all, parse(t, text, &w.opts))
	}
	target := &subject{Target: Target{Ref: all[0].ref, Goal: w.goal}}
	target.observe(all[0].object)
	target.changed = noon.Add(-5 * time.Second)
	look := func(q query) sight {
		if w.denied != "" && strings.Contains(w.denied, q.Kind) {
			return sight{err: errors.New("forbidden")}
		}
		selector, err := labels.Parse(q.labels)
		if err != nil {
			t.Fatal(err)
		}
		seen := sight{known: true, items: map[string]*object{}}
		for _, f := range all {
			if f.ref.of(q.Ref) && (q.Name == "" || q.Name == f.Name) && selector.Matches(labels.Set(f.Labels)) && strings.TrimPrefix(q.fields, "involvedObject.uid=") == f.about {
				seen.items[f.Name] = f.object
			}
		}
		return seen
	}
	claims := &claimUse{targets: map[Ref]*tracked{}}
	return &scene{subject: target, opts: &w.opts, look: look, claims: claims, now: noon, began: target.changed}
}

// expectation is "Verdict Code", and a piece of the message or the note.
type expectation struct {
	name string
	world
	want, text string
}

func expect(t *testing.T, cases []expectation) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result := c.scene(t).judge()
			got, text := "Done", result.note
			if cause := result.cause; cause != nil {
				got, text = string(cause.Verdict)+" "+string(cause.Code), cause.Error()
				if _, documented := Lookup(cause.Code); !documented {
					t.Errorf("code %q is not in the catalogue", cause.Code)
				}
			}
			if got != c.want || !strings.Contains(text, c.text) || strings.Contains(text, "x7k2p") || strings.Contains(text, "hunter2") {
				t.Errorf("got %s: %s\nwant %s: ...%s..., without a generated name or a secret", got, text, c.want, c.text)
			}
		})
	}
}

func of(objects ...string) world { return world{objects: objects} }

func (w world) with(opts Options) world { w.opts = opts; return w }

func (w world) without(kinds string) world { w.denied = kinds; return w }

func (w world) toward(goal Goal) world { w.goal = goal; return w }

const template = `selector: {matchLabels: {app: web}}, template: {spec: {containers: [{name: app, image: "web:2"}]}}`

func workload(kind, spec, status string) string {
	group := "apps"
	if kind == "Job" {
		group = "batch"
	}
	return `{apiVersion: ` + group + `/v1, kind: ` + kind + `, metadata: {name: web, uid: web, generation: 1, creationTimestamp: NOW,
annotations: {deployment.kubernetes.io/revision: "1", deprecated.daemonset.template.generation: "1"}},
spec: {` + template + `, ` + spec + `}, status: {observedGeneration: 1, ` + status + `}}`
}

var (
	deployment = workload("Deployment", "", "replicas: 1, updatedReplicas: 1")
	upgraded   = strings.Replace(deployment, `revision: "1"`, `revision: "2"`, 1)
)

func replicaSet(hash, revision, status string) string {
	return `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-` + hash + `, labels: {app: web},
annotations: {deployment.kubernetes.io/revision: "` + revision + `"}, ownerReferences: [{uid: web, controller: true}]}, status: {` + status + `}}`
}

// pod belongs to the workloads above. The container's fields are added to its name and image.
func pod(spec, container, status string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: web-new-x7k2p, generateName: web-new-, uid: pod-uid, creationTimestamp: NOW,
labels: {app: web, pod-template-hash: new, controller-revision-hash: new, pod-template-generation: "1"},
ownerReferences: [{kind: ReplicaSet, name: web-new, uid: web, controller: true}]},
spec: {containers: [{name: app, image: "web:2", ` + container + `}], ` + spec + `}, status: {` + status + `}}`
}

const placed = "nodeName: a, restartPolicy: Always,"

func waitingPod(reason, message string) string {
	return pod(placed+`volumes: [{name: v, secret: {secretName: db}}, {name: idle, secret: {secretName: unused}}]`, "volumeMounts: [{name: v}]",
		`phase: Pending, containerStatuses: [{name: app, state: {waiting: {reason: `+reason+`, message: `+quote(message)+`}}}]`)
}

func runningPod(container, status string) string {
	return pod(placed, container, `phase: Running, containerStatuses: [{name: app, `+status+`}]`)
}

func unschedulablePod(spec, message string) string {
	return pod(spec, "", `phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: `+quote(message)+`}]`)
}

func event(about, version, reason, message string) string {
	return `{apiVersion: v1, kind: Event, about: ` + about + `, metadata: {name: e` + version + `, resourceVersion: "` + version + `"}, reason: ` + reason + `, message: ` + quote(message) + `}`
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func aged(text string) string { return strings.ReplaceAll(text, "NOW", "OLD") }
