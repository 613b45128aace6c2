package openstack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// recover deals with what a run left out of the state. What holds an address is adopted. The rest is removed and
// built again, which is safe because nothing takes requests before the state has it.
func (c *cloud) recover(ctx context.Context) error {
	ids, err := c.loadBalancers(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := c.recoverLoadBalancer(ctx, id); err != nil {
			return err
		}
	}
	return c.recoverNetwork(ctx)
}

// adopt puts an object at the built-in module's address for it. It reports false if that is taken.
func (c *cloud) adopt(ctx context.Context, kind string, key any, id string, dependencies ...string) (bool, error) {
	if c.Active != Name {
		return false, nil
	}
	adopted := driver.Adopt(c.state, tofu.Registry+"/"+Provider, kind, "this", key, id, dependencies...)
	if !adopted {
		return false, nil
	}
	c.known[id] = true
	return true, c.SaveState(ctx, c.state)
}

// loadBalancers returns those in the state, and then the others that carry the mark.
func (c *cloud) loadBalancers(ctx context.Context) ([]string, error) {
	var ids []string
	for _, lb := range c.state.Instances(TypeLoadBalancer) {
		ids = append(ids, lb.Text("id"))
	}
	marked, err := c.marked(ctx, c.Octavia, "loadbalancers", "lbaas", "loadbalancers")
	for _, lb := range marked {
		if !c.known[lb.ID] {
			ids = append(ids, lb.ID)
		}
	}
	return ids, err
}

func (c *cloud) recoverLoadBalancer(ctx context.Context, id string) error {
	lb, err := c.Settle(ctx, id)
	if octavia.IsGone(err) {
		return c.forget(ctx, id)
	}
	if err != nil {
		return err
	}
	keep := lb.ProvisioningStatus != octavia.Failed
	if keep && !c.known[id] {
		keep, err = c.adopt(ctx, TypeLoadBalancer, nil, id)
		if err != nil {
			return err
		}
	}
	if keep {
		return c.recoverParts(ctx, id)
	}
	if published := c.Record.Serving != nil && (id == c.built.LoadBalancer || c.known[id]); published {
		why := fmt.Sprintf("load balancer %s is %s and takes no changes. The cloud's operator can fail it over. "+
			"Or Hawser can replace it, which keeps a floating IP but interrupts traffic", id, lb.ProvisioningStatus)
		if err := driver.Hold(c.Approvals, model.Hash("replace", id), why); err != nil {
			return err
		}
	}
	return c.cascade(ctx, id)
}

// cascade deletes a load balancer with all its parts. It is the only way to delete one in ERROR.
func (c *cloud) cascade(ctx context.Context, id string) error {
	for attempt := 0; ; attempt++ {
		lb, err := c.Settle(ctx, id)
		switch {
		case octavia.IsGone(err):
			return c.forget(ctx, id)
		case err != nil:
			return err
		case attempt == 3:
			return fmt.Errorf("load balancer %s is %s after three attempts to delete it", id, lb.ProvisioningStatus)
		}
		err = deleteAt(ctx, c.Octavia, c.Octavia.ServiceURL("lbaas", "loadbalancers", id)+"?cascade=true")
		if err != nil && !strings.Contains(err.Error(), "HTTP 409") {
			return err
		}
	}
}

// forget drops a load balancer that is gone from the state, with its parts if it was the only one.
func (c *cloud) forget(ctx context.Context, id string) error {
	if !c.known[id] {
		return nil
	}
	only := len(c.state.Instances(TypeLoadBalancer)) == 1 && slices.Contains(c.Record.Drivers, Name)
	parts := []string{TypeListener, TypePool, TypeMonitor, TypePolicy, TypeRule}
	c.state.Forget(func(r tofu.Resource, i tofu.Instance) bool {
		return i.Text("id") == id || only && slices.Contains(parts, r.Type)
	})
	c.known = c.state.IDs()
	return c.SaveState(ctx, c.state)
}

// recoverPart removes a marked part that the state lacks, and rewrites one in ERROR, which the provider refuses to
// touch. It reports whether the part is ours and stays.
func (c *cloud) recoverPart(ctx context.Context, lb, kind string, part object, takesRequests bool) (bool, error) {
	known, marked := c.known[part.ID], part.Description == c.Record.OwnerTag()
	switch {
	case known && part.Status == octavia.Failed:
		return true, c.setAdminState(ctx, lb, kind, part.ID, part.On)
	case known || !marked:
		return known && marked, nil
	case takesRequests && c.Record.Serving != nil:
		// No run leaves such a part behind, so the state is an old copy.
		why := fmt.Sprintf("%s %s takes requests and is not in the state, which may be from an old backup. "+
			"Restore a newer one. Or Hawser can rebuild what the state lacks, which interrupts that traffic",
			kind, part.ID)
		if err := driver.Hold(c.Approvals, model.Hash("outdated", lb, fmt.Sprint(c.state.Serial)), why); err != nil {
			return false, err
		}
	}
	return false, c.remove(ctx, lb, collections[kind], part.ID)
}

func (c *cloud) recoverParts(ctx context.Context, lb string) error {
	listeners, err := c.parts(ctx, "listeners", lb)
	if err != nil {
		return err
	}
	var defaultPools []string
	for _, listener := range listeners {
		defaultPools = append(defaultPools, listener.DefaultPool)
		if c.known[listener.ID] && listener.Status == octavia.Failed && listener.Certificate != "" {
			if err := c.revertCertificate(ctx, lb, listener); err != nil {
				return err
			}
		}
		ours, err := c.recoverPart(ctx, lb, "listener", listener, listener.On)
		if err != nil {
			return err
		}
		if !ours {
			continue
		}
		policies, err := c.policies(ctx, listener.ID)
		if err != nil {
			return err
		}
		for _, policy := range policies {
			if c.isOwn(policy) || c.Active == Name && policy.Description == c.Record.OwnerTag() {
				// The router keeps these, and knows them without a state.
				if policy.Status == octavia.Failed {
					err = c.setAdminState(ctx, lb, "l7policy", policy.ID, policy.On)
				}
				if err != nil {
					return err
				}
				continue
			}
			ours, err := c.recoverPart(ctx, lb, "l7policy", policy, policy.On)
			for _, rule := range policy.Rules {
				if err == nil && ours && !c.known[rule.ID] {
					err = c.remove(ctx, lb, "l7policies", policy.ID, "rules", rule.ID)
				}
			}
			if err != nil {
				return err
			}
		}
	}

	pools, err := c.parts(ctx, "pools", lb)
	if err != nil {
		return err
	}
	monitors := monitorsOf(c.Class.Terraform, c.LoadBalancer)
	for _, pool := range pools {
		_, monitored := monitors[pool.Name]
		ours, err := c.recoverPart(ctx, lb, "pool", pool, slices.Contains(defaultPools, pool.ID))
		if err == nil && ours && pool.Monitor != "" && !c.known[pool.Monitor] && monitored {
			err = c.remove(ctx, lb, "healthmonitors", pool.Monitor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cloud) recoverNetwork(ctx context.Context) error {
	ips, err := c.marked(ctx, c.neutron, "floatingips", "floatingips")
	if err != nil {
		return err
	}
	for _, ip := range ips {
		if c.known[ip.ID] {
			continue
		}
		adopted, err := c.adopt(ctx, TypeFloatingIP, 0, ip.ID, TypeLoadBalancer+".this")
		if err == nil && !adopted && (c.LoadBalancer == nil || ip.Address != c.Record.Outputs.IP) {
			err = deleteAt(ctx, c.neutron, c.neutron.ServiceURL("floatingips", ip.ID))
		}
		if err != nil {
			return err
		}
	}

	groups, err := c.marked(ctx, c.neutron, "security_groups", "security-groups")
	if err != nil {
		return err
	}
	for _, group := range groups {
		if !c.known[group.ID] {
			if err := c.removeGroup(ctx, group.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
