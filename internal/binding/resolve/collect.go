package resolve

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/problem"
)

// collect turns the ready endpoints, or the nodes, into the wanted targets.
func (r *resolver) collect() *problem.Error {
	if err := r.prepare(); err != nil {
		return err
	}
	endpoints, count := r.readyEndpoints, 0
	for _, s := range r.Slices {
		count += len(s.Endpoints)
	}
	if r.Mode == v1beta1.ModeNodePort && !r.local(r.Mode) {
		endpoints, count = r.nodeEndpoints, len(r.Nodes)
	}
	r.out.Wanted, r.podTargets = make(map[cloud.Target]Want, count), make(map[string]cloud.Target, len(r.Pods))
	var excluded []string
	for s, e := range endpoints {
		node := r.Nodes[e.Node]
		switch {
		case r.Mode == v1beta1.ModeNodePort && (!node.Forwards() || r.Excludes(r.Choice, node, Pod{})):
		case r.Mode != v1beta1.ModeNodePort && node.Leaving && r.Excludes(r.Choice, node, r.Pods[e.Pod]):
			excluded = append(excluded, e.Node)
		default:
			r.want(r.place(s, e))
		}
	}
	return r.checkCount(excluded)
}

func (r *resolver) prepare() *problem.Error {
	if r.Mode == v1beta1.ModePod && !r.hasFamily() {
		return problem.Errorf(problem.Invalid, ReasonWrongFamily,
			"the pool takes %s addresses, and Service %s has none; "+
				"make the Service dual-stack, or use a pool of its family", r.Info.Family, r.Service.Name)
	}
	if written := r.Binding.Spec.NodeSelector; written != nil && r.Mode == v1beta1.ModeNodePort {
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			return problem.Errorf(
				problem.Invalid,
				ReasonInvalidMode,
				"nodeSelector is not a valid label selector: %v",
				err,
			)
		}
		r.nodeSelector = selector
	}
	return nil
}

func (r *resolver) hasFamily() bool {
	families := r.Service.Spec.IPFamilies
	return len(families) == 0 || slices.Contains(families, corev1.IPFamily(r.Info.Family)) ||
		slices.ContainsFunc(r.Slices, func(s Slice) bool { return r.usable(s, r.Choice) })
}

// checkCount looks into there being no target, or too many. excluded are the nodes whose pods were passed over.
func (r *resolver) checkCount(excluded []string) *problem.Error {
	if len(r.out.Wanted) > MaxTargets {
		return problem.Errorf(problem.Invalid, ReasonTooManyTargets,
			"the Service has %s, and a pool may have %d; split it over several pools",
			plural.Count(len(r.out.Wanted), "target"), MaxTargets)
	}
	if len(r.out.Wanted) > 0 {
		return nil
	}
	for _, node := range excluded {
		r.noteExcluded(node)
	}
	if slices.ContainsFunc(r.out.Problems, func(p v1beta1.Problem) bool { return p.Reason == ReasonNoHostPort }) {
		return problem.Errorf(problem.Invalid, ReasonNoHostPort,
			"the pods of Service %s cannot be reached through their nodes: give them hostNetwork or a hostPort, "+
				"make the Service of type NodePort, or use a group of target type ip", r.Service.Name)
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
func (in *Input) terminating() (found map[identity]bool) {
	for _, s := range in.Slices {
		for _, e := range s.Endpoints {
			if !e.Terminating {
				continue
			}
			if found == nil {
				found = map[identity]bool{}
			}
			found[e.identity()] = true
		}
	}
	return found
}

// usable reports whether a slice has the bound port, in a family that the binding can use.
func (in *Input) usable(s Slice, c Choice) bool {
	return s.Ports[c.Port.Name] != 0 && (c.Mode != v1beta1.ModePod || s.Family == in.Info.Family)
}

const messageOrphanedSlice = "Kubernetes does not keep it up to date, and it lists pods that this cluster does " +
	"not have, so those are left out; if it came out of a backup or the Service has lost its selector, delete it"

// readyEndpoints yields the endpoints that should get traffic.
func (r *resolver) readyEndpoints(yield func(Slice, Endpoint) bool) {
	terminating := r.terminating()
	for _, s := range r.Slices {
		if !r.usable(s, r.Choice) {
			continue
		}
		orphaned := r.orphaned(s)
		for _, e := range s.Endpoints {
			switch {
			case terminating[e.identity()] || !e.Ready && !r.waitsForUs(e):
			case orphaned && !r.runsHere(e):
				r.problem("endpointslice/"+s.Name, ReasonRestoredSlice, messageOrphanedSlice)
			case !yield(s, e):
				return
			}
		}
	}
}

// noteExpected finds the pods that may turn ready at any moment.
func (r *resolver) noteExpected() {
	if !r.Traits.Marks || r.Mode != v1beta1.ModePod {
		return
	}
	for _, s := range r.Slices {
		if !r.usable(s, r.Choice) {
			continue
		}
		for _, e := range s.Endpoints {
			if e.Ready || e.Terminating || e.Address == "" {
				continue
			}
			if r.out.Expected == nil {
				r.out.Expected = map[cloud.Target]Origin{}
			}
			t, want := r.place(s, e)
			r.out.Expected[t] = want.Origin
		}
	}
}

// nodeEndpoints yields each node, as an endpoint that leads to any pod.
func (r *resolver) nodeEndpoints(yield func(Slice, Endpoint) bool) {
	for name := range r.Nodes {
		if !yield(Slice{}, Endpoint{Node: name}) {
			return
		}
	}
}

func (r *resolver) runsHere(e Endpoint) bool {
	pod := r.Pods[e.Pod]
	return !pod.Terminating && !e.PodUID.Differs(shorten(pod.UID)) && slices.Contains(pod.Addresses, e.Address)
}

// waitsForUs reports whether an endpoint's pod has our gate, and so cannot turn ready until it is registered.
func (r *resolver) waitsForUs(e Endpoint) bool {
	pod := r.Pods[e.Pod]
	node, known := r.Nodes[e.Node]
	return pod.ContainersReady && !pod.Terminating && !e.PodUID.Differs(shorten(pod.UID)) && pod.hasGate(r.gates) &&
		(!known || node.Ready == corev1.ConditionTrue)
}

// place returns the target that leads to an endpoint. It has no ID if there is none.
func (r *resolver) place(s Slice, e Endpoint) (cloud.Target, Want) {
	t := cloud.Target{ID: e.Address, Port: s.Ports[r.Port.Name]}
	want := Want{Origin: Origin{Namespace: r.Binding.Namespace, Service: r.Service.Name, Pod: e.Pod, PodUID: e.PodUID}}
	if e.Address != "" && r.handWritten(s, e) {
		want.Slice, want.Mirrored = s.Name, s.Writer == Mirror
	}
	node, nodeExists := r.Nodes[e.Node]
	// Own goes by the pod itself, since whoever writes an EndpointSlice can have it name any pod.
	switch pod, podExists := r.Pods[e.Pod]; r.Mode {
	case v1beta1.ModeNodePort:
		t = r.nodePortTarget(e)
		want.Node, want.NodePort, want.Own = e.Node, true, true
		if e.Pod == "" {
			want.NodeUID = node.UID
		}
	case v1beta1.ModeHost:
		t = r.hostTarget(e, t.Port)
		want.Node, want.Own = e.Node, podExists && pod.Node == e.Node
	default:
		want.Own = slices.Contains(pod.Addresses, t.ID)
		want.NodeGone = r.Nodes != nil && e.Node != "" && !nodeExists && want.Slice == ""
	}
	if t.ID != "" && r.Info.QUIC {
		t = r.withServerID(t, e)
	}
	want.Host = e.Node
	want.NodeZone, want.ZoneID = node.zone()
	want.NodeZone, want.Machine = cmp.Or(want.NodeZone, e.Zone), r.machineOf(e)
	return t, want
}

func (r *resolver) nodePortTarget(e Endpoint) cloud.Target {
	if !r.nodeSelector.Matches(labels.Set(r.Nodes[e.Node].Labels)) {
		return cloud.Target{}
	}
	t := cloud.Target{ID: r.nodeID(e.Node), Port: r.Port.NodePort}
	if t.ID == "" {
		r.unusable(e)
	}
	return t
}

// hostTarget returns the node and port that lead to an endpoint. It has no ID if there is none.
func (r *resolver) hostTarget(e Endpoint, port int32) cloud.Target {
	t := cloud.Target{ID: r.nodeID(e.Node), Port: port}
	if e.Pod != "" {
		pod, known := r.Pods[e.Pod]
		if !known {
			return cloud.Target{}
		}
		t.Port = pod.hostPort(port, r.Port.Protocol)
	}
	if t.Port == 0 {
		r.problem("pod/"+e.Pod, ReasonNoHostPort,
			fmt.Sprintf("pod %s is not in the host network and has no hostPort for port %d", e.Pod, port))
		return cloud.Target{}
	}
	if t.ID == "" {
		r.unusable(e)
	}
	return t
}

func (r *resolver) want(t cloud.Target, want Want) {
	if t.ID == "" {
		return
	}
	if r.Pods != nil && !want.NodePort {
		r.podTargets[want.Pod] = t
	}
	// The same pod speaks for a target whatever the order of the slices.
	have, taken := r.out.Wanted[t]
	if !taken || cmp.Or(cmp.Compare(have.Pod, want.Pod), cmp.Compare(have.Node, want.Node)) > 0 {
		r.out.Wanted[t] = want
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
