package judge

import (
	"slices"
)

// Guarantee 8. Which targets a Drain keeps is Hawser's choice, so the duties are about their number.

func (d *docket) drainsZone(zone string) bool {
	return len(d.c.Drains) > 0 && (len(d.c.Drains[0].Spec.Zones) == 0 || d.c.Drains[0].Spec.Zones[0] == zone)
}

// drains reports whether the Drain matches a target that some binding means.
func (d *docket) drains(e *entry) bool {
	return len(d.c.Drains) > 0 && slices.ContainsFunc(e.offers, func(o *offer) bool { return d.drainsZone(o.zone) })
}

// ifDrained allows for a Drain's taking a target that would otherwise wait. It is none if no Drain matches.
func (d *docket) ifDrained(e *entry, l life, t *tie) verdict {
	if len(d.c.Drains) == 0 {
		return none
	}
	node, zone := l.node, ""
	if p := d.c.Pod(l.pod); p != nil {
		node = p.Node
	}
	if n := d.c.Node(node); n != nil {
		zone = n.Zone
	}
	if !d.drainsZone(zone) && !d.drains(e) {
		return none
	}
	return d.retire(t)
}

func (d *docket) somethingElseMayServe() bool {
	return slices.ContainsFunc(d.entries, func(e *entry) bool { return d.mayServe(e) && !(d.drains(e) && e.wanted()) })
}

func (d *docket) checkDrain(serving int) {
	var some *entry
	var matching, registered, blocked, floor int
	sure, anyElse, otherSide := len(d.c.Drains) > 0, false, false
	for _, e := range d.entries {
		if !sure {
			break
		}
		switch o := e.wantedBy(writes); {
		case !d.drains(e) || !e.seenWanted:
			anyElse = anyElse || e.member.Serves()
			otherSide = otherSide || e.member.Serves() && (e.wanted() || e.verdict == stays(foreign))
			// Hawser may count one that is only held among those that it keeps.
			sure = !e.member.Registered() || !e.known() || e.wanted()
		case o == nil || e.member.Registered() && !e.surelyOurs:
			sure = false
		default:
			some, matching = e, matching+1
			for _, o := range e.offers {
				floor, sure = max(floor, d.retire(o.tie).must), sure && !o.tie.doubtful && o.tie.writes
			}
			if e.member.Registered() {
				registered++
			} else if d.p.Occupant(e.Target) != nil {
				blocked++
			}
		}
	}
	keep := 0
	if sure {
		keep = share(d.c.Drains[0].Spec.Keep, matching, true)
	}
	if !anyElse {
		keep = matching
	}
	tooMany := registered > keep && otherSide && serving-1 >= floor
	within := afterARead
	if d.w.Firewall != nil {
		within = forGatesAndRules
	}
	if d.overdue(&d.drainDuty, sure && (registered+blocked < keep || tooMany), within) {
		d.violate("guarantee 8: a Drain keeps the wrong number", some,
			"%d of %d matching targets are in the pool, and %d should be; something else serves: %t",
			registered, matching, keep, anyElse)
	}
}
