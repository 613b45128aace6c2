// Package world simulates all that surrounds Hawser: clusters, their users, load balancers and a clock.
// It knows nothing of the engine, which it runs as a Leader, and has no opinion on what that should do.
//
// A world is a pure function of its seed and of what is done to it. It is not safe for concurrent use.
package world

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// Time is how long the world has existed.
type Time = time.Duration

// Long ago and never, with room left to add to them.
const (
	LongAgo Time = math.MinInt64 / 4
	Never   Time = math.MaxInt64 / 4
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Target is an address or an instance, at a port.
type Target = cloud.Target

// Observer is told of all that happens in a world.
type Observer interface {
	// Advanced follows each move of the clock, before anything happens at the new time.
	Advanced()
	// ClusterChanged follows each change to a cluster's objects, caches, faults or leader.
	ClusterChanged(*Cluster)
	// PoolsChanged follows a pool's being made or deleted, and MembersChanged each change within one.
	PoolsChanged()
	MembersChanged(*Pool)
	// Listed is what a read of the pool told the cluster.
	Listed(*Cluster, *Pool, []Member)
	// Sent precedes a write that reaches the cloud. Added follows each registration that adds a target.
	Sent(*Cluster, *Pool, Call)
	Added(*Cluster, *Pool, Target)
	GateOpens(*Cluster, *Pod)
	// RuleChanges precedes each write to a security group's rule.
	RuleChanges(*Cluster, cloud.RuleAction, cloud.Rule)
}

// Violation is a broken promise. Those of one Kind are alike.
type Violation struct{ Kind, Detail string }

func (v *Violation) Error() string { return v.Kind + ": " + v.Detail }

// World is the clusters, the cloud and the clock.
type World struct {
	Now      Time
	Clusters []*Cluster
	// Pools has the deleted ones too.
	Pools []*Pool
	// Firewall is nil unless bindings have networking.
	Firewall *Firewall
	// Writes counts what Hawser wrote, to any cloud or API server.
	Writes int
	// Violation is the first one. It stops the clock.
	Violation *Violation

	Observer  Observer
	NewLeader func(*Cluster) Leader
	// Trace is nil unless someone reads along.
	Trace func(line string)

	rand   *rand.Rand
	agenda []appointment
	// serial counts what users make, and rounds the health checks.
	serial, rounds int
}

type appointment struct {
	at Time
	do func()
}

// New returns an empty world. Set its Observer and NewLeader before adding to it.
func New(seed uint64) *World { return &World{rand: rand.New(rand.NewPCG(seed, 0))} }

// Clock is Now as a date.
func (w *World) Clock() time.Time { return epoch.Add(w.Now) }

// Logf adds to the trace. Where the arguments cost anything, ask whether there is a Trace first.
func (w *World) Logf(format string, args ...any) {
	if w.Trace != nil {
		w.Trace(fmt.Sprintf("%8.3f ", w.Now.Seconds()) + fmt.Sprintf(format, args...))
	}
}

// Violate records a broken promise.
func (w *World) Violate(kind, format string, args ...any) {
	if w.Violation == nil {
		w.Violation = &Violation{kind, fmt.Sprintf(format, args...)}
		w.Logf("VIOLATION: %v", w.Violation)
	}
}

// next makes names and IDs unique.
func (w *World) next() int {
	w.serial++
	return w.serial
}

// Seed returns a seed for someone else's lots.
func (w *World) Seed() uint64 { return w.rand.Uint64() }

func (w *World) chance(percent int) bool { return w.rand.IntN(100) < percent }

// UpTo draws a time above zero.
func (w *World) UpTo(d time.Duration) time.Duration {
	return 1 + time.Duration(w.rand.Int64N(int64(d)))
}

// After does something later.
func (w *World) After(d time.Duration, do func()) {
	at, i := w.Now+d, len(w.agenda)
	for i > 0 && w.agenda[i-1].at > at {
		i--
	}
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

// Run lets d pass.
func (w *World) Run(d time.Duration) {
	end := w.Now + d
	for steps := 0; w.Violation == nil; steps++ {
		if steps > 2_000+50*int(d/time.Second) {
			w.Violate("restless", "the engine does not come to rest")
		}
		next := end
		for _, c := range w.Clusters {
			next = min(next, c.tick())
		}
		booked := len(w.agenda) > 0 && w.agenda[0].at <= next
		if booked {
			next = w.agenda[0].at
		}
		if next > w.Now {
			w.Now = next
			w.Observer.Advanced()
		}
		if booked {
			do := w.agenda[0].do
			w.agenda = slices.Delete(w.agenda, 0, 1)
			do()
		} else if next == end {
			return
		}
	}
}

// Pick returns an item for any n that is not negative.
func Pick[T any](list []T, n int) T { return list[n%len(list)] }
