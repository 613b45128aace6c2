package octavia

import (
	"cmp"
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// weigh sets the weights of the members that are there.
func (w writer) weigh(ctx context.Context, changes []cloud.Change) map[cloud.Target]cloud.Outcome {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	weights := map[cloud.Target]int{}
	for _, c := range changes {
		weights[c.Target] = c.Weight
	}
	additive := w.takesAdditive(ctx)
	// pending has the targets that the last read did not show to be right.
	pending, unread := cloud.SortedTargets(weights), false
	failure := error(problem.Errorf(problem.Retry, problem.ReasonCloudError,
		"Octavia accepted new weights in pool %s but failed to set them", w.id))
	// Each write is read back, and one more is left than it takes to set the members one by one.
	for left := len(weights) + 1; left > 0 && len(pending) > 0; left-- {
		err := w.Write(ctx, w.balancer, "set weights in pool "+w.id, func() error {
			// Only what is there under the lock is restated, since a batch would bring back a member that has left.
			members, err := w.members(ctx)
			if err != nil {
				return err
			}
			changed := reweighed(members, weights)
			pending, unread = nil, false
			for _, m := range changed {
				pending = append(pending, targetOf(m))
			}
			if len(changed) > 0 {
				err = w.writeWeights(ctx, changed, additive)
				unread = err == nil
			}
			return err
		})
		if err != nil {
			failure = err
			break
		}
	}
	if unread {
		failure = unconfirmed(failure)
	}
	outcomes := cloud.AllEnded(changes, nil)
	for _, t := range pending {
		outcomes[t] = cloud.Outcome{Err: problem.Classify(failure)}
	}
	return outcomes
}

// reweighed returns the members that get another weight, with that weight. The heaviest come first, so that
// the pool has somewhere to send requests all along if they are set one by one.
func reweighed(members map[cloud.Target]pools.Member, weights map[cloud.Target]int) []pools.Member {
	var changed []pools.Member
	for _, t := range cloud.SortedTargets(weights) {
		if m, present := members[t]; present && m.Weight != weights[t] {
			m.Weight = weights[t]
			changed = append(changed, m)
		}
	}
	slices.SortStableFunc(changed, func(a, b pools.Member) int { return cmp.Compare(b.Weight, a.Weight) })
	return changed
}

// writeWeights sets only the first member's where the server takes no additive batch.
func (p pool) writeWeights(ctx context.Context, changed []pools.Member, additive bool) error {
	if !additive {
		first := changed[0]
		return pools.UpdateMember(ctx, p.Octavia, p.id, first.ID, pools.UpdateMemberOpts{Weight: &first.Weight}).Err
	}
	var batch []batchEntry
	for _, m := range changed {
		batch = append(batch, restate(m))
	}
	return p.put(ctx, "?additive_only=true", batch)
}
