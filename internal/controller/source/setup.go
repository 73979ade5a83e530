// Package source reconciles HelmRepository, HelmChart and OCIRepository objects
// with one loop, and hands out the files that sources publish.
//
// A status says what a source resolves to; storage is only a cache of it. A
// lost file is fetched again when someone asks for it, and the status stays.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	fluxauth "github.com/fluxcd/pkg/auth"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/chart"
)

const (
	defaultStorageAddr = ":9090"
	defaultHTTPTimeout = 30 * time.Second
	defaultOutageGrace = 30 * time.Second
	defaultConcurrent  = 4
)

// Options configure the sources. Zero values mean the defaults.
type Options struct {
	// External leaves sources to another controller: nothing is reconciled or
	// served, and artifacts are downloaded from status.artifact.url.
	External bool

	StoragePath, StorageAddr, StorageAdvAddr string
	// Concurrent is the number of workers for each kind. They only write statuses: fetches run beside them.
	Concurrent int
	Recorder   record.EventRecorder
	Limits     chart.Limits
	// HTTPTimeout bounds the download of another controller's artifact.
	HTTPTimeout time.Duration
	// OutageGrace is how long a repository may fail before the HelmCharts that it has served say so.
	OutageGrace time.Duration
	// ObjectLevelWorkloadIdentity lets an OCIRepository use its ServiceAccount's cloud identity.
	// Flux's auth library has a process-wide switch of the same name, which the caller sets.
	ObjectLevelWorkloadIdentity bool
	// DefaultServiceAccount gives its cloud identity to an OCIRepository that names none, in place of the controller's.
	DefaultServiceAccount string

	// providers replaces the cloud providers, by name.
	providers map[string]fluxauth.ArtifactRegistryCredentialsProvider
}

// BindFlags adds the flags of the sources, under Flux's names where it has them.
func (o *Options) BindFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.StoragePath, "storage-path", "", "Folder for cached artifacts (default: one in the temporary folder).")
	fs.StringVar(&o.StorageAddr, "storage-addr", defaultStorageAddr, "Address that the artifact server listens on.")
	fs.StringVar(&o.StorageAdvAddr, "storage-adv-addr", "", "Host in the URLs of artifacts (default: this host's name and the server's port).")
	fs.Int64Var(&o.Limits.Index, "helm-index-max-size", chart.DefaultLimits.Index, "Size limit of a repository index, in bytes.")
	fs.Int64Var(&o.Limits.Chart, "helm-chart-max-size", chart.DefaultLimits.Chart, "Size limit of a chart archive, in bytes.")
	fs.Int64Var(&o.Limits.ChartFile, "helm-chart-file-max-size", chart.DefaultLimits.ChartFile, "Size limit of a file in a chart's folder, in bytes.")
	fs.Int64Var(&o.Limits.Artifact, "artifact-max-size", chart.DefaultLimits.Artifact, "Size limit of any other artifact, packed or unpacked, in bytes.")
	fs.DurationVar(&o.HTTPTimeout, "http-timeout", defaultHTTPTimeout, "Time limit for downloading another controller's artifact.")
	fs.DurationVar(&o.OutageGrace, "source-outage-grace", defaultOutageGrace, "How long a repository may fail before its HelmCharts report it.")
	for name, why := range map[string]string{
		"http-retry":                 "downloads are retried for as long as they are needed",
		"helm-cache-max-size":        "indexes are always cached",
		"helm-cache-ttl":             "indexes are always cached",
		"helm-cache-purge-interval":  "indexes are always cached",
		"artifact-retention-ttl":     "files are kept while they are published or in use",
		"artifact-retention-records": "files are kept while they are published or in use",
	} {
		fs.String(name, "", "")
		fs.Lookup(name).Deprecated, fs.Lookup(name).Hidden = "it has no effect: "+why, true
	}
}

// sources is what the kinds share.
type sources struct {
	Options
	// lifetime ends the work that outlives a pass.
	lifetime context.Context
	mgr      manager.Manager
	cache    client.Reader
	live     client.Reader
	store    *artifact.Store
	charts   *chart.Client
	clouds   *clouds
	loops    map[string]*loop

	credentials artifact.Memo[credentialsKey, chart.Access]
	// secretReads bounds the live reads that a burst of passes makes.
	secretReads chan struct{}
	watched     sync.Map
}

// Setup adds the source controllers, the artifact server and the cache's upkeep to mgr.
func Setup(ctx context.Context, mgr manager.Manager, o Options) (*Artifacts, error) {
	if err := errors.Join(sourcev1.AddToScheme(mgr.GetScheme()), corev1.AddToScheme(mgr.GetScheme())); err != nil {
		return nil, err
	}
	o.Concurrent = cmp.Or(o.Concurrent, defaultConcurrent)
	o.HTTPTimeout = cmp.Or(o.HTTPTimeout, defaultHTTPTimeout)
	o.OutageGrace = cmp.Or(o.OutageGrace, defaultOutageGrace)
	store, err := openStore(o.StoragePath)
	if err != nil {
		return nil, err
	}
	s := &sources{
		Options: o, lifetime: ctx, mgr: mgr, cache: mgr.GetCache(), live: mgr.GetAPIReader(), store: store,
		charts: chart.NewClient(ctx, store, o.Limits), secretReads: make(chan struct{}, o.Concurrent),
	}
	a := &Artifacts{sources: s, refills: map[refillKey]*refill{}}
	if err := mgr.Add(onEveryReplica{a.keepTidy}); err != nil {
		return nil, err
	}
	if o.External {
		return a, nil
	}
	if s.clouds, err = newClouds(mgr, o); err != nil {
		return nil, err
	}
	if err := s.serve(ctx, artifact.Handler(a.locate)); err != nil {
		return nil, fmt.Errorf("starting the artifact server: %w", err)
	}
	return a, s.addLoops(ctx)
}

func openStore(dir string) (*artifact.Store, error) {
	if dir != "" {
		return artifact.Open(dir)
	}
	dir = filepath.Join(os.TempDir(), "headway-artifacts-"+strconv.Itoa(os.Getuid()))
	store, err := artifact.Open(dir)
	if err != nil {
		return nil, err
	}
	// This fails if another user of the shared folder made it first.
	return store, os.Chmod(dir, 0o700) //nolint:gosec // A folder needs its search bit.
}

func (s *sources) serve(ctx context.Context, handler http.Handler) error {
	addr := cmp.Or(s.StorageAddr, defaultStorageAddr)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	if s.StorageAdvAddr == "" {
		bound := listener.Addr().(*net.TCPAddr)
		host := bound.IP.String()
		if bound.IP.IsUnspecified() {
			if host, err = os.Hostname(); err != nil {
				return errors.Join(err, listener.Close())
			}
		}
		s.StorageAdvAddr = net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	return s.mgr.Add(&manager.Server{
		Name: "artifacts", Listener: listener, ShutdownTimeout: ptr.To(time.Second),
		Server: &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
			BaseContext: func(net.Listener) context.Context { return ctx },
		},
	})
}
