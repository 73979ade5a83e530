package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

const (
	sourceNamespace = "default"
	sourceName      = "charts"

	// fleetChart is what `helm create` writes, with fleetTemplates.
	fleetChart = "app"
	// bulkChart has only as many ConfigMaps, plain and as hooks, as its values ask for.
	bulkChart = "bulk"
)

const fleetTemplates = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "app.fullname" . }}
data:
  version: {{ .Values.image.tag | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "app.fullname" . }}
stringData:
  token: {{ printf "token-%v" .Values.image.tag | quote }}
{{- if .Values.hookSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "app.fullname" . }}-hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
{{- end }}
{{- with .Values.storageClass }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec: {storageClassName: {{ . }}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
`

const bulkTemplates = `{{- range until (int .Values.objects) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ . }}
data:
  version: {{ $.Values.version | quote }}
{{- end }}
{{- range until (int .Values.hooks) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-hook-{{ . }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
{{- end }}
`

func (t *trial) fleetChartDir() string { return filepath.Join(t.dir, fleetChart) }

func (t *trial) helm(args ...string) ([]byte, error) {
	helm, err := programs.Helm(t.ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(t.ctx, helm, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.dir}, os.Stderr
	return cmd.Output()
}

func (t *trial) publishCharts() error {
	dir := t.fleetChartDir()
	if _, err := t.helm("create", dir); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "templates", "config.yaml"), []byte(fleetTemplates), 0o600); err != nil {
		return err
	}
	if err := t.repo.Add(os.DirFS(dir)); err != nil {
		return err
	}
	return t.repo.Add(rig.NewChart(bulkChart, "1.0.0", map[string]string{"values.yaml": "{objects: 0, hooks: 0, version: 1}", "templates/all.yaml": bulkTemplates}))
}

// addSource creates the HelmRepository that releases name, and waits until it is Ready.
func (t *trial) addSource() {
	t.create(sourceNamespace, t.repo.Manifest(sourceName))
	if t.floor == nil {
		t.awaitObject(sourcev1.GroupVersion.WithResource("helmrepositories"), sourceNamespace, sourceName)
	}
}

// awaitObject waits until any object's Ready condition is True.
func (t *trial) awaitObject(resource schema.GroupVersionResource, namespace, name string) {
	t.poll(20*time.Millisecond, func() string {
		object, err := t.cluster.Dynamic().Resource(resource).Namespace(namespace).Get(t.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err.Error()
		}
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, entry := range conditions {
			if c, ok := entry.(map[string]any); ok && c["type"] == "Ready" && c["status"] == "True" {
				return ""
			}
		}
		return fmt.Sprintf("%s %s is not Ready\n%v", resource.Resource, name, conditions)
	})
}
