package judge

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/simulation/world"
)

// This file is the table of docs/how-it-works/why-a-target-leaves.md. Where several rows fit, any may be applied.

const (
	withdrawAfter, withdrawWhenStopping = 10 * time.Second, 3 * time.Second
	silenceLimit                        = time.Minute
)

func retains(s *world.Spec) bool  { return s.DeletionPolicy == v1beta1.DeletionRetain }
func suspends(s *world.Spec) bool { return s.Suspend }

func (d *docket) verdictOn(e *entry) verdict {
	if !e.known() {
		return d.ifForeign(e)
	}
	v := none
	for _, l := range e.lives {
		v = v.or(d.ifItStandsFor(e, l))
	}
	frozen := true
	for _, t := range d.ties {
		if e.claimedBy(t) {
			frozen = frozen && t.binding != nil && t.mustHave(suspends)
			if d.outOfReach(t) {
				v.must = never
			}
		}
	}
	for _, t := range d.ties {
		// A binding that may come back keeps its floor for 10 s.
		if v.causes&(retired|replaced|silent) != 0 && d.mayLinger(t) {
			v.must = max(v.must, d.retire(t).must)
			d.reviewAt = min(d.reviewAt, d.w.Now+time.Second)
		}
	}
	if frozen {
		v.may, v.must = never, never
	}
	v = d.ifRefused(e, v)
	if d.mayNotAdopt(e) {
		v.may, v.must = never, never
	}
	if !e.wanted() && (!e.surelyOurs || v.causes&leftBehind != 0) {
		switch evicted := d.ifForeign(e); {
		case evicted.may == never:
		case v.causes == leftBehind:
			v = evicted.or(verdict{may: never, causes: leftBehind})
		default:
			v.may = min(v.may, evicted.may)
		}
	}
	return v
}

// mayNotAdopt reports whether the policy keeps Hawser from taking over a target that was there before it.
func (d *docket) mayNotAdopt(e *entry) bool {
	policy := d.c.Policy
	return policy != nil && !policy.Adopt && !policy.Exclusive && !e.mayBeRegistered &&
		!slices.ContainsFunc(e.lives, func(l life) bool { return l.slice == "" })
}

func (d *docket) ifItStandsFor(e *entry, l life) verdict {
	end := d.endOf(e, l)
	switch {
	case e.seenWanted && slices.ContainsFunc(e.offers, func(o *offer) bool { return o.why == wanted }):
		// The end of an earlier pod at this address may still be on its way.
		return d.decide(e, l).or(end)
	case end == none:
		return d.decide(e, l)
	case end.causes == ended && (l.node == "" || len(e.offers) == 0):
		return end.or(d.ifRetained(e))
	case end.causes == ended:
		return end.or(d.decide(e, l)) // Another pod of the node may speak for the target.
	}
	// Hawser may as well give the other cause, if that lets the target go sooner.
	other := d.decide(e, l)
	if len(e.offers) > 0 {
		return end.or(other)
	}
	end.may = min(end.may, other.may)
	for _, t := range d.ties {
		if t.binding != nil && e.claimedBy(t) && d.c.Service(t.revision.service) == nil {
			end = end.or(d.serviceDeleted(e, t)) // The Service has taken its node port with it.
		}
	}
	return end.or(d.ifRetained(e))
}

// ifRetained covers a target whose binding may have let go of it before it ended.
func (d *docket) ifRetained(e *entry) verdict {
	if slices.ContainsFunc(d.ties, func(t *tie) bool { return t.mayBeGone && t.mayHave(retains) && e.claimedBy(t) }) {
		return verdict{may: never, causes: retained}
	}
	return none
}

// endOf returns the verdict that holds whatever the bindings say, or none.
func (d *docket) endOf(e *entry, l life) verdict {
	c, end := d.c, verdict{causes: ended}
	if l.slice != "" {
		s := c.Slice(l.slice)
		switch {
		case slices.ContainsFunc(c.Slices, func(s *world.Slice) bool { return s.Lists(e.ID) }):
			return none
		case s == nil && l.mirrored:
			end.wait = time.Second
			return end
		case s == nil:
			return d.withdraw(e)
		}
		return end
	}
	if p := c.Pod(l.pod); l.pod != "" && (p == nil || p.Ended() || l.node == "" && p.Address != e.ID && !p.Hidden) {
		return end
	}
	if l.node == "" {
		return none
	}
	n := c.Node(l.node)
	if n == nil || n.Instance != l.instance ||
		slices.ContainsFunc(c.Nodes, func(other *world.Node) bool { return other != n && other.Address == e.ID }) {
		return end
	}
	if e.Port < 30000 {
		return none
	}
	switch owner := c.ServiceAt(e.Port); {
	case owner == nil:
		return d.withdraw(e)
	case owner.Namespace != world.Namespace:
		return end
	}
	return none
}

func (d *docket) withdraw(e *entry) verdict {
	e.withdrawnAt = min(e.withdrawnAt, d.graceStarts(e))
	v, grace := verdict{causes: withdrawn, wait: withdrawAfter}, withdrawAfter
	if d.c.Stopping || d.lately(d.c.StoppedAt+world.StopTakes) {
		grace = withdrawWhenStopping
	}
	if d.w.Now < e.withdrawnAt+grace {
		v.may, d.reviewAt = never, min(d.reviewAt, e.withdrawnAt+grace)
	}
	return v
}

// decide asks the bindings that mean the target. If there is none, it asks those that last did.
func (d *docket) decide(e *entry, l life) verdict {
	v, doubts, others := none, none, none
	for _, t := range d.ties {
		switch {
		case t.doubtful:
			doubts = doubts.or(d.askMeaner(e, l, t))
		case e.hasOnlyOtherUnfitPods(l, t):
			others = others.and(d.askMeaner(e, l, t))
		default:
			v = v.and(d.askMeaner(e, l, t))
		}
		if t.inLimbo() && e.claimedBy(t) {
			doubts = doubts.or(stays(unexplained))
		}
	}
	if v != none {
		if doubts != none {
			doubts.may = never
		}
		return v.or(doubts).or(v.and(others))
	}
	v = others
	for _, set := range e.claims {
		all := none
		for _, k := range set {
			all = all.and(d.askClaimant(e, l, k))
		}
		v = v.or(all)
	}
	// A binding that selects the pod or the node, but at another port or in another mode, may decide instead.
	for _, t := range d.ties {
		if !e.claimedBy(t) && d.selects(t, l) {
			v = v.or(d.replace(e, t)).or(d.ifUnfit(e, l, t)).or(doubt(t))
		}
	}
	return v
}

func doubt(t *tie) verdict {
	if t.doubtful || t.stalled {
		return stays(unexplained)
	}
	return none
}

func (d *docket) selects(t *tie, l life) bool {
	if t.binding == nil {
		return false
	}
	svc, p := d.c.Service(t.binding.Spec.Service.Name), d.c.Pod(l.pod)
	return svc != nil && p != nil && p.App == svc.Selector ||
		l.node != "" && slices.ContainsFunc(t.offers, func(o offer) bool { return o.node == l.node })
}

// askMeaner returns none if the binding does not mean the target.
func (d *docket) askMeaner(e *entry, l life, t *tie) verdict {
	var why cause
	sameLife := false
	for _, o := range e.offers {
		if o.tie == t {
			why, sameLife = why|o.why, sameLife || o.life == l
		}
	}
	switch {
	case why == 0:
		return none
	case why&wanted != 0:
		v := d.want(e, t)
		if t.doubtful {
			v = v.or(doubt(t)).or(d.ifUnfit(e, l, t))
		}
		return v
	}
	v := d.apply(e, t, why).or(d.ifDrained(e, l, t)).or(doubt(t))
	if !sameLife {
		v = v.or(d.retire(t)).or(d.replace(e, t)) // What it stood for is no longer selected.
	}
	return v
}

// want is the verdict on a wanted target. The duties of a Drain and of a move are the pool's.
func (d *docket) want(e *entry, t *tie) verdict {
	v := stays(wanted)
	if d.drains(e) {
		v.causes |= drained
		if d.somethingElseMayServe() {
			v.may = d.retire(t).may
		}
	}
	if d.mayBeMisplaced(e) {
		v.causes, v.may = v.causes|misplaced, d.retire(t).may
	}
	return v
}

// askClaimant asks a binding that once meant the target.
func (d *docket) askClaimant(e *entry, l life, k claim) verdict {
	t := k.tie
	if t.binding == nil {
		return d.takeBack(e, l, k)
	}
	if v := d.askMeaner(e, l, t); v != none && !e.hasOnlyOtherUnfitPods(l, t) {
		return v
	}
	unfit := d.ifUnfit(e, l, t)
	if d.c.Service(k.service) == nil {
		v := d.serviceDeleted(e, t)
		if t.revision.service != k.service {
			return v.or(d.replace(e, t)).or(doubt(t)).or(unfit)
		}
		v.may = min(v.may, v.or(unfit).may)
		return v
	}
	v := doubt(t)
	if t.lastService == t.revision.service && d.c.Service(t.lastService) == nil {
		v = v.or(d.serviceDeleted(e, t)) // It was switched to that Service, and still held the target.
	}
	p, n := d.c.Pod(l.pod), d.c.Node(l.node)
	relabelled := d.relabelled(l, k)
	if relabelled {
		v = v.or(d.retire(t))
	}
	if !t.stalled && (t.revision != k.revision || !relabelled) {
		v = v.or(d.replace(e, t))
		// A port that the pods lack is a typo as much as a switch.
		if port := d.c.Service(t.revision.service).PodPort(); port != world.Port && port != world.AdminPort {
			v = v.or(stays(unexplained))
		}
	}
	if p != nil && p.Hidden || n != nil && n.Hidden {
		v = v.or(stays(unexplained))
	}
	if e.Port >= 30000 && d.c.Service(k.service).NodePort != e.Port {
		v = v.or(verdict{causes: ended}) // Another Service of the namespace has the node port.
	}
	return v.or(unfit)
}

// relabelled reports whether the pod or the node has lost the labels by which it was selected.
func (d *docket) relabelled(l life, k claim) bool {
	p, n := d.c.Pod(l.pod), d.c.Node(l.node)
	return p != nil && p.App != k.selector || n != nil && k.group != "" && n.Group != k.group
}

// serviceDeleted is the verdict of a binding whose Service is gone. Its deletion policy applies.
func (d *docket) serviceDeleted(e *entry, t *tie) verdict {
	v := d.withdraw(e)
	if t.mayHave(retains) {
		v.must = never
	}
	if t.mustHave(retains) {
		v.may = never
	}
	return v
}

// ifUnfit is the verdict by the state of the pod or the node alone, or none if all is well with them.
func (d *docket) ifUnfit(e *entry, l life, t *tie) verdict {
	var why cause
	if p := d.c.Pod(l.pod); p != nil {
		why = unfitPod(p, d.c.Node(p.Node), "")
		if d.c.Node(p.Node).Ready == corev1.ConditionUnknown {
			why |= silent
		}
	}
	if n := d.c.Node(l.node); n != nil {
		if n.Tainted || n.Cordoned || n.Ready == corev1.ConditionFalse {
			why |= retired
		}
		if n.Ready == corev1.ConditionUnknown {
			why |= silent
		}
	}
	for _, s := range d.c.Slices {
		if l.slice != "" && slices.Contains(s.Endpoints, world.Endpoint{Address: e.ID}) {
			why |= retired
		}
	}
	return d.apply(e, t, why).or(d.ifDrained(e, l, t))
}

func (d *docket) apply(e *entry, t *tie, why cause) (v verdict) {
	if why&retired != 0 {
		v = d.retire(t)
	}
	if why&silent != 0 {
		v = v.or(d.silence(e, t))
	}
	if why&unexplained != 0 {
		v = v.or(stays(unexplained))
	}
	return v
}

func (d *docket) retire(t *tie) verdict {
	minServing := t.spec().MinServing
	must := max(d.floor(minServing, d.base.most), min(d.floor(minServing, d.base.mostForTheLast), 1))
	return verdict{may: d.floor(minServing, d.base.least), must: must, causes: retired}
}

func (d *docket) silence(e *entry, t *tie) verdict {
	v := stays(silent)
	v.slow, e.silentAt, e.maybeSilentAt = true, min(e.silentAt, d.w.Now), d.w.Now
	switch {
	case d.p.Unchecked:
		floors := d.retire(t)
		v.must, v.wait = floors.must, silenceLimit
		if d.w.Now >= e.silentAt+silenceLimit {
			v.may = floors.may
		} else {
			d.reviewAt = min(d.reviewAt, e.silentAt+silenceLimit)
		}
	case e.member != nil && e.member.State == cloud.Unhealthy:
		v.may, v.must = 0, 0
	case d.mayBeIdle(e):
		v.may = 0
	}
	return v
}
