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

// weightState is the state of writing the members' weights.
type weightState struct {
	attempt
	// asked are the bindings' own weights, as of the last pass.
	asked []int
	// waiting means that some weight has yet to be written.
	waiting bool
}

// weightIgnored reports whether the binding is refused because its weight would do nothing in this pool.
func (a *attachment) weightIgnored() bool {
	return a.binding.placement.Weighted && a.pool.info.IgnoresWeights != ""
}

// awaitsDescription reports whether the cloud has yet to say if the binding's weight works. No ledger has that.
func (a *attachment) awaitsDescription() bool {
	return a.role == plan.Live && !a.refused && a.binding.placement.Weighted && !a.pool.reads.described
}

// idle reports whether t is meant to get no requests.
func idle(step *plan.Result, t cloud.Target) bool {
	weight, weighed := step.Weights[t]
	return weighed && weight == 0
}

// writeWeights sets all of them in one call, since each has a meaning only beside the others.
// No cloud that has weights rations its calls.
func (p *pool) writeWeights(calls []*plan.Call, confirmation *confirmation, now time.Time) {
	w := &p.weights
	var asked []int
	for _, a := range p.attachments {
		if a.role == plan.Live && a.binding.placement.Weighted {
			asked = append(asked, a.binding.placement.Weight)
		}
	}
	if !slices.Equal(asked, w.asked) {
		w.asked, w.retryAt = asked, now.Add(weighTogether)
	}
	w.waiting = len(calls) > 0
	if w.busy || p.engine.stopping {
		return
	}
	if !w.waiting {
		w.end(nil, now)
		return
	}
	// The reads that confirm them can run while they are gathered.
	confirmed := true
	changes, weights := make([]cloud.Change, len(calls)), make(map[cloud.Target]int, len(calls))
	for i, call := range calls {
		confirmed = (!call.Confirm || confirmation.confirms(call, false)) && confirmed
		changes[i], weights[call.Target] = call.Change, call.Weight
	}
	if !p.alarm.reached(w.retryAt, now) || !confirmed {
		return
	}
	w.busy = true
	through, info := p.attachment(calls[0].Through).connection, p.info
	p.start("weigh", func(ctx context.Context) func(time.Time) {
		err := cloud.FirstError(changes, through.apply(ctx, info, changes))
		return func(now time.Time) {
			w.end(problem.Classify(err), now)
			// A member's state follows its weight. And after an error, some weights may be the new ones.
			p.reads.lookAgain(now)
			if err != nil {
				p.log().Warn("cannot set the members' weights", "error", err)
				return
			}
			p.log().Debug("weights set", "count", len(weights))
			p.view.weighed(weights, now)
		}
	})
}
