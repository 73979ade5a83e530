// Package deploy holds what installs Headway in a cluster: one Helm chart, which `headway manifests` renders too.
package deploy

import (
	"embed"
	"io/fs"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

// Flux's CRDs come from Flux's Go types, and carry no descriptions: Flux documents those fields.
//go:generate go tool -modfile=../tools/gen/go.mod controller-gen crd:maxDescLen=0 paths=github.com/fluxcd/helm-controller/api/v2 paths=github.com/fluxcd/source-controller/api/v1 output:crd:dir=chart/crds

// ApplicationRoleName is the ClusterRole of Applications whose definition names no other.
const ApplicationRoleName = "headway-application"

//go:embed all:chart
var files embed.FS

// Chart returns the files of the Helm chart.
func Chart() fs.FS {
	chart, _ := fs.Sub(files, "chart") // The path is valid.
	return chart
}

// CRDs returns every CustomResourceDefinition that Headway serves or reads, as one YAML stream.
func CRDs() []byte {
	// The files are compiled in and the pattern is constant, so neither call can fail.
	names, _ := fs.Glob(files, "chart/crds/*.yaml")
	var stream []byte
	for _, name := range names {
		document, _ := files.ReadFile(name)
		stream = append(stream, document...)
	}
	return stream
}

// ApplicationRole returns the ClusterRole named ApplicationRoleName.
func ApplicationRole() (*rbacv1.ClusterRole, error) {
	document, err := files.ReadFile("chart/files/application-role.yaml")
	if err != nil {
		return nil, err
	}
	role := &rbacv1.ClusterRole{}
	return role, yaml.UnmarshalStrict(document, role)
}
