package elbsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// asOf is the moment that a call sees.
func (s *Sim) asOf(r *request) time.Time {
	if r.Action.writes() {
		return r.now
	}
	return r.now.Add(-s.opts.ReadLag)
}

func (s *Sim) visible(r *request, g *Group) bool {
	return !g.deleted && r.sees(g.vpc) && !g.created.After(s.asOf(r))
}

func (r *request) sees(v *VPC) bool { return v.Account == r.Account && v.Region == r.Region }

func (s *Sim) findGroup(r *request, match func(*Group) bool) *Group {
	for _, g := range s.groups {
		if match(g) && s.visible(r, g) {
			return g
		}
	}
	return nil
}

func (s *Sim) groupByARN(r *request, groupARN string) (*Group, error) {
	parsed, err := arn.Parse(groupARN)
	foreign := parsed.AccountID != r.Account || parsed.Region != r.Region || parsed.Partition != partition(r.Region)
	if err != nil || !strings.HasPrefix(parsed.Resource, "targetgroup/") || foreign && !s.opts.ForeignARNNotFound {
		return nil, invalid("'%s' is not a valid target group ARN", groupARN)
	}
	if g := s.findGroup(r, func(g *Group) bool { return g.ARN == groupARN }); g != nil {
		return g, nil
	}
	return nil, refuse("TargetGroupNotFound", "Target groups '%s' not found", groupARN)
}

func (s *Sim) groupByLoadBalancer(r *request, balancerARN string) (*Group, error) {
	behindIt := func(g *Group) bool { return balancerARN != "" && g.loadBalancerARN() == balancerARN }
	if g := s.findGroup(r, behindIt); g != nil {
		return g, nil
	}
	return nil, refuse("LoadBalancerNotFound", "Load balancers '%s' not found", balancerARN)
}

func (s *Sim) groupByName(r *request, name string) (*Group, error) {
	if g := s.findGroup(r, func(g *Group) bool { return g.Name == name }); g != nil {
		return g, nil
	}
	return nil, refuse("TargetGroupNotFound", "One or more target groups not found")
}

// lookUp finds a group for each key, or every visible group if there are no keys. One bad key
// fails the whole call.
func (s *Sim) lookUp(r *request, keys []string, find func(*request, string) (*Group, error)) ([]*Group, error) {
	if len(keys) == 0 {
		return slices.DeleteFunc(slices.Clone(s.groups), func(g *Group) bool { return !s.visible(r, g) }), nil
	}
	if len(keys) > 20 {
		return nil, invalid("At most 20 resources may be described at once")
	}
	var groups []*Group
	for _, key := range keys {
		g, err := find(r, key)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func (s *Sim) registerTargets(r *request) ([]element, error) {
	g, err := s.groupByARN(r, r.Group)
	if err != nil {
		return nil, err
	}
	for i, t := range r.Targets {
		hasServerID := r.form.Has(fmt.Sprintf("Targets.member.%d.QuicServerId", i+1))
		if hasServerID != strings.HasSuffix(g.opts.Protocol, "QUIC") {
			return nil, invalid(
				"Target '%s' must have a QUIC server ID if, and only if, the protocol is QUIC or TCP_QUIC", t.ID)
		}
	}
	err = g.register(r.Targets, r.now)
	if err != nil && s.opts.PartialBatches && g.checkBatch(r.Targets) == nil {
		for _, t := range r.Targets {
			_ = g.register([]Target{t}, r.now) // The reply has only the batch's error.
		}
	}
	return nil, err
}

func (s *Sim) deregisterTargets(r *request) ([]element, error) {
	g, err := s.groupByARN(r, r.Group)
	if err != nil {
		return nil, err
	}
	return nil, g.deregister(r.Targets, r.now)
}

func (s *Sim) describeTargetHealth(r *request) ([]element, error) {
	g, err := s.groupByARN(r, r.Group)
	if err != nil {
		return nil, err
	}
	list := g.describe(g.membersAt(s.asOf(r)), s.asOf(r))
	if len(r.Targets) > 0 {
		list = g.pick(list, r.Targets)
	}
	var members []element
	for _, t := range list {
		members = append(members, el(
			"member",
			el("Target", text("Id", t.ID), number("Port", t.Port), text("AvailabilityZone", t.Zone),
				text("QuicServerId", t.ServerID)),
			number("HealthCheckPort", cmp.Or(g.opts.HealthCheckPort, t.Port)),
			el(
				"TargetHealth",
				text("State", t.State),
				text("Reason", t.Reason),
				text("Description", g.description(t.Health)),
			),
			el("AdministrativeOverride", text("State", t.Override)),
		))
	}
	return []element{el("TargetHealthDescriptions", members...)}, nil
}

// pick answers a filtered read. A filter with the wrong zone hides a real target.
func (g *Group) pick(list []TargetHealth, filter []Target) (picked []TargetHealth) {
	for _, want := range filter {
		want = g.withPort(want)
		i := slices.IndexFunc(list, func(t TargetHealth) bool {
			return t.key() == want.key() && (want.Zone == "" || want.Zone == t.Zone)
		})
		if i >= 0 {
			picked = append(picked, list[i])
		} else {
			picked = append(picked, TargetHealth{want, Health{Unused, "Target.NotRegistered"}, noOverride})
		}
	}
	return picked
}

func (s *Sim) describeTargetGroups(r *request) ([]element, error) {
	keys, find := r.list("TargetGroupArns.member"), s.groupByARN
	names, balancer := r.list("Names.member"), r.form.Get("LoadBalancerArn")
	switch {
	case len(keys) > 0 && len(names) > 0, balancer != "" && len(keys)+len(names) > 0:
		return nil, invalid("Only one of load balancer ARN, names and target group ARNs may be specified")
	case len(names) > 0:
		keys, find = names, s.groupByName
	case balancer != "":
		keys, find = []string{balancer}, s.groupByLoadBalancer
	}
	groups, err := s.lookUp(r, keys, find)
	if err != nil {
		return nil, err
	}
	var members []element
	for _, g := range groups {
		members = append(members, g.element())
	}
	return s.elbPage(r, "TargetGroups", members)
}

func (g *Group) element() element {
	family, checkPort := "ipv4", "traffic-port"
	if g.opts.IPv6 {
		family = "ipv6"
	}
	if g.opts.HealthCheckPort != 0 {
		checkPort = strconv.Itoa(int(g.opts.HealthCheckPort))
	}
	return el("member",
		text("TargetGroupArn", g.ARN), text("TargetGroupName", g.Name), text("VpcId", g.vpc.ID),
		text("Protocol", g.opts.Protocol), number("Port", g.opts.Port),
		text("TargetType", g.opts.Type), text("IpAddressType", family),
		text("HealthCheckEnabled", strconv.FormatBool(!g.opts.HealthCheckDisabled)),
		text("HealthCheckProtocol", "HTTP"), text("HealthCheckPort", checkPort), text("HealthCheckPath", "/"),
		number("HealthCheckIntervalSeconds", 30),
		number("HealthyThresholdCount", 5), number("UnhealthyThresholdCount", 2),
		memberList("LoadBalancerArns", g.loadBalancerARN()),
	)
}

func (s *Sim) elbPage(r *request, name string, members []element) ([]element, error) {
	members, next, err := s.page(members, r.form.Get("Marker"), cmp.Or(r.number("PageSize"), 400))
	return []element{el(name, members...), text("NextMarker", next)}, err
}

func (s *Sim) describeTargetGroupAttributes(r *request) ([]element, error) {
	g, err := s.groupByARN(r, r.Group)
	if err != nil {
		return nil, err
	}
	attributes := map[string]string{
		"deregistration_delay.timeout_seconds": strconv.Itoa(int(g.deregistrationDelay().Seconds())),
		"load_balancing.cross_zone.enabled":    string(g.opts.CrossZone),
	}
	if g.opts.LoadBalancer == NLB {
		udp := strings.HasSuffix(g.opts.Protocol, "UDP")
		attributes["preserve_client_ip.enabled"] = strconv.FormatBool(udp || g.opts.Type == InstanceTargets)
		attributes["deregistration_delay.connection_termination.enabled"] = strconv.FormatBool(udp)
	}
	maps.Copy(attributes, g.opts.Attributes)
	return []element{pairList("Attributes", attributes)}, nil
}

func (s *Sim) describeLoadBalancers(r *request) ([]element, error) {
	groups, err := s.lookUp(r, r.list("LoadBalancerArns.member"), s.groupByLoadBalancer)
	if err != nil {
		return nil, err
	}
	names := r.list("Names.member")
	var members []element
	for _, g := range groups {
		if g.opts.LoadBalancer == NoLoadBalancer || len(names) > 0 && !slices.Contains(names, g.Name) {
			continue
		}
		family := "ipv4"
		if g.opts.IPv6 {
			family = "dualstack"
		}
		members = append(members, el("member",
			text("LoadBalancerArn", g.loadBalancerARN()), text("LoadBalancerName", g.Name),
			text("DNSName", cmp.Or(g.address, g.Name+".elb.invalid")),
			text("Type", g.opts.LoadBalancer), text("Scheme", "internal"),
			text("VpcId", g.vpc.ID), text("IpAddressType", family),
			el("State", text("Code", "active")), g.zoneList(), memberList("SecurityGroups", g.opts.SecurityGroups...),
		))
	}
	if len(members) < len(names) {
		return nil, refuse("LoadBalancerNotFound", "One or more load balancers not found")
	}
	return s.elbPage(r, "LoadBalancers", members)
}

func (g *Group) zoneList() element {
	list := el("AvailabilityZones")
	for _, zone := range g.enabledZones() {
		subnetID := ""
		if i := slices.IndexFunc(g.vpc.Subnets, func(s Subnet) bool { return s.Zone == zone }); i >= 0 {
			subnetID = g.vpc.Subnets[i].ID
		}
		list.children = append(list.children, el("member", text("ZoneName", zone), text("SubnetId", subnetID)))
	}
	return list
}

func (s *Sim) describeLoadBalancerAttributes(r *request) ([]element, error) {
	g, err := s.groupByLoadBalancer(r, r.form.Get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	return []element{pairList("Attributes", map[string]string{
		"load_balancing.cross_zone.enabled": strconv.FormatBool(g.opts.LoadBalancer == ALB || g.opts.NLBCrossZone),
	})}, nil
}

func (s *Sim) describeTags(r *request) ([]element, error) {
	arns := r.list("ResourceArns.member")
	if len(arns) == 0 {
		return nil, invalid("Resource ARNs must be specified")
	}
	groups, err := s.lookUp(r, arns, func(r *request, resource string) (*Group, error) {
		if strings.Contains(resource, ":loadbalancer/") {
			return s.groupByLoadBalancer(r, resource)
		}
		return s.groupByARN(r, resource)
	})
	var members []element
	for i, g := range groups {
		members = append(members, el("member", text("ResourceArn", arns[i]), pairList("Tags", g.opts.Tags)))
	}
	return []element{el("TagDescriptions", members...)}, err
}
