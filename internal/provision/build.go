package provision

import (
	"context"
	"errors"
	"slices"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// This file is the build lane: runs of OpenTofu, one at a time for each load balancer. A build has a goroutine of its
// own, and shares the record with the passes. It holds the load balancer's turn, except while it waits for a slot or
// for OpenTofu.

// maxReplans keeps a stream of edits from putting a build off for good.
const maxReplans = 3

var errOutdated = errors.New("the plan is out of date")

// order is a blueprint that needs a run.
type order struct {
	blueprint *state.Blueprint
	rendering *render.Rendering
	applier   *applier
	retries   backoff
}

// build is a run that is waiting for a slot, or under way.
type build struct {
	record *state.Record
	// latest is what the last pass has asked for, or nil. current is what the run has set out to do.
	latest, current *order
	// plan is set from the moment that it is being applied.
	plan *tofu.Plan
	// reweighed means that weights have changed since current was taken.
	reweighed bool
}

// deletes reports whether the plan that is being applied deletes or replaces an object. b may be nil.
func (b *build) deletes(id string) bool {
	return b != nil && b.plan != nil && id != "" &&
		slices.ContainsFunc(
			b.plan.Changes,
			func(c tofu.Change) bool { return (c.Deletes || c.Vanished) && c.ID() == id },
		)
}

// replaces reports whether it does so to a pool that serves.
func (b *build) replaces(record *state.Record) bool {
	return record.Serving != nil && slices.ContainsFunc(record.Serving.CloudPools(), func(pool model.Pool) bool {
		return b.deletes(record.Outputs.Pools[pool.Key])
	})
}

// spares reports whether the run, if there is one, leaves a pool as it is.
func (b *build) spares(key, id string) bool {
	if b == nil || b.current == nil {
		return true
	}
	_, kept := b.current.blueprint.LoadBalancer.Pool(key)
	return kept && !b.deletes(id)
}

// orderBuild asks for the cloud to match a blueprint, unless it does. It returns the error of the last run with the
// same inputs.
func (c *converger) orderBuild(ctx context.Context, b *state.Blueprint) error {
	rendering, err := c.render(ctx, b)
	if err != nil {
		return err
	}
	fingerprint, h := rendering.Fingerprint, c.history
	applied := fingerprint == c.record.Fingerprint || c.DryRun && fingerprint == h.dryRunPlan
	// A drift check that failed is retried like any other run.
	lastErr, mayStart := c.retries.status(fingerprint)
	if applied && !h.drift.due && lastErr == nil {
		c.recordUnchanged(b, rendering)
		return nil
	}
	if rendering.NoNodes && c.record.Serving != nil {
		return problem.Errorf(problem.Wait, "NoNodes",
			"no node is ready, and a run of %s would remove every member; nothing is changed until one is",
			b.Template.Origin)
	}
	if mayStart && h.build == nil {
		c.startBuild()
	}
	if mayStart && h.build != nil && h.build.latest == nil {
		h.build.latest = &order{blueprint: b, rendering: rendering, applier: c.newApplier(c.binder), retries: c.retries}
	}
	if lastErr == nil {
		return nil
	}
	return lastErr
}

// recordUnchanged takes a blueprint whose module and variables are the applied ones.
func (c *converger) recordUnchanged(b *state.Blueprint, rendering *render.Rendering) {
	if !c.DryRun {
		c.record.Blueprint = b
		takeAsBuilt(c.record, rendering)
	}
}

// takeAsBuilt has the record say that what only a run can change is as in its blueprint.
func takeAsBuilt(record *state.Record, rendering *render.Rendering) {
	lb := record.Blueprint.LoadBalancer
	switch {
	case !rendering.Driver.SwitchesRoutes:
		record.Serving = model.Active(lb)
	case record.Serving != nil:
		serving := *record.Serving
		serving.Settings, serving.Reading, serving.WantsTLS = lb.Settings, lb.Reading, lb.WantsTLS
		record.Serving = &serving
	}
}

// startBuild does nothing during a shutdown.
func (p *pass) startBuild() {
	ctx, end, ok := p.begin(p.tracker.lifetime())
	if !ok {
		return
	}
	h, b := p.history, &build{record: p.record}
	h.build = b
	go func() {
		defer end()
		defer p.tracker.wake(p.key)
		// It fails only during a shutdown, and the order's back-off has every other error.
		_ = p.limiter.inSlot(ctx, func(ctx context.Context) error {
			h.turn.Lock()
			defer h.turn.Unlock()
			b.run(ctx, h)
			h.build = nil
			return nil
		})
		h.turn.Lock()
		defer h.turn.Unlock()
		if h.build == b {
			h.build = nil
		}
	}()
}

// run carries out the latest order, which may be newer than the one that it was started for.
func (b *build) run(ctx context.Context, h *history) {
	if b.latest == nil {
		return
	}
	b.current, b.reweighed = b.latest, false
	o := b.current
	fingerprint := o.rendering.Fingerprint
	driftCheck := h.drift.due
	h.drift.reset()
	err := o.applier.apply(ctx, o.blueprint, o.rendering, func(plan *tofu.Plan) error { return b.commit(plan, h) })
	if errors.Is(err, errOutdated) {
		h.drift.due = driftCheck
		return
	}
	o.retries.note(fingerprint, err)
	switch {
	case err != nil:
		h.refusals.learn(err, o.blueprint.LoadBalancer, b.record.Serving)
	case o.applier.dryRun:
		h.dryRunPlan = fingerprint
	default:
		h.refusals.forgetBuilt(o.blueprint.LoadBalancer, o.rendering.Driver)
	}
	if b.reweighed {
		b.record.Fingerprint = "" // The apply may have put the old weights back.
	}
	// What the serve lane keeps can drift too, and an apply can undo it.
	if driftCheck || b.plan != nil && slices.ContainsFunc(b.plan.Changes, disturbs) {
		clear(h.served)
	}
}

// disturbs reports whether a change does more than add or remove an object.
func disturbs(c tofu.Change) bool { return c.Vanished || c.Creates == c.Deletes }

// commit is the last word before an apply. It refuses a plan that would undo what has been asked for meanwhile.
func (b *build) commit(plan *tofu.Plan, h *history) error {
	superseded := b.latest == nil || b.latest.rendering.Fingerprint != b.current.rendering.Fingerprint
	destroys := slices.ContainsFunc(plan.Changes, func(c tofu.Change) bool { return c.Deletes })
	if (b.reweighed || superseded && destroys) && h.replans < maxReplans {
		h.replans++
		return errOutdated
	}
	b.plan, h.replans = plan, 0
	return nil
}
