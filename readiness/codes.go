package readiness

// Code identifies a kind of cause. Codes are stable, and valid as the reason of a condition.
type Code string

// Rendering. [Lookup] describes each code.
const (
	CodeChartInvalid        Code = "ChartInvalid"
	CodeRenderFailed        Code = "RenderFailed"
	CodeValuesInvalid       Code = "ValuesInvalid"
	CodeKubeVersionMismatch Code = "KubeVersionMismatch"
	CodeRenderLimitExceeded Code = "RenderLimitExceeded"
	CodeRecordTooLarge      Code = "RecordTooLarge"
	CodeUnsupported         Code = "Unsupported"
)

// Before applying. [Lookup] describes each code.
const (
	CodeSourceNotReady     Code = "SourceNotReady"
	CodeDependencyNotReady Code = "DependencyNotReady"
	CodeDependencyCycle    Code = "DependencyCycle"
	CodeValuesMissing      Code = "ValuesMissing"
	CodeReleaseLocked      Code = "ReleaseLocked"
	CodeRemovedAPI         Code = "RemovedAPI"
	CodeClusterUnreachable Code = "ClusterUnreachable"
)

// Applying and deleting. [Lookup] describes each code.
const (
	CodeManifestInvalid      Code = "ManifestInvalid"
	CodeImmutableField       Code = "ImmutableField"
	CodeAddressTaken         Code = "AddressTaken"
	CodeKindNotServed        Code = "KindNotServed"
	CodeOwnedByAnother       Code = "OwnedByAnother"
	CodeForbidden            Code = "Forbidden"
	CodeWebhookUnavailable   Code = "WebhookUnavailable"
	CodeAPIUnavailable       Code = "APIUnavailable"
	CodePolicyDenied         Code = "PolicyDenied"
	CodePodSecurityViolation Code = "PodSecurityViolation"
	CodeQuotaExceeded        Code = "QuotaExceeded"
	CodeLimitsRequired       Code = "LimitsRequired"
	CodeNamespaceMissing     Code = "NamespaceMissing"
	CodeNamespaceTerminating Code = "NamespaceTerminating"
	CodeApplyRejected        Code = "ApplyRejected"
	CodeDeleting             Code = "Deleting"
	CodeDeletionStuck        Code = "DeletionStuck"
)

// Creating and scheduling Pods. [Lookup] describes each code.
const (
	CodeServiceAccountMissing Code = "ServiceAccountMissing"
	CodePriorityClassMissing  Code = "PriorityClassMissing"
	CodeRuntimeClassMissing   Code = "RuntimeClassMissing"
	CodePodCreateFailed       Code = "PodCreateFailed"
	CodeNoMatchingNode        Code = "NoMatchingNode"
	CodeVolumeZoneConflict    Code = "VolumeZoneConflict"
	CodeInsufficientCapacity  Code = "InsufficientCapacity"
	CodePlacementConflict     Code = "PlacementConflict"
	CodeUnschedulable         Code = "Unschedulable"
	CodeScalingUp             Code = "ScalingUp"
	CodeSchedulingGated       Code = "SchedulingGated"
	CodeSchedulerAbsent       Code = "SchedulerAbsent"
)

// Storage. [Lookup] describes each code.
const (
	CodeClaimMissing        Code = "ClaimMissing"
	CodeStorageClassMissing Code = "StorageClassMissing"
	CodeClaimPending        Code = "ClaimPending"
	CodeProvisioningFailed  Code = "ProvisioningFailed"
	CodeVolumeAttachFailed  Code = "VolumeAttachFailed"
	CodeVolumeMountFailed   Code = "VolumeMountFailed"
)

// Starting containers. [Lookup] describes each code.
const (
	CodeSecretMissing          Code = "SecretMissing"
	CodeConfigMapMissing       Code = "ConfigMapMissing"
	CodeKeyMissing             Code = "KeyMissing"
	CodeImageNameInvalid       Code = "ImageNameInvalid"
	CodeImageNotFound          Code = "ImageNotFound"
	CodeImagePullDenied        Code = "ImagePullDenied"
	CodeRegistryUnavailable    Code = "RegistryUnavailable"
	CodeImagePullFailed        Code = "ImagePullFailed"
	CodeImagePulling           Code = "ImagePulling"
	CodeRunAsRoot              Code = "RunAsRoot"
	CodeContainerConfigInvalid Code = "ContainerConfigInvalid"
	CodeContainerCannotStart   Code = "ContainerCannotStart"
	CodeNodeTrouble            Code = "NodeTrouble"
	CodePodStarting            Code = "PodStarting"
	CodeInitRunning            Code = "InitRunning"
)

// Running. [Lookup] describes each code.
const (
	CodeCrashLoop                Code = "CrashLoop"
	CodeOutOfMemory              Code = "OutOfMemory"
	CodePodEvicted               Code = "PodEvicted"
	CodeProbeFailing             Code = "ProbeFailing"
	CodeReadinessGatePending     Code = "ReadinessGatePending"
	CodeRollingOut               Code = "RollingOut"
	CodeProgressDeadlineExceeded Code = "ProgressDeadlineExceeded"
	CodeStalePod                 Code = "StalePod"
)

// Jobs and hooks. [Lookup] describes each code.
const (
	CodeJobRunning         Code = "JobRunning"
	CodeJobFailed          Code = "JobFailed"
	CodeJobSuspended       Code = "JobSuspended"
	CodeSidecarRunning     Code = "SidecarRunning"
	CodeHookRunning        Code = "HookRunning"
	CodeHookFailed         Code = "HookFailed"
	CodeHookOutcomeUnknown Code = "HookOutcomeUnknown"
	CodeHookDeadlock       Code = "HookDeadlock"
)

// Other objects. [Lookup] describes each code.
const (
	CodeObjectMissing       Code = "ObjectMissing"
	CodeNoEndpoints         Code = "NoEndpoints"
	CodeLoadBalancerPending Code = "LoadBalancerPending"
	CodeReconciling         Code = "Reconciling"
	CodeNotReconciled       Code = "NotReconciled"
	CodeNotReady            Code = "NotReady"
	CodeResourceStalled     Code = "ResourceStalled"
	CodeCRDNamesConflict    Code = "CRDNamesConflict"
	CodeStatusUnreadable    Code = "StatusUnreadable"
	CodeHealthCheckFailed   Code = "HealthCheckFailed"
	CodeHealthCheckError    Code = "HealthCheckError"
)
