package aws

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// ReasonRuleRefused is the reason of a rule that EC2 will not have.
const ReasonRuleRefused = "RuleRefused"

const (
	// clusterTagPrefix is followed by a cluster's ID and Hawser's namespace there. The value is a cloud.RuleTag.
	clusterTagPrefix = "hawser.dev/cluster/"
	takenOverTag     = "hawser.dev/taken-over"
	ourDescription   = "Managed by Hawser"
	// theirDescription is all that the AWS Load Balancer Controller knows its rules by.
	theirDescription = "elbv2.k8s.aws/targetGroupBinding=shared"
)

// Rules implements cloud.Firewalls.
func (f *firewalls) Rules(ctx context.Context, region string, groups []string) ([]cloud.ListedRule, error) {
	return f.findRules(ctx, region, "group-id", groups)
}

// Tagged implements cloud.FirewallInspector.
func (f *firewalls) Tagged(ctx context.Context, region string) (rules []cloud.ListedRule, _ error) {
	for _, key := range []string{f.tagKey, f.clusterKey} {
		found, err := f.findRules(ctx, region, "tag:"+key, []string{string(cloud.Needed), string(cloud.Releasing)})
		if err != nil {
			return nil, err
		}
		rules = append(rules, found...)
	}
	slices.SortFunc(rules, func(a, b cloud.ListedRule) int { return cloud.CompareRules(a.Rule, b.Rule) })
	return slices.Compact(rules), nil
}

func (f *firewalls) findRules(ctx context.Context, region, filter string, values []string) ([]cloud.ListedRule, error) {
	api, err := f.open(ctx, region)
	if err != nil {
		return nil, err
	}
	var rules []cloud.ListedRule
	read := func(ctx context.Context, filters []types.Filter, token *string) (*string, error) {
		in := &ec2.DescribeSecurityGroupRulesInput{Filters: filters, NextToken: token, MaxResults: new(pageSize)}
		out, err := api.rules(ctx, in)
		if err != nil {
			return nil, err
		}
		// The SDK reads an empty body as success. No rules are an empty list.
		if out.SecurityGroupRules == nil {
			return nil, errors.New("the reply has no list of rules")
		}
		for _, rule := range out.SecurityGroupRules {
			if !sdk.ToBool(rule.IsEgress) {
				rules = append(rules, f.listedRule(rule))
			}
		}
		return out.NextToken, nil
	}
	err = f.list(ctx, "DescribeSecurityGroupRules", filter, values, read)
	return rules, err
}

func (f *firewalls) listedRule(rule types.SecurityGroupRule) cloud.ListedRule {
	out := cloud.ListedRule{ID: sdk.ToString(rule.SecurityGroupRuleId)}
	out.Group, out.Protocol = sdk.ToString(rule.GroupId), sdk.ToString(rule.IpProtocol)
	out.FromPort, out.ToPort = sdk.ToInt32(rule.FromPort), sdk.ToInt32(rule.ToPort)
	out.Source = cmp.Or(sdk.ToString(rule.CidrIpv4), sdk.ToString(rule.CidrIpv6), sdk.ToString(rule.PrefixListId))
	if prefix, err := netip.ParsePrefix(out.Source); err == nil {
		out.Source = prefix.Masked().String()
	}
	if rule.ReferencedGroupInfo != nil {
		out.Source = sdk.ToString(rule.ReferencedGroupInfo.GroupId)
	}
	for _, tag := range rule.Tags {
		key, value := sdk.ToString(tag.Key), cloud.Needed
		if sdk.ToString(tag.Value) == string(cloud.Releasing) {
			value = cloud.Releasing
		}
		switch {
		case key == takenOverTag:
			out.TakenOver = true
			continue
		case !strings.HasPrefix(key, clusterTagPrefix):
			continue
		case key == f.clusterKey:
			out.Tag = cloud.ClusterWide
		case key == f.tagKey:
			out.Tag = cmp.Or(out.Tag, value)
		case value == cloud.Needed:
			out.NeededByOthers = true
		default:
			out.ReleasingByOthers = true
		}
		out.Keeper = cloud.KeptByHawser
	}
	switch description := sdk.ToString(rule.Description); {
	case strings.Contains(description, theirDescription):
		out.Keeper = cloud.KeptByOtherController
	case description == ourDescription:
		out.Keeper = cloud.KeptByHawser
	}
	return out
}

// Change implements cloud.Firewalls.
func (f *firewalls) Change(
	ctx context.Context, region string, action cloud.RuleAction, rules []cloud.ListedRule,
) error {
	// One limit for all steps: the wait for other clusters rests on it.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := f.open(ctx, region)
	if err != nil {
		return err
	}
	w := ruleWrite{firewalls: f, api: api, rules: rules}
	needed := types.Tag{Key: &f.tagKey, Value: new(string(cloud.Needed))}
	switch action {
	case cloud.Authorize:
		return w.authorize(ctx, needed)
	case cloud.TagNeeded:
		return w.tag(ctx, needed)
	case cloud.TagReleasing:
		return w.tag(ctx, types.Tag{Key: &f.tagKey, Value: new(string(cloud.Releasing))})
	case cloud.Untag:
		return w.untag(ctx, f.tagKey)
	case cloud.TakeOver:
		// In this order, and HandBack in the other, so that the rule is somebody's at every moment.
		if err := w.tag(ctx, needed, types.Tag{Key: new(takenOverTag), Value: new("true")}); err != nil {
			return err
		}
		return w.describeAs(ctx, ourDescription)
	case cloud.HandBack:
		if err := w.describeAs(ctx, theirDescription); err != nil {
			return err
		}
		return w.untag(ctx, f.tagKey)
	case cloud.Revoke:
		return w.revoke(ctx)
	}
	return problem.Errorf(problem.Invalid, problem.ReasonCloudError, "AWS cannot %s a rule", action)
}

// ruleWrite is a write to some rules of one group.
type ruleWrite struct {
	*firewalls
	api   firewallAPI
	rules []cloud.ListedRule
	// dryRun only asks whether IAM allows it.
	dryRun *bool
}

func (w ruleWrite) send(ctx context.Context, action string, call func() error) error {
	if w.writes.Wait(ctx) != nil {
		return problem.Errorf(problem.Throttled, problem.ReasonThrottled, "%s is waiting for its turn", action)
	}
	if err := cloud.Fenced(ctx); err != nil {
		return err
	}
	err := call()
	if err == nil || code(err) == "DryRunOperation" {
		return nil
	}
	return sortEC2Error(action, err)
}

func (w ruleWrite) ids() []string {
	ids := make([]string, len(w.rules))
	for i, rule := range w.rules {
		ids[i] = rule.ID
	}
	return ids
}

func (w ruleWrite) authorize(ctx context.Context, tag types.Tag) error {
	in := &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &w.rules[0].Group, DryRun: w.dryRun,
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeSecurityGroupRule, Tags: []types.Tag{tag}},
		},
	}
	for _, rule := range w.rules {
		p := types.IpPermission{IpProtocol: &rule.Protocol, FromPort: &rule.FromPort, ToPort: &rule.ToPort}
		switch prefix, err := netip.ParsePrefix(rule.Source); {
		case err != nil:
			p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &rule.Source, Description: new(ourDescription)}}
		case prefix.Addr().Is4():
			p.IpRanges = []types.IpRange{{CidrIp: &rule.Source, Description: new(ourDescription)}}
		default:
			p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &rule.Source, Description: new(ourDescription)}}
		}
		in.IpPermissions = append(in.IpPermissions, p)
	}
	return w.send(ctx, "AuthorizeSecurityGroupIngress", func() error {
		_, err := w.api.authorize(ctx, in)
		return err
	})
}

// revoke goes by IDs, so that a late call cannot hit a rule that has been made anew.
func (w ruleWrite) revoke(ctx context.Context) error {
	in := &ec2.RevokeSecurityGroupIngressInput{
		GroupId: &w.rules[0].Group, SecurityGroupRuleIds: w.ids(), DryRun: w.dryRun,
	}
	return w.send(ctx, "RevokeSecurityGroupIngress", func() error {
		_, err := w.api.revoke(ctx, in)
		return err
	})
}

func (w ruleWrite) tag(ctx context.Context, tags ...types.Tag) error {
	err := w.send(ctx, "CreateTags", func() error {
		_, err := w.api.tag(ctx, &ec2.CreateTagsInput{Resources: w.ids(), Tags: tags, DryRun: w.dryRun})
		return err
	})
	if err != nil {
		return err
	}
	return w.untag(ctx)
}

// untag removes these tags, and any that names only the cluster.
func (w ruleWrite) untag(ctx context.Context, keys ...string) error {
	if slices.ContainsFunc(w.rules, func(r cloud.ListedRule) bool { return r.Tag == cloud.ClusterWide }) {
		keys = append(keys, w.clusterKey)
	}
	if len(keys) == 0 {
		return nil // With no key, EC2 would remove every tag.
	}
	in := &ec2.DeleteTagsInput{Resources: w.ids(), DryRun: w.dryRun}
	for _, key := range keys {
		in.Tags = append(in.Tags, types.Tag{Key: &key})
	}
	return w.send(ctx, "DeleteTags", func() error {
		_, err := w.api.untag(ctx, in)
		return err
	})
}

func (w ruleWrite) describeAs(ctx context.Context, description string) error {
	in := &ec2.UpdateSecurityGroupRuleDescriptionsIngressInput{GroupId: &w.rules[0].Group, DryRun: w.dryRun}
	for _, rule := range w.rules {
		in.SecurityGroupRuleDescriptions = append(in.SecurityGroupRuleDescriptions,
			types.SecurityGroupRuleDescription{SecurityGroupRuleId: &rule.ID, Description: &description})
	}
	return w.send(ctx, "UpdateSecurityGroupRuleDescriptionsIngress", func() error {
		_, err := w.api.relabel(ctx, in)
		return err
	})
}

// Try implements cloud.FirewallInspector, with EC2's own dry runs.
func (f *firewalls) Try(ctx context.Context, region string, rule cloud.ListedRule) []error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := f.open(ctx, region)
	if err != nil {
		return []error{err}
	}
	w := ruleWrite{firewalls: f, api: api, rules: []cloud.ListedRule{rule}, dryRun: new(true)}
	needed := types.Tag{Key: &f.tagKey, Value: new(string(cloud.Needed))}
	outcomes := []error{w.authorize(ctx, needed)}
	if rule.ID != "" {
		outcomes = append(
			outcomes,
			w.tag(ctx, needed),
			w.untag(ctx, f.tagKey),
			w.describeAs(ctx, ourDescription),
			w.revoke(ctx),
		)
	}
	var denials []error
	for _, err := range outcomes {
		if err != nil && problem.Classify(err).Kind == problem.Denied {
			denials = append(denials, err)
		}
	}
	return denials
}
