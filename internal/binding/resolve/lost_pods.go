package resolve

import (
	"maps"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
)

// This file is about a Service that has no pod. If its pods went, as in a scale to zero, that may be what the user
// wants. If its selector went from them to nothing, as after a typo, it is an outage.

// selectorChanged reports whether the selector is another than the last one that had pods.
func (in *Input) selectorChanged() bool {
	last := in.Recorded.Service.Selector
	return last != "" && last != in.selector()
}

// selectorWithPods returns what to record as LedgerService.Selector.
func (r *resolver) selectorWithPods() string {
	hasPods := !r.out.Idle
	if r.selectorChanged() && r.selects() {
		// The endpoints may still be those of the old selector.
		hasPods = slices.ContainsFunc(slices.Collect(maps.Values(r.Pods)), func(p Pod) bool { return !p.Terminating })
	}
	switch {
	case hasPods:
		return r.selector()
	case r.selectorChanged():
		return r.Recorded.Service.Selector
	}
	return ""
}

// noteLostPods has a Service whose selector has lost its pods count as one with none that is ready.
// It needs the evidence, since the pods go on serving for as long as their own targets are held.
func (b *examiner) noteLostPods() {
	if !b.works() || !b.result.Idle || b.result.Service.Selector == "" {
		return
	}
	for _, evidence := range b.result.Evidence {
		// A node port follows the selector at once, whether or not its node is held.
		if evidence.Fact.Cause() != Ended && b.Mode != v1beta1.ModeNodePort {
			return
		}
	}
	b.result.Idle, b.result.Unready = false, true
}
