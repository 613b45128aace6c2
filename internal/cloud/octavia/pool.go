package octavia

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// pool is one pool, for the length of one call.
type pool struct {
	*Session
	id string
	// known outlives the call.
	known *home
}

// home is what never changes about a pool. It is read once.
type home struct {
	mu sync.Mutex
	facts
}

type facts struct {
	// balancer is the load balancer's ID.
	balancer    string
	description string
	protocol    corev1.Protocol
}

func (c *Connector) open(ctx context.Context, ref cloud.Ref) (pool, error) {
	if ref.ID == "" {
		return pool{}, problem.Errorf(problem.Invalid, problem.ReasonInvalidPool, "an Octavia pool is named by its ID")
	}
	s, err := c.Connect(ctx, ref.Credentials)
	if err != nil {
		return pool{}, Explain(err, "connect to OpenStack")
	}
	return pool{Session: s, id: ref.ID, known: c.homes.Of(ref.ID)}, nil
}

// facts finds the pool's load balancer.
func (p pool) facts(ctx context.Context) (facts, error) {
	p.known.mu.Lock()
	f := p.known.facts
	p.known.mu.Unlock()
	if f.balancer != "" {
		return f, nil
	}
	found, err := pools.Get(ctx, p.Octavia, p.id).Extract()
	if err != nil {
		return f, Explain(err, "read pool "+p.id)
	}
	if found == nil || len(found.Loadbalancers) == 0 {
		return f, problem.Errorf(problem.Retry, problem.ReasonCloudError,
			"Octavia names no load balancer for pool %s", p.id)
	}
	f = facts{balancer: found.Loadbalancers[0].ID, description: found.Description, protocol: corev1.ProtocolTCP}
	if named := corev1.Protocol(found.Protocol); named == corev1.ProtocolUDP || named == corev1.ProtocolSCTP {
		f.protocol = named
	}
	p.known.mu.Lock()
	defer p.known.mu.Unlock()
	p.known.facts = f
	return f, nil
}

// Describe implements cloud.Backend.
func (c *Connector) Describe(ctx context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	found := make([]cloud.Description, len(refs))
	for i, ref := range refs {
		p, err := c.open(ctx, ref)
		if err == nil {
			found[i].Info, err = p.describe(ctx)
		}
		if err == nil && depth == cloud.Full {
			found[i].Info.Ranges = p.ranges(ctx, found[i].Info.Network)
		}
		found[i].ID, found[i].Err = ref.ID, problem.Classify(err)
	}
	return found
}

func (p pool) describe(ctx context.Context) (cloud.Info, error) {
	f, err := p.facts(ctx)
	if err != nil {
		return cloud.Info{}, err
	}
	detached, err := p.detached(ctx)
	if err != nil {
		return cloud.Info{}, err
	}
	lb, err := loadbalancers.Get(ctx, p.Octavia, f.balancer).Extract()
	if err == nil && (lb == nil || lb.ID == "") {
		err = errors.New("the reply is empty")
	}
	if err != nil {
		return cloud.Info{}, Explain(err, "read load balancer "+f.balancer)
	}
	info := cloud.Info{
		Detached: detached,
		Family:   cloud.FamilyOf(lb.VipAddress),
		Network:  lb.VipSubnetID,
		Balancer: v1beta1.BalancerOctavia,
		Protocol: f.protocol,
	}
	if lb.Provider == "ovn" {
		info.IgnoresWeights = "Octavia's ovn provider"
	}
	return info, nil
}

// ranges returns the range of a subnet, or nil if Neutron will not say. A tenant cannot read an external subnet.
func (s *Session) ranges(ctx context.Context, subnetID string) []netip.Prefix {
	neutron, err := s.Neutron()
	if err != nil || subnetID == "" {
		return nil
	}
	subnet, err := subnets.Get(ctx, neutron, subnetID).Extract()
	if err != nil || subnet == nil {
		return nil
	}
	prefix, err := netip.ParsePrefix(subnet.CIDR)
	if err != nil {
		return nil
	}
	return []netip.Prefix{prefix}
}

// detached reports whether no listener uses the pool, by default or through a policy.
// Octavia then checks none of its members, and they stay OFFLINE.
func (p pool) detached(ctx context.Context) (bool, error) {
	found, err := pools.Get(ctx, p.Octavia, p.id).Extract()
	if err != nil {
		return false, Explain(err, "read pool "+p.id)
	}
	// A reply that lacks the list says nothing.
	return found != nil && found.Listeners != nil && len(found.Listeners) == 0, nil
}

// members reads every page. A reply without a list is an error, never an empty pool.
func (p pool) members(ctx context.Context) (map[cloud.Target]pools.Member, error) {
	all, err := List[pools.Member](ctx, p.Octavia, "members", nil, "lbaas", "pools", p.id, "members")
	members := map[cloud.Target]pools.Member{}
	for _, m := range all {
		if m.ProvisioningStatus != Deleted {
			members[targetOf(m)] = m
		}
	}
	return members, err
}

func targetOf(m pools.Member) cloud.Target { return cloud.NewTarget(m.Address, int32(m.ProtocolPort)) }

// List implements cloud.Backend.
func (c *Connector) List(ctx context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	p, err := c.open(ctx, ref)
	if err != nil {
		return nil, err
	}
	members, err := p.members(ctx)
	if err != nil {
		return nil, err
	}
	var out []cloud.Member
	stuck := p.stuck(ctx)
	for _, t := range cloud.SortedTargets(members) {
		m := members[t]
		out = append(out, cloud.Member{
			Target: t, Handle: m.ID, State: stateOf(m), Reason: m.OperatingStatus,
			Failed: m.ProvisioningStatus == Failed, Stuck: stuck, Weight: m.Weight,
		})
	}
	awaitsCheck := func(m cloud.Member) bool {
		return m.State == cloud.Initial && members[m.Target].ProvisioningStatus != "PENDING_CREATE"
	}
	if !slices.ContainsFunc(out, awaitsCheck) {
		return out, nil
	}
	detached, err := p.detached(ctx)
	if err != nil {
		return nil, err
	}
	for i, m := range out {
		if detached && awaitsCheck(m) {
			out[i].State, out[i].Detached, out[i].Message = cloud.Unused, true, "No listener uses the pool"
		}
	}
	return out, nil
}

func stateOf(m pools.Member) cloud.State {
	switch {
	case m.ProvisioningStatus == Failed:
		return cloud.Unhealthy
	case m.ProvisioningStatus == "PENDING_DELETE":
		return cloud.Draining
	case m.ProvisioningStatus == "PENDING_CREATE":
		return cloud.Initial
	case !m.AdminStateUp || m.Weight == 0:
		// Someone drained it, by hand or by its binding's weight. As Draining it would be registered again.
		return cloud.Unused
	case m.OperatingStatus == "ONLINE":
		return cloud.Healthy
	case m.OperatingStatus == "NO_MONITOR":
		return cloud.Unchecked
	case m.OperatingStatus == "OFFLINE":
		return cloud.Initial
	}
	return cloud.Unhealthy
}
