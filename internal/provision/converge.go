package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// converger leads one load balancer towards a blueprint, in two lanes. It serves what it can with what exists, and
// orders a build of the rest. It never waits for that build.
type converger struct {
	*pass
	binder  *binder
	retries backoff
	// built describes the driver of the module that was last applied.
	built driver.Traits
	// survey is what stands in the way of the blueprint.
	survey survey
	// objectsLost means that some went with their CRD, so that what the blueprint lacks is nobody's wish.
	objectsLost bool
}

// converge returns why the owners do not have all that they ask for. wanted may be nil if there is a failure.
func (c *converger) converge(ctx context.Context, wanted *state.Blueprint, failure error) error {
	var rendering *render.Rendering
	if failure == nil {
		rendering, failure = c.accept(ctx, wanted)
	}
	if failure != nil {
		c.keepUp(ctx, wanted, failure)
		return failure
	}
	c.binder.forbidden = wanted.LoadBalancer.Abandoned()
	order, serveErr := c.serve(ctx, wanted, rendering.Driver, rendering.Outputs["pools"])
	buildErr := c.orderBuild(ctx, order)
	if buildErr != nil && c.record.Serving != nil && c.record.Blueprint != nil {
		c.rebuildLast(ctx, wanted, buildErr)
	}
	return cmp.Or(buildErr, serveErr)
}

// accept renders a blueprint, unless it needs an approval that it does not have.
func (c *converger) accept(ctx context.Context, wanted *state.Blueprint) (*render.Rendering, error) {
	if err := c.checkDefinitions(ctx, wanted.LoadBalancer); err != nil {
		return nil, err
	}
	if hold := wanted.Hold; hold != nil {
		if err := driver.Hold(c.retries.approvals, hold.Hash, hold.Why); err != nil {
			return nil, err
		}
	}
	return c.render(ctx, wanted)
}

// keepUp gives what serves its renewals, weights, members and repairs, while nothing else can be changed.
func (c *converger) keepUp(ctx context.Context, wanted *state.Blueprint, failure error) {
	if c.record.Serving == nil || c.record.Blueprint == nil {
		return
	}
	last := c.lastApplied()
	if wanted != nil {
		last.LoadBalancer = model.Refresh(last.LoadBalancer, wanted.LoadBalancer)
	}
	_, err := c.serve(ctx, last, c.built, false)
	c.reportUpkeep(ctx, err, failure)
	c.rebuildLast(ctx, wanted, failure)
}

// lastApplied never goes back to anything older, which could reopen what an apply that failed half way has closed.
func (c *converger) lastApplied() *state.Blueprint {
	last := *c.record.Blueprint
	last.Hold = nil
	if c.built.SwitchesRoutes {
		last.LoadBalancer = model.WithRoutes(last.LoadBalancer, c.record.Serving)
	}
	last.LoadBalancer = model.Renew(last.LoadBalancer, c.cluster, c.record.Refused, c.record.Namespace)
	return &last
}

// rebuildLast orders a build of what was last applied, if one is due. If that apply is the one that failed, the inputs
// are the same, and so nothing runs twice.
func (c *converger) rebuildLast(ctx context.Context, wanted *state.Blueprint, failure error) {
	last := c.lastApplied()
	// What an earlier release left open stays so, since an upgrade cuts nobody off.
	if wanted != nil && last.LoadBalancer.Reading >= model.Reading && troubleOf(failure).Reason == driver.ReasonHeld {
		last = c.tightened(last, wanted)
	}
	c.reportUpkeep(ctx, c.orderBuild(ctx, last), failure)
}

func (c *converger) reportUpkeep(ctx context.Context, err, failure error) {
	if err != nil && !strings.Contains(failure.Error(), err.Error()) && !c.limiter.stopped() {
		message := "what is serving cannot be kept up to date either: " + err.Error()
		c.report.warnAll(ctx, problem.Classify(err).Reason, message)
	}
}

// tightened closes a load balancer to the sources and the routes that a held plan would shut out, if its module can.
func (c *converger) tightened(last, wanted *state.Blueprint) *state.Blueprint {
	lb := *last.LoadBalancer
	if !c.built.SwitchesRoutes && !c.objectsLost {
		lb = *model.Shut(&lb, wanted.LoadBalancer)
	}
	lb.Settings.SourceRanges = guard.Tighten(lb.Settings, wanted.LoadBalancer.Settings)
	narrowed := last.With(&lb)
	if _, err := c.Renderer.Render(c.record.Identity, narrowed, c.cluster.Nodes); err != nil {
		return last
	}
	return narrowed
}

// render refuses a blueprint whose inputs are incomplete.
func (c *converger) render(ctx context.Context, b *state.Blueprint) (*render.Rendering, error) {
	rendering, err := c.Renderer.Render(c.record.Identity, b, c.cluster.Nodes)
	if err := readFailure(c.cluster, &c.next); err != nil {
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
