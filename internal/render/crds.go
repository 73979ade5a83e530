package render

import (
	"encoding/json"
	"path/filepath"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/internal/manifest"
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// crd is an object from a crds/ folder, and the kinds that it makes the cluster serve.
type crd struct {
	manifest.Object
	serves []schema.GroupVersionKind
}

// readCRDs collects crds/. Helm installs those before it renders, so the templates must see them as present.
func (r *rendering) readCRDs(result *Result) error {
	if r.Request.SkipCRDs {
		return nil
	}
	for _, file := range r.chart.CRDObjects() {
		crds, err := r.source.parseCRDs(file)
		if err != nil {
			return failure(ChartInvalid, "%v", err)
		}
		for _, c := range crds {
			c.Source = filepath.ToSlash(file.Filename)
			if labels := r.Request.OriginLabels; labels != nil {
				if c.GroupVersionKind().GroupKind() != crdKind {
					continue
				}
				if c.JSON, err = c.Stamped(c.Namespace, manifest.Metadata{Labels: labels}); err != nil {
					return failure(ChartInvalid, "%s: %v", c.Source, err)
				}
			}
			result.CRDs = append(result.CRDs, c.Object)
			r.assumeServed(c.serves)
		}
	}
	r.lookups.crds = result.CRDs
	return nil
}

func (r *rendering) assumeServed(kinds []schema.GroupVersionKind) {
	for _, kind := range kinds {
		groupVersion := kind.GroupVersion().String()
		if r.capabilities.APIVersions.Has(groupVersion + "/" + kind.Kind) {
			continue
		}
		r.lookups.unserved = append(r.lookups.unserved, kind)
		r.capabilities = r.capabilities.Copy()
		versions := slices.Clip(r.capabilities.APIVersions)
		if !versions.Has(groupVersion) {
			versions = append(versions, groupVersion)
		}
		versions = append(versions, groupVersion+"/"+kind.Kind)
		r.capabilities.APIVersions = versions
	}
}

func (l *loaded) parseCRDs(file chartv2.CRD) ([]crd, error) {
	if crds, ok := l.crds[file.File]; ok {
		return crds, nil
	}
	objects, err := manifest.ParseFile(filepath.ToSlash(file.Filename), string(file.File.Data))
	if err != nil {
		return nil, err
	}
	crds := make([]crd, len(objects))
	for i, object := range objects {
		crds[i] = crd{Object: object, serves: servedKinds(object)}
	}
	l.crds[file.File] = crds
	return crds, nil
}

func servedKinds(object manifest.Object) []schema.GroupVersionKind {
	var definition struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Served bool
			}
		}
	}
	if object.GroupVersionKind().GroupKind() != crdKind || json.Unmarshal(object.JSON, &definition) != nil {
		return nil // The API server explains a malformed definition better.
	}
	var kinds []schema.GroupVersionKind
	for _, version := range definition.Spec.Versions {
		if version.Served {
			kinds = append(kinds, schema.GroupVersionKind{Group: definition.Spec.Group, Version: version.Name, Kind: definition.Spec.Names.Kind})
		}
	}
	return kinds
}
