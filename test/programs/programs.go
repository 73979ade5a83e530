// Package programs provides the executables that tests, benchmarks and the
// demo run. Each is built or installed once, into the user's cache directory.
package programs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// Root returns the folder that holds the project's source.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Etcd returns the path of etcd.
func Etcd(ctx context.Context) (string, error) {
	return tool(ctx, "etcd", "go.etcd.io/etcd/server/v3")
}

// Helm returns the path of the helm CLI.
func Helm(ctx context.Context) (string, error) {
	return tool(ctx, "helm", "helm.sh/helm/v4/cmd/helm")
}

// Headway builds the working tree's cmd/headway into bin/, and returns its
// path. The go command leaves a current binary alone.
func Headway(ctx context.Context) (string, error) {
	bin := filepath.Join(Root(), "bin")
	path := filepath.Join(bin, "headway")
	return path, locked(ctx, filepath.Join(bin, ".lock"), func() error {
		return run(ctx, Root(), "go", "build", "-o", path, "./cmd/headway")
	})
}

func tool(ctx context.Context, name, pkg string) (string, error) {
	module := filepath.Join(Root(), "tools", "programs")
	requirements, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(requirements)
	dir, err := cached(ctx, fmt.Sprintf("%s-%x", name, digest[:6]), func(dir string) error {
		return run(ctx, module, "go", "build", "-ldflags=-s -w", "-o", filepath.Join(dir, name), pkg)
	})
	return filepath.Join(dir, name), err
}

// cached returns the cache's folder of that name, calling fill to create it
// unless an earlier call, in any process, ran to its end.
func cached(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "headway", name)
	return dir, locked(ctx, dir+".lock", func() error {
		complete := filepath.Join(dir, ".complete")
		if _, err := os.Stat(complete); err == nil {
			return nil
		}
		fmt.Fprintf(os.Stderr, "Preparing %s (first run only)\n", dir)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(complete, nil, 0o600)
	})
}

func locked(ctx context.Context, path string, do func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	defer lock.Close()
	return do()
}

func run(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
