package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

const foreignLedgerMessage = "the ledger was written by another cluster, so its targets are left alone and " +
	"Exclusive removes nothing; delete it, or use hawser release if that cluster is gone"

// readPodsFor is the least time for which a binding's pods are read. What they show can end the need to read
// them, and not reading them bring it back.
const readPodsFor = 10 * time.Second

// summary is an attachment's share of the pool, as its status shows it.
type summary struct {
	counts   v1beta1.TargetCounts
	problems []v1beta1.Problem
	gates    []Gate
	// spare is how many more gates may open for pods that stay out of the pool.
	spare  int
	drains []string
	reads  readNeeds
	// checked means that the load balancer is done with the first checks of some wanted target.
	checked bool
	// unhealthy means that some wanted target fails its checks. unused counts those that get no traffic by design.
	unhealthy bool
	unused    int32
	// refusal is the cloud's word on the first of its refused targets.
	refusal *problem.Error
	// demoted means that it asks for Exclusive, and may not.
	demoted bool
	// stuck is why the load balancer takes no changes.
	stuck string
	// held counts the holds that are not routine, by cause, and hold is the one to show.
	held map[resolve.Cause]int
	hold *plan.Decision
	// heldServes means that requests still reach a living target that is held.
	heldServes  bool
	serviceWait serviceWait
}

func (a *attachment) summarize(step *plan.Result, now time.Time) {
	p := a.pool
	s := summary{problems: slices.Concat(a.result.Problems, a.standing.Problems, a.result.ShortHooks, a.ruleProblems())}
	s.serviceWait = a.waitForService(now)
	s.reads.ranges = a.awaitsRanges
	if a.role == plan.Live && !a.refused {
		s.counts = v1beta1.TargetCounts{
			Wanted: int32(len(a.standing.Wanted)), Draining: p.counts.Draining, Foreign: p.counts.Foreign,
		}
		a.summarizeWanted(&s, step)
		a.summarizeOwnership(&s)
		a.summarizeDrains(&s, step)
		a.judgeGates(&s, step, now)
	}
	a.summarizeHeld(&s, step, now)
	a.readPodsIf(s.counts.Healthy == 0 && s.checked, now)
	if p.traits.Troubles != nil && !a.refused {
		s.problems = append(s.problems, p.traits.Troubles()...)
	}
	if p.ledger.theirName != "" {
		s.problems = append(s.problems, v1beta1.Problem{
			Target: "targetledger/" + p.ledger.theirName, Reason: ledger.ReasonForeign, Message: foreignLedgerMessage,
		})
	}
	slices.SortFunc(s.problems, func(x, y v1beta1.Problem) int {
		return cmp.Or(rank(x)-rank(y), cmp.Compare(x.Target, y.Target), cmp.Compare(x.Reason, y.Reason))
	})
	s.problems = slices.Clip(s.problems[:min(len(s.problems), v1beta1.MaxProblems)])
	a.setSummary(s)
}

// summarizeOwnership says so if the binding asks for Exclusive, and is served as Shared.
func (a *attachment) summarizeOwnership(s *summary) {
	s.demoted = a.binding.obj.Spec.Ownership == v1beta1.OwnershipExclusive && !a.trusted()
	if !s.demoted {
		return
	}
	const message = "an annotation removes nothing that its namespace did not add, so foreign targets stay; " +
		"write a TargetBinding instead, or have an administrator set exclusive: true under policy.rules"
	s.problems = append(
		s.problems,
		v1beta1.Problem{Target: "ownership", Reason: ReasonExclusiveRefused, Message: message},
	)
	if !a.summary.demoted {
		a.pool.engine.notice(a.binding, true, ReasonExclusiveRefused, "Exclusive has no effect: "+message+".")
	}
}

// readPodsIf has the binding's pods read for as long as they could tell why no target is healthy.
func (a *attachment) readPodsIf(needed bool, now time.Time) {
	// While they are being read, nothing is known that could end the need.
	if needed == a.readsPods || a.result.Loading {
		return
	}
	if needed {
		a.readsPodsSince = now
	} else if !a.pool.alarm.reached(a.readsPodsSince.Add(readPodsFor), now) {
		return
	}
	a.readsPods = needed
	a.pool.wake()
}

// rank puts first what keeps the binding from being ready, since the list of problems is cut short.
func rank(p v1beta1.Problem) int {
	switch {
	case p.Reason == ledger.ReasonForeign || strings.HasPrefix(p.Target, cloud.NodeSubject):
		return 0
	case p.Reason == problem.ReasonTargetRefused || p.Reason == ReasonExclusiveRefused:
		return 1
	case IsHold(p) || p.Reason == ReasonNothingElseServes || p.Reason == ReasonLastInZone:
		return 2
	}
	return 3
}

// IsHold reports whether a problem says why a target is held. Its reason is then the cause.
func IsHold(p v1beta1.Problem) bool { return slices.Contains(resolve.Causes, resolve.Cause(p.Reason)) }

func (a *attachment) setSummary(s summary) {
	if !maps.Equal(s.held, a.summary.held) {
		for _, cause := range resolve.Causes {
			if change := s.held[cause] - a.summary.held[cause]; change != 0 {
				metrics.HeldTargets.WithLabelValues(string(cause)).Add(float64(change))
			}
		}
	}
	a.summary = s
}

func (a *attachment) summarizeWanted(s *summary, step *plan.Result) {
	p := a.pool
	add := func(t cloud.Target, reason, message string) {
		s.problems = append(s.problems, v1beta1.Problem{Target: t.String(), Reason: reason, Message: message})
	}
	for i := range step.Decisions {
		t := step.Decisions[i].Target
		if !a.wants(t) {
			continue
		}
		member, refusal := p.view.members[t], p.changes.refusal(t)
		s.stuck = cmp.Or(s.stuck, member.Stuck)
		if step.Decisions[i].Registered {
			s.counts.Registered++
		}
		switch {
		case refusal != nil:
			add(t, refusal.Reason, refusal.Message)
			s.refusal = cmp.Or(s.refusal, refusal)
		case member.State == cloud.Healthy:
			s.counts.Healthy++
		case member.State == cloud.Unchecked:
			s.counts.Unchecked++
		case member.State == cloud.Unused && idle(step, t):
		case member.State == cloud.Unhealthy || member.State == cloud.Unused:
			add(t, cmp.Or(member.Reason, string(member.State)), p.explain(member))
			s.reads.puzzled = s.reads.puzzled || p.traits.Advice(member, p.info) != ""
		}
		s.reads.settling = s.reads.settling || member.State == cloud.Initial || member.State == cloud.Unhealthy
		s.checked = s.checked || member.State == cloud.Unhealthy || member.State == cloud.Unchecked
		if member.State == cloud.Unused && (idle(step, t) || member.Detached || p.info.Detached) {
			s.unused++
		} else if member.State == cloud.Unused || member.State == cloud.Unhealthy {
			s.unhealthy = true
		}
		e := p.record.Entry(t)
		if e.Misplaced {
			add(t, ReasonZoneOutdated,
				"it still has the zone "+e.Zone+". Targets are registered again a few at a time, "+
					"while all others are healthy, and as far as minServing allows")
		}
		if p.traits.Caution != nil && e.Phase.Ours() {
			for _, zone := range []string{e.Zone, member.Zone} {
				if reason, message := p.traits.Caution(zone, p.info); reason != "" {
					add(t, reason, message)
					break
				}
			}
		}
	}
}

func (a *attachment) summarizeHeld(s *summary, step *plan.Result, now time.Time) {
	p := a.pool
	for i := range step.Decisions {
		d := &step.Decisions[i]
		// A foreign target that Exclusive would remove concerns every binding that asks for that.
		concerned := d.Action == plan.Keep &&
			(d.UsedBy(a.binding.key) || d.Fact == resolve.NotOurs && a.role == plan.Live)
		if !concerned {
			continue
		}
		s.reads.holding = s.reads.holding || d.WaitsForHealth()
		s.heldServes = s.heldServes ||
			d.UsedBy(a.binding.key) && d.Cause() != resolve.Ended && p.view.members[d.Target].Serves()
		if d.Fact == resolve.NotReadYet || !d.Registered {
			continue
		}
		s.counts.Held++
		if _, drained := a.standing.Drained[d.Target]; drained && s.counts.Drained > 0 {
			s.counts.Drained-- // It is still in the pool.
		}
		s.problems = append(s.problems,
			v1beta1.Problem{Target: d.Target.String(), Reason: string(d.Cause()), Message: d.String()})
		if d.Routine() {
			continue
		}
		if s.held == nil {
			s.held, s.hold = map[resolve.Cause]int{}, new(*d)
		}
		s.held[d.Cause()]++
	}
	if !s.reads.holding {
		return
	}
	for _, other := range p.attachments {
		for t := range other.standing.Wanted {
			state := p.view.members[t].State
			warming := state == cloud.Initial || state == cloud.Unhealthy
			if warming && now.Sub(p.reads.registeredAt) < watchFor {
				s.reads.poll(pollEvery)
			}
			// Whether an unused successor will ever be healthy depends on whether there is a load balancer.
			s.reads.puzzled = s.reads.puzzled || state == cloud.Unused
		}
	}
}

// explain returns the cloud's words for a member's state, with the fix where they lack one.
func (p *pool) explain(member cloud.Member) string {
	return cmp.Or(p.traits.Advice(member, p.info), member.Message)
}
