package engine

import (
	"cmp"
	"context"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// queueCalls makes the table of changes match a step's calls, less those that are in flight.
func (p *pool) queueCalls(step *plan.Result, cluster plan.Snapshot, read plan.PoolRead, now time.Time) {
	confirmation := &confirmation{pool: p, cluster: cluster, read: read, now: now}
	var weights []*plan.Call
	for i := range step.Calls {
		call := &step.Calls[i]
		through := p.attachment(call.Through).connection
		l := &through.register
		switch {
		case p.engine.stopping && (call.Action != cloud.Deregister || call.Cause != resolve.Withdrawn):
			continue
		case call.Action == cloud.Weigh:
			weights = append(weights, call)
			continue
		case call.Action == cloud.Deregister:
			l = &through.deregister
		}
		c := p.changes.plan(call, l, now)
		if c == nil {
			continue
		}
		c.confirmed = call.Confirm && !through.gone() && confirmation.confirms(call, c.confirmed)
		c.paused = call.Waits || call.Confirm && !c.confirmed || !p.ledgerHas(call) ||
			!l.removes && !p.rulesAdmit(call.Target)
		if l.removes {
			c.why = step.Decision(call.Target)
		}
	}
	p.changes.dropUnplanned()
	p.writeWeights(weights, confirmation, now)
	confirmation.finish()
}

// ledgerHas reports whether the ledger has what a call depends on. Removing a target of ours never waits for it.
func (p *pool) ledgerHas(call *plan.Call) bool {
	return call.StoredIn(plan.Record{}) || p.ledger.sure(call.StoredIn)
}

func (p *pool) ready(c *change, now time.Time) bool { return !c.paused && c.mayStart(&p.alarm, now) }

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
	if !ready || blocked || l.connection.gone() || !l.mayStart(&p.alarm, now) {
		l.request.withdraw()
		return
	}
	if l.lasting() != nil {
		// What keeps failing does not get to jump the queue.
		ticket = pace.Ticket{Class: pace.Routine, Since: l.retryAt}
	}
	l.request.ask(l.connection.queue, ticket)
}

// ticketFor returns a change's place in line.
func (p *pool) ticketFor(c *change) pace.Ticket {
	ticket := pace.Ticket{Class: c.call.Class, Since: laterOf(c.since, c.retryAt)}
	switch {
	case c.err != nil:
		ticket.Class = pace.Routine // What keeps being refused does not get to jump the queue.
	case ticket.Class == pace.Rollout:
		ticket.Since = p.rollout.placeInLine(ticket.Since)
	case ticket.Class == pace.Sleeping:
		ticket.Since = c.call.Due
	}
	return ticket
}

// mostUrgent returns the ticket of a lane's next call, which takes all of its changes along.
// waiting is true if the lane has any change, and ready if one can go now.
func (p *pool) mostUrgent(l *lane, now time.Time) (ticket pace.Ticket, waiting, ready bool) {
	moreComing := p.rollout.starting
	var oldest time.Time
	for _, c := range p.changes.changes {
		if c.lane != l {
			continue
		}
		waiting = true
		if !p.ready(c, now) {
			moreComing = true
			continue
		}
		oldest = earlierOf(oldest, c.since)
		next := p.ticketFor(c)
		if !ready || pace.Compare(next, ticket, now) < 0 {
			ticket, ready = next, true
		}
	}
	if ticket.Class == pace.Rollout && moreComing && !p.alarm.reached(oldest.Add(gatherFor), now) {
		ticket.Class = pace.Gathering
	}
	return ticket, waiting, ready
}

// apply makes one call. It may block.
func (c *connection) apply(
	ctx context.Context,
	info cloud.Info,
	changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if err := cloud.Fenced(ctx); err != nil {
		return cloud.AllEnded(changes, err)
	}
	return c.client.Apply(ctx, c.ref, info, changes)
}

// send spends a turn on one call.
func (p *pool) send(l *lane, ticket pace.Ticket, now time.Time) {
	batch := p.changes.takeBatch(l, p.traits.MaxBatch, func(c *change) bool { return p.ready(c, now) })
	changes, replies := make([]cloud.Change, len(batch)), make([]plan.Reply, len(batch))
	for i, t := range batch {
		c := p.changes.of(t)
		changes[i], replies[i].Call = c.call.Change, c.call
		if c.rejectedAt.IsZero() {
			metrics.ChangeWait.WithLabelValues(string(c.call.Action)).Observe(now.Sub(c.since).Seconds())
		}
	}
	info := p.info
	p.start(string(changes[0].Action), func(ctx context.Context) func(time.Time) {
		outcomes := l.connection.apply(ctx, info, changes)
		for i := range replies {
			replies[i].Outcome = outcomes[replies[i].Target]
		}
		err := problem.Classify(cloud.FirstError(changes, outcomes))
		return func(now time.Time) {
			p.noteOutcome(l.connection, ticket, cmp.Or(p.changes.refusal(batch[0]), l.err), err, now)
			switch {
			case err == nil:
			case err.Kind == problem.Retry:
				p.reads.lookAgain(now)
			case err.Kind == problem.Refused:
				p.reads.lookAgain(now.Add(time.Second))
			}
			p.takeReplies(l, replies, now)
			p.changes.ended(l, replies, p.traits.MaxBatch, now)
		}
	})
}

// takeReplies brings the record and the view up to date with a call that has ended.
func (p *pool) takeReplies(l *lane, replies []plan.Reply, now time.Time) {
	p.record = p.record.After(replies, p.traits.Timings, now)
	var done []cloud.Target
	for i := range replies {
		if reply := &replies[i]; reply.Err == nil {
			done = append(done, reply.Target)
			p.view.wrote(reply.Target, write{added: !l.removes, weight: reply.Weight, at: now})
		}
	}
	if len(done) == 0 {
		return
	}
	p.logWrite(done)
	if register := &l.connection.register; !l.removes {
		p.reads.registered(now)
	} else if register.limit > 0 {
		register.retryAt = time.Time{} // There is room under the quota again.
	}
}

func (p *pool) logWrite(done []cloud.Target) {
	const most = 20
	names := make([]string, min(most, len(done)))
	for i := range names {
		names[i] = done[i].String()
	}
	first := p.changes.of(done[0])
	message := string(first.call.Action) + "ed"
	if p.engine.DryRun {
		message = "would " + string(first.call.Action)
	}
	log := p.log().With("count", len(done), "targets", names, "reason", string(first.call.Reason))
	if first.why.Fact != resolve.NotReadYet {
		log = log.With("cause", first.why.String())
	}
	log.Info(message)
}

// settleRejections counts a rejected change as done if a later read shows that it is needless.
func (p *pool) settleRejections(readBegan, now time.Time) {
	var needless []plan.Reply
	for t, c := range p.changes.changes {
		if c.busy || c.rejectedAt.IsZero() || !readBegan.After(c.rejectedAt) {
			continue
		}
		there := !c.lane.removes && p.view.holds(t) && p.record.Entry(t).Phase == plan.Unsure
		if there || c.lane.removes && !p.view.needsDeleting(t) {
			needless = append(needless, plan.Reply{Call: c.call, Outcome: cloud.Outcome{Zone: p.view.members[t].Zone}})
		}
	}
	if len(needless) > 0 {
		p.record = p.record.After(needless, p.traits.Timings, now)
	}
}
