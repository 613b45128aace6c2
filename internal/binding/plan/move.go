package plan

import (
	"slices"

	"hawser.dev/hawser/internal/binding/resolve"
)

// moveShare is the part of a pool that is moved at a time.
const moveShare = 4

// move takes misplaced targets out, a few at a time, so that they are registered again where they belong.
// No cloud can change a registered target's zone.
//
// It goes on only while every other wanted target serves. So each step waits for the one before, and
// a zone in which targets do not work costs one step and not the pool.
func (s *step) move() {
	if s.pool.Traits.Misplaced == nil {
		return
	}
	s.followZones()
	misplaced := s.findMisplaced()
	if len(misplaced) == 0 {
		return
	}
	settled, wanted, next := true, 0, 0
	for t := range s.each {
		awaitsItsTurn := next < len(misplaced) && misplaced[next] == t
		if awaitsItsTurn {
			next++
		}
		if t.writer != nil {
			wanted++
			settled = settled && !s.pool.Leaving[t.Target] && (t.serves || awaitsItsTurn)
		}
	}
	left := s.roomAfterRemovals(func(t *target) bool { return !t.lost() })
	count := max(1, wanted/moveShare)
	for _, t := range misplaced {
		if t.serves {
			if !settled || count == 0 || left.serving <= highest(s.floorsOf(t), MinServing.RoundedUp, left.base) {
				continue
			}
			count--
			left.serving--
		}
		t.news = Moved
	}
}

// followZones marks the targets for which a binding no longer asks for the zone that it did.
// Adopted targets are left as they are until then.
func (s *step) followZones() {
	for _, b := range s.bindings {
		was := b.bound.Zone
		differs := func(other *binding) bool { return other.Spec.Zone != was }
		if was == "" || !slices.ContainsFunc(s.bindings, differs) {
			continue
		}
		for t := range s.each {
			stays := t.UsedBy(b.key)
			edited := stays && differs(b)
			handedOver := !stays && t.writer != nil && differs(t.writer) && s.usedBefore(t, b)
			t.Misplaced = t.Misplaced || t.Phase.Ours() && (edited || handedOver)
		}
	}
}

func (s *step) usedBefore(t *target, b *binding) bool {
	_, listed := resolve.UseOf(s.old.Entry(t.Target).Uses, b.key)
	return listed
}

// findMisplaced returns the marked targets that a read shows in the wrong zone, and unmarks those in the right one.
// What a registration asked for is no proof: for a target that is in the pool already, it changes nothing.
func (s *step) findMisplaced() (misplaced []*target) {
	for t := range s.each {
		if !t.Misplaced || t.writer == nil || t.Phase != Registered || !t.present {
			continue
		}
		listed := s.pool.Members[t.Target].Zone
		switch {
		case t.Zone == "":
			t.Misplaced = false // It is inside the pool's network, where the cloud picks the zone.
		case listed == "" || !s.readSince(s.pool.LeftAt[t.Target].Add(s.pool.Traits.Timings.DeregisterLag)):
			s.out.Moving = true
		case s.pool.Traits.Misplaced(listed, t.writer.Placement):
			s.out.Moving, misplaced = true, append(misplaced, t)
		default:
			t.Misplaced = false
		}
	}
	return misplaced
}
