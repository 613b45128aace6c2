package plan

import (
	"cmp"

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
	in := DrainInput{Drains: s.Drains, Targets: targets, Present: s.pool.Members, Passing: passing}
	in.Zoned = s.pool.ZoningKnown && s.pool.Info.Zoned
	s.out.Draining = Divide(in)
	if !s.pool.ZoningKnown {
		s.awaitZoning(in)
	}

	for taken, name := range s.out.Draining.Taken {
		t := s.find(taken)
		if t.present && !t.Phase.Ours() && !s.returned(t) {
			continue // It has to be adopted first.
		}
		t.drain, t.wanted, t.writer, t.lagging = name, false, nil, false
		t.forced = s.out.Draining.Forced[taken]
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

// awaitZoning marks the targets that would stay if the pool turned out to be zoned.
func (s *step) awaitZoning(in DrainInput) {
	in.Zoned = true
	for _, share := range Divide(in).Shares {
		for t := range share.LastInZone {
			s.find(t).awaitsZoning, s.out.AskZoning = true, true
		}
	}
}

// judgeDrained lets a target leave at once if it is forced, and otherwise only on the word of a fresh read.
func (s *step) judgeDrained(t *target, o opinion) {
	if t.forced {
		return
	}
	v := t.verdict
	v.underFloorOf(o.binding)
	// Whatever minServing is, a Drain takes nothing where nothing else serves.
	v.floors, v.restsOnHealth = append(v.floors, "1"), true
	if t.awaitsZoning {
		v.keep(ForZoning)
	}
}

// countSpares says how many serving targets each binding can lose to a rollout whose new pods stay out of the pool.
// Its ended pods lower the base, so the floor is taken of all that would serve if every pod were in.
func (s *step) countSpares() {
	for _, b := range s.bindings {
		if len(b.Result.Gates) == 0 || s.pool.Members == nil {
			continue
		}
		whole := s.roomAfterRemovals(func(t *target) bool { return !t.lost() })
		own := s.roomAfterRemovals(func(t *target) bool { return !t.lost() && t.UsedBy(b.key) })
		floor := max(1, b.minServing().Of(max(whole.base, whole.serving-own.serving+b.Result.Passed)))
		b.Spare = whole.serving - floor
		if b.Spare >= own.serving || own.serving == 0 {
			b.Spare = resolve.MaxTargets
		}
	}
}

func placeOf(b *binding, origin resolve.Origin, at resolve.Site) Place {
	return Place{
		Namespace: b.key.Namespace, Service: cmp.Or(b.Service, origin.Service), Pod: origin.Pod,
		Node: at.Host, Zone: at.NodeZone, ZoneID: at.ZoneID,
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
		b := s.binding(use.Binding)
		if evidence := s.evidence(b, t); evidence.Fact == resolve.LeftBehind {
			places = append(places, placeOf(b, t.Origin, evidence.Site))
		}
	}
	return places
}

// drainTargets returns the targets that the bindings want or hold, with where they are.
func (s *step) drainTargets() map[cloud.Target]DrainTarget {
	targets := map[cloud.Target]DrainTarget{}
	for t := range s.each {
		found := DrainTarget{Ours: t.Phase.Ours()}
		var retired []Place
		for _, b := range s.bindings {
			want, wants := b.Wanted[t.Target]
			evidence := b.Result.Evidence[t.Target]
			switch {
			// A binding that may not register has only the targets that it registered before.
			case wants && (b.mayRegister() || found.Ours && t.UsedBy(b.key)):
				found.Wanted = true
				found.Places = append(found.Places, placeOf(b, want.Origin, want.Site))
			case b.Role != Leaving && yieldsToDrain(evidence.Fact):
				found.Places = append(found.Places, placeOf(b, evidence.Origin, evidence.Site))
			case b.Role != Leaving && found.Ours && evidence.Fact.Cause() == resolve.Retired:
				retired = append(retired, placeOf(b, evidence.Origin, evidence.Site))
			}
		}
		// Kubernetes is asked nothing about a target that some binding wants, and a stalled one holds it in the same zone.
		for _, use := range t.Uses {
			if b := s.binding(use.Binding); found.Wanted && b.stalled() {
				place := found.Places[0]
				place.Namespace, place.Service = b.key.Namespace, b.Service
				found.Places = append(found.Places, place)
			}
		}
		if len(found.Places) == 0 && len(retired) > 0 {
			found.Places, found.Retired = retired, true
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
