package main

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// variant installs one release and then many, each changed by adapt, and upgrades the many.
func (t *trial) variant(adapt func(*release)) []*release {
	t.addSource()
	one, set := t.newReleases("one", fleetChart, 1), t.newReleases("fleet", fleetChart, t.size)
	for _, r := range append(one, set...) {
		adapt(r)
	}
	t.measure("install the first", 1, 0, func() { t.deploy(one) })
	t.measureInstall(set)
	t.measureUpgrade(set)
	return set
}

func fromOCI(t *trial) {
	t.create(sourceNamespace, fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: %[1]s}, spec: {
		interval: 1h, url: "%[2]s/%[1]s", insecure: true, ref: {semver: "*"},
		layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}}}`, fleetChart, t.repo.OCIURL()))
	t.awaitObject(sourcev1.GroupVersion.WithResource("ocirepositories"), sourceNamespace, fleetChart)
	t.variant(func(r *release) {
		r.Spec.Chart = nil
		r.Spec.ChartRef = &helmv2.CrossNamespaceSourceReference{Kind: sourcev1.OCIRepositoryKind, Namespace: sourceNamespace, Name: fleetChart}
	})
}

func impersonated(t *trial) {
	t.variant(func(r *release) {
		r.Spec.ServiceAccountName = "default"
		t.create(r.Namespace, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
			subjects: [{kind: ServiceAccount, name: default}]}`)
	})
}

func postRendered(t *trial) {
	t.variant(func(r *release) {
		r.Spec.PostRenderers = []helmv2.PostRenderer{{Kustomize: &helmv2.Kustomize{Patches: []kustomize.Patch{{
			Target: &kustomize.Selector{Kind: "Deployment"},
			Patch:  `[{"op": "add", "path": "/spec/revisionHistoryLimit", "value": 3}]`,
		}}}}}
	})
}

func drift(t *trial) {
	set := t.variant(func(r *release) { r.Spec.DriftDetection = &helmv2.DriftDetection{Mode: helmv2.DriftDetectionEnabled} })
	t.measure("check, no drift", len(set), 0, func() { t.recheck(set) })

	core := t.cluster.Clientset().CoreV1()
	t.inParallel(len(set), func(i int) error {
		return core.ConfigMaps(set[i].Namespace).Delete(t.ctx, set[i].Name+"-"+fleetChart, metav1.DeleteOptions{})
	})
	t.measure("check and correct", len(set), 0, func() { t.recheck(set) })
	t.inParallel(len(set), func(i int) error {
		_, err := core.ConfigMaps(set[i].Namespace).Get(t.ctx, set[i].Name+"-"+fleetChart, metav1.GetOptions{})
		return err
	})
}

func applications(t *trial) {
	t.addSource()
	t.create("", fmt.Sprintf(`{apiVersion: headwaycd.io/v1alpha1, kind: ApplicationDefinition, metadata: {name: site}, spec: {
		names: {kind: Site, plural: sites}, schema: {type: object, properties: {replicaCount: {type: integer}}},
		release: {chart: {spec: {chart: %s, sourceRef: {kind: HelmRepository, name: %s, namespace: %s}}}}}}`, fleetChart, sourceName, sourceNamespace))
	sites := schema.GroupVersionResource{Group: "apps.headwaycd.io", Version: "v1alpha1", Resource: "sites"}
	t.awaitObject(schema.GroupVersionResource{Group: "headwaycd.io", Version: "v1alpha1", Resource: "applicationdefinitions"}, "", "site")
	t.pause(newCRDAge)

	names := t.newReleases("site", fleetChart, t.size)
	t.measure("install", len(names), 0, func() {
		t.inParallel(len(names), func(i int) error {
			return t.cluster.Apply(t.ctx, names[i].Namespace,
				fmt.Appendf(nil, "{apiVersion: %s, kind: Site, metadata: {name: %s}, spec: {replicaCount: 1}}", sites.GroupVersion(), names[i].Name))
		})
		for _, name := range names {
			t.awaitObject(sites, name.Namespace, name.Name)
		}
	})
	t.settle()
	t.measureRest("at rest", len(names))
}
