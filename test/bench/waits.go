package main

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/rig"
)

const (
	absentImage   = "image: {repository: sim.test/absent}"
	missingSecret = "{volumes: [{name: v, secret: {secretName: db-password}}], volumeMounts: [{name: v, mountPath: /v}]}"
	// promptLimit ends the wait for what should take seconds, and with Flux may never happen.
	promptLimit = time.Minute
)

// crowd fills a namespace with Secrets of 300 KiB that do not compress.
func (t *trial) crowd(namespace string, n int) {
	content := make([]byte, 300<<10)
	_, _ = rand.Read(content) // It never fails.
	t.inParallel(n, func(i int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other-", i)}, Data: map[string][]byte{"k": content}}
		_, err := t.cluster.Clientset().CoreV1().Secrets(namespace).Create(t.ctx, secret, metav1.CreateOptions{})
		return err
	})
}

func hookSecret(t *trial) {
	t.addSource()
	set := t.newReleases("hooked", fleetChart, 1)
	setVersion := func(version int) {
		t.setValues(set, fmt.Sprintf("{hookSecret: true, image: {tag: v%d}}", version))
		t.deploy(set)
	}
	setVersion(1)
	setVersion(2) // The first upgrade alone has no superseded record before it.
	t.settle()
	t.measure("upgrade alone", 1, 0, func() { setVersion(3) })
	t.crowd(set[0].Namespace, t.size)
	t.pause(quiet)
	t.measure(fmt.Sprintf("upgrade beside %d Secrets", t.size), 1, 0, func() { setVersion(4) })
}

// block starts releases that never become ready, and lets the contender take them as far as it will.
func (t *trial) block(n int, timeout time.Duration) []*release {
	set := t.newReleases("stuck", fleetChart, n)
	for _, r := range set {
		r.Spec.Timeout = &metav1.Duration{Duration: timeout}
	}
	t.setValues(set, absentImage)
	t.submit(set)
	t.pause(quiet)
	t.settle()
	return set
}

func (t *trial) measureHealthy(behind int) {
	healthy := t.newReleases("healthy", fleetChart, 1)
	t.opts.limit = min(t.opts.limit, promptLimit)
	t.measure(fmt.Sprintf("healthy behind %d", behind), 1, 2*time.Second, func() { t.deploy(healthy) })
}

func behindStuck(t *trial) {
	t.addSource()
	t.block(t.size, 5*time.Minute)
	t.measureHealthy(t.size)
}

func manyBlocked(t *trial) {
	t.addSource()
	t.block(t.size, time.Hour)
	t.measureRest("at rest", t.size)
	t.measureHealthy(t.size)
}

func correctedImage(t *trial) {
	t.addSource()
	set := t.block(t.size, 5*time.Minute)
	t.setValues(set, "image: {tag: v1}")
	t.opts.limit = min(t.opts.limit, promptLimit)
	t.measure("correction to Ready", len(set), 2*time.Second, func() { t.deploy(set) })
	t.remarkHistory(set[0])
}

// breakages maps a release's name to its values, what its namespace holds, and what its status must name.
var breakages = map[string]struct{ values, objects, cause string }{
	"image":   {values: absentImage, cause: "sim.test/absent"},
	"secret":  {values: missingSecret, cause: "db-password"},
	"crash":   {values: "image: {repository: sim.test/exit-173}", cause: "173"},
	"storage": {values: "{storageClass: fast-disks, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}", cause: "fast-disks"},
	"account": {values: "serviceAccount: {create: false, name: deployer}", cause: "deployer"},
	"quota":   {values: "{}", objects: `{apiVersion: v1, kind: ResourceQuota, metadata: {name: no-pods}, spec: {hard: {pods: "0"}}}`, cause: "no-pods"},
	"policy": {
		values:  "{}",
		objects: "{apiVersion: v1, kind: Namespace, metadata: {name: NAMESPACE, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
		cause:   "restricted",
	},
}

func causes(t *trial) {
	t.addSource()
	var set []*release
	for name, b := range breakages {
		one := t.newReleases(name, fleetChart, 1)
		t.setValues(one, b.values)
		t.create(one[0].Namespace, strings.ReplaceAll(b.objects, "NAMESPACE", one[0].Namespace))
		set = append(set, one...)
	}
	t.opts.limit = min(t.opts.limit, promptLimit/3)
	t.measure("all named in the status", len(set), 5*time.Second, func() {
		t.submit(set)
		t.await(set, func(r *release) bool {
			return r.Name != "" && strings.Contains(rig.Conditions(r), breakages[r.Name].cause)
		})
	})
}

func lateSecret(t *trial) {
	t.addSource()
	set := t.newReleases("late", fleetChart, 1)
	set[0].Spec.Timeout = &metav1.Duration{Duration: 3 * time.Second}
	t.setValues(set, missingSecret)
	t.submit(set)
	t.await(set, func(r *release) bool { return r.Status.Failures > 0 })
	t.pause(time.Second)
	t.opts.limit = min(t.opts.limit, promptLimit)
	t.measure("Secret to Ready", 1, 2*time.Second, func() {
		t.create(set[0].Namespace, "{apiVersion: v1, kind: Secret, metadata: {name: db-password}}")
		t.await(set, isReady)
	})
	t.remarkHistory(set[0])
}

func chain(t *trial) {
	t.addSource()
	set := t.newReleases("link", fleetChart, t.size)
	for i, r := range set[1:] {
		r.Spec.DependsOn = []helmv2.DependencyReference{{Namespace: set[i].Namespace, Name: set[i].Name}}
	}
	t.measure("install", len(set), 5*time.Second, func() { t.deploy(set) })
}
