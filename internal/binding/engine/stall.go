package engine

import (
	"context"
	"runtime/debug"
	"time"

	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// soundAfter is how long a pool has to run without a panic before its back-off starts afresh.
const soundAfter = 10 * time.Second

// stallState keeps a panic about one pool from reaching any other.
type stallState struct {
	stall attempt
	// life counts the panics. The result of I/O that began in an earlier life is dropped.
	life int
}

// fault is a panic that was caught.
type fault struct {
	err   *problem.Error
	stack string
}

// catch runs f, and returns its panic, or nil.
func catch(f func()) (caught *fault) {
	defer func() {
		if cause := recover(); cause != nil {
			err := problem.Errorf(problem.Invalid, ReasonInternalError, "a fault in Hawser has stalled this pool: %v. "+
				"Its targets are left as they are, and Hawser keeps trying; please report it with Hawser's log", cause)
			caught = &fault{err, string(debug.Stack())}
		}
	}()
	f()
	return nil
}

// guard runs some of the pool's work on the engine's goroutine.
func (p *pool) guard(now time.Time, f func()) {
	if caught := catch(f); caught != nil {
		p.panicked(caught, now)
	}
}

// start runs some of the pool's I/O.
func (p *pool) start(name string, run func(ctx context.Context) func(time.Time)) {
	life := p.life
	p.engine.start(name, func(ctx context.Context) func(time.Time) {
		var apply func(time.Time)
		caught := catch(func() { apply = run(ctx) })
		return func(now time.Time) {
			p.wake()
			switch {
			case p.life != life:
			case caught != nil:
				p.panicked(caught, now)
			default:
				p.guard(now, func() { apply(now) })
			}
		}
	})
}

// panicked starts the pool afresh, as a new leader would.
// Its record is sound, since a step replaces that whole or not at all.
func (p *pool) panicked(caught *fault, now time.Time) {
	metrics.PoolPanics.WithLabelValues().Inc()
	p.log().Error(caught.err.Message, "stack", caught.stack)
	p.standStill()
	for _, a := range p.attachments {
		a.connection = nil
	}
	p.life++
	p.connections, p.view, p.withdrawing = nil, cloudView{traits: &p.traits}, false
	p.reads, p.changes, p.weights = readSchedule{}, changeQueue{}, weightState{}
	p.fresh, p.proving = freshState{}, proofState{}
	p.record = p.record.Resumed(p.traits.Timings, now)
	p.ledger.distrust(now)
	p.stall.end(caught.err, now)
	p.wake()
}

// stalled reports whether the pool waits out a back-off.
func (p *pool) stalled(now time.Time) bool {
	if p.stall.err != nil && p.alarm.reached(p.stall.retryAt.Add(soundAfter), now) {
		p.stall.end(nil, now)
	}
	return !p.alarm.reached(p.stall.retryAt, now)
}
