package main

import (
	"slices"
	"testing"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// testRules makes each write that Hawser makes to rules, in the run's security group.
func (s suite) testRules(t *testing.T) {
	a, err := connect(t.Context(), s.Lag)
	must(t, err)
	firewalls := newBackend().Firewalls("test-aws", "hawser")
	newRule := func(t *testing.T, port int32) *rule {
		r := &rule{t: t, account: a, firewalls: firewalls}
		r.listed.Group = s.SecurityGroup
		r.listed.Permission = cloud.Permission{
			Protocol: "tcp", FromPort: port, ToPort: port, Source: publicAddress + "/32",
		}
		return r
	}

	t.Run("made, tagged and revoked", func(t *testing.T) {
		r := newRule(t, 8080)
		r.expect(cloud.Authorize, cloud.KeptByHawser, cloud.Needed)
		r.expect(cloud.TagReleasing, cloud.KeptByHawser, cloud.Releasing)
		must(t, r.change(cloud.Revoke))
		if r.read() {
			t.Error("the rule is still there")
		}
	})
	t.Run("handed back and taken over", func(t *testing.T) {
		r := newRule(t, 8081)
		r.expect(cloud.Authorize, cloud.KeptByHawser, cloud.Needed)
		r.expect(cloud.HandBack, cloud.KeptByOtherController, cloud.Untagged)
		r.expect(cloud.TakeOver, cloud.KeptByHawser, cloud.Needed)
	})
	// Two clusters that want the same rule rely on this.
	t.Run("a second maker is told to read again", func(t *testing.T) {
		r := newRule(t, 8082)
		r.expect(cloud.Authorize, cloud.KeptByHawser, cloud.Needed)
		if err := problem.Classify(r.change(cloud.Authorize)); err == nil || err.Kind != problem.Again {
			t.Errorf("it ended with %+v, want the kind Again", err)
		}
	})
}

// rule is one rule under test, as it was last listed.
type rule struct {
	*account
	t         *testing.T
	firewalls cloud.Firewalls
	listed    cloud.ListedRule
}

func (r *rule) change(action cloud.RuleAction) error {
	return r.firewalls.Change(r.t.Context(), r.region, action, []cloud.ListedRule{r.listed})
}

// read reports whether the rule exists.
func (r *rule) read() bool {
	r.t.Helper()
	must(r.t, r.settle(r.t.Context()))
	all, err := r.firewalls.Rules(r.t.Context(), r.region, []string{r.listed.Group})
	must(r.t, err)
	at := slices.IndexFunc(all, func(other cloud.ListedRule) bool { return other.Rule == r.listed.Rule })
	if at >= 0 {
		r.listed = all[at]
	}
	return at >= 0
}

// expect makes a change, and checks whose the rule is afterwards.
func (r *rule) expect(action cloud.RuleAction, keeper cloud.Keeper, tag cloud.RuleTag) {
	r.t.Helper()
	must(r.t, r.change(action))
	if !r.read() {
		r.t.Fatalf("after %q, the rule is not listed", action)
	}
	if r.listed.Keeper != keeper || r.listed.Tag != tag {
		r.t.Fatalf("after %q, the rule has keeper %v and tag %q, want %v and %q",
			action, r.listed.Keeper, r.listed.Tag, keeper, tag)
	}
}
