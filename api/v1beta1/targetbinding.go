package v1beta1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Finalizer keeps a TargetBinding until its deletion policy has been carried out.
const Finalizer = "hawser.dev/targets"

// Mode says what stands in the pool for a Service: its pods or its nodes.
// +kubebuilder:validation:Enum=Auto;Pod;Host;NodePort
type Mode string

// The modes.
const (
	ModeAuto     Mode = "Auto"
	ModePod      Mode = "Pod"
	ModeHost     Mode = "Host"
	ModeNodePort Mode = "NodePort"
)

// Ownership says what happens to targets that this cluster did not register.
// +kubebuilder:validation:Enum=Shared;Exclusive
type Ownership string

// The kinds of ownership.
const (
	OwnershipShared    Ownership = "Shared"
	OwnershipExclusive Ownership = "Exclusive"
)

// DeletionPolicy says what happens to a binding's targets when it goes.
// +kubebuilder:validation:Enum=Deregister;Retain
type DeletionPolicy string

// The deletion policies.
const (
	DeletionDeregister DeletionPolicy = "Deregister"
	DeletionRetain     DeletionPolicy = "Retain"
)

// Zone says which availability zone an address outside the group's VPC is given.
// +kubebuilder:validation:Enum=Auto;All;Node
type Zone string

// The zone settings.
const (
	ZoneAuto Zone = "Auto"
	ZoneAll  Zone = "All"
	ZoneNode Zone = "Node"
)

// TargetBinding keeps a load balancer's pool filled with the targets of a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=tb;tbind,categories=hawser
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.service.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Serving",type=string,JSONPath=`.status.conditions[?(@.type=="Serving")].status`
// +kubebuilder:printcolumn:name="Wanted",type=integer,JSONPath=`.status.targets.wanted`
// +kubebuilder:printcolumn:name="Registered",type=integer,JSONPath=`.status.targets.registered`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.targets.healthy`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.status.targets.held`
// +kubebuilder:printcolumn:name="Foreign",type=integer,JSONPath=`.status.targets.foreign`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.status.mode`,priority=1
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.status.pool`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TargetBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TargetBindingSpec `json:"spec"`
	// +kubebuilder:default={}
	// +optional
	Status TargetBindingStatus `json:"status,omitzero"`
}

// TargetBindingSpec names a Service and a pool.
//
// +kubebuilder:validation:XValidation:rule="[has(self.aws), has(self.octavia), has(self.haproxy)].exists_one(set, set)",message="set exactly one of aws, octavia and haproxy"
type TargetBindingSpec struct {
	// Service is in the binding's namespace.
	Service ServiceRef `json:"service"`
	// AWS names a target group.
	AWS *AWSPool `json:"aws,omitempty"`
	// Octavia names an OpenStack pool.
	Octavia *OctaviaPool `json:"octavia,omitempty"`
	// HAProxy names a backend of a set of HAProxies.
	HAProxy *HAProxyPool `json:"haproxy,omitempty"`
	// Credentials names one of the configuration's credentials. Without it, Hawser's own are used.
	// +kubebuilder:validation:MaxLength=253
	Credentials string `json:"credentials,omitempty"`
	// Mode picks the targets: pods, the nodes that run them, or nodes at the node port.
	// +kubebuilder:default=Auto
	Mode Mode `json:"mode,omitempty"`
	// NodeSelector limits the nodes in NodePort mode.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Ownership is Shared to leave other owners' targets alone, or Exclusive to remove them.
	// +kubebuilder:default=Shared
	Ownership Ownership `json:"ownership,omitempty"`
	// DeletionPolicy is Deregister or Retain. It applies when the binding or its Service is
	// deleted, and when the binding is pointed at another pool.
	// +kubebuilder:default=Deregister
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// MinServing is the floor: how many serving targets the pool keeps when pods fail their probes or
	// nodes are tainted. It is a count, or a percentage of the most that served in the last ten minutes.
	// The default is 50%, and 0 turns the floor off.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')",message="minServing is a count such as 2, without quotes, or a percentage from 0% to 100%"
	MinServing *intstr.IntOrString `json:"minServing,omitempty"`
	// Suspend stops the binding's cloud writes.
	Suspend bool `json:"suspend,omitempty"`
	// Drain sets how long a terminating pod keeps serving.
	Drain *Drain `json:"drain,omitempty"`
}

// Cloud returns the name of the field that names the pool, or "" if none is set.
func (s *TargetBindingSpec) Cloud() string {
	switch {
	case s.AWS != nil:
		return "aws"
	case s.Octavia != nil:
		return "octavia"
	case s.HAProxy != nil:
		return "haproxy"
	}
	return ""
}

// Weight returns the binding's part of the pool's requests, or nil if it has none.
func (s *TargetBindingSpec) Weight() *int32 {
	switch {
	case s.Octavia != nil:
		return s.Octavia.Weight
	case s.HAProxy != nil:
		return s.HAProxy.Weight
	}
	return nil
}

// SamePool reports whether two specs name their pool in the same way.
func (s *TargetBindingSpec) SamePool(other *TargetBindingSpec) bool {
	return equality.Semantic.DeepEqual(s.AWS, other.AWS) && equality.Semantic.DeepEqual(s.Octavia, other.Octavia) &&
		equality.Semantic.DeepEqual(s.HAProxy, other.HAProxy)
}

// SetDefaults fills in the modes and policies as the API server would, so that a spec compares equal to a stored one.
func (s *TargetBindingSpec) SetDefaults() {
	s.Mode = cmp.Or(s.Mode, ModeAuto)
	s.Ownership = cmp.Or(s.Ownership, OwnershipShared)
	s.DeletionPolicy = cmp.Or(s.DeletionPolicy, DeletionDeregister)
	if s.AWS != nil {
		s.AWS.Zone = cmp.Or(s.AWS.Zone, ZoneAuto)
	}
}

// ServiceRef names one port of a Service.
type ServiceRef struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Port is a name or a number. It may be left out when the Service has one port.
	// +kubebuilder:validation:XValidation:rule="type(self) != int || (self >= 1 && self <= 65535)",message="a port number is between 1 and 65535"
	Port *intstr.IntOrString `json:"port,omitempty"`
}

// AWSPool names a target group and the way to reach it.
//
// +kubebuilder:validation:XValidation:rule="has(self.targetGroupARN) != has(self.targetGroupName)",message="set exactly one of targetGroupARN and targetGroupName"
// +kubebuilder:validation:XValidation:rule="!has(self.externalID) || has(self.roleARN)",message="externalID needs roleARN"
type AWSPool struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	TargetGroupARN string `json:"targetGroupARN,omitempty"`
	// TargetGroupName is looked up until it exists, and again when the group is recreated.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32
	TargetGroupName string `json:"targetGroupName,omitempty"`
	// Region goes with targetGroupName. It defaults to the region of Hawser's environment.
	// +kubebuilder:validation:MaxLength=64
	Region string `json:"region,omitempty"`
	// RoleARN is assumed for every call, to reach a group in another account.
	// +kubebuilder:validation:MaxLength=2048
	RoleARN string `json:"roleARN,omitempty"`
	// +kubebuilder:validation:MaxLength=1224
	ExternalID string `json:"externalID,omitempty"`
	// Zone applies to addresses outside the group's VPC. Auto uses "all", and the node's zone where that is refused.
	// +kubebuilder:default=Auto
	Zone Zone `json:"zone,omitempty"`
	// Networking lists the rules that the targets' security groups need. It is served with --security-groups.
	Networking *Networking `json:"networking,omitempty"`
}

// OctaviaPool names an Octavia pool.
//
// +kubebuilder:validation:XValidation:rule="has(self.weight) || !has(oldSelf.weight) || self.poolID != oldSelf.poolID",message="weight cannot be removed, since new members would then get next to no requests; give the bindings the weights that you want"
type OctaviaPool struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	PoolID string `json:"poolID"`
	// SubnetID is the members' subnet. It defaults to the load balancer's.
	// +kubebuilder:validation:MaxLength=64
	SubnetID string `json:"subnetID,omitempty"`
	// MonitorPort is where the pool's monitor checks each member that Hawser adds. It defaults to the member's own port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	MonitorPort int32 `json:"monitorPort,omitempty"`
	// Weight is this binding's part of the pool's requests, against the other bindings that have one.
	// Hawser keeps the members' weights so that it holds however many members each has. 0 means no requests.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=16000000
	Weight *int32 `json:"weight,omitempty"`
}

// HAProxyPool names a backend on each node of a set of HAProxies.
//
// +kubebuilder:validation:XValidation:rule="has(self.weight) || !has(oldSelf.weight) || self.name != oldSelf.name || self.backend != oldSelf.backend",message="weight cannot be removed, since new servers would then get next to no requests; give the bindings the weights that you want"
type HAProxyPool struct {
	// Name is that of a set under haproxy in Hawser's configuration.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_.:-]+$`
	Name string `json:"name"`
	// Backend is the name of a backend or listen section.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_.:-]+$`
	Backend string `json:"backend"`
	// Weight is this binding's part of the backend's requests, against the other bindings that have one.
	// Hawser keeps the servers' weights so that it holds however many servers each has. 0 means no requests.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=16000000
	Weight *int32 `json:"weight,omitempty"`
}

// Drain sets the preStop sleep that the pod webhook gives new pods.
type Drain struct {
	// Delay is a duration such as 30s, at most 1h. 0s adds no sleep.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('1h')",message="the delay is at most 1h"
	Delay *metav1.Duration `json:"delay,omitempty"`
}

// TargetBindingList is a list of TargetBindings.
// +kubebuilder:object:root=true
type TargetBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TargetBinding `json:"items"`
}
