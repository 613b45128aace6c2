package inspect

import (
	"cmp"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
)

// concerns reports whether a remnant is of one of the subject's bindings, Services or pods.
func (s subject) concerns(r remnant, bindings []*v1beta1.TargetBinding) bool {
	return r.binding.Name == s.binding ||
		slices.Contains(s.services, r.service) ||
		slices.ContainsFunc(bindings, func(b *v1beta1.TargetBinding) bool { return b.Name == r.binding.Name }) ||
		slices.ContainsFunc(r.entries, func(e *plan.Entry) bool { return s.pods[e.Origin.Pod] })
}

// branch words the engine's decisions about a remnant. decided is nil if the engine could not be run.
func (r remnant) branch(of subject, decided *dryRun) Branch {
	out := Branch{
		Name: r.binding.Name, Service: r.service, Pool: r.pool.ID, Condition: r.condition(),
		Findings: []Finding{}, Paths: []Path{},
	}
	pool := &dryPool{}
	if decided != nil && decided.pools[r.pool] != nil {
		pool = decided.pools[r.pool]
	}
	leftBehind := false
	for _, entry := range r.entries {
		// A node that forwards to any pod may lead to the subject's.
		if entry.Origin.Pod != "" && !of.hasPod(entry.Origin.Pod) {
			continue
		}
		out.Paths = append(out.Paths, pool.pathOf(entry))
		leftBehind = leftBehind || pool.outcomes[entry.Target].leftBehind()
	}
	if leftBehind {
		f := finding(Warning, "pool", "the binding left targets behind")
		out.Findings = append(out.Findings,
			f.withFix("to remove them now, run hawser release %s --left-behind --include-live", r.pool.ID))
	}
	return out
}

// pathOf follows a target of the ledger to its health.
func (p *dryPool) pathOf(entry *plan.Entry) Path {
	path := Path{Level: Warning, Pod: entry.Origin.Pod, Node: entry.Origin.Node, Target: entry.Target.String()}
	path.Health = cmp.Or(p.members[entry.Target].State, Missing)
	switch o := p.outcomes[entry.Target]; {
	case p.members == nil:
		path.Level, path.Health = Unknown, Unreported
	case !p.holds(entry.Target):
	case o.Action == plan.Keep:
		path.Reason = whyHeld + o.String()
	case o.Action == plan.Remove:
		path.Reason = whyLeaving + o.String()
	case path.Health.Serving():
		path.Level = OK
	}
	return path
}

// excuse takes the failure mark from the pods and targets that get traffic through the binding's former pool.
func (b *Branch) excuse(former Branch) {
	for i := range b.Paths {
		p := &b.Paths[i]
		servesThere := func(old Path) bool {
			return old.Health.Serving() && (old.Target == p.Target || old.Pod != "" && old.Pod == p.Pod)
		}
		if p.Level == Failure && slices.ContainsFunc(former.Paths, servesThere) {
			p.Level = Warning
			p.Reason += ". It still gets traffic through " + label(former.Pool)
		}
	}
}
