package tgb

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// ownLedgers fails for one that cannot be read, since it may hold what has to go back.
func (h HandBack) ownLedgers(ctx context.Context) ([]ledger.Contents, error) {
	all, err := h.Ledgers.All(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the ledgers: %w", err)
	}
	all = slices.DeleteFunc(all, func(c ledger.Contents) bool { return !h.Ledgers.Ours(c) })
	for _, contents := range all {
		if contents.Err != nil {
			return nil, contents.Err
		}
	}
	return all, nil
}

func (r Return) is(record plan.Bound) bool {
	return r.From != nil && record.Namespace == r.From.Namespace && record.Name == r.From.Name
}

func isAmong(record plan.Bound, returns []Return) bool {
	return slices.ContainsFunc(returns, func(r Return) bool { return r.is(record) })
}

// targetsOf returns what the ledgers hold for a binding in its TargetGroupBinding's group.
func targetsOf(r Return, ledgers []ledger.Contents) (targets []cloud.Target) {
	for _, contents := range ledgers {
		if contents.Pool.ID != r.To.Spec.TargetGroupARN {
			continue
		}
		for entry := range contents.Ours {
			if r.From != nil && entry.UsedBy(plan.Key{Namespace: r.From.Namespace, Name: r.From.Name}) {
				targets = append(targets, entry.Target)
			}
		}
	}
	return targets
}

// returnRules gives the bindings' security group rules the other controller's mark.
func (h HandBack) returnRules(ctx context.Context, returns []Return) error {
	ledgers, err := h.ownLedgers(ctx)
	if err != nil {
		return err
	}
	firewalls := h.Firewalls(string(h.Ledgers.Cluster), h.Ledgers.Namespace)
	going, staying := map[string][]cloud.Rule{}, map[cloud.Rule]bool{}
	for _, contents := range ledgers {
		for _, record := range contents.Bindings {
			for _, rule := range record.Rules {
				if region := firewalls.Region(contents.Pool); isAmong(record, returns) {
					going[region] = append(going[region], rule.Rule)
				} else {
					staying[rule.Rule] = true
				}
			}
		}
	}
	for _, region := range slices.Sorted(maps.Keys(going)) {
		err := patiently(func() error { return h.returnRulesIn(ctx, firewalls, region, going[region], staying) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (h HandBack) returnRulesIn(
	ctx context.Context, firewalls cloud.Firewalls, region string, going []cloud.Rule, staying map[cloud.Rule]bool,
) error {
	var groups []string
	for _, rule := range going {
		groups = append(groups, rule.Group)
	}
	listed, err := firewalls.Rules(ctx, region, groups)
	if err != nil {
		return err
	}
	for _, rule := range listed {
		action := cloud.HandBack
		switch {
		case rule.Tag == cloud.Untagged || !slices.Contains(going, rule.Rule):
			continue
		case staying[rule.Rule]:
			// Marked as taken over, it goes back when its last binding does, and is not revoked.
			action = cloud.TakeOver
			h.Say("the rule %s stays Hawser's, since another of its bindings needs it", rule.Rule)
		case rule.NeededByOthers:
			// With our tag gone, that cluster would revoke it one day. With the mark, this one's controller might.
			h.Say("the rule %s keeps its tags, since another cluster's Hawser needs it", rule.Rule)
			continue
		}
		if err := firewalls.Change(ctx, region, action, []cloud.ListedRule{rule}); err != nil {
			return err
		}
	}
	return nil
}

// closeLedgers does for a stopped Hawser what it would do itself. If it were started again and found
// a binding gone that its ledger says to clean up after, it would remove the other controller's targets.
func (h HandBack) closeLedgers(ctx context.Context, returns []Return) error {
	ledgers, err := h.ownLedgers(ctx)
	if err != nil {
		return err
	}
	for _, contents := range ledgers {
		going := 0
		for i, record := range contents.Bindings {
			if isAmong(record, returns) {
				contents.Bindings[i].DeletionPolicy, contents.Bindings[i].Suspended = v1beta1.DeletionRetain, true
				going++
			}
		}
		switch going {
		case 0:
		case len(contents.Bindings):
			err = h.Ledgers.Delete(ctx, contents.Pool, contents.Version)
		default:
			_, err = h.Ledgers.Save(ctx, contents)
		}
		if err != nil {
			return fmt.Errorf("TargetLedger %s: %w", contents.Name, err)
		}
	}
	return nil
}
