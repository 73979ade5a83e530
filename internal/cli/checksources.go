package cli

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/headwaycd/headway/internal/cluster"
)

// sourceLease is held by a source-controller with no label selector. One that has a selector adds a suffix.
const sourceLease = "source-controller-leader-election"

// sourceConflicts names the source-controllers that reconcile Helm sources in a namespace, or in any, and in a shard.
// It knows one by its image, or else by its lease.
func sourceConflicts(ctx context.Context, connected *cluster.Client, namespace string, shard labels.Selector) ([]string, error) {
	clientset, err := kubernetes.NewForConfigAndClient(connected.Config, connected.HTTP)
	if err != nil {
		return nil, err
	}
	deployments, err := clientset.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("looking for source-controller: %w", err)
	}
	leases, err := clientset.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + sourceLease})
	if err != nil {
		return nil, fmt.Errorf("looking for source-controller: %w", err)
	}
	var conflicts []string
	known := map[string]bool{}
	for _, deployment := range deployments.Items {
		args, runs := sourceControllerArgs(&deployment)
		if !runs {
			continue
		}
		known[deployment.Namespace] = true
		reach, err := reachOf(ctx, connected, args, deployment.Namespace, namespace, shard)
		if err != nil {
			return nil, fmt.Errorf("source-controller %s/%s: %w", deployment.Namespace, deployment.Name, err)
		} else if reach != "" {
			conflicts = append(conflicts, fmt.Sprintf("source-controller (Deployment %s/%s) reconciles %s", deployment.Namespace, deployment.Name, reach))
		}
	}
	for _, lease := range leases.Items {
		spec := lease.Spec
		if !known[lease.Namespace] && spec.HolderIdentity != nil && *spec.HolderIdentity != "" && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil &&
			time.Since(spec.RenewTime.Time) < time.Duration(*spec.LeaseDurationSeconds)*time.Second {
			conflicts = append(conflicts, fmt.Sprintf("a source-controller with no label selector holds the Lease %s/%s", lease.Namespace, lease.Name))
		}
	}
	return conflicts, nil
}

// sourceControllerArgs returns the arguments of a Deployment's source-controller, if it runs one.
func sourceControllerArgs(deployment *appsv1.Deployment) ([]string, bool) {
	containers := deployment.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return strings.Contains(path.Base(c.Image), "source-controller") })
	if i < 0 || *deployment.Spec.Replicas == 0 && deployment.Status.Replicas == 0 {
		return nil, false
	}
	return slices.Concat(containers[i].Command, containers[i].Args), true
}

// reachOf says which of the Helm sources in a namespace and a shard a source-controller in home reconciles, if any.
func reachOf(ctx context.Context, connected *cluster.Client, args []string, home, namespace string, shard labels.Selector) (string, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	selector, everywhere := flags.String("watch-label-selector", "", ""), flags.Bool("watch-all-namespaces", true, "")
	switch err := flags.Parse(args); {
	case err != nil:
		return "", err
	case *everywhere && *selector == "":
		return "every Helm source", nil
	case !*everywhere && namespace != "" && namespace != home:
		return "", nil
	case !*everywhere:
		namespace = home
	}
	for _, kind := range []string{sourcev1.HelmRepositoryKind, sourcev1.HelmChartKind, sourcev1.OCIRepositoryKind} {
		ref := cluster.Ref{Group: sourcev1.GroupVersion.Group, Version: sourcev1.GroupVersion.Version, Kind: kind, Namespace: namespace}
		sources, err := connected.ListMetadata(ctx, ref, *selector)
		if err != nil {
			return "", err
		}
		for _, source := range sources {
			if shard.Matches(labels.Set(source.Labels)) {
				return fmt.Sprintf("%s %s/%s", kind, source.Namespace, source.Name), nil
			}
		}
	}
	return "", nil
}
