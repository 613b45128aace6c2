package judge

import (
	"slices"
)

// ifRefused amends the verdict on a target of a binding that the policy refuses. It is withdrawn once a target of an
// allowed binding serves, and not before.
func (d *docket) ifRefused(e *entry, v verdict) verdict {
	some, all := false, true
	for _, t := range d.ties {
		offers := slices.ContainsFunc(e.offers, func(o *offer) bool { return o.tie == t })
		if e.claimedBy(t) || offers {
			some = some || e.claimedBy(t) && !t.gone && t.mayHave(d.refused)
			all = all && t.binding != nil && t.mustHave(d.refused) && !t.mayHave(suspends) && !d.outOfReach(t) &&
				d.c.RoleWorks(t.allowedRole)
		}
	}
	if !some || e.wantedBy(writes) != nil {
		return v
	}

	mayServe, serves := false, false
	for _, other := range d.entries {
		mayServe = mayServe || other != e && other.seenWritable && d.mayServe(other)
		serves = serves ||
			other.wantedBy(writes) != nil && other.surelyOurs && other.member.Serves() && !d.drains(other)
	}
	if !mayServe {
		return v
	}
	v.may, v.causes = 0, v.causes|withdrawn
	if all && serves {
		v.must, v.wait, v.slow = 0, withdrawAfter, true
	}
	return v
}
