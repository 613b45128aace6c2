// Package resolve turns a Service, its EndpointSlices, Pods and Nodes into the targets that a
// binding wants, and into facts about the targets that it no longer wants. It does no I/O.
package resolve

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/problem"
)

// MaxTargets is the most that one pool may have. Its ledger has to fit one Kubernetes object.
const MaxTargets = 20_000

// Reasons for which a Service cannot be resolved, in whole or in part.
const (
	ReasonServiceNotFound = "ServiceNotFound"
	ReasonInvalidService  = "InvalidService"
	ReasonInvalidPort     = "InvalidPort"
	ReasonInvalidMode     = "InvalidMode"
	ReasonNoHostPort      = "NoHostPort"
	ReasonWrongFamily     = "WrongIPFamily"
	ReasonUnusableNode    = "UnusableNode"
	ReasonTooManyTargets  = "TooManyTargets"
	ReasonPortKept        = "PortKept"
)

// MessageNodeExcluded explains ReasonNodeExcluded.
const MessageNodeExcluded = "a label or a taint keeps the node out of load balancers, or it is being deleted"

// Query is a binding in one pool, with what Hawser remembers of it.
type Query struct {
	// Binding is nil if only the ledger remembers it.
	Binding  *v1beta1.TargetBinding
	Recorded v1beta1.LedgerBinding
	Info     cloud.Info
	Traits   cloud.Traits
	// ReadPods asks for the Service's pods even if the wanted targets do not depend on them: to
	// find out which targets are Own, and whether their port is declared.
	ReadPods bool
	// ReadZones asks for the nodes even if the wanted targets do not depend on them, since a Drain goes by zones.
	ReadZones bool
	// CheckWanted asks which of the wanted targets are Lagging, since the pool's floor counts on them.
	CheckWanted bool
	// SecurityGroups means that the binding's networking is served.
	SecurityGroups bool
	// Owned yields the targets that it once wanted. It may be nil.
	Owned iter.Seq2[cloud.Target, Origin]
	// LeftWithNode are those of them that left the pool because their node was marked to go.
	LeftWithNode plan.Set
}

// Input is a Query with the objects that its answer depends on.
type Input struct {
	Query
	// Service is nil when there is none.
	Service *corev1.Service
	Slices  []Slice
	// Pods are the Service's pods. They are nil if they have not been read.
	Pods map[string]Pod
	// Nodes are nil if they have not been read.
	Nodes map[string]Node
	// Rollouts is true where the webhook protects pods.
	Rollouts bool
}

// Origin is what a target stood for when it was last wanted.
type Origin struct {
	// Pod is the pod that answers there. It is empty for a node that forwards to any pod.
	Pod    string
	PodUID ShortUID
	// Node is set if the target is a node.
	Node string
	// Slice is the EndpointSlice that listed it, if someone other than Kubernetes writes that.
	Slice string
	// Revision is the binding's revision at the time.
	Revision string
}

// Want says where a wanted target comes from.
type Want struct {
	Origin
	NodeZone, ZoneID string
	// Own means that it is known to be a pod of the binding's namespace, or a node that leads to one.
	Own bool
	// Machine is set if the binding has networking.
	Machine *Machine
}

// Result is what a binding wants.
type Result struct {
	// Loading means that nothing is known yet.
	Loading bool
	// Err means that Wanted is empty for lack of usable input, not because nothing is wanted.
	Err  *problem.Error
	Mode v1beta1.Mode
	// Revision changes when the binding is switched to other pods, nodes or ports. Service is what it resolved to.
	Revision    string
	Service     v1beta1.LedgerService
	Wanted      map[cloud.Target]Want
	Gates       []Gate
	Unprotected *int32
	// Starting is true while a pod with a shut gate has containers that are not ready yet.
	Starting bool
	// Problems say why targets are missing, and ShortHooks name the unprotected pods whose own hook is the cause.
	Problems, ShortHooks []v1beta1.Problem

	// The rest is set by Examine.

	// Evidence has an entry for each owned target that is not wanted.
	Evidence map[cloud.Target]Evidence
	// Lagging are wanted by an EndpointSlice, but are not known to be what the Service selects now.
	Lagging plan.Set
	// Coming counts the targets that the binding means and does not want yet, such as pods that are starting.
	Coming int
	// Unlisted counts those of them whose pod is ready, and which only a missing endpoint keeps out.
	Unlisted int
}

// Resolve works out the wanted targets.
func Resolve(in Input) Result {
	if in.Binding == nil {
		return Result{}
	}
	in.Info.Family = cmp.Or(in.Info.Family, cloud.IPv4)
	r := resolver{Input: in, gates: GateTypes(in.Binding), podTargets: map[string]cloud.Target{}}
	r.out.Wanted = map[cloud.Target]Want{}
	r.Choice, r.out.Err = Choose(in)
	r.out.Mode = r.Mode
	if r.out.Err == nil {
		r.out.Revision = in.revision(r.Choice)
		r.out.Err = r.collect()
	}
	if r.out.Err != nil {
		r.out.Revision = ""
		clear(r.out.Wanted)
		clear(r.podTargets)
	} else {
		r.noteService()
		r.noteLeftOut()
	}
	r.findGates()
	r.findUnprotected()
	slices.SortFunc(r.out.Problems, func(a, b v1beta1.Problem) int { return cmp.Compare(a.Target, b.Target) })
	r.out.Problems = slices.Compact(r.out.Problems)
	return r.out
}

type resolver struct {
	Input
	Choice
	gates      []corev1.PodConditionType
	podTargets map[string]cloud.Target
	out        Result
}

func (r *resolver) noteService() {
	ref := r.Binding.Spec.Service
	r.out.Service = v1beta1.LedgerService{Name: ref.Name, PortRef: portRef(ref), Port: r.Port.Port,
		PortName: r.Port.Name}
	r.out.Service.AutoMode = r.autoMode()
	if r.Kept != nil {
		r.problem("service/"+ref.Name, ReasonPortKept,
			fmt.Sprintf("the binding keeps port %d, which it had before. %s", r.Port.Port, r.Kept.Message))
	}
}

func (r *resolver) collect() *problem.Error {
	collect := r.collectEndpoints
	if r.Mode == v1beta1.ModeNodePort {
		collect = r.collectNodePorts
	}
	if err := collect(); err != nil {
		return err
	}
	if len(r.out.Wanted) > MaxTargets {
		return problem.Errorf(problem.Invalid, ReasonTooManyTargets,
			"the Service has %s, and a pool may have %d; split it over several pools",
			plural.Count(len(r.out.Wanted), "target"), MaxTargets)
	}
	return nil
}

// identity tells endpoints apart. A pod can be in two slices for a while.
type identity struct {
	pod, address string
	uid          ShortUID
}

func (e Endpoint) identity() identity { return identity{e.Pod, e.Address, e.PodUID} }

// terminating returns the endpoints that some slice calls terminating. Of two slices, that one is the newer.
func (in Input) terminating() map[identity]bool {
	found := map[identity]bool{}
	for _, s := range in.Slices {
		for _, e := range s.Endpoints {
			if e.Terminating {
				found[e.identity()] = true
			}
		}
	}
	return found
}

// usable reports whether a slice has the bound port, in a family that the binding can use.
func (in Input) usable(s Slice, c Choice) bool {
	return s.Ports[c.Port.Name] != 0 && (c.Mode != v1beta1.ModePod || s.Family == in.Info.Family)
}

// readyEndpoints yields the endpoints that should get traffic.
func (r *resolver) readyEndpoints(yield func(Slice, Endpoint) bool) {
	terminating := r.terminating()
	for _, s := range r.Slices {
		if !r.usable(s, r.Choice) {
			continue
		}
		for _, e := range s.Endpoints {
			if !terminating[e.identity()] && (e.Ready || r.waitsForUs(e)) && !yield(s, e) {
				return
			}
		}
	}
}

// waitsForUs reports whether an endpoint's pod has our gate, and so cannot turn ready until it is registered.
func (r *resolver) waitsForUs(e Endpoint) bool {
	pod := r.Pods[e.Pod]
	node, known := r.Nodes[e.Node]
	return pod.ContainersReady && !pod.Terminating && !e.PodUID.Differs(shorten(pod.UID)) && pod.hasGate(r.gates) &&
		(!known || node.Ready == corev1.ConditionTrue)
}

func (r *resolver) collectEndpoints() *problem.Error {
	if r.Mode == v1beta1.ModePod && !r.hasFamily() {
		return problem.Errorf(problem.Invalid, ReasonWrongFamily,
			"the pool takes %s addresses, and Service %s has none; "+
				"make the Service dual-stack, or use a pool of its family", r.Info.Family, r.Service.Name)
	}
	var excluded []string
	for s, e := range r.readyEndpoints {
		if r.Excludes(r.Choice, r.Nodes[e.Node], r.Pods[e.Pod]) {
			excluded = append(excluded, e.Node)
			continue
		}
		t := cloud.Target{ID: e.Address, Port: s.Ports[r.Port.Name]}
		// A node's marks go with it, a moment before its pods' endpoints do.
		if _, nodeExists := r.Nodes[e.Node]; r.LeftWithNode[t] && r.Nodes != nil && !nodeExists {
			continue
		}
		origin := Origin{Pod: e.Pod, PodUID: e.PodUID}
		if len(r.Service.Spec.Selector) == 0 {
			origin.Slice = s.Name
		}
		if r.Mode == v1beta1.ModeHost {
			t, origin.Node = r.hostTarget(e, t.Port), e.Node
		}
		if t != (cloud.Target{}) && r.Info.QUIC {
			t = r.withServerID(t, e)
		}
		if t != (cloud.Target{}) {
			r.podTargets[e.Pod] = t
			r.want(t, origin, e)
		}
	}
	if len(r.out.Wanted) == 0 {
		for _, node := range excluded {
			r.noteExcluded(node)
		}
	}
	noHostPort := func(p v1beta1.Problem) bool { return p.Reason == ReasonNoHostPort }
	if len(r.out.Wanted) == 0 && slices.ContainsFunc(r.out.Problems, noHostPort) {
		return problem.Errorf(problem.Invalid, ReasonNoHostPort,
			"the pods of Service %s cannot be reached through their nodes: give them hostNetwork or a hostPort, "+
				"make the Service of type NodePort, or use a group of target type ip", r.Service.Name)
	}
	return nil
}

func (r *resolver) hasFamily() bool {
	families := r.Service.Spec.IPFamilies
	return len(families) == 0 || slices.Contains(families, corev1.IPFamily(r.Info.Family)) ||
		slices.ContainsFunc(r.Slices, func(s Slice) bool { return r.usable(s, r.Choice) })
}

// hostTarget returns the node and port that lead to an endpoint, or the zero Target.
func (r *resolver) hostTarget(e Endpoint, port int32) cloud.Target {
	t := cloud.Target{ID: r.Nodes[e.Node].id(r.Info), Port: port}
	if e.Pod != "" {
		pod, known := r.Pods[e.Pod]
		if !known {
			return cloud.Target{}
		}
		t.Port = pod.hostPort(port, r.Port.Protocol)
	}
	switch {
	case t.Port == 0:
		r.problem("pod/"+e.Pod, ReasonNoHostPort,
			fmt.Sprintf("pod %s is not in the host network and has no hostPort for port %d", e.Pod, port))
	case t.ID == "":
		r.unusable(e)
	default:
		return t
	}
	return cloud.Target{}
}

func (in Input) nodeSelector() (labels.Selector, error) {
	if in.Binding.Spec.NodeSelector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(in.Binding.Spec.NodeSelector)
}

func (r *resolver) collectNodePorts() *problem.Error {
	selector, err := r.nodeSelector()
	if err != nil {
		return problem.Errorf(problem.Invalid, ReasonInvalidMode, "nodeSelector is not a valid label selector: %v", err)
	}
	want := func(e Endpoint) {
		node := r.Nodes[e.Node]
		switch id := node.id(r.Info); {
		case !node.Forwards() || r.Excludes(r.Choice, node, Pod{}):
		case !selector.Matches(labels.Set(node.Labels)):
		case id == "":
			r.unusable(e)
		default:
			r.want(cloud.Target{ID: id, Port: r.Port.NodePort}, Origin{Pod: e.Pod, PodUID: e.PodUID, Node: e.Node}, e)
		}
	}
	if r.local(r.Mode) {
		for _, e := range r.readyEndpoints {
			want(e)
		}
		return nil
	}
	for name := range r.Nodes {
		want(Endpoint{Node: name})
	}
	return nil
}

func (r *resolver) want(t cloud.Target, origin Origin, e Endpoint) {
	// The same pod speaks for a target whatever the order of the slices.
	have, taken := r.out.Wanted[t]
	if taken && cmp.Or(cmp.Compare(have.Pod, origin.Pod), cmp.Compare(have.Node, origin.Node)) <= 0 {
		return
	}
	origin.Revision = r.out.Revision
	zone, zoneID := r.Nodes[e.Node].zone()
	r.out.Wanted[t] = Want{
		Origin: origin, NodeZone: cmp.Or(zone, e.Zone), ZoneID: zoneID, Own: r.own(t, e), Machine: r.machineOf(e),
	}
}

// own goes by the pod itself, since whoever writes an EndpointSlice can have it name any pod.
func (r *resolver) own(t cloud.Target, e Endpoint) bool {
	pod, exists := r.Pods[e.Pod]
	switch r.Mode {
	case v1beta1.ModeNodePort:
		return true
	case v1beta1.ModeHost:
		return exists && pod.Node == e.Node
	default:
		return slices.Contains(pod.Addresses, t.ID)
	}
}

func (r *resolver) unusable(e Endpoint) {
	_, known := r.Nodes[e.Node]
	subject, message := "node/"+e.Node, fmt.Sprintf("the node has no %s address in its status", r.Info.Family)
	switch {
	case e.Node == "":
		subject, message = e.Address, "the endpoint names no node; set its nodeName, or use a pool of addresses"
	case !known:
		message = "the node does not exist"
	case r.Info.Instances:
		message = "spec.providerID names no EC2 instance; it should read aws:///<zone>/<instance ID>"
	}
	r.problem(subject, ReasonUnusableNode, message)
}

func (r *resolver) problem(subject, reason, message string) {
	r.out.Problems = append(r.out.Problems, v1beta1.Problem{Target: subject, Reason: reason, Message: message})
}
