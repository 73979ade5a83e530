package programs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	packagedVersion = "1.34"
	// sourceVersion is the one that tools/kubernetes/go.mod requires.
	sourceVersion = "1.37.2"
)

// Kubernetes returns a folder that holds kube-apiserver,
// kube-controller-manager and kube-scheduler: the one named by
// KUBEBUILDER_ASSETS, else conda-forge's build where micromamba is installed
// (seconds), else a build from source (minutes).
func Kubernetes(ctx context.Context) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir, nil
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		return installKubernetes(ctx)
	}
	return buildKubernetes(ctx)
}

func installKubernetes(ctx context.Context) (string, error) {
	dir, err := cached(ctx, "kubernetes-"+packagedVersion, func(dir string) error {
		return run(ctx, "", "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+packagedVersion)
	})
	return filepath.Join(dir, "bin"), err
}

func buildKubernetes(ctx context.Context) (string, error) {
	// Without these the server calls itself v0.0.0, which fails charts' kubeVersion checks.
	parts := strings.Split(sourceVersion, ".")
	ldflags := fmt.Sprintf("-ldflags=-s -w -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", sourceVersion, parts[0], parts[1])
	return cached(ctx, "kubernetes-"+sourceVersion, func(dir string) error {
		return run(ctx, filepath.Join(Root(), "tools", "kubernetes"), "go", "build", ldflags, "-o", dir+"/", "tool")
	})
}
