package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// sourceAnnotation carries a document's file through kustomize. It is Helm's, since a patch may select by it.
const sourceAnnotation = "postrenderer.helm.sh/postrender-filename"

// kustomize runs, in order, the post-renderers that have something to do.
func kustomize(documents []document, renderers []helmv2.PostRenderer) ([]document, error) {
	var built resmap.ResMap
	for i, renderer := range renderers {
		spec := renderer.Kustomize
		if spec == nil || len(spec.Patches)+len(spec.Images) == 0 || len(documents) == 0 {
			continue
		}
		var input []byte
		var err error
		if built == nil {
			input, err = annotatedStream(documents)
		} else {
			input, err = built.AsYaml()
		}
		if err == nil {
			built, err = build(input, spec)
		}
		if err != nil {
			return nil, failure(PostRender, "postRenderers[%d]: %v", i, err)
		}
	}
	if built == nil {
		return documents, nil
	}
	return builtDocuments(built)
}

// annotatedStream keeps each document's own text, since kustomize lets a field's quoting outlive a patch.
func annotatedStream(documents []document) ([]byte, error) {
	var all []*kyaml.RNode
	for _, d := range documents {
		nodes, err := kio.ParseAll(d.text)
		for _, node := range nodes {
			err = errors.Join(err, node.PipeE(kyaml.SetAnnotation(sourceAnnotation, d.source)))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.source, err)
		}
		all = append(all, nodes...)
	}
	stream, err := kio.StringAll(all)
	return []byte(stream), err
}

func build(input []byte, spec *helmv2.Kustomize) (resmap.ResMap, error) {
	const inputFile = "rendered.yaml"
	// Flux's patches and images are spelled as kustomize's own, and have no field that names a file or a URL.
	kustomization, err := json.Marshal(struct {
		*helmv2.Kustomize
		Resources []string `json:"resources"`
	}{spec, []string{inputFile}})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := errors.Join(files.WriteFile(inputFile, input), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
}

func builtDocuments(built resmap.ResMap) ([]document, error) {
	documents := make([]document, built.Size())
	for i, resource := range built.Resources() {
		d := &documents[i]
		d.source = cmp.Or(resource.GetAnnotations()[sourceAnnotation], fmt.Sprintf("generated-by-postrender-%d.yaml", i))
		data, err := resource.MarshalJSON()
		if err == nil {
			err = utiljson.Unmarshal(data, &d.fields)
		}
		if err != nil {
			return nil, failure(PostRender, "%s: %v", d.source, err)
		}
		delete(d.metadata("annotations"), sourceAnnotation)
	}
	return documents, nil
}
