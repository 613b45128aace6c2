package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func (a *account) cleanCommand() string {
	return fmt.Sprintf("AWS_REGION=%s make test-aws CONFIRM=%s CLEAN=%s", a.region, consent, a.run)
}

// cleanUp deletes what the run is known to have made, and what has its tag: a reply can be lost, and a killed run
// leaves no other record. It takes no context, since it has to work after an interrupt.
func (a *account) cleanUp() error {
	fmt.Println("\nCleaning up.")
	// Until then, a new group may be missing from the lists, or be taken for one that is deleted already.
	time.Sleep(time.Until(a.lastCreation.Add(a.lag)))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()

	arns, listErr := a.taggedTargetGroups(ctx)
	errs := []error{listErr}
	for _, arn := range union(a.made.targetGroups, arns) {
		errs = append(errs, a.deleteTargetGroup(ctx, arn))
	}
	ids, listErr := a.taggedSecurityGroups(ctx)
	errs = append(errs, listErr)
	for _, id := range union(a.made.securityGroups, ids) {
		errs = append(errs, a.deleteSecurityGroup(ctx, id))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w\nsomething may be left behind; fix the cause, and run\n  %s", err, a.cleanCommand())
	}
	fmt.Printf("Nothing of run %s is left in %s.\n", a.run, a.region)
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (a *account) deleteTargetGroup(ctx context.Context, arn string) error {
	_, err := a.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: &arn})
	if err != nil && code(err) != "TargetGroupNotFound" {
		return fmt.Errorf("delete %s: %w", arn, err)
	}
	return nil
}

func (a *account) deleteSecurityGroup(ctx context.Context, id string) error {
	_, err := a.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
	if err != nil && code(err) != "InvalidGroup.NotFound" {
		return fmt.Errorf("delete %s: %w", id, err)
	}
	return nil
}

// taggedTargetGroups narrows the list by name, since ELBv2 has no filter for tags. The tag decides.
func (a *account) taggedTargetGroups(ctx context.Context) (arns []string, _ error) {
	isRunTag := func(tag types.Tag) bool { return aws.ToString(tag.Key) == runTag && aws.ToString(tag.Value) == a.run }
	for pages := elb.NewDescribeTargetGroupsPaginator(a.elb, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return arns, err
		}
		for _, group := range page.TargetGroups {
			if !strings.HasPrefix(aws.ToString(group.TargetGroupName), a.namePrefix()) {
				continue
			}
			arn := aws.ToString(group.TargetGroupArn)
			out, err := a.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
			switch {
			case code(err) == "TargetGroupNotFound": // The list can be behind a deletion.
			case err != nil:
				return arns, err
			case len(out.TagDescriptions) == 1 && slices.ContainsFunc(out.TagDescriptions[0].Tags, isRunTag):
				arns = append(arns, arn)
			}
		}
	}
	return arns, nil
}

func (a *account) taggedSecurityGroups(ctx context.Context) (ids []string, _ error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(a.ec2, &ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{{Name: new("tag:" + runTag), Values: []string{a.run}}},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return ids, err
		}
		for _, group := range page.SecurityGroups {
			ids = append(ids, aws.ToString(group.GroupId))
		}
	}
	return ids, nil
}
