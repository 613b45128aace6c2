package main

import (
	"context"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// group reaches one of the run's target groups with the SDK alone, so that what it sees is AWS and not Hawser.
type group struct {
	*account
	arn string
}

// target is an address on the group's port. An empty zone is left out.
func target(address, zone string) types.TargetDescription {
	t := types.TargetDescription{Id: &address, Port: new(groupPort)}
	if zone != "" {
		t.AvailabilityZone = &zone
	}
	return t
}

func (g group) register(ctx context.Context, targets ...types.TargetDescription) error {
	_, err := g.elb.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: &g.arn, Targets: targets})
	return err
}

func (g group) deregister(ctx context.Context, targets ...types.TargetDescription) error {
	_, err := g.elb.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: &g.arn, Targets: targets})
	return err
}

// settled returns the group's targets, once reads have caught up with the writes.
func (g group) settled(ctx context.Context) (registered, draining []types.TargetDescription, _ error) {
	if err := g.settle(ctx); err != nil {
		return nil, nil, err
	}
	out, err := g.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &g.arn})
	if err != nil {
		return nil, nil, err
	}
	for _, d := range out.TargetHealthDescriptions {
		switch {
		case d.TargetHealth.Reason == types.TargetHealthReasonEnumNotRegistered:
		case d.TargetHealth.State == types.TargetHealthStateEnumDraining:
			draining = append(draining, *d.Target)
		default:
			registered = append(registered, *d.Target)
		}
	}
	return registered, draining, nil
}

// refused reports whether AWS rejects a call for what it asks. Any other error says nothing about an assumption.
func refused(err error) bool { return code(err) == "ValidationError" || code(err) == "InvalidTarget" }
