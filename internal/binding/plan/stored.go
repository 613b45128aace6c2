package plan

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// This file has what storing a Record, and reading one back, need to know of it.

// Empty reports whether there is nothing to clean up and no contest, so that the pool needs no ledger.
func (r Record) Empty() bool {
	for i := range r.Targets {
		if len(r.Targets[i].Uses) > 0 {
			return false
		}
	}
	return !r.Contest() && !slices.ContainsFunc(r.Bindings, func(b Bound) bool { return len(b.Rules) > 0 })
}

// Equal reports whether two records say the same.
func (r Record) Equal(other Record) bool {
	if r.Contested != other.Contested || r.Holding != other.Holding || !sameBindings(r.Bindings, other.Bindings) ||
		len(r.Targets) != len(other.Targets) || !sameExpected(r.Expected, other.Expected) {
		return false
	}
	if len(r.Targets) == 0 || &r.Targets[0] == &other.Targets[0] {
		return true
	}
	for i := range r.Targets {
		if !r.Targets[i].equal(&other.Targets[i]) {
			return false
		}
	}
	return true
}

func sameBindings(a, b []Bound) bool {
	return slices.EqualFunc(a, b, func(a, b Bound) bool {
		return a.LedgerBinding == b.LedgerBinding && slices.Equal(a.Rules, b.Rules)
	})
}

// Outdates reports whether a new leader that found only stored would be wrong about whose a target is, or what it
// stands for. Other news can wait for a moment, and be stored together.
func (r Record) Outdates(stored Record) bool {
	if r.Contested != stored.Contested || !sameBindings(r.Bindings, stored.Bindings) {
		return true
	}
	for _, k := range r.Expected {
		if use, _ := stored.expectation(k.Target); use != k.Uses[0] {
			return true // It is of no use once its pod is ready.
		}
	}
	for e := range stored.Ours {
		if !r.Entry(e.Target).Phase.Ours() {
			return true
		}
	}
	for i := range r.Targets {
		e := &r.Targets[i]
		if use, expected := stored.expectation(e.Target); expected && e.Phase == Planned && e.UsedBy(use.Binding) {
			continue // The write after its call will do.
		}
		was := stored.Entry(e.Target)
		differs := !was.Phase.Ours() || e.Origin != was.Origin || !slices.Equal(e.Uses, was.Uses)
		evicts := (e.Phase == Evicting || e.Phase == Evicted) && e.Phase != was.Phase
		if e.Phase.Ours() && differs || e.Pending() && !was.Pending() || evicts {
			return true
		}
	}
	return false
}

// Resumed returns the record as a leader has to take it that does not know which calls were sent.
func (r Record) Resumed(timings cloud.Timings, now time.Time) Record {
	r.Targets = slices.Clone(r.Targets)
	for i := range r.Targets {
		e := &r.Targets[i]
		if e.Pending() {
			e.LateUntil = At(now.Add(timings.LateBy))
		}
		if e.Phase == Planned {
			e.Phase = Unsure
		}
	}
	return r
}

// Merged adds the targets and bindings that only another writer's record has as ours.
// known reports whether this writer has stored a target as ours, and so has since let it go on purpose.
func (r Record) Merged(other Record, known func(cloud.Target) bool) Record {
	var added []Entry
	for _, e := range other.Targets {
		if (e.Phase.Ours() || e.Pending()) && !r.Entry(e.Target).Phase.Ours() && !known(e.Target) {
			added = append(added, e)
		}
	}
	// Of two entries for one target, the stable sort and Compact keep the added one.
	r.Targets, r.Expected = slices.Concat(added, r.Targets), nil
	slices.SortStableFunc(r.Targets, func(a, b Entry) int { return cloud.CompareTargets(a.Target, b.Target) })
	r.Targets = slices.CompactFunc(r.Targets, func(a, b Entry) bool { return a.Target == b.Target })

	r.Bindings = slices.Concat(r.Bindings, other.Bindings)
	slices.SortStableFunc(r.Bindings, func(a, b Bound) int { return CompareKeys(a.Key(), b.Key()) })
	r.Bindings = slices.CompactFunc(r.Bindings, func(a, b Bound) bool { return a.Key() == b.Key() })
	return r
}
