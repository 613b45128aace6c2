package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func TestRulesAgainstMoto(t *testing.T) {
	w := newWorld(t)
	ctx := t.Context()
	moto, err := elbsim.StartMoto(ctx)
	must(t, err)
	t.Cleanup(moto.Kill)
	compute, balancing := ec2.NewFromConfig(moto.AWSConfig()), elb.NewFromConfig(moto.AWSConfig())
	made, err := compute.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	must(t, err)
	vpc := made.Vpc.VpcId
	subnet, err := compute.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: vpc, CidrBlock: new("10.0.0.0/18")})
	must(t, err)
	securityGroup := func(name string) string {
		out, err := compute.CreateSecurityGroup(ctx,
			&ec2.CreateSecurityGroupInput{VpcId: vpc, GroupName: &name, Description: &name})
		must(t, err)
		return *out.GroupId
	}
	balancer, pods := securityGroup("balancer"), securityGroup("pods")
	_, err = compute.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
		SubnetId: subnet.Subnet.SubnetId, PrivateIpAddress: new("10.0.2.1"), Groups: []string{pods},
	})
	must(t, err)
	group, err := balancing.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: new("web"), Protocol: types.ProtocolEnumHttp, Port: new(int32(80)), VpcId: vpc,
		TargetType: types.TargetTypeEnumIp,
	})
	must(t, err)
	holds := func(want ...string) error {
		out, err := compute.DescribeSecurityGroupRules(ctx, &ec2.DescribeSecurityGroupRulesInput{
			Filters: []ec2types.Filter{{Name: new("group-id"), Values: []string{pods}}},
		})
		if err != nil {
			return err
		}
		var got []string
		for _, rule := range out.SecurityGroupRules {
			if !*rule.IsEgress {
				got = append(
					got,
					fmt.Sprintf(
						"%d from a range: %t, with %d tag",
						*rule.FromPort,
						rule.CidrIpv4 != nil,
						len(rule.Tags),
					),
				)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("moto has %q, want %q", got, want)
		}
		return nil
	}

	w.env, w.securityGroups = moto.Env(), true
	w.start()
	w.external("web", "10.0.2.1")
	b := w.bind("web", *group.TargetGroups[0].TargetGroupArn, letIn(balancer, "8080"))
	w.expectReady(b)
	must(t, holds("8080 from a range: false, with 1 tag"))
	w.edit(b, func() { letIn("10.0.0.0/24", "8080")(b) })
	must(
		t,
		sandbox.Await(
			ctx,
			time.Minute+sandbox.Patience,
			func() error { return holds("8080 from a range: true, with 1 tag") },
		),
	)
}
