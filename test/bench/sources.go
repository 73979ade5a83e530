package main

import "time"

func sourceReturn(t *trial) {
	t.opts.limit = min(t.opts.limit, promptLimit)
	first := t.newReleases("first", bulkChart, 1)
	t.setValues(first, "objects: 1")
	t.submit(first)
	t.pause(quiet)
	t.measure("HelmRepository created", 1, time.Second, func() {
		t.create(sourceNamespace, t.repo.Manifest(sourceName))
		t.await(first, isReady)
	})

	// Nothing announces that a server is back, so this is a measure of the back-off.
	second := t.newReleases("second", fleetChart, 1)
	t.repo.SetDown(true)
	t.submit(second)
	t.pause(5 * time.Second)
	t.measure("server back after 5 s", 1, 0, func() {
		t.repo.SetDown(false)
		t.await(second, isReady)
	})
}

func largeIndex(t *trial) {
	t.repo.PadIndex(25_000_000)
	set := t.newReleases("fleet", fleetChart, t.size)
	t.measure("fetch and install", len(set), 0, func() {
		t.create(sourceNamespace, t.repo.Manifest(sourceName))
		t.deploy(set)
	})
}
