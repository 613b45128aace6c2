package plan

import (
	"slices"
	"sync"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

const (
	// ReadLag is how long a cloud's reads may take to show a deregistration.
	ReadLag = 10 * time.Second
	// readLife is how long after its arrival a read is good enough to remove a living target by.
	readLife = time.Second
	// decisionLife is how long such a removal may wait for its call before the pool is read again.
	decisionLife = 5 * time.Second
)

// candidate is a target with the verdict on each claim that no longer wants it.
type candidate struct {
	cloud.Target
	claims   []Claim
	verdicts []verdict
	// wanted means that another claim still wants it.
	wanted bool
}

// decide settles each unwanted claim. First each claim is judged alone. Then the floor has its
// say on the targets that would leave, and last, a removal waits for the reads that it rests on.
func (in Input) decide() map[cloud.Target][]Decision {
	if len(in.Unwanted) == 0 {
		return nil
	}
	candidates := in.judgeClaims()
	in.applyFloor(candidates)
	in.spareSleepers(candidates)
	decisions := make(map[cloud.Target][]Decision, len(candidates))
	for _, c := range candidates {
		c.holdTogether()
		for i := range c.verdicts {
			c.verdicts[i].Action = in.awaitReads(c, i)
		}
		c.holdTogether()
		for i, v := range c.verdicts {
			v.Drain = c.claims[i].Drain
			if v.Action == Remove && v.restsOnHealth {
				v.LookAgain = in.ReadEnded.Add(decisionLife)
			}
			decisions[c.Target] = append(decisions[c.Target], v.Decision)
		}
	}
	return decisions
}

// holdTogether lets a claim that the floor protects end only together with the target's other claims.
// Were it to end first, a withdrawal of the others would later remove the target whatever is left.
func (c candidate) holdTogether() {
	least := slices.MinFunc(c.verdicts, func(a, b verdict) int { return int(a.Action - b.Action) }).Action
	for i, v := range c.verdicts {
		switch {
		case c.wanted || !v.needsRoom || v.Action != Remove || least == Remove:
		case least == Keep:
			c.verdicts[i] = keep(v.Fact, ForAnotherBinding, time.Time{})
		default:
			c.verdicts[i].Action = least
		}
	}
}

func (in Input) judgeClaims() []candidate {
	candidates := make([]candidate, 0, len(in.Unwanted))
	for t, claims := range in.Unwanted {
		c := candidate{Target: t, claims: claims, wanted: in.Wanted[t] || in.Kept[t]}
		for _, claim := range claims {
			v := claim.judge(in.Present[t].State, in.Now)
			if c.wanted && claim.Binding.State == Gone && v.Action == Keep {
				v = leave(v.Fact) // Another binding has taken the target over.
			}
			c.verdicts = append(c.verdicts, v)
		}
		candidates = append(candidates, c)
	}
	// Every leader picks the same targets to keep.
	slices.SortFunc(candidates, func(a, b candidate) int { return cloud.CompareTargets(a.Target, b.Target) })
	return candidates
}

// leaves reports whether the target would be deregistered.
func (c candidate) leaves() bool {
	return !c.wanted && !c.any(func(v verdict) bool { return v.Action == Keep }) &&
		c.any(func(v verdict) bool { return v.Action == Remove })
}

func (c candidate) any(is func(verdict) bool) bool { return slices.ContainsFunc(c.verdicts, is) }

func (c candidate) needsRoom() bool { return c.any(func(v verdict) bool { return v.needsRoom }) }

func (c candidate) ended() bool {
	return !c.wanted && slices.ContainsFunc(c.claims, func(claim Claim) bool { return claim.Fact.Cause() == Ended })
}

// lost returns the targets that count for nothing, neither now nor in the past: the ended
// ones, those that may only seem to serve, and those that leave whatever the floor says.
func (in Input) lost(candidates []candidate) Set {
	lost := Set{}
	for t, fact := range in.Departed {
		lost[t] = fact.Cause().LowersPeak()
	}
	if in.evicting() {
		for t := range in.Present {
			lost[t] = lost[t] || in.foreign(t) && in.serves(t) && !in.Theirs[t]
		}
	}
	for _, c := range candidates {
		withdrawn := !c.wanted && !c.any(func(v verdict) bool { return v.Cause() != Withdrawn || v.Hold != ForGrace })
		lost[c.Target] = c.ended() || withdrawn || c.leaves() && !c.needsRoom()
	}
	for t := range in.Lagging {
		lost[t] = lost[t] || in.serves(t)
	}
	return lost
}

// applyFloor keeps the living targets that the pool cannot spare.
func (in Input) applyFloor(candidates []candidate) {
	measure := sync.OnceValues(func() (whole, own *room) {
		lost := in.lost(candidates)
		whole = in.measure(func(t cloud.Target) bool { return !lost[t] })
		own = in.measure(func(t cloud.Target) bool {
			_, departed := in.Departed[t]
			return !lost[t] && (in.Ours[t] || departed)
		})
		return whole, own
	})
	for _, c := range candidates {
		if !c.leaves() || !c.needsRoom() || !in.serves(c.Target) {
			continue
		}
		whole, own := measure()
		for i, claim := range c.claims {
			floor := claim.Binding.MinServing
			if !c.verdicts[i].needsRoom || floor.Off() {
				continue
			}
			fact, settled := c.verdicts[i].Fact, in.settledAt(claim, own)
			switch {
			case !whole.spares(floor):
				c.verdicts[i] = keep(fact, ForFloor, time.Time{})
				c.verdicts[i].Floor = floor.Of(whole.peak)
			case in.Now.Before(settled):
				c.verdicts[i] = keep(fact, ForOthers, settled)
			case in.ReadBegan.Before(settled):
				c.verdicts[i].Action = ReadPool
			}
		}
		if c.leaves() {
			whole.serving--
			own.serving--
		}
	}
}

// settledAt returns from when a read of the pool can be believed about who else serves.
//
// The last leader's deregistrations may not show yet. And when a shared database fails, every
// cluster in the pool sees the others' targets as healthy, and each would remove all of its
// own. So a cluster goes under the floor of its own targets only after the others have had
// time to act, and that wait differs between clusters.
func (in Input) settledAt(claim Claim, own *room) time.Time {
	settled := in.InheritedAt.Add(ReadLag)
	afterOthers := claim.Since.Add(ReadLag + in.Stagger)
	if !own.spares(claim.Binding.MinServing) && afterOthers.After(settled) {
		return afterOthers
	}
	return settled
}

// spareSleepers keeps ended pods that are still in their preStop sleep, while the pool
// would fall under its floor without them. Each stands in for one successor that is not healthy yet.
func (in Input) spareSleepers(candidates []candidate) {
	sleepers := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return !c.leaves() || !c.ended() || !in.Now.Before(c.claims[0].lastCall())
	})
	if len(sleepers) == 0 {
		return
	}
	warming := 0
	for t := range in.Wanted {
		// Before the first read, the ledger has to do.
		known := in.Present != nil || !in.Ours[t] || in.Renew[t]
		if state := in.Present[t].State; known && !state.Serving() && state != cloud.Unused {
			warming++
		}
	}
	if warming == 0 {
		return
	}
	lost := in.lost(candidates)
	for _, c := range sleepers {
		lost[c.Target] = false
	}
	left := in.measure(func(t cloud.Target) bool { return !lost[t] })
	for _, c := range candidates {
		if c.leaves() && !lost[c.Target] && in.serves(c.Target) {
			left.serving--
		}
	}
	// The ones with the most sleep left are worth the most.
	slices.SortStableFunc(sleepers, func(a, b candidate) int {
		return b.claims[0].lastCall().Compare(a.claims[0].lastCall())
	})
	for _, c := range sleepers {
		claim := c.claims[0]
		// It may have turned healthy since the last read, and be all that serves.
		state := in.Present[c.Target].State
		mayServe := (state == cloud.Initial || state == cloud.Unhealthy) && in.ReadBegan.Before(claim.Since)
		switch {
		case claim.Binding.MinServing.Off():
		case in.Present == nil || mayServe:
			c.verdicts[0].Action, c.verdicts[0].LookAgain = ReadPool, claim.lastCall()
		case warming > 0 && in.serves(c.Target) && left.serving < claim.Binding.MinServing.Of(left.peak):
			c.verdicts[0] = keep(claim.Fact, ForSleep, claim.lastCall())
			left.serving++
			warming--
		}
	}
}

// awaitReads holds a removal back until the facts that it rests on are fresh.
func (in Input) awaitReads(c candidate, i int) Action {
	v, claim := c.verdicts[i], c.claims[i]
	if v.Action != Remove || c.wanted && claim.Binding.State == Gone {
		return v.Action
	}
	floorless := v.Cause() == Retired && claim.Binding.MinServing.Off()
	fresh := in.Present != nil && !in.ReadBegan.Before(claim.Since) && in.Now.Sub(in.ReadEnded) <= readLife
	switch {
	case v.restsOnHealth && !floorless && !fresh && !c.wanted:
		return ReadPool
	case !claim.certain() || in.Unsure && claim.Fact != EndpointTerminating:
		return ReadCluster
	}
	return Remove
}
