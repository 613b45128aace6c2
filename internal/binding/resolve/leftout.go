package resolve

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// Reasons for which something that a user meant to be a target is none, or will not answer.
const (
	ReasonNodeExcluded   = "NodeExcluded"
	ReasonNoNodeSelected = "NoNodeSelected"
	ReasonNoTargetPort   = "NoTargetPort"
	ReasonUndeclaredPort = "UndeclaredPort"
	ReasonHostNames      = "HostNames"
	ReasonRestoredSlice  = "RestoredSlice"
)

// IsRemark reports whether a problem leaves no target out.
func IsRemark(p v1beta1.Problem) bool {
	return p.Reason == ReasonPortKept || p.Reason == ReasonUndeclaredPort || p.Reason == ReasonAddressChosen
}

// noteLeftOut says what is missing from the wanted targets without an error, and why.
func (r *resolver) noteLeftOut() {
	r.notePodsWithoutThePort()
	r.noteUndeclaredPorts()
	r.noteHostNames()
	if r.Mode != v1beta1.ModeNodePort {
		return
	}
	selector := r.nodeSelector
	if r.local(r.Mode) {
		for _, e := range r.readyEndpoints {
			node, known := r.Nodes[e.Node]
			if known && !selector.Matches(labels.Set(node.Labels)) {
				r.problem("node/"+e.Node, ReasonNoNodeSelected,
					"it runs a ready pod, but nodeSelector leaves it out; move the pod, or widen nodeSelector")
			} else if node.Excluded {
				r.noteExcluded(e.Node)
			}
		}
		return
	}
	// While other nodes serve, the ones that are left out were meant to be.
	if len(r.out.Wanted) > 0 || len(r.Nodes) == 0 {
		return
	}
	selected := false
	for _, name := range slices.Sorted(maps.Keys(r.Nodes)) {
		if !selector.Matches(labels.Set(r.Nodes[name].Labels)) {
			continue
		}
		selected = true
		if r.Excludes(r.Choice, r.Nodes[name], Pod{}) {
			r.noteExcluded(name)
		}
	}
	if !selected {
		r.problem("nodeSelector", ReasonNoNodeSelected,
			fmt.Sprintf("no node has the labels %s; correct nodeSelector, or label the nodes", selector))
	}
}

func (r *resolver) noteHostNames() {
	for _, s := range r.Slices {
		if s.Family == cloud.Family(discoveryv1.AddressTypeFQDN) {
			r.problem(
				"endpointslice/"+s.Name,
				ReasonHostNames,
				"it lists host names, and a pool takes only addresses; "+
					"list the addresses in an EndpointSlice of addressType "+string(r.Info.Family),
			)
		}
	}
}

func (r *resolver) noteExcluded(name string) {
	node := r.Nodes[name]
	message := "a taint keeps it out of load balancers, or it is being deleted; see kubectl describe node " + name
	switch label := node.excludingLabel(); {
	case label != "":
		message = "the label " + label + " keeps it out of load balancers; remove that label, or add other nodes"
	case node.Cordoned && !node.Excluded:
		message = "it is cordoned; uncordon it, or add other nodes"
	}
	r.problem("node/"+name, ReasonNodeExcluded, message)
}

// notePodsWithoutThePort finds the pods that Kubernetes lists without the port, since they lack its name.
func (r *resolver) notePodsWithoutThePort() {
	if r.Port.TargetPort.Type != intstr.String || !r.selects() {
		return
	}
	for _, s := range r.Slices {
		if s.Ports[r.Port.Name] != 0 || r.lags(s) {
			continue
		}
		for _, e := range s.Endpoints {
			if e.Pod != "" && e.Ready && !e.Terminating {
				r.problem("pod/"+e.Pod, ReasonNoTargetPort, fmt.Sprintf(
					"no container has a port named %q; name one so, or correct the Service's targetPort",
					r.Port.TargetPort.StrVal))
			}
		}
	}
}

// lags reports whether a slice has a port that the Service no longer has.
func (r *resolver) lags(s Slice) bool {
	for name := range s.Ports {
		if !slices.ContainsFunc(r.Service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == name }) {
			return true
		}
	}
	return false
}

// noteUndeclaredPorts finds the pods that declare ports, and not the one that traffic is sent to.
// That is allowed, and usually a mistake.
func (r *resolver) noteUndeclaredPorts() {
	if !r.ReadPods {
		return
	}
	for name, pod := range r.Pods {
		port := pod.TargetPort(r.Port)
		declared := make([]int32, len(pod.Ports))
		for i, own := range pod.Ports {
			declared[i] = own.ContainerPort
		}
		if port != 0 && len(declared) > 0 && !slices.Contains(declared, port) && !pod.Terminating && r.selects() {
			r.problem("pod/"+name, ReasonUndeclaredPort, fmt.Sprintf(
				"traffic goes to port %d, and its containers declare only %v; correct the Service's targetPort, "+
					"or declare the port if something does listen there", port, declared))
		}
	}
}
