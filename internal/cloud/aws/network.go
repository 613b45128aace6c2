package aws

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"hawser.dev/hawser/internal/cloud"
)

const (
	// lookupTimeout is short, since a registration can do without the answer.
	lookupTimeout = 3 * time.Second
	retryLookup   = 30 * time.Second
)

var errDenied = errors.New("denied")

// cached is an answer from EC2. Only its first load makes a caller wait; later ones run beside the callers.
type cached[T any] struct {
	load func(context.Context) (T, error)
	ttl  time.Duration

	mu      sync.Mutex
	value   T
	known   bool
	expires time.Time
	loading chan struct{}
}

// refresh starts a load if one is due, and returns a channel that closes when the load under way ends.
func (c *cached[T]) refresh() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loading != nil || time.Now().Before(c.expires) {
		return c.loading
	}
	done := make(chan struct{})
	c.loading = done
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		value, err := c.load(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loading, c.expires = nil, time.Now().Add(retryLookup)
		if err == nil {
			c.value, c.known, c.expires = value, true, time.Now().Add(c.ttl)
		}
	}()
	return done
}

func (c *cached[T]) peek() (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.known
}

func (c *cached[T]) get(ctx context.Context) (T, bool) {
	done := c.refresh()
	if _, known := c.peek(); !known {
		await(ctx, done)
	}
	return c.peek()
}

// reload waits for an answer that was asked for after this call began. If none comes, the old one is dropped.
func (c *cached[T]) reload(ctx context.Context) {
	await(ctx, c.refresh())
	c.mu.Lock()
	if c.known {
		c.known, c.expires = false, time.Time{}
	}
	c.mu.Unlock()
	await(ctx, c.refresh())
}

func await(ctx context.Context, done <-chan struct{}) {
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// subnet is one range of a subnet.
type subnet struct {
	id           string
	prefix       netip.Prefix
	zone, zoneID string
}

// network is a VPC, as its subnets. AWS goes by them, not by the VPC's own ranges.
type network struct {
	subnets []subnet
	// ranges are those of the subnets, in the form that all groups of the VPC share.
	ranges []netip.Prefix
}

func (s *session) network(vpc string) *cached[network] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.networks[vpc] == nil {
		load := func(ctx context.Context) (n network, err error) {
			n.subnets, err = s.loadSubnets(ctx, vpc)
			for _, sub := range n.subnets {
				n.ranges = append(n.ranges, sub.prefix)
			}
			return n, err
		}
		s.networks[vpc] = &cached[network]{ttl: s.cloud.subnetTTL, load: load}
	}
	return s.networks[vpc]
}

func (s *session) loadSubnets(ctx context.Context, vpc string) ([]subnet, error) {
	if vpc == "" {
		return nil, errDenied
	}
	var subnets []subnet
	const without = "whether an address is inside a group's VPC is learnt from refused calls"
	allowed, err := s.optional("ec2:DescribeSubnets", without, func() error {
		in := &ec2.DescribeSubnetsInput{
			Filters:    []types.Filter{{Name: new("vpc-id"), Values: []string{vpc}}},
			MaxResults: new(int32(1000)),
		}
		for {
			page, err := s.ec2.DescribeSubnets(ctx, in)
			if err != nil {
				return err
			}
			for _, sub := range page.Subnets {
				subnets = append(subnets, ranges(sub)...)
			}
			in.NextToken = page.NextToken
			if sdk.ToString(in.NextToken) == "" {
				return nil
			}
		}
	})
	if !allowed || err == nil && len(subnets) == 0 {
		// A VPC with a load balancer has subnets. Seeing none means that we may not see them.
		return nil, errDenied
	}
	return subnets, err
}

func ranges(sub types.Subnet) []subnet {
	blocks := []*string{sub.CidrBlock}
	for _, a := range sub.Ipv6CidrBlockAssociationSet {
		if a.Ipv6CidrBlockState == nil || a.Ipv6CidrBlockState.State == types.SubnetCidrBlockStateCodeAssociated {
			blocks = append(blocks, a.Ipv6CidrBlock)
		}
	}
	var out []subnet
	for _, block := range blocks {
		if prefix, err := netip.ParsePrefix(sdk.ToString(block)); err == nil {
			out = append(out, subnet{
				id: sdk.ToString(sub.SubnetId), prefix: prefix,
				zone: sdk.ToString(sub.AvailabilityZone), zoneID: sdk.ToString(sub.AvailabilityZoneId),
			})
		}
	}
	return out
}

// zoneIDs maps this account's zone names to IDs.
func (s *session) zoneIDs(ctx context.Context) map[string]string {
	ids, _ := s.zones.get(ctx)
	return ids
}

func (s *session) loadZones(ctx context.Context) (map[string]string, error) {
	ids := map[string]string{}
	const without = "zones are translated between accounts only through node labels and subnets"
	allowed, err := s.optional("ec2:DescribeAvailabilityZones", without, func() error {
		out, err := s.ec2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
		if err == nil {
			for _, z := range out.AvailabilityZones {
				ids[sdk.ToString(z.ZoneName)] = sdk.ToString(z.ZoneId)
			}
		}
		return err
	})
	if !allowed {
		return nil, errDenied
	}
	return ids, err
}

// nodeZone returns the name that a node's zone has in the group's account.
// Names differ between accounts; IDs do not.
func (s *session) nodeZone(ctx context.Context, subnets []subnet, r cloud.Change) string {
	id, elsewhere := r.NodeZoneID, s.key.Access != cloud.Access{}
	if id == "" && elsewhere {
		if home, err := s.cloud.session(ctx, sessionKey{region: s.key.region}); err == nil {
			id = home.zoneIDs(ctx)[r.NodeZone]
		}
	}
	for _, sub := range subnets {
		if id != "" && sub.zoneID == id {
			return sub.zone
		}
	}
	if id != "" && (elsewhere || r.NodeZone == "") {
		for name, zoneID := range s.zoneIDs(ctx) {
			if zoneID == id {
				return name
			}
		}
	}
	if elsewhere {
		s.warnOnce("zones", "a node's zone cannot be translated to the group's account, so its name is used as it is; "+
			"allow ec2:DescribeAvailabilityZones in both", "zone", r.NodeZone)
	}
	return r.NodeZone
}
