package inspect

import (
	"context"
	"maps"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

const securityGroups = "security groups"

// ruleSurvey is a binding's security group rules, as the cloud shows them to the caller.
type ruleSurvey struct {
	region string
	wanted []cloud.Rule
	// listed has all rules of the groups that the wanted ones belong in.
	listed []cloud.ListedRule
	// trouble says why some rules are not known.
	trouble []Finding
}

// firewalls are shared by all bindings, so that their calls share one rate limit.
func (inv *inventory) firewalls() cloud.FirewallInspector {
	inv.openFirewalls.Do(func() { inv.ownFirewalls = inv.Firewalls(string(inv.store.Cluster), inv.store.Namespace) })
	return inv.ownFirewalls
}

// surveyRules returns an empty survey for a binding without networking.
func (inv *inventory) surveyRules(ctx context.Context, b *v1beta1.TargetBinding) (s ruleSurvey) {
	fail := func(level Level, format string, args ...any) ruleSurvey {
		s.trouble = append(s.trouble, finding(level, securityGroups, nameOf(b)+": "+format, args...))
		return s
	}
	spec, invalid := firewall.Parse(b.Spec.Networking())
	switch {
	case b.Spec.Networking() == nil:
		return s
	case !inv.serves(access.SecurityGroups):
		return fail(
			Warning,
			"its networking has no effect; start Hawser with --security-groups, or make the rules yourself",
		)
	case invalid != nil:
		return fail(Failure, "%s", invalid.Message)
	}
	ref, trouble := inv.locate(ctx, b)
	if trouble != nil || inv.read(ctx, ref).err != nil {
		return s // What is wrong with the pool is said elsewhere.
	}
	info := inv.read(ctx, ref).info
	query := resolve.Query{Binding: b, Info: info, Traits: inv.Clouds.TraitsOf(b), SecurityGroups: true, ReadPods: true}
	_, result, err := inv.resolve(ctx, ref, query)
	if err != nil {
		return fail(Unknown, "its targets cannot be read: %v", err)
	}
	targets := map[cloud.Target]firewall.Target{}
	var endpoints []cloud.NetworkEndpoint
	for t, want := range result.Wanted {
		if target := engine.RuleTarget(t, want, info, inv.Policy); !target.Outside {
			targets[t], endpoints = target, append(endpoints, target.Endpoint)
		}
	}
	s.region = inv.firewalls().Region(ref.PoolID)
	locations, trouble := patientlyGet(
		ctx,
		func(ctx context.Context) (map[cloud.NetworkEndpoint]cloud.Location, error) {
			return inv.firewalls().Locate(ctx, s.region, endpoints)
		},
	)
	if trouble != nil {
		return fail(levelOfDenial(b), "the credentials here cannot find its targets' groups: %s", trouble.Message)
	}
	var groups []string
	for _, where := range locations {
		groups = append(groups, where.Groups...)
	}
	s.listed, trouble = patientlyGet(ctx, func(ctx context.Context) ([]cloud.ListedRule, error) {
		return inv.firewalls().Rules(ctx, s.region, groups)
	})
	if trouble != nil {
		return fail(levelOfDenial(b), "the credentials here cannot read its rules: %s", trouble.Message)
	}

	chooser := firewall.Chooser{
		Spec: spec, Pool: info, Openings: inv.Policy.Openings(engine.PolicyRequest(b, ref, inv.Clouds, true)),
		Listed: func(string) []cloud.ListedRule { return s.listed },
	}
	wanted, said := map[cloud.Rule]bool{}, map[string]bool{}
	for _, t := range cloud.SortedTargets(targets) {
		choice := firewall.Choice{Err: targets[t].Refused}
		if choice.Err == nil {
			choice = chooser.Choose(targets[t], locations[targets[t].Endpoint])
		}
		if choice.Err != nil && !said[choice.Err.Reason] {
			said[choice.Err.Reason] = true
			fail(Failure, "%s: %s", t, choice.Err.Message)
		}
		for _, rule := range choice.Rules {
			wanted[rule] = true
		}
	}
	s.wanted = slices.SortedFunc(maps.Keys(wanted), cloud.CompareRules)
	return s
}

// levelOfDenial does not blame Hawser for the caller's credentials while its own work.
func levelOfDenial(b *v1beta1.TargetBinding) Level {
	if counts := b.Status.Rules; counts != nil && counts.Wanted > 0 && counts.Present == counts.Wanted {
		return Unknown
	}
	return Failure
}

// find returns a rule as it is listed. One that is missing has no ID.
func (s ruleSurvey) find(rule cloud.Rule) cloud.ListedRule {
	if at := slices.IndexFunc(s.listed, func(l cloud.ListedRule) bool { return l.Rule == rule }); at >= 0 {
		return s.listed[at]
	}
	return cloud.ListedRule{Rule: rule}
}

var keeperNames = map[cloud.Keeper]string{
	cloud.KeptByHawser:          "Hawser's",
	cloud.KeptByOtherController: "still the AWS Load Balancer Controller's",
	cloud.KeptBySomeoneElse:     "someone else's, which Hawser leaves alone",
}

// explainRules says of each rule that a binding's targets need whether it is there, and whose it is.
func (inv *inventory) explainRules(ctx context.Context, b *v1beta1.TargetBinding) []Finding {
	s := inv.surveyRules(ctx, b)
	found := s.trouble
	for _, rule := range s.wanted {
		listed := s.find(rule)
		if listed.ID == "" {
			found = append(found, finding(Failure, securityGroups,
				"the rule %s is missing; unless another lets the load balancer in, that port gets no traffic", rule))
			continue
		}
		found = append(found, finding(OK, securityGroups, "the rule %s is %s", rule, keeperNames[listed.Keeper]))
	}
	return found
}

// checkRules tries the caller's credentials on the groups of every binding that has networking.
func (inv *inventory) checkRules(ctx context.Context, probeWrites bool) []Finding {
	bindings := inv.sorted(func(b *v1beta1.TargetBinding) bool { return b.Spec.Networking() != nil })
	if len(bindings) == 0 {
		return nil
	}
	var found []Finding
	tried := map[string]bool{}
	for _, b := range bindings {
		s := inv.surveyRules(ctx, b)
		found = append(found, s.trouble...)
		for _, rule := range s.wanted {
			if probeWrites && !tried[rule.Group] {
				for _, err := range inv.firewalls().Try(ctx, s.region, s.find(rule)) {
					found = append(found, finding(Failure, securityGroups, "in %s: %v", rule.Group, err))
				}
			}
			tried[rule.Group] = true
		}
	}
	writes := "writes were not tried (--probe-writes)"
	if probeWrites {
		writes = "none refuses writes"
	}
	return orFine(found, securityGroups, "the credentials here read every target's group (%d in all); %s",
		len(tried), writes)
}
