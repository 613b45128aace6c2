package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// converger decides which runs a load balancer needs, in what order, and whether they may start now.
type converger struct {
	applier  *applier
	binder   *binder
	report   *reporter
	renderer *render.Renderer
	limiter  *limiter
	uncached client.Reader
	dryRun   bool

	record  *state.Record
	cluster *render.Live
	history *history
	retries backoff
	next    *wakeup
	// waiting is set if routes wait for their pools.
	waiting state.Trouble
	// moving means that requests are about to go elsewhere, with no one's help. ran means that this pass made a run,
	// during which the owners may have asked for more.
	moving, ran bool
}

// converge leads from what is serving towards a blueprint, as far as the health of its pools allows.
func (c *converger) converge(ctx context.Context, wanted *state.Blueprint) error {
	if hold := wanted.Hold; hold != nil {
		if err := driver.Hold(c.applier.approvals, hold.Hash, hold.Why); err != nil {
			return err
		}
	}
	serving := c.record.Serving
	if serving == nil || c.record.Blueprint == nil || c.dryRun {
		return c.run(ctx, wanted)
	}
	c.openNodePorts(ctx, wanted)
	if !model.Reroutes(serving, wanted.LoadBalancer) {
		return c.run(ctx, wanted)
	}
	rendering, err := c.renderer.Render(c.record.Identity, wanted, c.cluster.Nodes)
	if err != nil {
		return err
	}
	if !rendering.Outputs["pools"] {
		return c.run(ctx, wanted)
	}

	unready, err := c.unreadyPools(ctx, wanted, rendering)
	if err != nil {
		return err
	}
	ready := func(pool string) bool { return unready[pool] == "" }
	target := *wanted
	target.LoadBalancer = model.Gate(serving, wanted.LoadBalancer, ready)
	// Without such a driver the apply is the switch, and the old pools stay bound until it has succeeded.
	if rendering.Driver.SwitchesRoutes && model.Reroutes(serving, target.LoadBalancer) {
		if err := c.switchTo(ctx, &target, rendering); err != nil {
			return err
		}
	}
	if err := c.run(ctx, &target); err != nil {
		return err
	}
	if model.Reroutes(target.LoadBalancer, wanted.LoadBalancer) {
		c.reportWaiting(ctx, unready)
	} else {
		c.next.within(minWakeup) // The next pass takes the new pools off standby.
	}
	return nil
}

// reweigh takes a canary step at once, with no run and whatever else is waiting. If that fails, a run takes it.
func (c *converger) reweigh(ctx context.Context, wanted *state.Blueprint) {
	if c.record.Serving == nil || c.record.Blueprint == nil || c.dryRun {
		return
	}
	reweighed, changed := model.Reweigh(c.record.Blueprint.LoadBalancer, wanted.LoadBalancer)
	if !changed {
		return
	}
	last := *c.record.Blueprint
	last.LoadBalancer = reweighed
	err := c.limiter.withTimeout(ctx, func(ctx context.Context) error { return c.applier.reweigh(ctx, &last) })
	if err != nil {
		c.report.log.Warn("cannot set new weights ahead of a run", "error", err)
	}
}

// switchTo moves requests. The run before that puts all else in place, so that no new route is served under the old
// limits on access. It does not start if only routes differ.
func (c *converger) switchTo(ctx context.Context, target *state.Blueprint, rendering *render.Rendering) error {
	staged := *target
	staged.LoadBalancer = model.Stage(c.record.Serving, target.LoadBalancer)
	if err := c.run(ctx, &staged); err != nil {
		return err
	}
	switchRoutes := func(ctx context.Context) error { return c.applier.switchRoutes(ctx, target, rendering) }
	return c.retries.attempt("switch "+rendering.Fingerprint, func() error {
		return c.limiter.withTimeout(ctx, switchRoutes)
	})
}

// openNodePorts follows a Service that has a new node port at once, since its binding does not wait for a run.
func (c *converger) openNodePorts(ctx context.Context, wanted *state.Blueprint) {
	last := *c.record.Blueprint
	moved := *last.LoadBalancer
	moved.Pools = slices.Clone(moved.Pools)
	for i, pool := range moved.Pools {
		if current, stays := wanted.LoadBalancer.Pool(pool.Key); stays {
			moved.Pools[i].NodePort, moved.Pools[i].Shares = current.NodePort, current.Shares
		}
	}
	if reflect.DeepEqual(moved.Pools, last.LoadBalancer.Pools) {
		return
	}
	last.LoadBalancer = &moved
	err := c.applier.admit(ctx, &last)
	if err != nil && !errors.Is(err, driver.ErrMembersRemain) {
		c.report.log.Warn("cannot open a new node port ahead of the run", "error", err)
	}
}

// maintainLastApplied gives what was last applied its renewals, members and repairs, while what is wanted cannot be
// had. It never goes back to anything older, which could reopen what an apply that failed half way has closed.
// If the failed run was that last apply, the inputs are the same, and so nothing runs twice.
func (c *converger) maintainLastApplied(ctx context.Context, wanted *state.Blueprint, failure error) {
	if c.record.Serving == nil || c.record.Blueprint == nil {
		return
	}
	last := *c.record.Blueprint
	last.LoadBalancer = model.Renew(last.LoadBalancer, c.cluster, c.record.Refused, c.record.Namespace)
	// What an earlier release left open stays so, since an upgrade cuts nobody off.
	if wanted != nil && c.record.Serving.Reading >= model.Reading && troubleOf(failure).Reason == driver.ReasonHeld {
		last = c.tightened(last, wanted)
	}
	err := c.run(ctx, &last)
	if err != nil && err.Error() != failure.Error() && !c.limiter.stopped() {
		message := "what is serving cannot be kept up to date either: " + err.Error()
		c.report.warnAll(ctx, problem.Classify(err).Reason, message)
	}
}

// tightened closes a load balancer to the sources that a held plan would shut out, if its module can.
func (c *converger) tightened(last state.Blueprint, wanted *state.Blueprint) state.Blueprint {
	narrowed, lb := last, *last.LoadBalancer
	lb.Settings.SourceRanges = guard.Tighten(lb.Settings, wanted.LoadBalancer.Settings)
	narrowed.LoadBalancer = &lb
	if _, err := c.renderer.Render(c.record.Identity, &narrowed, c.cluster.Nodes); err != nil {
		return last
	}
	return narrowed
}

// run makes the cloud match a blueprint, unless it already does.
func (c *converger) run(ctx context.Context, b *state.Blueprint) error {
	rendering, err := c.render(ctx, b)
	if err != nil {
		return err
	}
	fingerprint := rendering.Fingerprint
	applied := fingerprint == c.record.Fingerprint || c.dryRun && fingerprint == c.history.dryRunPlan
	// A drift check that failed is retried like any other run.
	if applied && !c.history.drift.due && !c.retries.failing(fingerprint) {
		return c.applier.recordUnchanged(ctx, b)
	}
	if rendering.NoNodes && c.record.Serving != nil {
		return problem.Errorf(problem.Wait, "NoNodes",
			"no node is ready, and a run of %s would remove every member; nothing is changed until one is",
			b.Template.Origin)
	}
	c.ran = true
	apply := func(ctx context.Context) error { return c.applier.apply(ctx, b, rendering) }
	if err := c.retries.attempt(fingerprint, func() error { return c.limiter.inSlot(ctx, apply) }); err != nil {
		return err
	}
	if c.dryRun {
		c.history.dryRunPlan = fingerprint
	} else {
		c.history.drift.reset()
	}
	return nil
}

// render refuses a blueprint whose inputs are incomplete.
func (c *converger) render(ctx context.Context, b *state.Blueprint) (*render.Rendering, error) {
	rendering, err := c.renderer.Render(c.record.Identity, b, c.cluster.Nodes)
	if err := readFailure(c.cluster, c.next); err != nil {
		return nil, err
	}
	switch {
	case err != nil:
		return nil, err
	case rendering.MissingSecret != "":
		return nil, problem.Errorf(problem.Wait, model.ReasonCertificate,
			"the template needs the key in Secret %s, and a run without it would end HTTPS; "+
				"nothing is changed until it is back", rendering.MissingSecret)
	case len(rendering.Unused) > 0:
		declared := slices.Sorted(maps.Keys(rendering.Variables))
		c.report.warnAll(ctx, "UnknownVariable", fmt.Sprintf("%s declares no variable %s; it has %s",
			b.Template.Origin, strings.Join(rendering.Unused, ", "), strings.Join(declared, ", ")))
	}
	return rendering, nil
}

// admitNodes keeps a cloud's firewall up with the nodes, without a run.
func (c *converger) admitNodes(ctx context.Context, nodeChanges uint64) error {
	if c.applier.admitAgain {
		c.history.nodeChanges = 0
	}
	if c.history.nodeChanges == nodeChanges || c.record.Blueprint == nil {
		return nil
	}
	err := c.retries.attempt(fmt.Sprint("nodes ", nodeChanges), func() error {
		err := c.applier.admit(ctx, c.record.Blueprint)
		if err == nil && c.cluster.Err == nil {
			c.history.nodeChanges = nodeChanges
		}
		return errors.Join(err, c.cluster.Err)
	})
	// The back-off brings the next look, and nobody needs to hear of it.
	if err != nil && err.Error() == driver.ErrMembersRemain.Error() {
		return nil
	}
	return err
}

func (c *converger) destroy(ctx context.Context) error {
	return c.retries.attempt("destroy", func() error { return c.limiter.inSlot(ctx, c.applier.destroy) })
}
