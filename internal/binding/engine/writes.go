package engine

import (
	"cmp"
	"context"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// ready reports whether a change can go now. A registration waits for the ledger; a deregistration does not.
func (p *pool) ready(t cloud.Target, c *change, now time.Time) bool {
	return !c.busy && !c.paused && p.alarm.reached(c.retryAt, now) &&
		(c.lane.removes || p.ledger.has(p.owned.entries[t].pendingIn) && p.admitted(t))
}

func (p *pool) askToWrite(now time.Time) {
	for _, c := range p.connections {
		p.askForLane(&c.deregister, now)
		p.askForLane(&c.register, now)
	}
}

func (p *pool) askForLane(l *lane, now time.Time) {
	ticket, waiting, ready := p.mostUrgent(l, now)
	if !waiting {
		l.attempt, l.limit = attempt{busy: l.busy}, 0
	}
	// At the quota, the slots of dead targets are freed first.
	removal := &l.connection.deregister
	blocked := !l.removes && l.limit > 0 && (removal.busy || removal.request.waiting())
	if !ready || l.busy || blocked || l.connection.gone() || !p.alarm.reached(l.retryAt, now) {
		l.request.withdraw()
		return
	}
	if l.lasting() != nil {
		// What keeps failing does not get to jump the queue.
		ticket = pace.Ticket{Class: pace.Routine, Since: l.retryAt}
	}
	l.request.ask(l.connection.queue, ticket)
}

// call is one write. run may block. ended is called on the engine's goroutine.
type call struct {
	verb  string
	run   func(context.Context) error
	ended func(*problem.Error, time.Time)
	// why is for the log.
	why string
}

// send spends a turn on one call.
func (p *pool) send(l *lane, ticket pace.Ticket, now time.Time) {
	batch := p.changes.takeBatch(l, p.traits.MaxBatch,
		func(t cloud.Target, c *change) bool { return p.ready(t, c, now) })
	prepare := p.registerCall
	if l.removes {
		prepare = p.deregisterCall
	}
	write := prepare(l.connection, batch)
	for _, t := range batch {
		if c := p.changes.of(t); c.rejectedAt.IsZero() {
			metrics.ChangeWait.WithLabelValues(write.verb).Observe(now.Sub(c.since).Seconds())
		}
	}
	p.engine.start(write.verb, func(ctx context.Context) func(time.Time) {
		err := cloud.Fenced(ctx)
		if err == nil {
			err = write.run(ctx)
		}
		return func(now time.Time) {
			outcome := problem.Classify(err)
			p.noteOutcome(l.connection, ticket, cmp.Or(p.changes.refusal(batch[0]), l.err), outcome, now)
			switch {
			case outcome == nil:
				p.logWrite(write, batch)
			case outcome.Kind == problem.Retry:
				p.reads.lookAgain(now)
			case outcome.Kind == problem.Refused:
				p.reads.lookAgain(now.Add(time.Second))
			}
			write.ended(outcome, now)
			p.changes.ended(l, batch, p.traits.MaxBatch, outcome, now)
		}
	})
}

func (p *pool) logWrite(write call, batch []cloud.Target) {
	const most = 20
	names := make([]string, min(most, len(batch)))
	for i := range names {
		names[i] = batch[i].String()
	}
	message := write.verb + "ed"
	if p.engine.DryRun {
		message = "would " + write.verb
	}
	log := p.log().With("count", len(batch), "targets", names, "reason", string(p.changes.of(batch[0]).reason))
	if write.why != "" {
		log = log.With("cause", write.why)
	}
	log.Info(message)
}

func (p *pool) registerCall(through *connection, batch []cloud.Target) call {
	registrations, entries := make([]cloud.Change, len(batch)), make([]*entry, len(batch))
	for i, t := range batch {
		entries[i], registrations[i] = p.owned.entries[t], p.registration(through, t)
		entries[i].renew = false
	}
	info := p.info
	var outcomes map[cloud.Target]cloud.Outcome
	run := func(ctx context.Context) error {
		outcomes = through.client.Apply(ctx, through.ref, info, registrations)
		return cloud.FirstError(registrations, outcomes)
	}
	ended := func(err *problem.Error, now time.Time) {
		for i, t := range batch {
			switch e := entries[i]; {
			case err == nil:
				e.sent, e.zone = true, outcomes[t].Zone
				e.health.notBefore(now)
				p.view.wrote(t, write{added: true, at: now})
				p.reads.registered(now)
			case err.Kind == problem.Retry || outcomes[t].Err == nil || outcomes[t].Err.Kind == problem.Retry:
				e.renew, e.sent, e.unconfirmedUntil = true, true, now.Add(lateFor)
			default:
				e.renew = true
			}
		}
	}
	return call{verb: "register", run: run, ended: ended}
}

func (p *pool) registration(through *connection, t cloud.Target) cloud.Change {
	a := p.bestAttachment(func(a *attachment) bool { return a.connection == through && a.mayRegister() && a.wants(t) })
	want := a.result.Wanted[t]
	name := cmp.Or(want.Pod, want.Node)
	if a.result.Mode == v1beta1.ModeNodePort {
		name = want.Node
	}
	return cloud.Change{
		Target: t, Name: name, NodeZone: want.NodeZone, NodeZoneID: want.ZoneID, Placement: a.binding.placement,
		AtNodePort: a.result.Mode == v1beta1.ModeNodePort, Action: cloud.Register, Weight: p.weights.wanted[t],
	}
}

func (p *pool) deregisterCall(through *connection, batch []cloud.Target) call {
	var removals []cloud.Change
	info := p.info
	// The claims may be wanted again, or gone, by the time that the call ends.
	departures, why := map[cloud.Target]departure{}, ""
	for _, t := range batch {
		member := p.view.members[t]
		member.Target = t
		if e := p.owned.entries[t]; e != nil {
			member.Zone = cmp.Or(member.Zone, e.zone)
			departures[t] = e.departure()
			if unwanted := e.claims[0].unwanted; why == "" && unwanted != nil {
				why = unwanted.decision.String()
			}
		}
		removals = append(removals, cloud.Change{
			Action: cloud.Deregister, Target: t, Zone: member.Zone, Handle: member.Handle, Exclusive: p.exclusive(),
		})
	}
	run := func(ctx context.Context) error {
		return cloud.FirstError(removals, through.client.Apply(ctx, through.ref, info, removals))
	}
	ended := func(err *problem.Error, now time.Time) {
		for _, t := range batch {
			if err == nil {
				p.deregistered(t, departures[t], now)
			} else if e := p.owned.entries[t]; err.Kind == problem.Retry && e != nil {
				// If it is wanted again, the view cannot say whether it is still there.
				e.renew = true
			}
		}
		if err == nil && through.register.limit > 0 {
			through.register.retryAt = time.Time{}
		}
	}
	return call{verb: "deregister", run: run, ended: ended, why: why}
}

// departure has the claims by which the entry leaves while it lives, which may be none.
func (e *entry) departure() departure {
	d := departure{origin: e.origin}
	for _, c := range e.claims {
		if c.unwanted != nil && c.unwanted.decision.CountsInPeak {
			d.claims = append(d.claims, claim{attachment: c.attachment, revision: c.revision})
			d.withNode = d.withNode || c.unwanted.decision.Fact == plan.NodeExcluded
		}
	}
	return d
}

// deregistered notes that t is out of the pool. d has no claims unless it lives on.
func (p *pool) deregistered(t cloud.Target, d departure, now time.Time) {
	p.view.wrote(t, write{at: now})
	d = d.without(func(a *attachment) bool { return a.detachedIn != 0 })
	switch {
	case p.changes.of(t).reason == plan.Moved:
		p.floor.history.Stop(t, now)
	case len(d.claims) > 0:
		p.floor.depart(t, d, now)
	default:
		p.floor.erase(t)
	}
	if p.changes.of(t).reason != plan.Foreign {
		p.owned.deregistered(t, now)
		return
	}
	p.evictions.evicted(t, now)
	if e := p.owned.entries[t]; e != nil {
		e.renew = true // It became wanted while the call was under way.
	}
}

// settleRejections drops the rejected changes that a later read shows to be needless.
func (p *pool) settleRejections(readBegan time.Time) {
	for t, c := range p.changes.changes {
		e := p.owned.entries[t]
		switch {
		case c.busy || c.rejectedAt.IsZero() || !readBegan.After(c.rejectedAt) || e == nil:
		case !c.lane.removes && p.view.holds(t) && e.sent:
			e.renew = false
		case c.lane.removes && !p.view.needsDeleting(t) && !e.unconfirmedUntil.After(readBegan):
			p.owned.forget(t)
		}
	}
}
