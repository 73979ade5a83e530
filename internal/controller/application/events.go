package application

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HidingFixedValues returns a recorder for the release controller. A HelmRelease's events land in the tenant's
// namespace, where the view role reads them.
func HidingFixedValues(ctx context.Context, cache client.Reader, next record.EventRecorder) record.EventRecorder {
	return hidingRecorder{next: next, offerOf: func(hr *helmv2.HelmRelease) *helmv2.HelmRelease { return offerOf(ctx, cache, hr) }}
}

type hidingRecorder struct {
	next    record.EventRecorder
	offerOf func(*helmv2.HelmRelease) *helmv2.HelmRelease
}

func (r hidingRecorder) Event(object runtime.Object, kind, reason, message string) {
	r.AnnotatedEventf(object, nil, kind, reason, "%s", message)
}

func (r hidingRecorder) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, kind, reason, format, args...)
}

func (r hidingRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if hr, ok := object.(*helmv2.HelmRelease); ok {
		if offered := r.offerOf(hr); offered != nil {
			message = newRedactor(inlineValues(&offered.Spec)).hide(message)
		}
	}
	r.next.AnnotatedEventf(object, annotations, kind, reason, "%s", message)
}
