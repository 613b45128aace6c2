package inspect

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/dryrun"
)

// RuleChange is what would be done to a security group rule.
type RuleChange struct {
	Action cloud.RuleAction `json:"action"`
	Rule   string           `json:"rule"`
}

// dryFirewalls notes the last write to each rule.
type dryFirewalls struct {
	cloud.Firewalls
	r *dryRun
}

// firewall returns what lets the engine plan rules, if it would keep them.
func (r *dryRun) firewall() firewall.Config {
	if !r.withRules {
		return firewall.Config{}
	}
	r.ruleWrites = map[cloud.Rule]cloud.RuleAction{}
	running, _ := r.rivalRuns(r.ctx)
	return firewall.Config{
		Cloud: tgb.Sparing{
			Firewalls: dryFirewalls{dryrun.WrapFirewalls(r.firewalls()), r},
			Reader:    r.Client,
			Log: slog.New(
				slog.DiscardHandler,
			),
			Served: func() bool { return r.serves(access.TargetGroupBindings) && !running },
		},
		OtherControllerRuns: func() bool { return running },
	}
}

func (f dryFirewalls) Change(
	ctx context.Context, region string, action cloud.RuleAction, rules []cloud.ListedRule,
) error {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	for _, rule := range rules {
		f.r.ruleWrites[rule.Rule] = action
	}
	return f.Firewalls.Change(ctx, region, action, rules)
}

func (r *dryRun) ruleChanges() (changes []RuleChange) {
	for _, rule := range slices.SortedFunc(maps.Keys(r.ruleWrites), cloud.CompareRules) {
		changes = append(changes, RuleChange{Action: r.ruleWrites[rule], Rule: rule.String()})
	}
	return changes
}
