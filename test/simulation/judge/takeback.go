package judge

import "hawser.dev/hawser/test/simulation/world"

// This file is "Adopting, and taking a binding back" of docs/how-it-works/why-a-target-leaves.md.

// takeBack is the verdict of a binding that is deleted, or names another pool.
func (d *docket) takeBack(e *entry, l life, k claim) verdict {
	t, v := k.tie, none
	serviceGone := d.c.Service(k.service) == nil
	for _, spec := range t.specs {
		switch {
		case !t.mayBeGone:
		case retains(spec):
			v = v.or(stays(retained))
		case serviceGone:
			v = v.or(d.withdraw(e))
		default:
			if e.mayBeAdopted && !t.removesAll || spec.Suspend {
				v = v.or(stays(leftBehind))
			}
			if (e.mayBeRegistered || !e.mayBeAdopted || t.removesAll) && !spec.Suspend {
				v = v.or(d.withdraw(e))
			}
		}
	}
	if !t.gone {
		v = v.or(stays(unexplained))
	}
	if (serviceGone || d.c.Service(t.lastService) == nil) && !t.mustHave(retains) {
		v = v.or(d.withdraw(e))
	}
	if t.mayBeGone && !t.mustHave(retains) {
		v = v.or(d.ifSucceeded(e, l, k))
	}
	// Until it is dealt with, the binding may still act on what Kubernetes says of the pod or the node.
	if t.closedAt == world.Never || v.causes&withdrawn != 0 {
		v.may = min(v.may, v.or(d.ifUnfit(e, l, t)).may)
		if d.relabelled(l, k) {
			v.may = min(v.may, d.retire(t).may)
		}
	}
	return v
}

// ifSucceeded is the verdict where a newer binding of the same Service takes the place of one that is taken back.
// That counts as an edit. It is none if there is no such binding.
func (d *docket) ifSucceeded(e *entry, l life, k claim) (v verdict) {
	for _, next := range d.ties {
		if !next.writes || next.revision.service != k.tie.lastService && next.revision.service != k.service ||
			next.binding.CreationTimestamp.Unix() < k.tie.created {
			continue
		}
		v = v.or(d.replaceBy(e, k.tie, next)).or(d.ifUnfit(e, l, k.tie)).or(doubt(next))
	}
	return v
}
