package application

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/application/structural"
)

const (
	// digestAnnotation tells whether a CRD is current, whatever the API server has defaulted in it.
	digestAnnotation = "headwaycd.io/digest"
	// maxReleaseName is Helm's limit.
	maxReleaseName = 53
)

func crdName(names v1alpha1.Names) string {
	return names.Plural + "." + v1alpha1.ApplicationGroupVersion.Group
}

// newCRD returns the CRD of a definition whose Applications have the given spec.
func newCRD(definition *v1alpha1.ApplicationDefinition, spec *structural.Schema) (*extv1.CustomResourceDefinition, error) {
	names := definition.Spec.Names
	crd := &extv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: crdName(names), Labels: map[string]string{v1alpha1.DefinitionLabel: definition.Name}},
		Spec: extv1.CustomResourceDefinitionSpec{
			Group: v1alpha1.ApplicationGroupVersion.Group,
			Scope: extv1.NamespaceScoped,
			Names: extv1.CustomResourceDefinitionNames{
				Kind: names.Kind, ListKind: names.Kind + "List", Plural: names.Plural, Singular: strings.ToLower(names.Kind),
				ShortNames: names.ShortNames, Categories: []string{"headway-apps"},
			},
			Versions: []extv1.CustomResourceDefinitionVersion{{
				Name: v1alpha1.ApplicationGroupVersion.Version, Served: true, Storage: true,
				Schema:                   &extv1.CustomResourceValidation{OpenAPIV3Schema: objectSchema(names.Kind, *spec)},
				Subresources:             &extv1.CustomResourceSubresources{Status: &extv1.CustomResourceSubresourceStatus{}},
				AdditionalPrinterColumns: columns(),
			}},
		},
	}
	encoded, err := json.Marshal(crd.Spec)
	crd.Annotations = map[string]string{digestAnnotation: fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))}
	return crd, err
}

func columns() []extv1.CustomResourceColumnDefinition {
	return []extv1.CustomResourceColumnDefinition{
		{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].status`},
		{Name: "Version", Type: "string", JSONPath: ".status.version"},
		{Name: "Failures", Type: "integer", JSONPath: ".status.failures"},
		{Name: "Next retry", Type: "string", JSONPath: ".status.nextRetryTime", Priority: 1},
		{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
		{Name: "Status", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].message`},
	}
}

func objectSchema(kind string, spec structural.Schema) *structural.Schema {
	// The name becomes part of a release name, and so of the names of Services.
	name := structural.Schema{Type: "string", Pattern: `^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`, MaxLength: new(int64(maxReleaseName - len(releasePrefix(kind))))}
	root := &structural.Schema{Type: "object", Description: kind + " is an application. Its spec holds the values of a Helm chart."}
	if constrained(&spec) && spec.Default == nil {
		// A spec that was left out would escape its rules.
		root.Required = []string{"spec"}
	} else if spec.Default == nil {
		// Besides filling in the defaults below it, this lets a server-side apply remove the last value, which leaves a null.
		spec.Default = &extv1.JSON{Raw: []byte("{}")}
	}
	root.Properties = map[string]structural.Schema{
		"apiVersion": {Type: "string"},
		"kind":       {Type: "string"},
		"metadata":   {Type: "object", Properties: map[string]structural.Schema{"name": name}},
		"spec":       spec,
		"status":     statusSchema(),
	}
	return root
}

// constrained reports whether the schema may refuse an empty object.
func constrained(spec *structural.Schema) bool {
	return len(spec.Required)+len(spec.XValidations)+len(spec.AllOf)+len(spec.AnyOf)+len(spec.OneOf)+len(spec.Enum) > 0 ||
		spec.Not != nil || spec.MinProperties != nil
}

// statusSchema describes v1alpha1.ApplicationStatus.
func statusSchema() structural.Schema {
	text := func(description string) structural.Schema {
		return structural.Schema{Type: "string", Description: description}
	}
	count := func(description string) structural.Schema {
		return structural.Schema{Type: "integer", Format: "int64", Description: description}
	}
	moment := func(description string) structural.Schema {
		return structural.Schema{Type: "string", Format: "date-time", Description: description}
	}
	entry := structural.Schema{Type: "object", Required: []string{"type", "status"}, Properties: map[string]structural.Schema{
		"type":               text("Ready, Released, Blocked or Stalled."),
		"status":             text("True, False or Unknown."),
		"reason":             text("A code for the cause."),
		"message":            text("The cause in words."),
		"observedGeneration": count("The generation that this condition describes."),
		"lastTransitionTime": moment("When the status last changed."),
	}}
	return structural.Schema{
		Type: "object", Description: "How the release of the current spec is doing.",
		Default: &extv1.JSON{Raw: []byte(`{"observedGeneration":-1}`)},
		Properties: map[string]structural.Schema{
			"observedGeneration":         count("The generation that this status describes."),
			"version":                    text("The version of the chart that was last deployed."),
			"failures":                   count("The failed attempts at this spec."),
			"installFailures":            count("The failed installs among them."),
			"upgradeFailures":            count("The failed upgrades among them."),
			"lastAttemptedReleaseAction": text("Either install or upgrade."),
			"nextRetryTime":              moment("When the next attempt starts, if one is scheduled."),
			"lastHandledReconcileAt":     text("The last reconcile.fluxcd.io/requestedAt annotation that was acted on."),
			"conditions": {
				Type: "array", Items: &extv1.JSONSchemaPropsOrArray{Schema: &entry}, XListType: new("map"), XListMapKeys: []string{"type"},
				Description: "Blocked means that something outside must change. Stalled means that nothing more will be tried.",
			},
		},
	}
}
