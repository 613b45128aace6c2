package provision

import (
	"context"
	"strings"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// This file is for a load balancer that cannot have what its owners ask for, because of bad input, a held plan or a
// failing run. It gets nothing new, but it is kept in repair, and what its owners take away is taken away.

// keepUp gives what serves its renewals, weights, members and repairs. wanted may be nil.
func (c *converger) keepUp(ctx context.Context, wanted *state.Blueprint, failure error) {
	if c.record.Serving == nil || c.record.Blueprint == nil {
		return
	}
	asked := c.askedOfWhatIsBuilt(ctx)
	c.reportUpkeep(ctx, c.catchUp(ctx, asked), failure)
	last := c.lastApplied()
	if wanted != nil {
		last.LoadBalancer = model.Refresh(last.LoadBalancer, wanted.LoadBalancer)
	}
	if asked != nil && c.built.SwitchesRoutes {
		last.LoadBalancer = model.ShutPlainHTTP(model.Shut(last.LoadBalancer, asked), asked)
	}
	_, err := c.serve(ctx, last, c.built, false)
	c.reportUpkeep(ctx, err, failure)
	c.rebuildLast(ctx, asked, failure)
}

// askedOfWhatIsBuilt returns nil if that is unknown, or if what it lacks may be nobody's wish.
func (c *converger) askedOfWhatIsBuilt(ctx context.Context) *model.LoadBalancer {
	nobodyAsks := len(c.snapshot.Owners) == 0 && !c.snapshot.LeaversAsk
	if c.snapshot.AsBuilt == nil || nobodyAsks || c.isFromEarlierRelease() {
		return nil
	}
	asked := c.snapshot.AsBuilt(c.record, c.cluster)
	if asked == nil || readFailure(c.cluster, &c.next) != nil || c.checkDefinitions(ctx, asked) != nil {
		return nil
	}
	return asked
}

// isFromEarlierRelease is true while what an earlier release left open stays so, since an upgrade cuts nobody off.
func (c *converger) isFromEarlierRelease() bool {
	return c.record.Blueprint.LoadBalancer.Reading < model.Reading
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
// are the same, and so nothing runs twice. asked may be nil.
func (c *converger) rebuildLast(ctx context.Context, asked *model.LoadBalancer, failure error) {
	last := c.lastApplied()
	if asked != nil && !c.isFromEarlierRelease() {
		last = c.tightened(last, asked)
	}
	c.reportUpkeep(ctx, c.orderBuild(ctx, last), failure)
}

// tightened closes a load balancer to the routes, the plain HTTP, the peers and the sources that asked shuts out,
// as far as its module can.
func (c *converger) tightened(last *state.Blueprint, asked *model.LoadBalancer) *state.Blueprint {
	take := func(lb *model.LoadBalancer) {
		if _, err := c.Renderer.Render(c.record.Identity, last.With(lb), c.cluster.Nodes); err == nil {
			last = last.With(lb)
		}
	}
	if !c.built.SwitchesRoutes {
		take(model.Shut(last.LoadBalancer, asked))
	}
	take(model.ShutPlainHTTP(last.LoadBalancer, asked))
	take(model.TightenTLS(last.LoadBalancer, asked))
	fewerSources := *last.LoadBalancer
	fewerSources.Settings.SourceRanges = guard.Tighten(fewerSources.Settings, asked.Settings)
	fewerSources.Settings.PortSources = guard.TightenPorts(fewerSources.Settings, asked.Settings)
	take(&fewerSources)
	return last
}

func (c *converger) reportUpkeep(ctx context.Context, err, failure error) {
	if err != nil && !strings.Contains(failure.Error(), err.Error()) && !c.limiter.stopped() {
		message := "what is serving cannot be kept up to date either: " + err.Error()
		c.report.warnAll(ctx, problem.Classify(err).Reason, message)
	}
}
