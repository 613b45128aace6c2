package judge

import (
	"slices"

	"hawser.dev/hawser/test/simulation/world"
)

// Nothing leaves that must stay, and nothing gets traffic that must not.

// Sent implements world.Observer. A call is judged when it is sent, since it cannot be recalled.
func (j *Judge) Sent(c *world.Cluster, p *world.Pool, call world.Call) {
	d := j.docket(c, p)
	if d == nil {
		j.w.Violate("guarantee 1", "%s wrote to %s, which it never bound", c.Name, p.Name)
		return
	}
	entries := make([]*entry, len(call.Changes))
	for i, change := range call.Changes {
		entries[i] = d.enter(change.Target)
	}
	d.review()
	for i, e := range entries {
		if e.known() && !slices.Contains(e.roles, call.Role) && !d.mayBeExclusive() {
			d.violate("guarantee 7", e, "written through the role %q, which none of its bindings has", call.Role)
		}
		switch call.Action {
		case world.Register:
			d.checkRegistration(e)
		case world.Deregister:
			d.checkRemoval(e, entries)
		case world.Weigh:
			d.checkWeight(e, call.Changes[i].Weight)
		}
	}
	for _, e := range entries {
		d.noteCall(e, call.Action)
	}
}

func (d *docket) checkRegistration(e *entry) {
	if !e.seenWritable && !d.lately(e.writableAt) {
		d.violate("registered unwanted", e, "registered, and no binding that may write wants it")
	}
	d.checkRuleExists(e)
}

func (d *docket) checkRemoval(e *entry, batch []*entry) {
	if other := d.p.Occupant(e.Target); other != nil && other.Target != e.Target && other.By == d.c {
		e = d.enter(other.Target) // The cloud goes by the address, and so removes the next pod's target.
	}
	if !e.member.Registered() || d.mayTakeForItsOwnLateCall(e) {
		return
	}
	floor := e.verdict.may
	for _, p := range e.permits {
		if d.lately(p.until) {
			floor = min(floor, p.may)
		}
	}
	switch {
	case floor == never && !e.known():
		d.violate("guarantee 1: removed a foreign target", e, "the cluster does not own it%s", d.contest)
	case floor == never && e.verdict.causes&wanted != 0:
		d.violate("guarantee 2: removed a wanted target", e, "it has been wanted since %v", e.verdictAt)
	case floor == never:
		d.violate("removed what must stay: "+e.verdict.causes.String(), e, "that has held since %v", e.verdictAt)
	case floor > 0 && !d.mayBeIdle(e) && !d.repeatsARemoval(e):
		left := d.count(func(other *entry) bool {
			dead := other.surelyOurs && other.verdict.causes == ended && !d.lately(other.verdictAt) &&
				other.member.Answers == ""
			return d.mayServe(other) && !dead && other != e && !slices.Contains(batch, other)
		})
		if left < floor {
			d.violate("guarantee 5: went under the floor", e, "%d are left, and the floor is %d", left, floor)
		}
	}
}

func (d *docket) noteCall(e *entry, action world.Action) {
	now := d.w.Now
	switch action {
	case world.Register:
		e.addedUnseen = e.member.Registered() && e.member.By != d.c && d.mayTakeForAbsent(e)
		e.calledAt, e.registeredAt, e.sent, e.sparedAt, e.seenIdleAt = now, now, true, world.LongAgo, now
		e.cameBack = false
	case world.Deregister:
		e.calledAt, e.removedAt, d.moveDuty, d.drainDuty = now, now, duty{}, duty{}
		e.leftAlive = e.leftAlive || e.verdict.causes != ended || d.lately(e.verdictAt)
		if e.verdict.may > 0 && !d.lately(e.verdictAt-1) && d.c.Faults&(world.LostReplies|world.PartialWrites) == 0 ||
			e.verdict.may > 0 && !d.callsFail() {
			e.sparedAt, e.seenServingAt = now, world.LongAgo
		}
		if (!e.surelyOurs || e.verdict.causes&leftBehind != 0) && d.mayBeExclusive() {
			d.contest.evicted(d, e)
		}
	case world.Weigh:
		e.weighedAt = now
	}
}

// Added implements world.Observer. Hawser writes its ledger first, so it must know of all that it adds.
func (j *Judge) Added(c *world.Cluster, p *world.Pool, t world.Target) {
	d := j.docket(c, p)
	e := d.enter(t)
	if d.landsLateAgain(e) {
		return
	}
	e.cameBack = e.removedAt > e.registeredAt
	if e.sent && e.registeredAt > d.ledgerLostAt && !e.mayBeAbandoned {
		e.surelyOurs, e.mayBeRegistered = true, true
		d.review()
	}
}
