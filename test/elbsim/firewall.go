package elbsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
)

// Interface is a network interface. A load balancer reaches a target that has one only as far as its groups' rules
// allow. Targets without an interface are not filtered.
type Interface struct {
	ID, VPC string
	// Instance is empty for an interface that a pod has to itself. An instance's first interface is its primary one.
	Instance string
	// Addresses may hold delegated prefixes too.
	Addresses []string
	Groups    []string
	Tags      map[string]string
	// Managed interfaces, such as EKS Auto Mode's, are listed only on request.
	Managed bool

	deviceIndex int
}

// Rule is an inbound rule.
type Rule struct {
	ID, Protocol     string
	FromPort, ToPort int32
	// Source is a security group's ID or a CIDR range.
	Source      string
	Description string
	Tags        map[string]string
}

// String is, for example, "tcp/8080 from sg-1" or "udp/0-65535 from 10.0.0.0/16".
func (r Rule) String() string {
	if r.FromPort == r.ToPort {
		return fmt.Sprintf("%s/%d from %s", r.Protocol, r.FromPort, r.Source)
	}
	return fmt.Sprintf("%s/%d-%d from %s", r.Protocol, r.FromPort, r.ToPort, r.Source)
}

// SecurityGroup is a security group of DefaultVPC.
type SecurityGroup struct {
	ID string

	sim *Sim
	// The simulator's lock guards the rest.
	tags  map[string]string
	rules []Rule
}

// securityGroupsMade keeps apart the IDs of simulators whose tests share a cluster.
var securityGroupsMade atomic.Int64

// AddSecurityGroup adds a group with tags of these keys.
func (s *Sim) AddSecurityGroup(tagKeys ...string) *SecurityGroup {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &SecurityGroup{ID: fmt.Sprintf("sg-%017x", securityGroupsMade.Add(1)), sim: s, tags: map[string]string{}}
	for _, key := range tagKeys {
		g.tags[key] = "owned"
	}
	s.securityGroups = append(s.securityGroups, g)
	return g
}

func (s *Sim) securityGroup(id string) (*SecurityGroup, error) {
	if at := slices.IndexFunc(s.securityGroups, func(g *SecurityGroup) bool { return g.ID == id }); at >= 0 {
		return s.securityGroups[at], nil
	}
	return nil, refuse("InvalidGroup.NotFound", "The security group '%s' does not exist", id)
}

// AddInterface adds an interface, or replaces the one with the same ID. It returns the ID.
func (s *Sim) AddInterface(eni Interface) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	eni.ID, eni.VPC = cmp.Or(eni.ID, fmt.Sprintf("eni-%017x", len(s.interfaces)+1)), s.vpc(eni.VPC).ID
	s.interfaces = slices.DeleteFunc(s.interfaces, func(other Interface) bool { return other.ID == eni.ID })
	for _, other := range s.interfaces {
		if eni.Instance != "" && other.Instance == eni.Instance {
			eni.deviceIndex++
		}
	}
	s.interfaces = append(s.interfaces, eni)
	return eni.ID
}

// Tag adds a tag to the group.
func (g *SecurityGroup) Tag(key string) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.tags[key] = "true"
}

// Authorize adds rules by hand. It panics if EC2 would refuse.
func (g *SecurityGroup) Authorize(rules ...Rule) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	if err := g.authorize(rules); err != nil {
		panic("elbsim: " + err.Error())
	}
}

// RevokeAll removes every rule by hand.
func (g *SecurityGroup) RevokeAll() {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.rules = nil
}

// Rules returns the rules, in the order in which they were made.
func (g *SecurityGroup) Rules() []Rule {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	rules := slices.Clone(g.rules)
	for i := range rules {
		rules[i].Tags = maps.Clone(rules[i].Tags)
	}
	return rules
}

// Holds returns an error unless the rules are exactly these, each as its String, in any order.
func (g *SecurityGroup) Holds(want ...string) error {
	var got []string
	for _, rule := range g.Rules() {
		got = append(got, rule.String())
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s has the rules %q, want %q", g.ID, got, want)
	}
	return nil
}

// authorize is all or nothing. A rule is a duplicate whatever its description.
func (g *SecurityGroup) authorize(rules []Rule) error {
	after := slices.Clone(g.rules)
	for _, rule := range rules {
		if prefix, err := netip.ParsePrefix(rule.Source); err == nil {
			rule.Source = prefix.Masked().String()
		} else if _, err := g.sim.securityGroup(rule.Source); err != nil {
			return err
		}
		rule.Protocol = cmp.Or(rule.Protocol, "tcp")
		if slices.ContainsFunc(after, func(other Rule) bool { return other.String() == rule.String() }) {
			return refuse("InvalidPermission.Duplicate", "the specified rule %q already exists", rule)
		}
		g.sim.rulesMade++
		tags := map[string]string{}
		maps.Copy(tags, rule.Tags)
		rule.ID, rule.Tags = fmt.Sprintf("sgr-%017x", g.sim.rulesMade), tags
		after = append(after, rule)
	}
	if len(after) > cmp.Or(g.sim.opts.RuleQuota, 60) {
		return refuse("RulesPerSecurityGroupLimitExceeded",
			"The maximum number of rules per security group has been reached.")
	}
	g.rules = after
	return nil
}

func (eni Interface) has(id string) bool {
	addr, err := netip.ParseAddr(id)
	if err != nil {
		return eni.Instance == id && eni.deviceIndex == 0
	}
	return slices.ContainsFunc(eni.Addresses, func(own string) bool {
		return own == id || strings.Contains(own, "/") && within(addr, own)
	})
}

// reaches reports whether the group's load balancer is let in at a port of a target.
func (g *Group) reaches(id string, port int32, protocol string) bool {
	at := slices.IndexFunc(g.sim.interfaces, func(eni Interface) bool { return eni.VPC == g.vpc.ID && eni.has(id) })
	if at < 0 {
		return true
	}
	// The load balancer sends from the first subnet.
	from := g.vpc.Subnets[0].CIDR
	if g.opts.IPv6 {
		from = g.vpc.Subnets[0].IPv6CIDR
	}
	letsIn := func(rule Rule) bool {
		source := slices.Contains(g.opts.SecurityGroups, rule.Source) ||
			strings.Contains(rule.Source, "/") && within(netip.MustParsePrefix(from).Addr().Next(), rule.Source)
		return source && rule.Protocol == protocol && rule.FromPort <= port && port <= rule.ToPort
	}
	return slices.ContainsFunc(g.sim.securityGroups, func(sg *SecurityGroup) bool {
		return slices.Contains(g.sim.interfaces[at].Groups, sg.ID) && slices.ContainsFunc(sg.rules, letsIn)
	})
}

// carries reports whether requests get through to a target.
func (g *Group) carries(t Target) bool {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	if g.opts.Protocol == "UDP" || g.opts.Protocol == "QUIC" {
		return g.reaches(t.ID, t.Port, "udp")
	}
	return g.reaches(t.ID, t.Port, "tcp")
}
