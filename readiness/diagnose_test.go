package readiness

import (
	"strings"
	"testing"
)

const (
	backOff   = `restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: `
	forbidden = `pods "web-new-x7k2p" is forbidden: `
	noSecret  = `MountVolume.SetUp failed for volume "v" : secret "db" not found`
	dbSecret  = `{apiVersion: v1, kind: Secret, metadata: {name: db}}`
)

func replicaFailure(message string) string {
	return `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: ` + quote(message) + `}]`
}

func refusedPods(message string) world {
	return of(workload("Deployment", "", replicaFailure(message)))
}

func TestPodsThatCannotBeCreatedNameTheRefusal(t *testing.T) {
	quota := forbidden + "exceeded quota: q, requested: pods=1, used: pods=7, limited: pods=7"
	account := forbidden + `error looking up service account ns/runner: serviceaccount "runner" not found`
	copied := strings.Replace(workload("Deployment", "", replicaFailure(quota)), `revision: "1"`, `revision: "2"`, 1)
	expect(t, []expectation{
		{"quota", refusedPods(quota), "Blocked QuotaExceeded", "exceeded quota: q, requested: pods=1, limited: pods=7"},
		{"quota not counted yet", refusedPods(forbidden + "status unknown for quota: q, resources: pods"), "Progressing QuotaExceeded", ""},
		{"limits", refusedPods(forbidden + "failed quota: q: must specify limits.cpu for: app"), "Blocked LimitsRequired", "limits.cpu"},
		{"pod security", refusedPods(forbidden + `violates PodSecurity "restricted:latest": runAsNonRoot != true`), "Blocked PodSecurityViolation", "runAsNonRoot"},
		{"account", refusedPods(account), "Blocked ServiceAccountMissing", "Deployment ns/web -> ServiceAccount ns/runner: it does not exist"},
		{"account since created", of(refusedPods(account).objects[0], `{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}`), "Progressing PodStarting", "exists now"},
		{"priority class", refusedPods(forbidden + "no PriorityClass with name high was found"), "Blocked PriorityClassMissing", "PriorityClass high"},
		{"runtime class", refusedPods(forbidden + `pod rejected: RuntimeClass "kata" not found`), "Blocked RuntimeClassMissing", "RuntimeClass kata"},
		{"policy", refusedPods(`admission webhook "p.example.com" denied the request: no`), "Blocked PolicyDenied", "p.example.com"},
		{"webhook", refusedPods(`Internal error occurred: failed calling webhook "w": Post "https://hook.sys.svc:443/": no endpoints available`), "Blocked WebhookUnavailable", "Service sys/hook"},
		{"unknown text", refusedPods(`Pod "web-new-x7k2p" is invalid: odd`), "Blocked PodCreateFailed", "odd"},
		{"an old ReplicaSet's failure", of(copied, replicaSet("old", "1", replicaFailure(quota)), replicaSet("new", "2", "")), "Progressing RollingOut", ""},
		{"the new ReplicaSet's failure", of(copied, replicaSet("new", "2", replicaFailure(quota))), "Blocked QuotaExceeded", ""},
		{"StatefulSet", of(workload("StatefulSet", "", ""), event("web", "1", "FailedCreate", "Create Pod web-0 in StatefulSet web failed error: "+quota)), "Blocked QuotaExceeded", "web: exceeded"},
		{"DaemonSet", of(workload("DaemonSet", "", "desiredNumberScheduled: 1"), event("web", "1", "FailedCreate", "Error creating: "+quota)), "Blocked QuotaExceeded", "web: exceeded"},
		{"a failure that is over", of(workload("StatefulSet", "", ""), event("web", "9", "FailedCreate", quota), event("web", "10", "SuccessfulCreate", "")), "Progressing RollingOut", ""},
	})
}

func TestUnscheduledPodsNameWhatKeepsThemOffTheNodes(t *testing.T) {
	stuck := func(reasons string, more ...string) world {
		return of(append([]string{deployment, unschedulablePod("", "0/3 nodes are available: "+reasons+". preemption: 0/3 nodes are available: 3 No victims.")}, more...)...)
	}
	leaving := strings.NewReplacer("x7k2p", "old", "creationTimestamp", "deletionTimestamp").Replace(runningPod("", ""))
	expect(t, []expectation{
		{"selector", stuck("3 node(s) didn't match Pod's node affinity/selector"), "Blocked NoMatchingNode", "it: didn't match Pod's node affinity/selector"},
		{"taint", stuck("3 node(s) had untolerated taint(s)"), "Blocked NoMatchingNode", ""},
		{"zone", stuck("3 node(s) didn't match PersistentVolume's node affinity"), "Blocked VolumeZoneConflict", ""},
		{"capacity", stuck("1 node(s) had untolerated taint(s), 2 Insufficient cpu"), "Blocked InsufficientCapacity", "it: Insufficient cpu, had untolerated taint(s)"},
		{"autoscaler", stuck("3 Insufficient cpu", event("pod-uid", "1", "TriggeredScaleUp", "")), "Progressing ScalingUp", ""},
		{"autoscaler gave up", stuck("3 Insufficient cpu", event("pod-uid", "1", "TriggeredScaleUp", ""), event("pod-uid", "2", "NotTriggerScaleUp", "")), "Blocked InsufficientCapacity", ""},
		{"own old Pod", stuck("3 node(s) didn't have free ports for the requested pod ports"), "Blocked PlacementConflict", ""},
		{"own old Pod leaving", stuck("3 node(s) didn't match pod anti-affinity rules", leaving), "Progressing PlacementConflict", ""},
		{"own old Pod does not leave", stuck("3 node(s) didn't match pod anti-affinity rules", aged(leaving)), "Blocked PlacementConflict", ""},
		{"unknown text", stuck("3 node(s) were moody"), "Blocked Unschedulable", "were moody"},
		{"gate", of(deployment, pod("schedulingGates: [{name: queue}]", "", "")), "Blocked SchedulingGated", "queue"},
		{"scheduler slow", of(deployment, pod("schedulerName: other", "", "")), "Progressing SchedulerAbsent", "other"},
		{"scheduler absent", of(deployment, aged(pod("schedulerName: other", "", ""))), "Blocked SchedulerAbsent", "other"},
	})
}

func pendingClaim(spec string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, uid: claim, creationTimestamp: NOW}, spec: {` + spec + `}, status: {phase: Pending}}`
}

func class(mode string) string {
	return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: csi.example.com, volumeBindingMode: ` + mode + `}`
}

func TestClaimsAreFollowedToTheirClass(t *testing.T) {
	const mount = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`
	user := unschedulablePod(mount, "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found")
	orphan := unschedulablePod(mount, `0/1 nodes are available: persistentvolumeclaim "data" not found. not found`)
	claim := pendingClaim("storageClassName: fast")
	selected := strings.Replace(claim, "uid: claim", "uid: claim, annotations: {volume.kubernetes.io/selected-node: a}", 1)
	expect(t, []expectation{
		{"claim missing", of(deployment, orphan), "Blocked ClaimMissing", "PersistentVolumeClaim ns/data"},
		{"claim missing, claims unreadable", of(deployment, orphan).without("PersistentVolumeClaim"), "Blocked ClaimMissing", ""},
		{"class missing", of(deployment, user, claim), "Blocked StorageClassMissing", "Deployment ns/web -> Pod ns/web-new-* -> PersistentVolumeClaim ns/data -> StorageClass fast: it does not exist"},
		{"class missing, classes unreadable", of(claim, event("claim", "1", "ProvisioningFailed", `storageclass.storage.k8s.io "fast" not found`)).without("StorageClass"), "Blocked StorageClassMissing", "fast"},
		{"class since created", of(claim, class("Immediate"), event("claim", "1", "ProvisioningFailed", `storageclass.storage.k8s.io "fast" not found`)), "Progressing ClaimPending", ""},
		{"no default class", of(pendingClaim("")), "Blocked StorageClassMissing", ""},
		{"provisioning", of(deployment, user, claim, class("Immediate")), "Progressing ClaimPending", ""},
		{"provisioner fails", of(claim, class("Immediate"), event("claim", "1", "ProvisioningFailed", "disk quota")), "Blocked ProvisioningFailed", "disk quota"},
		{"provisioner silent", of(aged(claim), class("Immediate")), "Blocked ProvisioningFailed", "csi.example.com"},
		{"a long import", of(aged(claim), class("Immediate"), event("claim", "1", "Provisioning", "")), "Progressing ClaimPending", ""},
		{"lazy and unused", of(claim, class("WaitForFirstConsumer")), "Done", "first uses it"},
		{"lazy, classes unreadable", of(claim, event("claim", "1", "WaitForFirstConsumer", "")).without("StorageClass"), "Done", "first uses it"},
		{"lazy and wanted", of(selected, class("WaitForFirstConsumer")), "Progressing ClaimPending", ""},
	})
}

func TestPodsThatDoNotStartNameWhatTheyLack(t *testing.T) {
	creating := func(more ...string) world {
		return of(append([]string{deployment, waitingPod("ContainerCreating", "")}, more...)...)
	}
	waits := func(reason, message string) world { return of(deployment, waitingPod(reason, message)) }
	unmounted, secret := event("pod-uid", "1", "FailedMount", noSecret), secretKind.named("ns", "db")
	held := event("pod-uid", "1", "FailedAttachVolume", `Multi-Attach error for volume "pv"`)
	expect(t, []expectation{
		{"nothing wrong", creating(), "Progressing PodStarting", ""},
		{"Secret volume", creating(unmounted), "Blocked SecretMissing", "Pod ns/web-new-* -> Secret ns/db"},
		{"Secret volume, Events unreadable", creating().without("Event"), "Blocked SecretMissing", ""},
		{"a volume that nothing mounts", creating(dbSecret).without("Event"), "Progressing PodStarting", ""},
		{"Secret volume, Secrets unreadable", creating(unmounted).without("Secret"), "Blocked SecretMissing", ""},
		{"Pods unreadable", creating(unmounted).without("Pod"), "Progressing RollingOut", ""},
		{"Secret since created", creating(unmounted, dbSecret), "Progressing PodStarting", "exists now"},
		{"Secret of a later hook", creating(unmounted).with(Options{Later: []Ref{secret}}), "Blocked HookDeadlock", "Secret ns/db"},
		{"Secret of this release", creating(unmounted).with(Options{Release: []Ref{secret}}), "Progressing SecretMissing", ""},
		{"Secret of this release's Certificate", creating(unmounted).with(Options{Release: []Ref{{Kind: "Certificate", Namespace: "ns", Name: "db"}}}), "Progressing SecretMissing", ""},
		{"a hook needs the release's Secret", of(workload("Job", "", "active: 1"), waitingPod("ContainerCreating", ""), unmounted).toward(Complete).with(Options{Release: []Ref{secret}}), "Blocked HookDeadlock", "after this hook"},
		{"volume key", creating(event("pod-uid", "1", "FailedMount", "references non-existent secret key: tls.crt")), "Blocked KeyMissing", "tls.crt"},
		{"kubelet cache", creating(event("pod-uid", "1", "FailedMount", "failed to sync secret cache: timed out")), "Progressing PodStarting", ""},
		{"other mount failure", creating(event("pod-uid", "1", "FailedMount", "mount failed for pod-uid")), "Blocked VolumeMountFailed", "mount failed for *"},
		{"volume moving", creating(held), "Progressing VolumeAttachFailed", "Multi-Attach"},
		{"volume held", of(deployment, aged(waitingPod("ContainerCreating", "")), held), "Blocked VolumeAttachFailed", ""},
		{"volume held, another attached", creating(held, event("pod-uid", "2", "SuccessfulAttachVolume", `AttachVolume.Attach succeeded for volume "other" `)), "Progressing VolumeAttachFailed", "Multi-Attach"},
		{"volume moved", creating(held, event("pod-uid", "2", "SuccessfulAttachVolume", `AttachVolume.Attach succeeded for volume "pv" `)), "Progressing PodStarting", ""},
		{"sandbox", creating(event("pod-uid", "1", "FailedCreatePodSandBox", "sandbox "+strings.Repeat("ab", 32)+": no IP")), "Blocked NodeTrouble", "sandbox *: no IP"},
		{"pulling after a late Secret", creating(unmounted, event("pod-uid", "2", "Pulling", `Pulling image "web:2"`)), "Progressing ImagePulling", "web:2"},
		{"invalid image", waits("InvalidImageName", ""), "Terminal ImageNameInvalid", "web:2"},
		{"invalid image from a webhook", of(deployment, strings.Replace(waitingPod("InvalidImageName", ""), "web:2", "/mirror", 1)), "Blocked ImageNameInvalid", ""},
		{"absent tag", waits("ErrImagePull", "rpc error: code = NotFound desc = web:2: not found"), "Blocked ImageNotFound", `image "web:2": not found`},
		{"absent tag, backing off", waits("ImagePullBackOff", `Back-off pulling image "web:2": ErrImagePull: manifest unknown`), "Blocked ImageNotFound", `image "web:2": not found`},
		{"absent tag, older kubelet", of(deployment, waitingPod("ImagePullBackOff", `Back-off pulling image "web:2"`), event("pod-uid", "1", "Failed", `Failed to pull image "web:2": not found`)), "Blocked ImageNotFound", ""},
		{"never pull", waits("ErrImageNeverPull", ""), "Blocked ImageNotFound", ""},
		{"unauthorised", waits("ErrImagePull", "401 Unauthorized"), "Blocked ImagePullDenied", ""},
		{"pull Secret", of(deployment, strings.Replace(waitingPod("ErrImagePull", "401 Unauthorized"), placed, placed+"imagePullSecrets: [{}, {name: key}],", 1)), "Blocked SecretMissing", "Secret ns/key"},
		{"throttled", waits("ErrImagePull", "429 Too Many Requests"), "Blocked RegistryUnavailable", ""},
		{"registry down", waits("ErrImagePull", "dial tcp: lookup r: no such host"), "Blocked RegistryUnavailable", ""},
		{"unknown pull error", waits("ErrImagePull", "odd"), "Blocked ImagePullFailed", "odd"},
		{"env ConfigMap", waits("CreateContainerConfigError", `configmap "settings" not found`), "Blocked ConfigMapMissing", "ConfigMap ns/settings"},
		{"env key", waits("CreateContainerConfigError", "couldn't find key password in Secret ns/db"), "Blocked KeyMissing", `Secret ns/db: it has no key "password"`},
		{"root", waits("CreateContainerConfigError", `container has runAsNonRoot and image will run as root (pod: "web-new-x7k2p_ns(pod-uid)", container: app)`), "Blocked RunAsRoot", ""},
		{"unknown config error", waits("CreateContainerConfigError", "odd"), "Blocked ContainerConfigInvalid", "odd"},
		{"no executable", waits("RunContainerError", `exec: "hunter2": executable file not found in $PATH`), "Blocked ContainerCannotStart", "executable file not found"},
		{"unknown reason", waits("Sulking", "odd"), "Blocked ContainerCannotStart", "Sulking: odd"},
		{"init waits for a later hook", of(deployment, pod(placed, "", "phase: Pending, initContainerStatuses: [{name: wait, state: {running: {}}}]")).with(Options{Later: []Ref{jobKind.named("ns", "migrate")}}), "Progressing InitRunning", "Job ns/migrate"},
	})
}

func TestRunningPodsAreBlockedOnlyByFaultsThatRepeatOrLast(t *testing.T) {
	runs := func(container, status string, more ...string) world {
		return of(append([]string{deployment, runningPod(container, status)}, more...)...)
	}
	const probed = "readinessProbe: {periodSeconds: 10, failureThreshold: 3}"
	const crashes = `container "app" keeps exiting with code 1`
	evicted := pod(placed, "", "phase: Failed, reason: Evicted")
	twin := strings.Replace(evicted, "x7k2p", "other", 1)
	expect(t, []expectation{
		{"backing off", runs("", backOff+"{exitCode: 1, message: hunter2}}"), "Blocked CrashLoop", crashes},
		{"between crashes", runs("", "restartCount: 3, state: {running: {startedAt: NOW}}, lastState: {terminated: {exitCode: 1}}"), "Blocked CrashLoop", crashes},
		{"just crashed again", runs("", "restartCount: 3, state: {terminated: {exitCode: 1}}"), "Blocked CrashLoop", crashes},
		{"crashed long ago", runs("", "restartCount: 3, state: {running: {startedAt: OLD}}, lastState: {terminated: {exitCode: 1}}"), "Progressing PodStarting", ""},
		{"killed once", runs("", "state: {terminated: {exitCode: 137, reason: OOMKilled}}"), "Progressing PodStarting", "out of memory"},
		{"killed again", runs("", backOff+"{exitCode: 137, reason: OOMKilled}}"), "Blocked OutOfMemory", ""},
		{"start error", runs("", backOff+"{exitCode: 128, reason: StartError, message: 'hunter2: exec format error'}}"), "Blocked ContainerCannotStart", "exec format error"},
		{"liveness kill", runs("livenessProbe: {}", backOff+"{exitCode: 137}}", event("pod-uid", "1", "Killing", "Container app failed liveness probe, will be restarted")), "Blocked ProbeFailing", "liveness"},
		{"within the probe's budget", runs(probed, "state: {running: {startedAt: NOW}}"), "Progressing PodStarting", "readiness probe"},
		{"past the probe's budget", runs(probed, "state: {running: {startedAt: OLD}}"), "Blocked ProbeFailing", "readiness probe"},
		{"gate", of(deployment, pod(placed+"readinessGates: [{conditionType: lb}]", "", "phase: Running")), "Progressing ReadinessGatePending", "lb"},
		{"gate for long", of(deployment, aged(pod(placed+"readinessGates: [{conditionType: lb}]", "", "phase: Running"))), "Blocked ReadinessGatePending", ""},
		{"node lost", of(deployment, pod(placed, "", `phase: Running, conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]`)), "Blocked NodeTrouble", ""},
		{"evicted once", of(deployment, evicted), "Progressing RollingOut", ""},
		{"evicted twice", of(deployment, evicted, twin), "Blocked PodEvicted", "Evicted"},
		{"evicted long ago", of(deployment, aged(evicted), aged(twin)), "Progressing RollingOut", ""},
	})
}

func TestOnlyPodsOfTheCurrentRevisionAreJudged(t *testing.T) {
	broken := waitingPod("InvalidImageName", "")
	old := strings.NewReplacer("hash: new", "hash: old", "name: web-new,", "name: web-old,", `generation: "1"`, `generation: "0"`, "web:2", "web:1").Replace(broken)
	sets := []string{replicaSet("old", "1", ""), replicaSet("new", "2", "")}
	expect(t, []expectation{
		{"old ReplicaSet", of(upgraded, old, sets[0], sets[1]), "Progressing RollingOut", ""},
		{"old ReplicaSet, same image", of(upgraded, strings.ReplaceAll(old, "web:1", "web:2"), sets[0], sets[1]), "Progressing RollingOut", ""},
		{"new ReplicaSet", of(upgraded, broken, sets[0], sets[1]), "Terminal ImageNameInvalid", ""},
		{"old image, ReplicaSets unreadable", of(upgraded, old).without("ReplicaSet"), "Progressing RollingOut", ""},
		{"another Deployment's Pod", of(deployment, strings.Replace(broken, "name: web-new,", "name: web-canary-new,", 1)), "Progressing RollingOut", ""},
		{"being deleted", of(deployment, strings.Replace(broken, "creationTimestamp", "deletionTimestamp", 1)), "Progressing RollingOut", ""},
		{"generation not observed", of(strings.Replace(deployment, "generation: 1,", "generation: 2,", 1), broken), "Progressing RollingOut", ""},
		{"old DaemonSet Pod", of(workload("DaemonSet", "", "desiredNumberScheduled: 1, currentNumberScheduled: 1"), old), "Progressing RollingOut", ""},
		{"old StatefulSet Pod", of(workload("StatefulSet", "", "replicas: 1, updateRevision: new"), strings.ReplaceAll(old, "x7k2p", "0")), "Blocked StalePod", "until it is deleted"},
		{"old Pod of a parallel StatefulSet", of(workload("StatefulSet", "podManagementPolicy: Parallel", "replicas: 1, updateRevision: new"), strings.ReplaceAll(old, "x7k2p", "0")), "Progressing RollingOut", ""},
	})
}

func TestAPodThatDoesNotGoIsNamedIfItsSuccessorWaitsForThat(t *testing.T) {
	leaving := strings.NewReplacer("x7k2p", "0", "creationTimestamp", "deletionTimestamp").Replace(runningPod("", ""))
	held := strings.Replace(aged(leaving), "uid: pod-uid", "uid: pod-uid, finalizers: [example.com/hold]", 1)
	set := workload("StatefulSet", "", "replicas: 1")
	expect(t, []expectation{
		{"within its time", of(set, leaving), "Progressing RollingOut", ""},
		{"on a dead node", of(set, aged(leaving)), "Blocked NodeTrouble", `its node "a" does not stop it`},
		{"held", of(set, held), "Blocked DeletionStuck", "example.com/hold"},
		{"DaemonSet", of(workload("DaemonSet", "", "desiredNumberScheduled: 1"), aged(leaving)), "Blocked NodeTrouble", ""},
		{"Recreate", of(workload("Deployment", "strategy: {type: Recreate}", ""), aged(leaving)), "Blocked NodeTrouble", ""},
		{"a rolling update does not wait", of(deployment, aged(leaving)), "Progressing RollingOut", ""},
	})
}
