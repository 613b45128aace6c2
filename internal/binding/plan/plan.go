// Package plan makes every decision to add a target to a pool, to keep it, or to remove it.
// It does no I/O and has no clock: facts and the time go in, and actions come out.
//
// A target stays until there is a reason to remove it. cause.go lists the reasons, claim.go says
// when each lets a target go, and floor.go and leave.go keep enough targets serving meanwhile.
package plan

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// Set is a set of targets.
type Set = map[cloud.Target]bool

// Input is all that is known of one pool.
type Input struct {
	Now time.Time

	// Wanted is the union over the bindings that may register targets, and Kept over those that may not.
	Wanted, Kept Set
	// Lagging are wanted by an EndpointSlice that is behind its pods. Nothing may answer there.
	Lagging Set
	// Ours is what the ledger holds.
	Ours Set
	// Renew are ours, and have to be registered whatever Present says.
	Renew Set
	// Returned were deregistered, and a late registration has put them back.
	Returned Set
	// Theirs are in another cluster's ledger.
	Theirs Set
	// Unwanted has, for targets of ours, the claims of the bindings that no longer want them.
	Unwanted map[cloud.Target][]Claim
	// Departed were removed while they lived. They count towards the peak until they end.
	Departed map[cloud.Target]Fact
	// Misplaced are wanted and ours, but registered in a zone that their binding no longer asks for.
	Misplaced map[cloud.Target]MinServing
	// Unsure means that some binding may want targets that are not known yet.
	Unsure bool

	// Present is nil until the pool has been read. ReadBegan and ReadEnded frame the last read.
	Present              map[cloud.Target]cloud.Member
	ReadBegan, ReadEnded time.Time
	History              History
	// Deregistering have a deregistration that was sent, and may still take effect.
	Deregistering Set
	// InheritedAt is when this leader took the pool over from another, if it did.
	InheritedAt time.Time
	// Stagger is a few seconds that differ between clusters.
	Stagger time.Duration
	// Synced is true after the pool's first sync. From then on Present may be
	// stale, and cannot show that a newly wanted target needs no call.
	Synced bool

	// Exclusive is true if every binding asks for it.
	Exclusive bool
	// Condemned are the foreign targets that, by an uncached read, no binding wants.
	Condemned Set
}

// Reason says why a target changes.
type Reason string

// The reasons.
const (
	New      Reason = "newly wanted"
	Missing  Reason = "removed by someone else"
	Unwanted Reason = "no longer wanted"
	Moved    Reason = "to be registered again in another zone"
	Foreign  Reason = "foreign, and ownership is Exclusive"
)

// Change is one target to register or deregister.
type Change struct {
	cloud.Target
	Reason Reason
}

// Plan is what to do, each list in order.
type Plan struct {
	// Adopt are wanted and present, and not ours yet.
	Adopt                []cloud.Target
	Register, Deregister []Change
	// Decisions has one entry for each claim in Input.Unwanted, in the same order.
	Decisions map[cloud.Target][]Decision
	// MovesWait means that the misplaced targets wait for a fresh read of the pool.
	MovesWait bool
	// Suspects are the foreign targets that Exclusive removes once they are Condemned.
	Suspects []cloud.Target
	// Foreign counts the registered targets that are neither ours nor about to be.
	Foreign int
}

// Make works out the plan.
func Make(in Input) Plan {
	p := Plan{Decisions: in.decide()}
	p.addWanted(in)
	for t, decisions := range p.Decisions {
		if !in.Wanted[t] && !in.Kept[t] && removed(decisions) {
			p.Deregister = append(p.Deregister, Change{t, Unwanted})
		}
	}
	for t := range in.Returned {
		p.Deregister = append(p.Deregister, Change{t, Unwanted})
	}
	p.move(in)
	p.evictForeign(in)

	byTarget := func(a, b Change) int { return cloud.CompareTargets(a.Target, b.Target) }
	slices.SortFunc(p.Adopt, cloud.CompareTargets)
	slices.SortFunc(p.Suspects, cloud.CompareTargets)
	slices.SortFunc(p.Register, byTarget)
	slices.SortFunc(p.Deregister, byTarget)
	return p
}

// removed reports whether some claim asks for the target's removal, and none keeps it.
func removed(decisions []Decision) bool {
	keeps := func(d Decision) bool { return d.Action < Remove }
	removes := func(d Decision) bool { return d.Action == Remove }
	return !slices.ContainsFunc(decisions, keeps) && slices.ContainsFunc(decisions, removes)
}

func (p *Plan) addWanted(in Input) {
	for t := range in.Wanted {
		member, listed := in.Present[t]
		present := listed && member.State != cloud.Draining
		switch {
		case in.Renew[t]:
			p.Register = append(p.Register, Change{t, New})
		case in.Ours[t]:
			if !present && in.Present != nil {
				p.Register = append(p.Register, Change{t, Missing})
			}
		case present && in.Theirs[t]:
			// A restored cluster starts with the other's endpoints. Adopting them would remove them later.
			p.Foreign++
		default:
			if present {
				p.Adopt = append(p.Adopt, t)
			}
			if !present || in.Synced {
				p.Register = append(p.Register, Change{t, New})
			}
		}
	}
}

// foreign reports whether t, which is present, is registered and neither ours nor about to be.
func (in Input) foreign(t cloud.Target) bool {
	return in.Present[t].State != cloud.Draining && !in.Ours[t] && !in.Wanted[t]
}

// evicting reports whether Exclusive removes foreign targets now. Until one of ours serves, they may be all that does.
func (in Input) evicting() bool {
	if !in.Exclusive {
		return false
	}
	for t := range in.Wanted {
		if in.Ours[t] && !in.Renew[t] && in.serves(t) {
			return true
		}
	}
	return false
}

// evictForeign counts the foreign targets, and removes them if ownership is Exclusive.
func (p *Plan) evictForeign(in Input) {
	evicting := in.evicting()
	for t := range in.Present {
		if !in.foreign(t) {
			continue
		}
		p.Foreign++
		switch {
		case !evicting || in.Theirs[t]:
		case in.Condemned[t] && !in.Unsure:
			p.Deregister = append(p.Deregister, Change{t, Foreign})
		default:
			p.Suspects = append(p.Suspects, t)
		}
	}
}
