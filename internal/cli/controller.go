package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/runtime/leaderelection"
	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/fluxcd/pkg/runtime/pprof"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/headwaycd/headway/internal/controller/application"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/notify"
	"github.com/headwaycd/headway/internal/render"
)

// fluxLease is helm-controller's own, so that the two never act at once.
const fluxLease = "helm-controller-leader-election"

// gcPercent trades a little CPU, of which the API server needs far more than the controller, for memory.
const gcPercent = 50

func newController() *cobra.Command {
	var flags controllerFlags
	command := &cobra.Command{
		Use:   "controller",
		Short: "Reconcile HelmReleases, Helm sources and Applications",
		Long:  "Reconcile HelmReleases, Helm sources and Applications. It takes the flags of Flux's helm-controller.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flags.complete(); err != nil {
				return err
			}
			return runController(command.Context(), &flags)
		},
	}
	flags.bind(command.Flags())
	return command
}

func runController(ctx context.Context, flags *controllerFlags) error {
	logger.SetLogger(logger.NewLogger(flags.log))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	mgr, err := newManager(flags)
	if apimeta.IsNoMatchError(err) {
		return fmt.Errorf("%w; install the CRDs with: headway manifests --crds | kubectl apply --server-side -f -", err)
	} else if err != nil {
		return err
	}
	poster := notify.NewPoster(flags.eventsAddr, mgr.GetScheme(), mgr.GetLogger())
	defer poster.Close()
	recorderAs := func(name string) (record.EventRecorder, error) {
		// Flux's alerts and command line read core Events with annotations.
		return poster.Recorder(mgr.GetEventRecorderFor(name), name)
	}
	sources, releases := flags.sources, flags.releases
	if sources.Recorder, err = recorderAs("source-controller"); err != nil {
		return err
	}
	if releases.Recorder, err = recorderAs(release.FieldManager); err != nil {
		return err
	}
	if releases.Artifacts, err = source.Setup(ctx, mgr, sources); err != nil {
		return err
	}
	releases.Renderer = render.NewPool(render.Limits{})
	defer releases.Renderer.Close()
	if releases.Scope.Namespace == "" { // Definitions and Packages belong to no one namespace.
		apps := application.Options{Artifacts: releases.Artifacts, Shard: releases.Scope.Shard}
		if apps.Recorder, err = recorderAs("headway"); err != nil {
			return err
		}
		if err := application.Setup(ctx, mgr, apps); err != nil {
			return err
		}
		releases.Recorder = application.HidingFixedValues(ctx, mgr.GetCache(), releases.Recorder)
		releases.Offered = func(hr *helmv2.HelmRelease) bool { return application.Offered(ctx, mgr.GetCache(), hr) }
	}
	if err := release.Setup(ctx, mgr, releases); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(flags *controllerFlags) (manager.Manager, error) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(flags.kubeconfig, &flags.overrides)
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // The API server's priority and fairness does the throttling.
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), helmv2.AddToScheme(scheme), sourcev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	lease, election := fluxLease, flags.election
	if flags.shard != "" {
		lease = leaderelection.GenerateID(lease, flags.shard)
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme: scheme, Cache: flags.releases.Scope.CacheOptions(flags.releases.ExternalSources),
		Metrics: metricsserver.Options{BindAddress: flags.metricsAddr, ExtraHandlers: pprof.GetHandlers()}, HealthProbeBindAddress: flags.healthAddr,
		LeaderElection: election.Enable, LeaderElectionID: lease, LeaderElectionNamespace: namespace, LeaderElectionReleaseOnCancel: election.ReleaseOnCancel,
		LeaseDuration: &election.LeaseDuration, RenewDeadline: &election.RenewDeadline, RetryPeriod: &election.RetryPeriod,
		GracefulShutdownTimeout: &flags.shutdownTimeout,
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", func(request *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(request.Context()) {
			return errors.New("the caches have not been filled")
		}
		return nil
	}))
}
