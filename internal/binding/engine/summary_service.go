package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
)

// serviceWait is how long a binding has been without its Service. The zero value means that it has one.
//
// A Service is often applied a moment after its binding, and Stalled would fail a deployment tool's health check.
// So only a Service that stays away needs a person.
type serviceWait struct {
	// version is that of the binding. An edit begins a new wait.
	version string
	since   time.Time
	overdue bool
}

func (a *attachment) waitForService(now time.Time) serviceWait {
	wait, err := a.summary.serviceWait, a.result.Err
	if a.result.Loading {
		return wait
	}
	if a.role != plan.Live || err == nil || err.Reason != resolve.ReasonServiceNotFound {
		return serviceWait{}
	}
	if version := versionOf(a.binding.obj); wait.version != version {
		wait = serviceWait{version: version, since: now, overdue: stalledForService(a.binding.obj)}
	}
	wait.overdue = wait.overdue || a.pool.alarm.reached(wait.since.Add(plan.OverdueAfter), now)
	return wait
}

// stalledForService reports whether an earlier leader has waited long enough already.
func stalledForService(b *v1beta1.TargetBinding) bool {
	stalled := meta.FindStatusCondition(b.Status.Conditions, v1beta1.ConditionStalled)
	return stalled != nil && stalled.Reason == resolve.ReasonServiceNotFound &&
		stalled.ObservedGeneration == b.Generation
}
