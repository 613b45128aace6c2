package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// Nothing stays that must leave, and nothing is missing that is wanted.

// duty is something that Hawser has had to do since a time.
type duty struct {
	open   bool
	since  world.Time
	within time.Duration
}

// overdue opens or closes a duty, and reports whether its time is up. That runs only while the cluster is calm.
func (d *docket) overdue(u *duty, holds bool, within time.Duration) bool {
	switch {
	case !holds:
		*u = duty{}
		return false
	case !u.open:
		*u = duty{true, d.w.Now, within}
	}
	due := max(u.since, d.calmSince()) + u.within
	d.reviewAt = min(d.reviewAt, due+1)
	return d.w.Now > due
}

func (d *docket) checkDuties() {
	// An unwanted target that can go at any moment is nothing to count on.
	serving := d.count(func(e *entry) bool { return e.member.Serves() && e.verdict.causes&(ended|withdrawn) == 0 })
	for _, e := range d.entries {
		d.checkLeaves(e, serving)
		d.checkJoins(e)
		d.checkGateOpens(e)
		d.checkRuleInPlace(e)
	}
	d.checkDrain(serving)
	d.checkMove(serving)
	d.checkShares()
}

func (d *docket) checkLeaves(e *entry, serving int) {
	v := e.verdict
	holds := v.must < never && (e.surelyOurs || !e.known() && e.member.Registered()) &&
		(v.must == 0 || !e.member.Serves() || serving-1 >= v.must) && !d.staysForItsSuccessor(e)
	if e.leaveDuty.open && d.graceStartsAgain(e) {
		e.leaveDuty.since = d.w.Now
	}
	if holds && e.leaveDuty.open {
		e.leaveDuty.within = max(e.leaveDuty.within, d.timeToLeave(e, e.leaveDuty.since))
	}
	if d.overdue(&e.leaveDuty, holds, d.timeToLeave(e, d.w.Now)) {
		d.violate(
			"kept what must leave: "+v.causes.String(),
			e,
			"it has had to since %v; %d serve, and the floor is %d",
			e.leaveDuty.since,
			serving,
			v.must,
		)
	}
}

func (d *docket) checkJoins(e *entry) {
	holds := e.wantedBy(writes) != nil && !d.drains(e) && d.p.Occupant(e.Target) == nil
	if d.overdue(&e.joinDuty, holds, d.timeToJoin(e)) {
		d.violate("guarantee 3: a wanted target is missing", e, "it has been since %v", e.joinDuty.since)
	}
}

// mayBeMisplaced reports whether some binding may want the target in another zone than it has, or is listed with.
func (d *docket) mayBeMisplaced(e *entry) bool {
	return d.p.Outside && e.member != nil && slices.ContainsFunc(d.ties, func(t *tie) bool {
		return e.claimedBy(t) && t.mayHave(func(s *world.Spec) bool {
			return s.AWS != nil &&
				(world.Misplaced(e.member.Zone, s.AWS.Zone) || d.callsFail() && s.AWS.Zone != v1beta1.ZoneAuto)
		})
	})
}

// checkMove expects misplaced targets to be moved, while all is well and the floor, rounded up, leaves room.
func (d *docket) checkMove(serving int) {
	if !d.p.Outside {
		return
	}
	var first *entry
	allWell := len(d.c.Drains) == 0
	for _, e := range d.entries {
		allWell = allWell && (e.member.Serves() || !e.seenWanted) && (e.wanted() || !e.surelyOurs)
		agreed := e.surelyOurs && len(e.offers) > 0 && !slices.ContainsFunc(e.offers, func(o *offer) bool {
			return o.tie != e.placedFor || !o.tie.writes || o.tie.doubtful || o.zone == "" ||
				serving-1 < share(o.tie.binding.Spec.MinServing, d.base.most, true) ||
				!world.Misplaced(e.member.Zone, o.tie.binding.Spec.AWS.Zone)
		})
		if agreed {
			first = e
		}
	}
	if d.overdue(&d.moveDuty, allWell && first != nil, afterARead) {
		d.violate("a target stays in the wrong zone", first, "it has since %v", d.moveDuty.since)
	}
}

// GateOpens implements world.Observer. It holds a gate to guarantee 6, unless there is nothing to wait for.
func (j *Judge) GateOpens(c *world.Cluster, p *world.Pod) {
	b := c.Binding(p.Gate)
	for _, d := range j.dockets {
		if d.c != c || b == nil || d.p.Unchecked || d.p.HasPassed(p.Name) {
			continue
		}
		for _, e := range d.entries {
			o := e.wantedBy(func(t *tie) bool { return t.binding == b && t.writes && t.mustHave(needsHealth) })
			if o == nil || o.pod != p.Name || d.mayOpenEarly(e, o) {
				continue
			}
			d.violate("guarantee 6: a gate opened early", e, "pod %s has passed no health check", p.Name)
		}
	}
}

func needsHealth(s *world.Spec) bool {
	return s.Mode == v1beta1.ModePod && (s.Octavia == nil || s.Octavia.Weight == nil || *s.Octavia.Weight > 0)
}

// checkGateOpens expects the gate of a pod that passes the health check to open.
func (d *docket) checkGateOpens(e *entry) {
	holds := e.member.Serves() && slices.ContainsFunc(e.offers, func(o *offer) bool {
		if o.why != wanted || o.node != "" || o.tie.doubtful || !o.tie.writes {
			return false
		}
		p := d.c.Pod(o.pod)
		return p != nil && p.Gate == o.tie.name && !p.GateOpen && !p.Broken
	})
	if d.overdue(&e.gateDuty, holds, forGatesAndRules) {
		d.violate("a gate stays shut", e, "its pod has been healthy since %v", e.gateDuty.since)
	}
}
