package plan

import (
	"cmp"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// HealthTrust says from when a target's health is that of its present pod, and not of an
// earlier one at the same address. Only evidence ever moves that time back.
type HealthTrust struct {
	// From is when a read has to begin to be believed.
	From Moment
	// HandedOverAt is set if the pod got an address that was registered at the time.
	HandedOverAt Moment
}

// InheritedHealthLasts returns how long a target can stay healthy on the checks of a pod that is gone.
func InheritedHealthLasts(info cloud.Info, timings cloud.Timings) time.Duration {
	return cmp.Or(info.FailAfter, timings.FailAfter) + timings.HealthLag
}

func (h *HealthTrust) notBefore(at time.Time) { h.From = max(h.From, At(at)) }

// handOver notes that the target passed to a new pod without leaving the pool.
func (h *HealthTrust) handOver(pool PoolRead, now time.Time) {
	h.HandedOverAt = At(now)
	h.notBefore(now.Add(InheritedHealthLasts(pool.Info, pool.Traits.Timings)))
}

// join notes that a target is about to be registered. Reads may still show one that has just left its address.
func (h *HealthTrust) join(t cloud.Target, pool PoolRead, now time.Time) {
	// The last leader's last deregistrations are not known.
	leftAt := latest(pool.LeftAt[t], pool.InheritedAt)
	if pool.Members == nil {
		leftAt = now
	}
	if !leftAt.IsZero() {
		h.notBefore(leftAt.Add(pool.Traits.Timings.HealthLag))
	}
}

// observe cuts the wait after a handover short, once a read shows that there is no health to inherit.
func (h *HealthTrust) observe(state cloud.State, pool PoolRead) {
	lag := pool.Traits.Timings.HealthLag
	if h.HandedOverAt == 0 || pool.Began.Sub(h.HandedOverAt.Time()) <= lag || At(pool.Began) > h.From {
		return
	}
	switch state {
	case cloud.Initial:
		*h = HealthTrust{From: At(pool.Began)}
	case cloud.Unhealthy:
		*h = HealthTrust{From: min(h.From, At(pool.Began.Add(lag)))}
	default:
	}
}
