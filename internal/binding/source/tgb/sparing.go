package tgb

import (
	"context"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/cloud"
)

// Sparing is a Firewalls that revokes no rule which a TargetGroupBinding of the other controller asks for.
//
// That controller makes no rule where it finds an identical one, and leaves no mark on it. So such a rule is handed to
// it, and it revokes the rule when it has no more use for it.
type Sparing struct {
	cloud.Firewalls
	// Reader is uncached.
	Reader client.Reader
	// Served reports whether Hawser serves the TargetGroupBindings that people write.
	Served func() bool
	Log    *slog.Logger
}

// Change implements cloud.Firewalls.
func (s Sparing) Change(ctx context.Context, region string, action cloud.RuleAction, rules []cloud.ListedRule) error {
	if action != cloud.Revoke {
		return s.Firewalls.Change(ctx, region, action, rules)
	}
	// The look counts against the time for which a revocation is safe from other clusters.
	ctx, cancel := context.WithTimeout(ctx, firewall.CallLimit)
	defer cancel()
	asked, err := s.asked(ctx)
	if err != nil {
		return fmt.Errorf("looking for TargetGroupBindings that rely on the rule: %w", err)
	}

	byAction := map[cloud.RuleAction][]cloud.ListedRule{}
	for _, rule := range rules {
		action := cloud.Revoke
		if asked.MayAskFor(rule.Permission) {
			action = cloud.HandBack
			s.Log.Info("a rule is not revoked, since a TargetGroupBinding asks for it", "rule", rule.String())
		}
		byAction[action] = append(byAction[action], rule)
	}
	for action, batch := range byAction {
		if err := s.Firewalls.Change(ctx, region, action, batch); err != nil {
			return err
		}
	}
	return nil
}

// asked returns the networking of all TargetGroupBindings that are not Hawser's to serve.
func (s Sparing) asked(ctx context.Context) (all firewall.Spec, _ error) {
	var list TargetGroupBindingList
	err := s.Reader.List(ctx, &list)
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, t := range list.Items {
		if t.DeletionTimestamp == nil && (t.Generated() || !s.Served()) {
			spec, _ := firewall.Parse(t.networking()) // What cannot be read opens nothing.
			all = append(all, spec...)
		}
	}
	return all, err
}
