package firewall

import (
	"cmp"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// The policy's maxRules is for all the bindings of a namespace together. Whichever has a rule keeps it.

// neighbourRules returns the rules that the namespace's other claims have.
func (c *Claim) neighbourRules() map[cloud.Rule]bool {
	rules := map[cloud.Rule]bool{}
	for _, other := range c.region.claims {
		if other == c || other.namespace != c.namespace {
			continue
		}
		for rule, need := range other.needs {
			if need != Unneeded {
				rules[rule] = true
			}
		}
	}
	return rules
}

// overLimit returns those of the asked rules for which the namespace has no room. One that carries requests already
// stays whatever the limit.
func (u *update) overLimit(asked map[cloud.Rule]Need) map[cloud.Rule]bool {
	most, limited := u.Openings.MaxRules()
	if !limited {
		return nil
	}

	taken := u.neighbourRules()
	neighbours := len(taken)
	for t, rules := range u.uses {
		_, wanted := u.Wanted[t]
		for _, rule := range rules {
			if asked[rule] == Essential || asked[rule] == Unneeded && (!wanted || rule.Opens(t.Port)) {
				taken[rule] = true
			}
		}
	}
	counts := map[string]int{}
	for rule := range taken {
		counts[rule.Group]++
	}

	// Rules for requests go first, and of the others those that it has.
	inOrder := sortedRules(asked)
	slices.SortStableFunc(inOrder, func(a, b cloud.Rule) int {
		return cmp.Or(cmp.Compare(asked[b], asked[a]), cmp.Compare(min(u.needs[b], Kept), min(u.needs[a], Kept)))
	})
	over := map[cloud.Rule]bool{}
	for _, rule := range inOrder {
		switch {
		case taken[rule]:
		case counts[rule.Group] < most:
			counts[rule.Group]++
		default:
			over[rule], u.crowdedBy = true, neighbours
			u.limitErr = cmp.Or(u.limitErr, problem.Errorf(
				problem.Invalid,
				ReasonTooManyRules,
				"there is no room for the rule %s: the policy's maxRules lets namespace %s have %d in one security group; "+
					"have Services share a port, or ask an administrator for more",
				rule,
				u.namespace,
				most,
			))
		}
	}
	return over
}
