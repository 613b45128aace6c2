package elbsim

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const zoneAll = "all"

var privateRanges = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"}

// missingZoneWordings rotate, because AWS words this refusal in several ways and no client should
// depend on one.
var missingZoneWordings = []string{
	"The IP address '%s' is not within the VPC, so an Availability Zone is required",
	"You must specify an Availability Zone for IP address '%s', which is outside the target group's VPC",
	"Availability zone must be set to 'all' or a zone name for the following targets: %s",
}

func (g *Group) withPort(t Target) Target {
	t.Port = cmp.Or(t.Port, g.opts.Port)
	if addr, err := netip.ParseAddr(t.ID); err == nil {
		t.ID = addr.String()
	}
	return t
}

// register is all or nothing.
func (g *Group) register(targets []Target, now time.Time) error {
	if err := g.checkBatch(targets); err != nil {
		return err
	}
	if err := g.checkServerIDs(targets); err != nil {
		return err
	}
	placed, err := g.place(targets)
	if err != nil {
		return err
	}
	if err := g.checkQuota(placed, now); err != nil {
		return err
	}
	g.beforeChange(now)
	for key, zone := range placed {
		// By default, registering a registered target changes nothing, not even its zone.
		if old, ok := g.members[key]; !ok || !old.deregistered.IsZero() {
			g.members[key] = member{
				zone:         zone,
				serverID:     g.serverIDOf(key, targets),
				registered:   now,
				trafficUntil: old.trafficUntil,
				dictated:     g.dictated[key],
			}
		} else if g.sim.opts.ZoneFollowsLast {
			old.zone = zone
			g.members[key] = old
		}
	}
	return nil
}

// deregister ignores targets that are unknown or already draining.
func (g *Group) deregister(targets []Target, now time.Time) error {
	if err := g.checkBatch(targets); err != nil {
		return err
	}
	for _, t := range targets {
		if addr, err := netip.ParseAddr(t.ID); err == nil && t.Zone == "" && g.sim.opts.DeregisterNeedsZone {
			if _, inside := g.vpc.subnetOf(addr); !inside {
				return g.missingZone(t.ID)
			}
		}
	}
	g.beforeChange(now)
	maps.DeleteFunc(g.members, func(_ Target, m member) bool { return g.drained(m, now) && now.After(m.trafficUntil) })
	for _, t := range targets {
		key := g.withPort(t).key()
		m, ok := g.members[key]
		if !ok || !m.deregistered.IsZero() {
			continue
		}
		if g.health(key, m, now).inService() {
			m.trafficUntil = now.Add(g.opts.StopLag)
		}
		m.deregistered = now
		g.members[key] = m
		delete(g.dictated, key)
	}
	return nil
}

// checkBatch holds the rules that both writes share.
func (g *Group) checkBatch(targets []Target) error {
	if len(targets) == 0 {
		return invalid("Targets must be specified")
	}
	if limit := g.sim.opts.MaxBatch; limit > 0 && len(targets) > limit {
		return invalid("At most %d targets may be specified", limit)
	}
	for _, t := range targets {
		addr, err := netip.ParseAddr(t.ID)
		switch {
		case t.Port < 0 || t.Port > 65535:
			return invalid("Port %d is not between 1 and 65535", t.Port)
		case g.opts.Type == LambdaTargets:
			return invalid("'%s' is not a Lambda function's ARN", t.ID)
		case g.opts.Type == InstanceTargets && !strings.HasPrefix(t.ID, "i-"):
			return invalid("Instance ID '%s' is not valid", t.ID)
		case g.opts.Type == InstanceTargets && t.Zone != "":
			return invalid("An Availability Zone is not supported for instance target '%s'", t.ID)
		case g.opts.Type == IPTargets && g.opts.IPv6 && (err != nil || !addr.Is6()):
			return invalid("The IP address '%s' is not a valid IPv6 address", t.ID)
		case g.opts.Type == IPTargets && !g.opts.IPv6 && (err != nil || !addr.Is4()):
			return invalid("The IP address '%s' is not a valid IPv4 address", t.ID)
		}
	}
	return nil
}

// place returns the zone of each target, or why AWS would refuse the batch.
func (g *Group) place(targets []Target) (map[Target]string, error) {
	placed := map[Target]string{}
	offenders := map[string][]string{}
	for _, t := range targets {
		t = g.withPort(t)
		if g.opts.Type == IPTargets {
			zone, err := g.placeAddress(t)
			if err != nil {
				return nil, err
			}
			placed[t.key()] = zone
			continue
		}
		instance, known := g.sim.instance(t.ID)
		var fault string
		switch {
		case !known:
			fault = "are not valid instances"
		case instance.Stopped:
			fault = "are not in a running state and cannot be registered"
		case instance.VPC != g.vpc.ID:
			fault = "are not in the target group VPC '" + g.vpc.ID + "'"
		case g.opts.IPv6 && instance.IPv6 == "":
			fault = "have no primary IPv6 address"
		default:
			placed[t.key()] = instance.Zone
			continue
		}
		offenders[fault] = append(offenders[fault], t.ID)
	}
	if len(offenders) == 0 {
		return placed, nil
	}
	// One reply names one kind of fault, and its quoting varies.
	fault := slices.Min(slices.Collect(maps.Keys(offenders)))
	g.sim.refusals++
	separator := []string{"', '", ", "}[g.sim.refusals%2]
	return nil, refuse("InvalidTarget", "The following targets %s: '%s'",
		fault, strings.Join(offenders[fault], separator))
}

func (g *Group) placeAddress(t Target) (zone string, err error) {
	addr := netip.MustParseAddr(t.ID)
	if t.Zone != "" && t.Zone != zoneAll && !slices.Contains(zones(g.vpc.Region), t.Zone) {
		return "", invalid("The Availability Zone '%s' is not valid", t.Zone)
	}
	if subnet, inside := g.vpc.subnetOf(addr); inside {
		if t.Zone != "" && t.Zone != subnet.Zone {
			return "", invalid("The IP address '%s' is within the VPC, and its Availability Zone cannot be '%s'",
				t.ID, t.Zone)
		}
		return subnet.Zone, nil
	}
	switch {
	case addr.Is4() && !within(addr, privateRanges...), addr.Is6() && !within(addr, g.vpc.PeeredIPv6CIDRs...):
		return "", invalid("The IP address '%s' is not in a range that can be registered", t.ID)
	case t.Zone == "":
		return "", g.missingZone(t.ID)
	case g.opts.LoadBalancer == ALB && g.crossZone():
		return zoneAll, nil
	case g.opts.LoadBalancer == ALB && t.Zone == zoneAll:
		return "", invalid("Availability Zone 'all' cannot be used for '%s' while cross-zone load balancing is off",
			t.ID)
	}
	return t.Zone, nil
}

func (g *Group) missingZone(id string) error {
	g.sim.refusals++
	return invalid(missingZoneWordings[g.sim.refusals%len(missingZoneWordings)], id)
}

func (g *Group) checkQuota(placed map[Target]string, now time.Time) error {
	after := maps.Clone(placed)
	grows := len(placed)
	for key, m := range g.members {
		if m.deregistered.IsZero() || g.sim.opts.DrainingCountsTowardQuota && !g.drained(m, now) {
			if _, again := placed[key]; again {
				grows--
			}
			after[key] = m.zone
		}
	}
	perZone, fullest := map[string]int{}, 0
	for _, zone := range after {
		perZone[zone]++
		fullest = max(fullest, perZone[zone])
	}
	if g.crossZone() {
		fullest = len(after)
	}
	overNLB := g.opts.Quota == 0 && g.opts.LoadBalancer == NLB && fullest > 500
	if grows > 0 && (len(after) > cmp.Or(g.opts.Quota, 1000) || overNLB) {
		return refuse("TooManyTargets", "The limit on the number of targets has been reached")
	}
	return nil
}
