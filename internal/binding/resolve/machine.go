package resolve

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
)

const hyperPodLabel = "sagemaker.amazonaws.com/compute-type"

// Machine is what it takes to give a target its security group rules.
type Machine struct {
	// Instance is the EC2 instance of its node, if that is one.
	Instance string
	// Host is its node's address, if that is the only way to its interface. HyperPod's instances are in AWS's account.
	Host string
	// Serverless nodes are Fargate's. Outside means a hybrid node, which is not in AWS.
	Serverless, Outside bool
	// Ports are its pod's, if traffic goes straight to that.
	Ports []corev1.ContainerPort
	// PodUnread means that its endpoint got here before its pod.
	PodUnread bool
}

// hasNetworking reports whether the binding asks for security group rules.
func (in *Input) hasNetworking() bool {
	return in.SecurityGroups && in.Binding.Spec.Networking() != nil
}

// machineOf returns nil unless the binding has networking.
func (r *resolver) machineOf(e Endpoint) *Machine {
	if !r.hasNetworking() {
		return nil
	}
	node, pod := r.Nodes[e.Node], r.Pods[e.Pod]
	kind := node.Labels[computeTypeLabel]
	machine := &Machine{Instance: node.InstanceID, Serverless: kind == "fargate", Outside: kind == "hybrid"}
	if addresses := slices.Concat(
		node.IPv4,
		node.IPv6,
	); node.Labels[hyperPodLabel] == "hyperpod" &&
		len(addresses) > 0 {
		machine.Host = addresses[0]
	}
	switch r.Mode {
	case v1beta1.ModePod:
		machine.Ports, machine.PodUnread = pod.Ports, r.selects() && !slices.Contains(pod.Addresses, e.Address)
	case v1beta1.ModeHost:
		for _, port := range pod.Ports {
			port.ContainerPort = pod.hostPort(port.ContainerPort, port.Protocol)
			if port.ContainerPort != 0 {
				machine.Ports = append(machine.Ports, port)
			}
		}
	default:
	}
	return machine
}
