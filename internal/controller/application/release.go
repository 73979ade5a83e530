package application

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"helm.sh/helm/v4/pkg/strvals"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/application/structural"
)

const (
	defaultInterval = 10 * time.Minute
	// generationAnnotation holds the generation of the Application whose values a HelmRelease carries.
	generationAnnotation = "headwaycd.io/generation"
)

// Release returns the HelmRelease that an Application stands for under the definition's accepted spec, or under its
// spec if none has been accepted yet. It does no I/O, and changes neither argument.
func Release(definition *v1alpha1.ApplicationDefinition, app *v1alpha1.Application) (*helmv2.HelmRelease, error) {
	spec := cmp.Or(definition.Status.Accepted, &definition.Spec)
	hr, err := generate(spec.Release, definition)
	if err != nil {
		return nil, err
	}
	hr.Namespace, hr.Name = app.Namespace, ReleaseName(spec.Names.Kind, app.Name)
	hr.Labels[v1alpha1.DefinitionLabel], hr.Labels[v1alpha1.ApplicationLabel] = definition.Name, app.Name
	hr.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(app, v1alpha1.ApplicationGroupVersion.WithKind(spec.Names.Kind)),
	}
	hr.Annotations[generationAnnotation] = strconv.FormatInt(app.Generation, 10)
	inheritRetry(hr, app)
	hr.Spec.ServiceAccountName = cmp.Or(hr.Spec.ServiceAccountName, identityName(definition.Name))
	for i, ref := range hr.Spec.ValuesFrom {
		// The object is in the tenant's namespace, and as a --set string its content could name any other path.
		hr.Spec.ValuesFrom[i].Literal = ref.TargetPath != ""
	}

	values, err := tenantValues(spec, app)
	if err != nil {
		return nil, err
	}
	structural.Strip(values, fixedPaths(&hr.Spec))
	raw, err := json.Marshal(chartutil.MergeMaps(values, inlineValues(&hr.Spec)))
	if err != nil {
		return nil, err
	}
	hr.Spec.Values = &extv1.JSON{Raw: raw}
	return hr, nil
}

// ReleaseName returns the name of an Application's HelmRelease.
func ReleaseName(kind, name string) string { return releasePrefix(kind) + name }

// releasePrefix keeps the releases of different kinds apart. A kind has no hyphen, so names cannot collide.
func releasePrefix(kind string) string { return strings.ToLower(kind) + "-" }

// generate is where every HelmRelease starts: a partial spec laid over the defaults, and what its origin hands down.
func generate(partial runtime.RawExtension, origin metav1.Object) (*helmv2.HelmRelease, error) {
	hr := &helmv2.HelmRelease{
		TypeMeta:   metav1.TypeMeta{APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind},
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       helmv2.HelmReleaseSpec{Interval: metav1.Duration{Duration: defaultInterval}, Install: cautiousInstall(), Upgrade: cautiousUpgrade()},
	}
	unknown, err := strictjson.UnmarshalStrict(partial.Raw, &hr.Spec)
	if err = errors.Join(append(unknown, err)...); err == nil {
		err = checkPartial(&hr.Spec)
	}
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidRelease, "release: %v", err).forGood()
	}
	setDefaults(&hr.Spec)
	inheritRetry(hr, origin)
	return hr, nil
}

func cautiousInstall() *helmv2.Install { return &helmv2.Install{DisableTakeOwnership: true} }
func cautiousUpgrade() *helmv2.Upgrade { return &helmv2.Upgrade{DisableTakeOwnership: true} }

func checkPartial(spec *helmv2.HelmReleaseSpec) error {
	switch {
	case (spec.Chart == nil) == (spec.ChartRef == nil):
		return errors.New("exactly one of chart and chartRef must be set")
	case spec.Suspend:
		return errors.New("suspend belongs on the generated HelmRelease, where it is left alone")
	case spec.Values != nil && json.Unmarshal(spec.Values.Raw, new(map[string]any)) != nil:
		return errors.New("values must be an object")
	}
	return nil
}

// setDefaults includes the defaults of the HelmRelease CRD, so that a generated spec equals its stored form.
func setDefaults(spec *helmv2.HelmReleaseSpec) {
	spec.Install, spec.Upgrade = cmp.Or(spec.Install, cautiousInstall()), cmp.Or(spec.Upgrade, cautiousUpgrade())
	if spec.Chart != nil {
		chart := &spec.Chart.Spec
		chart.Version, chart.ReconcileStrategy = cmp.Or(chart.Version, "*"), cmp.Or(chart.ReconcileStrategy, "ChartVersion")
		if chart.Verify != nil {
			chart.Verify.Provider = cmp.Or(chart.Verify.Provider, "cosign")
		}
	}
	if spec.Uninstall != nil {
		spec.Uninstall.DeletionPropagation = new(spec.Uninstall.GetDeletionPropagation())
	}
}

func inheritRetry(hr *helmv2.HelmRelease, origin metav1.Object) {
	if origin.GetAnnotations()[v1alpha1.RetryAnnotation] == v1alpha1.RetryNever {
		hr.Annotations[v1alpha1.RetryAnnotation] = v1alpha1.RetryNever
	}
}

// tenantValues applies the schema's defaults itself, because a watch does not tell of a new default.
func tenantValues(spec *v1alpha1.ApplicationDefinitionSpec, app *v1alpha1.Application) (map[string]any, error) {
	values, err := storedValues(app)
	if err != nil || spec.Schema == nil {
		return values, err
	}
	schema, err := parseSchema(spec.Schema)
	if err != nil {
		return nil, err
	}
	structural.Default(schema, values)
	return values, nil
}

func parseSchema(written *runtime.RawExtension) (*structural.Schema, error) {
	schema, err := structural.Parse(written.Raw)
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidSchema, "schema: %v", err).forGood()
	}
	return schema, nil
}

func storedValues(app *v1alpha1.Application) (map[string]any, error) {
	values := map[string]any{}
	if app.Spec != nil {
		if err := json.Unmarshal(app.Spec.Raw, &values); err != nil {
			return nil, fmt.Errorf("spec of %s: %w", app.Name, err)
		}
	}
	return values, nil
}

// inlineValues keeps integers exact, unlike HelmRelease.GetValues.
func inlineValues(spec *helmv2.HelmReleaseSpec) map[string]any {
	values := map[string]any{}
	if spec.Values != nil {
		_ = json.Unmarshal(spec.Values.Raw, &values) // Values that are no object are refused by checkPartial.
	}
	return values
}

// fixedPaths adds the target paths of valuesFrom to the inline values, since a tenant's value would win over them.
func fixedPaths(spec *helmv2.HelmReleaseSpec) map[string]any {
	fixed := inlineValues(spec)
	for _, ref := range spec.ValuesFrom {
		// A path that does not parse fails the release, with a message of its own.
		if path, err := strvals.Parse(ref.TargetPath + "=true"); ref.TargetPath != "" && err == nil {
			fixed = chartutil.MergeMaps(path, fixed)
		}
	}
	return fixed
}

// uninstallCause says which difference between two releases would make the release controller uninstall, or "".
func uninstallCause(old, next *helmv2.HelmRelease) string {
	switch {
	case chartIdentity(old) != chartIdentity(next):
		return "another chart"
	case old.GetReleaseNamespace() != next.GetReleaseNamespace():
		return "another target namespace"
	case old.GetStorageNamespace() != next.GetStorageNamespace():
		return "another storage namespace"
	case old.GetReleaseName() != next.GetReleaseName():
		return "another release name"
	case !equal(old.Spec.KubeConfig, next.Spec.KubeConfig):
		return "another cluster"
	}
	return ""
}

// chartIdentity takes another chartRef for another chart, since the name behind it is not known here.
func chartIdentity(hr *helmv2.HelmRelease) string {
	if ref := hr.Spec.ChartRef; ref != nil {
		return ref.Kind + " " + cmp.Or(ref.Namespace, hr.Namespace) + "/" + ref.Name
	}
	return hr.Spec.Chart.Spec.Chart
}

func withEntry(entries map[string]string, key, value string) map[string]string {
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}
