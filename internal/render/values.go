package render

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/chart/common"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/yamllimit"
)

const secretKind = "Secret"

// Values are a HelmRelease's merged values, without the chart's defaults.
type Values struct {
	Map map[string]any
	// Digest equals Flux's config digest.
	Digest string
	// Secrets knows every value that came from a Secret.
	Secrets Redactor
}

// UsesSecrets reports whether a HelmRelease takes any values from a Secret.
func UsesSecrets(hr *helmv2.HelmRelease) bool {
	return slices.ContainsFunc(hr.Spec.ValuesFrom, func(reference meta.ValuesReference) bool { return reference.Kind == secretKind })
}

// HideStored has Secrets hide those of a stored revision's values that may have come from a Secret
// which has changed or gone since: all that v does not hold, and the HelmRelease does not show.
func (v *Values) HideStored(hr *helmv2.HelmRelease, stored map[string]any) {
	if UsesSecrets(hr) {
		v.Secrets.addUnlike(stored, v.Map, hr.GetValues())
	}
}

// ValuesError is a fault in a HelmRelease's values. Its text never quotes a Secret's content.
type ValuesError struct {
	// Kind and Name identify the object at fault. They are empty if the merged values are.
	Kind, Name string
	// Missing reports that the object, or the key in it, does not exist.
	Missing bool

	message string
}

func (e *ValuesError) Error() string { return e.message }

// DigestValues returns Flux's config digest.
func DigestValues(values map[string]any) string {
	return chartutil.DigestValues(digest.SHA256, values).String()
}

// ComposeValues merges valuesFrom and the inline values as Flux does. An error that is no *ValuesError came from reader.
func ComposeValues(ctx context.Context, reader client.Reader, hr *helmv2.HelmRelease) (Values, error) {
	sources := &valuesSources{reader: reader, references: hr.Spec.ValuesFrom, aliases: yamllimit.Budget{Limit: maxValuesBytes}}
	merged, err := chartutil.ChartValuesFromReferences(ctx, logr.Discard(), sources, hr.Namespace, hr.GetValues(), hr.Spec.ValuesFrom...)
	if faulty, ok := errors.AsType[*chartutil.ErrValuesReference](err); ok {
		return Values{}, explainReference(faulty)
	}
	if err != nil {
		return Values{}, err
	}
	if err := checkValues(merged); err != nil {
		return Values{}, &ValuesError{message: err.Message}
	}
	return Values{Map: merged, Digest: DigestValues(merged), Secrets: sources.secrets}, nil
}

var yamlLine = regexp.MustCompile(`^error converting YAML to JSON: yaml: line (\d+):`)

func explainReference(err *chartutil.ErrValuesReference) *ValuesError {
	missing := errors.Is(err, chartutil.ErrResourceNotFound) || errors.Is(err, chartutil.ErrKeyNotFound)
	if err.Kind == secretKind && !missing {
		cause := "the content cannot be set at targetPath; if it holds commas or braces, set literal: true"
		if errors.Is(err, chartutil.ErrValuesDataRead) {
			cause = "the content is not a YAML map"
			if match := yamlLine.FindStringSubmatch(err.Err.Error()); match != nil {
				cause = "invalid YAML at line " + match[1]
			}
		}
		err.Err = errors.New(cause)
	}
	return &ValuesError{Kind: err.Kind, Name: err.Name.Name, Missing: missing, message: printable(shorten(err.Error()))}
}

// valuesSources sees each object on its way to Flux's merge, which asks for a whole client but only calls Get.
type valuesSources struct {
	client.Client
	reader     client.Reader
	references []meta.ValuesReference
	aliases    yamllimit.Budget
	secrets    Redactor
}

func (s *valuesSources) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if err := s.reader.Get(ctx, key, object, options...); err != nil {
		return err
	}
	for _, reference := range s.references {
		if reference.Name != key.Name {
			continue
		}
		content := contentOf(object, reference)
		if err := s.checkAliases(reference, content); err != nil {
			return &ValuesError{Kind: reference.Kind, Name: key.Name, message: fmt.Sprintf("%s %s: %v", reference.Kind, key, err)}
		}
		if reference.Kind == secretKind {
			s.learn(reference, content)
		}
	}
	return nil
}

func contentOf(object client.Object, reference meta.ValuesReference) string {
	if secret, ok := object.(*corev1.Secret); ok && reference.Kind == secretKind {
		return string(secret.Data[reference.GetValuesKey()])
	}
	if configMap, ok := object.(*corev1.ConfigMap); ok && reference.Kind != secretKind {
		return configMap.Data[reference.GetValuesKey()]
	}
	return ""
}

// checkAliases keeps a small file from growing into gigabytes: values are merged outside the render processes.
func (s *valuesSources) checkAliases(reference meta.ValuesReference, content string) error {
	if reference.TargetPath != "" {
		return nil
	}
	err := s.aliases.Check([]byte(content))
	if err != nil && !errors.Is(err, yamllimit.ErrExceeded) && reference.Kind == secretKind {
		return errors.New("the content is not valid YAML") // The parser may quote it.
	}
	return err
}

// learn notes a Secret's content in each shape that the merge gives it. The merge reports what cannot be parsed.
func (s *valuesSources) learn(reference meta.ValuesReference, content string) {
	parsed := common.Values{}
	if reference.TargetPath == "" {
		parsed, _ = common.ReadValues([]byte(content))
	} else {
		s.secrets.add(content)
		if !reference.Literal {
			_ = chartutil.ReplacePathValue(parsed, "value", content)
		}
	}
	s.secrets.add(map[string]any(parsed))
}
