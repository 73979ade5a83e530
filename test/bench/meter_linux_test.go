package main

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/process"
)

func TestMeterCountsTheWorkOfDescendants(t *testing.T) {
	t.Parallel()
	parent, err := process.Start(process.Spec{
		Path:    "/bin/sh",
		Args:    []string{"-c", "(i=0; while [ $i -lt 1000000 ]; do i=$((i+1)); done) & wait; sleep 60"},
		LogPath: filepath.Join(t.TempDir(), "log"),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()

	var m meter
	m.follow(parent.PID())
	cluster.Eventually(t, func() error {
		if used := m.sample(); used.cpu < 100*time.Millisecond || used.pss == 0 || used.rss < used.pss {
			return errors.New("the busy child of an idle parent is not counted")
		}
		return nil
	})
}
