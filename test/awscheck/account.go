package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
)

const (
	// runTag is on all that a run makes. Its value is the run's ID.
	runTag = "hawser.dev/test-run"
	// groupPort is the port of each target group.
	groupPort = int32(80)
)

// account is one run's access to AWS, and what the run has made there.
type account struct {
	elb    *elb.Client
	ec2    *ec2.Client
	region string
	// lag is how long a write may take to show in reads.
	lag     time.Duration
	run     string
	network network

	// made holds target groups' ARNs and security groups' IDs.
	made struct{ targetGroups, securityGroups []string }
	// creations counts the calls that may have made something, and lastCreation is when the last one ended.
	creations    int
	lastCreation time.Time
}

func connect(ctx context.Context, lag time.Duration) (*account, error) {
	// Other tools share the account's limits, and throttling must not be what leaves a group behind.
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRetryMaxAttempts(6))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("there is no region; set AWS_REGION to that of the VPC")
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("there are no AWS credentials; set AWS_PROFILE or the keys' variables: %w", err)
	}
	return &account{elb: elb.NewFromConfig(cfg), ec2: ec2.NewFromConfig(cfg), region: cfg.Region, lag: lag}, nil
}

func (a *account) namePrefix() string { return "hawser-test-" + a.run + "-" }

// create makes a call that makes something. An interrupt does not cut the call short: AWS might then carry it out
// after the clean-up has looked.
func (a *account) create(ctx context.Context, call func(ctx context.Context, name string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	a.creations++
	err := call(ctx, fmt.Sprint(a.namePrefix(), a.creations))
	a.lastCreation = time.Now()
	return err
}

// newTargetGroup returns the ARN of a new group of IPv4 addresses. With no load balancer, it sends them nothing.
func (a *account) newTargetGroup(ctx context.Context) (arn string, err error) {
	err = a.create(ctx, func(ctx context.Context, name string) error {
		out, err := a.elb.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
			Name: &name, VpcId: &a.network.VPC, TargetType: types.TargetTypeEnumIp,
			Protocol: types.ProtocolEnumTcp, Port: new(groupPort),
			Tags: []types.Tag{{Key: new(runTag), Value: &a.run}},
		})
		if err == nil {
			arn = aws.ToString(out.TargetGroups[0].TargetGroupArn)
			a.made.targetGroups = append(a.made.targetGroups, arn)
		}
		return err
	})
	return arn, err
}

// newSecurityGroup returns the ID of a new group. It is attached to nothing, so its rules open nothing.
func (a *account) newSecurityGroup(ctx context.Context) (id string, err error) {
	err = a.create(ctx, func(ctx context.Context, name string) error {
		out, err := a.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: &name, VpcId: &a.network.VPC, Description: new("Made by make test-aws of Hawser"),
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: ec2types.ResourceTypeSecurityGroup,
				Tags:         []ec2types.Tag{{Key: new(runTag), Value: &a.run}},
			}},
		})
		if err == nil {
			id = aws.ToString(out.GroupId)
			a.made.securityGroups = append(a.made.securityGroups, id)
		}
		return err
	})
	return id, err
}

// settle waits until reads show the writes so far. Polling cannot do that, since some writes should change nothing.
func (a *account) settle(ctx context.Context) error {
	select {
	case <-time.After(a.lag):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// code returns AWS's code for an error, or "" if AWS did not answer with one.
func code(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}
