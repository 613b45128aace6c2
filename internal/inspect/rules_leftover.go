package inspect

import (
	"context"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// checkLeftoverRules lists the security group rules that have this install's tag, and that nothing needs.
func (inv *inventory) checkLeftoverRules(ctx context.Context) []Finding {
	regions, concerned, recorded := inv.whereRulesMayBe()
	served := inv.serves(access.SecurityGroups)
	if len(regions) == 0 && served {
		regions[""] = true
	}

	var tagged []cloud.ListedRule
	for _, region := range slices.Sorted(maps.Keys(regions)) {
		found, err := patientlyGet(ctx, func(ctx context.Context) ([]cloud.ListedRule, error) {
			return inv.firewalls().Tagged(ctx, region)
		})
		if err != nil && !served && len(recorded) == 0 {
			return nil // Nothing says that it ever made a rule, so it need not have the permission.
		} else if err != nil && region == "" && err.Kind == problem.Invalid {
			f := finding(
				Unknown,
				securityGroups,
				"no binding says in which region to look for rules that are left over",
			)
			return []Finding{f.withFix("set AWS_REGION")}
		} else if err != nil {
			return []Finding{
				finding(Unknown, securityGroups, "cannot look for rules that are left over: %s", err.Message),
			}
		}
		tagged = append(tagged, found...)
	}
	if len(tagged) == 0 && !served {
		return nil
	}
	// The ledgers say what a controller that keeps rules has found. It knows better than a dry run what EC2 refuses.
	records := slices.Collect(maps.Values(inv.ownRecords()))
	if !served {
		var err error
		if records, err = inv.recordsAfterADryRun(ctx, concerned); err != nil {
			return []Finding{finding(Unknown, securityGroups, "cannot tell which rules are needed: %v", err)}
		}
	}
	needed := neededRules(records)

	var found []Finding
	for _, rule := range tagged {
		f := finding(Warning, securityGroups, "nothing needs the rule %s (%s)", rule.Rule, rule.ID)
		switch {
		case needed[rule.Rule] || rule.NeededByOthers:
		case recorded[rule.Rule] && served:
			found = append(found, f.withFix("Hawser revokes it within about a minute; if not, its log says why"))
		case recorded[rule.Rule]:
			found = append(found, f.withFix("start Hawser with --security-groups, and it revokes the rule"))
		default:
			found = append(
				found,
				f.withFix("no ledger has it, so Hawser will not revoke it. If targets that an earlier "+
					"version retained rely on it, bind them again. If none does, run aws ec2 revoke-security-group-ingress --group-id %s "+
					"--security-group-rule-ids %s", rule.Group, rule.ID),
			)
		}
	}
	return orFine(found, securityGroups, "none of Hawser's rules is left over (%d in all)", len(tagged))
}

// whereRulesMayBe returns the regions of all pools, the bindings that have or want rules, and the ledgers' rules.
func (inv *inventory) whereRulesMayBe() (map[string]bool, map[engine.Key]bool, map[cloud.Rule]bool) {
	regions, concerned, recorded := map[string]bool{}, map[engine.Key]bool{}, map[cloud.Rule]bool{}
	if inv.Firewalls == nil {
		return regions, concerned, recorded
	}
	for key, b := range inv.bindings {
		ref, _, _ := inv.Clouds.RefOf(b)
		regions[inv.firewalls().Region(ref.PoolID)], concerned[key] = true, b.Spec.Networking() != nil
	}
	for _, contents := range inv.ledgers {
		regions[inv.firewalls().Region(contents.Pool)] = true
		for _, bound := range contents.Bindings {
			for _, use := range bound.Rules {
				concerned[bound.Key()], recorded[use.Rule] = true, recorded[use.Rule] || inv.store.Ours(contents)
			}
		}
	}
	delete(regions, "")
	return regions, concerned, recorded
}

// recordsAfterADryRun returns what the ledgers would hold, if Hawser kept rules.
func (inv *inventory) recordsAfterADryRun(ctx context.Context, concerned map[engine.Key]bool) ([]plan.Record, error) {
	drains, err := readDrains(ctx, inv.Client, inv.Watched...)
	if err != nil {
		return nil, err
	}
	r, err := inv.newDryRun(ctx, func(key engine.Key) bool { return concerned[key] }, drains)
	if err != nil {
		return nil, err
	}
	r.withRules, r.readings = true, inv.readings
	err = r.run(false)
	return slices.Collect(maps.Values(r.stored)), err
}

func (inv *inventory) ownRecords() map[cloud.PoolID]plan.Record {
	records := map[cloud.PoolID]plan.Record{}
	for _, contents := range inv.ledgers {
		if inv.store.Ours(contents) {
			records[contents.Pool] = contents.Record
		}
	}
	return records
}

func neededRules(records []plan.Record) map[cloud.Rule]bool {
	needed := map[cloud.Rule]bool{}
	for _, record := range records {
		for _, bound := range record.Bindings {
			for _, use := range bound.Rules {
				needed[use.Rule] = needed[use.Rule] || use.TargetPort != cloud.NoTarget
			}
		}
	}
	return needed
}
