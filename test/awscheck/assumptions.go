package main

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/internal/cloud"
)

// assumptions are what the simulator does by default where AWS's documentation is silent.
var assumptions = []struct {
	claim string
	try   func(group, context.Context) finding
}{
	{"A batch with one refused target registers none.", group.tryMixedBatch},
	{"One call can register or deregister Hawser's largest batch.", group.tryLargestBatch},
	{"Registering a target again with another zone succeeds, and keeps the first zone.", group.tryAnotherZone},
	{"An address outside the VPC can be deregistered without its zone.", group.tryDeregisterWithoutZone},
	{"A group with no load balancer does not drain.", group.tryDraining},
	{"An ARN of another region gives ValidationError.", group.tryAnotherRegion},
	{"An ARN of another account gives ValidationError.", group.tryAnotherAccount},
	{"Registering an address needs no right to describe instances, internet gateways or VPCs.", group.tryWithoutReads},
}

const needsDraining = "Only a group with a load balancer drains."

// outOfReach are the assumptions that target groups alone cannot settle.
var outOfReach = []struct{ claim, why string }{
	{"A draining target that is registered again passes through initial.", needsDraining},
	{"A second deregistration does not restart the drain timer.", needsDraining},
	{"A draining target does not count toward the quota.", needsDraining},
	{"An outside address may name a zone that the load balancer has not enabled.", "It needs a load balancer."},
	{"Targets in a Local Zone mix with those in the region.", "It needs a load balancer and a Local Zone."},
	{"An IPv6 target must be in the VPC or a peered one.", "It needs IPv6 behind a transit gateway or a VPN."},
	{"An NLB opens no connection to a target 180 s after its deregistration.", "It needs an NLB and traffic."},
	{"An ALB sends no request to a target 30 s after its deregistration.", "It needs an ALB and traffic."},
	{`EC2's Describe actions need Resource: "*".`, "It needs changes to IAM policies."},
	{"A role session's name can have 64 characters at most.", "It needs a role to assume."},
}

func (g group) tryMixedBatch(ctx context.Context) finding {
	err := g.register(
		ctx,
		target(g.network.Inside[0], ""),
		target(publicAddress, "all"),
		target(g.network.Inside[1], ""),
	)
	if err == nil {
		return found(notTried, "The public address %s was accepted, so there was no refusal.", publicAddress)
	}
	if !refused(err) {
		return failed(err)
	}
	return g.expectRegistered(ctx, 0)
}

func (g group) tryLargestBatch(ctx context.Context) finding {
	// One address on many ports, since a small subnet has too few addresses.
	batch := make([]types.TargetDescription, newBackend().Traits(cloud.Ref{}).MaxBatch)
	for i := range batch {
		batch[i] = types.TargetDescription{Id: &g.network.Inside[0], Port: new(int32(8000 + i))}
	}
	if f := accepted(g.register(ctx, batch...)); f.verdict != holds {
		return f
	}
	if f := g.expectRegistered(ctx, len(batch)); f.verdict != holds {
		return f
	}
	if f := accepted(g.deregister(ctx, batch...)); f.verdict != holds {
		return f
	}
	return g.expectRegistered(ctx, 0)
}

func (g group) tryAnotherZone(ctx context.Context) finding {
	zones := g.network.Zones
	if g.network.Outside == "" || len(zones) < 2 {
		return found(notTried, "It needs subnets in two zones, and a private address that is in no subnet.")
	}
	if f := g.start(ctx, target(g.network.Outside, zones[0])); f.verdict != holds {
		return f
	}
	if f := accepted(g.register(ctx, target(g.network.Outside, zones[1]))); f.verdict != holds {
		return f
	}
	registered, _, err := g.settled(ctx)
	if err != nil {
		return failed(err)
	}
	var got []string
	for _, t := range registered {
		got = append(got, aws.ToString(t.AvailabilityZone))
	}
	if len(got) != 1 || got[0] != zones[0] {
		return found(doesNotHold, "After %s and then %s, the target is listed in %q.", zones[0], zones[1], got)
	}
	return finding{verdict: holds}
}

func (g group) tryDeregisterWithoutZone(ctx context.Context) finding {
	if g.network.Outside == "" {
		return found(notTried, "It needs a private address that is in no subnet.")
	}
	if f := g.start(ctx, target(g.network.Outside, "all")); f.verdict != holds {
		return f
	}
	if f := accepted(g.deregister(ctx, target(g.network.Outside, ""))); f.verdict != holds {
		return f
	}
	return g.expectRegistered(ctx, 0)
}

func (g group) tryDraining(ctx context.Context) finding {
	leaving := target(g.network.Inside[0], "")
	if f := g.start(ctx, leaving); f.verdict != holds {
		return f
	}
	if err := g.deregister(ctx, leaving); err != nil {
		return failed(err)
	}
	registered, draining, err := g.settled(ctx)
	switch {
	case err != nil:
		return failed(err)
	case len(registered) > 0:
		return found(unknown, "The target is still registered after %s.", g.lag)
	case len(draining) > 0:
		return found(doesNotHold, "The target is draining.")
	}
	return finding{verdict: holds}
}

func (g group) tryAnotherRegion(ctx context.Context) finding {
	return g.tryChangedARN(ctx, func(a *arn.ARN) {
		// In most partitions, the region with the other number exists.
		if stem, isFirst := strings.CutSuffix(a.Region, "-1"); isFirst {
			a.Region = stem + "-2"
		} else {
			a.Region = a.Region[:len(a.Region)-1] + "1"
		}
	})
}

func (g group) tryAnotherAccount(ctx context.Context) finding {
	// AWS's documentation has this account in its examples.
	return g.tryChangedARN(ctx, func(a *arn.ARN) { a.AccountID = "111122223333" })
}

// tryChangedARN reads a variant of the group's own ARN. With the run's ID in it, that names nobody else's group.
func (g group) tryChangedARN(ctx context.Context, change func(*arn.ARN)) finding {
	parsed, err := arn.Parse(g.arn)
	if err != nil {
		return failed(err)
	}
	change(&parsed)
	_, err = g.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: new(parsed.String())})
	switch {
	case code(err) == "ValidationError":
		return finding{verdict: holds}
	case err == nil:
		return found(doesNotHold, "The read succeeds.")
	case code(err) == "TargetGroupNotFound" || code(err) == "AccessDenied":
		return found(doesNotHold, "It gives %s.", code(err))
	}
	return failed(err)
}

// tryWithoutReads can tell only if the caller lacks those rights, which dry runs show.
func (g group) tryWithoutReads(ctx context.Context) finding {
	_, instances := g.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{DryRun: new(true)})
	_, gateways := g.ec2.DescribeInternetGateways(ctx, &ec2.DescribeInternetGatewaysInput{DryRun: new(true)})
	_, vpcs := g.ec2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{DryRun: new(true)})
	for _, err := range []error{instances, gateways, vpcs} {
		if err == nil || code(err) == "DryRunOperation" {
			return found(
				notTried,
				"Your credentials have such a right. Use a role with only examples/iam/test-aws.json.",
			)
		}
		if code(err) != "UnauthorizedOperation" {
			return failed(err)
		}
	}
	switch err := g.register(ctx, target(g.network.Inside[0], "")); {
	case code(err) == "AccessDenied":
		return found(doesNotHold, "%v", err)
	case err != nil:
		return failed(err)
	}
	return finding{verdict: holds}
}

// start registers the target that a trial begins with. If that fails, the trial cannot tell.
func (g group) start(ctx context.Context, t types.TargetDescription) finding {
	if err := g.register(ctx, t); err != nil {
		return failed(err)
	}
	if f := g.expectRegistered(ctx, 1); f.verdict != holds {
		return found(unknown, "%s did not get registered. %s", *t.Id, f.detail)
	}
	return finding{verdict: holds}
}

// accepted judges a call that is assumed to succeed.
func accepted(err error) finding {
	switch {
	case refused(err):
		return found(doesNotHold, "%v", err)
	case err != nil:
		return failed(err)
	}
	return finding{verdict: holds}
}

func (g group) expectRegistered(ctx context.Context, want int) finding {
	registered, _, err := g.settled(ctx)
	switch {
	case err != nil:
		return failed(err)
	case len(registered) != want:
		return found(
			doesNotHold,
			"After %s, the count of registered targets is %d, not %d.",
			g.lag,
			len(registered),
			want,
		)
	}
	return finding{verdict: holds}
}
