package helmwait_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/headwaycd/headway/helmwait"
	"github.com/headwaycd/headway/readiness"
	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

var local *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &local, cluster.Options{}) }

// shop has a Deployment and a hook Secret. The values hook and job each add a Job with that image.
func shop() *chart.Chart {
	const manifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "{{ .Values.image }}"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
{{- range $name, $image := pick .Values "hook" "job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  {{ if eq $name "hook" }}annotations: {helm.sh/hook: pre-install}{{ end }}
spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: run, image: "{{ $image }}"}]}}}
{{- end }}
`
	return &chart.Chart{
		Metadata:  &chart.Metadata{APIVersion: "v2", Name: "shop", Version: "1.0.0"},
		Values:    map[string]any{"image": "web:1"},
		Templates: []*common.File{{Name: "templates/all.yaml", Data: []byte(manifest)}},
	}
}

type program struct {
	*testing.T
	ns     string
	cfg    *action.Configuration
	proxy  *proxy.Proxy
	cancel context.CancelFunc
}

func newProgram(t *testing.T) *program {
	t.Helper()
	p := &program{T: t, ns: local.Namespace(t), cfg: action.NewConfiguration(), proxy: local.Proxy(t)}
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig, flags.Namespace, flags.CacheDir = new(p.proxy.KubeconfigPath()), &p.ns, new(t.TempDir())
	p.check(p.cfg.Init(flags, p.ns, "secret"))
	ctx, cancel := context.WithCancel(t.Context())
	p.cancel = cancel
	p.check(helmwait.Use(ctx, p.cfg, helmwait.Options{}))
	return p
}

func (p *program) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *program) install(strategy kube.WaitStrategy, jobs bool, values map[string]any) error {
	install := action.NewInstall(p.cfg)
	install.ReleaseName, install.Namespace, install.DisableOpenAPIValidation = "shop", p.ns, true
	install.WaitStrategy, install.WaitForJobs, install.Timeout = strategy, jobs, cluster.Patience
	_, err := install.Run(shop(), values)
	return err
}

func (p *program) upgrade(image string, timeout time.Duration, rollback bool) error {
	upgrade := action.NewUpgrade(p.cfg)
	upgrade.Namespace, upgrade.DisableOpenAPIValidation, upgrade.RollbackOnFailure = p.ns, true, rollback
	upgrade.WaitStrategy, upgrade.Timeout = kube.StatusWatcherStrategy, timeout
	_, err := upgrade.Run("shop", shop(), map[string]any{"image": image})
	return err
}

func (p *program) history() string {
	var statuses []string
	for version := 1; ; version++ {
		record, err := p.cfg.Releases.Get("shop", version)
		release, ok := record.(*releasev1.Release)
		if err != nil || !ok {
			return strings.Join(statuses, " ")
		}
		statuses = append(statuses, release.Info.Status.String())
	}
}

func TestEachStrategyWaitsForWhatHelmsDoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		strategy kube.WaitStrategy
		jobs     bool
		values   map[string]any
		want     readiness.Code
	}{
		"a plain Job is not awaited": {kube.StatusWatcherStrategy, false, map[string]any{"job": "sim.test/hold", "hook": "tool"}, ""},
		"unless that is asked for":   {kube.StatusWatcherStrategy, true, map[string]any{"job": "sim.test/exit-1"}, readiness.CodeJobFailed},
		"legacy":                     {kube.LegacyStrategy, false, map[string]any{"image": "Bad::"}, readiness.CodeImageNameInvalid},
		"hookOnly ignores workloads": {kube.HookOnlyStrategy, false, map[string]any{"image": "Bad::"}, ""},
		"hookOnly awaits hooks":      {kube.HookOnlyStrategy, false, map[string]any{"hook": "sim.test/exit-1"}, readiness.CodeHookFailed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			err := newProgram(t).install(c.strategy, c.jobs, c.values)
			if cause, ok := errors.AsType[*readiness.Cause](err); (err == nil) != (c.want == "") || (err != nil && (!ok || cause.Code != c.want)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestATimeoutOfZeroIsTheDefaultExceptUnderTheLegacyStrategy(t *testing.T) {
	defer func(before time.Duration) { kube.DefaultStatusWatcherTimeout = before }(kube.DefaultStatusWatcherTimeout)
	kube.DefaultStatusWatcherTimeout = time.Millisecond
	for strategy, timesOut := range map[kube.WaitStrategy]bool{kube.StatusWatcherStrategy: true, kube.LegacyStrategy: false} {
		p := newProgram(t)
		install := action.NewInstall(p.cfg)
		install.ReleaseName, install.Namespace, install.DisableOpenAPIValidation, install.WaitStrategy = "shop", p.ns, true, strategy
		if _, err := install.Run(shop(), map[string]any{"image": "sim.test/start-1s"}); (err != nil) != timesOut {
			t.Errorf("%s: %v", strategy, err)
		}
	}
}

func TestUninstallWaitsUntilTheObjectsAreGone(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	p.check(p.install(kube.StatusWatcherStrategy, false, map[string]any{"image": "sim.test/stop-2s"}))
	uninstall := action.NewUninstall(p.cfg)
	uninstall.WaitStrategy, uninstall.Timeout, uninstall.DeletionPropagation = kube.StatusWatcherStrategy, cluster.Patience, "foreground"
	_, err := uninstall.Run("shop")
	p.check(err)
	if _, err := local.Clientset().AppsV1().Deployments(p.ns).Get(t.Context(), "web", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("after the uninstall, reading the Deployment gives %v", err)
	}
}

func TestACancelledWaitLeavesTheReleaseAsATimeoutDoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		timeout  time.Duration
		rollback bool
		err      error
		history  string
	}{
		"timeout":             {5 * time.Second, false, context.DeadlineExceeded, "deployed failed"},
		"cancel":              {time.Hour, false, context.Canceled, "deployed failed"},
		"cancel and rollback": {time.Hour, true, context.Canceled, "superseded failed deployed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProgram(t)
			p.check(p.install(kube.StatusWatcherStrategy, false, nil))
			p.proxy.SetHook(func(_ context.Context, r proxy.Request) proxy.Fault {
				if r.IsWatch() && r.Resource == "deployments" && c.timeout == time.Hour {
					p.cancel()
				}
				return proxy.Fault{}
			})
			err := p.upgrade("sim.test/absent", c.timeout, c.rollback)
			if _, explained := errors.AsType[*readiness.Cause](err); !explained || !errors.Is(err, c.err) || p.history() != c.history {
				t.Errorf("got %v and the history %q; want %v with a cause, and %q", err, p.history(), c.err, c.history)
			}
		})
	}
}

func TestUnrelatedSecretsAreNotRead(t *testing.T) {
	t.Parallel()
	// How often the Deployment's status changes depends on timing, so its stream is held to a budget instead.
	cost := func(secrets int) (rest, all proxy.Totals) {
		p := newProgram(t)
		p.check(p.install(kube.StatusWatcherStrategy, false, nil))
		for i := range secrets {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other-", i)}, Data: map[string][]byte{"k": make([]byte, 300<<10)}}
			p.check(local.Clientset().CoreV1().RESTClient().Post().UseProtobufAsDefault().Namespace(p.ns).Resource("secrets").Body(secret).Do(t.Context()).Error())
		}
		p.proxy.Reset()
		p.check(p.upgrade("web:2", cluster.Patience, false))
		log := p.proxy.Snapshot().In(p.ns)
		t.Logf("beside %d Secrets:\n%s", secrets, log)
		return log.Where(func(r proxy.Request) bool { return r.Resource == "secrets" }).Total(), log.Total()
	}
	alone, _ := cost(0)
	crowded, all := cost(500)
	if crowded.Requests != alone.Requests || crowded.Received > alone.Received*21/20 || all.Received > 110<<10 {
		t.Errorf("Secrets cost %+v alone and %+v in a crowd, where the whole upgrade cost %+v", alone, crowded, all)
	}
}
