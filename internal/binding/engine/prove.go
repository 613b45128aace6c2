package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
)

// Proofs says what stands behind targets that could be adopted.
type Proofs = map[resolve.Candidate]resolve.Proof

// proofState has the answers about the targets that are still candidates.
type proofState struct {
	attempt
	proofs Proofs
	// againAt is when to ask again about those that were not proven, and doubts counts how often that was done.
	againAt time.Time
	doubts  int
}

// prove asks the API server about the targets that the step would adopt.
func (p *pool) prove(candidates []resolve.Candidate, now time.Time) {
	state := &p.proving
	if len(candidates) == 0 {
		*state = proofState{attempt: attempt{busy: state.busy}}
		return
	}
	// A proof is good only at once.
	maps.DeleteFunc(state.proofs, func(_ resolve.Candidate, proof resolve.Proof) bool { return proof == resolve.Own })
	unasked := slices.ContainsFunc(candidates, func(c resolve.Candidate) bool { return state.proofs[c] == 0 })
	if p.engine.stopping || !state.mayStart(&p.alarm, now) || !unasked && !p.alarm.reached(state.againAt, now) {
		return
	}
	state.busy = true
	info := p.info
	p.start("prove", func(ctx context.Context) func(time.Time) {
		proofs, err := p.engine.Cluster.Prove(ctx, info, candidates)
		return func(now time.Time) {
			state.end(kubeError("looking for the pods and nodes behind the pool's targets", err), now)
			if err == nil {
				state.proofs, state.againAt = proofs, now.Add(min(time.Second<<min(state.doubts, 8), MaxBackoff))
				state.doubts++
			}
		}
	})
}
