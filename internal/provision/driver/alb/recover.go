package alb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// The module tags each object with its owner, and with its address as TYPE.NAME/KEY.
const ownerTag, resourceTag = "hawser.dev/owner", "hawser.dev/resource"

var dependencies = map[string][]string{
	"aws_lb": {"aws_security_group.this"},
	"aws_lb_listener": {
		"aws_lb.this", "aws_lb_target_group.this", "aws_lb_trust_store.this", "aws_security_group.this",
	},
	"aws_lb_listener_rule": {
		"aws_lb.this", "aws_lb_listener.this", "aws_lb_target_group.this", "aws_security_group.this",
	},
}

// Demolish implements driver.Builder. It puts all that the module builds into the state.
func (d *Driver) Demolish(ctx context.Context, job *driver.Job) (func(context.Context) error, error) {
	if !slices.Contains(job.Record.Drivers, d.name()) {
		return nil, nil
	}
	return func(ctx context.Context) error { return d.tidy(ctx, job) }, d.recover(ctx, job)
}

// recover adopts all that a run left out of the state, since a rule takes requests from the moment it exists.
func (d *Driver) recover(ctx context.Context, job *driver.Job) error {
	if job.Record.Fingerprint != "" || job.OwnProvider["aws"] {
		return nil
	}
	cfg, err := d.load(ctx, job.Class.Credentials)
	if err != nil {
		return err
	}
	built, err := job.Record.State()
	if err != nil {
		return err
	}
	found, err := findTagged(ctx, cfg, job.Record, built.IDs())
	if err != nil {
		return fmt.Errorf("look for what an earlier run left: %w", err)
	}
	for id, address := range found {
		resource, index, indexed := strings.Cut(address, "/")
		kind, resourceName, _ := strings.Cut(resource, ".")
		var key any
		if indexed {
			key = index
		}
		// A second object for one address goes where the module has nothing, so that the apply removes it.
		provider := tofu.Registry + "/hashicorp/aws"
		adopted := driver.Adopt(built, provider, kind, resourceName, key, id, dependencies[kind]...)
		if !adopted {
			driver.Adopt(built, provider, kind, "hawser_leftover", id, id, dependencies[kind]...)
		}
	}
	untainted := untaint(built)
	if !untainted && len(found) == 0 {
		return nil
	}
	completeAdopted(built, found)
	return job.SaveState(ctx, built)
}

// untaint keeps the target groups and trust stores whose creation was interrupted; an update completes them.
// A replacement is made before its predecessor goes, and would fail for good on the name.
func untaint(built *tofu.State) (changed bool) {
	for _, named := range slices.Concat(built.Instances("aws_lb_target_group"), built.Instances("aws_lb_trust_store")) {
		if named["status"] == "tainted" {
			delete(named, "status")
			changed = true
		}
	}
	return changed
}

// completeAdopted adds what the provider wants besides an ID.
func completeAdopted(built *tofu.State, found map[string]string) {
	for _, r := range built.Resources {
		for _, instance := range r.Instances {
			switch id := instance.Text("id"); {
			case found[id] == "" || r.Mode != "managed":
			case r.Type == "aws_security_group":
				instance["schema_version"] = 1
			default:
				instance.Attributes()["arn"] = id
			}
		}
	}
}

// findTagged maps the ID of each object that has this owner and is not known to its address.
func findTagged(
	ctx context.Context, cfg aws.Config, lb *state.Record, known map[string]bool,
) (map[string]string, error) {
	found, owner := map[string]string{}, lb.OwnerTag()
	note := func(id string, tags map[string]string) {
		if tags[ownerTag] == owner && strings.HasPrefix(tags[resourceTag], "aws_") && !known[id] {
			found[id] = tags[resourceTag]
		}
	}

	groups, err := ec2.NewFromConfig(cfg).DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{{Name: aws.String("tag:" + ownerTag), Values: []string{owner}}},
	})
	if err != nil {
		return nil, err
	}
	for _, group := range groups.SecurityGroups {
		tags := map[string]string{}
		for _, tag := range group.Tags {
			tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
		}
		note(aws.ToString(group.GroupId), tags)
	}

	client := elb.NewFromConfig(cfg)
	arns, err := candidates(ctx, client, "hawser-"+lb.CloudID())
	if err != nil {
		return nil, err
	}
	// A trust store is made only once its CA has been uploaded.
	if len(lb.Bundles) > 0 {
		stores, err := trustStoreARNs(ctx, client, lb.Identity)
		if err != nil {
			return nil, err
		}
		arns = append(arns, stores...)
	}
	// One at a time, since a batch fails as a whole when another load balancer's group has just been deleted.
	for _, arn := range slices.DeleteFunc(arns, func(arn string) bool { return known[arn] }) {
		reply, err := client.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
		if _, gone := errors.AsType[*elbtypes.TargetGroupNotFoundException](err); gone {
			continue
		} else if err != nil {
			return nil, err
		}
		tags := map[string]string{}
		for _, description := range reply.TagDescriptions {
			for _, tag := range description.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
		note(arn, tags)
	}
	return found, nil
}

// candidates lists the load balancer of this name, its listeners and rules, and the target groups named after it.
func candidates(ctx context.Context, client *elb.Client, lbName string) ([]string, error) {
	var arns []string
	pages := elb.NewDescribeTargetGroupsPaginator(client, &elb.DescribeTargetGroupsInput{})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, group := range page.TargetGroups {
			if strings.HasPrefix(aws.ToString(group.TargetGroupName), lbName[:len("hawser-")+8]) {
				arns = append(arns, aws.ToString(group.TargetGroupArn))
			}
		}
	}

	balancers, err := client.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{Names: []string{lbName}})
	if _, none := errors.AsType[*elbtypes.LoadBalancerNotFoundException](err); none {
		return arns, nil
	} else if err != nil {
		return nil, err
	}
	for _, lb := range balancers.LoadBalancers {
		arns = append(arns, aws.ToString(lb.LoadBalancerArn))
		input := &elb.DescribeListenersInput{LoadBalancerArn: lb.LoadBalancerArn}
		pages := elb.NewDescribeListenersPaginator(client, input)
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, l := range page.Listeners {
				rules, err := ruleARNs(ctx, client, l.ListenerArn)
				if err != nil {
					return nil, err
				}
				arns = append(append(arns, aws.ToString(l.ListenerArn)), rules...)
			}
		}
	}
	return arns, nil
}

// ruleARNs leaves out the default rule, which is part of its listener.
func ruleARNs(ctx context.Context, client *elb.Client, listener *string) ([]string, error) {
	var arns []string
	pages := elb.NewDescribeRulesPaginator(client, &elb.DescribeRulesInput{ListenerArn: listener})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Rules {
			if !aws.ToBool(r.IsDefault) {
				arns = append(arns, aws.ToString(r.RuleArn))
			}
		}
	}
	return arns, nil
}
