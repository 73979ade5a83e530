// Package preview works out what the controller would change for a HelmRelease or an Application.
// It reads the cluster and makes dry runs, and writes nothing.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/controller/application"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/drift"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/render"
)

// Previewer holds what the previews of one set of files share.
type Previewer struct {
	// Cluster's client writes as the controller's field manager, so that dry runs drop the fields that it would.
	Cluster  inquiry.Cluster
	Policy   release.Policy
	Renderer *render.Pool
	Store    *artifact.Store
	// Objects are all that the files hold, each with its namespace.
	Objects []manifest.Object
	// AsUser makes the dry runs with the user's own rights, and not with the release's ServiceAccount.
	AsUser bool
}

// Result is what the controller would do about one release.
type Result struct {
	Release cluster.Ref `json:"release"`
	// Action is install, upgrade, correct (for drift), or none.
	Action  string   `json:"action"`
	Chart   string   `json:"chart"`
	Version string   `json:"version"`
	Notes   []string `json:"notes,omitempty"`
	Changes []Change `json:"changes"`
}

// The actions that are no Helm operation.
const (
	ActionNone    = "none"
	ActionCorrect = "correct"
)

// Change is one object that would be created, updated or deleted.
type Change struct {
	Object cluster.Ref  `json:"object"`
	Action drift.Action `json:"action"`
	// Diff is a unified diff, without any value from a Secret.
	Diff string `json:"diff"`
}

func (p *Previewer) reader() client.Client {
	return overlay{Client: p.Cluster.Typed, objects: p.Objects}
}

// Preview returns the changes for an object of which IsRelease holds. If some objects cannot be
// compared, it returns the others together with an error.
func (p *Previewer) Preview(ctx context.Context, object manifest.Object) (*Result, error) {
	hr, err := p.helmRelease(ctx, object)
	if err != nil {
		return nil, err
	}
	policy := p.Policy
	policy.Offered = func(hr *helmv2.HelmRelease) bool { return application.Offered(ctx, p.Cluster.Typed, hr) }
	if err := policy.Refusal(hr); err != nil {
		return nil, err
	}
	c := &comparison{Previewer: p, hr: hr, live: &helmv2.HelmRelease{}}
	c.result = &Result{Release: inquiry.RefOf(object.GroupVersionKind(), object.Namespace, object.Name), Action: ActionNone, Changes: []Change{}}
	if err := p.Cluster.Typed.Get(ctx, client.ObjectKeyFromObject(hr), c.live); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	hr.Status = c.live.Status
	if c.values, err = render.ComposeValues(ctx, p.reader(), hr); err != nil {
		return nil, err
	}
	c.before, err = render.ComposeValues(ctx, p.Cluster.Typed, c.live)
	if _, faulty := errors.AsType[*render.ValuesError](err); err != nil && !faulty {
		return nil, err
	}
	if err := c.compare(ctx); err != nil && len(c.result.Changes) == 0 {
		return nil, redacted{err, c.redact(err.Error())}
	} else if err != nil {
		return c.result, redacted{err, c.redact(err.Error())}
	}
	return c.result, nil
}

// redacted is an error whose text may be shown.
type redacted struct {
	cause error
	text  string
}

func (r redacted) Error() string { return r.text }
func (r redacted) Unwrap() error { return r.cause }

// helmRelease returns the HelmRelease that an object is, or that would be generated from it.
func (p *Previewer) helmRelease(ctx context.Context, object manifest.Object) (*helmv2.HelmRelease, error) {
	if faults := validation.IsDNS1123Subdomain(object.Name); len(faults) > 0 {
		return nil, fmt.Errorf("%s: metadata.name must be lower-case letters, digits, hyphens and dots", object.Source)
	}
	if object.GroupVersionKind().Group == helmv2.GroupVersion.Group {
		hr := &helmv2.HelmRelease{}
		err := decode(object, hr)
		if err == nil && (hr.Spec.Chart == nil) == (hr.Spec.ChartRef == nil) {
			err = fmt.Errorf("%s: either spec.chart or spec.chartRef must be set", object.Source)
		}
		return hr, err
	}
	app := &v1alpha1.Application{}
	if err := decode(object, app); err != nil {
		return nil, err
	}
	var definitions v1alpha1.ApplicationDefinitionList
	if err := p.Cluster.Typed.List(ctx, &definitions); err != nil {
		return nil, fmt.Errorf("reading the definition of %s: %w", object.Kind, err)
	}
	i := slices.IndexFunc(definitions.Items, func(definition v1alpha1.ApplicationDefinition) bool {
		return definition.Status.Accepted != nil && definition.Status.Accepted.Names.Kind == object.Kind
	})
	if i < 0 {
		return nil, fmt.Errorf("no ApplicationDefinition offers the kind %s", object.Kind)
	}
	return application.Release(&definitions.Items[i], app)
}
