package aws

import (
	"context"
	"slices"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Apply implements cloud.Backend. AWS takes or refuses a call as a whole, so all changes end in the same way.
func (c *Cloud) Apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if len(changes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := c.open(ctx, keyOf(ref))
	if err != nil {
		return cloud.AllEnded(changes, err)
	}
	switch changes[0].Action {
	case cloud.Register:
		choices, err := s.register(ctx, ref.ID, info, changes)
		outcomes := cloud.AllEnded(changes, err)
		for i, chosen := range choices {
			outcomes[changes[i].Target] = cloud.Outcome{Zone: chosen.zone}
		}
		return outcomes
	case cloud.Deregister:
		return cloud.AllEnded(changes, s.deregister(ctx, ref.ID, changes))
	default:
		return cloud.AllEnded(changes, invalidPool("the targets of a target group have no weights"))
	}
}

// register returns the zones that it gave, or else an error.
func (s *session) register(ctx context.Context, arn string, info cloud.Info, regs []cloud.Change) ([]choice, error) {
	placer := s.cloud.placers.Of(arn)
	choices, err := placer.choose(ctx, s, info, regs)
	if err != nil {
		return nil, err
	}
	in := &elb.RegisterTargetsInput{TargetGroupArn: &arn}
	targets := make([]cloud.Target, len(regs))
	for i, r := range regs {
		targets[i] = r.Target
		in.Targets = append(in.Targets, description(r.Target, choices[i].zone))
	}
	if err := cloud.Fenced(ctx); err != nil {
		return nil, err
	}
	_, err = s.elb.RegisterTargets(ctx, in)
	if err == nil {
		placer.accepted(regs, choices)
		return choices, nil
	}
	if code(err) == codeValidation {
		tryAgain := placer.refused(ctx, s, info, regs, choices)
		if tryAgain {
			return nil, problem.Errorf(problem.Again, problem.ReasonTargetRefused, "%s", messageOf(err))
		}
	}
	sorted := sortWriteError("RegisterTargets", err, targets)
	guessed := slices.ContainsFunc(choices, func(c choice) bool { return c.guessed })
	if code(err) == codeValidation && len(regs) > 1 && guessed {
		// The named targets may only have been given the wrong guess.
		sorted.Offenders = nil
	}
	if sorted.Kind == problem.Refused && info.Assumed && len(regs) == 1 {
		sorted.Message += "; if the group is not of IPv4 addresses, " +
			"allow elasticloadbalancing:DescribeTargetGroups so that Hawser can tell"
	}
	return nil, sorted
}

func (s *session) deregister(ctx context.Context, arn string, changes []cloud.Change) error {
	in := &elb.DeregisterTargetsInput{TargetGroupArn: &arn}
	targets := make([]cloud.Target, len(changes))
	for i, c := range changes {
		targets[i] = c.Target
		in.Targets = append(in.Targets, description(c.Target, c.Zone))
	}
	if err := cloud.Fenced(ctx); err != nil {
		return err
	}
	if _, err := s.elb.DeregisterTargets(ctx, in); err != nil {
		return sortWriteError("DeregisterTargets", err, targets)
	}
	return nil
}

// description always has the port: without it, a deregistration succeeds and does nothing.
func description(t cloud.Target, zone string) types.TargetDescription {
	d := types.TargetDescription{Id: &t.ID, Port: &t.Port}
	if t.ServerID != 0 {
		d.QuicServerId = new(t.ServerID.String())
	}
	if zone != "" && cloud.FamilyOf(t.ID) != "" {
		d.AvailabilityZone = &zone
	}
	return d
}
