// Package render turns a chart and values into what Helm would install, and composes those values as Flux does.
//
// Templates are programs that a release's author supplies, and Go cannot stop a goroutine or cap its memory.
// So a Pool renders in child processes, which are the same binary started again: see ServeIfChild.
package render

import (
	"context"
	"encoding/json"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/headwaycd/headway/internal/manifest"
)

// Chart says where a chart is.
type Chart struct {
	// Path is an archive or a folder.
	Path string
	// Digest identifies the content. A chart without one is loaded afresh each time.
	Digest string
	// Version, if set, replaces the version in Chart.yaml.
	Version string
}

// Request is everything that a render depends on. Render does not modify it.
type Request struct {
	Chart  Chart
	Values map[string]any `cbor:"-"`

	Name, Namespace string
	Revision        int
	Upgrade         bool

	// Capabilities must not change once used: a child is sent them again only when the pointer differs.
	// Nil means Helm's defaults.
	Capabilities *common.Capabilities `cbor:"-"`
	// Lookup answers the template function of that name. If it is nil, nothing is found.
	Lookup LookupFunc `cbor:"-"`

	// SkipCRDs leaves crds/ unread: its kinds do not count as served, and Result.CRDs is empty.
	SkipCRDs             bool
	SkipSchemaValidation bool
	EnableDNS            bool
	// CheckInstallable refuses a library chart, and a chart that lacks a dependency, as the helm command does.
	CheckInstallable bool
	// Reuse, if set, lays Values over those of the current release, as Helm's --reuse-values does.
	Reuse *Reused

	// OriginLabels go on every object. If nil, nothing is post-rendered and the manifest is byte for byte Helm's.
	OriginLabels   map[string]string
	PostRenderers  []helmv2.PostRenderer
	CommonMetadata *helmv2.CommonMetadata
	Strategy       helmv2.PostRenderStrategy
}

// Reused holds the fields "chart" and "config" of the current release record.
type Reused struct {
	Chart  json.RawMessage
	Config map[string]any
}

// Query is a call of the template function lookup. With no Name it asks for a list.
type Query struct{ APIVersion, Kind, Namespace, Name string }

// LookupFunc returns an object or a list as JSON, or nil if there is none. It runs in the calling process.
type LookupFunc func(context.Context, Query) ([]byte, error)

// Result is a rendered release.
type Result struct {
	Metadata *chartv2.Metadata
	// Chart and Config are the fields of those names in a release record, as Helm would store them.
	Chart  json.RawMessage
	Config map[string]any

	Manifest string
	// Objects equals manifest.Parse(Manifest), and is in install order.
	Objects []manifest.Object
	Hooks   []*releasev1.Hook
	Notes   string
	// CRDs holds crds/ of the chart and its enabled subcharts. With origin labels, as in Flux, it holds
	// only CustomResourceDefinitions; without, as in Helm, whatever those files hold.
	CRDs []manifest.Object

	// LargestFiles are what takes most room in the record, largest first.
	LargestFiles []File
	// Warnings name the checks that could not be made.
	Warnings []string
}

// File is a file of the chart, or the output of one of its templates.
type File struct {
	Name  string
	Bytes int
}
