package cli

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/runtime/leaderelection"
	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/plan"
)

const defaultConcurrent = 16

// controllerFlags are helm-controller's flags, and the few that Headway adds.
type controllerFlags struct {
	kubeconfig *clientcmd.ClientConfigLoadingRules
	overrides  clientcmd.ConfigOverrides

	metricsAddr, healthAddr, eventsAddr string
	sourcesMode                         string
	allNamespaces                       bool
	shard, configs                      string
	jitterPercent                       uint8
	shutdownTimeout                     time.Duration
	gates                               map[string]bool

	log      logger.Options
	election leaderelection.Options
	releases release.Options
	sources  source.Options
}

func (f *controllerFlags) bind(fs *pflag.FlagSet) {
	f.kubeconfig = clientcmd.NewDefaultClientConfigLoadingRules()
	fs.StringVar(&f.kubeconfig.ExplicitPath, "kubeconfig", "", "Path of a kubeconfig (default: as kubectl, or else the Pod's own account).")
	fs.StringVar(&f.overrides.CurrentContext, "context", "", "Context of the kubeconfig to use.")
	fs.StringVar(&f.overrides.Context.Namespace, "leader-election-namespace", "", "Namespace of the lease (default: the Pod's, or the context's).")
	fs.StringVar(&f.metricsAddr, "metrics-addr", ":8080", "Address of the metrics and profiling endpoints, or 0 for none.")
	fs.StringVar(&f.healthAddr, "health-addr", ":9440", "Address of /healthz and /readyz, or 0 for none.")
	fs.StringVar(&f.eventsAddr, "events-addr", "", "URL of Flux's notification-controller.")
	fs.BoolVar(&f.allNamespaces, "watch-all-namespaces", true, "Serve every namespace, rather than the one in RUNTIME_NAMESPACE.")
	fs.StringVar(&f.configs, "watch-configs-label-selector", "reconcile.fluxcd.io/watch=Enabled", "Secrets and ConfigMaps whose changes are noticed at once.")
	fs.Uint8Var(&f.jitterPercent, "interval-jitter-percentage", 5, "Percentage by which a release's interval varies.")
	fs.DurationVar(&f.shutdownTimeout, "graceful-shutdown-timeout", 30*time.Second, "How long to wait for passes to end on shutdown. Rollouts resume after a restart.")

	options := &f.releases
	fs.IntVar(&options.Concurrent, "concurrent", defaultConcurrent, "Number of workers. A waiting release holds none.")
	fs.DurationVar(&options.Backoff.Base, "min-retry-delay", plan.DefaultBackoff.Base, "Pause after a release's first failed attempt. It doubles with each further one.")
	fs.DurationVar(&options.Backoff.Cap, "max-retry-delay", plan.DefaultBackoff.Cap, "Longest pause between a release's attempts.")
	fs.DurationVar(&options.DependencyPoll, "requeue-dependency", 30*time.Second, "How often a dependency in another shard is read. All others are watched.")
	fs.StringArrayVar(&options.OverrideManagers, "override-manager", nil, "Field manager whose changes count as drift. May be repeated.")
	f.bindDeciding(fs)

	f.log.BindFlags(fs)
	f.election.BindFlags(fs)
	f.sources.BindFlags(fs)
	for name, why := range map[string]string{
		"kube-api-qps": "the API server's priority and fairness does the throttling", "kube-api-burst": "see --kube-api-qps",
		"token-cache-max-size": "tokens are always cached", "token-cache-max-duration": "tokens are always cached",
		"snapshot-digest-algo": "snapshots are written with sha256", "oom-watch-memory-threshold": "rollouts resume after any exit",
		"oom-watch-interval": "rollouts resume after any exit", "oom-watch-max-memory-path": "rollouts resume after any exit",
		"oom-watch-current-memory-path": "rollouts resume after any exit",
	} {
		fs.String(name, "", "")
		fs.Lookup(name).Deprecated, fs.Lookup(name).Hidden = "it has no effect: "+why, true
	}
}

// bindDeciding adds the flags that decide which releases are served, what they may do, and as whom.
func (f *controllerFlags) bindDeciding(fs *pflag.FlagSet) {
	policy := &f.releases.Policy
	fs.StringVar(&f.sourcesMode, "sources", "builtin", "Who serves Helm sources: builtin, or external for a running source-controller.")
	fs.StringVar(&f.shard, "watch-label-selector", "", "Serve only the objects with these labels, as one shard of several.")
	fs.StringVar(&policy.DefaultKubeconfigAccount, auth.ControllerFlagDefaultKubeConfigServiceAccount, "", "ServiceAccount whose workload identity reaches remote clusters by default.")
	fs.Var(cliflag.NewMapStringBool(&f.gates), "feature-gates", "Flux's feature gates, as Name=true,Other=false.")
	fs.StringVar(&policy.DefaultServiceAccount, "default-service-account", "", "ServiceAccount to impersonate for a release that names none, and whose cloud identity an OCIRepository uses.")
	fs.BoolVar(&policy.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "Refuse a release whose chart source is in another namespace.")
	fs.BoolVar(&policy.Kubeconfig.AllowExec, "insecure-kubeconfig-exec", false, "Let a release's kubeconfig run a program.")
	fs.BoolVar(&policy.Kubeconfig.AllowInsecureTLS, "insecure-kubeconfig-tls", false, "Let a release's kubeconfig skip TLS verification.")
}

// complete checks the flags, and derives the options that depend on several.
func (f *controllerFlags) complete() (err error) {
	options := &f.releases
	switch {
	case options.Concurrent < 1:
		return errors.New("--concurrent must be at least 1")
	case options.Backoff.Base <= 0 || options.Backoff.Cap < options.Backoff.Base:
		return errors.New("--min-retry-delay must be above zero, and not above --max-retry-delay")
	case f.jitterPercent > 99:
		return errors.New("--interval-jitter-percentage must be below 100")
	case !f.allNamespaces && os.Getenv("RUNTIME_NAMESPACE") == "":
		return errors.New("--watch-all-namespaces=false needs RUNTIME_NAMESPACE to be set")
	case !f.allNamespaces:
		options.Scope.Namespace = os.Getenv("RUNTIME_NAMESPACE")
	}
	options.IntervalJitter = float64(f.jitterPercent) / 100
	f.sources.Concurrent = max(options.Concurrent, defaultConcurrent) / 4 // Their workers only write statuses.
	if !f.gates["DisableConfigWatchers"] {
		if options.Scope.Configs, err = labels.Parse(f.configs); err != nil {
			return fmt.Errorf("--watch-configs-label-selector: %w", err)
		}
	}
	return f.completeDeciding()
}

// completeDeciding is complete for the flags of bindDeciding.
func (f *controllerFlags) completeDeciding() (err error) {
	if f.sourcesMode != "builtin" && f.sourcesMode != "external" {
		return fmt.Errorf("--sources is %q, and must be builtin or external", f.sourcesMode)
	}
	options := &f.releases
	options.ExternalSources = f.sourcesMode == "external"
	f.sources.External, f.sources.DefaultServiceAccount = options.ExternalSources, options.DefaultServiceAccount
	if f.shard != "" {
		if options.Scope.Shard, err = labels.Parse(f.shard); err != nil {
			return fmt.Errorf("--watch-label-selector: %w", err)
		}
	}
	if f.sources.ObjectLevelWorkloadIdentity = f.gates["ObjectLevelWorkloadIdentity"]; f.sources.ObjectLevelWorkloadIdentity {
		auth.EnableObjectLevelWorkloadIdentity()
	}
	return applyGates(f.gates, &options.Policy)
}

// applyGates turns Flux's feature gates into policy. Some ask for what Headway does anyway.
func applyGates(gates map[string]bool, policy *release.Policy) error {
	for name, on := range gates {
		switch name {
		case "AdditiveCELDependencyCheck":
			policy.AdditiveReadyExpr = on
		case "AllowDNSLookups":
			policy.AllowDNSLookups = on
		case "DefaultToRetryOnFailure":
			policy.RetryOnFailure = on
		case "DisableChartDigestTracking":
			policy.NoChartDigestTracking = on
		case "ExternalArtifact":
			policy.NoExternalArtifacts = !on
		case "UseHelm3Defaults":
			policy.Helm3Defaults = on
		case "DisableConfigWatchers", "ObjectLevelWorkloadIdentity":
		case "CancelHealthCheckOnNewRevision", "CacheSecretsAndConfigMaps", "DirectSourceFetch", "OOMWatch", "DetectDrift", "CorrectDrift", "AdoptLegacyReleases":
		default:
			return fmt.Errorf("--feature-gates: %q is not a feature gate", name)
		}
	}
	return nil
}
