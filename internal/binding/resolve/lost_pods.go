package resolve

import (
	"maps"
	"slices"
)

// This file is about a Service that has no pod. If its pods went, as in a scale to zero, that may be what the user
// wants. If its selector went from them to nothing, as after a typo, it is an outage. So it is if they lost their
// labels, as a primary does that is demoted with no successor.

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

// noteLostPods finds out whether a Service with no pod has lost pods that lived on.
func (b *examiner) noteLostPods() {
	switch r := b.result; {
	case !b.works() || !r.Idle:
	case b.selectorChanged():
		r.LostPods = true
	case b.Recorded.Service.Selector != "":
		b.noteLostLabels()
		r.LostPods = r.Service.LostLabels
	}
}

// noteLostLabels goes by how the Service's last pods went. The answer is recorded, since the ledger forgets them.
func (b *examiner) noteLostLabels() {
	var ended, relabelled, unknown bool
	for _, e := range b.result.Evidence {
		if e.Origin.Pod == "" {
			continue
		}
		ended = ended || e.Fact.Cause() == Ended
		relabelled = relabelled || e.Fact == LabelChanged
		unknown = unknown || e.Fact == NotReadYet || e.Means // The pods are behind the EndpointSlices.
	}
	lost := b.Recorded.Service.LostLabels
	if ended != relabelled && !unknown {
		lost = relabelled
	}
	if lost || unknown && !ended {
		b.result.Service.Selector, b.result.Service.LostLabels = b.Recorded.Service.Selector, lost
	}
}
