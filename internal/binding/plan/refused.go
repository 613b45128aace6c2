package plan

import "slices"

// Owners returns, in order, the namespaces whose bindings have a claim on the pool.
func (r Record) Owners() (namespaces []string) {
	for i := range r.Bindings {
		if !r.Bindings[i].NoClaim {
			namespaces = append(namespaces, r.Bindings[i].Namespace)
		}
	}
	return slices.Compact(namespaces)
}

// refused reports whether the binding may only clean up, since the policy or the pool's owner keeps it out.
func (b *Binding) refused() bool { return b.Role != Leaving && b.Refused }

// hasClaim reports whether the binding makes its namespace an owner of the pool.
func (b *binding) hasClaim() bool {
	switch {
	case b.Outsider || b.OnTrial:
		return false
	case b.refused():
		// Taking a mistyped policy back gives the pool back too.
		return b.bound.Name != "" && !b.bound.NoClaim
	case b.Role == Live:
		return true
	case b.Role == Leaving && !b.lingers && (b.Intent == Gone || b.Intent == Abandoned):
		return false
	}
	return !b.bound.NoClaim
}

// displaceRefused takes the targets of refused bindings out of what is wanted, once an allowed binding's serve.
// Until then they stay, so that a mistyped policy empties no pool.
func (s *step) displaceRefused() {
	if !slices.ContainsFunc(s.bindings, (*binding).refused) {
		return
	}
	s.displacing = s.any(func(t *target) bool {
		return t.writer != nil && t.writer.Result.Checked && !t.lagging && t.Phase == Registered && t.serves
	})
	for t := range s.each {
		allowed := func(b *binding) bool { return !b.refused() && t.UsedBy(b.key) }
		if s.displacing && t.wanted && !slices.ContainsFunc(s.bindings, allowed) {
			t.wanted, t.lagging = false, false
		}
	}
}
