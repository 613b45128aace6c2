package engine

import (
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// gather collects the facts about the pool for package plan.
func (p *pool) gather(now time.Time) plan.Input {
	in := plan.Input{
		Now: now, Wanted: plan.Set{}, Kept: plan.Set{}, Ours: make(plan.Set, len(p.owned.entries)),
		Renew: plan.Set{}, Returned: plan.Set{}, Theirs: p.ledger.theirs, Unwanted: map[cloud.Target][]plan.Claim{},
		Present: p.view.members, ReadBegan: p.view.readBegan, ReadEnded: p.view.readEnded, Synced: p.synced,
		Deregistering: p.changes.deregistering(now), InheritedAt: p.ledger.inheritedAt,
		History: p.floor.history, Departed: p.floor.facts(), Stagger: p.floor.stagger,
		Misplaced: map[cloud.Target]plan.MinServing{}, Lagging: p.lagging(),
		Exclusive: p.exclusive(), Condemned: p.evictions.condemned,
	}
	loading := false
	for _, a := range p.attachments {
		loading = loading || a.role == live && a.barred == nil && a.result.Loading
		if a.mayRegister() {
			for t := range a.result.Wanted {
				in.Wanted[t] = true
			}
		}
	}
	p.synced = p.synced || !loading

	bindings := map[*attachment]*plan.Binding{}
	for t, e := range p.owned.entries {
		if e.removed && !in.Wanted[t] {
			p.gatherRemoved(&in, t, e)
			continue
		}
		p.claim(t, e, now)
		in.Ours[t] = true
		if e.renew {
			in.Renew[t] = true
		}
		for i := range e.claims {
			c := &e.claims[i]
			if c.attachment.wants(t) {
				if !in.Wanted[t] {
					in.Kept[t] = true
				} else if e.misplaced && !e.renew && c.attachment.mayRegister() && p.view.holds(t) {
					in.Misplaced[t] = plan.MinServing(c.attachment.record.MinServing)
				}
				continue
			}
			if bindings[c.attachment] == nil {
				bindings[c.attachment] = c.attachment.facts()
			}
			in.Unwanted[t] = append(in.Unwanted[t], c.facts(t, bindings[c.attachment], now))
		}
	}
	mayRemove := len(in.Unwanted)+len(p.evictions.suspects)+len(in.Condemned) > 0
	in.Unsure = loading || mayRemove && p.awaitsLookup()
	return in
}

// lagging returns the targets that are wanted only by EndpointSlices that are behind their pods.
func (p *pool) lagging() plan.Set {
	lagging := plan.Set{}
	for _, a := range p.attachments {
		for t := range a.result.Lagging {
			sure := func(other *attachment) bool { return other.wants(t) && !other.result.Lagging[t] }
			if a.wants(t) && !slices.ContainsFunc(p.attachments, sure) {
				lagging[t] = true
			}
		}
	}
	return lagging
}

// claim brings the claims on t, and what stands behind it, up to date.
func (p *pool) claim(t cloud.Target, e *entry, now time.Time) {
	isNew := e.removed || len(e.claims) == 0
	if e.removed {
		p.owned.revive(e)
	}
	origin, wanted := p.owned.claimFor(p.attachments, t, e)
	if !wanted {
		p.followDrained(t, e, now)
		return
	}
	handedOver := p.owned.setOrigin(t, e, origin)
	switch {
	case isNew && p.view.holds(t):
		// It is in the pool already, and who knows whose health it shows.
		p.floor.returned(t, origin)
		e.health.handOver(p.info, now)
	case isNew:
		p.floor.returned(t, origin)
		e.health.notBefore(p.view.cleanFrom(t, p.ledger.inheritedAt, now))
	case handedOver && origin.Pod != "":
		// Whatever was done for the old pod does not count: someone may have removed its address.
		e.renew = e.renew || origin.Node == ""
		e.health.handOver(p.info, now)
	}
}

// gatherRemoved watches for a late registration to undo the removal of t, and forgets t once none can come.
func (p *pool) gatherRemoved(in *plan.Input, t cloud.Target, e *entry) {
	watched := slices.ContainsFunc(e.claims,
		func(c claim) bool { return c.attachment.mayWrite() && !c.attachment.refused })
	switch {
	case !watched:
		if p.alarm.reached(e.unconfirmedUntil, in.Now) {
			p.owned.forget(t)
		}
	case p.view.needsDeleting(t):
		in.Ours[t], in.Returned[t] = true, true
	case p.gone() || p.view.readBegan.After(e.unconfirmedUntil):
		p.owned.forget(t)
	default:
		p.reads.lookAgain(e.unconfirmedUntil.Add(time.Second))
	}
}

// facts describes a claim that is no longer wanted. It starts the claim's clock whenever the cause changes.
func (c *claim) facts(t cloud.Target, binding *plan.Binding, now time.Time) plan.Claim {
	a := c.attachment
	evidence := a.result.Evidence[t]
	facts := plan.Claim{
		Binding: binding, Fact: evidence.Fact, Drain: a.pool.drain.Taken[t], SeenWanted: c.seenWanted,
		Sleep: evidence.Sleep, TerminatingSince: evidence.TerminatingSince,
	}
	cause := facts.Reason().Cause()
	if c.unwanted == nil || c.unwanted.cause != cause {
		c.unwanted = &unwantedClaim{cause: cause, since: now}
	}
	facts.Since, facts.Confirmed = c.unwanted.since, c.unwanted.confirmed
	switched := a.role != leaving && c.revision != a.record.Revision && a.record.SwitchedAt != nil
	if cause == plan.Replaced && switched {
		// The ledger has this time, so a restart does not set the clock back.
		facts.Since = a.record.SwitchedAt.Time
	}
	if facts.TerminatingSince.IsZero() {
		facts.TerminatingSince = facts.Since
	}
	return facts
}

// facts describes the binding behind a claim.
func (a *attachment) facts() *plan.Binding {
	b := &plan.Binding{
		MinServing: plan.MinServing(a.record.MinServing), State: a.state(),
		Retain:   a.record.DeletionPolicy == v1beta1.DeletionRetain,
		PoolGone: a.connection != nil && a.connection.gone() && a.pool.gone(),
	}
	vanished := a.binding.obj == nil
	switch {
	case a.barred != nil && !vanished && a.barred.Kind != problem.Wait:
		b.Writes = plan.NoWritesEver
	case a.barred == nil && a.record.Suspended && vanished && b.State == plan.Gone:
		b.Writes = plan.NoWritesEver
	case !a.mayWrite():
		b.Writes = plan.NoWritesNow
	case a.refused:
		b.Writes = plan.CleanUpOnly
	}
	if next := a.successor(); next != nil {
		b.Successors = next.successors()
	}
	return b
}

func (a *attachment) state() plan.BindingState {
	switch {
	case a.role != leaving:
		return plan.Active
	case a.intent == nil:
		return plan.Deleted
	case *a.intent == source.StillWanted:
		return plan.Returning
	case *a.intent == source.Abandoned:
		return plan.Abandoned
	}
	return plan.Gone
}

// successor returns the attachment whose wanted targets take the place of this one's, or nil. For a
// deleted binding that is a newer one of the same Service: pointing an annotation at another port makes one.
func (a *attachment) successor() *attachment {
	if a.role != leaving {
		return a
	}
	old := a.binding.obj
	if old == nil || !a.binding.deleting() || a.refused {
		return nil
	}
	for _, other := range a.pool.attachments {
		next := other.binding.obj
		if other.mayRegister() && next.Namespace == old.Namespace && next.Spec.Service.Name == old.Spec.Service.Name &&
			!next.CreationTimestamp.Before(&old.CreationTimestamp) && other.meansAny() {
			return other
		}
	}
	return nil
}

// meansAny reports whether the binding has targets, or would have but for a mistake in it.
func (a *attachment) meansAny() bool {
	r := a.result
	return r.Loading || len(r.Wanted)+len(a.drained)+r.Coming > 0 || r.Err != nil && r.Err.Kind.NeedsPerson()
}

func (a *attachment) successors() *plan.Successors {
	s := &plan.Successors{Total: len(a.result.Wanted) + a.result.Coming, Drained: len(a.drained)}
	if a.result.Loading {
		s.Total++
	}
	p, detached := a.pool, a.pool.detached()
	for t := range a.result.Wanted {
		state := p.view.members[t].State
		// In a pool with no load balancer, no target will ever be healthy.
		if !a.result.Lagging[t] && (state.Serving() || state == cloud.Unused && detached) {
			s.Healthy++
		}
	}
	return s
}
