package plan

import (
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// The reasons for which a wanted target that is in the pool already stays its owner's.
const (
	ReasonAdoptionRefused = "AdoptionRefused"
	ReasonNotProven       = "NotProven"
)

var adoptionProblems = map[string]string{
	ReasonAdoptionRefused: "it is in the pool already and is no pod of this namespace, so it stays its owner's; " +
		"an administrator can allow adopting it with adopt: true under policy.rules",
	ReasonNotProven: "it is in the pool already, and no pod or node of this cluster is at that address, so it stays " +
		"its owner's; if its EndpointSlice came out of a backup, delete that",
}

// findWanted adopts what can be, and notes which of our targets are wanted, and by whom.
func (s *step) findWanted() {
	// A new binding's Service is recorded only after a read, also if all its targets are ours already.
	for _, b := range s.bindings {
		s.out.ReadNow = s.out.ReadNow || !b.informed && b.mayRegister() && b.works()
	}
	ours := s.countOurs()
	for t := range s.each {
		if !t.Phase.Ours() && t.present && s.hasRoom(ours) && s.adopt(t) {
			ours++
		}
		if t.Phase.Ours() {
			s.followWants(t)
		}
	}
}

func (s *step) countOurs() (ours int) {
	for t := range s.each {
		if t.Phase.Ours() {
			ours++
		}
	}
	return ours
}

func (s *step) hasRoom(ours int) bool {
	s.out.Overflowing = s.out.Overflowing || ours >= resolve.MaxTargets
	return ours < resolve.MaxTargets
}

// adopt takes over a target that is in the pool, if some binding wants it and can prove that it is this cluster's.
func (s *step) adopt(t *target) bool {
	// A restored cluster starts with the other's endpoints. Adopting them would remove them later.
	if s.Theirs[t.Target] || s.pool.Leaving[t.Target] {
		return false
	}
	for _, b := range s.bindings {
		want, wants := b.Wanted[t.Target]
		if !wants || !b.mayRegister() {
			continue
		}
		ourOwnLateCall := s.returned(t) && t.UsedBy(b.key)
		if !ourOwnLateCall && !s.proves(b, t, want) {
			continue
		}
		s.own(t, b, want.Origin)
		t.Zone = s.pool.Members[t.Target].Zone
		t.Health.handOver(s.pool, s.now) // Who knows whose health it shows.
		// The last read may be old, and cannot show that a newly wanted target needs no call.
		t.Phase = Unsure
		if ourOwnLateCall {
			return true
		}
		t.Adopted, t.news = true, AlreadyThere
		b.Adopted++
		if b.isNew {
			t.Phase = Registered
		}
		return true
	}
	return false
}

// proves reports whether a binding may adopt a target. If not, it notes why, or what it waits for.
func (s *step) proves(b *binding, t *target, want resolve.Want) bool {
	if !b.informed {
		b.Undecided, s.out.ReadNow = true, true
		return false
	}
	candidate := resolve.Candidate{Target: t.Target, Origin: want.Origin, Selector: b.Result.Selector}
	proof := s.Proofs[candidate]
	if proof == resolve.Own || proof == resolve.ListedByHand && b.AdoptsAny {
		return true
	}
	if s.out.Candidates == nil && b.isNew {
		s.out.Candidates = make([]resolve.Candidate, 0, len(b.Wanted)) // As a rule it finds all of them there, or none.
	}
	s.out.Candidates = append(s.out.Candidates, candidate)
	switch proof {
	case resolve.NoProof:
		b.leaveToOwner(t.Target, ReasonNotProven)
	case resolve.ListedByHand:
		b.leaveToOwner(t.Target, ReasonAdoptionRefused)
	default:
		b.Undecided = true
	}
	return false
}

func (b *binding) leaveToOwner(t cloud.Target, reason string) {
	b.unwant(t)
	why := v1beta1.Problem{Target: t.String(), Reason: reason, Message: adoptionProblems[reason]}
	b.Problems = append(b.Problems, why)
}

// own starts the entry of a target that becomes ours.
func (s *step) own(t *target, b *binding, origin resolve.Origin) {
	if t.Phase == Removed && origin.Node == "" && !origin.SamePod(t.Origin) && !s.old.Holding {
		t.Served = nil // The pod that served there has ended.
	}
	t.Notes = Notes{Phase: Planned, Origin: origin, LateUntil: t.LateUntil}
	t.Uses = []resolve.Use{b.use()}
}

// inherit takes over, once, the targets that another controller recorded for a binding and that it no longer wants.
func (s *step) inherit() {
	for _, b := range s.bindings {
		if !b.Inherits || b.inherited || !b.mayRegister() || b.Result.Loading || !s.readSince(b.EditedAt) {
			continue
		}
		b.inherited = true
		ours := s.countOurs()
		for _, listed := range b.Binding.Inherited {
			t := s.find(listed)
			_, wanted := b.Wanted[listed]
			if wanted || t == nil || t.Phase != Foreign || s.Theirs[listed] || !s.hasRoom(ours) {
				continue
			}
			s.own(t, b, resolve.Origin{Namespace: b.key.Namespace, Service: b.Result.Service.Name})
			t.Phase, t.Adopted, t.Zone = Registered, true, s.pool.Members[listed].Zone
			ours++
			s.out.AskAgain = true
		}
	}
}

// isStray reports whether a target has turned up that this cluster once added, and has since forgotten. A load balancer
// can come back with what it had long ago. What was there before the bindings is not a stray: it may have been retained.
func (s *step) isStray(t *target) bool {
	forgotten := t.Phase == Unrecorded || t.Phase == Removed && t.LateUntil == 0
	return forgotten && t.present && s.pool.Members[t.Target].Marked && !s.pool.Leaving[t.Target] &&
		slices.ContainsFunc(s.bindings, func(b *binding) bool { return !b.isNew })
}

// reclaim makes the strays ours again, so that each leaves unless Kubernetes has a pod or a node for it.
func (s *step) reclaim() {
	at := slices.IndexFunc(s.bindings, func(b *binding) bool { return b.mayRegister() && b.works() && !b.isNew })
	if at < 0 {
		return
	}
	b, ours := s.bindings[at], s.countOurs()
	for t := range s.each {
		if s.isStray(t) && s.hasRoom(ours) {
			s.own(t, b, resolve.Origin{Namespace: b.key.Namespace, Service: b.Result.Service.Name})
			t.Phase, s.out.AskAgain = Registered, true
			ours++
		}
	}
}

// followWants finds the bindings that want a target of ours. If there are any, they are its uses from now on.
func (s *step) followWants(t *target) {
	var room [4]resolve.Use
	uses, origin := room[:0], t.Origin
	t.lagging = true
	for _, b := range s.bindings {
		use, listed := resolve.UseOf(t.Uses, b.key)
		want, wants := b.Wanted[t.Target]
		switch {
		case !wants && listed && b.unsure():
			uses = append(uses, use)
		case !wants:
		case !listed && !b.Takes():
		case !listed && !b.AdoptsAny && !want.Own && t.Origin.Namespace != b.key.Namespace:
			// A tenant can write any address into an EndpointSlice, and would then decide about another's target.
			b.leaveToOwner(t.Target, ReasonAdoptionRefused)
		default:
			lags := b.Result.Lagging[t.Target]
			if !listed || !lags {
				use = b.use()
			}
			uses = append(uses, use)
			// If bindings disagree, as while one's cache is behind, the target keeps what it stands for.
			if !t.wanted || want.Origin == t.Origin || want.SamePod(t.Origin) && !origin.SamePod(t.Origin) {
				origin = want.Origin
			}
			t.wanted, t.lagging = true, t.lagging && lags
			if b.mayRegister() && b.better(t.writer) {
				t.writer = b
			}
		}
	}
	t.lagging = t.lagging && t.wanted
	if t.wanted {
		t.setUses(uses)
		s.setOrigin(t, origin)
	}
}

func (t *target) setUses(uses []resolve.Use) {
	if !slices.Equal(uses, t.Uses) {
		t.Uses = slices.Clone(uses)
	}
}

// setOrigin notes what a target stands for. Whatever was done for an earlier pod there does not count for a new one.
func (s *step) setOrigin(t *target, origin resolve.Origin) {
	handedOver := origin.Pod != "" && !origin.SamePod(t.Origin)
	t.Origin = origin
	switch {
	case !handedOver:
	case t.Phase == Removed && origin.Node == "" && !s.old.Holding:
		t.Served = nil
	case t.Phase.Ours():
		t.Health.handOver(s.pool, s.now)
		t.Reused = true
		if origin.Node == "" && t.Phase == Registered {
			t.Phase, t.Adopted = Unsure, false // Someone may have removed the old pod's address.
		}
	}
}

// planNew gives an entry to each wanted target that is not in the pool, and notes those of ours that have gone missing.
func (s *step) planNew() {
	ours := s.countOurs()
	for t := range s.each {
		if !t.Phase.Ours() && !t.present && t.drain == "" && s.planOne(t, ours) {
			ours++
			s.followWants(t)
		}
		if !t.wanted {
			continue
		}
		t.Cause, t.Since, t.Uncounted = "", 0, false
		if t.writer != nil && t.present && t.Phase == Registered && s.pool.Members[t.Target].Incomplete {
			t.Phase = Unsure
		}
		if t.writer == nil || t.present || s.pool.Members == nil {
			continue
		}
		t.Adopted = false // It will be in the pool because of Hawser.
		if t.Phase == Registered {
			t.Phase, t.news = Unsure, Missing
		}
	}
}

func (s *step) planOne(t *target, ours int) bool {
	for _, b := range s.bindings {
		want, wants := b.Wanted[t.Target]
		switch {
		case !wants || !b.mayRegister():
		case t.Phase == Removed && want.NodeGone && want.SamePod(t.Origin):
			b.unwant(t.Target) // It left because its node was deleted, and its EndpointSlice has not caught up.
		case !b.informed || s.pool.Members == nil && (t.Phase.foreign() || !b.AdoptsAny && !want.Own):
			// It may be in the pool already, and be someone else's.
			b.Undecided, s.out.ReadNow = true, true
		case s.hasRoom(ours):
			s.own(t, b, want.Origin)
			t.Health.join(t.Target, s.pool, s.now)
			return true
		}
	}
	return false
}
