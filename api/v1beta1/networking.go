package v1beta1

import "k8s.io/apimachinery/pkg/util/intstr"

// Networking says who may reach the targets. It has the shape of a TargetGroupBinding's.
type Networking struct {
	// Ingress lists the inbound rules that each target's security group needs.
	// +listType=atomic
	Ingress []NetworkingRule `json:"ingress,omitempty"`
}

// NetworkingRule opens each of its ports to each of its sources.
type NetworkingRule struct {
	// +listType=atomic
	From []NetworkingPeer `json:"from"`
	// Ports defaults to all ports of TCP, as far as Hawser may open them.
	// +listType=atomic
	Ports []NetworkingPort `json:"ports,omitempty"`
}

// NetworkingPeer is a source of traffic. Exactly one field is set.
type NetworkingPeer struct {
	IPBlock       *IPBlock       `json:"ipBlock,omitempty"`
	SecurityGroup *SecurityGroup `json:"securityGroup,omitempty"`
}

// IPBlock is a range of IPv4 or IPv6 addresses.
type IPBlock struct {
	CIDR string `json:"cidr"`
}

// SecurityGroup is usually the load balancer's.
type SecurityGroup struct {
	GroupID string `json:"groupID"`
}

// NetworkingPort is one port, or all ports of a protocol.
type NetworkingPort struct {
	// Protocol defaults to TCP.
	// +kubebuilder:validation:Enum=TCP;UDP
	Protocol string `json:"protocol,omitempty"`
	// Port is a number, the name of a port of the pod, or traffic-port for the port of each target. It defaults to all ports.
	Port *intstr.IntOrString `json:"port,omitempty"`
}

// TrafficPort, as a NetworkingPort's name, stands for the port at which each target is registered.
const TrafficPort = "traffic-port"

// RuleCounts counts a binding's security group rules.
type RuleCounts struct {
	// Wanted rules follow from aws.networking and from the targets' security groups.
	Wanted int32 `json:"wanted"`
	// Present counts the wanted rules that are in place.
	Present int32 `json:"present"`
}

// LedgerRule is an inbound rule that this cluster may have made or tagged.
type LedgerRule struct {
	// Binding is a position in the ledger's list of bindings.
	Binding  int32  `json:"binding"`
	Group    string `json:"group"`
	Protocol string `json:"protocol"`
	FromPort int32  `json:"fromPort"`
	ToPort   int32  `json:"toPort"`
	// Source is a security group's ID or a CIDR range.
	Source string `json:"source"`
	// TargetPort is that of the targets which need it, and -1 if none does. A rule is listed once for each.
	// Since format 3.
	TargetPort int32 `json:"targetPort,omitempty"`
}

// Networking returns who may reach the targets, or nil if the binding does not say.
func (s *TargetBindingSpec) Networking() *Networking {
	if s.AWS == nil || s.AWS.Networking == nil || len(s.AWS.Networking.Ingress) == 0 {
		return nil
	}
	return s.AWS.Networking
}
