package rollout

import (
	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// patcher is one of Helm's two ways to patch on the client side.
type patcher struct {
	kind types.PatchType
	// create returns the patch that takes a live object from one form to another.
	create func(from, to, live []byte) ([]byte, error)
	apply  func(live, patch []byte) ([]byte, error)
}

// patcherFor is three-way for built-in kinds, and two-way for others.
func patcherFor(object placed) (patcher, error) {
	gvk := object.GroupVersionKind()
	if !scheme.Scheme.Recognizes(gvk) {
		return patcher{types.MergePatchType, func(from, to, _ []byte) ([]byte, error) { return jsonpatch.CreateMergePatch(from, to) }, jsonpatch.MergePatch}, nil
	}
	typed, err := scheme.Scheme.New(gvk)
	if err != nil {
		return patcher{}, err
	}
	fields, err := strategicpatch.NewPatchMetaFromStruct(typed)
	return patcher{
		kind: types.StrategicMergePatchType,
		create: func(from, to, live []byte) ([]byte, error) {
			return strategicpatch.CreateThreeWayMergePatch(from, to, live, fields, true)
		},
		apply: func(live, patch []byte) ([]byte, error) {
			return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(live, patch, fields)
		},
	}, err
}

// patchFor returns the patch that gives a live object its new body, whichever of its earlier forms it
// has. With one form that is Helm's patch. An object with none is compared with nothing, so that all its fields are set.
func patchFor(object placed, forms [][]byte, body, live []byte) (types.PatchType, []byte, error) {
	p, err := patcherFor(object)
	if err != nil {
		return "", nil, err
	}
	if len(forms) == 0 {
		forms = [][]byte{[]byte("{}")}
	}
	if len(forms) == 1 {
		patch, err := p.create(forms[0], body, live)
		return p.kind, patch, err
	}
	result, err := p.applyEach(forms, live, func(form, current []byte) ([]byte, error) { return p.create(form, body, current) })
	if err != nil {
		return "", nil, err
	}
	patch, err := p.create(live, result, live)
	return p.kind, patch, err
}

// applyEach returns a live object after a patch from each of the forms in turn.
func (p patcher) applyEach(forms [][]byte, live []byte, patchFrom func(form, current []byte) ([]byte, error)) ([]byte, error) {
	for _, form := range forms {
		patch, err := patchFrom(form, live)
		if err == nil {
			live, err = p.apply(live, patch)
		}
		if err != nil {
			return nil, err
		}
	}
	return live, nil
}

// withoutDropped removes from an object, to which body has been applied, what only its earlier forms had.
func withoutDropped(object placed, forms [][]byte, body, applied []byte) ([]byte, error) {
	p, err := patcherFor(object)
	if err != nil {
		return nil, err
	}
	// The patches are between the forms alone, so that what the server has normalised stays as it is.
	return p.applyEach(forms, applied, func(form, _ []byte) ([]byte, error) { return p.create(form, body, body) })
}
