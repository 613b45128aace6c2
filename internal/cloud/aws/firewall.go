package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/time/rate"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// firewallAPI lists the calls that only --security-groups makes.
type firewallAPI struct {
	interfaces call[ec2.DescribeNetworkInterfacesInput, ec2.DescribeNetworkInterfacesOutput, ec2.Options]
	instances  call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput, ec2.Options]
	groups     call[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput, ec2.Options]
	rules      call[ec2.DescribeSecurityGroupRulesInput, ec2.DescribeSecurityGroupRulesOutput, ec2.Options]
	authorize  call[ec2.AuthorizeSecurityGroupIngressInput, ec2.AuthorizeSecurityGroupIngressOutput, ec2.Options]
	revoke     call[ec2.RevokeSecurityGroupIngressInput, ec2.RevokeSecurityGroupIngressOutput, ec2.Options]
	tag        call[ec2.CreateTagsInput, ec2.CreateTagsOutput, ec2.Options]
	untag      call[ec2.DeleteTagsInput, ec2.DeleteTagsOutput, ec2.Options]
	relabel    call[ec2.UpdateSecurityGroupRuleDescriptionsIngressInput,
		ec2.UpdateSecurityGroupRuleDescriptionsIngressOutput, ec2.Options]
}

func newFirewallAPI(c *ec2.Client) firewallAPI {
	return firewallAPI{
		interfaces: c.DescribeNetworkInterfaces, groups: c.DescribeSecurityGroups, rules: c.DescribeSecurityGroupRules,
		instances: c.DescribeInstances,
		authorize: c.AuthorizeSecurityGroupIngress, revoke: c.RevokeSecurityGroupIngress,
		tag: c.CreateTags, untag: c.DeleteTags, relabel: c.UpdateSecurityGroupRuleDescriptionsIngress,
	}
}

// firewalls are the security groups of Hawser's own account.
type firewalls struct {
	cloud *Cloud
	// tagKey is this install's tag on a rule. clusterKey is the one that the first releases wrote.
	tagKey, clusterKey string
	reads, writes      *rate.Limiter
}

// Firewalls returns the security groups, whose rules it tags with the cluster's ID and Hawser's namespace.
// It uses Hawser's own credentials: the targets are in the cluster's account, wherever their pool is.
func (c *Cloud) Firewalls(cluster, namespace string) cloud.FirewallInspector {
	// The account's EC2 budget also has to do for the network plugin and the autoscaler, so this takes little of it.
	return &firewalls{
		cloud: c, tagKey: clusterTagPrefix + cluster + "/" + namespace, clusterKey: clusterTagPrefix + cluster,
		reads: rate.NewLimiter(5, 20), writes: rate.NewLimiter(2, 10),
	}
}

// Region implements cloud.Firewalls.
func (*firewalls) Region(pool cloud.PoolID) string {
	arn, _ := cloud.ParseGroupARN(pool.ID)
	return arn.Region
}

func (f *firewalls) open(ctx context.Context, region string) (firewallAPI, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := f.cloud.open(ctx, sessionKey{region: region})
	if err != nil {
		return firewallAPI{}, err
	}
	return s.firewall, nil
}

const (
	// maxFilterValues stays under the 200 values that EC2 takes in one call.
	maxFilterValues = 190
	pageSize        = int32(1000)
)

// page reads one page of a listing, and returns the token of the next.
type page func(ctx context.Context, filters []types.Filter, token *string) (next *string, err error)

// list reads all that has one of values. Unlike a list of IDs, a filter does not fail for what is gone.
func (f *firewalls) list(ctx context.Context, action, filter string, values []string, read page) error {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	for chunk := range slices.Chunk(values, maxFilterValues) {
		var token *string
		for more := true; more; more = token != nil && *token != "" {
			if err := f.reads.Wait(ctx); err != nil {
				return err
			}
			limited, cancel := context.WithTimeout(ctx, callTimeout)
			next, err := read(limited, []types.Filter{{Name: &filter, Values: chunk}}, token)
			cancel()
			if err != nil {
				return sortEC2Error(action, err)
			}
			token = next
		}
	}
	return nil
}

func sortEC2Error(action string, err error) *problem.Error {
	switch name := code(err); {
	case forbidden(err):
		// EC2's own message ends in a long token that differs each time.
		return denied("AWS denies ec2:%s; allow it in Hawser's IAM policy", action)
	case name == "RulesPerSecurityGroupLimitExceeded":
		return problem.Errorf(problem.Full, problem.ReasonQuotaExceeded,
			"it is at its quota of inbound rules; remove rules, have Services share a port, or raise the quota")
	case name == "InvalidPermission.Duplicate" || name == "InvalidPermission.NotFound" ||
		name == "InvalidSecurityGroupRuleId.NotFound":
		return problem.Errorf(problem.Again, problem.ReasonCloudError, "%s", messageOf(err))
	case strings.HasPrefix(name, "InvalidGroup"):
		return problem.Errorf(problem.Refused, ReasonRuleRefused,
			"%s; a source group has to exist in the targets' VPC or a peered one, or else use ipBlock", messageOf(err))
	case strings.HasPrefix(name, "InvalidParameter") || name == "InvalidPermission.Malformed" ||
		name == "TagLimitExceeded":
		return problem.Errorf(problem.Refused, ReasonRuleRefused, "%s", messageOf(err))
	}
	return sortError(action, err)
}
