package plan

import (
	"math"

	"hawser.dev/hawser/internal/cloud"
)

// Share is one binding's part of a pool's requests.
type Share struct {
	// Weight is relative to that of the other shares.
	Weight int
	// The first Targets get the larger parts. The Failing ones get no requests whatever their weight, so the others
	// carry the whole share.
	Targets, Failing []cloud.Target
}

// Weigh gives each target a weight from 0 to limit, so that each share gets its part of the requests however many
// targets it has. It returns nil if no share has any weight: two bindings that swap theirs pass through that state.
func Weigh(shares []Share, limit int) map[cloud.Target]int {
	// Two bindings may have a target in common, and its weight is then the sum.
	load, weighted := map[cloud.Target]float64{}, false
	heaviest := 0.0
	for _, share := range shares {
		weighted = weighted || share.Weight > 0
		for _, t := range share.carriers() {
			load[t] += float64(share.Weight) / float64(len(share.carriers()))
			heaviest = max(heaviest, load[t])
		}
	}
	if !weighted {
		return nil
	}

	weights := map[cloud.Target]int{}
	for _, share := range shares {
		carriers, total := share.carriers(), 0
		if share.Weight > 0 && len(carriers) > 0 {
			// It is the total that is rounded, or a small share of many targets would grow with each of them.
			total = max(1, int(math.Round(float64(share.Weight*limit)/heaviest)))
		}
		for i, t := range carriers {
			weights[t] = min(limit, weights[t]+partOf(total, i, len(carriers)))
		}
		for _, t := range share.Failing {
			// It is ready for the moment that it recovers.
			weights[t] = max(weights[t], min(limit, partOf(total, 0, len(carriers))))
		}
	}
	return weights
}

func (s Share) carriers() []cloud.Target {
	if len(s.Targets) == 0 {
		return s.Failing
	}
	return s.Targets
}

// partOf divides total into n parts that differ by one at most, the larger first, and returns part i.
func partOf(total, i, n int) int { return (total + n - 1 - i) / n }

// weigh works out the weights of the targets that are in the pool, or on their way into it.
func (s *step) weigh() {
	var shares []Share
	// most has the weights of the targets that must not gain any: they are not wanted, or soon will not be.
	most := map[cloud.Target]int{}
	// toCheck has the targets whose gates wait for their health. The load balancer shows none without a weight.
	toCheck := Set{}
	for _, b := range s.bindings {
		if b.Role != Live || !b.Placement.Weighted {
			continue
		}
		share := Share{Weight: b.Placement.Weight}
		var outgoing []cloud.Target
		for t := range s.each {
			_, wanted := b.Wanted[t.Target]
			if !t.Phase.Ours() || !t.UsedBy(b.key) || t.leaves() && !t.verdict.awaitsRead || !t.present && !wanted {
				continue
			}
			if has := s.pool.Members[t.Target].Weight; t.present && (!t.wanted || t.lagging) {
				most[t.Target] = has
				if has == 0 {
					continue // It carries nothing, so the others carry the whole share.
				}
			}
			switch {
			case t.state == cloud.Unhealthy:
				share.Failing = append(share.Failing, t.Target)
			case wanted:
				share.Targets = append(share.Targets, t.Target)
			default:
				outgoing = append(outgoing, t.Target)
			}
		}
		// A small share has no weight for some of its targets, and a successor without any would never turn healthy.
		share.Targets = append(share.Targets, outgoing...)
		for _, gate := range b.Result.Gates {
			toCheck[gate.Target] = toCheck[gate.Target] || share.Weight > 0
		}
		shares = append(shares, share)
	}
	if len(shares) == 0 {
		return
	}
	weights, carried := Weigh(shares, s.pool.Traits.MaxWeight), false
	for t, weight := range weights {
		if toCheck[t] {
			weights[t] = max(weight, 1)
		}
		if limit, limited := most[t]; limited {
			weights[t] = min(weights[t], limit)
		}
		carried = carried || weights[t] > 0
	}
	// The old weights are better than none at all, until a wanted target can take the requests.
	if carried || len(most) == 0 {
		s.out.Weights = weights
	}
}

// weigher returns a binding that may change a target's weight, or nil.
func (s *step) weigher(t *target) (found *binding) {
	for _, use := range t.Uses {
		if b := s.binding(use.Binding); b.mayRegister() && b.Placement.Weighted && b.better(found) {
			found = b
		}
	}
	return found
}
