package render

import (
	"path/filepath"
	"testing"

	chartv2util "helm.sh/helm/v4/pkg/chart/v2/util"
)

// benchmarkRender times a request three ways: through a child, in this process (for profiles),
// and by the Helm SDK with Flux's chain of post-renderers.
func benchmarkRender(b *testing.B, request Request) {
	b.Helper()
	b.Run("pool", func(b *testing.B) {
		for b.Loop() {
			mustRender(b, shared, request)
		}
	})
	b.Run("worker", func(b *testing.B) {
		w := worker{ask: func(Query) answer { return answer{} }, capabilities: recentCluster}
		b.ReportAllocs()
		for b.Loop() {
			_, err := w.do(&job{Limits: Limits{}.withDefaults(), Request: request, Values: request.Values})
			must(b, err)
		}
	})
	b.Run("sdk", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, err := installWithSDK(b, offlineHelm(), request)
			must(b, err)
		}
	})
}

func BenchmarkCreatedChart(b *testing.B) {
	path, err := chartv2util.Create("created", b.TempDir())
	must(b, err)
	benchmarkRender(b, publicInstall(b, path))
}

func BenchmarkPublicCharts(b *testing.B) {
	for _, path := range publicCharts(b) {
		b.Run(filepath.Base(path), func(b *testing.B) { benchmarkRender(b, publicInstall(b, path)) })
	}
}
