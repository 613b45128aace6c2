package plan

import (
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// yieldsToDrain reports whether a Drain is a better reason than this fact, which would keep its target.
func yieldsToDrain(fact resolve.Fact) bool {
	cause := fact.Cause()
	return fact != resolve.NotReadYet &&
		(cause == resolve.Replaced || cause == resolve.Silent || cause == resolve.Unexplained)
}

// applyDrains takes the targets that the Drains take out of what the bindings want.
func (s *step) applyDrains() {
	if len(s.Drains) == 0 {
		return
	}
	targets, exclusive := s.drainTargets(), s.exclusive()
	passing := func(listed cloud.Target) bool {
		t := s.find(listed)
		if !t.Phase.Ours() {
			return t.Phase == Removed || exclusive && !targets[listed].Wanted
		}
		return !t.wanted && !s.stays(t)
	}
	s.out.Draining = Divide(DrainInput{Drains: s.Drains, Targets: targets, Present: s.pool.Members, Passing: passing})

	for taken, name := range s.out.Draining.Taken {
		t := s.find(taken)
		if t.present && !t.Phase.Ours() && !s.returned(t) {
			continue // It has to be adopted first.
		}
		t.drain, t.wanted, t.writer, t.lagging = name, false, nil, false
		for _, b := range s.bindings {
			want, wants := b.Wanted[taken]
			if !wants {
				continue
			}
			if b.Drained == nil {
				b.Drained = map[cloud.Target]resolve.Want{}
			}
			b.Drained[taken] = want
			b.unwant(taken)
		}
	}
}

// stays reports whether a target of ours that no binding wants has no reason to leave.
func (s *step) stays(t *target) bool {
	for _, o := range s.opinionsOf(t) {
		if o.Fact == resolve.NotReadYet || yieldsToDrain(o.Fact) {
			return true
		}
	}
	return false
}

func (s *step) placesLeftBehind(t *target) (places []Place) {
	for _, use := range t.Uses {
		if evidence := s.evidence(s.binding(use.Binding), t); evidence.Fact == resolve.LeftBehind {
			places = append(places, Place{use.Binding.Namespace, evidence.NodeZone, evidence.ZoneID})
		}
	}
	return places
}

// drainTargets returns the targets that the bindings want or hold, with where they are.
func (s *step) drainTargets() map[cloud.Target]DrainTarget {
	targets := map[cloud.Target]DrainTarget{}
	for t := range s.each {
		found := DrainTarget{Ours: t.Phase.Ours()}
		for _, b := range s.bindings {
			want, wants := b.Wanted[t.Target]
			evidence := b.Result.Evidence[t.Target]
			switch {
			// A binding that may not register has only the targets that it registered before.
			case wants && (b.mayRegister() || found.Ours && t.UsedBy(b.key)):
				found.Wanted = true
				found.Places = append(found.Places, Place{b.key.Namespace, want.NodeZone, want.ZoneID})
			case b.Role != Leaving && yieldsToDrain(evidence.Fact):
				found.Places = append(found.Places, Place{b.key.Namespace, evidence.NodeZone, evidence.ZoneID})
			}
		}
		// Kubernetes is asked nothing about a target that some binding wants, and a stalled one holds it in the same zone.
		for _, use := range t.Uses {
			if found.Wanted && s.binding(use.Binding).stalled() {
				place := found.Places[0]
				place.Namespace = use.Binding.Namespace
				found.Places = append(found.Places, place)
			}
		}
		if len(found.Places) == 0 && found.Ours {
			found.Places = s.placesLeftBehind(t)
			found.LeftBehind = true
		}
		if len(found.Places) > 0 {
			targets[t.Target] = found
		}
	}
	return targets
}
