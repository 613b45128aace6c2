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
	catchUpErr := c.catchUp(ctx, wanted.LoadBalancer)
	c.binder.forbidden = wanted.LoadBalancer.Abandoned()
	order, serveErr := c.serve(ctx, wanted, rendering.Driver, rendering.Outputs["pools"])
	buildErr := c.orderBuild(ctx, order)
	if buildErr != nil && c.record.Serving != nil && c.record.Blueprint != nil {
		c.rebuildLast(ctx, wanted.LoadBalancer, buildErr)
	}
	return cmp.Or(buildErr, catchUpErr, serveErr)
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
