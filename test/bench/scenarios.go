package main

import (
	"context"
	"fmt"
)

// values are one run's figures, by key.
type values map[string]float64

type measurement struct {
	Values values `json:"values"`
	// Waits is kept for the chart.
	Waits waits `json:"waits,omitempty"`
}

// runner runs one scenario with one controller.
type runner func(context.Context, settings, controller) (measurement, error)

type scenario struct {
	name       string
	hawserOnly bool
	run        runner
	rows       []row
}

// row is one figure in the printed table.
type row struct {
	key, label, unit string
	goal             goal
}

// goal is an upper limit on a figure of Hawser's. The zero value is no goal.
type goal struct {
	text string
	// limit reports false if it depends on a run that was not made.
	limit func(key string, own, peer values) (float64, bool)
}

func atMost(limit float64) goal {
	return goal{fmt.Sprintf("<= %g", limit), func(string, values, values) (float64, bool) { return limit, true }}
}

func ofPeer(divisor float64) goal {
	text := "<= peer"
	if divisor != 1 {
		text += fmt.Sprintf(" / %g", divisor)
	}
	return goal{text, func(key string, _, peer values) (float64, bool) {
		v, ok := peer[key]
		return v / divisor, ok
	}}
}

func timesPeer(factor float64) goal {
	return goal{fmt.Sprintf("<= %g x peer", factor), ofPeer(1 / factor).limit}
}

func times(factor float64, otherKey, otherName string) goal {
	return goal{fmt.Sprintf("<= %g x %s", factor, otherName), func(_ string, own, _ values) (float64, bool) {
		v, ok := own[otherKey]
		return factor * v, ok
	}}
}

var scenarios = []scenario{
	{name: "latency", run: runLatency, rows: []row{
		{key: "floor", label: "floor", unit: "ms"},
		{"deregister", "write to deregistration, median", "ms", times(1.25, "floor", "floor")},
		{"register", "write to registration, median", "ms", times(1.5, "floor", "floor")},
	}},
	{name: "upgrade", run: upgradeOfPodsThatSleep(0), rows: []row{
		{"deregisterMean", "deregistration wait, mean", "s", ofPeer(10)},
		{key: "deregisterMax", label: "deregistration wait, longest", unit: "s"},
		{key: "registerMean", label: "registration wait, mean", unit: "s"},
		{"registerMax", "registration wait, longest", "s", atMost(60)},
		{"converged", "until converged", "s", ofPeer(1)},
		{key: "writes", label: "write calls"},
		{key: "throttled", label: "throttled calls"},
		{key: "late", label: "the benchmark behind its schedule, at most", unit: "s"},
	}},
	{name: "upgrade-sleeping", run: upgradeOfPodsThatSleep(podSleep), rows: []row{
		{key: "deregisterMean", label: "deregistration wait, mean", unit: "s"},
		{key: "deregisterMax", label: "deregistration wait, longest", unit: "s"},
		{key: "registerMean", label: "registration wait, mean", unit: "s"},
		{key: "registerMax", label: "registration wait, longest", unit: "s"},
		{"losing", "pods that lose requests, of 180", "", atMost(0)},
		{key: "late", label: "the benchmark behind its schedule, at most", unit: "s"},
	}},
	{name: "deploy", run: deployOf(60), rows: []row{
		{"median", "median rollout", "s", timesPeer(0.9)},
		{"last", "last rollout", "s", ofPeer(1)},
		{"losing", "pods that lose requests, of 360", "", atMost(0)},
		{key: "deregisterMax", label: "deregistration wait, longest", unit: "s"},
		{key: "writes", label: "write calls"},
	}},
	{name: "deploy-200", run: deployOf(200), rows: []row{
		{key: "median", label: "median rollout", unit: "s"},
		{key: "last", label: "last rollout", unit: "s"},
		{"losing", "pods that lose requests, of 1,200", "", atMost(0)},
		{key: "deregisterMax", label: "deregistration wait, longest", unit: "s"},
		{key: "writes", label: "write calls"},
	}},
	{name: "gates", run: runGates, rows: []row{
		{"mean", "healthy to gate open, mean", "s", atMost(0.5)},
		{key: "max", label: "healthy to gate open, longest", unit: "s"},
	}},
	{name: "restart", run: runRestart, rows: []row{
		{"last", "start to last deregistration", "s", ofPeer(3)},
	}},
	{name: "memory", run: runMemory, rows: []row{
		{"settled", "settled", "MiB", ofPeer(2)},
		{"peak", "peak", "MiB", times(1.25, "settled", "settled")},
		{"unrelated", "added by unrelated pods", "MiB", atMost(2)},
	}},
	{name: "stress", hawserOnly: true, run: runStress, rows: []row{
		{key: "slowReads.deregisterMean", label: "reads at 40 + 10/s: deregistration wait, mean", unit: "s"},
		{key: "slowReads.converged", label: "reads at 40 + 10/s: until converged", unit: "s"},
		{key: "shared.limit", label: "two controllers: the least mean wait that the budget allows", unit: "s"},
		{"first.deregisterMean", "two controllers: deregistration wait, mean, first", "s",
			times(1.25, "shared.limit", "least")},
		{"second.deregisterMean", "two controllers: deregistration wait, mean, second", "s",
			times(1.25, "shared.limit", "least")},
		{key: "first.converged", label: "two controllers: until converged, first", unit: "s"},
		{key: "second.converged", label: "two controllers: until converged, second", unit: "s"},
	}},
	{name: "pools", hawserOnly: true, run: runPools, rows: append(growthRows("pools"), []row{
		{"large.idleWrites", "large: idle writes to Kubernetes or the cloud", "", atMost(0)},
		{"large.idleOtherReads", "large: idle cloud reads other than drift", "", atMost(0)},
		{key: "large.idleReads", label: "large: idle drift reads", unit: "/s"},
		{"small.drift", "small: slowest drift repair", "s", atMost(45)},
		{key: "large.drift", label: "large: slowest drift repair", unit: "s"},
	}...)},
	{name: "start", hawserOnly: true, run: firstStartWith(1000), rows: startRows},
	{name: "start-3000", hawserOnly: true, run: firstStartWith(3000), rows: startRows},
	{name: "nodes", hawserOnly: true, run: runNodes, rows: []row{
		{key: "settled", label: "start to settled", unit: "s"},
		{key: "startPages", label: "pages of nodes listed meanwhile"},
		{key: "deregistered", label: "from a node's deletion to its last deregistration", unit: "s"},
		{key: "deletePages", label: "pages of nodes listed meanwhile"},
	}},
	{name: "targets", hawserOnly: true, run: runTargets, rows: append(growthRows("targets"), []row{
		{key: "small.deregister", label: "small: write to deregistration, median", unit: "ms"},
		{"large.deregister", "large: write to deregistration, median", "ms", times(10, "small.deregister", "small")},
	}...)},
	{name: "failover", hawserOnly: true, run: runFailover, rows: []row{
		{key: "stopMedian", label: "SIGTERM to the standby's first call, median", unit: "s"},
		{"stopMax", "SIGTERM to the standby's first call, longest", "s", atMost(3)},
		{key: "killMedian", label: "SIGKILL to the standby's first call, median", unit: "s"},
		{"killMax", "SIGKILL to the standby's first call, longest", "s", atMost(15)},
	}},
	{name: "haproxy", hawserOnly: true, run: runHAProxy, rows: []row{
		{"small.deregister", "10 servers: from the write's end to a removal, median", "ms", atMost(10)},
		{"small.register", "10 servers: to an addition", "ms", atMost(10)},
		{"large.deregister", "1,000 servers: to a removal", "ms", atMost(10)},
		{"large.register", "1,000 servers: to an addition", "ms", atMost(10)},
		{key: "refill.median", label: "200 backends of 10 refilled after a reload, median", unit: "s"},
		{"refill.max", "200 backends of 10 refilled after a reload, longest", "s", atMost(1)},
	}},
	{name: "heartbeat", hawserOnly: true, run: runHeartbeat, rows: []row{
		{key: "heartbeats", label: "node heartbeats"},
		{key: "reads", label: "drift reads meanwhile"},
		{"passes", "passes over pools", "", times(3, "reads", "drift reads")},
	}},
}

var startRows = []row{
	{key: "limit", label: "the least that the read budget allows", unit: "s"},
	{"read", "start to the last pool's first read", "s", times(1.3, "limit", "least")},
	{"settled", "start to settled", "s", times(1.3, "limit", "least")},
	{key: "newcomer", label: "a binding made meanwhile, until registered", unit: "s"},
	{key: "kubernetesWrites", label: "writes to Kubernetes"},
	{key: "cpu", label: "CPU time", unit: "s"},
	{"peakResident", "peak resident memory", "MiB", atMost(128)},
	{key: "program", label: "of which the program's own pages", unit: "MiB"},
}

func growthRows(what string) []row {
	return []row{
		{key: "small.size", label: "small: " + what},
		{key: "large.size", label: "large: " + what},
		{key: "small.settled", label: "small: start to settled", unit: "s"},
		{key: "large.settled", label: "large: start to settled", unit: "s"},
		{key: "small.cpu", label: "small: CPU time", unit: "s"},
		{"large.cpu", "large: CPU time", "s", times(10, "small.cpu", "small")},
		{key: "small.memory", label: "small: memory", unit: "MiB"},
		{"large.memory", "large: memory", "MiB", times(10, "small.memory", "small")},
	}
}

func scenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// include adds another run's figures, under a prefix.
func (v values) include(prefix string, other values) {
	for key, value := range other {
		v[prefix+"."+key] = value
	}
}
