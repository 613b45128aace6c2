package plan

// moveShare is the part of a pool that is moved at a time.
const moveShare = 4

// move takes misplaced targets out, a few at a time, so that they are registered again where they belong.
// No cloud can change a registered target's zone.
//
// It goes on only while every other wanted target serves. So each step waits for the one before, and
// a zone in which targets do not work costs one step and not the pool.
func (s *step) move() {
	misplaced := s.findMisplaced()
	if len(misplaced) == 0 {
		return
	}
	s.out.Moving = true
	settled, wanted := true, 0
	for t := range s.each {
		if t.writer != nil {
			wanted++
			settled = settled && !s.pool.Leaving[t.Target] && (t.Misplaced && t.Phase == Registered || t.serves)
		}
	}
	left := s.measure(func(t *target) bool { return t.verdict == nil })
	count := max(1, wanted/moveShare)
	for _, t := range misplaced {
		if t.serves {
			if !settled || count == 0 || left.serving <= t.writer.minServing().RoundedUp(left.base) {
				continue
			}
			count--
			left.serving--
		}
		t.news = Moved
	}
}

// findMisplaced follows changes of the bindings' zones. Adopted targets are left as they are until there is one.
func (s *step) findMisplaced() (misplaced []*target) {
	isMisplaced := s.pool.Traits.Misplaced
	if isMisplaced == nil {
		return nil
	}
	for _, b := range s.bindings {
		if b.bound.Zone == "" || b.bound.Zone == b.Spec.Zone {
			continue
		}
		for t := range s.each {
			if t.Phase.Ours() && t.UsedBy(b.key) {
				t.Misplaced = isMisplaced(t.Zone, b.Placement)
			}
		}
	}
	for t := range s.each {
		if !t.Misplaced || t.writer == nil || t.Phase != Registered || !t.present {
			continue
		}
		// It may have been registered again since, by a leader that could not store that.
		if t.Misplaced = isMisplaced(t.Zone, t.writer.Placement); t.Misplaced {
			misplaced = append(misplaced, t)
		}
	}
	return misplaced
}
