package engine

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// connection is one set of credentials to one pool. A binding's targets go through its own
// connection, so that one binding's wrong role stops no other, and none borrows another's.
type connection struct {
	pool   *pool
	access cloud.Access
	client cloud.Backend
	ref    cloud.Ref
	queue  *queue
	// mayRead is false while it only cleans up after a binding that the policy refuses.
	mayRead bool

	reading     attempt
	readRequest callRequest
	// describeLimit is the most pools that may be described in one call with this one.
	describeLimit int
	// proven means that it has read the pool. notFound counts the replies in a row that said there is none.
	proven   bool
	notFound int

	// Registering and deregistering each have a lane, so that neither waits for the other.
	register, deregister lane
}

func (c *connection) busy() bool { return c.reading.busy || c.register.busy || c.deregister.busy }

func (c *connection) works() bool { return c.mayRead && c.proven && c.reading.err == nil }

// failing reports whether calls through it keep failing.
func (c *connection) failing() bool {
	return c.reading.lasting() != nil || c.register.lasting() != nil || c.deregister.lasting() != nil
}

// justThrottled reports whether the last read met the account's limit, which is no fault of this pool's.
func (c *connection) justThrottled() bool {
	return c.reading.err != nil && c.reading.err.Kind == problem.Throttled && c.reading.failures == 0
}

// gone takes two replies in a row, since a new group can read as not found.
func (c *connection) gone() bool { return c.notFound >= 2 }

func (c *connection) standStill() {
	c.readRequest.withdraw()
	c.register.request.withdraw()
	c.deregister.request.withdraw()
}

func (c *connection) retryNow() {
	c.reading.retryAt, c.register.retryAt, c.deregister.retryAt = time.Time{}, time.Time{}, time.Time{}
}

// connect gives each attachment that may make calls its connection, and closes the unused ones.
func (p *pool) connect() {
	for _, c := range p.connections {
		c.mayRead = false
	}
	for _, a := range p.attachments {
		a.connection = nil
		if a.barred == nil {
			a.connection = p.connectionFor(a.access())
			a.connection.mayRead = a.connection.mayRead || !a.refused
		}
	}
	p.connections = slices.DeleteFunc(p.connections, func(c *connection) bool {
		if slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.connection == c }) {
			return false
		}
		c.standStill()
		return !c.busy()
	})
	// The connection that could still read the pool may just have closed. Nothing may be adopted from its last read.
	if p.gone() {
		p.view.clear()
	}
}

func (p *pool) connectionFor(access cloud.Access) *connection {
	if at := slices.IndexFunc(p.connections, func(c *connection) bool { return c.access == access }); at >= 0 {
		return p.connections[at]
	}
	named, ref := p.engine.Clouds[p.id.Cloud], cloud.Ref{PoolID: p.id, Access: access}
	c := &connection{pool: p, access: access, client: named, ref: ref, queue: p.engine.queue(ref)}
	c.readRequest.reader, c.describeLimit = c, p.traits.MaxDescribed
	c.register, c.deregister = lane{connection: c}, lane{connection: c, removes: true}
	c.readRequest.grant = func(t pace.Ticket, now time.Time) { p.guard(now, func() { p.read(c, t, now) }) }
	for _, l := range []*lane{&c.register, &c.deregister} {
		l.request.grant = func(t pace.Ticket, now time.Time) { p.guard(now, func() { p.send(l, t, now) }) }
	}
	p.connections = append(p.connections, c)
	return c
}

// gone reports whether the pool does not exist. Credentials of the wrong account say so too,
// so it holds only while no other connection could know better.
func (p *pool) gone() bool {
	couldKnow := func(c *connection) bool {
		return c.mayRead && !c.gone() && (c.reading.err == nil || !c.reading.err.Kind.NeedsPerson())
	}
	return slices.ContainsFunc(p.connections, (*connection).gone) && !slices.ContainsFunc(p.connections, couldKnow)
}

// noteOutcome takes note of how any cloud call ended. last is the error of the call before it.
func (p *pool) noteOutcome(c *connection, ticket pace.Ticket, last, err *problem.Error, now time.Time) {
	c.queue.noteOutcome(ticket, err, now)
	p.wake()
	if err == nil {
		return
	}
	level := slog.LevelWarn
	if err.Kind == problem.Again || err.Kind == problem.Throttled || last != nil && last.Reason == err.Reason {
		level = slog.LevelDebug
	}
	p.log().Log(context.Background(), level, "cloud call failed", "reason", err.Reason, "error", err.Message)
	if err.Kind == problem.Gone {
		c.notFound++
		p.reads.lookAgain(now)
	}
	if !p.gone() {
		return
	}
	p.view.clear()
	for _, a := range p.attachments {
		// A group of the same name may have taken its place.
		if a.binding.ref.Name != "" {
			p.engine.wake(a.binding)
		}
	}
}
