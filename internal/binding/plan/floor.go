package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

const (
	// readLife is how long after its arrival a read is good enough to remove a living target by.
	readLife = time.Second
	// decisionLife is how long such a removal may wait for its call before the pool is read again.
	decisionLife = 5 * time.Second
)

// MinServing is a binding's floor as the user wrote it: "3" or "50%". Empty means the default.
type MinServing string

const defaultPercent = 50

// Of returns the floor for a base. A percentage is rounded down, so that a pool of one has none.
func (m MinServing) Of(base int) int { return m.share(base, 0) }

// RoundedUp is Of for where keeping one more target costs little.
func (m MinServing) RoundedUp(base int) int { return m.share(base, 99) }

func (m MinServing) share(base, rounding int) int {
	digits, percent := strings.CutSuffix(string(m), "%")
	n, err := strconv.Atoi(digits)
	if err != nil {
		n, percent = defaultPercent, true
	}
	if percent {
		n = (base*n + rounding) / 100
	}
	return min(n, base)
}

// Off reports whether the user has turned the floor off.
func (m MinServing) Off() bool { return m.RoundedUp(1) == 0 }

// highest returns the highest of several bindings' floors.
func highest(floors []MinServing, of func(MinServing, int) int, base int) (floor int) {
	for _, m := range floors {
		floor = max(floor, of(m, base))
	}
	return floor
}

// room counts how many serving targets a pool can spare.
type room struct{ base, serving int }

// measure returns the room among some targets.
func (s *step) measure(among func(*target) bool) room {
	var r room
	r.base, _ = s.peak(among)
	for t := range s.each {
		if t.serves && among(t) {
			r.serving++
		}
	}
	return r
}

// roomAfterRemovals is measure, less the targets that this step removes.
func (s *step) roomAfterRemovals(among func(*target) bool) room {
	left := s.measure(among)
	for t := range s.each {
		if t.serves && among(t) && (t.leaves() || s.returned(t)) {
			left.serving--
		}
	}
	return left
}

// floorsOf returns those of the bindings that mean a target, or last did.
func (s *step) floorsOf(t *target) (floors []MinServing) {
	for _, use := range t.Uses {
		floors = append(floors, s.binding(use.Binding).minServing())
	}
	return floors
}

// applyFloor keeps the living targets that the pool cannot spare.
func (s *step) applyFloor() {
	var candidates []*target
	for t := range s.each {
		if t.verdict == nil || !t.verdict.restsOnHealth || t.Phase == Removed {
			continue
		}
		s.out.ReadNow = s.out.ReadNow || !s.readSince(t.Since.Time())
		if t.leaves() {
			candidates = append(candidates, t)
		}
	}
	if len(candidates) == 0 {
		return
	}
	counts := func(t *target) bool { return !t.lost() }
	whole := s.measure(counts)
	own := s.measure(func(t *target) bool { return counts(t) && len(t.Uses) > 0 })
	take := func(t *target) {
		whole.serving--
		if len(t.Uses) > 0 {
			own.serving--
		}
	}
	// A binding with minServing: 0 removes its targets whatever is left, so the others cannot count on those.
	for t := range s.each {
		regardless := t.leaves() && len(t.verdict.floors) == 0 && !t.verdict.through.Failing
		if t.serves && counts(t) && (regardless || s.returned(t)) {
			take(t)
		}
	}

	// Every leader picks the same targets to keep. Those whose calls fail go last, so that they take no other's turn.
	// Those under a low floor go first, so that a higher one does not count on them.
	stuck := func(t *target) int {
		if t.verdict.through.Failing {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(candidates, func(a, b *target) int {
		return cmp.Or(stuck(a)-stuck(b), a.floorAt(whole.base)-b.floorAt(whole.base), worth(a.fact())-worth(b.fact()))
	})
	unchecked := slices.ContainsFunc(s.bindings, func(b *binding) bool { return b.works() && !b.Result.Checked })
	uncounted := s.any(func(t *target) bool { return t.Uncounted && t.verdict != nil && t.verdict.restsOnHealth })
	alone := sync.OnceValue(func() bool { return s.servedAlone((*target).countsForTheLast) })
	for _, t := range candidates {
		v := t.verdict
		v.awaitsRead = !s.readSince(t.Since.Time()) || uncounted || s.now.Sub(s.pool.Ended) > readLife
		switch {
		case len(v.floors) == 0 || !t.serves:
		case unchecked:
			v.keep(ForPods)
		case t.floorAt(1) == 0 && alone():
			take(t) // A pool that one pod serves has no floor, at however many ports it does.
		default:
			s.checkRoom(t, whole, own)
			if t.leaves() {
				take(t)
			}
		}
		if t.leaves() && !v.awaitsRead {
			s.reached(s.pool.Ended.Add(decisionLife))
		}
	}
	s.steadyShownFloors(candidates)
}

// steadyShownFloors counts the lagging targets into the floor that users are told. They leave the base for the moment
// in which a slice is behind its pod, and each change of the number would be one more event.
func (s *step) steadyShownFloors(candidates []*target) {
	if !s.any(func(t *target) bool { return t.lagging }) {
		return
	}
	base, _ := s.peak(func(t *target) bool { return t.lagging || !t.lost() })
	for _, t := range candidates {
		if t.verdict.hold == ForFloor {
			t.verdict.floor = max(t.verdict.floor, t.floorAt(base))
		}
	}
}

// worth orders the targets that the floor could keep. One whose own checks fail is the least likely to answer.
func worth(fact resolve.Fact) int {
	switch fact {
	case resolve.ProbeFailed, resolve.NodeNotReady, resolve.NodeUnknown, resolve.EndpointNotReady:
		return 0
	case resolve.NotOurs, resolve.Unwelcome:
		return 2
	default:
		return 1
	}
}

// floorAt returns how many other targets have to serve for this one to leave.
func (t *target) floorAt(base int) int {
	floor := highest(t.verdict.floors, MinServing.Of, base)
	if t.state == cloud.Unchecked {
		return min(floor, 1) // It may well be dead, so it is only better than nothing.
	}
	return floor
}

// checkRoom holds a serving target if the pool would fall under its floor, or if that cannot be told yet.
func (s *step) checkRoom(t *target, whole, own room) {
	v := t.verdict
	floor := t.floorAt(whole.base)
	if floor == 0 && whole.serving == 1 {
		base, _ := s.peak((*target).countsForTheLast)
		floor = min(t.floorAt(base), 1)
	}
	if floor == 0 {
		return
	}
	if whole.serving <= floor {
		v.keep(ForFloor)
		v.floor = floor
		return
	}

	// The last leader's deregistrations may not show yet.
	lag := s.pool.Traits.Timings.DeregisterLag
	settled := s.pool.InheritedAt.Add(lag)
	// When a shared database fails, every cluster in the pool sees the others' targets as healthy, and each would remove
	// all of its own. So one that relies on the others lets them act first, and that wait differs between clusters.
	floors := v.floors
	if v.Fact == resolve.Drained && whole.serving > own.serving {
		floors = append(slices.Clip(floors), "") // Two clusters may be drained at once, however low their floors.
	}
	relies := len(t.Uses) > 0 && own.serving <= max(floor, highest(floors[len(v.floors):], MinServing.Of, whole.base))
	if relies && own.serving <= highest(floors, MinServing.RoundedUp, own.base) {
		settled = latest(settled, t.Since.Time().Add(lag+s.pool.Stagger))
	}
	if !s.reached(settled) {
		v.keep(ForOthers)
	}
	v.awaitsRead = v.awaitsRead || !s.readSince(settled)
}
