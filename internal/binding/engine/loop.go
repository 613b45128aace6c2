package engine

import (
	"context"
	"sync"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/cloud"
)

// Sink receives what the engine has to say. Its methods must not block.
type Sink interface {
	Report(Report)
	Notice(Notice)
	Drain(DrainReport)
}

// Loop runs an Engine on one goroutine and the real clock. Its methods never block.
type Loop struct {
	mu      sync.Mutex
	engine  *Engine
	inbox   []func(time.Time)
	touched map[any]bool
	signal  chan struct{}
}

// NewLoop returns a Loop for engine.
func NewLoop(engine *Engine) *Loop {
	return &Loop{engine: engine, touched: map[any]bool{}, signal: make(chan struct{}, 1)}
}

// Set is Engine.Set.
func (l *Loop) Set(b *v1beta1.TargetBinding) { l.post(func(time.Time) { l.engine.Set(b) }) }

// Delete is Engine.Delete.
func (l *Loop) Delete(key Key) { l.post(func(time.Time) { l.engine.Delete(key) }) }

// SetDrains is Engine.SetDrains.
func (l *Loop) SetDrains(all []*drain.Drain) { l.post(func(time.Time) { l.engine.SetDrains(all) }) }

// Touch is Engine.Touch.
func (l *Loop) Touch(key Key) { l.postOnce(key, func(time.Time) { l.engine.Touch(key) }) }

// TouchPool is Engine.TouchPool.
func (l *Loop) TouchPool(id cloud.PoolID) { l.postOnce(id, func(time.Time) { l.engine.TouchPool(id) }) }

// PoolChanged is Engine.PoolChanged.
func (l *Loop) PoolChanged(id cloud.PoolID) {
	l.post(func(now time.Time) { l.engine.PoolChanged(id, now) })
}

// LedgerDeleted is Engine.LedgerDeleted.
func (l *Loop) LedgerDeleted(name string) { l.post(func(time.Time) { l.engine.LedgerDeleted(name) }) }

// postOnce drops f if one for the same subject still waits.
func (l *Loop) postOnce(subject any, f func(time.Time)) {
	l.mu.Lock()
	pending := l.touched[subject]
	l.touched[subject] = true
	l.mu.Unlock()
	if !pending {
		l.post(f)
	}
}

func (l *Loop) post(f func(time.Time)) {
	l.mu.Lock()
	l.inbox = append(l.inbox, f)
	l.mu.Unlock()
	select {
	case l.signal <- struct{}{}:
	default:
	}
}

// drainFor bounds a clean stop, and withdrawFor one during which a deleted binding's targets have yet to leave.
const drainFor, withdrawFor = time.Second, 6 * time.Second

// Run drives the engine until ctx ends. It then lets the calls in flight finish and
// stores their results, so that the next leader has no unconfirmed registrations.
// Writes stop at once if the fence on ctx fails.
func (l *Loop) Run(ctx context.Context, sink Sink) {
	ops, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()

	timer := time.NewTimer(0)
	defer timer.Stop()
	stop, running := ctx.Done(), 0
	var deadline <-chan time.Time
	var stoppedAt time.Time
	for {
		select {
		case <-stop:
			stop, stoppedAt, deadline = nil, time.Now(), time.After(drainFor)
			l.engine.Stop()
		case <-deadline:
			return
		case <-l.signal:
		case <-timer.C:
		}
		l.mu.Lock()
		inbox := take(&l.inbox)
		clear(l.touched)
		l.mu.Unlock()
		now := time.Now()
		for _, f := range inbox {
			f(now)
		}
		out := l.engine.Tick(now)
		for _, op := range out.Ops {
			running++
			wg.Go(func() {
				apply := op.Run(ops)
				l.post(func(now time.Time) {
					running--
					apply(now)
				})
			})
		}
		for _, r := range out.Reports {
			sink.Report(r)
		}
		for _, n := range out.Notices {
			sink.Notice(n)
		}
		for _, d := range out.Drains {
			sink.Drain(d)
		}
		if out.Withdrawing {
			deadline = time.After(time.Until(stoppedAt.Add(withdrawFor)))
		} else if stop == nil && running == 0 {
			return
		}
		timer.Reset(time.Until(out.Next))
	}
}
