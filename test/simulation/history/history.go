// Package history draws random histories, and plays them in a world under the judge.
//
// A history is short, and has only a few features, so that those meet often. It is a pure function of its seed.
package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// History is a world's setup, and what happens in it.
type History struct {
	Seed     uint64
	Features Feature
	Clusters int
	Pools    []world.Kind
	// Faults are those that its steps switch on and off.
	Faults []world.Fault
	// Long means that it is watched until every timer has run out.
	Long  bool
	Steps []Step
}

// Step is one thing that happens. Any step is valid in any state, so that any part of a history is a history.
type Step struct {
	Action  string
	Cluster int
	// A and B pick what the action applies to.
	A, B  int
	Pause time.Duration
}

// Feature is a set of subjects. A history has the actions and the settings of its own only.
type Feature uint

// The features.
const (
	Probes Feature = 1 << iota
	Rollouts
	Gates
	Nodes
	NodeAddresses
	NodeModes
	Switches
	Services
	NodePorts
	Bindings
	Mistakes
	Floors
	Retain
	Exclusive
	Drains
	Strangers
	HandWritten
	Backups
	Roles
	Policies
	Weights
	Zones
	Rules
	Crashes
	Faults
	Ledgers
	Migrated
	featureCount = iota
)

var featureNames = strings.Fields(`Probes Rollouts Gates Nodes NodeAddresses NodeModes Switches Services NodePorts
	Bindings Mistakes Floors Retain Exclusive Drains Strangers HandWritten Backups Roles Policies Weights Zones Rules
	Crashes Faults Ledgers Migrated`)

func (f Feature) String() string {
	var names []string
	for i, name := range featureNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

// pauses are from within one call to beyond every timer but the longest.
var pauses = []time.Duration{
	0, 20 * time.Millisecond, 70 * time.Millisecond, 150 * time.Millisecond, time.Second, 4 * time.Second,
	6 * time.Second, 12 * time.Second, 12 * time.Second, 20 * time.Second, 50 * time.Second,
}

var kinds = []world.Kind{
	{}, {}, {}, {}, {Unchecked: true}, {Unchecked: true}, {Instances: true}, {QUIC: true}, {Octavia: true},
	{Octavia: true, Unchecked: true},
}

// Draw returns the history of a seed.
func Draw(seed uint64) History {
	r := rand.New(rand.NewPCG(seed, 1))
	h := History{Seed: seed, Clusters: 1, Long: r.IntN(25) == 0}
	for range 2 + r.IntN(4) {
		h.Features |= 1 << r.IntN(featureCount)
	}
	// These bear on all the others.
	for _, common := range []Feature{Probes, Bindings, Floors, NodeModes, Crashes, Faults} {
		if r.IntN(4) == 0 {
			h.Features |= common
		}
	}
	if h.has(Migrated) {
		h.Features |= Strangers // It matters only for targets that were in the pool before.
	}
	if h.has(NodePorts | NodeAddresses) {
		h.Features |= NodeModes
	}
	if h.has(Backups) || r.IntN(5) == 0 {
		h.Clusters = 2
	}
	h.drawPools(r)
	for range 1 + r.IntN(4) {
		h.Faults = append(h.Faults, 1<<r.IntN(world.FaultKinds))
	}
	if h.Pools[0].Octavia {
		h.Faults = append(h.Faults, world.PartialWrites)
	}
	var mix []string
	for _, a := range actions {
		if a.feature == 0 || h.has(a.feature) {
			mix = append(mix, a.name)
		}
	}
	for range 6 + r.IntN(15) {
		h.Steps = append(h.Steps, Step{
			mix[r.IntN(len(mix))], r.IntN(3) % h.Clusters, r.IntN(5040), r.IntN(5040), pauses[r.IntN(len(pauses))],
		})
	}
	return h
}

func (h *History) has(f Feature) bool { return h.Features&f != 0 }

func (h *History) drawPools(r *rand.Rand) {
	for _, name := range []string{"a", "b"} {
		kind := kinds[r.IntN(len(kinds))]
		switch {
		case h.has(Weights):
			kind = world.Kind{Octavia: true, Unchecked: kind.Unchecked}
		case h.has(Zones) && !h.has(NodeAddresses) && r.IntN(2) == 0:
			kind = world.Kind{Outside: true}
		}
		if kind.Octavia {
			h.Features &^= Rules
		}
		kind.Name = name
		h.Pools = append(h.Pools, kind)
		if !h.has(Bindings|Policies) || r.IntN(3) > 0 {
			break
		}
	}
}

func (h History) String() string {
	text := fmt.Sprintf(
		"seed %d: %v; %d clusters; pools %+v; long: %t",
		h.Seed,
		h.Features,
		h.Clusters,
		h.Pools,
		h.Long,
	)
	for _, s := range h.Steps {
		text += fmt.Sprintf("\n  %+v", s)
	}
	return text
}

// Shrink drops steps and pauses for as long as the history still fails.
func (h History) Shrink(fails func(History) bool) History {
	try := func(steps []Step) bool {
		shorter := h
		shorter.Steps = steps
		if !fails(shorter) {
			return false
		}
		h = shorter
		return true
	}
	for progress := true; progress; {
		progress = false
		for i := len(h.Steps) - 1; i >= 0; i-- {
			progress = try(slices.Delete(slices.Clone(h.Steps), i, i+1)) || progress
		}
	}
	return h
}

// DrawOnHAProxy draws until a history has pools with weights alone, and makes those HAProxy's.
func DrawOnHAProxy(seed uint64) History {
	for next := seed << 8; ; next++ {
		h := Draw(next)
		if slices.ContainsFunc(h.Pools, func(kind world.Kind) bool { return !kind.Octavia }) {
			continue
		}
		for i := range h.Pools {
			h.Pools[i].HAProxy = true
		}
		return h
	}
}
