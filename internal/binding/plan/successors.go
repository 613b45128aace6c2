package plan

import "hawser.dev/hawser/internal/cloud"

// successors counts the targets that take the place of a binding's replaced ones.
type successors struct {
	ready, healthy int
	// coming are not ready, or not known yet. A switch does not wait for them, unless there are no others.
	coming int
}

// successorOf returns the binding that takes a deleted one's place, or nil. That is a newer one of the same Service:
// pointing an annotation at another port makes one.
func (s *step) successorOf(old *binding) *binding {
	if old.Writes != AllWrites || old.Spec.Suspended {
		return nil
	}
	for _, b := range s.bindings {
		sameService := b.key.Namespace == old.key.Namespace && b.Service == old.bound.Service.Name
		// Retain asks for the targets to stay, so only an edit of the annotation that made both counts.
		sameAnnotation := old.Spec.SourceName != "" && b.Spec.SourceName == old.Spec.SourceName && !old.RemovesAdopted
		newer := b.Spec.Created >= old.Spec.Created
		if old.retains() {
			newer = sameAnnotation && b.Spec.Created > old.Spec.Created
		}
		if b.mayRegister() && sameService && newer && b.meansAny() {
			return b
		}
	}
	return nil
}

// meansAny reports whether the binding has targets, or would have but for a mistake in it.
func (b *binding) meansAny() bool {
	r := b.Result
	return r.Loading || len(r.Wanted)+r.Coming > 0 || r.Err == nil && !r.Checked ||
		r.Err != nil && r.Err.Kind.NeedsPerson()
}

func (s *step) successorsOf(b *binding) *successors {
	if b.successors != nil {
		return b.successors
	}
	r := b.Result
	// A pod that is ready counts although its EndpointSlice lags, or the switch would go by a part of them.
	next := &successors{ready: len(b.Wanted) + len(r.Unlisted), coming: r.Coming + len(b.Drained)}
	if r.Loading || b.works() && !r.Checked {
		next.ready++
	}
	// No check will ever run on a target in a pool with no load balancer, or on one that is meant to get no requests.
	idle := s.pool.Detached || b.Placement.Weighted && b.Placement.Weight == 0
	for t := range b.Wanted {
		state := s.pool.Members[t].State
		switch {
		case r.Lagging[t]:
		case state.Serving() || state == cloud.Unused && idle:
			next.healthy++
		case state == cloud.Unused && b.Placement.Weighted && s.pool.Members[t].Weight == 0:
			// The binding's share is too small to give each target a weight, and this one is not needed.
			next.ready--
			next.coming++
		}
	}
	for t := range r.Unlisted {
		if s.pool.Members[t].State.Serving() {
			next.healthy++
		}
	}
	b.successors = next
	return next
}
