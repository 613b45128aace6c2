package simulation

import (
	"cmp"
	"flag"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// sources has the security group of each target group's load balancer. Two share one, and so share rules.
var sources = map[string]string{"a": "sg-a", "unchecked": "sg-a", "solo": "sg-b"}

func ruleFrom(source, group string) cloud.Rule {
	return cloud.Rule{
		Group:      group,
		Permission: cloud.Permission{Protocol: "tcp", ToPort: cloud.MaxPort, Source: source},
	}
}

func ruleOf(p placed) cloud.Rule { return ruleFrom(sources[p.name], securityGroupOf(p.ID)) }

// addNetworking has a binding let its group's load balancer in.
func (w *world) addNetworking(spec *v1beta1.TargetBindingSpec) {
	if w.securityGroups == nil {
		return
	}
	name := spec.AWS.TargetGroupName
	if name == "" {
		name = strings.Split(spec.AWS.TargetGroupARN, "/")[1]
	}
	from := []v1beta1.NetworkingPeer{{SecurityGroup: &v1beta1.SecurityGroup{GroupID: sources[name]}}}
	spec.AWS.Networking = &v1beta1.Networking{Ingress: []v1beta1.NetworkingRule{{From: from}}}
}

// checkRulesExist holds each registration to its rule, unless someone took that away and Hawser may not know yet.
func (c *cluster) checkRulesExist(g *group, targets []cloud.Target) {
	s := c.w.securityGroups
	if s == nil {
		return
	}
	for _, t := range targets {
		p := placed{g, t}
		s.user[p] = c
		_, exists := s.rules[ruleOf(p)]
		lostAt, lost := s.lostAt[ruleOf(p)]
		unnoticed := lost && (c.faults != 0 || c.w.now.Sub(laterOf(lostAt, c.troubledAt)) < 90*time.Second)
		if !exists && !unnoticed {
			c.w.violate("rules: %s registered %s in %s without its rule", c.name, t, g.name)
		}
	}
}

func laterOf(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// checkRuleWrite expects a rule to be left alone if it is someone else's, and to stay while a target has traffic.
func (c *cluster) checkRuleWrite(action cloud.RuleAction, key cloud.Rule, rule storedRule) {
	if rule.id != "" && rule.keeper == cloud.KeptBySomeoneElse {
		c.w.violate("rules: %s did %q to %s, which is someone else's", c.name, action, key)
	}
	if action != cloud.Revoke {
		return
	}
	for _, g := range c.w.groups {
		for _, t := range cloud.SortedTargets(g.members) {
			p := placed{g, t}
			user := c.w.securityGroups.user[p]
			_, lost := c.w.securityGroups.lostAt[key]
			// A cluster that could not reach EC2 when the rule was made anew has no tag on it.
			unclaimed := user != nil && user != c && lost && rule.tags[user.index] == cloud.Untagged
			if !g.deleted && user != nil && !user.mayRemain[p] && !unclaimed && ruleOf(p) == key {
				c.w.violate("rules: %s revoked %s, while %s of %s is %s in %s",
					c.name, key, t, user.name, g.members[t].state, g.name)
			}
		}
	}
}

// checkRulesInPlace expects each wanted target to have its rule, under this cluster's tag if it is not someone else's.
func (w *world) checkRulesInPlace() {
	if w.securityGroups == nil {
		return
	}
	w.each(func(c *cluster) {
		for p := range c.now {
			rule := w.securityGroups.rules[ruleOf(p)]
			ours := rule.keeper == cloud.KeptByHawser && rule.tags[c.index] == cloud.Needed
			if p.holds(p.Target) && !ours && (rule.id == "" || rule.keeper != cloud.KeptBySomeoneElse) {
				w.violate("rules: %s of %s needs %s, which is %+v", p.Target, c.name, ruleOf(p), rule)
			}
		}
	})
}

// checkNoRuleLeft follows the deletion of every binding. Only one with Retain, one that was
// suspended, or one that had to leave its targets may leave its rules.
func (w *world) checkNoRuleLeft() {
	mayLeave := slices.ContainsFunc(w.clusters, func(c *cluster) bool {
		return c.leavesRules || slices.Contains(slices.Collect(maps.Values(c.mayRemain)), true)
	})
	for key, rule := range w.securityGroups.rules {
		if rule.keeper == cloud.KeptByHawser && !mayLeave {
			w.violate("rules: %s is left: %+v", key, rule)
		}
	}
}

// revokeByHand removes one of the rules that are not someone else's.
func (w *world) revokeByHand(n int) {
	s := w.securityGroups
	if keys := slices.SortedFunc(maps.Keys(s.rules), cloud.CompareRules); len(keys) > 0 {
		w.logf("%s is revoked by hand", pick(keys, n))
		s.lostAt[pick(keys, n)] = w.now
		w.setRule(pick(keys, n), storedRule{})
	}
}

// addSecurityGroups restarts each cluster with the feature on.
func (w *world) addSecurityGroups() {
	w.securityGroups = &securityGroups{
		rules: map[cloud.Rule]storedRule{
			ruleFrom("sg-b", "sg-0"): {id: "by hand", keeper: cloud.KeptBySomeoneElse},
			ruleFrom("sg-a", "sg-1"): {id: "marked", keeper: cloud.KeptByOtherController},
		},
		lostAt: map[cloud.Rule]time.Time{}, user: map[placed]*cluster{},
	}
	w.each((*cluster).elect)
}

func simulateRules(seed uint64, clusters int, history []step, trace func(string, ...any)) *world {
	w := newWorld(seed, clusters, trace)
	w.addSecurityGroups()
	w.open()
	for _, s := range history {
		switch {
		case s.Action == "edit by hand":
			w.revokeByHand(s.A)
		case s.Action == "relabel node":
			// Rules are shared most when bindings come and go, so that happens more often here.
			s.Action = cmp.Or(pick([]string{"unbind", "bind", ""}, s.B), s.Action)
			fallthrough
		default:
			w.play(s)
		}
	}
	w.converge()
	w.checkNoRuleLeft()
	return w
}

// TestRules plays histories in which every binding has networking. All other guarantees hold in them too.
func TestRules(t *testing.T) {
	// Rules have far fewer cases than targets do, so a third as many histories will do.
	checks := flag.Lookup("rapid.checks").Value
	all, _ := strconv.Atoi(checks.String())
	_ = checks.Set(strconv.Itoa(all/3 + 1))
	defer checks.Set(strconv.Itoa(all)) //nolint:errcheck // it is a number
	rapid.Check(t, func(t *rapid.T) {
		seed, clusters := rapid.Uint64().Draw(t, "seed"), rapid.IntRange(2, 3).Draw(t, "clusters")
		history := histories.Draw(t, "history")
		if simulateRules(seed, clusters, history, nil).violation != nil {
			t.Fatal(simulateRules(seed, clusters, history, t.Logf).violation)
		}
	})
}
