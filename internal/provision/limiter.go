package provision

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/tofu"
)

var errStopping = errors.New("Hawser is shutting down, so no new run starts")

// limiter bounds the runs of all load balancers: how many at once, how long each takes, and how far into a shutdown.
type limiter struct {
	limits config.Runs
	slots  chan struct{}
	// stopping ends when Hawser shuts down. Each pass and each build holds passes for reading.
	stopping context.Context
	stop     context.CancelFunc
	passes   sync.RWMutex
	// interrupted ends when no run may go on.
	interrupted context.Context
	interrupt   context.CancelFunc
	drained     sync.Once
}

func newLimiter(limits config.Runs) *limiter {
	l := &limiter{limits: limits, slots: make(chan struct{}, limits.Parallel)}
	l.stopping, l.stop = context.WithCancel(context.Background())
	l.interrupted, l.interrupt = context.WithCancel(context.Background())
	return l
}

func (l *limiter) stopped() bool { return l.stopping.Err() != nil }

// Drain starts no more runs, and returns when those under way have ended. It keeps the lock, so that no pass starts.
func (l *limiter) Drain() {
	l.stop()
	l.drained.Do(l.passes.Lock)
}

// Interrupt has the runs stop now, and gives them a short time to save their state.
func (l *limiter) Interrupt() {
	l.interrupt()
	done := make(chan struct{})
	go func() {
		l.Drain()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(2 * tofu.KillDelay):
	}
}

// beginPass reports false during a shutdown. If one comes later, the context ends when just enough of the grace
// period is left for a run to save its state.
func (l *limiter) beginPass(parent context.Context) (ctx context.Context, end func(), ok bool) {
	if l.stopped() {
		return nil, nil, false
	}
	locked := l.passes.TryRLock()
	if !locked {
		return nil, nil, false
	}
	ctx, cancel := context.WithCancelCause(parent)
	grace := l.limits.GracePeriod
	unwatch := context.AfterFunc(l.stopping, func() {
		select {
		case <-time.After(max(grace/2, grace-tofu.KillDelay-5*time.Second)):
			cancel(fmt.Errorf("Hawser is shutting down, and runs.grace-period (%s) is nearly over", grace))
		case <-l.interrupted.Done():
			cancel(errors.New("Hawser has to stop, most likely because it has lost its lease"))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		unwatch()
		cancel(nil)
		l.passes.RUnlock()
	}, true
}

// inSlot waits until fewer than runs.parallel runs are under way, and then does work.
func (l *limiter) inSlot(ctx context.Context, work func(context.Context) error) error {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-l.stopping.Done():
	case <-ctx.Done():
	}
	if l.stopped() || ctx.Err() != nil {
		return errStopping
	}
	return l.withTimeout(ctx, work)
}

func (l *limiter) withTimeout(ctx context.Context, work func(context.Context) error) error {
	cause := fmt.Errorf("it took longer than runs.timeout, which is %s", l.limits.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, l.limits.Timeout, cause)
	defer cancel()
	return work(ctx)
}
