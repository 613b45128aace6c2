package resolve

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// meaning finds out whether the binding means a target, and if so why it does not want it.
// listed means that the ledger has it as one of the target's bindings.
func (b *examiner) meaning(t cloud.Target, end ending, listed bool) Evidence {
	best := Evidence{Origin: end.origin}
	meant := b.meant[t]
	if end.fact == "" {
		meant = append(slices.Clip(meant), b.meant[unaddressed(end.origin, t.Port)]...)
	}
	for _, want := range meant {
		if !listed && !b.MayTake(want, end.origin) {
			continue
		}
		if end.fact == EndpointTerminating && want.Pod != "" && want.SamePod(end.origin) {
			continue // The slice is newer than the pod that was read.
		}
		var pod *Pod
		if selected, exists := b.Pods[want.Pod]; exists && want.Slice == "" {
			pod = &selected
		}
		fact, retired := b.retired(t, want.Origin, pod)
		if !retired {
			fact = b.silent(t, want.Origin, pod)
		}
		// Another pod at the target counts only if it may be serving. It then outweighs one that is not.
		mayServe := fact.Cause() != Retired
		if mayServe && (!best.Means || best.Fact.Cause() == Retired || end.continuesAs(want.Origin)) ||
			!best.Means && end.continuesAs(want.Origin) {
			best = Evidence{Fact: fact, Means: true, Origin: want.Origin}
		}
	}
	return best
}

// continuesAs reports whether the target stands for the same thing as before, if it now stands for next.
func (end ending) continuesAs(next Origin) bool {
	switch {
	case next.NodePort && next.Pod == "" && next.Slice == "":
		return true // It is a node that leads to any pod.
	case end.origin.Slice != "" || end.origin.Pod == "":
		return end.fact != EndpointTerminating
	}
	return end.fact == "" && (next.Pod == end.origin.Pod || next.Slice != "")
}

// lastMeaning explains a target that the binding meant at a revision, and is not known to mean now.
// unread means that some pods or nodes which bear on it have not been read.
func (b *examiner) lastMeaning(t cloud.Target, end ending, revision string, unread bool) Fact {
	switch {
	case end.fact.Cause() == Ended && !unread:
		return end.fact
	case b.serviceDeleted(end):
		return ServiceDeleted
	case unread:
		return NotReadYet
	case end.fact != "":
		return end.fact
	case b.nodePortMoved(t, end.origin, revision):
		return NodePortMoved
	}
	b.Nodes = b.objects.Nodes()
	if fact, found := b.retired(t, end.origin, end.pod); found {
		return fact
	}
	if fact, found := b.replaced(t, end, revision); found {
		if (fact == SelectorChanged || fact == TargetChanged) && b.namesAnotherService(end.origin) {
			return OtherService
		}
		return fact
	}
	return b.silent(t, end.origin, end.pod)
}

// nodePortMoved reports whether the Service has given a target's node port to a port that leads somewhere else.
// The same revision tells that from a binding which was switched to another port, and whose old one still serves.
func (b *examiner) nodePortMoved(t cloud.Target, origin Origin, revision string) bool {
	if !origin.NodePort || !b.works() || revision != b.result.Revision {
		return false
	}
	servesOn := func(p corev1.ServicePort) bool { return p.NodePort == t.Port && !b.leadsElsewhere(p) }
	return slices.Contains(NodePorts(b.Service), t.Port) && !slices.ContainsFunc(b.Service.Spec.Ports, servesOn)
}

// leadsElsewhere reports whether a port of the Service is known to reach another port of the pods than the bound one.
// A name and a number can mean the same, so the EndpointSlices have to bear it out.
func (b *examiner) leadsElsewhere(p corev1.ServicePort) bool {
	return p.TargetPort != b.Port.TargetPort && slices.ContainsFunc(b.Slices, func(s Slice) bool {
		other, bound := s.Ports[p.Name], s.Ports[b.Port.Name]
		return other != 0 && bound != 0 && other != bound
	})
}

func (b *examiner) namesAnotherService(origin Origin) bool {
	return origin.Service != "" && origin.Service != b.Binding.Spec.Service.Name
}

// serviceDeleted tells a deleted Service from a mistyped name: the binding, or the target, has had that Service before.
func (b *examiner) serviceDeleted(end ending) bool {
	names := func(service string) bool { return b.Binding == nil || b.Binding.Spec.Service.Name == service }
	recorded := b.Recorded.Service.Name
	return b.Service == nil && recorded != "" && names(recorded) ||
		end.serviceGone && end.origin.Namespace == b.Key().Namespace && names(end.origin.Service)
}

func (b *examiner) retired(t cloud.Target, origin Origin, pod *Pod) (Fact, bool) {
	if b.excluded(origin, pod) {
		return NodeExcluded, true
	}
	if b.Nodes[origin.Node].Ready == corev1.ConditionFalse && (origin.NodePort || origin.Pod == "") {
		return NodeNotReady, true
	}
	switch listing, listed := b.listing(t, origin); {
	case listed:
		return EndpointNotReady, !listing.Ready && b.Nodes[listing.Node].Ready != corev1.ConditionUnknown
	case pod == nil || b.Service != nil && b.Service.Spec.PublishNotReadyAddresses:
		return "", false
	case !pod.ContainersReady:
		return ProbeFailed, true
	}
	// A pod with a gate of ours is wanted whatever its gates say.
	return GateShut, pod.waitsAtGate() && !pod.hasGate(b.gates)
}

// excluded reports whether the marks on a target's node keep it out. pod is nil if the target has none.
func (b *examiner) excluded(origin Origin, pod *Pod) bool {
	switch {
	case origin.NodePort && b.Mode == v1beta1.ModeNodePort:
		return b.Excludes(b.Choice, b.Nodes[origin.Node], Pod{})
	case origin.Node != "":
		return b.Nodes[origin.Node].Leaving
	}
	return pod != nil && b.Excludes(Choice{Mode: v1beta1.ModePod}, b.Nodes[pod.Node], *pod)
}

// replaced tells a change of the binding or its Service from a change of labels, and both from a missing address.
func (b *examiner) replaced(t cloud.Target, end ending, revision string) (Fact, bool) {
	origin := end.origin
	switch {
	case b.Binding != nil && b.Service == nil:
		return ServiceChanged, true
	case !b.works():
		return "", false
	}
	unselected := LabelChanged
	if revision != b.result.Revision {
		unselected = SelectorChanged
	}
	if b.Mode == v1beta1.ModeNodePort {
		switch {
		case origin.Node == "" || t.Port != b.Port.NodePort:
			return TargetChanged, true
		case !b.nodeSelector.Matches(labels.Set(b.Nodes[origin.Node].Labels)):
			return unselected, true
		case !b.local(b.Mode):
			return TargetChanged, !b.lacksAddress(origin, nil)
		}
	}
	if origin.Slice != "" || !b.selects() {
		return b.replacedByHand(t, origin, unselected == SelectorChanged)
	}
	_, selected := b.Pods[origin.Pod]
	switch {
	case origin.Pod != "" && !selected:
		return unselected, true
	case origin.Pod == "" && origin.Node == "" && unselected == LabelChanged:
		return AddressRemoved, true // Another controller left it, and no pod has it.
	}
	return TargetChanged, !b.lacksAddress(origin, end.pod)
}

// replacedByHand is replaced for a Service whose EndpointSlices are all there is to go by.
func (b *examiner) replacedByHand(t cloud.Target, origin Origin, edited bool) (Fact, bool) {
	listed, atThePort := false, false
	for s, e := range b.behind(t, origin) {
		listed, atThePort = true, atThePort || s.Ports[b.Port.Name] != 0 && (edited || b.handWritten(s, e))
	}
	if listed {
		return TargetChanged, atThePort && !b.lacksAddress(origin, nil)
	}
	return SelectorChanged, edited
}

// lacksAddress reports whether a target's node or pod says nothing of where it is.
func (b *examiner) lacksAddress(origin Origin, pod *Pod) bool {
	if origin.Node != "" {
		return len(b.Nodes[origin.Node].ids(b.Info)) == 0
	}
	return pod != nil && pod.address(b.Info.Family) == ""
}

// silent explains a target that the binding still means, or cannot tell about.
func (b *examiner) silent(t cloud.Target, origin Origin, pod *Pod) Fact {
	listing, _ := b.listing(t, origin)
	node := cmp.Or(origin.Node, listing.Node)
	if pod != nil {
		node = pod.Node
	}
	unlisted := EndpointMissing
	if b.lacksAddress(origin, pod) {
		unlisted = AddressMissing
	}
	switch {
	case pod != nil && pod.Ready && b.works() && b.Mode != v1beta1.ModeNodePort:
		// It would be wanted if it were listed, whatever its node says.
		return unlisted
	case b.Nodes[node].Ready == corev1.ConditionUnknown:
		return NodeUnknown
	case pod != nil && pod.ContainersReady && !pod.Ready &&
		(!pod.waitsAtGate() || b.Nodes[node].Ready == corev1.ConditionFalse):
		return ReadyCleared
	case !b.works():
		return BindingStalled
	}
	return unlisted
}
