package plan

import (
	"cmp"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
)

// The floor is a share of the base: the most targets that were wanted or foreign, and served, at once.
// A single number would not do, since a target's end lowers the base only if that target was part of it.

// BaseWindow is how far back the base looks.
const BaseWindow = 10 * time.Minute

// Stint is a time during which a target counted towards the base. It includes both ends. Until is zero while it lasts.
type Stint struct{ From, Until Moment }

func isOpen(stints []Stint) bool { return len(stints) > 0 && stints[len(stints)-1].Until == 0 }

func (s Stint) covers(at Moment) bool { return s.From <= at && (s.Until == 0 || at <= s.Until) }

// opened returns the stints of a target that counts now.
func opened(stints []Stint, now time.Time) []Stint {
	if isOpen(stints) {
		return stints
	}
	// Two stints of one target must not overlap, or it would count twice.
	if last := len(stints) - 1; last >= 0 && stints[last].Until >= At(now) {
		return append(slices.Clone(stints[:last]), Stint{From: stints[last].From})
	}
	return append(slices.Clip(stints), Stint{From: At(now)})
}

// closed returns the stints of a target that counts no longer. It did not count together with one that starts now.
func closed(stints []Stint, now time.Time) []Stint {
	if !isOpen(stints) {
		return stints
	}
	stints = slices.Clone(stints)
	last := &stints[len(stints)-1]
	last.Until = max(last.From, At(now.Add(-time.Millisecond))) // A ledger has milliseconds.
	return stints
}

// countServing notes which targets count now, and forgets what is too old.
func (s *step) countServing() {
	s.expireStints()
	holding, unknown := false, s.pool.Members == nil
	for t := range s.each {
		if t.endedOutside() && (!s.old.Holding || !s.hasBindingThatStays(t)) {
			t.Served = nil
		}
		unread := t.verdict != nil && t.fact() == resolve.NotReadYet
		counts := t.verdict == nil && t.Cause == "" || t.fact() == resolve.LeftBehind || unread && t.Cause == ""
		switch {
		case t.Phase == Unrecorded:
		case !counts || t.Phase == Removed || s.pool.Members != nil && !t.serves:
			t.Served = closed(t.Served, s.now)
		case t.serves && !t.lagging:
			t.Served = opened(t.Served, s.now)
		}
		// It may have turned healthy since the read before, while it was still wanted.
		if t.Uncounted && s.readSince(t.Since.Time()) {
			t.Uncounted = false
			if t.serves && !counts {
				t.Served = closed(opened(t.Served, s.now), s.now)
			}
		}
		holding = holding || t.serves && !counts && t.verdict != nil && !t.lost() && !t.verdict.switched
		unknown = unknown || unread && t.Phase.Ours()
	}
	s.out.Record.Holding = holding || unknown && s.old.Holding
}

// endedOutside reports whether a target has ended after it left the pool.
func (t *target) endedOutside() bool { return t.Phase == Removed && t.Cause == resolve.Ended }

// countsForTheLast reports whether a target is in the base that says whether the last held one stays. Deleting the
// pods that are out is the first thing that people do in an outage. That lowers the floor, and must not empty the pool.
func (t *target) countsForTheLast() bool { return !t.lost() || t.endedOutside() }

func (s *step) hasBindingThatStays(t *target) bool {
	return slices.ContainsFunc(t.Uses, func(use resolve.Use) bool {
		b := s.binding(use.Binding)
		return b.Role != Leaving || b.lingers
	})
}

// lost reports whether a target counts for nothing, neither now nor in the past.
func (t *target) lost() bool {
	cause := t.fact().Cause()
	retained := t.verdict != nil && t.verdict.hold == ForRetain
	// Nothing may answer at a lagging target, whatever the load balancer still says.
	return cause == resolve.Ended || cause == resolve.Withdrawn && !retained || t.lagging && t.serves
}

// expireStints forgets what is older than BaseWindow. While a target is held, the base is spared,
// or an outage that lasts would halve the pool every ten minutes.
func (s *step) expireStints() {
	limit := At(s.now.Add(-BaseWindow))
	old := func(stint Stint) bool { return stint.Until != 0 && stint.Until < limit }
	if !s.any(func(t *target) bool { return slices.ContainsFunc(t.Served, old) }) {
		return
	}
	var spared, sparedForTheLast Moment
	if s.old.Holding {
		_, spared = s.peak(func(t *target) bool { return t.lagging || !t.lost() })
		_, sparedForTheLast = s.peak(func(t *target) bool { return t.lagging || t.countsForTheLast() })
	}
	expired := func(stint Stint) bool { return old(stint) && !stint.covers(spared) && !stint.covers(sparedForTheLast) }
	for t := range s.each {
		if slices.ContainsFunc(t.Served, expired) {
			t.Served = slices.DeleteFunc(slices.Clone(t.Served), expired)
		}
	}
}

// peak returns the most targets that counted at once, of some, and the last moment at which they did.
func (s *step) peak(among func(*target) bool) (most int, at Moment) {
	var starts, ends []Moment
	for t := range s.each {
		if !among(t) {
			continue
		}
		for _, stint := range t.Served {
			starts = append(starts, stint.From)
			if stint.Until == 0 {
				stint.Until = max(stint.From, At(s.now))
			}
			ends = append(ends, stint.Until)
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)

	// The count is at its highest just before some stint ends.
	started := 0
	for ended, end := range ends {
		for started < len(starts) && starts[started] <= end {
			started++
		}
		if started-ended >= most {
			most, at = started-ended, end
		}
	}
	return most, at
}

// backend is a pod or a node behind a Service. It is several targets if several of the Service's ports are bound.
type backend struct {
	id, namespace, service string
	nodePort               bool
}

func (t *target) backend() backend {
	if len(t.Uses) == 0 {
		return backend{id: t.Target.String()} // Nothing is known of what answers at a foreign target.
	}
	return backend{t.ID, t.Origin.Namespace, t.Origin.Service, t.Origin.NodePort}
}

// servedAlone reports whether, of some targets, those of two backends never counted at once.
func (s *step) servedAlone(among func(*target) bool) bool {
	type turn struct {
		Stint
		backend
	}
	var turns []turn
	for t := range s.each {
		if among(t) {
			for _, stint := range t.Served {
				turns = append(turns, turn{stint, t.backend()})
			}
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(a.From, b.From) })

	// longest is the turn that ends last, of those that have begun.
	var longest turn
	for i, next := range turns {
		if i > 0 && longest.covers(next.From) && longest.backend != next.backend {
			return false
		}
		if i == 0 || longest.Until != 0 && (next.Until == 0 || next.Until > longest.Until) {
			longest = next
		}
	}
	return true
}
