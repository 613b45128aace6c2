package provision

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// This file is the serve lane: all that needs no run. It goes by the objects as they are now, and a build that is long,
// held or failing stops none of it.

// serve does as much of a goal as it can, and returns the blueprint that a build should have next. module describes
// the goal's driver. gates says whether routes can wait for their pools.
func (c *converger) serve(
	ctx context.Context, goal *state.Blueprint, module driver.Traits, gates bool,
) (*state.Blueprint, error) {
	lb := c.history.refusals.mark(goal.LoadBalancer)
	if module.SwitchesRoutes {
		lb = lb.WithErrorPool()
	}
	if c.DryRun || c.record.Blueprint == nil || c.record.Outputs.Address() == "" {
		c.survey.noteRefusals(c.history.refusals, lb, &model.LoadBalancer{})
		return goal.With(c.withoutRefused(lb)), nil
	}
	// A split that waits for its successor still serves, so it still follows its Services.
	former := c.serving()
	if c.built.SwitchesRoutes {
		former = model.WithAborts(former, lb)
	}
	former, formerErr := c.markDead(ctx, former)
	lb, err := c.markDead(ctx, lb)
	if err := cmp.Or(err, formerErr); err != nil {
		return goal, err
	}
	c.followMembers(ctx, model.Beside(former, lb))
	// The firewall opens before a member is added, or its first health checks would fail.
	errs := []error{c.serveChecks(ctx), c.serveFirewall(ctx), c.binder.bind(ctx)}

	switches := c.built.SwitchesRoutes && module.Name == c.built.Name
	if err := c.takeSurvey(ctx, lb, switches, gates); err != nil {
		return c.record.Blueprint, err
	}
	target := model.Gate(c.serving(), lb, c.survey.Obstacles)
	if !switches {
		if !c.built.SwitchesRoutes {
			errs = append(errs, c.serveCertificates(ctx, target))
		}
		errs = append(errs, c.serveLeftovers(ctx))
		return goal.With(target.Without(c.survey.Closed)), cmp.Or(errs...)
	}
	if !c.history.build.replaces(c.record) {
		errs = append(errs, c.serveCertificates(ctx, target), c.serveRoutes(ctx, target))
	}
	if cmp.Or(errs...) == nil && !model.Reroutes(c.serving(), target.Without(c.survey.Closed)) {
		errs = append(errs, c.serveLeftovers(ctx))
	}
	return goal.With(model.Beside(c.serving(), target)), cmp.Or(errs...)
}

// catchUp comes before all else that goes by the record, since that may have been restored. No route is written until
// it has succeeded. asked may be nil.
func (c *converger) catchUp(ctx context.Context, asked *model.LoadBalancer) error {
	h := c.history
	switch {
	case h.caughtUp || c.DryRun:
	case !c.built.SwitchesRoutes || c.record.Serving == nil || c.record.Outputs.Listeners == nil:
		h.caughtUp = true
	case h.build == nil:
		err := c.servePart(ctx, driver.Record, c.job(cmp.Or(asked, c.record.Serving)))
		h.caughtUp = err == nil
		return err
	}
	return nil
}

// serving is empty for a load balancer that serves nothing yet.
func (c *converger) serving() *model.LoadBalancer {
	return cmp.Or(c.record.Serving, &model.LoadBalancer{})
}

// withoutRefused is for a first build, in which nothing else has to wait.
func (c *converger) withoutRefused(lb *model.LoadBalancer) *model.LoadBalancer {
	if len(c.survey.refused) == 0 {
		return lb
	}
	gated := model.Gate(&model.LoadBalancer{}, lb, c.survey.Obstacles)
	return gated.MapPools(func(pool *model.Pool) { pool.Standby = false })
}

// job describes a step on what has been built.
func (c *converger) job(lb *model.LoadBalancer) *driver.Job {
	return &driver.Job{
		Record: c.record, Class: c.record.Blueprint.Class, LoadBalancer: lb, Active: c.built.Name,
		Closed: c.survey.Closed, Approvals: c.retries.approvals, Nodes: c.cluster.Nodes, Save: c.save,
	}
}

// servePart has the drivers serve one part, unless they already have with these inputs. Nothing of that is stored, so
// a new process looks at each part once, and finishes what a killed one began.
func (c *converger) servePart(ctx context.Context, part driver.Part, job *driver.Job, inputs ...any) error {
	text, err := json.Marshal(append(inputs, part, c.record.Outputs.Driver))
	if err != nil {
		return err
	}
	signature := model.Hash(string(text))
	last := c.history.served[part]
	if last == signature {
		return nil
	}
	job.Verify = last == ""
	return c.retries.attempt(signature, func() error {
		delete(c.history.served, part)
		err := c.limiter.withTimeout(ctx, func(ctx context.Context) error { return c.take(ctx, job, part) })
		if err = cmp.Or(err, c.cluster.Err); err == nil {
			c.history.served[part] = signature
		}
		return c.noteRefusal(ctx, err)
	})
}

// take serves a part with every driver that has acted for this load balancer.
func (c *converger) take(ctx context.Context, job *driver.Job, part driver.Part) error {
	for _, d := range driversOf(c.record, c.Drivers) {
		if err := d.Serve(ctx, job, part); err != nil {
			return err
		}
	}
	return nil
}

// noteRefusal has the next pass go on without what the cloud will not take.
func (c *converger) noteRefusal(ctx context.Context, err error) error {
	if noRoom, ok := errors.AsType[*driver.NoRoomError](err); ok {
		c.history.refusals.add(noRoom.Key, noRoom.Error())
		c.next.within(minWakeup)
	}
	return refuseCertificate(ctx, c.record, c.save, err)
}

// followMembers takes new weights, node ports and health at once. The bindings get them from the record.
func (c *converger) followMembers(ctx context.Context, lb *model.LoadBalancer) {
	applied := c.record.Blueprint.LoadBalancer
	if c.built.Name != "" && !c.built.SwitchesRoutes && model.Reweighs(applied, lb) {
		if err := c.serveWeights(ctx, model.Refresh(applied, lb)); err != nil {
			c.report.log.Warn("cannot set new weights ahead of a run", "error", err)
			return
		}
	}
	c.record.Blueprint = c.record.Blueprint.With(model.Refresh(applied, lb))
	if c.record.Serving != nil {
		c.record.Serving = model.Refresh(c.record.Serving, lb)
	}
}

// serveWeights is for a driver whose module has the weights too. If it ends half way, a run puts them in order.
func (c *converger) serveWeights(ctx context.Context, lb *model.LoadBalancer) error {
	if build := c.history.build; build != nil {
		build.reweighed = true
		if build.replaces(c.record) {
			return errors.New("a run is changing the same rules")
		}
	}
	applied := c.record.Fingerprint
	c.record.Fingerprint = ""
	if err := c.save(ctx); err != nil {
		return err
	}
	job := c.job(lb)
	if rendering, err := c.Renderer.Render(c.record.Identity, c.record.Blueprint, c.cluster.Nodes); err == nil {
		job.OwnProvider = rendering.Providers
	}
	err := c.limiter.withTimeout(ctx, func(ctx context.Context) error { return c.take(ctx, job, driver.Weights) })
	if err == nil {
		c.record.Fingerprint = applied
		c.report.log.Info("weights changed")
	}
	return err
}

func (c *converger) serveChecks(ctx context.Context) error {
	stale := slices.DeleteFunc(slices.Clone(c.serving().Pools), func(p model.Pool) bool { return !p.Check.IsStale() })
	if len(stale) == 0 {
		return nil
	}
	return c.servePart(ctx, driver.Checks, c.job(c.serving()), stale)
}

func (c *converger) serveFirewall(ctx context.Context) error {
	lb := model.Beside(c.serving(), c.record.Blueprint.LoadBalancer)
	var nodePorts []int32
	for _, pool := range lb.Pools {
		for _, feed := range pool.Feeds() {
			nodePorts = append(nodePorts, feed.NodePort, feed.Check.Port)
		}
	}
	err := c.servePart(ctx, driver.Firewall, c.job(lb), nodePorts, lb.Settings.MemberSubnet, c.nodeChanges.Load())
	// The back-off brings the next look, and nobody needs to hear of it.
	if err != nil && err.Error() == driver.ErrMembersRemain.Error() {
		return nil
	}
	return err
}

func (c *converger) serveCertificates(ctx context.Context, target *model.LoadBalancer) error {
	// An imported load balancer has no driver's output until its first build.
	if len(c.record.Outputs.Driver) == 0 && c.record.Outputs.Listeners == nil {
		return nil
	}
	err := c.servePart(
		ctx,
		driver.Certificates,
		c.job(target),
		target.Certificates,
		maps.Collect(target.TLSListeners()),
	)
	// Any other driver only renews in place, and a new certificate serves once a build has attached it.
	if err == nil && c.record.Serving != nil && c.built.SwitchesRoutes {
		renewed := *c.record.Serving
		renewed.Certificates = target.Certificates
		c.record.Serving = &renewed
	}
	return err
}

// serveRoutes moves requests among the pools that exist.
func (c *converger) serveRoutes(ctx context.Context, target *model.LoadBalancer) error {
	// An earlier release's module may have had the routes itself, until this one's first build.
	if c.record.Outputs.Listeners == nil || !c.history.caughtUp {
		return nil
	}
	serving := c.serving()
	switched := model.Switch(serving, target)
	switched.Pools = slices.DeleteFunc(switched.Pools, func(p model.Pool) bool { return c.survey.unbuilt[p.Key] })
	active := model.Active(target.Without(c.survey.Closed))
	var standby []string
	for _, pool := range switched.Pools {
		if _, used := active.Pool(pool.Key); pool.Standby && !used {
			standby = append(standby, pool.Key)
		}
	}
	ids := map[string]string{}
	for _, pool := range active.Pools {
		ids[pool.Key] = c.record.Outputs.Pools[pool.Key]
	}
	start := time.Now()
	inputs := []any{active.Routes, active.Default, active.Ports, target.ListenerKeys(), c.survey.Closed, ids, standby}
	if err := c.servePart(ctx, driver.Routes, c.job(switched), inputs...); err != nil {
		return err
	}
	if c.record.Serving != nil && model.Reroutes(serving, active) {
		c.report.log.Info("routes switched", "duration", since(start))
	}

	// The rest is as the last build and the last renewal have left it.
	rest := cmp.Or(c.record.Serving, c.record.Blueprint.LoadBalancer)
	active.Settings, active.Reading, active.WantsTLS = rest.Settings, rest.Reading, rest.WantsTLS
	active.Certificates = rest.Certificates
	c.record.Serving = active
	c.history.refusals.forgetServed(active)
	// A driver takes a load balancer that is not on record as serving for one without members.
	return c.save(ctx)
}

func (c *converger) serveLeftovers(ctx context.Context) error {
	if c.history.build != nil || c.record.Serving == nil || c.record.Fingerprint == "" {
		return nil
	}
	serving := c.record.Serving
	return c.servePart(ctx, driver.Leftovers, c.job(serving), c.record.Fingerprint, serving.Certificates)
}
