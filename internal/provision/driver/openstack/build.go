package openstack

import (
	"context"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Prepare implements driver.Builder.
func (d *Driver) Prepare(ctx context.Context, job *driver.Job) (prepared driver.Preparation, err error) {
	prepared.Retire = func(ctx context.Context, plan *tofu.Plan) error { return d.retire(ctx, job, plan) }
	c, err := d.open(ctx, job)
	if err != nil {
		return prepared, err
	}
	if err := c.recover(ctx); err != nil || job.Active != Name {
		return prepared, err
	}
	if address := job.LoadBalancer.Settings.FloatingIP; address != "" {
		if err := c.reserveFloatingIP(ctx, address); err != nil {
			return prepared, err
		}
	}
	ref, err := c.uploadAll(ctx)
	if err != nil {
		return prepared, err
	}
	v, err := valueOf(job.Input(), ref)
	if err != nil {
		return prepared, err
	}
	caRefs, err := c.uploadCAs(ctx)
	if err != nil {
		return prepared, err
	}
	v.referToCAs(job.LoadBalancer, func(ca model.CA) string { return caRefs[ca] })
	for key, l := range v.Listeners {
		// A new load balancer has no members until its policies are whole, so its listeners can be on from the start.
		l.On, l.DefaultPool = job.Record.Serving == nil, l.pool
		// The provider keeps omitted versions as they are, and Octavia cannot be told to go back to its own.
		if last := job.Record.Serving; l.Versions == nil && last != nil &&
			last.Settings.Handshakes[key].MinVersion != "" {
			l.Versions = versionsFrom[model.TLS12]
		}
		v.Listeners[key] = l
	}
	prepared.Value = v
	if disowned := disown(c.state); disowned {
		prepared.State = c.state
	}
	return prepared, nil
}

// disown drops the policies and the rules that the first release had in its state. They stay as they are in the cloud.
func disown(s *tofu.State) bool {
	before := len(s.IDs())
	s.Forget(func(r tofu.Resource, _ tofu.Instance) bool {
		isPolicy := (r.Type == TypePolicy || r.Type == TypeRule) && r.Name == "this"
		return r.Module == "" && (isPolicy || r.Type == TypeGroupRule && r.Name == "nodes")
	})
	return len(s.IDs()) < before
}

// retire takes out of service what a plan deletes. OpenTofu deletes a policy rule by rule, and one that is on would
// match too much meanwhile.
func (d *Driver) retire(ctx context.Context, job *driver.Job, plan *tofu.Plan) error {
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
