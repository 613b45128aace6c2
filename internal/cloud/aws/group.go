package aws

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

func infoOf(tg types.TargetGroup) (cloud.Info, error) {
	info := cloud.Info{
		Instances: tg.TargetType == types.TargetTypeEnumInstance,
		Family:    cloud.IPv4,
		Network:   sdk.ToString(tg.VpcId),
		Balancer:  v1beta1.BalancerNetwork,
		Detached:  len(tg.LoadBalancerArns) == 0,
	}
	if tg.TargetType == types.TargetTypeEnumLambda || tg.TargetType == types.TargetTypeEnumAlb {
		return info, invalidPool("the group's target type is %s; use a group of type ip or instance", tg.TargetType)
	}
	if tg.IpAddressType == types.TargetGroupIpAddressTypeEnumIpv6 {
		info.Family = cloud.IPv6
	}
	if port, err := strconv.ParseUint(sdk.ToString(tg.HealthCheckPort), 10, 16); err == nil {
		info.CheckPort = int32(port)
	}
	if tg.HealthCheckIntervalSeconds != nil && tg.UnhealthyThresholdCount != nil {
		seconds := *tg.HealthCheckIntervalSeconds * *tg.UnhealthyThresholdCount
		seconds += sdk.ToInt32(tg.HealthCheckTimeoutSeconds)
		info.FailAfter = time.Duration(seconds) * time.Second
	}
	info.Protocol = corev1.ProtocolTCP
	if tg.Protocol == types.ProtocolEnumUdp || tg.Protocol == types.ProtocolEnumQuic {
		info.Protocol = corev1.ProtocolUDP
	}
	switch tg.Protocol {
	case types.ProtocolEnumHttp, types.ProtocolEnumHttps:
		info.Balancer = v1beta1.BalancerApplication
	case types.ProtocolEnumUdp, types.ProtocolEnumTcpUdp:
		info.Warning = "a UDP group keeps the client's address, so a target outside its VPC cannot answer"
	case types.ProtocolEnumQuic, types.ProtocolEnumTcpQuic:
		info.QUIC = true
	default:
	}
	return info, nil
}

// provisionedPrefix starts the name of each load balancer that the built-in module makes.
const provisionedPrefix = "hawser-"

// checkSources names the subnets of the load balancer, or else those of its VPC.
func (s *session) checkSources(ctx context.Context, info cloud.Info, balancers []string) string {
	var own, groups, ranges []string
	const without = "advice on health checks names all subnets of the VPC"
	_, _ = s.optional("elasticloadbalancing:DescribeLoadBalancers", without, func() error {
		out, err := s.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerArns: balancers[:1]})
		if err != nil {
			return err
		}
		for _, lb := range out.LoadBalancers {
			// Hawser deletes its own load balancer's group along with it, which a rule that names the group would block.
			if !strings.HasPrefix(sdk.ToString(lb.LoadBalancerName), provisionedPrefix) {
				groups = append(groups, lb.SecurityGroups...)
			}
			for _, zone := range lb.AvailabilityZones {
				own = append(own, sdk.ToString(zone.SubnetId))
			}
		}
		return nil
	})
	vpc, _ := s.network(info.Network).get(ctx)
	for _, sub := range vpc.subnets {
		if (len(own) == 0 || slices.Contains(own, sub.id)) && sub.prefix.Addr().Is4() == (info.Family == cloud.IPv4) {
			ranges = append(ranges, sub.prefix.String())
		}
	}
	if len(ranges) == 0 {
		return ""
	}
	slices.Sort(ranges)
	sources := "the load balancer's subnets, " + strings.Join(ranges[:min(len(ranges), 12)], ", ")
	if len(groups) > 0 {
		sources += " (within its VPC, its security group " + groups[0] + " will do)"
	}
	return sources
}

// List implements cloud.Backend.
func (c *Cloud) List(ctx context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := c.open(ctx, keyOf(ref))
	if err != nil {
		return nil, err
	}
	out, err := s.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &ref.ID})
	if err != nil {
		return nil, sortError("DescribeTargetHealth", err)
	}
	// The SDK reads an empty body as success. An empty group has an empty list.
	if out.TargetHealthDescriptions == nil {
		return nil, problem.Errorf(problem.Retry, problem.ReasonCloudError,
			"DescribeTargetHealth returned no list of targets")
	}
	members := make([]cloud.Member, 0, len(out.TargetHealthDescriptions))
	for _, d := range out.TargetHealthDescriptions {
		health := ptr.Deref(d.TargetHealth, types.TargetHealth{})
		if d.Target == nil || health.Reason == types.TargetHealthReasonEnumNotRegistered {
			continue
		}
		target := cloud.NewTarget(sdk.ToString(d.Target.Id), sdk.ToInt32(d.Target.Port))
		target.ServerID, err = cloud.ParseServerID(sdk.ToString(d.Target.QuicServerId))
		if err != nil {
			return nil, problem.Classify(err)
		}
		members = append(members, cloud.Member{
			Target:   target,
			Zone:     sdk.ToString(d.Target.AvailabilityZone),
			State:    stateOf(health),
			Reason:   string(health.Reason),
			Message:  sdk.ToString(health.Description),
			Detached: detached(health),
			Shifted:  shifted(d.AdministrativeOverride),
			Stopped:  health.Reason == types.TargetHealthReasonEnumInvalidState,
		})
	}
	return members, nil
}

// shifted reports whether a zonal shift covers a target, which then still reads healthy. With cross-zone load
// balancing off, the shift is carried out in DNS, and new connections leave the zone just the same.
func shifted(override *types.AdministrativeOverride) bool {
	return override != nil && (override.State == types.TargetAdministrativeOverrideStateEnumZonalShiftActive ||
		override.State == types.TargetAdministrativeOverrideStateEnumZonalShiftDelegatedToDns)
}

func stateOf(h types.TargetHealth) cloud.State {
	switch h.State {
	case types.TargetHealthStateEnumHealthy:
		return cloud.Healthy
	case types.TargetHealthStateEnumInitial:
		return cloud.Initial
	case types.TargetHealthStateEnumDraining:
		return cloud.Draining
	case types.TargetHealthStateEnumUnused:
		return cloud.Unused
	default:
		if h.Reason == types.TargetHealthReasonEnumHealthCheckDisabled {
			return cloud.Unchecked
		}
		// Despite its name, unhealthy.draining is still registered.
		return cloud.Unhealthy
	}
}
