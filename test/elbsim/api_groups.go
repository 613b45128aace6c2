package elbsim

import (
	"cmp"
	"regexp"
	"slices"
)

var groupName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?$`)

// balancerFor has the protocols that a new group may have.
var balancerFor = map[string]LoadBalancer{"HTTP": ALB, "HTTPS": ALB, "TCP": NLB, "TLS": NLB, "UDP": NLB, "TCP_UDP": NLB}

// createTargetGroup differs from AWS in one way: the group is behind a load balancer from the start. That spares a
// user of the sandbox the calls that make one, and its listener. NoLoadBalancer in CreatedGroups turns that off.
func (s *Sim) createTargetGroup(r *request) ([]element, error) {
	opts := s.opts.CreatedGroups
	opts.Name, opts.VPC = r.form.Get("Name"), r.form.Get("VpcId")
	opts.Type = cmp.Or(TargetType(r.form.Get("TargetType")), InstanceTargets)
	opts.IPv6 = r.form.Get("IpAddressType") == "ipv6"
	opts.Protocol, opts.Port = r.form.Get("Protocol"), int32(r.number("Port"))
	opts.HealthCheckPort = int32(r.number("HealthCheckPort"))
	opts.Tags = r.tags("Tags.member")
	detached := opts.LoadBalancer == NoLoadBalancer
	if !detached {
		opts.LoadBalancer = balancerFor[opts.Protocol]
	}
	switch {
	case !groupName.MatchString(opts.Name):
		return nil, invalid("Target group name '%s' must be 1 to 32 letters, digits and inner hyphens", opts.Name)
	case opts.Type != IPTargets && opts.Type != InstanceTargets:
		return nil, invalid("The simulator creates groups of target type ip and instance, not '%s'", opts.Type)
	case balancerFor[opts.Protocol] == "":
		return nil, invalid("A protocol must be specified, as one of HTTP, HTTPS, TCP, TLS, UDP and TCP_UDP")
	case opts.Port < 1 || opts.Port > 65535:
		return nil, invalid("A port from 1 to 65535 must be specified")
	case opts.VPC == "":
		return nil, invalid("A VPC ID must be specified")
	case !slices.ContainsFunc(s.vpcs, func(v *VPC) bool { return v.ID == opts.VPC && r.sees(v) }):
		return nil, invalid("The VPC ID '%s' is not found", opts.VPC)
	}

	// The call can be repeated: with the same settings it returns the group that exists.
	g := s.findGroup(r, func(g *Group) bool { return g.Name == opts.Name })
	if g == nil {
		g = s.addGroup(opts)
	} else if !g.hasSettings(opts) {
		return nil, refuse("DuplicateTargetGroupName",
			"A target group with the same name '%s' exists, but with different settings", opts.Name)
	}
	if !detached {
		g.listen()
	}
	return []element{el("TargetGroups", g.element())}, nil
}

func (g *Group) hasSettings(opts GroupOptions) bool {
	return g.vpc.ID == opts.VPC && g.opts.Type == opts.Type && g.opts.IPv6 == opts.IPv6 &&
		g.opts.Protocol == opts.Protocol && g.opts.Port == opts.Port && g.opts.HealthCheckPort == opts.HealthCheckPort
}

// deleteTargetGroup takes the group's load balancer with it.
func (s *Sim) deleteTargetGroup(r *request) ([]element, error) {
	g, err := s.groupByARN(r, r.Group)
	if err != nil {
		return nil, err
	}
	g.delete()
	return nil, nil
}
