package resolve

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// Evidence is what Kubernetes says of a target that is no longer wanted.
type Evidence struct {
	Fact plan.Fact
	// Sleep and TerminatingSince are those of its pod, if that is terminating and has been read.
	Sleep            time.Duration
	TerminatingSince time.Time
	// NodeZone and ZoneID are those of its node, if that is known.
	NodeZone, ZoneID string
}

// Examination finds out why a binding's targets are no longer wanted. A missing endpoint says
// nothing by itself, so it asks the pod and the node behind each target. Those are read only
// when they are needed, which takes two steps: Examine says what to read, and Conclude uses it.
type Examination struct {
	// Selected asks for the Service's pods, and Nodes for the nodes.
	Selected, Nodes bool
	// Terminating means that some target's endpoint is terminating.
	Terminating bool

	pods     []string
	result   Result
	unwanted map[cloud.Target]Origin
	// checksWanted means that the pods have to bear the wanted targets out: because the query
	// asks for that, or some target was last known to be meant by an earlier revision.
	checksWanted bool
}

// Examine begins to look into the owned targets that result does not account for.
func Examine(in Input, result Result) Examination {
	x := Examination{result: result, checksWanted: in.CheckWanted}
	if in.Owned == nil {
		return x
	}
	var terminating map[identity]bool
	for t, origin := range in.Owned {
		if _, wanted := result.Wanted[t]; wanted {
			x.checksWanted = x.checksWanted || origin.Revision != result.Revision
			continue
		}
		if x.unwanted == nil {
			x.unwanted, terminating = map[cloud.Target]Origin{}, in.terminating()
		}
		x.unwanted[t] = origin
		// The usual case, a pod that terminates, needs nothing read.
		if terminating[identity{origin.Pod, t.ID, origin.PodUID}] {
			x.Terminating = true
			continue
		}
		x.Selected, x.Nodes = true, true
		if origin.Pod != "" {
			x.pods = append(x.pods, origin.Pod)
		}
	}
	x.Selected = (x.Selected || x.checksWanted) && in.followsPods(result.Mode)
	slices.Sort(x.pods)
	x.pods = slices.Compact(x.pods)
	return x
}

// Named returns the pods that have to be read by name, since in.Pods lacks them.
func (x Examination) Named(in Input) []string {
	return slices.DeleteFunc(slices.Clone(x.pods), func(name string) bool {
		_, have := in.Pods[name]
		return have
	})
}

// Settled reports whether the named pods alone explain every target, since all are gone.
func (x Examination) Settled(named map[string]*Pod) bool {
	for _, origin := range x.unwanted {
		if pod, read := named[origin.Pod]; !read || pod != nil || origin.Node != "" || origin.Slice != "" {
			return false
		}
	}
	return !x.checksWanted
}

// Conclude returns the result with its evidence. named has nil for a pod that does not
// exist, and lacks one that has not been read.
func (x Examination) Conclude(in Input, named map[string]*Pod) Result {
	result := x.result
	if len(x.unwanted) == 0 && !x.checksWanted && in.Pods == nil {
		return result
	}
	in.Info.Family = cmp.Or(in.Info.Family, cloud.IPv4)
	e := examiner{Input: in, result: result, named: named, terminating: in.terminating()}
	if e.works() {
		e.Choice, _ = Choose(in)
		e.selector, _ = in.nodeSelector()
		e.findMeant()
		result.Lagging, result.Coming, result.Unlisted = e.compareMeant()
	}
	if len(x.unwanted) == 0 {
		return result
	}
	e.index()
	result.Evidence = make(map[cloud.Target]Evidence, len(x.unwanted))
	for t, origin := range x.unwanted {
		evidence := Evidence{Fact: e.factOf(t, origin)}
		pod, _ := e.pod(origin)
		if pod != nil && (evidence.Fact == plan.EndpointTerminating || evidence.Fact == plan.PodTerminating) {
			evidence.Sleep, evidence.TerminatingSince = pod.sleepAt(e.Port), pod.TerminatingSince
		}
		node := cmp.Or(origin.Node, e.nodeByID[t.ID])
		if pod != nil {
			node = pod.Node
		}
		evidence.NodeZone, evidence.ZoneID = e.Nodes[node].zone()
		result.Evidence[t] = evidence
	}
	return result
}

type examiner struct {
	Input
	Choice
	result   Result
	named    map[string]*Pod
	selector labels.Selector

	terminating map[identity]bool
	// meant has the target of each selected pod, as Kubernetes would list it were the pod ready.
	meant map[string]cloud.Target
	means plan.Set
	// listings has the endpoints by their address, and by the ID of their node.
	listings map[string][]listing
	nodeByID map[string]string
	// podsOn has the names of the selected pods on each node, in order.
	podsOn map[string][]string
}

type listing struct {
	Endpoint
	slice *Slice
}

func (e *examiner) works() bool { return e.Binding != nil && e.result.Err == nil }

// selects reports whether Kubernetes lists the Service's endpoints itself, by a selector.
func (in Input) selects() bool { return in.Service != nil && len(in.Service.Spec.Selector) > 0 }

// followsPods reports whether the wanted targets follow from the pods that the Service selects.
func (in Input) followsPods(mode v1beta1.Mode) bool {
	return in.selects() && (mode != v1beta1.ModeNodePort || in.local(mode))
}

func (e *examiner) index() {
	e.listings, e.nodeByID = map[string][]listing{}, make(map[string]string, len(e.Nodes))
	for name, node := range e.Nodes {
		e.nodeByID[node.id(e.Info)] = name
	}
	e.podsOn = map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(e.Pods)) {
		e.podsOn[e.Pods[name].Node] = append(e.podsOn[e.Pods[name].Node], name)
	}
	for i := range e.Slices {
		for _, endpoint := range e.Slices[i].Endpoints {
			l := listing{endpoint, &e.Slices[i]}
			e.listings[l.Address] = append(e.listings[l.Address], l)
			if id := e.Nodes[l.Node].id(e.Info); id != "" && id != l.Address {
				e.listings[id] = append(e.listings[id], l)
			}
		}
	}
}

func (e *examiner) findMeant() {
	if !e.followsPods(e.Mode) {
		return
	}
	e.meant, e.means = make(map[string]cloud.Target, len(e.Pods)), make(plan.Set, len(e.Pods))
	for name, pod := range e.Pods {
		t := cloud.Target{ID: e.Nodes[pod.Node].id(e.Info), Port: pod.TargetPort(e.Port)}
		switch {
		case pod.Terminating || t.Port == 0:
			continue
		case e.Mode == v1beta1.ModeNodePort:
			t.Port = e.Port.NodePort
		case e.Mode == v1beta1.ModeHost:
			t.Port = pod.hostPort(t.Port, e.Port.Protocol)
		default:
			at := slices.IndexFunc(pod.Addresses, func(a string) bool { return cloud.FamilyOf(a) == e.Info.Family })
			t.ID = ""
			if at >= 0 {
				t.ID = pod.Addresses[at]
			}
		}
		if e.Info.QUIC {
			t.ServerID = pod.serverID(e.Port)
		}
		e.meant[name], e.means[t] = t, true
	}
}

// compareMeant compares what the pods say with what the EndpointSlices do, which follow a moment later.
func (e *examiner) compareMeant() (lagging plan.Set, coming, unlisted int) {
	if !e.followsPods(e.Mode) {
		return nil, 0, 0
	}
	for t, want := range e.result.Wanted {
		if want.Pod != "" && e.meant[want.Pod] != t {
			if lagging == nil {
				lagging = plan.Set{}
			}
			lagging[t] = true
		}
	}
	for name, t := range e.meant {
		pod := e.Pods[name]
		node, placed := e.Nodes[pod.Node]
		unselected := e.Mode == v1beta1.ModeNodePort && placed && !e.selector.Matches(labels.Set(node.Labels))
		passedOver := unselected || e.Excludes(e.Choice, node, pod)
		if _, wanted := e.result.Wanted[t]; wanted || passedOver || t.Port == 0 {
			continue
		}
		coming++
		if pod.Ready && t.ID != "" {
			unlisted++
		}
	}
	return lagging, coming, unlisted
}
