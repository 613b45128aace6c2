package aws

import (
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// maxDescribed is the most ARNs that DescribeTargetGroups takes.
const maxDescribed = 20

// Describe implements cloud.Backend.
func (c *Cloud) Describe(ctx context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	if len(refs) == 0 {
		return nil
	}
	if refs[0].ID == "" {
		arn, err := c.find(ctx, refs[0])
		return []cloud.Description{{ID: arn, Err: problem.Classify(err)}}
	}
	arns := make([]string, len(refs))
	for i, ref := range refs {
		arns[i] = ref.ID
	}
	found, err := c.describe(ctx, keyOf(refs[0]), arns, depth)
	if err != nil {
		found = slices.Repeat([]cloud.Description{{Err: problem.Classify(err)}}, len(arns))
	}
	for i, arn := range arns {
		found[i].ID = arn
	}
	return found
}

// find returns the ARN of the group that ref names by its name.
func (c *Cloud) find(ctx context.Context, ref cloud.Ref) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := c.open(ctx, sessionKey{ref.Access, ref.Region})
	if err != nil {
		return "", err
	}
	out, err := s.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{Names: []string{ref.Name}})
	if code(err) == codeNotFound || err == nil && len(out.TargetGroups) == 0 {
		return "", problem.Errorf(problem.Gone, problem.ReasonPoolNotFound,
			"there is no target group named %s in %s; create it, or correct targetGroupName, region or roleARN",
			ref.Name, s.key.region)
	}
	if err != nil {
		return "", sortError("DescribeTargetGroups", err)
	}
	return sdk.ToString(out.TargetGroups[0].TargetGroupArn), nil
}

func (c *Cloud) describe(
	ctx context.Context, key sessionKey, arns []string, depth cloud.Depth,
) ([]cloud.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := c.open(ctx, key)
	if err != nil {
		return nil, err
	}
	var out *elb.DescribeTargetGroupsOutput
	const without = "a group's type is taken from its targets, else assumed to be IPv4 addresses"
	allowed, err := s.optional("elasticloadbalancing:DescribeTargetGroups", without, func() (err error) {
		// Two bindings may reach one group, and AWS need not take its ARN twice.
		distinct := slices.Compact(slices.Sorted(slices.Values(arns)))
		out, err = s.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{TargetGroupArns: distinct})
		return err
	})
	if !allowed {
		assumed := cloud.Description{Info: cloud.Info{Family: cloud.IPv4, Assumed: true}}
		return slices.Repeat([]cloud.Description{assumed}, len(arns)), nil
	}
	if err != nil {
		return nil, sortError("DescribeTargetGroups", err)
	}

	found := make([]cloud.Description, len(arns))
	for i, arn := range arns {
		isIt := func(tg types.TargetGroup) bool { return sdk.ToString(tg.TargetGroupArn) == arn }
		at := slices.IndexFunc(out.TargetGroups, isIt)
		if at < 0 {
			return nil, problem.Errorf(problem.Retry, problem.ReasonCloudError,
				"DescribeTargetGroups returned neither %s nor an error", arn)
		}
		info, err := s.infoOf(ctx, out.TargetGroups[at], depth)
		found[i] = cloud.Description{Info: info, Err: problem.Classify(err)}
	}
	return found, nil
}

func (s *session) infoOf(ctx context.Context, tg types.TargetGroup, depth cloud.Depth) (cloud.Info, error) {
	info, err := infoOf(tg)
	if err != nil {
		return info, err
	}
	if !info.Instances {
		s.network(info.Network).refresh()
	}
	if depth == cloud.Brief {
		return info, nil
	}
	if depth == cloud.Zoning {
		info.Zoned, err = s.zoned(ctx, tg.TargetGroupArn)
		return info, err
	}
	vpc, _ := s.network(info.Network).get(ctx)
	info.Ranges = vpc.ranges
	if !info.Detached {
		info.CheckSources = s.checkSources(ctx, info, tg.LoadBalancerArns)
	}
	return info, nil
}

// zoned reports whether an ALB's group has cross-zone load balancing off. The ALB itself always has it on.
func (s *session) zoned(ctx context.Context, arn *string) (bool, error) {
	var out *elb.DescribeTargetGroupAttributesOutput
	const without = "a Drain takes cross-zone load balancing to be on, and may empty a zone"
	allowed, err := s.optional("elasticloadbalancing:DescribeTargetGroupAttributes", without, func() (err error) {
		out, err = s.elb.DescribeTargetGroupAttributes(
			ctx,
			&elb.DescribeTargetGroupAttributesInput{TargetGroupArn: arn},
		)
		return err
	})
	if !allowed {
		return false, nil
	}
	if err != nil {
		return false, sortError("DescribeTargetGroupAttributes", err)
	}
	return slices.ContainsFunc(out.Attributes, func(a types.TargetGroupAttribute) bool {
		return sdk.ToString(a.Key) == "load_balancing.cross_zone.enabled" && sdk.ToString(a.Value) == "false"
	}), nil
}
