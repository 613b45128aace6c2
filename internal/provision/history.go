package provision

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/render"
)

const (
	minWakeup             = 100 * time.Millisecond
	firstRetry, lastRetry = 2 * time.Second, 2 * time.Minute
	// A held plan is retried more slowly, since an approval is tried at once anyway.
	heldRetry = 10 * time.Minute
)

// history is what the passes over one load balancer share with each other, and with its build. Losing it costs a
// repeated event, an early retry or a second look.
type history struct {
	// turn guards all else here, and the record. A pass holds it throughout.
	turn sync.Mutex
	// build is nil unless one is waiting or under way. replans counts those in a row that were out of date.
	build   *build
	replans int
	// served has a signature of what each part was last served with.
	served map[driver.Part]string
	// caughtUp means that the record has been compared with what the cloud serves.
	caughtUp bool

	drift    driftTimer
	failures recent[failure]
	refusals refusals
	events   *kube.EventDeduper
	pods     render.PodMemory
	// healthySince is when each feed that a route waits for was first seen healthy.
	healthySince recent[time.Time]
	// dryRunPlan is the fingerprint of a dry run's last plan.
	dryRunPlan string
	// definitionsChecked stands for the last change that no deleted CRD was behind.
	definitionsChecked string
}

// withoutTurn lets passes go on during a wait.
func (h *history) withoutTurn(wait func()) {
	h.turn.Unlock()
	defer h.turn.Lock()
	wait()
}

// newHistory spreads the first drift checks, which after a restart would all queue ahead of real changes at once.
func newHistory(driftInterval time.Duration) *history {
	return &history{
		drift:    driftTimer{interval: driftInterval, checked: time.Now().Add(rand.N(driftInterval + 1))},
		failures: recent[failure]{}, events: &kube.EventDeduper{RepeatAfter: repeatAfter},
		healthySince: recent[time.Time]{}, served: map[driver.Part]string{}, refusals: refusals{},
	}
}

func (h *history) endPass() {
	h.failures.endPass()
	h.healthySince.endPass()
	h.events.Sweep()
}

// recent is a map that keeps only what the latest pass has put into it.
type recent[V any] map[string]struct {
	value V
	fresh bool
}

func (r recent[V]) get(key string) (V, bool) {
	entry, found := r[key]
	return entry.value, found
}

func (r recent[V]) put(key string, value V) {
	entry := r[key]
	entry.value, entry.fresh = value, true
	r[key] = entry
}

// endPass drops what this pass did not put again.
func (r recent[V]) endPass() {
	for key, entry := range r {
		if entry.fresh {
			entry.fresh = false
			r[key] = entry
		} else {
			delete(r, key)
		}
	}
}

// driftTimer says when to plan although no input has changed. An interval of zero means never.
type driftTimer struct {
	interval time.Duration
	// checked is when the last plan ran. A restart counts as one, so that it starts no run.
	checked time.Time
	due     bool
}

func (d *driftTimer) beginPass() {
	d.due = d.due || d.interval > 0 && time.Since(d.checked) >= d.interval
}

func (d *driftTimer) reset() { d.checked, d.due = time.Now(), false }

// endPass starts a new interval if the check is due and no build could be ordered for it.
func (d *driftTimer) endPass(next *wakeup, building bool) {
	if d.due && !building {
		d.reset()
	}
	if d.interval > 0 && !d.due {
		next.within(d.interval - time.Since(d.checked))
	}
}

// wakeup is the time until the next pass. Zero means on the next change.
type wakeup struct{ after time.Duration }

func (w *wakeup) within(d time.Duration) {
	d = max(d, minWakeup)
	if w.after == 0 || d < w.after {
		w.after = d
	}
}

type failure struct {
	err   *problem.Error
	pause time.Duration
	until time.Time
}

// backoff spaces out work that fails. Passes come with every change to a node or a binding, and the work queue's own
// back-off does not hold those up.
type backoff struct {
	failures recent[failure]
	// approvals are part of each key, so that a new one is tried at once.
	approvals []string
	next      *wakeup
}

func (b backoff) key(inputs string) string { return inputs + " " + strings.Join(b.approvals, " ") }

// status returns the error of the last attempt with these inputs, and whether another may start.
func (b backoff) status(inputs string) (last *problem.Error, mayStart bool) {
	failed, found := b.failures.get(b.key(inputs))
	if !found {
		return nil, true
	}
	b.failures.put(b.key(inputs), failed)
	wait := time.Until(failed.until)
	if wait > 0 {
		b.next.within(wait)
	}
	return failed.err, wait <= 0
}

// note takes the end of an attempt.
func (b backoff) note(inputs string, err error) {
	key := b.key(inputs)
	if err == nil {
		delete(b.failures, key)
		return
	}
	last, _ := b.failures.get(key)
	b.failures.put(key, newFailure(err, min(max(2*last.pause, firstRetry), lastRetry)))
}

// attempt does work, unless the same inputs failed a moment ago. It then returns that error again.
func (b backoff) attempt(inputs string, work func() error) error {
	if _, mayStart := b.status(inputs); mayStart {
		b.note(inputs, work())
	}
	if last, _ := b.status(inputs); last != nil {
		return last
	}
	return nil
}

func newFailure(err error, pause time.Duration) failure {
	reason, wait := "RunFailed", pause
	// A cloud's 404 and 400 get reasons that speak of pools and targets, which would mislead here.
	sorted, ok := errors.AsType[*problem.Error](err)
	if ok && sorted.Reason != problem.ReasonPoolNotFound && sorted.Reason != problem.ReasonTargetRefused {
		reason = sorted.Reason
	}
	if reason == driver.ReasonHeld {
		wait = min(heldRetry, 15*pause)
	}
	return failure{err: problem.Errorf(problem.Retry, reason, "%v", err), pause: pause, until: time.Now().Add(wait)}
}
