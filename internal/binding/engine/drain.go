package engine

import (
	"cmp"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// drains is every Drain of the cluster, by name. It is replaced and never changed, so a fresh read can share it.
type drains struct {
	objects []*drain.Drain
	rules   []plan.Drain
}

// SetDrains tells the engine of all Drains. The engine keeps them and does not change them.
func (e *Engine) SetDrains(all []*drain.Drain) {
	all = slices.SortedFunc(slices.Values(all), func(a, b *drain.Drain) int { return cmp.Compare(a.Name, b.Name) })
	if SameDrains(all, e.drains.objects) {
		return
	}
	e.drains = drains{objects: all}
	for _, d := range all {
		e.drains.rules = append(e.drains.rules, plan.DrainOf(d))
	}
	e.drainNews = true
	for _, p := range e.sortedPools() {
		p.fresh.drop()
		p.reads.zoningKnown = false
		p.wake()
	}
}

// SameDrains reports whether two lists of Drains, each in the order of their names, ask for the same.
func SameDrains(a, b []*drain.Drain) bool {
	same := func(a, b *drain.Drain) bool { return a.UID == b.UID && a.Generation == b.Generation }
	return slices.EqualFunc(a, b, same)
}

// cover reports whether some Drain applies to a namespace.
func (d drains) cover(namespace string) bool {
	return slices.ContainsFunc(d.rules, func(rule plan.Drain) bool { return rule.Covers(namespace) })
}

// summarizeDrains says which Drains bear on the binding.
func (a *attachment) summarizeDrains(s *summary, step *plan.Result) {
	p := a.pool
	s.counts.Drained = int32(len(a.standing.Drained))
	// Its targets come back as soon as nothing else serves, and only a read shows that.
	inForce := slices.ContainsFunc(
		step.Draining.Shares,
		func(share plan.DrainShare) bool { return len(share.Leaving) > 0 },
	)
	s.reads.holding = s.reads.holding || inForce
	s.reads.urgent = s.reads.urgent || inForce && p.view.members == nil
	affects := func(t cloud.Target) bool {
		_, drained := a.standing.Drained[t]
		return a.wants(t) || drained || step.Decision(t).UsedBy(a.binding.key)
	}
	for i, share := range step.Draining.Shares {
		name := p.engine.drains.rules[i].Name
		if !slices.ContainsFunc(share.Leaving, affects) {
			continue
		}
		s.drains = append(s.drains, name)
		spared := func(t cloud.Target) bool { return affects(t) && whySpared(t, share, step.Draining) != nil }
		if at := slices.IndexFunc(share.Leaving, spared); at >= 0 {
			why := whySpared(share.Leaving[at], share, step.Draining)
			s.problems = append(
				s.problems,
				v1beta1.Problem{Target: "drain/" + name, Reason: why.Reason, Message: why.Message},
			)
		}
	}
}
