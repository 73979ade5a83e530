// Package e2e tests the headway binary against the local cluster, as its users meet it.
package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

// shardLabel keeps the shared controller off the objects of a test that runs its own.
const shardLabel = "shard"

var (
	local *cluster.Cluster
	// charts serves testdata/app, and whatever tests add under names of their own.
	charts *rig.Repository
	// shared serves every object without shardLabel, through sharedProxy.
	shared      *rig.Controller
	sharedProxy *proxy.Proxy
)

// quickRetries shortens the pauses between attempts.
var quickRetries = []string{"--min-retry-delay=1s", "--max-retry-delay=4s"}

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if _, err := rig.Binary(); err != nil {
		return 0, err
	}
	if local, err = cluster.Start(ctx, cluster.Options{CRDs: deploy.CRDs()}); err != nil {
		return 0, err
	}
	defer local.Stop()
	charts = rig.NewRepository()
	defer charts.Close()
	if err := charts.Add(os.DirFS("testdata/app")); err != nil {
		return 0, err
	}
	if sharedProxy, err = local.StartProxy(ctx); err != nil {
		return 0, err
	}
	if shared, err = rig.StartController(ctx, sharedProxy.KubeconfigPath(), append(quickRetries, "--watch-label-selector=!"+shardLabel)...); err != nil {
		return 0, err
	}
	defer shared.Close()
	if code = m.Run(); code != 0 {
		fmt.Fprintf(os.Stderr, "the shared controller's log ends:\n%s\n", shared.Tail())
	}
	return code, nil
}
