package engine

import (
	"context"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// weighTogether is how long a binding's new weight waits for those of the others, which change in the same step.
const weighTogether = 50 * time.Millisecond

// weightState keeps the weights of a pool's members in step with those of its bindings.
type weightState struct {
	attempt
	// wanted has only the targets of bindings that have a weight.
	wanted map[cloud.Target]int
	// asked are the bindings' own weights, as of the last pass.
	asked []int
}

// idle reports whether t is meant to get no requests.
func (w *weightState) idle(t cloud.Target) bool {
	weight, weighed := w.wanted[t]
	return weighed && weight == 0
}

func (a *attachment) hasWeight() bool { return a.role == live && a.binding.placement.Weighted }

func (a *attachment) mayWeigh() bool { return a.hasWeight() && a.mayRegister() }

// weigh works out the weights for the targets that are in the pool, or on their way into it.
func (p *pool) weigh(now time.Time) {
	var shares []plan.Share
	var asked []int
	for _, a := range p.attachments {
		if a.hasWeight() {
			shares = append(shares, a.share())
			asked = append(asked, a.binding.placement.Weight)
		}
	}
	if !slices.Equal(asked, p.weights.asked) {
		p.weights.asked, p.weights.retryAt = asked, now.Add(weighTogether)
	}
	p.weights.wanted = plan.Weigh(shares, p.traits.MaxWeight)
}

func (a *attachment) share() plan.Share {
	p := a.pool
	share := plan.Share{Weight: a.binding.placement.Weight}
	for _, t := range cloud.SortedTargets(p.owned.entries) {
		e, c := p.owned.entries[t], p.changes.of(t)
		leaving := e.removed || c != nil && c.lane.removes && !c.paused
		switch {
		case e.claimOf(a) == nil || leaving || !p.view.holds(t) && !a.wants(t):
		case p.view.members[t].State == cloud.Unhealthy:
			share.Failing = append(share.Failing, t)
		default:
			share.Targets = append(share.Targets, t)
		}
	}
	return share
}

// misweighed returns the weights that the pool's members should have and do not, and a binding that may write them.
func (p *pool) misweighed() (map[cloud.Target]int, *attachment) {
	weights := map[cloud.Target]int{}
	var through *attachment
	for t, weight := range p.weights.wanted {
		if !p.view.holds(t) || p.view.members[t].Weight == weight {
			continue
		}
		weighsIt := func(a *attachment) bool { return a.mayWeigh() && p.owned.entries[t].claimOf(a) != nil }
		if slices.ContainsFunc(p.attachments, weighsIt) {
			weights[t] = weight
		}
	}
	if len(weights) > 0 {
		through = p.bestAttachment((*attachment).mayWeigh)
	}
	return weights, through
}

// writeWeights sets all of them in one call. No cloud that has weights rations its calls.
func (p *pool) writeWeights(now time.Time) {
	w := &p.weights
	if w.busy || p.engine.stopping {
		return
	}
	weights, through := p.misweighed()
	if through == nil {
		w.end(nil, now)
		return
	}
	if !p.alarm.reached(w.retryAt, now) {
		return
	}
	w.busy = true
	client, ref, info := through.connection.client, through.connection.ref, p.info
	var changes []cloud.Change
	for _, t := range cloud.SortedTargets(weights) {
		changes = append(changes, cloud.Change{Action: cloud.Weigh, Target: t, Weight: weights[t]})
	}
	p.engine.start("weigh", func(ctx context.Context) func(time.Time) {
		err := cloud.Fenced(ctx)
		if err == nil {
			err = cloud.FirstError(changes, client.Apply(ctx, ref, info, changes))
		}
		return func(now time.Time) {
			p.wake()
			w.end(problem.Classify(err), now)
			if err != nil {
				p.log().Warn("cannot set the members' weights", "error", err)
				return
			}
			p.log().Debug("weights set", "count", len(weights))
			p.view.weighed(weights)
			// A member's state follows its weight.
			p.reads.lookAgain(now)
		}
	})
}
