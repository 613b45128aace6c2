package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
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
	drains   []string
	// atGate are the targets whose pods wait at their gates.
	atGate plan.Set
	reads  readNeeds
	// checked means that the load balancer is done with the first checks of some wanted target.
	checked bool
	// refusal is the cloud's word on the first of its refused targets.
	refusal *problem.Error
	// stuck is why the load balancer takes no changes.
	stuck string
	// held counts the holds that are not routine, by cause, and hold is the one to show.
	held map[plan.Cause]int
	hold *heldTarget
}

type heldTarget struct {
	cloud.Target
	plan.Decision
}

func (a *attachment) summarize(now time.Time) {
	p := a.pool
	s := summary{problems: slices.Concat(a.result.Problems, a.result.ShortHooks, a.ruleProblems())}
	if a.role == live && !a.refused {
		s.counts = v1beta1.TargetCounts{
			Wanted: int32(len(a.result.Wanted)), Draining: p.counts.Draining, Foreign: p.counts.Foreign,
		}
		a.summarizeWanted(&s)
		a.summarizeDrains(&s)
		a.judgeGates(&s, now)
	}
	a.summarizeHeld(&s, now)
	a.readPodsIf(len(a.withheld) > 0 || s.counts.Healthy == 0 && s.checked, now)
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

// readPodsIf has the binding's pods read for as long as they could tell whose a target is, or why none is healthy.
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
	a.readsPods, a.stale = needed, true
	a.pool.wake()
}

// rank puts first what keeps the binding from being ready, since the list of problems is cut short.
func rank(p v1beta1.Problem) int {
	switch {
	case p.Reason == ledger.ReasonForeign:
		return 0
	case p.Reason == problem.ReasonTargetRefused:
		return 1
	case IsHold(p) || p.Reason == ReasonNothingElseServes:
		return 2
	}
	return 3
}

// IsHold reports whether a problem says why a target is held. Its reason is then the cause.
func IsHold(p v1beta1.Problem) bool { return slices.Contains(plan.Causes, plan.Cause(p.Reason)) }

func (a *attachment) setSummary(s summary) {
	if !maps.Equal(s.held, a.summary.held) {
		for _, cause := range plan.Causes {
			if change := s.held[cause] - a.summary.held[cause]; change != 0 {
				metrics.HeldTargets.WithLabelValues(string(cause)).Add(float64(change))
			}
		}
	}
	a.summary = s
}

func (a *attachment) summarizeWanted(s *summary) {
	p := a.pool
	add := func(t cloud.Target, reason, message string) {
		s.problems = append(s.problems, v1beta1.Problem{Target: t.String(), Reason: reason, Message: message})
	}
	var firstRefused cloud.Target
	for t := range a.result.Wanted {
		member, refusal := p.view.members[t], p.changes.refusal(t)
		s.stuck = cmp.Or(s.stuck, member.Stuck)
		if p.registered(t) {
			s.counts.Registered++
		}
		switch {
		case refusal != nil:
			add(t, refusal.Reason, refusal.Message)
			if s.refusal == nil || cloud.CompareTargets(t, firstRefused) < 0 {
				s.refusal, firstRefused = refusal, t
			}
		case member.State == cloud.Healthy:
			s.counts.Healthy++
		case member.State == cloud.Unchecked:
			s.counts.Unchecked++
		case member.State == cloud.Unused && p.weights.idle(t):
		case member.State == cloud.Unhealthy || member.State == cloud.Unused:
			add(t, cmp.Or(member.Reason, string(member.State)), p.explain(member))
			s.reads.puzzled = s.reads.puzzled || p.traits.Advice(member, p.info) != ""
		}
		s.reads.settling = s.reads.settling || member.State == cloud.Initial || member.State == cloud.Unhealthy
		s.checked = s.checked || member.State == cloud.Unhealthy || member.State == cloud.Unchecked
		e := p.owned.entries[t]
		if e != nil && e.misplaced {
			add(t, ReasonZoneOutdated,
				"it still has the zone "+e.zone+". Targets are registered again a few at a time, "+
					"while all others are healthy, and as far as minServing allows")
		}
		if p.traits.Caution != nil && e != nil {
			for _, zone := range []string{e.zone, member.Zone} {
				if reason, message := p.traits.Caution(zone, p.info); reason != "" {
					add(t, reason, message)
					break
				}
			}
		}
	}
}

func (a *attachment) summarizeHeld(s *summary, now time.Time) {
	p := a.pool
	for t, c := range p.owned.unwanted {
		if c.attachment != a {
			continue
		}
		d := c.unwanted.decision
		s.reads.urgent = s.reads.urgent || d.Action == plan.ReadPool
		s.reads.holding = s.reads.holding || d.WaitsForHealth()
		wantedElsewhere := slices.ContainsFunc(p.attachments, func(other *attachment) bool { return other.wants(t) })
		if d.Action != plan.Keep || d.Fact == plan.NotReadYet || wantedElsewhere || !p.registered(t) {
			continue
		}
		s.counts.Held++
		s.problems = append(s.problems,
			v1beta1.Problem{Target: t.String(), Reason: string(d.Cause()), Message: d.String()})
		if d.Routine() {
			continue
		}
		if s.held == nil {
			s.held = map[plan.Cause]int{}
		}
		s.held[d.Cause()]++
		if s.hold == nil || cloud.CompareTargets(t, s.hold.Target) < 0 {
			s.hold = &heldTarget{t, d}
		}
	}
	if !s.reads.holding {
		return
	}
	for _, other := range p.attachments {
		for t := range other.result.Wanted {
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
