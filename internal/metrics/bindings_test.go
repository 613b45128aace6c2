package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

func BenchmarkAScrapeOf3000Bindings(b *testing.B) {
	PerBinding.ReadFrom(func(yield func(BindingSample) bool) {
		for i := range 3000 {
			if !yield(BindingSample{Binding: fmt.Sprintf("team-%03d/web-%08x", i/10, i), Wanted: 6, Healthy: 6}) {
				return
			}
		}
	})
	handler := promhttp.HandlerFor(crmetrics.Registry, promhttp.HandlerOpts{})
	b.ReportAllocs()
	for b.Loop() {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		b.ReportMetric(float64(reply.Body.Len()), "bytes/scrape")
	}
}
