package engine

import (
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// drainPollEvery is how often a pool is read while a rule waits for its targets to drain.
const drainPollEvery = 10 * time.Second

// ruleState is an attachment's security group rules.
type ruleState struct {
	// claim is nil unless it has or wants rules, and those are served.
	claim *firewall.Claim
	// restoredAt is when they were read from the ledger.
	restoredAt time.Time
	// retainedAt is when the binding was seen to be gone, with Retain.
	retainedAt time.Time
	// outlast means that its binding need not wait for them. The ledger keeps them for as long as it takes.
	outlast bool
	// leftAt has when each target that has rules stopped being the attachment's.
	leftAt map[cloud.Target]time.Time
}

func (e *Engine) newRuleKeeper() *firewall.Keeper {
	if e.Firewall.Cloud == nil {
		return nil
	}
	unsure := func() bool {
		for _, p := range e.pools {
			if !p.ledger.opened {
				return true
			}
		}
		return false
	}
	return firewall.NewKeeper(e.Firewall, firewall.Host{Start: e.start, Unsure: unsure, Log: e.Log, DryRun: e.DryRun})
}

// tickRules follows the passes, so that the keeper judges each rule by what all pools need.
func (e *Engine) tickRules(now time.Time) {
	if e.rules == nil || e.stopping {
		return
	}
	e.due(e.rules.Tick(now))
}

func (a *attachment) networking() *v1beta1.Networking {
	if a.role != plan.Live {
		return nil
	}
	return a.binding.obj.Spec.Networking()
}

// rulesAdmit reports whether t may be registered, as far as its rules go.
func (p *pool) rulesAdmit(t cloud.Target) bool {
	return p.engine.rules == nil || slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.admits(t) })
}

func (a *attachment) admits(t cloud.Target) bool {
	return a.mayRegister() && a.wants(t) && (a.rules.claim == nil || a.rules.claim.Admits(t))
}

// supplies reports whether it wants t, and relies on no other binding's rules for it.
func (a *attachment) supplies(t cloud.Target) bool {
	return a.mayRegister() && a.wants(t) && (a.rules.claim == nil || a.rules.claim.Supplies(t))
}

// updateRules brings each attachment's rules in line with its targets.
func (p *pool) updateRules(now time.Time) {
	// A binding with no claim admits every target. So a new one gets its claim before another asks about it.
	for _, a := range p.attachments {
		a.openClaim()
	}
	for _, a := range p.attachments {
		a.updateRules(now)
	}
}

func (a *attachment) updateRules(now time.Time) {
	p, r := a.pool, &a.rules
	if a.role == plan.Live {
		r.retainedAt = time.Time{}
	}
	r.outlast = a.rulesOutlastIt(now)
	if r.claim == nil {
		return
	}
	leftAt := map[cloud.Target]time.Time{}
	in := firewall.Input{
		Networking: a.networking(), Wanted: a.ruleTargets(), MayWrite: a.writes() < plan.NoWritesNow,
		Openings: a.openings(), Pool: p.info, LetGo: p.recordOf(a).LetGo,
		Policed: p.engine.Policy != nil && a.barred == nil,
		Loading: a.role == plan.Live && a.result.Loading || a.role == plan.Leaving && a.intent == plan.Unasked,
		InPool:  func(t cloud.Target) bool { return a.mayGetTraffic(t, leftAt, now) },
	}
	if a.showsAllTargets(now) {
		in.Others = a.possibleTargets
	}
	for e := range p.record.Ours {
		if !slices.Contains(in.Ports, e.Port) {
			in.Ports = append(in.Ports, e.Port)
		}
	}
	if in.LetGo && in.Others != nil {
		in.Left = a.leftTargets()
	}
	r.claim.Update(in)
	r.leftAt = leftAt
	a.recordRules(r.claim.Rules())
	if bound := p.recordOf(a); p.ledger.has(bound) {
		r.claim.Stored(bound.Rules)
	} else {
		r.claim.Stored(nil)
	}
	if r.claim.Status().Draining && len(leftAt) > 0 {
		p.reads.lookAgain(now.Add(drainPollEvery))
	}
	if !a.hasRules() && a.networking() == nil {
		a.closeClaim()
	}
}

func (a *attachment) openClaim() {
	p, r := a.pool, &a.rules
	if r.claim == nil && p.engine.rules != nil && (a.networking() != nil || a.hasRules()) {
		r.claim = p.engine.rules.Claim(p.id, a.binding.key.Namespace, p.recordOf(a).Rules, p.wake)
	}
}

func (a *attachment) closeClaim() {
	if a.rules.claim != nil {
		a.rules.claim.Close()
		a.rules.claim = nil
	}
}

// openings returns what the policy says of the binding's rules in this pool.
func (a *attachment) openings() policy.Openings {
	e, b := a.pool.engine, a.binding
	request := policy.Request{Namespace: b.key.Namespace, Ref: cloud.Ref{PoolID: a.pool.id}}
	if e.Policy != nil && a.role == plan.Live {
		request = PolicyRequest(b.obj, b.ref, e.Clouds, true)
	}
	return e.Policy.Openings(request)
}

// rulesOutlastIt reports whether the binding is gone, and its rules cannot be expected to go soon.
func (a *attachment) rulesOutlastIt(now time.Time) bool {
	if a.role == plan.Live || !a.hasRules() || a.standing.Owned > 0 {
		return false
	}
	// A refused binding may not read the pool, so it cannot see its targets drain.
	if a.pool.engine.rules == nil || a.intent == plan.Abandoned || a.writes() == plan.NoWritesEver || a.refused {
		return true
	}
	return (a.retains() || a.pool.recordOf(a).LetGo) && a.poolMayOutlive(now)
}

// leftTargets returns the pool's members that no other binding gives rules. It is nil if the pool cannot be read.
func (a *attachment) leftTargets() map[cloud.Target]cloud.NetworkEndpoint {
	p := a.pool
	if p.view.members == nil && !p.gone() {
		return nil
	}
	left := map[cloud.Target]cloud.NetworkEndpoint{}
	for t := range p.view.members {
		supplies := func(other *attachment) bool { return other.networking() != nil && other.supplies(t) }
		if !a.wants(t) && !slices.ContainsFunc(p.attachments, supplies) {
			left[t] = cloud.NetworkEndpoint{ID: t.ID, Network: p.info.Network}
		}
	}
	return left
}

// poolMayOutlive reports whether the targets of a binding with Retain may still be there. If its pool went first,
// as an Ingress's does, the rules serve nothing and would keep the load balancer's security group from being deleted.
func (a *attachment) poolMayOutlive(now time.Time) bool {
	p := a.pool
	if a.rules.retainedAt.IsZero() {
		a.rules.retainedAt = now
		p.reads.lookAgain(now)
	}
	// Retain is also the way out when the cloud refuses, so nothing here may wait for a person.
	if a.writes() >= plan.NoWritesNow || a.connection == nil {
		return true
	}
	if p.gone() {
		leftover := a.ruleStatus().Leftover
		return leftover != nil && leftover.Kind.NeedsPerson()
	}
	if failing := a.connection.reading.lasting(); failing != nil && failing.Kind == problem.Denied {
		return true
	}
	return p.view.members != nil && !p.view.readBegan.Before(a.rules.retainedAt)
}

func (a *attachment) recordRules(rules []cloud.RuleUse) {
	p := a.pool
	if !slices.Equal(rules, p.recordOf(a).Rules) {
		p.record = p.record.WithRules(a.binding.key, rules)
		if len(rules) == 0 {
			p.wake() // They may have been all that was left of the binding.
		}
	}
}

// ruleTargets returns the targets that get rules.
func (a *attachment) ruleTargets() map[cloud.Target]firewall.Target {
	if !a.mayRegister() || a.pool.info.Family == "" || a.pool.gone() {
		return nil
	}
	targets := make(map[cloud.Target]firewall.Target, len(a.standing.Wanted))
	for t, want := range a.standing.Wanted {
		targets[t] = RuleTarget(t, want, a.pool.info, a.pool.engine.Policy)
	}
	return targets
}

// RuleTarget describes a wanted target to package firewall.
func RuleTarget(t cloud.Target, want resolve.Want, info cloud.Info, tenants *policy.Policy) firewall.Target {
	target := firewall.Target{Endpoint: cloud.NetworkEndpoint{ID: t.ID, Network: info.Network}, Port: t.Port}
	if machine := want.Machine; machine != nil {
		target.Endpoint.Instance, target.Endpoint.Serverless = machine.Instance, machine.Serverless
		target.Endpoint.Host = machine.Host
		target.Ports, target.Outside, target.PodUnread = machine.Ports, machine.Outside, machine.PodUnread
	}
	if want.Node == "" {
		target.Endpoint.PodUID = string(want.PodUID)
	}
	// A tenant can write any address into an EndpointSlice, such as a database's.
	if tenants != nil && !want.Own {
		target.Refused = problem.Errorf(problem.Invalid, policy.ReasonRefused, "it is no pod of this namespace, "+
			"and under a policy only those and nodes get rules; leave networking out for other addresses")
	}
	return target
}

// mayGetTraffic reports whether a target that gets no new rules has to keep those that it has.
// It notes in leftAt the targets that wait only for the pool to show that they have drained.
func (a *attachment) mayGetTraffic(t cloud.Target, leftAt map[cloud.Target]time.Time, now time.Time) bool {
	p := a.pool
	e := p.record.Entry(t)
	switch {
	case (e.Phase.Ours() || e.Pending()) && e.UsedBy(a.binding.key):
		// Credentials of the wrong account make a pool look gone too, so the binding must also have stopped asking.
		return !p.gone() || a.role != plan.Live || a.networking() != nil
	case p.gone():
		// A binding that has taken it over, and is only denied, may yet find the pool.
		return e.Phase.Ours() && slices.ContainsFunc(p.attachments, func(other *attachment) bool {
			return e.UsedBy(other.binding.key) && other.connection != nil && !other.connection.gone()
		})
	case e.Phase.Ours() && p.view.holds(t):
		return slices.ContainsFunc(p.attachments, func(other *attachment) bool { return other.mayLackRules(&e) })
	case p.recordOf(a).LetGo && (p.view.members == nil || p.view.holds(t)):
		return true
	}
	leftAt[t] = a.rules.leftAt[t]
	if leftAt[t].IsZero() {
		leftAt[t] = now
	}
	// A read from just after a deregistration may not show it yet.
	shown := p.view.members != nil && p.view.readBegan.After(leftAt[t].Add(p.traits.Timings.DeregisterLag))
	if shown {
		return p.view.members[t].State == cloud.Draining
	}
	// This ends the wait in a pool that can no longer be read.
	since := earlierOf(p.view.leftAt[t], leftAt[t])
	return !p.alarm.reached(since.Add(p.traits.Timings.LongestDrain), now)
}

// mayLackRules reports whether a binding that has taken a target over may still rely on another's rules for it.
// It may be making its own. Or it only holds t, and makes none for a target that it does not want.
func (a *attachment) mayLackRules(e *plan.Entry) bool {
	if a.wants(e.Target) {
		return !a.supplies(e.Target)
	}
	needsNone := a.role == plan.Live && a.rules.claim == nil
	return e.UsedBy(a.binding.key) && !needsNone
}

// showsAllTargets reports whether the view has each target that an earlier leader made rules for.
func (a *attachment) showsAllTargets(now time.Time) bool {
	p, since := a.pool, a.rules.restoredAt
	shown := p.view.members != nil && p.view.readBegan.After(since.Add(p.traits.Timings.DeregisterLag))
	return since.IsZero() || p.gone() || shown || p.alarm.reached(since.Add(p.traits.Timings.LongestDrain), now)
}

// possibleTargets yields the attachment's targets, and those that may have been its own before they left.
func (a *attachment) possibleTargets(yield func(cloud.Target) bool) {
	for _, e := range a.pool.record.Targets {
		if (e.Phase.Ours() || e.Pending()) && !yield(e.Target) {
			return
		}
	}
	for t, member := range a.pool.view.members {
		if member.State == cloud.Draining && !yield(t) {
			return
		}
	}
}

func (a *attachment) hasRules() bool { return len(a.pool.recordOf(a).Rules) > 0 }

// ruleStatus is the zero Status for an attachment that has no claim.
func (a *attachment) ruleStatus() firewall.Status {
	if a.rules.claim == nil {
		return firewall.Status{}
	}
	return a.rules.claim.Status()
}

// ruleCounts is nil unless the binding's networking is served.
func (a *attachment) ruleCounts() *v1beta1.RuleCounts {
	if a.rules.claim == nil || a.networking() == nil {
		return nil
	}
	return new(a.ruleStatus().Counts)
}

func (a *attachment) ruleProblems() []v1beta1.Problem {
	if a.networking() != nil && a.pool.engine.rules == nil {
		return []v1beta1.Problem{{Target: "aws.networking", Reason: firewall.ReasonNotServed,
			Message: "it has no effect; start Hawser with --security-groups, or make these rules yourself"}}
	}
	status := a.ruleStatus()
	if err := status.Leftover; err != nil && err.Kind != problem.Wait {
		return append(slices.Clip(status.Problems),
			v1beta1.Problem{Target: "aws.networking", Reason: err.Reason, Message: err.Message})
	}
	return status.Problems
}
