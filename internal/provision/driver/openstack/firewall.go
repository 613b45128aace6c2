package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// admit lets the load balancer reach the nodes. It opens before it closes, and closes nothing that a member still needs.
func (c *cloud) admit(ctx context.Context) error {
	group := c.built.SecurityGroup
	if !c.known[group] {
		return nil
	}
	spareRules, err := c.openRules(ctx, group)
	if err != nil {
		return err
	}
	sparePorts, err := c.coverNodes(ctx, group)
	if err != nil || len(spareRules)+len(sparePorts) == 0 {
		return err
	}
	return c.closeUnused(ctx, group, spareRules, sparePorts)
}

// opening is what a rule lets in.
type opening struct {
	Protocol string
	Port     int    `json:"port_range_min"`
	Remote   string `json:"remote_ip_prefix"`
}

type groupRule struct {
	opening
	ID, Description string
	Group           string `json:"security_group_id"`
}

// groupRules lists the rules that carry the mark. Neutron may filter by a description that it leaves out of the reply.
func (c *cloud) groupRules(ctx context.Context, group string) ([]groupRule, error) {
	filter := url.Values{"security_group_id": {group}, "description": {c.Record.OwnerTag()}}
	all, err := octavia.List[groupRule](ctx, c.neutron, "security_group_rules", filter, "security-group-rules")
	return slices.DeleteFunc(all, func(r groupRule) bool {
		return r.Group != group || r.Description != "" && r.Description != c.Record.OwnerTag()
	}), err
}

// source returns the range from which requests reach the nodes.
func (c *cloud) source(ctx context.Context) (netip.Prefix, error) {
	id := memberSubnet(c.Class, c.LoadBalancer)
	subnet, err := subnets.Get(ctx, c.neutron, id).Extract()
	if err != nil {
		return netip.Prefix{}, octavia.Explain(err, "read subnet "+id)
	}
	source, err := netip.ParsePrefix(subnet.CIDR)
	if err != nil {
		return source, fmt.Errorf("read the range of subnet %s: %w", id, err)
	}
	// ovn is no proxy: a request keeps its client's address.
	if c.Class.Terraform.Provider == ovn {
		return source.Addr().Prefix(0)
	}
	return source, nil
}

// openRules adds a rule for each node port that has none, and returns the rules that no pool asks for.
func (c *cloud) openRules(ctx context.Context, group string) ([]groupRule, error) {
	source, err := c.source(ctx)
	if err != nil {
		return nil, err
	}
	present, err := c.groupRules(ctx, group)
	if err != nil {
		return nil, err
	}
	wanted := map[opening]bool{}
	for _, want := range openingsFor(c.LoadBalancer, source) {
		have := wanted[want] || slices.ContainsFunc(present, func(r groupRule) bool { return r.opening == want })
		wanted[want] = true
		if have {
			continue
		}
		if err := c.createRule(ctx, group, c.Record.OwnerTag(), want); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(present, func(r groupRule) bool { return wanted[r.opening] }), nil
}

// openingsFor lists the node ports and the ports of health checks. AdmitMembers opens the ports of pods.
func openingsFor(lb *model.LoadBalancer, source netip.Prefix) (all []opening) {
	add := func(protocol string, port int32) {
		if port != 0 {
			all = append(all, opening{Protocol: protocol, Port: int(port), Remote: source.String()})
		}
	}
	for _, pool := range lb.Pools {
		for _, feed := range pool.Feeds() {
			if pool.Protocol == model.UDP {
				add("udp", feed.NodePort)
			} else {
				add("tcp", feed.NodePort)
			}
			add("tcp", feed.Check.Port)
		}
	}
	return all
}

func (c *cloud) createRule(ctx context.Context, group, mark string, want opening) error {
	options := rules.CreateOpts{
		SecGroupID:     group,
		Description:    mark,
		Direction:      rules.DirIngress,
		EtherType:      rules.EtherType4,
		Protocol:       rules.RuleProtocol(want.Protocol),
		PortRangeMin:   want.Port,
		PortRangeMax:   want.Port,
		RemoteIPPrefix: want.Remote,
	}
	if strings.Contains(want.Remote, ":") {
		options.EtherType = rules.EtherType6
	}
	err := rules.Create(ctx, c.neutron, options).Err
	// Someone else's rule may allow the same. A quota is a 409 too.
	exists := gophercloud.ResponseCodeIs(err, http.StatusConflict) && strings.Contains(err.Error(), "already exists")
	if err != nil && !exists {
		return octavia.Explain(err, fmt.Sprint("open port ", want.Port))
	}
	return nil
}

// coverNodes puts the group on the nodes' ports, and returns the other ports that have it.
func (c *cloud) coverNodes(ctx context.Context, group string) ([]port, error) {
	nodes := c.Nodes()
	if len(nodes) == 0 {
		return nil, nil
	}
	all, err := c.ports(ctx)
	if err != nil {
		return nil, err
	}
	var spare []port
	for _, p := range all {
		carried := func(n model.Node) bool { return p.carries(n, memberSubnet(c.Class, c.LoadBalancer)) }
		switch {
		case p.takesGroups() && slices.ContainsFunc(nodes, carried):
			if err := c.setGroup(ctx, p, group, true); err != nil {
				return nil, err
			}
		case slices.Contains(p.Groups, group):
			spare = append(spare, p)
		}
	}
	return spare, nil
}

type member struct {
	Address string
	Port    int    `json:"protocol_port"`
	Health  string `json:"operating_status"`
}

func (c *cloud) members(ctx context.Context, pool string) ([]member, error) {
	return octavia.List[member](ctx, c.Octavia, "members", nil, "lbaas", "pools", pool, "members")
}

func (c *cloud) closeUnused(ctx context.Context, group string, spareRules []groupRule, sparePorts []port) error {
	addresses, numbers := map[string]bool{}, map[int]bool{}
	for _, pool := range c.Record.Outputs.Pools {
		members, err := c.members(ctx, pool)
		if err != nil && !octavia.IsGone(err) {
			return err
		}
		for _, m := range members {
			addresses[m.Address], numbers[m.Port] = true, true
		}
	}
	var outcome error
	for _, r := range spareRules {
		if numbers[r.Port] {
			outcome = driver.ErrMembersRemain
		} else if err := deleteAt(ctx, c.neutron, c.neutron.ServiceURL("security-group-rules", r.ID)); err != nil {
			return err
		}
	}
	for _, p := range sparePorts {
		if slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool { return addresses[ip.IPAddress] }) {
			outcome = driver.ErrMembersRemain
		} else if err := c.setGroup(ctx, p, group, false); err != nil {
			return err
		}
	}
	return outcome
}
