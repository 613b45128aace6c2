package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// publicAddress is reserved for documentation. No target group takes it.
const publicAddress = "192.0.2.1"

// network has the addresses and zones that a run registers.
type network struct {
	VPC string
	// Inside are addresses of one subnet.
	Inside [4]string
	// Outside is a private address in none of the subnets. It is empty if there is no such candidate.
	Outside string
	// Zones are those of the subnets.
	Zones []string
}

// outsideCandidates has an address of each range that a target group takes from outside its VPC.
var outsideCandidates = []string{"100.127.255.10", "192.168.255.10", "172.31.255.10", "10.255.255.10"}

func (a *account) readNetwork(ctx context.Context, vpc string) (network, error) {
	n := network{VPC: vpc}
	var ranges []netip.Prefix
	pages := ec2.NewDescribeSubnetsPaginator(a.ec2, &ec2.DescribeSubnetsInput{
		Filters: []types.Filter{{Name: new("vpc-id"), Values: []string{vpc}}},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return n, fmt.Errorf("read the subnets of %s: %w", vpc, err)
		}
		for _, subnet := range page.Subnets {
			// A subnet that has only IPv6 has no such block.
			if block, err := netip.ParsePrefix(aws.ToString(subnet.CidrBlock)); err == nil {
				ranges, n.Zones = append(ranges, block), append(n.Zones, aws.ToString(subnet.AvailabilityZone))
			}
		}
	}
	if len(ranges) == 0 {
		return n, fmt.Errorf("%s has no IPv4 subnet in %s; check the ID, AWS_REGION and the account", vpc, a.region)
	}
	n.Zones = slices.Compact(slices.Sorted(slices.Values(n.Zones)))

	// AWS keeps a subnet's first four addresses for itself. The smallest subnet has sixteen.
	address := ranges[0].Addr().Next().Next().Next()
	for i := range n.Inside {
		address = address.Next()
		n.Inside[i] = address.String()
	}
	for _, candidate := range outsideCandidates {
		holdsIt := func(block netip.Prefix) bool { return block.Contains(netip.MustParseAddr(candidate)) }
		if !slices.ContainsFunc(ranges, holdsIt) {
			n.Outside = candidate
			break
		}
	}
	return n, nil
}
