package engine

import (
	"context"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

const (
	driftEvery = 30 * time.Second
	// For watchFor after a registration, a pool is read every watchEvery if a former
	// owner may still remove the address, or until the new targets are healthy.
	watchEvery    = 5 * time.Second
	watchFor      = 2 * time.Minute
	describeEvery = time.Minute
	// describeTogether is how long a first start collects pools for one description.
	describeTogether = 200 * time.Millisecond
	// inspectEvery limits the reads that explain why targets get no traffic.
	inspectEvery = 10 * time.Minute

	// A target that something waits for is polled every pollEvery for as long as it usually takes to turn
	// healthy. Then the polls slow down, until they are routine reads.
	pollEvery = 500 * time.Millisecond
	// A target that has failed its first checks usually needs a person.
	usualRecovery = 30 * time.Second
)

// pollInterval returns how often to poll a target that has been in the way for so long.
func (p *pool) pollInterval(state cloud.State, waited time.Duration) time.Duration {
	usual := p.traits.Timings.FirstChecks
	if state == cloud.Unhealthy || state == cloud.Unused {
		usual = usualRecovery
	}
	return pollEvery + max(0, waited-usual)/10
}

// readSchedule says when a pool is read next.
type readSchedule struct {
	// driftDue is when the next routine read is due.
	driftDue time.Time
	// registeredAt is the last registration, and unreadSince the first that no read has followed.
	registeredAt, unreadSince time.Time
	adoptedAt, inspectedAt    time.Time
	// describedAt is when this leader last asked what kind of pool it is.
	describedAt time.Time
	// described means that it has had an answer.
	described bool
	// zoningKnown means that the cloud has said whether the pool is zoned, since the Drains last changed.
	zoningKnown, zoned bool
	// describeFrom is when a first start may ask that.
	describeFrom time.Time
	// needs are those of the last pass.
	needs readNeeds
}

// readNeeds is who waits for a read of the pool.
type readNeeds struct {
	// urgent: a change cannot be decided without one.
	urgent bool
	// pollEvery, if set: a gate or a held target waits for a new target's health.
	pollEvery time.Duration
	// holding: a target is held until some target's health changes.
	holding bool
	// settling: some wanted target is not healthy yet.
	settling bool
	// puzzled: some target gets no traffic, and the pool's description may say why.
	puzzled bool
	// ranges: the pool's ranges would say which of a node's addresses to use.
	ranges bool
	// checkPort: security group rules follow the port of the health check.
	checkPort bool
	// zoning: a Drain waits to hear whether the pool is zoned.
	zoning bool
	// unusedSince is when the newest gate whose target is unused began to wait.
	unusedSince time.Time
}

func (n *readNeeds) add(other readNeeds) {
	n.urgent, n.holding = n.urgent || other.urgent, n.holding || other.holding
	n.poll(other.pollEvery)
	n.settling, n.puzzled = n.settling || other.settling, n.puzzled || other.puzzled
	n.ranges, n.checkPort = n.ranges || other.ranges, n.checkPort || other.checkPort
	n.unusedSince = laterOf(n.unusedSince, other.unusedSince)
}

// poll asks for a read at least every so often. 0 asks for nothing.
func (n *readNeeds) poll(every time.Duration) {
	if n.pollEvery == 0 || every != 0 && every < n.pollEvery {
		n.pollEvery = every
	}
}

// lookAgain makes sure of a read at or before at.
func (s *readSchedule) lookAgain(at time.Time) {
	if at.Before(s.driftDue) {
		s.driftDue = at
	}
}

func (s *readSchedule) registered(now time.Time) {
	s.registeredAt = now
	if s.unreadSince.IsZero() {
		s.unreadSince = now
	}
}

// needsDescription reports whether to ask again what kind of pool it is: the permission
// to ask may have arrived, the ledger may be from before protocols were stored, or the health check may have moved.
func (s *readSchedule) needsDescription(info cloud.Info, now time.Time) bool {
	return (info.Assumed || info.Protocol == "" || s.needs.checkPort) && now.Sub(s.describedAt) > describeEvery
}

// needsInspection reports whether some target's state can only be explained by a fresh description.
func (s *readSchedule) needsInspection(needs readNeeds, now time.Time) bool {
	return needs.ranges || !needs.unusedSince.IsZero() && !s.inspectedAt.After(needs.unusedSince) ||
		needs.puzzled && (s.inspectedAt.IsZero() || now.Sub(s.inspectedAt) > inspectEvery)
}

// next returns the ticket for the next read, whose Since may lie ahead, and when a routine read is due.
func (s *readSchedule) next(needs readNeeds, shared bool, lastRead, now time.Time) (pace.Ticket, time.Time) {
	due := s.driftDue
	justRegistered := now.Sub(s.registeredAt) < watchFor && (shared || needs.settling)
	justAdopted := now.Sub(s.adoptedAt) < watchFor && (shared || s.registeredAt.After(s.adoptedAt))
	watch := laterOf(lastRead, s.unreadSince).Add(watchEvery)
	if (justRegistered || justAdopted || needs.holding) && watch.Before(due) {
		due = watch
	}
	poll := lastRead.Add(needs.pollEvery)
	switch {
	case needs.urgent || needs.ranges:
		return pace.Ticket{Class: pace.Sync}, due
	case s.needsInspection(needs, now):
		return pace.Ticket{Class: pace.Poll, Since: lastRead}, due
	case needs.pollEvery > 0 && due.After(now) && poll.Before(due):
		return pace.Ticket{Class: pace.Poll, Since: poll}, due
	}
	return pace.Ticket{Class: pace.Drift, Since: due}, due
}

// noteReadNeeds adds up what the step and the bindings wait for.
func (p *pool) noteReadNeeds(step *plan.Result) {
	p.reads.needs = readNeeds{
		urgent: step.ReadNow || step.AskZoning || p.fresh.awaitsPool, holding: step.Moving, zoning: step.AskZoning,
	}
	for _, a := range p.attachments {
		p.reads.needs.add(a.summary.reads)
		p.reads.needs.add(readNeeds{urgent: a.awaitsDescription(), checkPort: a.ruleStatus().Narrowed})
	}
	if !step.ReadAt.IsZero() {
		p.reads.lookAgain(step.ReadAt)
	}
}

// askToRead has one connection that works do the pool's reading. The others read only
// to find out whether they work, each after its own back-off.
func (p *pool) askToRead(now time.Time) {
	reader := slices.IndexFunc(p.connections, (*connection).works)
	for i, c := range p.connections {
		idle := !c.mayRead || c.works() && i != reader
		if idle || p.engine.stopping || !c.reading.mayStart(&p.alarm, now) {
			c.readRequest.withdraw()
			continue
		}
		ticket, due := p.reads.next(p.reads.needs, p.counts.Foreign > 0, p.view.readBegan, now)
		switch {
		case c.reading.err != nil && !c.justThrottled() || reader >= 0 && i != reader:
			// What keeps failing does not get to jump the queue.
			ticket = pace.Ticket{Class: pace.Drift, Since: c.reading.retryAt}
		case p.ledger.inheritedAt.IsZero() && p.view.members == nil:
			ticket = p.firstReadTicket(c, now)
		}
		p.alarm.reached(due, now)
		if p.alarm.reached(ticket.Since, now) {
			c.readRequest.ask(c.queue, ticket)
		} else {
			c.readRequest.withdraw()
		}
	}
}

// firstReadTicket lets the pools in which something has just changed go ahead of a first start's many others.
// Those others are described at common moments, so that they share calls while there are still tokens to spare.
func (p *pool) firstReadTicket(c *connection, now time.Time) pace.Ticket {
	ticket := pace.Ticket{Class: pace.Start}
	for _, a := range p.attachments {
		ticket.Class = min(ticket.Class, p.engine.firstReadClass(a.binding))
	}
	if ticket.Class == pace.Start && p.info.Family == "" && c.describeLimit > 1 {
		p.reads.describeFrom = earlierOf(p.reads.describeFrom, now.Truncate(describeTogether).Add(describeTogether))
		ticket.Since = p.reads.describeFrom
	}
	return ticket
}

func (e *Engine) firstReadClass(b *binding) pace.Class {
	if b.changed || e.JustChanged != nil && b.obj != nil && e.JustChanged(b.obj) {
		return pace.Sync
	}
	return pace.Start
}

// read spends a turn on describing the pool, if that is needed, or else on listing it.
func (p *pool) read(c *connection, ticket pace.Ticket, now time.Time) {
	c.reading.busy = true
	needs := p.reads.needs
	switch {
	case p.reads.needsInspection(needs, now) && c.reading.err == nil:
		p.reads.describedAt = now
		p.inspect(c, ticket)
	case needs.zoning && !p.reads.zoningKnown && c.reading.err == nil:
		p.askZoning(c, ticket)
	case p.info.Family == "", slices.ContainsFunc(p.attachments, (*attachment).awaitsDescription),
		ticket.Class == pace.Drift && p.reads.needsDescription(p.info, now):
		p.reads.describedAt = now
		p.describe(c, ticket, now)
	default:
		p.list(c, ticket, now)
	}
}

// readEnded reports whether a read worked.
func (p *pool) readEnded(c *connection, ticket pace.Ticket, err error, now time.Time) bool {
	classified, last := problem.Classify(err), c.reading.err
	c.reading.end(classified, now)
	p.noteOutcome(c, ticket, last, classified, now)
	return err == nil
}

func (p *pool) list(c *connection, ticket pace.Ticket, began time.Time) {
	if ticket.Class == pace.Drift && c.reading.err == nil && !ticket.Since.IsZero() {
		metrics.DriftDelay.WithLabelValues().Observe(began.Sub(ticket.Since).Seconds())
	}
	// Credentials that may not work must not put off the read of those that do.
	routine := c.works() || !slices.ContainsFunc(p.connections, (*connection).works)
	before := p.reads
	if routine {
		p.reads.driftDue, p.reads.unreadSince = began.Add(p.engine.jitter(driftEvery)), time.Time{}
	}
	p.start("list", func(ctx context.Context) func(time.Time) {
		members, err := c.client.List(ctx, c.ref)
		return func(now time.Time) {
			switch {
			case p.readEnded(c, ticket, err, now):
				c.proven, c.notFound = true, 0
				p.listed(members, began, now)
			case routine:
				p.reads.lookAgain(earlierOf(before.driftDue, began))
				p.reads.unreadSince = before.unreadSince
			}
		}
	})
}

func (p *pool) listed(members []cloud.Member, began, now time.Time) {
	first := p.view.members == nil
	if !first && began.Before(p.view.readBegan) {
		return // Another connection's read has overtaken this one.
	}
	if readAgain := p.view.listed(members, began, now); !readAgain.IsZero() {
		p.reads.lookAgain(readAgain)
	}
	if first {
		// Bindings that are moving here wait for this.
		for _, a := range p.attachments {
			p.engine.wake(a.binding)
		}
	}
	p.setInfo(p.info.JudgedBy(members))
	p.settleRejections(began, now)
}

// detached reports whether the pool is known to have no load balancer.
func (p *pool) detached() bool {
	if p.info.Assumed {
		return p.view.allDetached()
	}
	return p.info.Detached && !p.reads.inspectedAt.IsZero()
}
