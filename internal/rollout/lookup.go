package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/render"
)

// maxLookups bounds the queries that a checkpoint remembers. Later ones are answered all the same.
const maxLookups = 200

// lookupLog answers a render's queries, and notes what they found.
type lookupLog struct {
	release *Release
	seen    []record.Lookup
}

func (l *lookupLog) answer(ctx context.Context, query render.Query) ([]byte, error) {
	lookup := record.Lookup{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: query.Namespace, Name: query.Name}
	found, err := l.release.lookUp(ctx, &lookup)
	if err == nil && len(l.seen) < maxLookups && !slices.Contains(l.seen, lookup) {
		l.seen = append(l.seen, lookup)
	}
	return found, err
}

// lookUp answers a query as the release's identity, and sets its digest.
func (r *Release) lookUp(ctx context.Context, lookup *record.Lookup) ([]byte, error) {
	gvk := schema.FromAPIVersionAndKind(lookup.APIVersion, lookup.Kind)
	ref := cluster.Ref{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Namespace: lookup.Namespace, Name: lookup.Name}
	lookup.Digest = ""
	found, err := r.Client.Get(ctx, ref)
	switch {
	case gone(err):
		return nil, nil
	case err != nil:
		return nil, explain(placed{ref: ref}, err)
	}
	lookup.Digest, err = r.digestOutside(found, lookup.Name == "")
	return found, err
}

// digestOutside digests an answer without what changes on its own, or through the release itself.
func (r *Release) digestOutside(answer []byte, isList bool) (string, error) {
	var list struct {
		Items []map[string]any `json:"items"`
	}
	var err error
	if isList {
		err = json.Unmarshal(answer, &list)
	} else {
		list.Items = make([]map[string]any, 1)
		err = json.Unmarshal(answer, &list.Items[0])
	}
	outside := slices.DeleteFunc(list.Items, func(item map[string]any) bool {
		object := unstructured.Unstructured{Object: item}
		marks := manifest.Metadata{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		unstructured.RemoveNestedField(item, "status", "conditions")
		return marks.Includes(manifest.Ownership(r.Name, r.Namespace)) || marks.Annotations[releasev1.HookAnnotation] != "" ||
			marks.Labels["owner"] == "helm" || isList && len(object.GetOwnerReferences()) > 0
	})
	if err != nil || len(outside) == 0 {
		return "", err
	}
	hash := sha256.New()
	err = json.NewEncoder(hash).Encode(outside)
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}
