package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// Serve implements driver.Server. The pools' bindings carry the weights.
func (d *Driver) Serve(ctx context.Context, job *driver.Job, part driver.Part) error {
	var step func(*cloud, context.Context) error
	switch {
	case part == driver.Firewall && builtOf(job).SecurityGroup != "":
		step = (*cloud).admit
	case part == driver.Certificates && job.Active == Name && len(maps.Collect(job.LoadBalancer.TLSListeners())) > 0:
		step = (*cloud).renew
	case part == driver.Checks && job.Active == Name:
		step = (*cloud).endStaleChecks
	case part == driver.Routes && job.Active == Name:
		step = (*cloud).routeAll
	case part == driver.Record && job.Active == Name:
		step = (*cloud).catchUp
	case part == driver.Leftovers && len(job.Record.Uploads)+len(job.Record.Inherited) > 0:
		step = (*cloud).tidy
	default:
		return nil
	}
	c, err := d.open(ctx, job)
	if err != nil {
		return err
	}
	return step(c, ctx)
}

// builtListeners reads the module's listeners, by their keys. One that a build has just deleted is left out.
func (c *cloud) builtListeners(ctx context.Context) (map[string]object, error) {
	if err := c.checkOutput(); err != nil {
		return nil, err
	}
	all, err := c.parts(ctx, "listeners", c.built.LoadBalancer)
	listeners := map[string]object{}
	for key, id := range c.built.Listeners {
		if i := slices.IndexFunc(all, func(l object) bool { return l.ID == id }); i >= 0 {
			listeners[key] = all[i]
		}
	}
	return listeners, err
}

func (c *cloud) routeAll(ctx context.Context) error {
	listeners, err := c.builtListeners(ctx)
	if err != nil {
		return err
	}
	wanted := listenersOf(c.LoadBalancer)
	// HTTPS comes before HTTP, which may redirect to it.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(wanted))) {
		listener, exists := listeners[key]
		switch {
		case c.Closed[key]:
		case exists && listener.Protocol != wanted[key].Protocol:
			// A build is about to replace it, and it must not serve what the new one is meant to.
			delete(wanted, key)
		case !exists:
			return fmt.Errorf("the listener %s has vanished", key)
		default:
			if err := c.route(ctx, key, listener, c.Record.Outputs.Pools[wanted[key].pool]); err != nil {
				return err
			}
		}
	}
	// A port that is no longer asked for closes now, whenever a build gets to delete it.
	for key, listener := range listeners {
		if _, stays := wanted[key]; !stays && listener.On {
			if err := c.setAdminState(ctx, c.built.LoadBalancer, "listener", listener.ID, false); err != nil {
				return err
			}
		}
	}
	return c.attachFloatingIP(ctx)
}

func (c *cloud) route(ctx context.Context, key string, listener object, defaultPool string) error {
	policies, err := policiesOf(c.LoadBalancer, key)
	if err != nil {
		return err
	}
	present, err := c.policies(ctx, listener.ID)
	if err != nil {
		return err
	}
	r := &router{cloud: c, key: key, listener: listener, present: present}
	wanted := table{pool: defaultPool}
	wanted.policies, err = r.ownPolicies(ctx, policies)
	if err != nil {
		return err
	}
	for _, s := range cutover(r.table(), wanted) {
		if err := r.take(ctx, s); err != nil {
			return err
		}
	}
	if err := r.removeUnwanted(ctx, wanted); err != nil || listener.On {
		return err
	}
	return c.setAdminState(ctx, c.built.LoadBalancer, "listener", listener.ID, true)
}

// heartbeat is how often an amphora reports health, unless the cloud's operator has changed that.
const heartbeat = 10 * time.Second

// Check implements driver.Server. It asks Octavia too, since a binding's status can be older than the first check.
func (d *Driver) Check(
	ctx context.Context, job *driver.Job, pool model.Pool, counts v1beta1.TargetCounts,
) (driver.Health, error) {
	t := job.Class.Terraform
	_, monitored := monitorsOf(t, job.LoadBalancer)[pool.Key]
	// Nothing checks a pool before a listener that is on uses it.
	if !monitored || !pool.ServesHTTP() || probingListener(job) == "" {
		return driver.Health{Healthy: true}, nil
	}
	// The members of a split's other Services say nothing of this one's.
	if pool.Mixed && counts.Healthy == 0 {
		return driver.Health{}, nil
	}
	c, err := d.open(ctx, job)
	if err != nil {
		return driver.Health{}, err
	}
	members, err := c.members(ctx, job.Record.Outputs.Pools[pool.Key])
	return driver.Health{
		Healthy: slices.ContainsFunc(members, func(m member) bool { return m.Health == "ONLINE" }),
		// HAProxy calls a new member healthy until its first check has failed.
		Settle: time.Duration(t.MonitorDelay+t.MonitorTimeout)*time.Second + heartbeat,
	}, err
}
