// Package drain holds the Drain resource. It is part of the API hawser.dev/v1beta1, and has a
// package of its own because the name v1beta1.Drain belongs to a field of TargetBinding.
// It must not import that package, or controller-gen would take both types for the resource.
//
// +kubebuilder:object:generate=true
// +groupName=hawser.dev
// +versionName=v1beta1
package drain

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AddToScheme registers the resource.
func AddToScheme(s *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "hawser.dev", Version: "v1beta1"}
	s.AddKnownTypes(version, &Drain{}, &DrainList{})
	metav1.AddToGroupVersion(s, version)
	return nil
}

// ConditionDrained is true once all that a Drain takes has left, and the load balancers have finished draining it.
// A Drain is Ready when, besides, the targets that it keeps are healthy.
const ConditionDrained = "Drained"

// MaxProblems bounds Status.Problems.
const MaxProblems = 100

// Drain takes this cluster's targets out of their pools, while their pods keep running.
// Deleting it brings them back.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=hawser
// +kubebuilder:printcolumn:name="Keep",type=string,JSONPath=`.spec.keep`
// +kubebuilder:printcolumn:name="Force",type=boolean,JSONPath=`.spec.force`
// +kubebuilder:printcolumn:name="Matching",type=integer,JSONPath=`.status.targets.matching`
// +kubebuilder:printcolumn:name="Remaining",type=integer,JSONPath=`.status.targets.remaining`
// +kubebuilder:printcolumn:name="Drained",type=string,JSONPath=`.status.conditions[?(@.type=="Drained")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Drain struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec Spec `json:"spec"`
	// +kubebuilder:default={}
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec says which targets a Drain matches, and how many of them stay.
type Spec struct {
	// Zones are the names or IDs of zones, as the nodes' labels have them. The default is all.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`\S`
	// +listType=atomic
	Zones []string `json:"zones,omitempty"`
	// Namespaces are those of the bindings. The default is all.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`
	// Services narrow it to the bindings of these Services, each written as NAMESPACE/NAME.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Services []string `json:"services,omitempty"`
	// Nodes narrow it to these nodes, and the pods on them.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Nodes []string `json:"nodes,omitempty"`
	// Pods narrow it to these pods, each written as NAMESPACE/NAME.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Pods []string `json:"pods,omitempty"`
	// Force takes the targets at once, whatever the floor says, and also where nothing else serves.
	Force bool `json:"force,omitempty"`
	// Keep is how many of the matching targets stay in each pool: a count, or a percentage that is rounded up.
	// The default is 0.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')",message="keep is a count such as 2, without quotes, or a percentage from 0% to 100%"
	Keep *intstr.IntOrString `json:"keep,omitempty"`
}

// Status is how far a Drain has got.
type Status struct {
	// ObservedGeneration starts at -1, since kstatus reads an empty status as healthy.
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Pools counts the pools that have matching targets.
	// +optional
	Pools int32 `json:"pools"`
	// +optional
	Targets Counts `json:"targets"`
	// Problems name the pools from which targets do not leave, and the names in the spec that match nothing.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is what keeps a Drain from taking targets.
type Problem struct {
	// Subject is a pool's ARN or ID, or a name from the spec after its kind, such as zone/NAME.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Counts counts a Drain's targets over all pools.
type Counts struct {
	// Matching targets are this cluster's that the Drain's spec selects.
	Matching int32 `json:"matching"`
	// Kept counts those that stay because of keep, and Joining the kept ones that get no traffic yet.
	Kept    int32 `json:"kept"`
	Joining int32 `json:"joining"`
	// Remaining counts those that should leave and are still registered.
	Remaining int32 `json:"remaining"`
	// Held counts the remaining ones that are not on their way out. Problems says why.
	Held int32 `json:"held"`
	// Draining counts those that were deregistered, and whose connections the load balancer is finishing.
	Draining int32 `json:"draining"`
}

// DrainList is a list of Drains.
// +kubebuilder:object:root=true
type DrainList struct { //nolint:revive // Kubernetes names a list after its kind
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Drain `json:"items"`
}
