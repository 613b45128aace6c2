package engine

import (
	"time"

	"hawser.dev/hawser/internal/problem"
)

const (
	firstBackoff = 250 * time.Millisecond
	// MaxBackoff is where back-off stops growing.
	MaxBackoff = 30 * time.Second
)

// ReasonKubernetesError is the reason of a failed Kubernetes call.
const ReasonKubernetesError = "KubernetesError"

// attempt is the state of something that is tried until it works.
type attempt struct {
	busy     bool
	err      *problem.Error
	failures int
	retryAt  time.Time
}

// end records an outcome. The kind of error decides how soon to try again.
func (a *attempt) end(err *problem.Error, now time.Time) {
	a.busy = false
	switch {
	case err == nil:
		*a = attempt{}
	case err.Kind == problem.Again:
	case err.Kind == problem.Throttled && a.failures == 0 && err.RetryAfter == 0:
		// The budget has slowed down, and that is the back-off.
		a.err, a.retryAt = err, now.Add(firstBackoff/4)
	default:
		wait := firstBackoff
		if err.Kind.NeedsPerson() {
			wait = time.Second
		}
		wait = max(wait<<min(a.failures, 8), err.RetryAfter)
		a.err, a.retryAt = err, now.Add(min(MaxBackoff, wait))
		a.failures++
	}
}

// mayStart reports whether to try now. If only the back-off is in the way, the alarm is set.
func (a *attempt) mayStart(alarm *alarm, now time.Time) bool {
	return !a.busy && alarm.reached(a.retryAt, now)
}

// lasting returns the error unless it is a first passing fault, which is not worth a status write.
func (a *attempt) lasting() *problem.Error {
	if a.err != nil && (a.err.Kind.NeedsPerson() || a.failures > 1) {
		return a.err
	}
	return nil
}

func kubeError(doing string, err error) *problem.Error {
	if err == nil {
		return nil
	}
	return problem.Errorf(problem.Retry, ReasonKubernetesError, "%s: %v", doing, err)
}
