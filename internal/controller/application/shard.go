package application

import (
	"cmp"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// shard selects the definitions and Packages of this controller.
type shard struct{ labels.Selector }

// labelsOf returns those of an object's labels that the selector looks at.
func (s shard) labelsOf(origin metav1.Object) map[string]string {
	deciding := map[string]string{}
	requirements, _ := s.Requirements()
	for _, requirement := range requirements {
		if value, ok := origin.GetLabels()[requirement.Key()]; ok {
			deciding[requirement.Key()] = value
		}
	}
	return deciding
}

// handDown puts a HelmRelease and its HelmChart in the shard of their origin. No other label is handed down,
// since a tool that prunes by label would take them for its own.
func (s shard) handDown(hr *helmv2.HelmRelease, origin metav1.Object) {
	deciding := s.labelsOf(origin)
	maps.Copy(hr.Labels, deciding)
	if chart := hr.Spec.Chart; chart != nil && len(deciding) > 0 {
		chart.ObjectMeta = cmp.Or(chart.ObjectMeta, &helmv2.HelmChartTemplateObjectMeta{})
		chart.ObjectMeta.Labels = labels.Merge(chart.ObjectMeta.Labels, deciding)
	}
}
