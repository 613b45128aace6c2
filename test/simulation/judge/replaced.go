package judge

import (
	"hawser.dev/hawser/internal/cloud"
)

// This file is the row Replaced of the table of causes.

func (d *docket) replace(e *entry, t *tie) verdict { return d.replaceBy(e, t, t) }

// replaceBy goes by the floor of the binding that had the target, and by the targets that t has.
func (d *docket) replaceBy(e *entry, had, t *tie) verdict {
	if minServing := had.spec().MinServing; minServing != nil && minServing.String() == "0" && !t.stalled {
		return verdict{causes: replaced | switched}
	}
	spec, floors := t.spec(), d.retire(had)
	weightless := spec.Octavia != nil && spec.Octavia.Weight != nil && *spec.Octavia.Weight == 0
	var ready, coming int
	mayBeReady, mayBeHealthy, healthy := false, true, true
	for _, o := range t.offers {
		successor := d.entry(o.Target)
		switch {
		case o.why == unexplained:
			// It is ready, and only its address is missing.
			coming++
			healthy = healthy && successor != nil && successor.member.Serves()
			mayBeReady = mayBeReady || successor != nil && d.mayServe(successor)
		case o.why != wanted:
			coming++
		case successor == e:
		case weightless:
			ready++
			healthy = healthy &&
				(successor.member.Serves() || successor.member != nil && successor.member.State == cloud.Unused)
		default:
			ready++
			healthy = healthy && successor.member.Serves()
			// One that is drained or has no traffic for another reason may be passed over.
			mayBeHealthy = mayBeHealthy && (d.mayServe(successor) || d.drains(successor) ||
				successor.member != nil && successor.member.State == cloud.Unused)
		}
	}
	v := stays(replaced)
	v.slow = true
	if (ready > 0 || mayBeReady) && mayBeHealthy {
		v.may = floors.may
		if !t.starting {
			v.causes |= switched
		}
	}
	if ready > 0 && healthy {
		v.must = floors.must
	}
	if ready == 0 || !healthy || coming > 0 || t.starting {
		v.causes |= switching
	}
	return v
}
