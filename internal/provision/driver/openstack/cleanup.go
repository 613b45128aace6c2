package openstack

import (
	"context"
	"path"
	"slices"

	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/state"
)

// tidy removes the certificates that no listener has, and what an import left.
func (c *cloud) tidy(ctx context.Context) error {
	used, err := c.certificatesInUse(ctx)
	if err != nil {
		return err
	}
	if err := c.removeUploads(ctx, used); err != nil || c.Active != Name {
		return err
	}
	// Inherited objects go in the order of the list, which puts users before what they use.
	var kept []state.Object
	for _, o := range c.Record.Inherited {
		keepsContainer := slices.ContainsFunc(kept, func(k state.Object) bool { return k.Type == TypeContainer })
		needed := o.Type == TypeSecurityGroup && c.built.SecurityGroup == "" ||
			o.Type == TypeContainer && used[path.Base(o.ID)] ||
			o.Type == TypeSecret && keepsContainer
		if needed {
			kept = append(kept, o)
		} else if err := c.removeInherited(ctx, o); err != nil {
			return err
		}
	}
	c.Record.Inherited = kept
	return nil
}

func (c *cloud) removeInherited(ctx context.Context, o state.Object) error {
	switch o.Type {
	case TypePolicy:
		return c.remove(ctx, c.built.LoadBalancer, "l7policies", o.ID)
	case TypePool:
		return c.remove(ctx, c.built.LoadBalancer, "pools", o.ID)
	case TypeSecurityGroup:
		return c.removeGroup(ctx, o.ID)
	}
	barbican, err := c.Barbican()
	if err != nil {
		return err
	}
	collection := "secrets"
	if o.Type == TypeContainer {
		collection = "containers"
	}
	return deleteAt(ctx, barbican, barbican.ServiceURL(collection, path.Base(o.ID)))
}

// Demolish implements driver.Builder. It serves custom templates too, since no destroy can remove a load
// balancer in ERROR.
func (d *Driver) Demolish(ctx context.Context, job *driver.Job) (func(context.Context) error, error) {
	if slices.Contains(job.Record.Drivers, Name) {
		return func(ctx context.Context) error { return d.sweep(ctx, job) }, d.demolish(ctx, job)
	}
	s, err := job.Record.State()
	if err != nil || len(s.Instances(TypeLoadBalancer)) == 0 || job.OwnProvider["openstack"] {
		return nil, err
	}
	return nil, d.demolish(ctx, job)
}

func (d *Driver) demolish(ctx context.Context, job *driver.Job) error {
	c, err := d.open(ctx, job)
	if err != nil {
		return err
	}
	if job.KeepsAddress {
		if err := c.keepFloatingIP(ctx); err != nil {
			return err
		}
	}
	ids, err := c.loadBalancers(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := c.cascade(ctx, id); err != nil {
			return err
		}
	}
	// The group is not left to OpenTofu. While it exists, a registration that is under way can put it back on a port,
	// and OpenTofu would wait ten minutes for that port to let go.
	if group := c.built.SecurityGroup; group != "" && c.known[group] {
		return c.removeGroup(ctx, group)
	}
	return nil
}

// sweep removes what was never in the state.
func (d *Driver) sweep(ctx context.Context, job *driver.Job) error {
	c, err := d.open(ctx, job)
	if err != nil {
		return err
	}
	if err := c.recoverNetwork(ctx); err != nil {
		return err
	}
	for _, o := range job.Record.Inherited {
		if o.Type == TypePolicy || o.Type == TypePool {
			continue // They went with the load balancer.
		}
		if err := c.removeInherited(ctx, o); err != nil {
			return err
		}
	}
	return c.removeUploads(ctx, nil)
}
