package engine

import (
	"context"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// nameLookup is the state of finding the pool that a binding names by its name.
type nameLookup struct {
	attempt
	request callRequest
	// answeredAt is when the last lookup with a definite answer began. awaiting are the pools that need a later one.
	answeredAt time.Time
	awaiting   []*pool
}

func (l *nameLookup) reset() { l.attempt, l.answeredAt = attempt{busy: l.busy}, time.Time{} }

func (l *nameLookup) wakeAwaiting() {
	for _, p := range take(&l.awaiting) {
		p.wake()
	}
}

func (e *Engine) askToLookUp(b *binding, usable bool, now time.Time) {
	l := &b.lookup
	needed := usable && b.ref.Name != "" && (b.ref.ID == "" || b.home().pool.gone() || len(l.awaiting) > 0)
	switch {
	case needed && e.stopping:
		l.request.withdraw() // No answer will come, and a pool that was woken would only ask again.
	case !needed:
		l.request.withdraw()
		l.wakeAwaiting()
	case l.busy || !b.alarm.reached(l.retryAt, now):
		l.request.withdraw()
	case !l.request.waiting():
		l.request.ask(e.queue(b.ref), pace.Ticket{Class: e.firstReadClass(b), Since: now})
	}
}

func (e *Engine) lookUp(b *binding, began time.Time) {
	ref, named, l := b.ref, e.Clouds[b.ref.Cloud], &b.lookup
	q := e.queue(ref)
	l.busy = true
	e.start("find", func(ctx context.Context) func(time.Time) {
		byName := ref
		byName.ID = ""
		found := named.Describe(ctx, []cloud.Ref{byName}, cloud.Brief)[0]
		id, err := found.ID, errorOf(found)
		return func(now time.Time) {
			outcome := problem.Classify(err)
			q.noteOutcome(pace.Ticket{Class: pace.Sync}, outcome, now)
			e.wake(b)
			if b.ref != ref {
				l.busy = false
				return
			}
			if err == nil || outcome.Kind.NeedsPerson() {
				l.answeredAt = began
				l.wakeAwaiting()
			}
			if err == nil && id == ref.ID {
				// Reads lag, so the name can still lead to the group that is gone.
				outcome = problem.Errorf(problem.Gone, problem.ReasonPoolNotFound, "target group %s cannot be read", id)
			} else if err == nil {
				b.ref.ID = id
				e.changed(b)
			}
			l.end(outcome, now)
		}
	})
}

// awaitsLookup reports whether a binding that names a pool by its name may turn out to mean this
// one. Until that is known, it may want any target in it.
func (p *pool) awaitsLookup() bool {
	if p.traits.PoolName == nil {
		return false
	}
	name := p.traits.PoolName(p.id.ID)
	var unsettled []*binding
	for _, b := range p.engine.bindings {
		if name != "" && b.ref.Name == name && b.ref.ID != p.id.ID && !b.deleting() &&
			p.engine.barred(b) == nil && !b.lookup.answeredAt.After(p.view.knownSince) {
			unsettled = append(unsettled, b)
		}
	}
	slices.SortFunc(unsettled, func(a, b *binding) int { return plan.CompareKeys(a.key, b.key) })
	for _, b := range unsettled {
		if !slices.Contains(b.lookup.awaiting, p) {
			b.lookup.awaiting = append(b.lookup.awaiting, p)
			p.engine.wake(b)
		}
	}
	return len(unsettled) > 0
}
