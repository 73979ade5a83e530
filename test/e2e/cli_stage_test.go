package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/rig"
)

const appChart = "testdata/app"

// shell runs the headway command as a user of the stage's namespace.
type shell struct {
	*stage
	kubeconfig string
	env        []string
}

func (s *stage) shell() *shell {
	return &shell{stage: s, kubeconfig: local.KubeconfigPath(), env: []string{"HOME=" + s.t.TempDir()}}
}

// through returns a shell with another kubeconfig.
func (sh *shell) through(kubeconfig string) *shell {
	return &shell{stage: sh.stage, kubeconfig: kubeconfig, env: sh.env}
}

// invocation is a command that has been started. Both of its streams go to one file.
type invocation struct {
	t    *testing.T
	cmd  *exec.Cmd
	path string
}

// start runs a command line, which is split at spaces, and then further arguments as they are.
func (sh *shell) start(line string, more ...string) *invocation {
	sh.t.Helper()
	binary, err := rig.Binary()
	sh.must(err)
	output, err := os.CreateTemp(sh.t.TempDir(), "output")
	sh.must(err)
	defer output.Close()
	ctx, cancel := context.WithTimeout(sh.t.Context(), 2*time.Minute)
	sh.t.Cleanup(cancel)
	verb, tail, _ := strings.Cut(line, " ")
	cmd := exec.CommandContext(ctx, binary, slices.Concat([]string{verb, "--namespace", sh.ns}, strings.Fields(tail), more)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"KUBECONFIG=" + sh.kubeconfig}, sh.env...), output, output
	sh.must(cmd.Start())
	return &invocation{t: sh.t, cmd: cmd, path: output.Name()}
}

func (sh *shell) run(line string, more ...string) *invocation {
	sh.t.Helper()
	started := sh.start(line, more...)
	started.code()
	return started
}

func (i *invocation) output() string {
	text, _ := os.ReadFile(i.path)
	return string(text)
}

// code waits for the command to end.
func (i *invocation) code() int {
	if i.cmd.ProcessState == nil {
		_ = i.cmd.Wait()
	}
	return i.cmd.ProcessState.ExitCode()
}

// want waits for the command, and checks its exit code and that its output has each text.
func (i *invocation) want(code int, texts ...string) *invocation {
	i.t.Helper()
	if got := i.code(); got != code {
		i.t.Fatalf("%v exits with %d, want %d:\n%s", i.cmd.Args[1:], got, code, i.output())
	}
	for _, text := range texts {
		if !strings.Contains(i.output(), text) {
			i.t.Errorf("%v does not say %q:\n%s", i.cmd.Args[1:], text, i.output())
		}
	}
	return i
}

func (i *invocation) without(texts ...string) {
	i.t.Helper()
	for _, text := range texts {
		if strings.Contains(i.output(), text) {
			i.t.Errorf("%v says %q:\n%s", i.cmd.Args[1:], text, i.output())
		}
	}
}

// says waits until the running command has printed a text.
func (i *invocation) says(text string) *invocation {
	i.t.Helper()
	cluster.Eventually(i.t, func() error {
		if output := i.output(); !strings.Contains(output, text) {
			return fmt.Errorf("%v has not said %q:\n%s", i.cmd.Args[1:], text, output)
		}
		return nil
	})
	return i
}

func (i *invocation) signal(signal os.Signal) *invocation {
	i.t.Helper()
	if err := i.cmd.Process.Signal(signal); err != nil {
		i.t.Fatal(err)
	}
	return i
}

// file writes a file for the test, and returns its path.
func (s *stage) file(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	s.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// answering returns a kubeconfig for the cluster in which own serves the paths that contain a text.
// That stands in for what only a real node serves, such as logs.
func (s *stage) answering(text string, own http.HandlerFunc) string {
	s.t.Helper()
	upstream, err := url.Parse(local.Config().Host)
	s.must(err)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.Transport, err = rest.TransportFor(local.Config())
	s.must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, text) {
			own(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(server.Close)
	kubeconfig, err := local.SaveKubeconfig(&rest.Config{Host: server.URL})
	s.must(err)
	return kubeconfig
}
