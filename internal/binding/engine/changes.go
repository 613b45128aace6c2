package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// changeQueue holds a pool's changes that wait or are in flight. A target has at most one.
type changeQueue struct {
	changes map[cloud.Target]*change
	// unconfirmed has until when a deregistration that got no reply may still take effect.
	unconfirmed map[cloud.Target]time.Time
	// batches numbers the parts of refused calls.
	batches int
}

// lane is one kind of write on one connection. It has one call in flight at most.
type lane struct {
	attempt
	connection *connection
	removes    bool
	request    callRequest
	// limit, if not 0, is a smaller batch size, found at a quota.
	limit int
}

// change is one target on its way in or out. Its attempt fails only when the target itself is refused.
type change struct {
	attempt
	call plan.Call
	// why is for the log of a removal.
	why   plan.Decision
	lane  *lane
	since time.Time
	// planned means that the last step has it. A paused one keeps its place in line while it waits for something else.
	planned, paused bool
	// confirmed means that the step made it from uncached reads too.
	confirmed bool
	// batch keeps apart the parts of a refused call, until the culprit is alone.
	batch int
	// rejectedAt is when a call with it last failed for certain.
	rejectedAt time.Time
}

func (q *changeQueue) of(t cloud.Target) *change { return q.changes[t] }

func (q *changeQueue) inFlight(t cloud.Target) bool { return q.changes[t] != nil && q.changes[t].busy }

// refusal returns why the cloud refuses t, or nil.
func (q *changeQueue) refusal(t cloud.Target) *problem.Error {
	if c := q.changes[t]; c != nil {
		return c.err
	}
	return nil
}

// plan puts a call of the latest step into the table. It returns nil if the target has a call in flight.
func (q *changeQueue) plan(call *plan.Call, l *lane, now time.Time) *change {
	c := q.changes[call.Target]
	if c != nil && c.busy {
		return nil
	}
	if c == nil || c.lane != l {
		c = &change{call: *call, lane: l, since: now}
		if q.changes == nil {
			q.changes = map[cloud.Target]*change{}
		}
		q.changes[call.Target] = c
	}
	first := c.call.Reason
	c.call, c.planned = *call, true
	if !l.removes {
		c.call.Reason = first // Only the step that finds a target missing knows that.
	}
	return c
}

// dropUnplanned forgets the changes that the latest step no longer has.
func (q *changeQueue) dropUnplanned() {
	for t, c := range q.changes {
		if !c.busy && !c.planned {
			delete(q.changes, t)
		}
		c.planned = false
	}
	if len(q.changes) == 0 {
		q.changes = nil // A map never shrinks.
	}
}

func (q *changeQueue) retryNow() {
	for _, c := range q.changes {
		c.retryAt = time.Time{}
	}
}

// sent returns the targets whose registration is in flight, and those whose deregistration may still take effect.
func (q *changeQueue) sent(now time.Time) (joining, leaving plan.Set) {
	maps.DeleteFunc(q.unconfirmed, func(_ cloud.Target, until time.Time) bool { return now.After(until) })
	joining, leaving = plan.Set{}, plan.Set{}
	for t := range q.unconfirmed {
		leaving[t] = true
	}
	for t, c := range q.changes {
		if c.busy && c.lane.removes {
			leaving[t] = true
		} else if c.busy {
			joining[t] = true
		}
	}
	return joining, leaving
}

// takeBatch picks what a lane's next call contains, and marks it as in flight. Some change must be ready.
func (q *changeQueue) takeBatch(l *lane, size int, ready func(*change) bool) []cloud.Target {
	var batch []cloud.Target
	for t, c := range q.changes {
		if c.lane == l && ready(c) {
			batch = append(batch, t)
		}
	}
	slices.SortFunc(batch, func(a, b cloud.Target) int {
		ca, cb := q.changes[a], q.changes[b]
		return cmp.Or(ca.retryAt.Compare(cb.retryAt), cmp.Compare(ca.batch, cb.batch),
			ca.since.Compare(cb.since), cloud.CompareTargets(a, b))
	})
	first := q.changes[batch[0]].batch
	batch = slices.DeleteFunc(batch, func(t cloud.Target) bool { return q.changes[t].batch != first })
	batch = batch[:min(len(batch), cmp.Or(l.limit, size))]
	l.busy = true
	for _, t := range batch {
		q.changes[t].busy = true
	}
	return batch
}

// ended takes in the replies to a call, and decides how its lane goes on. size is the cloud's largest batch.
func (q *changeQueue) ended(l *lane, batch []plan.Reply, size int, now time.Time) {
	var failed []cloud.Target
	var err *problem.Error
	for _, reply := range batch {
		t := reply.Target
		q.changes[t].busy = false
		switch {
		case reply.Err == nil:
			delete(q.changes, t)
			delete(q.unconfirmed, t)
			continue
		case reply.Err.Kind.NeedsPerson():
			q.changes[t].rejectedAt = now
		case reply.Err.Kind == problem.Retry && l.removes:
			if q.unconfirmed == nil {
				q.unconfirmed = map[cloud.Target]time.Time{}
			}
			q.unconfirmed[t] = now.Add(MaxBackoff)
		}
		failed, err = append(failed, t), cmp.Or(err, reply.Err)
	}
	switch {
	case err == nil:
		l.limit = min(2*l.limit, size)
	case err.Kind == problem.Full && len(batch) > 1:
		// There may be room for some.
		l.limit, l.busy = len(batch)/2, false
		return
	case err.Kind == problem.Full:
		l.limit = 1
	case err.Kind == problem.Refused:
		q.isolate(failed, len(batch) == 1, err, now)
		err = nil
	case err.Kind == problem.Retry && len(batch) > size/4:
		l.limit = len(batch) / 2
	}
	l.end(err, now)
}

// isolate splits a refused call. A target is blamed only once it was refused alone or by name.
func (q *changeQueue) isolate(batch []cloud.Target, alone bool, err *problem.Error, now time.Time) {
	blamed := false
	for _, t := range batch {
		if alone || slices.Contains(err.Offenders, t.String()) {
			q.batches++
			q.changes[t].batch, blamed = q.batches, true
			q.changes[t].end(err, now)
		}
	}
	if blamed {
		return
	}
	for i, t := range batch {
		half := 2 * i / len(batch)
		q.changes[t].batch = q.batches + 1 + half
	}
	q.batches += 2
}
