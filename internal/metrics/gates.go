package metrics

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// GateCollector works out during a scrape how many gates are shut, and for how long.
type GateCollector struct {
	count, longest *prometheus.Desc
	waits          atomic.Pointer[iter.Seq2[string, time.Time]]
}

func shutGates() *GateCollector {
	c := &GateCollector{
		count: describeGauge("hawser_gates_waiting",
			"Readiness gates that are shut although their pod's containers are ready."),
		longest: describeGauge("hawser_binding_gate_wait_seconds",
			"How long the oldest of those has waited, for each binding that has one.", "binding"),
	}
	crmetrics.Registry.MustRegister(c)
	return c
}

// ReadFrom sets what yields each shut gate's binding, and since when the gate has waited.
func (c *GateCollector) ReadFrom(waits iter.Seq2[string, time.Time]) { c.waits.Store(&waits) }

// Describe implements prometheus.Collector.
func (c *GateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.count
	out <- c.longest
}

// Collect implements prometheus.Collector.
func (c *GateCollector) Collect(out chan<- prometheus.Metric) {
	count, longest := 0, map[string]time.Duration{}
	if waits := c.waits.Load(); waits != nil {
		for binding, since := range *waits {
			count++
			if !since.IsZero() {
				longest[binding] = max(longest[binding], time.Since(since))
			}
		}
	}
	out <- prometheus.MustNewConstMetric(c.count, prometheus.GaugeValue, float64(count))
	for binding, wait := range longest {
		out <- prometheus.MustNewConstMetric(c.longest, prometheus.GaugeValue, wait.Seconds(), binding)
	}
}
