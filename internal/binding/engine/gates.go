package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// gateTimes has since when each of an attachment's shut gates has waited.
type gateTimes map[gateKey]time.Time

type gateKey struct {
	uid  types.UID
	kind corev1.PodConditionType
}

func (a *attachment) judgeGates(s *summary, step *plan.Result, now time.Time) {
	before := a.gates
	a.gates = nil
	s.spare = a.standing.Spare - a.surplus.note(a.result, now)
	// The oldest come first, so that a gate keeps its turn until the pod shows it open.
	byAge := func(x, y resolve.Gate) int {
		return earlierOf(before[gateKey{x.UID, x.Type}], now).Compare(earlierOf(before[gateKey{y.UID, y.Type}], now))
	}
	for _, g := range slices.SortedStableFunc(slices.Values(a.result.Gates), byAge) {
		key := gateKey{g.UID, g.Type}
		if a.gates == nil {
			a.gates = gateTimes{}
		}
		a.gates[key] = earlierOf(before[key], now)
		verdict := Gate{Gate: g}
		verdict.Open, verdict.Reason, verdict.Message = a.judgeGate(g, a.gates[key], s, step, now)
		s.gates = append(s.gates, verdict)
	}
}

// judgeGate opens a gate only on a read that began after the pod was ready and its target registered.
func (a *attachment) judgeGate(
	g resolve.Gate, since time.Time, s *summary, step *plan.Result, now time.Time,
) (open bool, reason, message string) {
	p := a.pool
	if a.result.Mode == v1beta1.ModeNodePort && a.result.Err == nil && p.info.Family != "" {
		return true, "NodePortBinding", "The binding registers nodes, so there is no target of this pod to wait for."
	}
	const excluded = "The pod is not registered: " + resolve.MessageNodeExcluded
	if g.NodeExcluded && g.DaemonSet {
		// The pod that it replaces was on the same node, and a shut gate would stall the rollout on all others.
		return true, resolve.ReasonNodeExcluded, excluded + "."
	}
	if g.NodeExcluded {
		return a.judgeOutsider(since, s, resolve.ReasonNodeExcluded, excluded)
	}
	if _, drained := a.standing.Drained[g.Target]; drained {
		why := "Drain " + step.Draining.Taken[g.Target] + " takes the pod out of the pool"
		return a.judgeOutsider(since, s, "Drained", why)
	}
	e, member := p.record.Entry(g.Target), p.view.members[g.Target]
	if e.Phase != plan.Registered || p.changes.of(g.Target) != nil || !p.view.holds(g.Target) {
		reason, message = a.whyUnregistered(g.Target)
		return false, reason, message
	}

	if idle(step, g.Target) {
		return true, "NoWeight", "The target's weight is 0, so it gets no requests and there is no health to wait for."
	}

	s.reads.poll(p.pollInterval(member.State, now.Sub(laterOf(since, p.reads.registeredAt))))
	healthFrom := e.Health.From.Time()
	if !g.Of(e.Origin) {
		healthFrom = since.Add(plan.InheritedHealthLasts(p.info, p.traits.Timings))
	}
	read, believed := p.view.readBegan.After(since), p.view.readBegan.After(healthFrom)
	switch failing := a.connection.reading.lasting(); {
	case (!read || !believed) && failing != nil:
		return false, failing.Reason, failing.Message
	case !read, !believed && member.State == cloud.Initial:
		return false, ReasonRegistering, "The target " + g.Target.String() + " is waiting to be registered."
	case !believed && member.State == cloud.Healthy:
		return false, "EarlierHealth", "The target " + g.Target.String() +
			" was in the pool before this pod, so its health may still be that of an earlier one."
	case member.State == cloud.Healthy:
		return true, "Healthy", "The load balancer reports " + g.Target.String() + " as healthy."
	case member.State == cloud.Unchecked:
		return true, "NoHealthCheck", "The pool has no health check to wait for."
	case member.State == cloud.Unused:
		s.reads.unusedSince = laterOf(s.reads.unusedSince, since)
		if p.reads.inspectedAt.After(since) && p.detached() {
			return true, "NoLoadBalancer", "The pool has no load balancer, so no health check will run."
		}
	}
	message = fmt.Sprintf("The target %s is %s: %s %s", g.Target, member.State, member.Reason, p.explain(member))
	return false, cmp.Or(member.Reason, "NotHealthy"), message
}

// judgeOutsider is for a pod that stays out of the pool. Its open gate ends an old pod, which may be one that serves,
// so a read has to show that the pool can spare that.
func (a *attachment) judgeOutsider(since time.Time, s *summary, reason, why string) (open bool, _, message string) {
	if s.spare <= 0 && a.pool.view.members != nil {
		s.reads.holding = true
		return false, reason, why + ". It waits, since an old pod may end for it, which would take the pool under its floor."
	}
	s.spare--
	s.reads.poll(pollEvery)
	return a.pool.view.readBegan.After(since), reason, why + ", so there is no health to wait for."
}

// surplusLasts is how long after a pod has passed its gate its controller may still end an old one for it.
const surplusLasts = time.Minute

// surplus counts the pods that have lately passed their gates, and for which no old pod has ended yet.
type surplus struct {
	settled, last int
	roseAt        time.Time
}

func (s *surplus) note(result resolve.Result, now time.Time) int {
	if result.Loading {
		return s.last - s.settled
	}
	passed := result.Passed
	if passed > s.last && s.last > 0 {
		s.roseAt = now
	}
	s.last = passed
	if passed < s.settled || now.Sub(s.roseAt) >= surplusLasts || s.settled == 0 {
		s.settled = passed
	}
	return passed - s.settled
}

func (a *attachment) whyUnregistered(t cloud.Target) (reason, message string) {
	err := cmp.Or(a.pool.changes.refusal(t), a.trouble())
	switch {
	case err != nil:
		return err.Reason, err.Message
	case a.spec.Suspended:
		return ReasonSuspended, "The binding is suspended, so the pod is not registered."
	case t == cloud.Target{}:
		return "NoTarget", "The pod is not an endpoint of the bound port yet."
	}
	return ReasonRegistering, "The target " + t.String() + " is waiting to be registered."
}
