package engine

import (
	"context"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// inspect asks all that the cloud can say of the pool, to explain why targets get no traffic.
func (p *pool) inspect(c *connection, ticket pace.Ticket) {
	p.start("describe", func(ctx context.Context) func(time.Time) {
		d := c.client.Describe(ctx, []cloud.Ref{c.ref}, cloud.Full)[0]
		return func(now time.Time) {
			if d.Err == nil {
				p.reads.inspectedAt = now
			}
			p.described(c, ticket, d, now)
		}
	})
}

// askZoning finds out whether a Drain may empty a zone.
func (p *pool) askZoning(c *connection, ticket pace.Ticket) {
	p.start("describe", func(ctx context.Context) func(time.Time) {
		d := c.client.Describe(ctx, []cloud.Ref{c.ref}, cloud.Zoning)[0]
		return func(now time.Time) {
			if p.readEnded(c, ticket, errorOf(d), now) {
				p.reads.zoningKnown, p.reads.zoned = true, d.Info.Zoned
			}
		}
	})
}

// describe asks what kind of pool it is. Where the cloud can answer for several
// in one call, the pools that wait for their first description come along.
func (p *pool) describe(c *connection, ticket pace.Ticket, now time.Time) {
	others := c.takeUndescribed(now)
	if len(others) == 0 {
		p.start("describe", func(ctx context.Context) func(time.Time) {
			d := c.client.Describe(ctx, []cloud.Ref{c.ref}, cloud.Brief)[0]
			return func(now time.Time) { p.described(c, ticket, d, now) }
		})
		return
	}

	batch := append([]*connection{c}, others...)
	refs := make([]cloud.Ref, len(batch))
	for i, each := range batch {
		refs[i] = each.ref
	}
	lives := make([]int, len(batch))
	for i, each := range batch {
		lives[i] = each.pool.life
	}
	p.engine.start("describe", func(ctx context.Context) func(time.Time) {
		var found []cloud.Description
		var err *problem.Error
		if caught := catch(func() { found = c.client.Describe(ctx, refs, cloud.Brief) }); caught != nil {
			err = caught.err // It stalls the pool at fault once that is alone.
		} else if found[0].Err == found[1].Err {
			err = found[0].Err
		}
		return func(now time.Time) {
			if err != nil {
				describeFailed(batch, ticket, err, now)
				return
			}
			for i, each := range batch {
				if each.pool.life == lives[i] {
					each.pool.guard(now, func() { each.pool.described(each, ticket, found[i], now) })
				}
			}
		}
	})
}

// takeUndescribed takes out of the queue the connections that can share a call with c.
func (c *connection) takeUndescribed(now time.Time) (others []*connection) {
	for request := range c.queue.Waiting(pace.Sync, pace.Start) {
		if len(others)+1 >= c.describeLimit {
			break
		}
		other := request.reader
		fits := other != nil && other.access == c.access && other.describeLimit == c.describeLimit
		if fits && other.pool != c.pool && other.pool.info.Family == "" && other.reading.err == nil {
			others = append(others, other)
		}
	}
	for _, other := range others {
		other.readRequest.withdraw()
		other.reading.busy, other.pool.reads.describedAt = true, now
	}
	return others
}

// describeFailed blames no pool for what may be another's fault. One that
// is gone fails the whole call, so the batch is halved until it is alone.
func describeFailed(batch []*connection, ticket pace.Ticket, err error, now time.Time) {
	rest := batch
	if problem.Classify(err).Kind == problem.Throttled {
		batch[0].pool.readEnded(batch[0], ticket, err, now)
		rest = batch[1:]
	} else {
		for _, c := range batch {
			c.describeLimit = (len(batch) + 1) / 2
		}
	}
	for _, c := range rest {
		c.reading.busy = false
		c.pool.wake()
	}
}

func (p *pool) described(c *connection, ticket pace.Ticket, d cloud.Description, now time.Time) {
	worked := p.readEnded(c, ticket, errorOf(d), now)
	p.reads.described = p.reads.described || worked
	if worked && (!d.Info.Assumed || p.info.Family == "") {
		if d.Info.Ranges == nil && d.Info.Network == p.info.Network {
			d.Info.Ranges = p.info.Ranges // Only a Full description has them.
		}
		p.setInfo(d.Info)
	}
}

func errorOf(d cloud.Description) error {
	if d.Err == nil {
		return nil
	}
	return d.Err
}
