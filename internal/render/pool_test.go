package render

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartv2util "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/headwaycd/headway/test/cluster"
)

const endlessLoop = `{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}`

func newPool(t *testing.T, limits Limits) *Pool {
	t.Helper()
	pool := NewPool(limits)
	t.Cleanup(pool.Close)
	return pool
}

func healthy(t *testing.T) Request {
	t.Helper()
	return install(oneTemplate(t, configMap("a", "name: {{ .Release.Name }}")))
}

// stuck returns a request that signals when it is under way, and stays so until it is stopped.
func stuck(t *testing.T, name string, started chan<- struct{}) Request {
	t.Helper()
	request := install(oneTemplate(t, `{{ lookup "v1" "Secret" "a" "b" }}`))
	request.Name = name
	signal := sync.OnceFunc(func() { started <- struct{}{} })
	request.Lookup = func(ctx context.Context, _ Query) ([]byte, error) {
		signal()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return request
}

func (p *Pool) idleChildren() []*child {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]*child(nil), p.idle...)
}

func TestARunawayTemplateFailsOnlyItsOwnRender(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		template, want string
		limits         Limits
	}{
		"loop":               {endlessLoop, "longer than the limit of 3s", Limits{Time: 3 * time.Second}},
		"growth":             {`{{ $s := "x" }}{{ range until 64 }}{{ $s = cat $s $s }}{{ end }}`, "more memory than the limit of 96MiB", Limits{MemoryBytes: 96 * mib}},
		"one allocation":     {`{{ repeat 2000000000 "x" | len }}`, "more memory", Limits{MemoryBytes: 96 * mib}},
		"recursion in tpl":   {`{{ $t := "{{ tpl .t . }}" }}{{ tpl $t (dict "t" $t) }}`, "rendering", Limits{MemoryBytes: 96 * mib}},
		"value holds itself": {`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`, "refers to itself", Limits{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := newPool(t, test.limits)
			if !mustFail(t, pool, install(oneTemplate(t, test.template)), Limit, test.want).DependsOnCluster {
				t.Error("a render that was stopped must not be terminal")
			}
			cluster.Eventually(t, func() error { // A loaded machine can exceed the short time limit.
				_, err := pool.Render(t.Context(), healthy(t))
				return err
			})
		})
	}
}

func TestMoreRunawaysThanChildrenHoldUpNeitherOthersNorTheirCallers(t *testing.T) {
	t.Parallel()
	const runaways = 5
	pool := newPool(t, Limits{Time: time.Hour, Children: 2, Overrun: 50 * time.Millisecond})
	started, ended := make(chan struct{}, runaways), make(chan error, runaways)
	for i := range runaways {
		request := stuck(t, strconv.Itoa(i), started)
		go func() {
			_, err := pool.Render(t.Context(), request)
			ended <- err
		}()
	}
	for range runaways - pool.limits.Children {
		if err := <-ended; !errors.Is(err, ErrBusy) {
			t.Fatalf("got %v, want ErrBusy", err)
		}
	}
	cluster.Eventually(t, func() error { // On a loaded machine, starting a child can itself overrun.
		_, err := pool.Render(t.Context(), healthy(t))
		return err
	})
}

func TestOneChildCarriesAFleetAndRetiresWhenIdle(t *testing.T) {
	t.Parallel()
	pool := newPool(t, Limits{Overrun: time.Hour})
	request := healthy(t)
	var fleet sync.WaitGroup
	for i := range 100 {
		fleet.Go(func() {
			own := request
			own.Name = fmt.Sprint("release-", i)
			result, err := pool.Render(t.Context(), own)
			if err != nil || !strings.Contains(result.Manifest, "name: "+own.Name+"\n") {
				t.Errorf("%s: got %v, %v", own.Name, result, err)
			}
		})
	}
	fleet.Wait()
	children := pool.idleChildren()
	if len(children) != 1 {
		t.Fatalf("%d children were started", len(children))
	}
	pool.limits.Idle = time.Millisecond
	mustRender(t, pool, request)
	cluster.Eventually(t, func() error {
		if !children[0].hasExited() {
			return errors.New("the idle child is still running")
		}
		return nil
	})
	mustRender(t, pool, request)
}

func TestCancellingOrClosingEndsARenderWithATransientError(t *testing.T) {
	t.Parallel()
	pool := newPool(t, Limits{Time: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	for _, step := range []struct {
		ctx  context.Context // A row of the table.
		stop func()
		want error
	}{{ctx, cancel, context.Canceled}, {t.Context(), pool.Close, errClosed}} {
		started := make(chan struct{}, 1)
		go func() {
			<-started
			step.stop()
		}()
		if _, err := pool.Render(step.ctx, stuck(t, "a", started)); !errors.Is(err, step.want) {
			t.Errorf("got %v, want %v", err, step.want)
		}
	}
}

func TestAChildEndsWithItsParentEvenInALoop(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = []string{childVariable + "=1"}
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	request := install(oneTemplate(t, `{{ lookup "v1" "Secret" "a" "b" }}`+endlessLoop))
	must(t, send(in, toChild{Job: &job{Limits: Limits{}.withDefaults(), Request: request, Capabilities: &capabilities{Helm: recentCluster}}}))
	_, err = receive[toParent](bufio.NewReader(out))
	must(t, err)
	must(t, send(in, toChild{Answer: &answer{}}))
	must(t, in.Close()) // What the kernel does when the parent dies.
	_, _ = io.Copy(io.Discard, out)
	if err := cmd.Wait(); ctx.Err() != nil {
		t.Fatalf("the child had to be killed: %v", err)
	}
}

func TestChartsAreCachedByDigestWithinTheBudget(t *testing.T) {
	t.Parallel()
	pool := newPool(t, Limits{CacheBytes: 5 * mib, Overrun: time.Hour})
	var charts []Chart
	for range 3 {
		chart := writeChart(t, files{"large": strings.Repeat("x", 700_000)})
		mustRender(t, pool, install(chart))
		must(t, os.RemoveAll(chart.Path))
		charts = append(charts, chart)
	}
	_, err := pool.Metadata(t.Context(), charts[0])
	if _, fault := errors.AsType[*Error](err); err == nil || fault {
		t.Errorf("a chart that is neither cached nor on disk gave %#v, want a transient error", err)
	}
	charts[1].Version = "1.0.0+abc"
	mustContain(t, string(mustRender(t, pool, install(charts[1])).Chart), `"version":"1.0.0+abc"`)
	charts[1].Version = ""
	mustContain(t, string(mustRender(t, pool, install(charts[1])).Chart), `"version":"1.0.0"`)
}

func TestAChartWithoutADigestIsReadAfresh(t *testing.T) {
	t.Parallel()
	chart := oneTemplate(t, configMap("old", ""))
	chart.Digest = ""
	mustRender(t, shared, install(chart))
	must(t, os.WriteFile(filepath.Join(chart.Path, "templates/a.yaml"), []byte(configMap("new", "")), 0o600))
	mustContain(t, mustRender(t, shared, install(chart)).Manifest, "name: new")
}

func TestSizesPastTheLimitsAreRefused(t *testing.T) {
	t.Parallel()
	pool := newPool(t, Limits{ChartBytes: mib, RenderedBytes: mib, Objects: 10})
	large, err := loader.Load(writeChart(t, files{"large": strings.Repeat("x", 2*mib)}).Path)
	must(t, err)
	archive, err := chartv2util.Save(large, t.TempDir())
	must(t, err)
	mustFail(t, pool, install(Chart{Path: archive}), Limit, "larger than the maximum")

	item := "{apiVersion: v1, kind: Secret, metadata: {name: s{{ . }} }}"
	for template, want := range map[string]string{
		`{{ repeat 2000000 "#" }}`:                                        "limit of 1MiB; the largest part is output of demo/templates/a.yaml",
		"{{ range until 11 }}\n---\n" + item + "{{ end }}":                "11 objects, more than the limit of 10",
		"kind: List\nitems:{{ range until 11 }}\n- " + item + "{{ end }}": "11 objects, more than the limit of 10",
	} {
		for _, labels := range []map[string]string{nil, origin} {
			request := install(oneTemplate(t, template))
			request.OriginLabels = labels
			if mustFail(t, pool, request, Limit, want).DependsOnCluster {
				t.Errorf("%q depends on no cluster", want)
			}
		}
	}
	mustFail(t, pool, install(oneTemplate(t, aliasBomb())), Limit, "templates/a.yaml", "aliases")
	mustFail(t, pool, install(oneTemplate(t, "a: &a [*a]")), Limit, "nested")

	request := healthy(t)
	request.Values = map[string]any{"a": strings.Repeat("x", maxValuesBytes)}
	mustFail(t, pool, request, Limit, "8MiB")
	request.Values = map[string]any{}
	for range maxValuesDepth {
		request.Values = map[string]any{"a": request.Values}
	}
	mustRender(t, pool, request)
	request.Values = map[string]any{"a": request.Values}
	mustFail(t, pool, request, Limit, "100 levels")
}

func TestDocumentsBehindABareCarriageReturnAreNotDropped(t *testing.T) {
	pool := newPool(t, Limits{})
	const two = "apiVersion: v1\rkind: Secret\rmetadata: {name: a}\r---\rapiVersion: v1\rkind: Secret\rmetadata: {name: b}\r"
	for _, labels := range []map[string]string{nil, origin} {
		for name, kind := range map[string]ErrorKind{"templates/a.yaml": Template, "crds/a.yaml": ChartInvalid} {
			request := install(writeChart(t, files{name: two}))
			request.OriginLabels = labels
			mustFail(t, pool, request, kind, name, "LF or CRLF")
		}
		request := install(oneTemplate(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pem: \"x\r-----END\"}}"))
		request.OriginLabels = labels
		mustRender(t, pool, request)
	}
}

// aliasBomb is small, has few nodes, and stands for 100 MB.
func aliasBomb() string {
	return "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]\n"
}
