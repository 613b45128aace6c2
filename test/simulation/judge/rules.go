package judge

import (
	"maps"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/simulation/world"
)

// Security group rules: there before the target, kept while it has traffic, and gone afterwards.

type ruleTag struct {
	cloud.Rule
	cluster int
}

func (d *docket) checkRuleExists(e *entry) {
	if d.w.Firewall == nil {
		return
	}
	key := d.p.RuleFor(e.Target)
	if _, exists := d.w.Firewall.Rules[key]; !exists && !d.mayNotHaveNoticed(key) && !d.mayGiveUpOnRules() {
		d.violate("rules: registered without its rule", e, "%s does not exist", key)
	}
}

func (d *docket) hasTagged(e *entry) bool {
	return d.w.Firewall != nil && d.w.Firewall.Rules[d.p.RuleFor(e.Target)].Tags[d.c.Index] == cloud.Needed
}

// RuleChanges implements world.Observer.
func (j *Judge) RuleChanges(c *world.Cluster, action cloud.RuleAction, key cloud.Rule) {
	rule := j.w.Firewall.Rules[key]
	if rule.ID != "" && rule.Keeper == cloud.KeptBySomeoneElse {
		j.w.Violate("rules: changed someone else's", "%s did %q to %s", c.Name, action, key)
	}
	if action == cloud.Revoke || action == cloud.Untag || action == cloud.HandBack {
		defer delete(j.abandoned, ruleTag{key, c.Index})
	}
	if action != cloud.Revoke {
		return
	}
	for _, d := range j.dockets {
		if d.c != c && d.mayLackItsTag(key) {
			continue
		}
		for _, e := range d.entries {
			ours := e.surelyOurs || e.member != nil && e.member.By == d.c && e.sent
			retained := e.retained && e.member.Registered() && !j.abandoned[ruleTag{key, d.c.Index}]
			if (ours && !e.mayBeAbandoned || retained) && d.p.RuleFor(e.Target) == key {
				d.violate("rules: revoked one that is in use", e, "%s revoked %s, and the target is %s",
					c.Name, key, e.member.State)
			}
		}
	}
}

// checkRuleInPlace expects a wanted target to have its rule, under this cluster's tag if it is not someone else's.
func (d *docket) checkRuleInPlace(e *entry) {
	if d.w.Firewall == nil {
		return
	}
	missing := false
	if e.member.Registered() && e.wantedBy(writes) != nil && !d.drains(e) {
		rule := d.w.Firewall.Rules[d.p.RuleFor(e.Target)]
		ours := rule.Keeper == cloud.KeptByHawser && rule.Tags[d.c.Index] == cloud.Needed
		missing = !ours && (rule.ID == "" || rule.Keeper != cloud.KeptBySomeoneElse)
	}
	if d.overdue(&e.ruleDuty, missing, forGatesAndRules) {
		d.violate("rules: one is missing", e, "it needs %s", d.p.RuleFor(e.Target))
	}
}

// abandonRules lets the cluster leave those rules of the pool's load balancer that it has tagged now.
func (d *docket) abandonRules() {
	if d.w.Firewall == nil {
		return
	}
	for key, rule := range d.w.Firewall.Rules {
		if key.Source == world.SourceOf(d.p.Name) && rule.Tags[d.c.Index] != cloud.Untagged {
			d.abandoned[ruleTag{key, d.c.Index}] = true
		}
	}
}

// LeakedRule returns a rule that should be gone, once every binding, Service and target is.
func (j *Judge) LeakedRule() (_ cloud.Rule, found bool) {
	if j.w.Firewall == nil {
		return cloud.Rule{}, false
	}
	for _, key := range slices.SortedFunc(maps.Keys(j.w.Firewall.Rules), cloud.CompareRules) {
		rule, excused := j.w.Firewall.Rules[key], false
		for cluster, tag := range rule.Tags {
			abandoned := tag != cloud.Untagged && j.abandoned[ruleTag{key, cluster}]
			if tag != cloud.Untagged && !abandoned {
				return key, true
			}
			excused = excused || abandoned
		}
		if rule.Keeper == cloud.KeptByHawser && !excused {
			return key, true
		}
	}
	return cloud.Rule{}, false
}
