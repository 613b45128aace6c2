package engine

import (
	"slices"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// A binding claims a target when it first wants it. So it has no claim on one that it means but has never seen
// ready, as when it is new and an EndpointSlice lags, or the nodes are cut off. Before another binding's claim
// removes such a target, this one gets a claim too, and its own rules then decide.

// mayTakeOver reports whether the attachment lacks a claim on some target in question, and could be given one.
func (a *attachment) mayTakeOver(questions []claimInQuestion) bool {
	unclaimed := func(q claimInQuestion) bool { return a.pool.owned.entries[q.Target].claimOf(a) == nil }
	return a.role == live && !a.refused && slices.ContainsFunc(questions, unclaimed)
}

// takeOver claims the targets in question that the binding means.
func (a *attachment) takeOver(questions []claimInQuestion, meant map[cloud.Target]resolve.Want) {
	p := a.pool
	claimOn := func(t cloud.Target) (claim, bool) {
		want, means := meant[t]
		return claim{attachment: a, revision: want.Revision}, means && (want.Own || a.mayAdoptAny())
	}
	for _, q := range questions {
		e := p.owned.entries[q.Target]
		if c, allowed := claimOn(q.Target); allowed && e != nil && !e.removed && e.claimOf(a) == nil {
			e.claims, a.stale = append(e.claims, c), true
			p.ledger.edit()
		}
	}
	// The targets that have left already are part of the peak. Were they to go with the other binding, the floor would fall.
	for t, d := range p.floor.departed {
		has := slices.ContainsFunc(d.claims, func(c claim) bool { return c.attachment == a })
		if c, allowed := claimOn(t); allowed && !has {
			d.claims = append(slices.Clone(d.claims), c)
			p.floor.departed[t] = d
			p.ledger.edit()
		}
	}
}
