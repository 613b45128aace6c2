package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/policy"
)

// decide gathers the facts, has package plan decide, and queues the changes.
func (p *pool) decide(now time.Time) {
	for _, a := range p.attachments {
		p.inherit(a)
	}
	p.floor.expire(now)
	in := p.gather(now)
	next := plan.Make(in)

	p.owned.overflowing = false
	p.changes.unplanAll()
	p.adopt(next.Adopt, now)
	p.queueRegistrations(next.Register, now)
	p.noteDecisions(next, in)
	p.queueDeregistrations(next.Deregister, now)
	p.reads.moving = len(in.Misplaced) > 0
	for t := range in.Misplaced {
		if next.MovesWait {
			p.changes.pause(t)
		}
	}
	p.changes.dropUnplanned()
	p.clearPending(now)

	p.evictions.planned(next.Suspects, next.Foreign)
	p.freshRead.unsure = in.Unsure
	p.count(in.Wanted, next.Foreign)
	if p.floor.takeNews(now) {
		p.ledger.edit()
	}
	if slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.stale && a.barred == nil }) {
		p.wake()
	}
}

// own returns the entry for t, and makes it if need be. It returns nil if the ledger has no room for it.
func (p *pool) own(t cloud.Target, now time.Time) *entry {
	if e := p.owned.entries[t]; e != nil {
		return e
	}
	e := p.owned.add(t)
	if e != nil {
		p.claim(t, e, now)
	}
	return e
}

func (p *pool) adopt(targets []cloud.Target, now time.Time) {
	adopted := map[*attachment]int{}
	for _, t := range targets {
		e := p.own(t, now)
		if e == nil {
			continue
		}
		e.sent, e.zone = true, p.view.members[t].Zone
		for _, c := range e.claims {
			adopted[c.attachment]++
		}
		p.reads.adoptedAt = now
		// It may be the healthy one that Exclusive waits for.
		p.wake()
	}
	for _, a := range p.attachments {
		if adopted[a] > 0 {
			p.announceAdoption(a, adopted[a])
		}
	}
}

func (p *pool) announceAdoption(a *attachment, count int) {
	consequence := "Deleting the binding will remove them; set deletionPolicy: Retain to leave them"
	if a.record.DeletionPolicy == v1beta1.DeletionRetain {
		consequence = "Deleting the binding would remove them, but its deletionPolicy is Retain"
	}
	p.log().Info("adopted targets", "binding", a.binding.key.String(), "count", count)
	message := fmt.Sprintf("Adopted %s that %s in the pool already. %s.",
		plural.Count(count, "target"), plural.Pick(count, "was", "were"), consequence)
	p.engine.notice(a.binding, false, ReasonAdopted, message)
}

func (p *pool) queueRegistrations(changes []plan.Change, now time.Time) {
	for _, c := range changes {
		e := p.own(c.Target, now)
		if e == nil || p.changes.inFlight(c.Target) {
			continue
		}
		p.owned.markPending(e)
		if c.Reason == plan.Missing {
			metrics.DriftRepairs.WithLabelValues().Inc()
		}
		through := p.bestAttachment(func(a *attachment) bool { return a.mayRegister() && a.wants(c.Target) })
		p.changes.plan(c, &through.connection.register, now)
	}
}

// bestAttachment returns one of the attachments that fit, and if it can, one whose credentials work.
func (p *pool) bestAttachment(fits func(*attachment) bool) *attachment {
	var best *attachment
	failing := func(c *connection) bool {
		return c.reading.lasting() != nil || c.register.lasting() != nil || c.deregister.lasting() != nil
	}
	for _, a := range p.attachments {
		if fits(a) && (best == nil || failing(best.connection) && !failing(a.connection)) {
			best = a
		}
	}
	return best
}

// noteDecisions stores each decision with its claim, and drops the claims that have ended.
func (p *pool) noteDecisions(next plan.Plan, in plan.Input) {
	leaving := make(plan.Set, len(next.Deregister))
	for _, c := range next.Deregister {
		leaving[c.Target] = true
	}
	holding, unsettled, inQuestion := false, false, false
	p.floor.sparesSleeper = false
	for t, decisions := range next.Decisions {
		e := p.owned.entries[t]
		for i := range e.claims {
			unwanted := e.claims[i].unwanted
			if unwanted == nil {
				continue
			}
			d := decisions[0]
			unwanted.decision, decisions = d, decisions[1:]
			// By the time that a kept target may go, a read from now will be old.
			unwanted.confirmed = unwanted.confirmed && d.Action != plan.Keep
			if d.Action == plan.ReadPool || d.Action == plan.ReadCluster {
				p.changes.pause(t)
			}
			p.alarm.reached(d.LookAgain, in.Now)
			holding = holding || d.Hold == plan.ForFloor
			inQuestion = inQuestion || d.HeedsFloor()
			p.floor.sparesSleeper = p.floor.sparesSleeper || d.Hold == plan.ForSleep
			unsettled = unsettled || d.Fact == plan.NotReadYet || d.Action == plan.ReadPool
			if p.engine.Decided != nil && !in.Wanted[t] && !in.Kept[t] {
				p.engine.Decided(p.id, t, d)
			}
		}
		// The claims on a target that leaves stay until it is out: they say who waits for that.
		p.owned.dropClaims(e, plan.Release)
		if !leaving[t] {
			p.owned.dropClaims(e, plan.Remove)
		}
		if len(e.claims) == 0 {
			p.owned.forget(t)
		}
	}
	p.floor.setHolding(holding || p.floor.holding && unsettled)
	if p.floor.setInQuestion(inQuestion) {
		for _, a := range p.attachments {
			a.stale = true
		}
	}
}

func (p *pool) queueDeregistrations(changes []plan.Change, now time.Time) {
	for _, c := range changes {
		e := p.owned.entries[c.Target]
		if e != nil && !e.sent && !p.view.failed[c.Target] && !p.changes.inFlight(c.Target) {
			p.owned.forget(c.Target) // It never got into the pool.
			continue
		}
		through := p.bestAttachment(func(a *attachment) bool {
			return a.mayWrite() && (e == nil && a.role == live || e != nil && e.claimOf(a) != nil)
		})
		p.changes.plan(c, &through.connection.deregister, now)
	}
}

// clearPending notes in the ledger which registrations are over.
func (p *pool) clearPending(now time.Time) {
	for t, e := range p.owned.entries {
		if e.pending && !e.renew && !e.removed && p.changes.of(t) == nil && p.alarm.reached(e.unconfirmedUntil, now) {
			e.pending = false
			p.ledger.editLater(now)
		}
	}
}

// inherit claims, once, the targets that another controller recorded for a binding that Hawser took over.
func (p *pool) inherit(a *attachment) {
	if a.inheritedIn != 0 || !a.mayRegister() || a.result.Loading || p.view.members == nil {
		return
	}
	list, ok := a.binding.obj.Annotations[annotation.Inherited]
	if !ok {
		return
	}
	a.inheritedIn = p.ledger.edit()
	// Whoever writes the list could have any target removed, which is the power of Exclusive.
	request := policy.Request{Namespace: a.binding.key.Namespace, Ref: a.binding.ref, Exclusive: true}
	if p.engine.Policy.Check(request) != nil {
		return
	}
	for text := range strings.SplitSeq(list, ",") {
		t, err := cloud.ParseTarget(text)
		if err != nil || !p.view.holds(t) || p.owned.entries[t] != nil || p.ledger.theirs[t] || a.wants(t) {
			continue
		}
		if e := p.owned.add(t); e != nil {
			e.claims, e.sent = []claim{{attachment: a, revision: a.result.Revision}}, true
			e.zone, a.stale = p.view.members[t].Zone, true
		}
	}
}

func (p *pool) count(wanted plan.Set, foreign int) {
	c := v1beta1.TargetCounts{Wanted: int32(len(wanted)), Foreign: int32(foreign)}
	for t := range wanted {
		if p.registered(t) {
			c.Registered++
		}
		if p.view.members[t].State == cloud.Healthy {
			c.Healthy++
		}
	}
	for _, member := range p.view.members {
		if member.State == cloud.Draining {
			c.Draining++
		}
	}
	p.setCounts(c)
}
