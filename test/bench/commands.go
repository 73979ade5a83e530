package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

// measureCommand adds a row for one run of a program, in a namespace, through the proxy.
func (t *trial) measureCommand(label string, target time.Duration, program, namespace string, args ...string) {
	t.measure(label, 1, target, func() {
		t.do(func() error {
			ctx, cancel := context.WithTimeout(t.ctx, t.opts.limit)
			defer cancel()
			cmd := exec.CommandContext(ctx, program, append(args, "--namespace", namespace)...)
			cmd.Env = []string{"KUBECONFIG=" + t.proxy.KubeconfigPath(), "HOME=" + t.dir}
			out, err := cmd.CombinedOutput()
			// Exit code 1 is how why says that the release is not ready.
			if answered := args[0] == "why" && cmd.ProcessState.ExitCode() == 1; err != nil && !answered {
				return fmt.Errorf("%s: %w\n%s", label, err, out)
			}
			if used, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
				t.meter.add(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), uint64(used.Maxrss)<<10)
			}
			return nil
		})
	})
}

func (t *trial) binaries() (headway, helm string) {
	t.do(func() (err error) { headway, err = rig.Binary(); return err })
	t.do(func() (err error) { helm, err = programs.Helm(t.ctx); return err })
	return headway, helm
}

func controllerVerbs(t *trial) {
	binary, _ := t.binaries()
	t.addSource()
	set := t.newReleases("fleet", bulkChart, t.size)
	t.deploy(set)
	stuck := t.block(1, time.Hour)[0]
	t.meter.forget() // The rows are about the commands.

	r, file := *set[0], filepath.Join(t.dir, "release.json")
	r.Generation = 0
	t.do(func() error {
		content, err := json.Marshal(r)
		if err != nil {
			return err
		}
		return os.WriteFile(file, content, 0o600)
	})
	t.measureCommand(fmt.Sprintf("get, %d releases", len(set)), time.Second, binary, r.Namespace, "get", "--all-namespaces")
	t.measureCommand("why", time.Second, binary, stuck.Namespace, "why", stuck.Name)
	t.measureCommand("diff", 0, binary, r.Namespace, "diff", "-f", file)
	for _, verb := range []string{"history", "watch", "reconcile", "suspend", "resume"} {
		t.measureCommand(verb, 0, binary, r.Namespace, verb, r.Name)
	}
}

func pipelineVerbs(t *trial) {
	t.killControllers()
	headway, helm := t.binaries()
	namespace := t.newReleases("crowded", fleetChart, 1)[0].Namespace
	t.crowd(namespace, t.size)
	// The first objects of each kind cost the control plane more, whichever tool sends them.
	t.do(func() error {
		_, err := t.helm("install", "warm", t.fleetChartDir(), "--wait=legacy", "--namespace", namespace, "--kubeconfig", t.cluster.KubeconfigPath())
		return err
	})
	t.pause(quiet)

	for i, tool := range []struct{ path, wait string }{{headway, "--wait"}, {helm, "--wait=watcher"}, {helm, "--wait=legacy"}} {
		name := fmt.Sprint("job-", i)
		deploy := []string{"upgrade", "--install", name, t.fleetChartDir(), "--set=hookSecret=true,image.repository=sim.test/start-1s"}
		measure := func(action string, args ...string) {
			label := strings.Join([]string{action, "by", filepath.Base(tool.path), tool.wait}, " ")
			t.measureCommand(label, 0, tool.path, namespace, append(args, tool.wait)...)
		}
		measure("install", deploy...)
		measure("upgrade", append(deploy, "--set=image.tag=v2")...)
		measure("rollback", "rollback", name)
		measure("uninstall", "uninstall", name)
	}
}
