// Package fault runs the controller behind a proxy that injects faults, and checks after each run
// that it converged and did no harm on the way. docs/faults.md describes the faults and the checks.
package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

const chartPath = "testdata/app"

var (
	// soak tries every fault point, rather than a seeded sample.
	soak = os.Getenv("HEADWAY_SOAK") != ""
	seed = cmp.Or(os.Getenv("HEADWAY_SEED"), "1")
	// binary is the controller under test. By default it is built from the working tree.
	binary = os.Getenv("HEADWAY_BINARY")

	local  *cluster.Cluster
	charts *rig.Repository
	seen   *witness
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	klog.SetLogger(logr.Discard()) // Clients in this process complain of every outage.
	if binary == "" {
		if binary, err = rig.Binary(); err != nil {
			return err
		}
	}
	if local, err = cluster.Start(ctx, cluster.Options{CRDs: deploy.CRDs()}); err != nil {
		return err
	}
	defer local.Stop()
	charts = rig.NewRepository()
	defer charts.Close()
	if err := charts.Add(os.DirFS(chartPath)); err != nil {
		return err
	}
	if seen, err = startWitness(ctx); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("HEADWAY_SEED=" + seed)
	}
	return nil
}

// random returns a generator that depends only on the seed and the purpose.
func random(purpose ...any) *rand.Rand {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, seed, purpose)
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}

// scaled returns a size for the quick run or for the soak.
func scaled(quick, long int) int {
	if soak {
		return long
	}
	return quick
}
