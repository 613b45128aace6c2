package plan

import (
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
)

// contestFor is how long a removed foreign target's return counts as a contest.
const contestFor = time.Hour

// followPool brings each entry in line with what the pool holds.
func (s *step) followPool() {
	for t := range s.each {
		if t.Phase.Ours() && t.LateUntil != 0 && s.reached(t.LateUntil.Time()) {
			t.LateUntil = 0
		}
		if s.pool.Members == nil {
			continue
		}
		if t.Phase == Planned && t.present && !s.pool.Joining[t.Target] && t.LateUntil == 0 {
			s.disown(t) // Someone else has added it, so it has to be adopted.
		}
		switch t.Phase {
		case Planned, Unsure, Registered:
			t.Health.observe(t.state, s.pool)
		case Unrecorded, Removed:
			if t.present && t.LateUntil == 0 && !s.isStray(t) || s.isAnothers(t) {
				s.disown(t)
			}
		case Foreign:
			if !t.present {
				t.Entry = Entry{Target: t.Target} // Its owner removed it, which lowers the floor.
			}
		case Evicting:
			// Only a target that a call was sent for can come back. It is not known which the last leader sent.
			sent := s.pool.Leaving[t.Target] || t.Since.Time().Before(s.pool.InheritedAt)
			if !t.present && sent {
				t.Phase, t.Since = Evicted, At(s.now)
			} else if !t.present {
				t.Entry = Entry{Target: t.Target}
			}
		case Evicted:
			if t.present {
				s.out.Record.Contested = t.Target
				s.disown(t)
			}
		}
	}
}

// disown makes a target foreign, or forgets it if it is not in the pool.
func (s *step) disown(t *target) {
	served := t.Served
	t.Entry, t.verdict = Entry{Target: t.Target}, nil
	if t.present {
		t.Phase, t.Served = Foreign, served
		// Exclusive has to see the pods before it removes anything.
		s.out.AskAgain = s.out.AskAgain || s.asksExclusive()
	}
}

// returned reports whether a late registration has put a removed target back.
func (s *step) returned(t *target) bool {
	return t.Phase == Removed && t.LateUntil != 0 && (t.present || s.pool.Failed[t.Target]) && !s.isAnothers(t)
}

// isAnothers reports whether the pool itself says that someone else has added a target.
func (s *step) isAnothers(t *target) bool {
	return s.pool.Traits.Marks && t.present && !s.pool.Members[t.Target].Marked
}

// watcher returns a binding that could remove a returned target, or nil.
func (s *step) watcher(t *target) (found *binding) {
	for _, use := range t.Uses {
		if b := s.binding(use.Binding); b.Writes == AllWrites && !b.PoolGone && b.better(found) {
			found = b
		}
	}
	return found
}

// forgetIfSpent drops the entry of a target that is out of the pool, once nothing depends on it.
func (s *step) forgetIfSpent(t *target) {
	switch t.Phase {
	case Removed:
		s.watchForLateRegistration(t)
		// The wait lets a binding that is being replaced keep its floor.
		if t.Cause == resolve.Withdrawn && len(t.Served) > 0 && s.reached(t.Since.Time().Add(WithdrawAfter)) {
			t.Served = nil
		}
		if len(t.Served) == 0 && t.LateUntil == 0 {
			t.Entry = Entry{Target: t.Target}
		}
	case Evicted:
		if len(t.Served) == 0 && s.now.Sub(t.Since.Time()) > contestFor {
			t.Entry = Entry{Target: t.Target}
		}
	default:
	}
}

// watchForLateRegistration ends the watch when a read shows that none has come, and that none can any more.
func (s *step) watchForLateRegistration(t *target) {
	until := t.LateUntil.Time()
	switch {
	case t.LateUntil == 0:
	case s.watcher(t) == nil:
		if s.reached(until) {
			t.LateUntil = 0
		}
	case s.returned(t):
	case s.readSince(until):
		t.LateUntil = 0
	default:
		s.out.ReadAt = earliest(s.out.ReadAt, until.Add(time.Second))
	}
}
