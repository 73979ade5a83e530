package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/headwaycd/headway/test/rig"
)

const pollInterval = 50 * time.Millisecond

var sites = schema.GroupVersionResource{Group: "apps.headwaycd.io", Version: "v1alpha1", Resource: "sites"}

func (d demo) installRelease(ctx context.Context) error {
	fmt.Println("\n1. A Flux HelmRelease (examples/release.yaml) installs the chart \"web\".")
	if err := d.applyExample(ctx, "release.yaml"); err != nil {
		return err
	}
	release, err := rig.AwaitRelease(ctx, d.cluster, namespace, "web", rig.Ready)
	if err != nil {
		return err
	}
	show("HelmRelease web", release.Status.Conditions)
	deployment, err := d.cluster.Clientset().AppsV1().Deployments(namespace).Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		return err
	}
	fmt.Printf("   Deployment web   %d of %d Pods ready\n", deployment.Status.ReadyReplicas, deployment.Status.Replicas)
	return nil
}

func (d demo) orderSite(ctx context.Context) error {
	fmt.Println("\n2. The platform offers that chart as the kind Site (examples/catalogue.yaml), and a tenant orders one.")
	if err := d.applyExample(ctx, "catalogue.yaml"); err != nil {
		return err
	}
	// The kind exists once the controller has made its CRD.
	if err := retry(ctx, func() error { return d.applySite(ctx, "{replicas: 2}") }); err != nil {
		return err
	}
	return d.awaitSite(ctx, "Ready")
}

func (d demo) breakSite(ctx context.Context) error {
	fmt.Println("\n3. The tenant points the Site at a Secret that does not exist.")
	if err := d.applySite(ctx, "{replicas: 2, existingSecret: shop-credentials}"); err != nil {
		return err
	}
	return d.awaitSite(ctx, "Blocked")
}

func (d demo) repairSite(ctx context.Context) error {
	fmt.Println("\n4. The Secret is created, and the same rollout carries on.")
	if err := d.cluster.Apply(ctx, namespace, []byte("{apiVersion: v1, kind: Secret, metadata: {name: shop-credentials}}")); err != nil {
		return err
	}
	return d.awaitSite(ctx, "Ready")
}

func (d demo) applySite(ctx context.Context, spec string) error {
	return d.cluster.Apply(ctx, namespace, fmt.Appendf(nil, "{apiVersion: %s, kind: Site, metadata: {name: shop}, spec: %s}", sites.GroupVersion(), spec))
}

// awaitSite shows the Site once the condition is True for its present spec.
func (d demo) awaitSite(ctx context.Context, condition string) error {
	return retry(ctx, func() error {
		object, err := d.cluster.Dynamic().Resource(sites).Namespace(namespace).Get(ctx, "shop", metav1.GetOptions{})
		if err != nil {
			return err
		}
		var site struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &site); err != nil {
			return err
		}
		c := meta.FindStatusCondition(site.Status.Conditions, condition)
		if c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("the Site is not %s: %v", condition, site.Status.Conditions)
		}
		show("Site shop", site.Status.Conditions)
		return nil
	})
}

// retry returns nil once try does, or try's last error when the context ends.
func retry(ctx context.Context, try func() error) (err error) {
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		err = try()
		return err == nil, nil
	})
	return err
}

func show(object string, conditions []metav1.Condition) {
	for _, c := range conditions {
		if slices.Contains([]string{"Ready", "Blocked"}, c.Type) {
			fmt.Printf("   %-16s %s=%s (%s): %s\n", object, c.Type, c.Status, c.Reason, c.Message)
		}
	}
}
