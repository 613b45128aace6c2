package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Route implements driver.Driver.
func (d *Driver) Route(ctx context.Context, job *driver.Job) error {
	if job.Active != Name {
		return nil
	}
	c, err := d.open(ctx, job)
	if err != nil {
		return err
	}
	if err := c.checkOutput(); err != nil {
		return err
	}
	listeners, err := c.parts(ctx, "listeners", c.built.LoadBalancer)
	if err != nil {
		return err
	}
	wanted := listenersOf(job.LoadBalancer)
	// HTTPS comes before HTTP, which may redirect to it.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(c.built.Listeners))) {
		i := slices.IndexFunc(listeners, func(l object) bool { return l.ID == c.built.Listeners[key] })
		if i < 0 {
			return fmt.Errorf("the listener %s has vanished", key)
		}
		if want, ok := wanted[key]; ok {
			if err := c.route(ctx, key, listeners[i], job.Record.Outputs.Pools[want.pool]); err != nil {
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
	if c.built.Version == 0 {
		wanted.policies, err = r.modulesPolicies(policies)
	} else {
		wanted.policies, err = r.ownPolicies(ctx, policies)
	}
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

// Weigh implements driver.Driver. The pools' bindings carry the weights.
func (*Driver) Weigh(context.Context, *driver.Job) error { return nil }

// Disown implements driver.Driver. The policies and the rules stay as they are in the cloud.
func (*Driver) Disown(job *driver.Job, s *tofu.State) bool {
	before := len(s.IDs())
	s.Forget(func(r tofu.Resource, _ tofu.Instance) bool {
		isPolicy := (r.Type == TypePolicy || r.Type == TypeRule) && r.Name == "this"
		return job.Current && r.Module == "" && (isPolicy || r.Type == TypeGroupRule && r.Name == "nodes")
	})
	return len(s.IDs()) < before
}

// heartbeat is how often an amphora reports health, unless the cloud's operator has changed that.
const heartbeat = 10 * time.Second

// Check implements driver.Driver. It asks Octavia, since a binding's status can be older than the first check.
func (d *Driver) Check(
	ctx context.Context, job *driver.Job, pool model.Pool, _ v1beta1.TargetCounts,
) (driver.Health, error) {
	t := job.Class.Terraform
	_, monitored := monitorsOf(t, job.LoadBalancer)[pool.Key]
	// Nothing checks a TCP or UDP pool before its listener uses it.
	if !monitored || !job.Current || !pool.ServesHTTP() {
		return driver.Health{Healthy: true}, nil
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

// Retire implements driver.Driver. OpenTofu deletes a policy rule by rule, and one that is on would match
// too much meanwhile.
func (d *Driver) Retire(ctx context.Context, job *driver.Job, plan *tofu.Plan) error {
	deleted := map[string]bool{}
	for _, change := range plan.Changes {
		deleted[change.ID()] = deleted[change.ID()] || change.Deletes
	}
	delete(deleted, "")
	if builtOf(job).LoadBalancer == "" {
		return nil
	}
	c, err := d.open(ctx, job)
	if err != nil {
		return err
	}
	if old := c.built.FloatingIP; old != "" && (job.Active != Name || old != job.LoadBalancer.Settings.FloatingIP) {
		if err := c.detachFloatingIP(ctx, old); err != nil {
			return err
		}
	}
	if deleted[c.built.SecurityGroup] {
		if err := c.clearPorts(ctx, c.built.SecurityGroup); err != nil {
			return err
		}
	}

	lb := c.built.LoadBalancer
	listeners, err := c.parts(ctx, "listeners", lb)
	if octavia.IsGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	// Port 80 first, so that its redirects end before their target does.
	slices.SortStableFunc(listeners, func(a, b object) int { return len(a.Certificate) - len(b.Certificate) })
	for _, listener := range listeners {
		if !c.known[listener.ID] {
			continue
		}
		if deleted[listener.ID] && listener.On {
			if err := c.setAdminState(ctx, lb, "listener", listener.ID, false); err != nil {
				return err
			}
		}
		policies, err := c.policies(ctx, listener.ID)
		if err != nil {
			return err
		}
		for _, p := range slices.Backward(policies) {
			own := c.isOwn(p)
			toHTTPS := p.Action == actionRedirect && !strings.Contains(p.Name, redirectMark)
			deadEnd := toHTTPS && (own || c.known[p.ID]) && deleted[c.built.Listeners[httpsListener]]
			switch {
			case own && (deleted[p.Pool] || deadEnd): // Octavia does not delete a pool that a policy names.
				err = c.remove(ctx, lb, "l7policies", p.ID)
			case p.On && !deleted[listener.ID] && (deleted[p.ID] || deadEnd):
				err = c.setAdminState(ctx, lb, "l7policy", p.ID, false)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
