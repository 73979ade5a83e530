// Package node simulates the kubelet. It runs no container, but writes the
// statuses, reasons, messages and Events that a real kubelet on containerd does.
//
// A container with an ordinary image is Ready at once; in a Job, in a Pod whose
// restartPolicy is not Always, or as an init container, it exits 0 at once.
// These need no script, and recover as soon as their cause is gone:
//
//   - a mounted Secret, ConfigMap or key is missing: ContainerCreating, event FailedMount
//   - an env source or key is missing: CreateContainerConfigError
//   - the image reference is malformed: InvalidImageName
//   - a readiness gate is not True: ReadinessGatesNotReady
//
// # Scripts
//
// Any other behaviour is a script: words, given as the path of an image in the
// registry sim.test (with any tag), or in an annotation on the Pod.
//
//	image: sim.test/crash-3:v1
//	image: sim.test/run-2s/exit-1
//	sim.headwaycd.io/script: run-2s exit-1      # every container but init containers
//	sim.headwaycd.io/script.migrate: hold       # the container "migrate"
//
// The words are:
//
//	ok          nothing special
//	absent      not found: ErrImagePull, then ImagePullBackOff, until Kubelet.Push
//	throttled   the same, with 429 Too Many Requests
//	private     the same, unauthorised, until one of the Pod's imagePullSecrets exists
//	pull-5s     the pull takes that long
//	root        CreateContainerConfigError: the image will run as root
//	start-5s    runs for that long before it is Ready
//	unready     fails its readiness probe until Kubelet.Release
//	hold        until Kubelet.Release, does not exit; under restartPolicy Always, is not Ready
//	run-5s      a run that ends lasts that long
//	serve       does not exit, like a proxy beside a Job's main container
//	exit-3      exits with that code
//	crash       exits 1, or with the code that exit gives
//	oom         is OOMKilled
//	noexec      StartError: executable file not found
//	unhealthy   is killed for failing its liveness probe
//	crash-2     fails that many times, then is healthy; oom, noexec and unhealthy take a count too
//	stop-5s     takes that long to stop when deleted, within the grace period
//
// Failures are counted over all Pods of all Jobs of one name, so a hook with
// crash-1 and backoffLimit 0 fails once and succeeds when it is created again.
// An unknown word gives a CreateContainerConfigError that names it.
//
// # Differences from a real node
//
// Restarts back off from 1 s, not 10 s. Nothing else backs off. Normal events
// are written for scripted containers only, and a lasting fault's event is not
// repeated. Probes in the spec, activeDeadlineSeconds of a Pod and edits to a
// running Pod are ignored. There are no logs.
//
// # Volumes
//
// The default StorageClass "standard" binds at once, and "first-consumer" when
// a Pod uses the claim. A class that a test creates with [Provisioner] works too.
//
// # Webhooks
//
// Pod IPs lead nowhere. To serve a chart's webhook or APIService, start a server
// on loopback and put its port in the Pod's sim.headwaycd.io/forward-port annotation.
package node
