package world

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Firewall is the security groups. All clusters share them, as the nodes in one VPC may.
type Firewall struct {
	Rules map[cloud.Rule]StoredRule
	// RevokedAt is when someone last revoked each rule by hand.
	RevokedAt map[cloud.Rule]Time
	past      []pastRules
}

// StoredRule is a rule that exists.
type StoredRule struct {
	ID     string
	Keeper cloud.Keeper
	// Tags has that of each cluster.
	Tags      [3]cloud.RuleTag
	takenOver bool
}

type pastRules struct {
	until Time
	rules map[cloud.Rule]StoredRule
}

// AddFirewall gives networking to the bindings that are made from now on. Call it before adding clusters.
func (w *World) AddFirewall() {
	w.Firewall = &Firewall{
		Rules: map[cloud.Rule]StoredRule{
			ruleFrom("sg-b", "sg-0"): {ID: "by hand", Keeper: cloud.KeptBySomeoneElse},
			ruleFrom("sg-a", "sg-1"): {ID: "marked", Keeper: cloud.KeptByOtherController},
		},
		RevokedAt: map[cloud.Rule]Time{},
	}
}

// SourceOf returns the security group of a pool's load balancer. Most share one, and so share rules.
func SourceOf(pool string) string {
	if pool == "b" {
		return "sg-b"
	}
	return "sg-a"
}

// SecurityGroupOf spreads the addresses and instances of all clusters over two groups.
func SecurityGroupOf(id string) string { return Pick([]string{"sg-0", "sg-1"}, int(id[len(id)-1])) }

func ruleFrom(source, group string) cloud.Rule {
	return cloud.Rule{
		Group: group, Permission: cloud.Permission{Protocol: "tcp", ToPort: cloud.MaxPort, Source: source},
	}
}

// RuleFor returns the rule that lets the pool's load balancer reach a target.
func (p *Pool) RuleFor(t Target) cloud.Rule { return ruleFrom(SourceOf(p.Name), SecurityGroupOf(t.ID)) }

// setRule stores a rule, or removes it if it has no ID.
func (w *World) setRule(key cloud.Rule, rule StoredRule) {
	s := w.Firewall
	s.past = slices.DeleteFunc(s.past, func(p pastRules) bool { return w.Now-p.until > MaxLag })
	s.past = append(s.past, pastRules{w.Now, maps.Clone(s.Rules)})
	s.Rules[key] = rule
	if rule.ID == "" {
		delete(s.Rules, key)
	}
}

// RevokeByHand removes one of the rules.
func (w *World) RevokeByHand(n int) {
	if keys := slices.SortedFunc(maps.Keys(w.Firewall.Rules), cloud.CompareRules); len(keys) > 0 {
		w.Logf("someone revokes %s", Pick(keys, n))
		w.Firewall.RevokedAt[Pick(keys, n)] = w.Now
		w.setRule(Pick(keys, n), StoredRule{})
	}
}

// EC2 is the Firewall as one cluster sees it. It implements cloud.Firewalls.
type EC2 struct{ *Cluster }

// Region is the same for all pools.
func (EC2) Region(cloud.PoolID) string { return "eu-west-1" }

func (f EC2) reach() error {
	switch {
	case f.suffers(Throttling):
		return f.fail(errThrottled)
	case f.Faults&DeniedAccess != 0:
		return f.fail(errDenied)
	}
	return nil
}

func (f EC2) fail(err error) error {
	f.EC2FailedAt = f.World.Now
	return err
}

// Locate finds the security group of each endpoint.
func (f EC2) Locate(
	_ context.Context, _ string, endpoints []cloud.NetworkEndpoint,
) (map[cloud.NetworkEndpoint]cloud.Location, error) {
	found := map[cloud.NetworkEndpoint]cloud.Location{}
	for _, e := range endpoints {
		found[e] = cloud.Location{Group: SecurityGroupOf(e.ID), Groups: []string{SecurityGroupOf(e.ID)}}
	}
	return found, f.reach()
}

// Rules lists the rules of some security groups.
func (f EC2) Rules(_ context.Context, _ string, groups []string) (list []cloud.ListedRule, _ error) {
	s := f.World.Firewall
	rules := s.Rules
	if f.suffers(LaggingReads) {
		then := f.World.Now - f.World.UpTo(MaxLag)
		if at := slices.IndexFunc(s.past, func(p pastRules) bool { return p.until > then }); at >= 0 {
			rules = s.past[at].rules
		}
	}
	for key, rule := range rules {
		listed := cloud.ListedRule{
			Rule: key, ID: rule.ID, Keeper: rule.Keeper, TakenOver: rule.takenOver, Tag: rule.Tags[f.Index],
		}
		rule.Tags[f.Index] = cloud.Untagged
		listed.NeededByOthers = slices.Contains(rule.Tags[:], cloud.Needed)
		listed.ReleasingByOthers = slices.Contains(rule.Tags[:], cloud.Releasing)
		if slices.Contains(groups, key.Group) {
			list = append(list, listed)
		}
	}
	return list, f.reach()
}

// Change, like a registration, may lose its reply, and is then carried out now, late or never.
func (f EC2) Change(_ context.Context, _ string, action cloud.RuleAction, rules []cloud.ListedRule) error {
	w := f.World
	if err := f.reach(); err != nil {
		return err
	}
	f.countWrite()
	if !f.suffers(LostReplies) {
		return f.carryOut(action, rules)
	}
	switch w.rand.IntN(3) {
	case 0:
		_ = f.carryOut(action, rules)
	case 1:
		w.After(w.UpTo(lateBy), func() { _ = f.carryOut(action, rules) })
	}
	return f.fail(errLost)
}

var errNotAsListed = problem.Errorf(problem.Again, problem.ReasonCloudError, "the rule is not as listed")

func (f EC2) carryOut(action cloud.RuleAction, rules []cloud.ListedRule) error {
	w, s := f.World, f.World.Firewall
	count := len(rules)
	for key := range s.Rules {
		if key.Group == rules[0].Group {
			count++
		}
	}
	for _, asked := range rules {
		stored, exists := s.Rules[asked.Rule]
		if action == cloud.Authorize && exists || action != cloud.Authorize && stored.ID != asked.ID {
			return errNotAsListed
		}
	}
	if action == cloud.Authorize && f.Faults&SmallQuota != 0 && count > ruleQuota {
		return f.fail(errFull)
	}
	for _, asked := range rules {
		w.Logf("%s: %s %s", f.Name, action, asked.Rule)
		rule := s.Rules[asked.Rule]
		w.Observer.RuleChanges(f.Cluster, action, asked.Rule)
		switch action {
		case cloud.Authorize:
			rule = StoredRule{ID: fmt.Sprint("sgr-", w.next()), Keeper: cloud.KeptByHawser}
			rule.Tags[f.Index] = cloud.Needed
		case cloud.TakeOver:
			rule.Keeper, rule.takenOver, rule.Tags[f.Index] = cloud.KeptByHawser, true, cloud.Needed
		case cloud.TagNeeded:
			rule.Tags[f.Index] = cloud.Needed
		case cloud.TagReleasing:
			rule.Tags[f.Index] = cloud.Releasing
		case cloud.Untag:
			rule.Tags[f.Index] = cloud.Untagged
		case cloud.HandBack:
			rule.Keeper, rule.Tags[f.Index] = cloud.KeptByOtherController, cloud.Untagged
		case cloud.Revoke:
			rule = StoredRule{}
		}
		w.setRule(asked.Rule, rule)
	}
	return nil
}
