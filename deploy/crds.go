// Package deploy holds what installs Headway in a cluster.
package deploy

import (
	"embed"
	"io/fs"
)

// Flux's CRDs come from Flux's Go types, and carry no descriptions: Flux documents those fields.
//go:generate go tool -modfile=../tools/gen/go.mod controller-gen crd:maxDescLen=0 paths=github.com/fluxcd/helm-controller/api/v2 paths=github.com/fluxcd/source-controller/api/v1 output:crd:dir=chart/crds

//go:embed chart/crds
var chartFiles embed.FS

// CRDs returns every CustomResourceDefinition that Headway serves or reads, as one YAML stream.
func CRDs() []byte {
	// The files are compiled in and the pattern is constant, so neither call can fail.
	names, _ := fs.Glob(chartFiles, "chart/crds/*.yaml")
	var stream []byte
	for _, name := range names {
		document, _ := chartFiles.ReadFile(name)
		stream = append(stream, document...)
	}
	return stream
}
