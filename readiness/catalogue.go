package readiness

import "slices"

// Entry documents a code.
type Entry struct {
	Code Code `json:"code"`
	// Stage is the part of a rollout in which the cause arises.
	Stage string `json:"stage"`
	// Summary says what is wrong, in one sentence.
	Summary string `json:"summary"`
	// NextStep says what to do about it.
	NextStep string `json:"nextStep"`
}

// Catalogue returns every code, in the order in which a rollout meets them.
func Catalogue() []Entry {
	return slices.Clone(catalogue)
}

// Lookup returns the entry of a code.
func Lookup(code Code) (Entry, bool) {
	i := slices.IndexFunc(catalogue, func(e Entry) bool { return e.Code == code })
	if i < 0 {
		return Entry{}, false
	}
	return catalogue[i], true
}

const (
	stageRender   = "Rendering"
	stageHold     = "Before applying"
	stageApply    = "Applying and deleting"
	stageSchedule = "Creating and scheduling Pods"
	stageStorage  = "Storage"
	stageStart    = "Starting containers"
	stageRun      = "Running"
	stageJob      = "Jobs and hooks"
	stageOther    = "Other objects"
)

var catalogue = []Entry{
	{CodeChartInvalid, stageRender, "The chart cannot be loaded.", "Fix the file that the message names, and publish a new chart."},
	{CodeRenderFailed, stageRender, "A template or post-renderer failed.", "Fix the template or the values at the place that the message names."},
	{CodeValuesInvalid, stageRender, "The values do not meet the chart's schema, or cannot be read.", "Correct the values that the message names."},
	{CodeKubeVersionMismatch, stageRender, "The chart does not accept this version of Kubernetes.", "Choose another chart version, or upgrade the cluster."},
	{CodeRenderLimitExceeded, stageRender, "Rendering needed more time or memory than is allowed.", "Look for runaway recursion or a huge loop in the templates."},
	{CodeRecordTooLarge, stageRender, "The release record does not fit in a Secret.", "Make the chart smaller, for example with .helmignore."},
	{CodeUnsupported, stageRender, "The release asks for something that Headway does not do.", "Change the setting that the message names."},

	{CodeSourceNotReady, stageHold, "The chart's source has no artifact.", "Read the source's Ready condition."},
	{CodeDependencyNotReady, stageHold, "A release that this one depends on is not ready.", "Fix the release at the end of the chain."},
	{CodeDependencyCycle, stageHold, "Releases depend on each other.", "Remove one dependsOn entry of the cycle."},
	{CodeValuesMissing, stageHold, "An object or key in valuesFrom does not exist.", "Create it, or mark the reference optional."},
	{CodeReleaseLocked, stageHold, "Another client has an operation pending on the release.", "Let it finish; an abandoned lock expires by itself."},
	{CodeRemovedAPI, stageHold, "The stored manifest uses an API that the cluster no longer serves.", "Repair the release record, for example with helm mapkubeapis."},
	{CodeClusterUnreachable, stageHold, "The API server cannot be reached, or does not accept the credentials.", "Check the network and the kubeconfig."},

	{CodeManifestInvalid, stageApply, "The API server rejects an object as invalid.", "Correct the field that the message names."},
	{CodeImmutableField, stageApply, "A field that cannot be updated has changed.", "Restore the old value, or delete the live object so that it is created anew."},
	{CodeAddressTaken, stageApply, "A Service asks for a node port or IP address that it cannot have.", "Choose another one, or free it."},
	{CodeKindNotServed, stageApply, "The cluster does not serve this kind.", "Install its CustomResourceDefinition, or use an apiVersion that is served."},
	{CodeOwnedByAnother, stageApply, "An object or field belongs to another release or manager.", "Delete the object, or hand it over to this release."},
	{CodeForbidden, stageApply, "The release's identity lacks a permission.", "Grant the verb and resource that the message names."},
	{CodeWebhookUnavailable, stageApply, "An admission or conversion webhook does not answer.", "Make its Service ready, and check its CA bundle."},
	{CodeAPIUnavailable, stageApply, "An aggregated API does not answer.", "Make the Service behind its APIService ready."},
	{CodePolicyDenied, stageApply, "An admission webhook or policy refuses the object.", "Change the object or the policy."},
	{CodePodSecurityViolation, stageApply, "Pod Security admission refuses the Pod.", "Set the securityContext that the message asks for, or relabel the namespace."},
	{CodeQuotaExceeded, stageApply, "A ResourceQuota has no room.", "Raise the quota, or request less."},
	{CodeLimitsRequired, stageApply, "A ResourceQuota or LimitRange demands other requests or limits.", "Set them in the values, or change the LimitRange."},
	{CodeNamespaceMissing, stageApply, "The namespace does not exist.", "Create it, or let the release create it."},
	{CodeNamespaceTerminating, stageApply, "The namespace is being deleted.", "Let the deletion finish, then create it again."},
	{CodeApplyRejected, stageApply, "The API server refuses the request for another reason.", "Read the server's message."},
	{CodeDeleting, stageApply, "The object is being deleted.", "Wait."},
	{CodeDeletionStuck, stageApply, "A finalizer holds up a deletion.", "Make the finalizer's controller run, or remove what it waits for."},

	{CodeServiceAccountMissing, stageSchedule, "The Pod's ServiceAccount does not exist.", "Create it, or correct its name."},
	{CodePriorityClassMissing, stageSchedule, "The Pod's PriorityClass does not exist.", "Create it, or correct its name."},
	{CodeRuntimeClassMissing, stageSchedule, "The Pod's RuntimeClass does not exist.", "Create it, or correct its name."},
	{CodePodCreateFailed, stageSchedule, "The workload's controller cannot create a Pod for another reason.", "Read the controller's message."},
	{CodeNoMatchingNode, stageSchedule, "A selector, affinity or taint excludes every node.", "Add such a node, or change the selector or tolerations."},
	{CodeVolumeZoneConflict, stageSchedule, "The Pod's volume is in a zone with no usable node.", "Add a node in the volume's zone."},
	{CodeInsufficientCapacity, stageSchedule, "No node has room for the Pod.", "Add capacity, or request less."},
	{CodePlacementConflict, stageSchedule, "Another Pod, often the one being replaced, holds the host port or repels this Pod.", "Add a node, or allow the rollout one unavailable Pod."},
	{CodeUnschedulable, stageSchedule, "The scheduler cannot place the Pod for another reason.", "Read the scheduler's message."},
	{CodeScalingUp, stageSchedule, "A node is being added or cleared for the Pod.", "Wait."},
	{CodeSchedulingGated, stageSchedule, "A scheduling gate holds the Pod.", "Ask the gate's owner, often a queue, to admit it."},
	{CodeSchedulerAbsent, stageSchedule, "No scheduler has looked at the Pod.", "Run the scheduler that it names, or correct schedulerName."},

	{CodeClaimMissing, stageStorage, "The Pod's PersistentVolumeClaim does not exist.", "Create it, or correct its name."},
	{CodeStorageClassMissing, stageStorage, "The claim's StorageClass does not exist, or it has none and there is no default.", "Create the class or a matching volume."},
	{CodeClaimPending, stageStorage, "A volume is being provisioned or bound.", "Wait."},
	{CodeProvisioningFailed, stageStorage, "The claim's provisioner fails or is silent, or its volume is lost.", "Check the provisioner and its log."},
	{CodeVolumeAttachFailed, stageStorage, "A volume cannot be attached, often because another node holds it.", "Stop the Pod that holds it; use the Recreate strategy with ReadWriteOnce volumes."},
	{CodeVolumeMountFailed, stageStorage, "A volume cannot be mounted for another reason.", "Read the kubelet's message."},

	{CodeSecretMissing, stageStart, "A Secret that the Pod needs does not exist.", "Create it, or correct its name."},
	{CodeConfigMapMissing, stageStart, "A ConfigMap that the Pod needs does not exist.", "Create it, or correct its name."},
	{CodeKeyMissing, stageStart, "A Secret or ConfigMap lacks a key that the Pod needs.", "Add the key."},
	{CodeImageNameInvalid, stageStart, "The image reference cannot be parsed.", "Correct the image in the values."},
	{CodeImageNotFound, stageStart, "The image or tag does not exist.", "Push it, or correct the reference."},
	{CodeImagePullDenied, stageStart, "The registry refuses the pull.", "Check imagePullSecrets and the repository's name."},
	{CodeRegistryUnavailable, stageStart, "The registry is down or throttles the pull.", "Check the registry and the nodes' route to it."},
	{CodeImagePullFailed, stageStart, "The image cannot be pulled for another reason.", "Read the kubelet's message."},
	{CodeImagePulling, stageStart, "The image is being pulled.", "Wait."},
	{CodeRunAsRoot, stageStart, "The container would run as root, against runAsNonRoot.", "Set a numeric runAsUser other than 0, or use another image."},
	{CodeContainerConfigInvalid, stageStart, "The kubelet cannot configure the container for another reason.", "Read the kubelet's message."},
	{CodeContainerCannotStart, stageStart, "The runtime cannot start the container's command.", "Check the command and the image's architecture."},
	{CodeNodeTrouble, stageStart, "The Pod's node, network or sandbox is not working.", "Check the node and its network plugin."},
	{CodePodStarting, stageStart, "The Pod is starting.", "Wait."},
	{CodeInitRunning, stageStart, "An init container has not finished.", "Wait, or read its log."},

	{CodeCrashLoop, stageRun, "A container keeps exiting.", "Read the log of its previous run."},
	{CodeOutOfMemory, stageRun, "A container keeps being killed for lack of memory.", "Raise its memory limit."},
	{CodePodEvicted, stageRun, "Nodes keep evicting or refusing the Pods.", "Check the nodes' pressure and the Pod's requests."},
	{CodeProbeFailing, stageRun, "A probe still fails after the time that it allows.", "Read the container's log, and check the probe."},
	{CodeReadinessGatePending, stageRun, "A readiness gate's condition is not true.", "Check the controller that sets it, often a load balancer's."},
	{CodeRollingOut, stageRun, "The workload's controller is replacing or adding Pods.", "Wait."},
	{CodeProgressDeadlineExceeded, stageRun, "The Deployment has made no progress, and no deeper cause is visible.", "Look at its Pods and events."},
	{CodeStalePod, stageRun, "A StatefulSet waits for a broken Pod of an earlier revision.", "Delete that Pod."},

	{CodeJobRunning, stageJob, "A Job has not finished.", "Wait."},
	{CodeJobFailed, stageJob, "A Job has failed.", "Read its Pod's log; delete or change the Job to run it again."},
	{CodeJobSuspended, stageJob, "A Job is suspended.", "Resume it, or ask its queue to admit it."},
	{CodeSidecarRunning, stageJob, "One container has finished while another keeps the Pod alive.", "Make the other a native sidecar, or have it exit."},
	{CodeHookRunning, stageJob, "A hook has not finished.", "Wait."},
	{CodeHookFailed, stageJob, "A hook has failed.", "Read its Pod's log."},
	{CodeHookOutcomeUnknown, stageJob, "A hook was deleted before its outcome was seen.", "Check whether its work was done; raise its ttlSecondsAfterFinished."},
	{CodeHookDeadlock, stageJob, "A Pod needs an object that the release creates only after this wait.", "Make that object part of an earlier phase, or disable the wait."},

	{CodeObjectMissing, stageOther, "The object does not exist.", "Create it, or apply the release again."},
	{CodeNoEndpoints, stageOther, "A Service has no ready endpoint.", "Make its Pods ready."},
	{CodeLoadBalancerPending, stageOther, "A Service of type LoadBalancer has no address.", "Check the load balancer provider, or use another Service type."},
	{CodeReconciling, stageOther, "The object's controller is working on it.", "Wait."},
	{CodeNotReconciled, stageOther, "The object's controller has not taken up the change.", "Check that the controller runs."},
	{CodeNotReady, stageOther, "The object's controller has long reported that it is not ready.", "Read its conditions."},
	{CodeResourceStalled, stageOther, "The object's controller has given up on this generation.", "Read its Stalled condition."},
	{CodeCRDNamesConflict, stageOther, "A CustomResourceDefinition's names are not accepted.", "Remove the definition that holds them."},
	{CodeStatusUnreadable, stageOther, "The object's status does not follow the conventions.", "Write a health check expression for its kind."},
	{CodeHealthCheckFailed, stageOther, "The failed expression of a health check is true.", "Read the object's status."},
	{CodeHealthCheckError, stageOther, "A health check expression cannot be evaluated.", "Guard optional fields with has(), and keep the expression small."},
}
