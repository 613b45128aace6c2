package aws

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Reasons for which a target's security group is not known.
const (
	ReasonNoInterface    = "NoNetworkInterface"
	ReasonAmbiguousGroup = "AmbiguousSecurityGroup"
)

const (
	// chosenTag on a security group makes it the one that gets the rules, where an interface has several.
	chosenTag = "hawser.dev/target-rules"
	// clusterOwnerTag is followed by the cluster's name. EKS and most installers put it on the nodes' group.
	clusterOwnerTag = "kubernetes.io/cluster/"
)

// clusterNameTags are how network plugins and node managers name the cluster on an interface or an instance.
var clusterNameTags = []string{"cluster.k8s.amazonaws.com/name", "eks:cluster-name", "eks:eks-cluster-name"}

// networkInterface is the part of an interface that matters here.
type networkInterface struct {
	id, vpc, instance string
	primary           bool
	// ranges are its addresses and its delegated prefixes.
	ranges  []netip.Prefix
	groups  []string
	cluster string
}

func newInterface(eni types.NetworkInterface) networkInterface {
	out := networkInterface{id: sdk.ToString(eni.NetworkInterfaceId), vpc: sdk.ToString(eni.VpcId)}
	if attached := eni.Attachment; attached != nil {
		out.instance = sdk.ToString(attached.InstanceId)
		out.primary = sdk.ToInt32(attached.DeviceIndex) == 0 && sdk.ToInt32(attached.NetworkCardIndex) == 0
	}
	add := func(text *string) {
		if prefix, err := netip.ParsePrefix(sdk.ToString(text)); err == nil {
			out.ranges = append(out.ranges, prefix)
		} else if addr, err := netip.ParseAddr(sdk.ToString(text)); err == nil {
			out.ranges = append(out.ranges, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	add(eni.PrivateIpAddress)
	for _, address := range eni.PrivateIpAddresses {
		add(address.PrivateIpAddress)
	}
	for _, address := range eni.Ipv6Addresses {
		add(address.Ipv6Address)
	}
	for _, prefix := range eni.Ipv4Prefixes {
		add(prefix.Ipv4Prefix)
	}
	for _, prefix := range eni.Ipv6Prefixes {
		add(prefix.Ipv6Prefix)
	}
	for _, group := range eni.Groups {
		out.groups = append(out.groups, sdk.ToString(group.GroupId))
	}
	slices.Sort(out.groups)
	out.cluster = clusterNamedBy(eni.TagSet)
	return out
}

func (n networkInterface) has(id string) bool {
	addr, err := netip.ParseAddr(id)
	if err != nil {
		return n.instance == id && n.primary
	}
	return slices.ContainsFunc(n.ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// inventory is what one look-up has read.
type inventory struct {
	byInstance map[string][]networkInterface
	byAddress  []networkInterface
	// groupTags has the keys of each group's tags.
	groupTags map[string][]string
	// clusters has the cluster that each instance's tags name.
	clusters map[string]string
}

func instanceOf(e cloud.NetworkEndpoint) string {
	if cloud.FamilyOf(e.ID) == "" {
		return e.ID
	}
	return e.Instance
}

// find returns an endpoint's interface. The same address can be in many VPCs, and only one is the target's.
func (inv inventory) find(e cloud.NetworkEndpoint) (_ networkInterface, found bool) {
	ofNode, vpc := inv.byInstance[instanceOf(e)], e.Network
	for _, eni := range ofNode {
		if eni.has(e.ID) {
			return eni, true
		}
		vpc = eni.vpc
	}
	var elsewhere []networkInterface
	for _, eni := range inv.byAddress {
		switch {
		case !eni.has(e.ID):
		case eni.vpc == vpc:
			return eni, true
		default:
			elsewhere = append(elsewhere, eni)
		}
	}
	// A Fargate pod certainly has an interface in this account, so a lone match is that one.
	if len(elsewhere) == 1 && e.Serverless {
		return elsewhere[0], true
	}
	if e.Host != "" {
		return inv.find(cloud.NetworkEndpoint{ID: e.Host, Network: e.Network, Serverless: true})
	}
	return networkInterface{}, false
}

// locate picks the groups of an endpoint's interface that could take its rules.
func (inv inventory) locate(e cloud.NetworkEndpoint) cloud.Location {
	eni, found := inv.find(e)
	if !found || len(eni.groups) == 0 {
		return cloud.Location{Err: problem.Errorf(problem.Wait, ReasonNoInterface, "EC2 shows no network interface "+
			"for it in Hawser's account and the group's region; if it has none, leave networking out")}
	}
	cluster := cmp.Or(eni.cluster, inv.clusters[instanceOf(e)])
	for _, sibling := range inv.byInstance[instanceOf(e)] {
		cluster = cmp.Or(cluster, sibling.cluster)
	}
	ofACluster := func(tags []string) bool {
		return slices.ContainsFunc(tags, func(key string) bool { return strings.HasPrefix(key, clusterOwnerTag) })
	}

	where := cloud.Location{Groups: eni.groups, Candidates: eni.groups}
	for _, fits := range []func(tags []string) bool{
		func(tags []string) bool { return slices.Contains(tags, chosenTag) },
		func(tags []string) bool { return slices.Contains(tags, clusterOwnerTag+cluster) },
		ofACluster,
	} {
		unfit := func(group string) bool { return !fits(inv.groupTags[group]) }
		if narrowed := slices.DeleteFunc(slices.Clone(where.Candidates), unfit); len(narrowed) > 0 {
			where.Candidates = narrowed
		}
	}
	if len(where.Candidates) == 1 {
		where.Group = where.Candidates[0]
		return where
	}
	where.Err = problem.Errorf(problem.Invalid, ReasonAmbiguousGroup,
		"its interface %s has several security groups that could take the rules: %s; give exactly one the tag %s",
		eni.id, strings.Join(where.Candidates, ", "), chosenTag)
	return where
}

// Locate implements cloud.Firewalls.
func (f *firewalls) Locate(
	ctx context.Context, region string, endpoints []cloud.NetworkEndpoint,
) (map[cloud.NetworkEndpoint]cloud.Location, error) {
	api, err := f.open(ctx, region)
	if err != nil {
		return nil, err
	}
	inv := inventory{
		byInstance: map[string][]networkInterface{}, groupTags: map[string][]string{},
		clusters: map[string]string{},
	}
	if err := f.readInterfaces(ctx, api, &inv, endpoints); err != nil {
		return nil, err
	}
	var groups []string
	for _, e := range endpoints {
		if eni, _ := inv.find(e); len(eni.groups) > 1 {
			groups = append(groups, eni.groups...)
		}
	}
	if err := f.readGroupTags(ctx, api, &inv, groups); err != nil {
		return nil, err
	}
	var undecided []string
	for _, e := range endpoints {
		if len(inv.locate(e).Candidates) > 1 && instanceOf(e) != "" {
			undecided = append(undecided, instanceOf(e))
		}
	}
	// Without the permission for this, the interface stays ambiguous, and the message for that has a fix.
	if err := f.readClusters(ctx, api, &inv, undecided); err != nil && problem.Classify(err).Kind != problem.Denied {
		return nil, err
	}

	locations := make(map[cloud.NetworkEndpoint]cloud.Location, len(endpoints))
	for _, e := range endpoints {
		locations[e] = inv.locate(e)
	}
	return locations, nil
}

// readInterfaces asks by node first, since no filter finds an address within a delegated prefix.
// What is left has an interface of its own: pods with their own security groups, and Fargate's.
func (f *firewalls) readInterfaces(
	ctx context.Context, api firewallAPI, inv *inventory, endpoints []cloud.NetworkEndpoint,
) error {
	read := func(filter string, values []string, take func(networkInterface)) error {
		return f.list(ctx, "DescribeNetworkInterfaces", filter, values,
			func(ctx context.Context, filters []types.Filter, token *string) (*string, error) {
				in := &ec2.DescribeNetworkInterfacesInput{Filters: filters, NextToken: token, MaxResults: new(pageSize)}
				in.IncludeManagedResources = new(true) // EKS Auto Mode's are left out otherwise.
				out, err := api.interfaces(ctx, in)
				if err != nil {
					return nil, err
				}
				for _, eni := range out.NetworkInterfaces {
					take(newInterface(eni))
				}
				return out.NextToken, nil
			})
	}
	var instances []string
	for _, e := range endpoints {
		if instanceOf(e) != "" {
			instances = append(instances, instanceOf(e))
		}
	}
	err := read("attachment.instance-id", instances, func(eni networkInterface) {
		inv.byInstance[eni.instance] = append(inv.byInstance[eni.instance], eni)
	})
	if err != nil {
		return err
	}
	missing := map[cloud.Family][]string{}
	for _, e := range endpoints {
		if _, found := inv.find(e); !found {
			for _, address := range []string{e.ID, e.Host} {
				missing[cloud.FamilyOf(address)] = append(missing[cloud.FamilyOf(address)], address)
			}
		}
	}
	take := func(eni networkInterface) { inv.byAddress = append(inv.byAddress, eni) }
	if err := read("addresses.private-ip-address", missing[cloud.IPv4], take); err != nil {
		return err
	}
	return read("ipv6-addresses.ipv6-address", missing[cloud.IPv6], take)
}

// readClusters finds out which cluster some instances are nodes of.
func (f *firewalls) readClusters(ctx context.Context, api firewallAPI, inv *inventory, instances []string) error {
	return f.list(ctx, "DescribeInstances", "instance-id", instances,
		func(ctx context.Context, filters []types.Filter, token *string) (*string, error) {
			out, err := api.instances(ctx, &ec2.DescribeInstancesInput{Filters: filters, NextToken: token})
			if err != nil {
				return nil, err
			}
			for _, reservation := range out.Reservations {
				for _, instance := range reservation.Instances {
					inv.clusters[sdk.ToString(instance.InstanceId)] = clusterNamedBy(instance.Tags)
				}
			}
			return out.NextToken, nil
		})
}

func clusterNamedBy(tags []types.Tag) (cluster string) {
	for _, tag := range tags {
		if slices.Contains(clusterNameTags, sdk.ToString(tag.Key)) {
			return sdk.ToString(tag.Value)
		}
		if name, owns := strings.CutPrefix(sdk.ToString(tag.Key), clusterOwnerTag); owns {
			cluster = name
		}
	}
	return cluster
}

func (f *firewalls) readGroupTags(ctx context.Context, api firewallAPI, inv *inventory, groups []string) error {
	return f.list(ctx, "DescribeSecurityGroups", "group-id", groups,
		func(ctx context.Context, filters []types.Filter, token *string) (*string, error) {
			in := &ec2.DescribeSecurityGroupsInput{Filters: filters, NextToken: token, MaxResults: new(pageSize)}
			out, err := api.groups(ctx, in)
			if err != nil {
				return nil, err
			}
			for _, group := range out.SecurityGroups {
				id := sdk.ToString(group.GroupId)
				for _, tag := range group.Tags {
					inv.groupTags[id] = append(inv.groupTags[id], sdk.ToString(tag.Key))
				}
			}
			return out.NextToken, nil
		})
}
