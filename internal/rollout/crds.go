package rollout

import (
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/readiness"
)

const crdKind = "CustomResourceDefinition"

// CRDRef names a CustomResourceDefinition.
func CRDRef(name string) cluster.Ref {
	return cluster.Ref{Group: "apiextensions.k8s.io", Version: "v1", Kind: crdKind, Name: name}
}

// applyCRDs sends a chart's crds/ as the policy says, and reports whether it wrote any. They are
// never deleted or rolled back.
func (r *Release) applyCRDs(ctx context.Context, crds []manifest.Object, policy helmv2.CRDsPolicy) (bool, error) {
	written := make([]bool, len(crds))
	w := &writer{client: r.Client, serverSide: true, write: cluster.Write{Force: true, MetadataOnly: true}}
	err := inOrder(crds, kindOfObject, func(i int, object manifest.Object) error {
		crd, err := r.place(ctx, object, i)
		if err != nil {
			return err
		}
		if policy != helmv2.CreateReplace {
			if _, err := r.Client.GetMetadata(ctx, crd.ref); !apierrors.IsNotFound(err) {
				return explain(crd, err)
			}
		}
		written[i] = true
		_, _, err = w.put(ctx, crd)
		return err
	})
	return slices.Contains(written, true), err
}

// awaitCRDs waits until the chart's crds/ are established.
func (x *run) awaitCRDs(ctx context.Context) (*Wait, error) {
	if !x.watching(forStep) {
		targets := make([]readiness.Target, len(x.at.CRDs))
		for i, name := range x.at.CRDs {
			targets[i].Ref = CRDRef(name)
		}
		x.startWatch(x.key(forStep), targets, readiness.Options{})
	}
	defer x.Client.Discovery.Invalidate()
	return x.await(ctx)
}

func crdNames(objects []manifest.Object) []string {
	var names []string
	for _, object := range objects {
		if object.Kind == crdKind {
			names = append(names, object.Name)
		}
	}
	return names
}

// definesGroup reports whether one of the objects is a CRD in an API group.
func definesGroup(objects []manifest.Object, group string) bool {
	return slices.ContainsFunc(objects, func(object manifest.Object) bool {
		_, own, _ := strings.Cut(object.Name, ".")
		return object.Kind == crdKind && own == group
	})
}
