// Command demo deploys the examples on a local cluster and shows what Headway says of them.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/headwaycd/headway/deploy"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

const (
	namespace = "default"
	// exampleURL is where the examples expect their charts.
	exampleURL   = "http://127.0.0.1:8879"
	storyTimeout = 3 * time.Minute
)

func main() {
	dev := flag.Bool("dev", false, "deploy one release, then keep running until interrupted")
	flag.Parse()
	if err := run(*dev); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

type demo struct {
	cluster *cluster.Cluster
	charts  *rig.Repository
}

func run(dev bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Println("Starting a real Kubernetes control plane with a simulated node, and Headway.")
	local, err := cluster.Start(ctx, cluster.Options{CRDs: deploy.CRDs()})
	if err != nil {
		return err
	}
	defer local.Stop()
	controller, err := rig.StartController(ctx, local.KubeconfigPath())
	if err != nil {
		return err
	}
	defer controller.Close()
	d := demo{cluster: local, charts: rig.NewRepository()}
	defer d.charts.Close()

	story := []func(context.Context) error{d.publishCharts, d.installRelease}
	if !dev {
		story = append(story, d.orderSite, d.breakSite, d.repairSite)
	}
	limited, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	for _, step := range story {
		if err := step(limited); err != nil {
			return fmt.Errorf("%w\nThe controller's log ends:\n%s", err, controller.Tail())
		}
	}
	if dev {
		fmt.Printf("\nRunning until Ctrl-C. In another terminal:\n\n  export KUBECONFIG=%s\n  tail -f %s\n", local.KubeconfigPath(), controller.LogPath())
		<-ctx.Done()
	}
	return nil
}

func example(name string) string { return filepath.Join(programs.Root(), "examples", name) }

func (d demo) publishCharts(context.Context) error {
	charts, err := filepath.Glob(example("charts/*"))
	if err != nil {
		return err
	}
	for _, dir := range charts {
		if err := d.charts.Add(os.DirFS(dir)); err != nil {
			return err
		}
	}
	return nil
}

func (d demo) applyExample(ctx context.Context, name string) error {
	manifests, err := os.ReadFile(example(name))
	if err != nil {
		return err
	}
	return d.cluster.Apply(ctx, namespace, bytes.ReplaceAll(manifests, []byte(exampleURL), []byte(d.charts.URL())))
}
