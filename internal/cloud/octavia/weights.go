package octavia

import (
	"cmp"
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// firstWeight is the weight of a new member.
func firstWeight(t cloud.Registration) int {
	if t.Weighted {
		return t.MemberWeight
	}
	return 1
}

// SetWeights implements cloud.Weigher.
func (p *pool) SetWeights(ctx context.Context, weights map[cloud.Target]int) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s, id, err := p.open(ctx)
	if err != nil {
		return err
	}
	additive := p.takesAdditive(ctx, s)
	// Each write is read back, and one more is left than it takes to set the members one by one.
	for range len(weights) + 1 {
		done := false
		err := s.Write(ctx, id, "set weights in pool "+p.ref.ID, func() error {
			// Only what is there under the lock is restated, since a batch would bring back a member that has left.
			members, err := p.members(ctx, s)
			changed := reweighed(members, weights)
			done = len(changed) == 0
			if err != nil || done {
				return err
			}
			return p.writeWeights(ctx, s, changed, additive)
		})
		if err != nil || done {
			return err
		}
	}
	return problem.Errorf(problem.Retry, problem.ReasonCloudError,
		"Octavia accepted new weights in pool %s but failed to set them", p.ref.ID)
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
func (p *pool) writeWeights(ctx context.Context, s *Session, changed []pools.Member, additive bool) error {
	if !additive {
		first := changed[0]
		return pools.UpdateMember(ctx, s.Octavia, p.ref.ID, first.ID, pools.UpdateMemberOpts{Weight: &first.Weight}).Err
	}
	var batch []batchEntry
	for _, m := range changed {
		batch = append(batch, restate(m))
	}
	return p.put(ctx, s, "?additive_only=true", batch)
}
