// Package rig puts the Headway controller and a Helm repository beside a local cluster.
//
//	repo := rig.NewRepository()
//	defer repo.Close()
//	err := repo.Add(rig.NewChart("app", "1.0.0", map[string]string{"templates/a.yaml": "..."}))
//	controller := rig.MustStartController(t, local.KubeconfigPath())
//	local.MustApply(t, ns, repo.Manifest("charts")+"---\n"+release)
//	rig.MustAwaitRelease(t, local, ns, "app", rig.Ready)
//
// A controller serves the whole cluster, so tests that run at once share one.
package rig

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/process"
	"github.com/headwaycd/headway/test/programs"
)

const startTimeout = 2 * time.Minute

// Binary returns the path of the headway command, built once in each process.
var Binary = sync.OnceValues(func() (string, error) { return programs.Headway(context.Background()) })

// Controller is a controller process. Its addresses, storage and log last across restarts.
type Controller struct {
	*process.Process
	MetricsAddr, HealthAddr, StorageAddr string
	StoragePath                          string

	dir  string
	spec process.Spec
}

// Program describes a controller that takes Flux's flags for its addresses.
type Program struct {
	Path string
	Args []string
	// Storage says that it stores and serves artifacts.
	Storage bool
}

// StartController runs `headway controller`, with any further arguments, and returns when it is ready.
func StartController(ctx context.Context, kubeconfig string, args ...string) (*Controller, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return StartProgram(ctx, kubeconfig, Program{Path: path, Args: append([]string{"controller"}, args...), Storage: true})
}

// MustStartController runs the controller for the length of a test, and shows the end of its log if the test fails.
func MustStartController(t testing.TB, kubeconfig string, args ...string) *Controller {
	t.Helper()
	c, err := StartController(t.Context(), kubeconfig, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the controller's log ends:\n%s", c.Tail())
		}
		c.Close()
	})
	return c
}

// StartProgram runs a controller on loopback addresses, and returns when it is ready.
func StartProgram(ctx context.Context, kubeconfig string, program Program) (*Controller, error) {
	addresses, err := process.ReserveAddresses(ctx, 3)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "headway-controller-")
	if err != nil {
		return nil, err
	}
	c := &Controller{MetricsAddr: addresses[0], HealthAddr: addresses[1], StorageAddr: addresses[2], StoragePath: filepath.Join(dir, "storage"), dir: dir}
	c.spec = process.Spec{
		Path:    program.Path,
		Args:    append([]string{}, program.Args...),
		Env:     []string{"KUBECONFIG=" + kubeconfig, "HOME=" + dir, "TMPDIR=" + dir},
		LogPath: filepath.Join(dir, "log"),
	}
	c.spec.Args = append(c.spec.Args, "--metrics-addr="+c.MetricsAddr, "--health-addr="+c.HealthAddr)
	if program.Storage {
		c.spec.Args = append(c.spec.Args, "--storage-path="+c.StoragePath, "--storage-addr="+c.StorageAddr, "--storage-adv-addr="+c.StorageAddr)
	}
	if err := c.Restart(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Restart kills the controller if it runs, starts it again, and returns when it is ready.
func (c *Controller) Restart(ctx context.Context) error {
	if c.Process != nil {
		c.Kill()
	}
	if err := os.MkdirAll(c.StoragePath, 0o700); err != nil {
		return err
	}
	started, err := process.Start(c.spec)
	if err != nil {
		return err
	}
	c.Process = started
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.Await(ctx, c.probe)
}

// Close kills the controller, and removes its storage and its log.
func (c *Controller) Close() {
	if c.Process != nil {
		c.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

func (c *Controller) probe(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.HealthAddr+"/readyz", http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}
