package release

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/internal/rollout"
)

// The labels by which Flux traces an object to its HelmRelease.
const (
	OriginNameLabel      = "helm.toolkit.fluxcd.io/name"
	OriginNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

const (
	maxReleaseName = 53
	holderPrefix   = "HelmRelease/"
)

// NameOf returns the name of a HelmRelease's Helm release, shortened as Flux does it.
func NameOf(hr *helmv2.HelmRelease) string {
	name := hr.GetReleaseName()
	if len(name) <= maxReleaseName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", name[:40], sum[:6])
}

func holderOf(hr *helmv2.HelmRelease) string { return holderPrefix + hr.Namespace + "/" + hr.Name }

func originLabels(hr *helmv2.HelmRelease) map[string]string {
	return map[string]string{OriginNameLabel: hr.Name, OriginNamespaceLabel: hr.Namespace}
}

// TargetOf returns the Helm release that a spec names. The caller adds the client.
func TargetOf(hr *helmv2.HelmRelease) rollout.Target {
	return rollout.Target{Name: NameOf(hr), Namespace: hr.GetReleaseNamespace(), StorageNamespace: hr.GetStorageNamespace(), Holder: holderOf(hr)}
}

// madeTarget returns the Helm release that the status says was made for a HelmRelease, if any.
func madeTarget(hr *helmv2.HelmRelease) (rollout.Target, bool) {
	latest := hr.Status.History.Latest()
	if latest == nil || hr.Status.StorageNamespace == "" {
		return rollout.Target{}, false
	}
	return rollout.Target{Name: latest.Name, Namespace: latest.Namespace, StorageNamespace: hr.Status.StorageNamespace, Holder: holderOf(hr)}, true
}

// Inputs returns what a revision for the spec is made from, given its chart and the digest of its values.
func (o Policy) Inputs(hr *helmv2.HelmRelease, chart Chart, values string) plan.Inputs {
	inputs := plan.Inputs{ChartName: chart.Name, ChartVersion: chart.Version, Values: values, Identity: o.serviceAccount(hr)}
	if hr.Spec.KubeConfig != nil {
		inputs.Identity += "@" + kubeconfigName(hr)
	}
	if hr.Spec.PostRenderers != nil {
		inputs.PostRenderers = digestJSON(hr.Spec.PostRenderers)
	}
	if hr.Spec.CommonMetadata != nil {
		inputs.CommonMetadata = digestJSON(hr.Spec.CommonMetadata)
	}
	return inputs
}

// digestJSON is Flux's digest of a value: that of its JSON and a newline.
func digestJSON[T any](value T) string {
	digester := digest.SHA256.Digester()
	_ = json.NewEncoder(digester.Hash()).Encode(value) // The values were decoded from JSON.
	return digester.Digest().String()
}

func (o Policy) serviceAccount(hr *helmv2.HelmRelease) string {
	return cmp.Or(hr.Spec.ServiceAccountName, o.DefaultServiceAccount)
}

// Desired returns the render that a spec asks for.
func (o Policy) Desired(hr *helmv2.HelmRelease, op plan.Operation, chart render.Chart, values map[string]any) rollout.Desired {
	request := render.Request{
		Chart: chart, Values: values, EnableDNS: o.AllowDNSLookups, SkipSchemaValidation: hr.GetInstall().DisableSchemaValidation,
		OriginLabels: originLabels(hr), PostRenderers: hr.Spec.PostRenderers, CommonMetadata: hr.Spec.CommonMetadata, Strategy: hr.Spec.PostRenderStrategy,
	}
	if op == plan.OpUpgrade {
		request.SkipSchemaValidation = hr.GetUpgrade().DisableSchemaValidation
	}
	if o.Helm3Defaults {
		request.Strategy = cmp.Or(request.Strategy, helmv2.PostRenderStrategyNoHooks)
	}
	return rollout.Desired{Render: request, ReuseValues: hr.GetUpgrade().PreserveValues}
}

// RolloutOptions returns how a spec wants an operation carried out, apart from its health checks.
func (o Policy) RolloutOptions(hr *helmv2.HelmRelease, op plan.Operation) rollout.Options {
	var options rollout.Options
	switch op {
	case plan.OpInstall:
		options = o.installOptions(hr)
	case plan.OpUpgrade:
		spec := hr.GetUpgrade()
		options = rollout.Options{
			Wait: !spec.DisableWait, WaitForJobs: !spec.DisableWaitForJobs, NoHooks: spec.DisableHooks, NoValidation: spec.DisableOpenAPIValidation,
			TakeOwnership: !spec.DisableTakeOwnership, CRDs: spec.CRDs, ServerSide: serverSide(spec.ServerSideApply), Replace: spec.Force,
			CleanupOnFail: spec.CleanupOnFail,
		}
	case plan.OpRollback:
		spec := hr.GetRollback()
		options = rollout.Options{
			Wait: !spec.DisableWait, WaitForJobs: !spec.DisableWaitForJobs, NoHooks: spec.DisableHooks,
			ServerSide: serverSide(spec.ServerSideApply), Replace: spec.Force, CleanupOnFail: spec.CleanupOnFail,
		}
	case plan.OpUninstall, plan.OpUninstallRemediation:
		spec := hr.GetUninstall()
		options = rollout.Options{Wait: !spec.DisableWait, NoHooks: spec.DisableHooks, KeepHistory: spec.KeepHistory, Propagation: map[string]metav1.DeletionPropagation{
			"foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
		}[spec.GetDeletionPropagation()]}
	case plan.OpTest:
		options.TestFilters = hr.GetTest().GetFilters()
	}
	options.Timeout, options.MaxHistory, options.ForceConflicts = plan.Timeout(hr, op), hr.GetMaxHistory(), true
	options.LegacyWait = hr.GetWaitStrategy() == helmv2.WaitStrategyLegacy || hr.GetWaitStrategy() == "" && o.Helm3Defaults
	return options
}

func (o Policy) installOptions(hr *helmv2.HelmRelease) rollout.Options {
	spec := hr.GetInstall()
	return rollout.Options{
		Wait: !spec.DisableWait, WaitForJobs: !spec.DisableWaitForJobs, NoHooks: spec.DisableHooks, NoValidation: spec.DisableOpenAPIValidation,
		TakeOwnership: !spec.DisableTakeOwnership, CRDs: spec.CRDs, ServerSide: cmp.Or(spec.ServerSideApply, new(!o.Helm3Defaults)),
		CreateNamespace: spec.CreateNamespace && hr.Spec.TargetNamespace != "",
	}
}

func serverSide(mode helmv2.ServerSideApplyMode) *bool {
	if mode == helmv2.ServerSideApplyEnabled || mode == helmv2.ServerSideApplyDisabled {
		return new(mode == helmv2.ServerSideApplyEnabled)
	}
	return nil
}

// defaultStrategies names RetryOnFailure wherever the spec names no strategy. It edits hr.
func defaultStrategies(hr *helmv2.HelmRelease) {
	install, upgrade, name := hr.GetInstall(), hr.GetUpgrade(), string(helmv2.ActionStrategyRetryOnFailure)
	install.Strategy = cmp.Or(install.Strategy, &helmv2.InstallStrategy{Name: name})
	upgrade.Strategy = cmp.Or(upgrade.Strategy, &helmv2.UpgradeStrategy{Name: name})
	hr.Spec.Install, hr.Spec.Upgrade = &install, &upgrade
}
