package resolve

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/cloud"
)

// Meant returns the targets that a binding stands for: those that it would want if every pod
// were ready and listed, and every node were fit for traffic. in needs the Service's pods.
func Meant(in Input) map[cloud.Target]Want {
	if in.Binding == nil {
		return nil
	}
	choice, err := Choose(in)
	if err != nil {
		return nil
	}
	if in.selects() {
		in.Slices = slicesOfPods(in.Pods, choice.Port)
	} else {
		in.Slices = allReady(in.Slices)
	}
	in.Nodes = allFit(in.Nodes)
	return Resolve(in).Wanted
}

// slicesOfPods lists each living pod as ready. Each address gets a slice, since pods can differ in port and family.
func slicesOfPods(pods map[string]Pod, port corev1.ServicePort) []Slice {
	var listed []Slice
	for name, pod := range pods {
		if pod.Terminating {
			continue
		}
		ports := map[string]int32{port.Name: pod.TargetPort(port)}
		for _, address := range pod.Addresses {
			only := Endpoint{Address: address, Pod: name, PodUID: shorten(pod.UID), Node: pod.Node, Ready: true}
			listed = append(listed, Slice{Family: cloud.FamilyOf(address), Ports: ports, Endpoints: []Endpoint{only}})
		}
	}
	return listed
}

func allReady(listed []Slice) []Slice {
	ready := slices.Clone(listed)
	for i := range ready {
		endpoints := slices.Clone(ready[i].Endpoints)
		for j := range endpoints {
			endpoints[j].Ready = true
		}
		ready[i].Endpoints = endpoints
	}
	return ready
}

func allFit(nodes map[string]Node) map[string]Node {
	if nodes == nil {
		return nil
	}
	fit := make(map[string]Node, len(nodes))
	for name, node := range nodes {
		node.Ready = corev1.ConditionTrue
		node.Leaving, node.Excluded, node.Cordoned = false, false, false
		fit[name] = node
	}
	return fit
}
