package ledger

import (
	"slices"
	"strconv"
	"time"

	"hawser.dev/hawser/api/v1beta1"
)

// Kubernetes' default range of node ports.
const firstNodePort, lastNodePort = 30000, 32767

// migrate turns a ledger of format 1 or 2 into one of format 3. Neither says which targets were adopted,
// so all count as registered, and deleting their binding removes them as it did then.
func migrate(spec v1beta1.TargetLedgerSpec) (_ v1beta1.TargetLedgerSpec, others []v1beta1.LedgerTarget) {
	var atPeak []int64
	if peak := spec.Peak; peak != nil {
		atPeak, spec.Holding = []int64{peak.At.UnixMilli(), peak.At.UnixMilli()}, peak.Holding
		// Format 2 only counts the foreign targets. These stand for them until the peak expires.
		for i := range int(peak.Unlisted) {
			id := "unlisted-" + strconv.Itoa(i)
			others = append(others, v1beta1.LedgerTarget{ID: id, Port: 1, Served: atPeak, Eviction: evictionDone})
		}
	}

	spec.Targets = slices.Clone(spec.Targets)
	for i := range spec.Targets {
		t := &spec.Targets[i]
		// This matters only until a binding next wants the target, and says for sure.
		t.NodePort = t.Node != "" && t.Port >= firstNodePort && t.Port <= lastNodePort
		if t.InPeak {
			t.Served = atPeak
		}
		if t.HealthFrom != nil {
			t.TrustedFrom = t.HealthFrom.Add(time.Second).UnixMilli() // It was cut to whole seconds.
		}
		if spec.FormatVersion == 1 {
			t.Revisions = revisionsInFormat1(spec.Bindings, t.Bindings)
		}
	}

	spec.Bindings = slices.Clone(spec.Bindings)
	for i := range spec.Bindings {
		spec.Bindings[i].SwitchedAt = nil
	}
	return spec, others
}

// revisionsInFormat1 errs on the side of a switch: that format does not say which targets are from before one.
func revisionsInFormat1(bindings []v1beta1.LedgerBinding, positions []int32) (revisions []string) {
	for _, at := range positions {
		revision := bindings[at].Revision
		if bindings[at].SwitchedAt != nil {
			revision = "earlier"
		}
		revisions = append(revisions, revision)
	}
	return revisions
}
