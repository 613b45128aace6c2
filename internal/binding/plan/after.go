package plan

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Reply is a call, and how it ended.
type Reply struct {
	Call
	cloud.Outcome
}

// After returns the record once some calls have ended.
func (r Record) After(calls []Reply, timings cloud.Timings, now time.Time) Record {
	r.Targets = slices.Clone(r.Targets)
	for _, c := range calls {
		at, found := r.position(c.Target)
		switch {
		case !found:
		case c.Action == cloud.Register && r.Targets[at].Phase.Ours():
			r.Targets[at].afterRegister(c, timings, now)
		case c.Action == cloud.Deregister:
			r.Targets[at].afterDeregister(c, timings, now)
		}
	}
	return r
}

func (e *Entry) afterRegister(c Reply, timings cloud.Timings, now time.Time) {
	switch {
	case c.Err == nil:
		e.Phase, e.Zone = Registered, c.Outcome.Zone
		e.Health.notBefore(now)
		if !e.Origin.SamePod(c.Origin) {
			e.Phase = Unsure // The call was for an earlier pod at the address.
		}
	case c.Err.Kind == problem.Retry:
		e.Phase, e.LateUntil = Unsure, At(now.Add(timings.LateBy))
	}
}

func (e *Entry) afterDeregister(c Reply, timings cloud.Timings, now time.Time) {
	if c.Err != nil {
		if c.Err.Kind == problem.Retry && e.Phase == Registered {
			e.Phase = Unsure
		}
		return
	}
	e.Served = closed(e.Served, now)
	switch {
	case e.Phase == Removed:
		e.LateUntil = 0 // It is removed only once more: whoever puts it back after that is another owner.
	case !e.Phase.Ours():
		e.Phase, e.Since = Evicted, At(now)
	case c.Reason == Moved:
		e.Phase, e.Misplaced = Planned, false
		e.Health.notBefore(now.Add(timings.HealthLag))
	default:
		e.Notes = Notes{Phase: Removed, Origin: e.Origin, Cause: e.Cause, Since: e.Since, LateUntil: e.LateUntil}
		if c.Cause == resolve.Ended || c.Cause == resolve.Withdrawn {
			e.Served = nil
		}
	}
}
