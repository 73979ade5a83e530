package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

func (t *trial) measureInstall(set []*release) {
	t.setValues(set, "image: {tag: v1}")
	t.measure("install", len(set), 0, func() { t.deploy(set) })
}

func (t *trial) measureUpgrade(set []*release) {
	t.setValues(set, "image: {tag: v2}")
	t.measure("upgrade", len(set), 0, func() { t.deploy(set) })
}

func fleet(t *trial) {
	t.addSource()
	set := t.newReleases("fleet", fleetChart, t.size)
	t.measureInstall(set)
	t.measureUpgrade(set)
	if t.floor == nil {
		t.measure("requested recheck", len(set), 0, func() { t.recheck(set) })
	}
}

func periodic(t *trial) {
	const rounds = 4
	t.addSource()
	set := t.newReleases("fleet", fleetChart, t.size)
	for _, r := range set {
		r.Spec.Interval.Duration = t.opts.idle / rounds
		r.Spec.Chart.Spec.Interval = &metav1.Duration{Duration: time.Hour}
	}
	t.deploy(set)
	t.pause(quiet)
	t.measureRest(fmt.Sprintf("%d intervals", rounds), len(set))
}

func largeFleet(t *trial) {
	t.addSource()
	set := t.newReleases("fleet", fleetChart, t.size)
	t.measureInstall(set)
	if t.floor != nil {
		return
	}
	fresh := t.newReleases("fresh", fleetChart, 1)
	t.settle()
	t.killControllers()
	downloads := t.repo.Downloads()
	t.measure("restart, until a new release is Ready", 1, 5*time.Second, func() {
		t.restartControllers()
		t.deploy(fresh)
	})
	t.pause(t.opts.idle)
	t.remark(func(row) string {
		writes := t.proxy.Snapshot().Writes().Where(func(r proxy.Request) bool {
			return strings.HasPrefix(r.Namespace, "fleet-") || strings.HasPrefix(r.Name, "fleet-")
		})
		return fmt.Sprintf("%d writes for %d settled releases, %d chart downloads", len(writes), len(set), t.repo.Downloads()-downloads)
	})
}

// bulk installs and upgrades one release with a number of objects or of hooks.
func bulk(what string) func(*trial) {
	return func(t *trial) {
		t.addSource()
		t.deploy(t.newReleases("warm", bulkChart, 1))
		for _, n := range []int{max(t.size/10, 1), t.size} {
			set := t.newReleases("bulk", bulkChart, 1)
			for version, action := range []string{"install", "upgrade"} {
				t.setValues(set, fmt.Sprintf("{%s: %d, version: %d}", what, n, version))
				t.measure(fmt.Sprintf("%s %d", action, n), 1, 0, func() { t.deploy(set) })
			}
		}
	}
}

func publicCharts(t *trial) {
	archives, _ := filepath.Glob(filepath.Join(t.opts.chartsDir, "*.tgz"))
	if t.opts.chartsDir == "" || len(archives) == 0 {
		t.err = errors.New("-charts must name a folder of .tgz charts")
		return
	}
	if t.size > 0 {
		archives = archives[:min(t.size, len(archives))]
	}
	var set []*release
	for _, path := range archives {
		t.do(func() error {
			r, err := t.releaseOfArchive(path)
			set = append(set, r)
			return err
		})
	}
	t.addSource()
	for revision, action := range []string{"install", "upgrade"} {
		for _, r := range set {
			t.do(func() error { return t.setPublicValues(r, revision) })
		}
		t.measure(action, len(set), 0, func() { t.deploy(set) })
	}
}

func (t *trial) releaseOfArchive(path string) (*release, error) {
	archive, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	name, version, err := t.repo.AddArchive(archive)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r := t.newReleases(name, name, 1)[0]
	r.Spec.Chart.Spec.Version = version
	r.Spec.Install = &helmv2.Install{DisableWait: true}
	r.Spec.Upgrade = &helmv2.Upgrade{DisableWait: true}
	return r, t.err
}

// setPublicValues gives a chart its values file, and a change under "global", which schemas leave open.
func (t *trial) setPublicValues(r *release, revision int) error {
	content, err := os.ReadFile(filepath.Join(t.opts.chartsDir, r.Name+".values.yaml"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	values := map[string]any{}
	if err := yaml.Unmarshal(content, &values); err != nil {
		return err
	}
	global := map[string]any{"benchmark": revision}
	if given, ok := values["global"].(map[string]any); ok {
		maps.Copy(global, given)
	}
	values["global"] = global
	if content, err = yaml.Marshal(values); err != nil {
		return err
	}
	t.setValues([]*release{r}, string(content))
	return t.err
}
