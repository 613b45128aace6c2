// Package metrics declares every metric. Only the label binding takes a value that users choose.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Doc describes a metric for the reference page.
type Doc struct {
	Name, Type, Help string
	Labels           []string
}

var docs []Doc

// Docs lists the metrics in the order of their declaration.
func Docs() []Doc { return docs }

var (
	quick = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120}
	slow  = []float64{.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800}
)

// The metrics. The help texts list each label's values.
var (
	ChangeWait = histogram("hawser_change_wait_seconds",
		"Time from noticing a change to sending its cloud call. change: register, deregister.", quick, "change")
	Targets = gauge("hawser_targets",
		"Targets over all pools. state: wanted, registered, healthy, draining, foreign.", "state")
	HeldTargets = gauge("hawser_held_targets",
		"Targets that are no longer wanted and yet kept, less brief waits and what suspend or Retain keeps. "+
			"cause: Retired, Replaced, Silent, Unexplained.", "cause")
	OldestDrain = gauge("hawser_oldest_drain_timestamp_seconds",
		"When the oldest Drain was made. It is absent while there is none.")
	Bindings = gauge("hawser_bindings",
		"TargetBindings. state: ready, reconciling, stalled.", "state")
	PerBinding = perBinding()
	CloudCalls = counter(
		"hawser_cloud_calls_total",
		"Cloud calls. cloud: aws, octavia, haproxy. call: find, describe, list, register, deregister, weigh, locate, list_rules, change_rules. result: success, throttled, denied, refused, error.",
		"cloud",
		"call",
		"result",
	)
	CloudCallDuration = histogram("hawser_cloud_call_duration_seconds",
		"Duration of cloud calls.", quick, "cloud", "call")
	Throttles = counter("hawser_throttles_total",
		"Calls that the cloud throttled. lane: read, write.", "lane")
	GateWait = histogram("hawser_gate_wait_seconds",
		"Time from a pod's containers being ready to its readiness gate opening.", slow)
	ShutGates        = shutGates()
	WebhookReachable = gauge("hawser_webhook_reachable",
		"1 if the API server can call the webhook, and 0 if not. It is absent while no Service is bound.")
	DriftRepairs = counter("hawser_drift_repairs_total",
		"Targets registered again because someone else removed them.")
	DriftDelay = histogram("hawser_drift_read_delay_seconds",
		"How long past its due time a drift read waited for the read budget.", quick)
	PoolPasses = counter("hawser_pool_passes_total",
		"Passes of the engine over a pool.")
	PoolPanics = counter("hawser_pool_panics_total",
		"Faults in Hawser that stalled one pool. The log has each one's stack.")
	TofuRuns = counter("hawser_tofu_runs_total",
		"OpenTofu runs. operation: plan, apply, destroy. result: success, error.", "operation", "result")
	TofuRunDuration = histogram("hawser_tofu_run_duration_seconds",
		"Duration of OpenTofu runs.", slow, "operation")
	HeldPlans = gauge("hawser_held_plans",
		"1 for each load balancer whose plan waits for approval, by its ID.", "load_balancer")
	LastSuccess = gauge("hawser_last_success_timestamp_seconds",
		"When something last worked. operation: read, write, tofu.", "operation")
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return register(prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels),
		Doc{name, "counter", help, labels})
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return register(prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels),
		Doc{name, "gauge", help, labels})
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	opts := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
	return register(prometheus.NewHistogramVec(opts, labels), Doc{name, "histogram", help, labels})
}

// describeGauge is for a gauge whose series a collector makes during a scrape.
func describeGauge(name, help string, labels ...string) *prometheus.Desc {
	docs = append(docs, Doc{name, "gauge", help, labels})
	return prometheus.NewDesc(name, help, labels, nil)
}

func register[C prometheus.Collector](c C, doc Doc) C {
	crmetrics.Registry.MustRegister(c)
	docs = append(docs, doc)
	return c
}

func init() {
	// A series that starts at its first event hides that event from rate().
	DriftRepairs.WithLabelValues()
	PoolPasses.WithLabelValues()
	PoolPanics.WithLabelValues()
	Throttles.WithLabelValues("read")
	Throttles.WithLabelValues("write")
}
