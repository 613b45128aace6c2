package elbsim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// DefaultVPC has the ranges 10.0.0.0/16 and fd00:10::/56. Its subnets are 10.0.0.0/18 with
// fd00:10::/64 in zone a, 10.0.64.0/18 in b and 10.0.128.0/18 in c. So 10.0.192.0/18 is in the
// VPC's range but in no subnet, which counts as outside.
const DefaultVPC = "vpc-0a1b2c3d4e5f60001"

// VPC describes a network. Its account and region default to those of DefaultVPC.
type VPC struct {
	ID, Account, Region string
	// CIDRs defaults to the subnets' ranges.
	CIDRs   []string
	Subnets []Subnet
	// PeeredIPv6CIDRs are the only IPv6 ranges outside the VPC that its groups accept.
	PeeredIPv6CIDRs []string
}

// Subnet is part of a VPC. Those that name no zone are spread over a, b and c in turn.
type Subnet struct {
	ID, CIDR, IPv6CIDR, Zone string
}

// Instance is an EC2 instance. By default it is running, in the first zone of DefaultVPC.
type Instance struct {
	ID, VPC, Zone string
	// IPv6 is the primary address that an IPv6 group requires.
	IP, IPv6 string
	Stopped  bool
	Tags     map[string]string
}

// AddVPC adds a VPC and returns its ID.
func (s *Sim) AddVPC(v VPC) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	v.ID = cmp.Or(v.ID, fmt.Sprintf("vpc-0a1b2c3d4e5f6%04x", len(s.vpcs)+1))
	v.Account, v.Region = cmp.Or(v.Account, s.opts.Account), cmp.Or(v.Region, DefaultRegion)
	subnets := v.Subnets
	v.Subnets, v.CIDRs = nil, slices.Clone(v.CIDRs)
	for _, subnet := range subnets {
		v.addSubnet(subnet)
	}
	s.vpcs = append(s.vpcs, &v)
	return v.ID
}

// AddSubnet adds a subnet to a VPC, and a secondary range if it needs one.
func (s *Sim) AddSubnet(vpc string, subnet Subnet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vpc(vpc).addSubnet(subnet)
}

func (v *VPC) addSubnet(subnet Subnet) {
	n := len(v.Subnets)
	subnet.ID = cmp.Or(subnet.ID, fmt.Sprintf("subnet-%s%03x", strings.TrimPrefix(v.ID, "vpc-"), n))
	subnet.Zone = cmp.Or(subnet.Zone, zones(v.Region)[n%zonesPerRegion])
	for _, cidr := range []string{subnet.CIDR, subnet.IPv6CIDR} {
		if cidr != "" && !within(netip.MustParsePrefix(cidr).Addr(), v.CIDRs...) {
			v.CIDRs = append(v.CIDRs, cidr)
		}
	}
	v.Subnets = append(v.Subnets, subnet)
}

func (v *VPC) subnetOf(addr netip.Addr) (Subnet, bool) {
	for _, subnet := range v.Subnets {
		if within(addr, subnet.CIDR, subnet.IPv6CIDR) {
			return subnet, true
		}
	}
	return Subnet{}, false
}

func within(addr netip.Addr, cidrs ...string) bool {
	return slices.ContainsFunc(cidrs, func(cidr string) bool {
		return cidr != "" && netip.MustParsePrefix(cidr).Contains(addr)
	})
}

// vpc panics on an unknown ID, which is a mistake in the test and not a call to answer.
func (s *Sim) vpc(id string) *VPC {
	id = cmp.Or(id, DefaultVPC)
	for _, v := range s.vpcs {
		if v.ID == id {
			return v
		}
	}
	panic("elbsim: no VPC " + id)
}

// AddInstance adds an instance, or replaces the one with the same ID.
func (s *Sim) AddInstance(instance Instance) {
	s.RemoveInstance(instance.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.vpc(instance.VPC)
	instance.VPC, instance.Zone = v.ID, cmp.Or(instance.Zone, zones(v.Region)[0])
	s.instances = append(s.instances, instance)
}

// RemoveInstance terminates an instance. Where it is registered, it turns unused.
func (s *Sim) RemoveInstance(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instances = slices.DeleteFunc(s.instances, func(i Instance) bool { return i.ID == id })
}

func (s *Sim) instance(id string) (Instance, bool) {
	if i := slices.IndexFunc(s.instances, func(i Instance) bool { return i.ID == id }); i >= 0 {
		return s.instances[i], true
	}
	return Instance{}, false
}

const zonesPerRegion = 3

func zones(region string) []string { return []string{region + "a", region + "b", region + "c"} }

// ZoneID returns the ID behind an account's name for a zone. eu-west-1a is euw1-az1 in the
// simulator's own account, and euw1-az2 in every other.
func (s *Sim) ZoneID(account, zone string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.zoneID(account, zone)
}

func (s *Sim) zoneID(account, zone string) string {
	region, index := zone[:len(zone)-1], int(zone[len(zone)-1]-'a')
	if account != s.opts.Account {
		index = (index + 1) % zonesPerRegion
	}
	parts := strings.Split(region, "-")
	short := parts[0]
	for _, part := range parts[1:] {
		short += part[:1]
	}
	return fmt.Sprintf("%s-az%d", short, index+1)
}

func partition(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov"
	}
	return "aws"
}
