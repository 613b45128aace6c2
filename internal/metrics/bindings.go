package metrics

import (
	"iter"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// BindingSample is one binding's numbers.
type BindingSample struct {
	Binding               string
	Wanted, Healthy, Held int32
	Outage                bool
}

// BindingCollector makes each binding's series during a scrape, so that they take no memory in between.
type BindingCollector struct {
	targets, outage *prometheus.Desc
	samples         atomic.Pointer[iter.Seq[BindingSample]]
}

func perBinding() *BindingCollector {
	c := &BindingCollector{
		targets: describeGauge("hawser_binding_targets",
			"Each binding's targets, by NAMESPACE/NAME. Those in a pool with no health check count as healthy. "+
				"Held ones are counted as in hawser_held_targets. state: wanted, healthy, held.", "binding", "state"),
		outage: describeGauge("hawser_binding_outage",
			"1 for each binding whose targets should serve, and do not. It is absent for the others.", "binding"),
	}
	crmetrics.Registry.MustRegister(c)
	return c
}

// ReadFrom sets where the numbers come from.
func (c *BindingCollector) ReadFrom(samples iter.Seq[BindingSample]) { c.samples.Store(&samples) }

// Describe implements prometheus.Collector.
func (c *BindingCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.targets
	out <- c.outage
}

// Collect implements prometheus.Collector.
func (c *BindingCollector) Collect(out chan<- prometheus.Metric) {
	samples := c.samples.Load()
	if samples == nil {
		return
	}
	gauge := func(desc *prometheus.Desc, value int32, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for s := range *samples {
		gauge(c.targets, s.Wanted, s.Binding, "wanted")
		gauge(c.targets, s.Healthy, s.Binding, "healthy")
		gauge(c.targets, s.Held, s.Binding, "held")
		if s.Outage {
			gauge(c.outage, 1, s.Binding)
		}
	}
}
