package node

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Kinds of source, spelled as in the kubelet's messages about keys.
const (
	secret    = "Secret"
	configMap = "ConfigMap"
)

// source names a Secret or a ConfigMap.
type source struct{ kind, namespace, name string }

func (s source) notFound() string {
	if s.kind == secret {
		return fmt.Sprintf("secret %q not found", s.name)
	}
	return fmt.Sprintf("configmap %q not found", s.name)
}

// need is a Pod's reference to a source, and to some of its keys.
type need struct {
	kind, name string
	optional   *bool
	items      []corev1.KeyToPath
}

// unmet returns the message for a missing source, or else the first missing key.
func (p *pass) unmet(n need) (missingSource, missingKey string) {
	if ptr.Deref(n.optional, false) {
		return "", ""
	}
	src := source{n.kind, p.pod.Namespace, n.name}
	keys, found := p.keys(src)
	if !found {
		return src.notFound(), ""
	}
	for _, item := range n.items {
		if !keys.Has(item.Key) {
			return "", item.Key
		}
	}
	return "", ""
}

// mount reports whether all of the Pod's volumes can be mounted.
func (p *pass) mount() bool {
	mounted := true
	for i := range p.pod.Spec.Volumes {
		volume := &p.pod.Spec.Volumes[i]
		if failure := p.mountFailure(volume); failure != "" {
			mounted = false
			p.emit("", corev1.EventTypeWarning, "FailedMount", fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, failure))
		}
	}
	return mounted
}

func (p *pass) mountFailure(volume *corev1.Volume) string {
	if !isUsed(p.pod, volume.Name) {
		return ""
	}
	for _, n := range volumeNeeds(volume) {
		switch missingSource, key := p.unmet(n); {
		case missingSource != "":
			return missingSource
		case key != "" && n.kind == secret:
			return "references non-existent secret key: " + key
		case key != "":
			return "configmap references non-existent config key: " + key
		}
	}
	return ""
}

// isUsed reports whether a container mounts the volume: a kubelet sets up no other.
func isUsed(pod *corev1.Pod, volume string) bool {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, mount := range containers[i].VolumeMounts {
				if mount.Name == volume {
					return true
				}
			}
		}
	}
	return false
}

// rootCA is in every Pod's token volume and every namespace. Taking it for
// granted saves a request for each Pod.
const rootCA = "kube-root-ca.crt"

func volumeNeeds(volume *corev1.Volume) []need {
	if v := volume.Secret; v != nil {
		return []need{{secret, v.SecretName, v.Optional, v.Items}}
	}
	if v := volume.ConfigMap; v != nil {
		return []need{{configMap, v.Name, v.Optional, v.Items}}
	}
	var needs []need
	for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if v := projection.Secret; v != nil {
			needs = append(needs, need{secret, v.Name, v.Optional, v.Items})
		}
		if v := projection.ConfigMap; v != nil && v.Name != rootCA {
			needs = append(needs, need{configMap, v.Name, v.Optional, v.Items})
		}
	}
	return needs
}

func envNeeds(c *corev1.Container) []need {
	var needs []need
	for _, from := range c.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			needs = append(needs, need{secret, ref.Name, ref.Optional, nil})
		}
		if ref := from.ConfigMapRef; ref != nil {
			needs = append(needs, need{configMap, ref.Name, ref.Optional, nil})
		}
	}
	for _, env := range c.Env {
		from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
		if ref := from.SecretKeyRef; ref != nil {
			needs = append(needs, need{secret, ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key}}})
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			needs = append(needs, need{configMap, ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key}}})
		}
	}
	return needs
}

// configure reports whether the container can be created.
func (c *container) configure(p *pass) bool {
	failure := c.configFailure(p)
	if failure != "" && c.wait("CreateContainerConfigError", failure) {
		c.warn(p, "Failed", "Error: "+failure)
	}
	return failure == ""
}

func (c *container) configFailure(p *pass) string {
	if c.scriptErr != nil {
		return c.scriptErr.Error()
	}
	for _, n := range envNeeds(c.spec) {
		switch missingSource, key := p.unmet(n); {
		case missingSource != "":
			return missingSource
		case key != "":
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", key, n.kind, p.pod.Namespace, n.name)
		}
	}
	if c.script.root {
		return fmt.Sprintf("container has runAsNonRoot and image will run as root (pod: %q, container: %s)", describe(p.pod), c.spec.Name)
	}
	return ""
}

// describe names a Pod as the kubelet's messages do.
func describe(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}
