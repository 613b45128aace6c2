package openstack

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

type port struct {
	ID       string
	Device   string     `json:"device_id"`
	Groups   []string   `json:"security_groups"`
	Secured  *bool      `json:"port_security_enabled"`
	Revision *int       `json:"revision_number"`
	FixedIPs []ports.IP `json:"fixed_ips"`
}

// carries goes by the server's ID where the node has one, since two networks can use one address.
func (p port) carries(node model.Node, subnet string) bool {
	sameServer := node.InstanceID != "" && p.Device == node.InstanceID
	return slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool {
		return ip.IPAddress == node.Address && (ip.SubnetID == subnet || sameServer)
	})
}

// takesGroups reports whether the port has port security.
func (p port) takesGroups() bool { return p.Secured == nil || *p.Secured }

func (c *cloud) ports(ctx context.Context) ([]port, error) {
	fields := []string{"id", "device_id", "security_groups", "port_security_enabled", "revision_number", "fixed_ips"}
	return octavia.List[port](ctx, c.neutron, "ports", url.Values{"fields": fields}, "ports")
}

// clearPorts takes a security group off every port.
func (c *cloud) clearPorts(ctx context.Context, group string) error {
	all, err := c.ports(ctx)
	if err != nil {
		return err
	}
	for _, p := range all {
		if err := c.setGroup(ctx, p, group, false); err != nil {
			return err
		}
	}
	return nil
}

func (c *cloud) setGroup(ctx context.Context, p port, group string, wanted bool) error {
	if err := c.writeGroups(ctx, p, group, wanted); err != nil && !octavia.IsGone(err) {
		return octavia.Explain(err, "change the security groups of port "+p.ID)
	}
	return nil
}

// writeGroups writes against the port's revision, because Neutron replaces the whole list.
func (c *cloud) writeGroups(ctx context.Context, p port, group string, wanted bool) error {
	for attempt := 0; slices.Contains(p.Groups, group) != wanted; attempt++ {
		if p.Groups == nil {
			return errors.New("the reply does not list its present ones")
		}
		// The copy is never nil, because Neutron takes [] but not null.
		groups := slices.DeleteFunc(slices.Clone(p.Groups), func(g string) bool { return g == group })
		if wanted {
			groups = append(groups, group)
		}
		change := ports.UpdateOpts{SecurityGroups: &groups, RevisionNumber: p.Revision}
		err := ports.Update(ctx, c.neutron, p.ID, change).Err
		if attempt == 10 || !gophercloud.ResponseCodeIs(err, http.StatusPreconditionFailed) {
			return err
		}
		if err := ports.Get(ctx, c.neutron, p.ID).ExtractInto(&p); err != nil {
			return err
		}
	}
	return nil
}

func (c *cloud) removeGroup(ctx context.Context, group string) error {
	if err := c.clearPorts(ctx, group); err != nil {
		return err
	}
	return deleteAt(ctx, c.neutron, c.neutron.ServiceURL("security-groups", group))
}

func (c *cloud) findFloatingIP(ctx context.Context, address string) (*object, error) {
	filter := url.Values{"floating_ip_address": {address}}
	all, err := octavia.List[object](ctx, c.neutron, "floatingips", filter, "floatingips")
	if i := slices.IndexFunc(all, func(o object) bool { return o.Address == address }); i >= 0 {
		return &all[i], err
	}
	return nil, err
}

// usableFloatingIP finds an existing floating IP that is free, or already this load balancer's.
func (c *cloud) usableFloatingIP(ctx context.Context, address string) (*object, error) {
	unavailable := func(why string) error {
		return problem.Errorf(problem.Wait, "FloatingIPUnavailable", "the floating IP %s %s", address, why)
	}
	ip, err := c.findFloatingIP(ctx, address)
	switch {
	case err != nil:
		return nil, err
	case ip == nil:
		return nil, unavailable("does not exist in this project")
	case ip.Port != "" && ip.Port != c.vipPort():
		return nil, unavailable("is in use by port " + ip.Port + "; detach it there first")
	case strings.HasPrefix(ip.Description, "hawser:") && ip.Description != c.Record.OwnerTag():
		return nil, unavailable("belongs to another of Hawser's load balancers")
	}
	return ip, nil
}

func (c *cloud) vipPort() string {
	for _, lb := range c.state.Instances(TypeLoadBalancer) {
		if lb.Text("id") == c.built.LoadBalancer {
			return lb.Text("vip_port_id")
		}
	}
	return ""
}

// reserveFloatingIP checks the annotation before anything is built. Naming the address that Hawser allocated
// hands it to the user.
func (c *cloud) reserveFloatingIP(ctx context.Context, address string) error {
	ip, err := c.usableFloatingIP(ctx, address)
	if err != nil {
		return err
	}
	return c.handOver(ctx, ip)
}

// keepFloatingIP hands the load balancer's floating IP to the user, if it has one.
func (c *cloud) keepFloatingIP(ctx context.Context) error {
	ip, err := c.findFloatingIP(ctx, c.Record.Outputs.IP)
	if err != nil || ip == nil {
		return err
	}
	return c.handOver(ctx, ip)
}

// handOver makes sure that neither OpenTofu nor a sweep deletes a floating IP.
func (c *cloud) handOver(ctx context.Context, ip *object) error {
	if ip.Description == c.Record.OwnerTag() {
		unmark := floatingips.UpdateOpts{Description: new("")}
		if err := floatingips.Update(ctx, c.neutron, ip.ID, unmark).Err; err != nil {
			return octavia.Explain(err, "release floating IP "+ip.Address)
		}
	}
	if !c.known[ip.ID] {
		return nil
	}
	c.state.Forget(func(_ tofu.Resource, i tofu.Instance) bool { return i.Text("id") == ip.ID })
	return c.SaveState(ctx, c.state)
}

func (c *cloud) attachFloatingIP(ctx context.Context) error {
	address := c.built.FloatingIP // Another that is asked for may be waiting for approval.
	if address == "" {
		return nil
	}
	ip, err := c.usableFloatingIP(ctx, address)
	if err != nil || ip.Port != "" {
		return err
	}
	return c.moveFloatingIP(ctx, ip, c.vipPort())
}

func (c *cloud) detachFloatingIP(ctx context.Context, address string) error {
	ip, err := c.findFloatingIP(ctx, address)
	if err != nil || ip == nil || ip.Port == "" || ip.Port != c.vipPort() {
		return err
	}
	return c.moveFloatingIP(ctx, ip, "")
}

// moveFloatingIP fails if anyone touched the address since it was read.
func (c *cloud) moveFloatingIP(ctx context.Context, ip *object, port string) error {
	move := floatingips.UpdateOpts{PortID: &port, RevisionNumber: &ip.Revision}
	if err := floatingips.Update(ctx, c.neutron, ip.ID, move).Err; err != nil {
		return octavia.Explain(err, "move floating IP "+ip.Address)
	}
	return nil
}
