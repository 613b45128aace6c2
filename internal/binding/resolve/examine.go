package resolve

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// examiner is one binding while a Question is answered. It works out which targets the binding means: those that
// it would want if every pod were ready and listed, and every node were fit for traffic.
type examiner struct {
	resolver
	objects Objects
	result  *Result
	// meant is nil until findMeant. A node can be meant for each of its pods.
	meant map[cloud.Target][]Want
}

func newExaminer(objects Objects, q Query, result *Result) *examiner {
	in, read := Load(objects, q)
	b := &examiner{resolver: newResolver(in), objects: objects, result: result}
	*result = Result{Loading: true}
	if read {
		*result = b.resolve()
		result.AwaitsPods = q.ReadPods && q.Binding != nil && in.Service != nil && in.Pods == nil
	}
	return b
}

func (b *examiner) works() bool { return b.Binding != nil && !b.result.Loading && b.result.Err == nil }

// followsPods reports whether the wanted targets follow from the pods that the Service selects.
func (b *examiner) followsPods() bool {
	return b.selects() && (b.Mode != v1beta1.ModeNodePort || b.local(b.Mode))
}

func (b *examiner) podsAtHand() map[string]Pod {
	if b.Pods != nil || !b.selects() {
		return b.Pods
	}
	return b.objects.PodsAtHand(PodQuery{Namespace: b.Key().Namespace, Selector: b.selector()})
}

// findMeant returns false until all that it takes has been read. The binding has to work.
func (b *examiner) findMeant() (read bool) {
	if b.meant != nil {
		return true
	}
	if b.Pods == nil && b.followsPods() {
		b.Pods = b.readPods(b.objects)
	}
	b.Nodes = b.objects.Nodes()
	if b.Nodes == nil || b.Pods == nil && b.followsPods() {
		return false
	}
	b.meant, b.podTargets = make(map[cloud.Target][]Want, len(b.result.Wanted)), map[string]cloud.Target{}
	for s, e := range b.allEndpoints {
		t, want := b.place(s, e)
		if e.Pod != "" && want.Slice == "" {
			b.podTargets[e.Pod] = t
		}
		if t.ID == "" {
			t = unaddressed(want.Origin, t.Port)
			want.Own = want.Own || want.Slice == "" // No address is there to check, and the pod itself has been read.
		}
		if t.Port != 0 {
			b.meant[t] = append(b.meant[t], want)
		}
	}
	b.result.NeedsRanges = b.out.NeedsRanges // A node that is not wanted can have several addresses too.
	return true
}

// unaddressed stands in for the target of a node or pod that lists no address. The ledger knows which that was.
func unaddressed(origin Origin, port int32) cloud.Target {
	if origin.Node != "" {
		return cloud.Target{ID: "node/" + origin.Node, Port: port}
	}
	return cloud.Target{ID: "pod/" + origin.Namespace + "/" + origin.Pod, Port: port}
}

// allEndpoints yields what Kubernetes would list if all were ready, with the port of each.
func (b *examiner) allEndpoints(yield func(Slice, Endpoint) bool) {
	if b.Mode == v1beta1.ModeNodePort && !b.local(b.Mode) {
		b.nodeEndpoints(yield)
		return
	}
	for _, s := range b.Slices {
		for _, e := range s.Endpoints {
			if b.handWritten(s, e) && b.usable(s, b.Choice) && !e.Terminating && !yield(s, e) {
				return
			}
		}
	}
	if !b.selects() {
		return
	}
	s := Slice{Writer: Kubernetes, Ports: map[string]int32{}}
	for _, name := range slices.Sorted(maps.Keys(b.Pods)) {
		pod := b.Pods[name]
		s.Ports[b.Port.Name] = pod.TargetPort(b.Port)
		e := Endpoint{Address: pod.address(b.Info.Family), Pod: name, PodUID: shorten(pod.UID), Node: pod.Node}
		if !pod.Terminating && s.Ports[b.Port.Name] != 0 && !yield(s, e) {
			return
		}
	}
}

// checkWanted compares what the pods say with what the EndpointSlices do, which follow a moment later.
func (b *examiner) checkWanted() {
	r := b.result
	r.Checked = b.findMeant()
	if !b.followsPods() {
		return
	}
	r.Lagging, r.Unlisted = map[cloud.Target]bool{}, map[cloud.Target]bool{}
	for t, want := range r.Wanted {
		if want.Pod != "" && want.Slice == "" && (!r.Checked || b.podTargets[want.Pod] != t || b.unready(want)) {
			r.Lagging[t] = true
		}
	}
	if !r.Checked {
		return
	}
	for name, t := range b.podTargets {
		pod := b.Pods[name]
		node, placed := b.Nodes[pod.Node]
		unselected := b.Mode == v1beta1.ModeNodePort && placed && !b.nodeSelector.Matches(labels.Set(node.Labels))
		if _, wanted := r.Wanted[t]; wanted || unselected || b.Excludes(b.Choice, node, pod) {
			continue
		}
		r.Coming++
		// A pod stays ready for a moment after its node has failed.
		reachable := b.Mode != v1beta1.ModeNodePort || node.Forwards()
		if pod.Ready && reachable && t.ID != "" && t.Port != 0 {
			r.Unlisted[t] = true
		}
	}
}

// unready reports whether a wanted target's pod is not ready, although its EndpointSlice still says so.
func (b *examiner) unready(want Want) bool {
	pod := b.Pods[want.Pod]
	atOurGate := b.waitsForUs(Endpoint{Pod: want.Pod, PodUID: want.PodUID, Node: pod.Node})
	return !pod.Ready && !atOurGate && !b.Service.Spec.PublishNotReadyAddresses
}

// note completes the evidence about a target. pod is that of the target's last origin.
func (b *examiner) note(t cloud.Target, evidence Evidence, pod *Pod) {
	if own, selected := b.Pods[evidence.Origin.Pod]; evidence.Means && selected {
		pod = &own
	}
	node := evidence.Origin.Node
	if pod != nil {
		node = pod.Node
	}
	if pod != nil && (evidence.Fact == EndpointTerminating || evidence.Fact == PodTerminating) {
		evidence.Sleep, evidence.TerminatingSince = pod.sleepAt(b.Port), pod.TerminatingSince
	}
	listing, _ := b.listing(t, evidence.Origin)
	evidence.Host = cmp.Or(node, listing.Node)
	evidence.NodeZone, evidence.ZoneID = b.Nodes[evidence.Host].zone()
	evidence.NodeZone = cmp.Or(evidence.NodeZone, listing.Zone)
	if b.result.Evidence == nil {
		b.result.Evidence = map[cloud.Target]Evidence{}
	}
	b.result.Evidence[t] = evidence
}

// listing returns the endpoint behind a target that comes from a hand-written slice. A ready one goes first.
func (b *examiner) listing(t cloud.Target, origin Origin) (found Endpoint, listed bool) {
	if origin.Slice == "" {
		return found, false
	}
	for _, e := range b.behind(t, origin) {
		if !found.Ready {
			found, listed = e, true
		}
	}
	return found, listed
}
