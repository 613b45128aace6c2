package engine

import (
	"container/heap"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// alarm rings at the earliest time that it was set for.
type alarm struct {
	timers *timers
	at     time.Time
	ring   func()
}

// reached reports whether now is at or past at. If not, the alarm will ring by then.
func (a *alarm) reached(at, now time.Time) bool {
	if !at.After(now) {
		return true
	}
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
		heap.Push(a.timers, timer{at, a})
	}
	return false
}

// timers is a heap of the times for which alarms were set.
type timers []timer

type timer struct {
	at    time.Time
	alarm *alarm
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at.Before(t[j].at) }
func (t timers) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)        { *t = append(*t, x.(timer)) }

func (t *timers) Pop() any {
	last := len(*t) - 1
	popped := (*t)[last]
	*t = slices.Delete(*t, last, last+1)
	return popped
}

// next returns the earliest time, or zero.
func (t timers) next() time.Time {
	if len(t) == 0 {
		return time.Time{}
	}
	return t[0].at
}

// ring rings the alarms that are due.
func (t *timers) ring(now time.Time) {
	for len(*t) > 0 && !t.next().After(now) {
		due := heap.Pop(t).(timer)
		// An alarm that was since set for an earlier time has rung already.
		if due.alarm.at.Equal(due.at) {
			due.alarm.at = time.Time{}
			due.alarm.ring()
		}
	}
}

// earlierOf returns the earlier of two times. A zero a stands for none.
func earlierOf(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func laterOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// queue is the line for one budget of cloud calls.
type queue struct {
	pace.Queue[*callRequest]
	name string
}

// callRequest is a place in a queue. grant starts the call when its turn has come.
type callRequest struct {
	queue *queue
	grant func(t pace.Ticket, now time.Time)
	// reader is set if the call is a connection's read.
	reader *connection
}

// queue returns the line in which the calls for ref wait.
func (e *Engine) queue(ref cloud.Ref) *queue {
	traits := e.Clouds[ref.Cloud].Traits(ref)
	name := traits.Budget
	if at := slices.IndexFunc(e.queues, func(q *queue) bool { return q.name == name }); at >= 0 {
		return e.queues[at]
	}
	q := &queue{name: name}
	if name != "" {
		q.Budget = pace.NewBudget(traits.Limits)
	}
	e.queues = append(e.queues, q)
	return q
}

func (r *callRequest) waiting() bool { return r.queue != nil }

func (r *callRequest) ask(q *queue, t pace.Ticket) {
	if r.queue != q {
		r.withdraw()
	}
	r.queue = q
	q.Put(r, t)
}

func (r *callRequest) withdraw() {
	if r.queue != nil {
		r.queue.Remove(r)
		r.queue = nil
	}
}

// serve grants the calls that the budget allows. It returns when the next can go, or zero if none waits.
func (q *queue) serve(now time.Time) time.Time {
	for q.Len() > 0 {
		request, ticket, wait := q.Next(now)
		if wait > 0 {
			return now.Add(wait)
		}
		request.queue = nil
		request.grant(ticket, now)
	}
	return time.Time{}
}

// noteOutcome passes a call's outcome on to the budget.
func (q *queue) noteOutcome(ticket pace.Ticket, err *problem.Error, now time.Time) {
	kind := "read"
	if ticket.Class.Write() {
		kind = "write"
	}
	if err == nil {
		metrics.LastSuccess.WithLabelValues(kind).Set(float64(now.Unix()))
	} else if err.Kind == problem.Throttled {
		q.Budget.Throttled(ticket, now)
		metrics.Throttles.WithLabelValues(kind).Inc()
	}
}
