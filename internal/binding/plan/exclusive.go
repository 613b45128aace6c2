package plan

import (
	"slices"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// asksExclusive reports whether every binding that stays and is allowed asks for Exclusive, and is in good order.
func (s *step) asksExclusive() bool {
	asked := false
	for _, b := range s.bindings {
		if b.Role == Leaving || b.refused() {
			continue
		}
		if !b.Exclusive || !b.mayRegister() || !b.works() {
			return false
		}
		asked = true
	}
	// In a restored cluster, the foreign targets are the original's.
	return asked && s.Theirs == nil
}

// exclusive reports whether foreign targets are unwelcome.
func (s *step) exclusive() bool { return s.asksExclusive() && !s.out.Record.Contest() }

// evicts reports whether foreign targets are retired now.
func (s *step) evicts() bool {
	// A pod that is ready and has no endpoint just now would be taken for a foreign target.
	unsure := func(b *binding) bool {
		return b.lingers || b.Role != Leaving && (!b.Result.Checked || len(b.Result.Unlisted) > 0 || b.Undecided)
	}
	// Until one of ours serves, the foreign targets may be all that does.
	serves := func(t *target) bool { return t.wanted && !t.lagging && t.Phase == Registered && t.serves }
	return s.exclusive() && !slices.ContainsFunc(s.bindings, unsure) && s.any(serves)
}

// judgeForeign retires the foreign targets, if ownership is Exclusive.
func (s *step) judgeForeign() {
	isForeign := func(t *target) bool { return t.Phase.foreign() }
	if !s.any(isForeign) {
		s.out.Record.Contested = cloud.Target{}
		return
	}
	for t := range s.each {
		if !isForeign(t) {
			continue
		}
		named := slices.ContainsFunc(s.bindings, func(b *binding) bool {
			_, wanted := b.Result.Wanted[t.Target]
			return wanted
		})
		if !s.evicting || named {
			// A new leader has not read the pool yet, and that is no reason to forget.
			if s.pool.Members != nil {
				t.Cause, t.Since, t.Uncounted = "", 0, false
			}
			continue
		}
		if t.Cause == "" {
			// It counts once together with our first targets. Were it to count with later ones too, each would raise the floor.
			t.Cause, t.Since, t.Uncounted = resolve.Retired, At(s.now), true
		}
		t.verdict = &verdict{Evidence: resolve.Evidence{Fact: resolve.NotOurs}}
		s.underEveryFloor(t.verdict)
		for _, b := range s.bindings {
			if b.mayRegister() && b.better(t.verdict.through) {
				t.verdict.through = b
			}
		}
	}
}

// underEveryFloor is for a target that is no binding's, so that all of them have a say.
func (s *step) underEveryFloor(v *verdict) {
	v.restsOnHealth = true // Even with no floor, one of ours has to serve.
	for _, b := range s.bindings {
		if b.Role != Leaving && !b.refused() {
			v.underFloorOf(b)
		}
	}
}
