package plan

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// terminatingSince returns when the pod's preStop sleep began.
func (t *target) terminatingSince() time.Time {
	if t.verdict.TerminatingSince.IsZero() {
		return t.Since.Time()
	}
	return t.verdict.TerminatingSince
}

// due returns when a third of the pod's sleep has passed. The rest is for the load balancer's lag.
func (t *target) due() time.Time { return t.terminatingSince().Add(t.verdict.Sleep / 3) }

// lastCall returns until when an ended target can still serve, less the time that a load
// balancer needs to stop sending to it.
func (t *target) lastCall() time.Time {
	margin := max(t.verdict.Sleep/5, 2*time.Second)
	return t.terminatingSince().Add(t.verdict.Sleep - margin)
}

// spareSleepers keeps ended pods that are still in their preStop sleep, while the pool would have fewer targets than
// minServing without them. Each stands in for one target of its binding that is not healthy yet.
func (s *step) spareSleepers() {
	var sleepers []*target
	asleep, warming := map[*target]bool{}, map[Key]int{}
	for t := range s.each {
		if t.leaves() && t.Cause == resolve.Ended && t.verdict.Sleep > 0 && s.now.Before(t.lastCall()) {
			sleepers, asleep[t] = append(sleepers, t), true
		}
		// Before the first read, the ledger has to do.
		known := s.pool.Members != nil || t.Phase != Registered
		if t.writer != nil && known && !t.state.Serving() && t.state != cloud.Unused {
			for _, use := range t.Uses {
				warming[use.Binding]++
			}
		}
	}
	if len(sleepers) == 0 || len(warming) == 0 {
		return
	}
	left := s.roomAfterRemovals(func(t *target) bool { return !t.lost() || asleep[t] })
	// The ones with the most sleep left are worth the most.
	slices.SortStableFunc(sleepers, func(a, b *target) int { return b.lastCall().Compare(a.lastCall()) })
	for _, t := range sleepers {
		floors := s.floorsOf(t)
		waiting := slices.IndexFunc(t.Uses, func(use resolve.Use) bool { return warming[use.Binding] > 0 })
		// It may have turned healthy since the last read, and be all that serves.
		mayServe := (t.state == cloud.Initial || t.state == cloud.Unhealthy) && !s.readSince(t.Since.Time())
		switch {
		case waiting < 0 || highest(floors, MinServing.RoundedUp, 1) == 0:
		case s.pool.Members == nil || mayServe:
			t.verdict.awaitsRead = true
			s.reached(t.lastCall())
		case t.serves && left.serving < highest(floors, MinServing.RoundedUp, max(left.base, 1)):
			t.verdict.keep(ForSleep)
			s.reached(t.lastCall())
			left.serving++
			warming[t.Uses[waiting].Binding]--
		}
	}
}
