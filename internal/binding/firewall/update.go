package firewall

import (
	"cmp"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// update is one Update of a claim.
type update struct {
	*Claim
	Input
	chooser Chooser
	// wanted and located are the rules and the endpoints of the wanted targets.
	wanted  map[cloud.Rule]Need
	located map[cloud.NetworkEndpoint]bool
	// unknown means that some look-up or first read is under way.
	unknown bool
	// unlisted means that the last question about a target needed a group that has not been read.
	unlisted bool
	limitErr *problem.Error
	next     Status
}

// Update works out the binding's rules anew.
func (c *Claim) Update(in Input) {
	r, groups := c.region, slices.Sorted(maps.Keys(c.seenListings))
	c.seen, c.seenWhere = map[cloud.Rule]ruleState{}, map[cloud.NetworkEndpoint]locationState{}
	c.seenListings, c.crowdedBy = map[string]listingState{}, 0
	c.admitted, c.supplied = make(map[cloud.Target]bool, len(in.Wanted)), make(map[cloud.Target]bool, len(in.Wanted))

	u := &update{Claim: c, Input: in, wanted: map[cloud.Rule]Need{}, located: map[cloud.NetworkEndpoint]bool{}}
	u.chooser = Chooser{Openings: in.Openings, Pool: in.Pool, Listed: u.listing}
	u.chooser.Spec, u.next.Err = Parse(in.Networking)
	u.handOutInherited()
	u.serveLeft()
	u.serveWanted()
	needs := u.collectNeeds()
	u.summarize(needs)

	// A hand-back has just given the rules away, and only a read shows that.
	r.readNow = r.readNow || in.LetGo && !c.letGo
	r.dirty = r.dirty || in.LetGo != c.letGo || !maps.Equal(needs, c.needs) ||
		!maps.Equal(u.located, c.endpoints) || !slices.Equal(groups, slices.Sorted(maps.Keys(c.seenListings)))
	c.recorded = u.record(needs)
	c.needs, c.endpoints, c.status, c.letGo = needs, u.located, u.next, in.LetGo
}

// handOutInherited gives each of the ledger's rules to every target that it could be for.
func (u *update) handOutInherited() {
	if !u.inherited || u.Others == nil || u.Loading || u.LetGo && u.Left == nil {
		return
	}
	var rules []cloud.Rule
	for _, use := range u.recorded {
		rules = append(rules, use.Rule)
	}
	for t := range u.Others {
		u.uses[t] = union(u.uses[t], rules)
	}
	u.inherited = false
}

// serveLeft gives the rules of a binding that has let go of its targets to the members that may need them: those at
// the same port and in the same group. Whoever fills the pool from now on relies on them too.
func (u *update) serveLeft() {
	for t, endpoint := range u.Left {
		where, _ := u.locate(endpoint)
		var rules []cloud.Rule
		for _, use := range u.recorded {
			if (use.TargetPort == 0 || use.TargetPort == t.Port) && where.MayBeIn(use.Group) {
				rules = append(rules, use.Rule)
			}
		}
		u.uses[t] = union(rules, nil)
	}
}

func union(a, b []cloud.Rule) []cloud.Rule {
	all := slices.Concat(a, b)
	slices.SortFunc(all, cloud.CompareRules)
	return slices.Compact(all)
}

func (u *update) state(key cloud.Rule) ruleState {
	state, seen := u.seen[key]
	if !seen {
		state = u.region.stateOf(key)
		u.seen[key] = state
	}
	return state
}

// listing returns the rules of a group, and has them read if need be.
func (u *update) listing(group string) []cloud.ListedRule {
	state := u.region.listingOf(group)
	u.seenListings[group] = state
	if state.listing == nil {
		u.unlisted = true
		return nil
	}
	return state.rules
}

// locate returns a Location without groups until they are known. The error is why they cannot be.
func (u *update) locate(endpoint cloud.NetworkEndpoint) (cloud.Location, *problem.Error) {
	state := u.region.locationOf(endpoint)
	u.located[endpoint], u.seenWhere[endpoint] = true, state
	return *cmp.Or(state.where, &cloud.Location{}), state.err.error()
}

// collectNeeds drops the targets that have left and the rules that they may not keep, and then the rules of which
// nothing is left.
func (u *update) collectNeeds() map[cloud.Rule]Need {
	needs := make(map[cloud.Rule]Need, len(u.needs))
	if u.inherited {
		// A pool that the policy refuses is not read, so what that forbids cannot wait for the pool to show its targets.
		for _, use := range u.recorded {
			keeps := func(port int32) bool { return !u.givesUp(use.Rule, port) }
			if keeps(use.TargetPort) || slices.ContainsFunc(u.Ports, keeps) {
				needs[use.Rule] = Kept
			}
		}
	}
	for t, rules := range u.uses {
		_, wanted := u.Wanted[t]
		_, left := u.Left[t]
		if !wanted && !left && !u.InPool(t) {
			delete(u.uses, t)
			continue
		}
		u.uses[t] = slices.DeleteFunc(rules, func(rule cloud.Rule) bool { return u.givesUp(rule, t.Port) })
		for _, rule := range u.uses[t] {
			needs[rule] = Kept
			u.next.Draining = u.next.Draining || !wanted && u.wanted[rule] == Unneeded
		}
	}
	maps.Copy(needs, u.wanted)

	for key, before := range u.needs {
		_, used := needs[key]
		switch {
		case u.forgets(key):
			delete(needs, key)
		case used:
		case !u.MayWrite && !u.forbidden(key):
			needs[key] = Kept
		case before != Unneeded || !u.state(key).done && !u.keptByAnother(key):
			needs[key] = Unneeded
			u.state(key)
		}
	}
	return needs
}

// givesUp reports whether a target loses a rule although it is in the pool.
func (u *update) givesUp(rule cloud.Rule, port int32) bool {
	if u.wanted[rule] != Unneeded {
		return false
	}
	u.unlisted = false
	return u.forgets(rule) || (u.MayWrite || u.Policed) && !u.chooser.mayKeep(rule, port) && !u.unlisted
}

// forbidden reports whether the policy lets none of the pool's targets keep a rule.
func (u *update) forbidden(rule cloud.Rule) bool {
	keeps := func(port int32) bool { return !u.givesUp(rule, port) }
	return u.Policed && !keeps(cloud.NoTarget) && !slices.ContainsFunc(u.Ports, keeps)
}

// forgets reports whether a rule of a binding that has let go is no longer Hawser's: it was revoked or handed back.
func (u *update) forgets(rule cloud.Rule) bool {
	return u.LetGo && u.wanted[rule] == Unneeded && u.needs[rule] == Kept && u.state(rule).done
}

// record returns what the ledger should hold.
func (u *update) record(needs map[cloud.Rule]Need) []cloud.RuleUse {
	uses, listed := map[cloud.RuleUse]bool{}, map[cloud.Rule]bool{}
	add := func(use cloud.RuleUse) {
		if needs[use.Rule] != Unneeded {
			uses[use], listed[use.Rule] = true, true
		}
	}
	for t, rules := range u.uses {
		for _, rule := range rules {
			add(cloud.RuleUse{Rule: rule, TargetPort: t.Port})
		}
	}
	if u.inherited {
		for _, use := range u.recorded {
			add(use)
		}
	}
	for rule := range needs {
		if !listed[rule] {
			uses[cloud.RuleUse{Rule: rule, TargetPort: cloud.NoTarget}] = true
		}
	}
	return slices.SortedFunc(maps.Keys(uses), func(a, b cloud.RuleUse) int {
		return cmp.Or(cloud.CompareRules(a.Rule, b.Rule), cmp.Compare(a.TargetPort, b.TargetPort))
	})
}

// keptByAnother reports whether another binding needs a rule and has it in its ledger. That one will revoke it.
func (c *Claim) keptByAnother(key cloud.Rule) bool {
	return slices.ContainsFunc(c.region.claims,
		func(other *Claim) bool { return other != c && other.needs[key] != Unneeded && other.stored[key] })
}
