package preview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/cli/job"
	"github.com/headwaycd/headway/internal/controller/source"
	"github.com/headwaycd/headway/internal/manifest"
)

// maxFileBytes is far beyond any set of objects that a cluster would store.
const maxFileBytes = 64 << 20

// ReadFile returns the objects in a file of YAML or JSON.
func ReadFile(name string, file io.Reader) ([]manifest.Object, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxFileBytes>>20)
	}
	objects, err := manifest.ParseFile(name, string(data))
	if err != nil {
		if located := job.LocateFault(data); located != nil {
			err = fmt.Errorf("%s: %w", name, located)
		}
	}
	return objects, err
}

// IsRelease reports whether an object is a HelmRelease or an Application.
func IsRelease(object manifest.Object) bool {
	kind := object.GroupVersionKind()
	return kind.Group == v1alpha1.ApplicationGroupVersion.Group || kind.Group == helmv2.GroupVersion.Group && kind.Kind == helmv2.HelmReleaseKind
}

// decode refuses unknown fields, as the API server would.
func decode(object manifest.Object, into client.Object) error {
	unknown, err := strictjson.UnmarshalStrict(object.JSON, into)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("%s: %s %s: %s", object.Source, object.Kind, object.Name, strings.ReplaceAll(err.Error(), "\n", ", "))
	}
	into.SetNamespace(object.Namespace)
	return nil
}

// overlay reads the objects in the files as if they had been applied: sources, and values.
type overlay struct {
	client.Client
	objects []manifest.Object
}

func (o overlay) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	kind, err := o.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	for _, object := range o.objects {
		if object.GroupVersionKind().GroupKind() != kind.GroupKind() || object.Name != key.Name || object.Namespace != key.Namespace {
			continue
		}
		if published, ok := into.(source.Upstream); ok && kind.Kind != sourcev1.HelmRepositoryKind && kind.Kind != sourcev1.OCIRepositoryKind &&
			kind.Kind != sourcev1.HelmChartKind {
			return o.Client.Get(ctx, key, published) // Only its own controller can make its artifact.
		}
		err := decode(object, into)
		if secret, ok := into.(*corev1.Secret); ok && len(secret.StringData) > 0 {
			mergeStringData(secret)
		}
		return err
	}
	return o.Client.Get(ctx, key, into, options...)
}

func mergeStringData(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
}
