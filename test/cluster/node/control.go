package node

import (
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Push makes an absent or throttled image, spelled as in the Pod, pullable in
// the whole cluster. Tests that share a cluster push tags of their own.
func (k *Kubelet) Push(image string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pushed.Insert(image)
	k.wake(metav1.NamespaceAll)
}

// Release lets held and unready containers go on, now and from now on. The
// name is that of a Pod or of its workload (the Pod's name is name + "-..."),
// or "" for every Pod in the namespace.
func (k *Kubelet) Release(namespace, name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released.Insert(cache.NewObjectName(namespace, name))
	k.wake(namespace)
}

// Hold undoes a Release with the same arguments.
func (k *Kubelet) Hold(namespace, name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released.Delete(cache.NewObjectName(namespace, name))
	k.wake(namespace)
}

// Starts returns how many times a container has started in all Pods, or all
// Jobs, that ever had this name. Restarts and init containers count.
func (k *Kubelet) Starts(namespace, name string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	total := 0
	for _, n := range k.starts[cache.NewObjectName(namespace, name)] {
		total += n
	}
	return total
}

// Backend returns the loopback address that stands in for a Pod's IP, if the Pod names one.
func (k *Kubelet) Backend(podIP string) (address string, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	port, ok := k.forwards[podIP]
	return net.JoinHostPort("127.0.0.1", port), ok
}

func (k *Kubelet) wake(namespace string) {
	for name := range k.sandboxes {
		if namespace == metav1.NamespaceAll || namespace == name.Namespace {
			k.queue.Add(name)
		}
	}
}

func (k *Kubelet) isPushed(image string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pushed.Has(image)
}

func (k *Kubelet) isReleased(pod *corev1.Pod) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name := pod.Name; ; name = name[:max(0, strings.LastIndex(name, "-"))] {
		if k.released.Has(cache.NewObjectName(pod.Namespace, name)) {
			return true
		}
		if name == "" {
			return false
		}
	}
}

// countStart returns the container's earlier starts: in its Job, if it has one, else in its Pod.
func (k *Kubelet) countStart(pod *corev1.Pod, container string) (earlier int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	names := []string{pod.Name}
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" {
		names = append(names, owner.Name)
	}
	for _, name := range names {
		key := cache.NewObjectName(pod.Namespace, name)
		if k.starts[key] == nil {
			k.starts[key] = map[string]int{}
		}
		earlier = k.starts[key][container]
		k.starts[key][container]++
	}
	return earlier
}
