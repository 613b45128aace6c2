package v1beta1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types. Reconciling and Stalled are present only while true, as kstatus expects.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// ConditionServing is false when none of a binding's wanted targets is healthy.
const ConditionServing = "Serving"

// The reasons of ConditionServing.
const (
	// The first two are those of a binding that serves.
	ServingHealthy   = "Healthy"
	ServingUnchecked = "NoHealthCheck"
	// These two are an outage.
	ServingNoHealthyTarget = "NoHealthyTarget"
	ServingNoReadyPod      = "NoReadyPod"
	// The rest may be just what the user wants.
	ServingStarting  = "Starting"
	ServingNotInUse  = "NotInUse"
	ServingDrained   = "Drained"
	ServingNoTargets = "NoTargets"
)

// Outage returns the condition Serving if it says that the binding's targets should serve, and do not. Otherwise it
// returns nil.
func (s *TargetBindingStatus) Outage() *metav1.Condition {
	c := meta.FindStatusCondition(s.Conditions, ConditionServing)
	if c == nil || !IsOutage(c.Reason) {
		return nil
	}
	return c
}

// IsOutage sorts the reasons of ConditionServing.
func IsOutage(reason string) bool {
	return reason == ServingNoHealthyTarget || reason == ServingNoReadyPod
}

// MaxProblems bounds TargetBindingStatus.Problems.
const MaxProblems = 10

// Balancer is the kind of load balancer that a pool belongs to.
type Balancer string

// The kinds of load balancer.
const (
	BalancerApplication Balancer = "Application"
	BalancerNetwork     Balancer = "Network"
	BalancerOctavia     Balancer = "Octavia"
	BalancerHAProxy     Balancer = "HAProxy"
)

// TargetBindingStatus is what Hawser last saw.
type TargetBindingStatus struct {
	// ObservedGeneration starts at -1, since kstatus reads an empty status as healthy.
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Pool is the resolved ARN or ID.
	Pool string `json:"pool,omitempty"`
	// Balancer is the kind of load balancer, when known. It sets the default drain delay.
	Balancer Balancer `json:"balancer,omitempty"`
	// Mode is the mode in effect, with Auto resolved.
	Mode Mode `json:"mode,omitempty"`
	// +optional
	Targets TargetCounts `json:"targets"`
	// Rules is set while Hawser keeps the security group rules of aws.networking.
	Rules *RuleCounts `json:"rules,omitempty"`
	// UnprotectedPods counts the pods that lack the readiness gate, or may stop before the drain delay is over.
	// It is not set where protection is disabled, or the webhook is off.
	UnprotectedPods *int32 `json:"unprotectedPods,omitempty"`
	// Drains names the Drains that take targets of this binding, or would if something else served.
	// +listType=atomic
	Drains []string `json:"drains,omitempty"`
	// +kubebuilder:validation:MaxItems=10
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`
}

// TargetCounts counts a binding's targets.
type TargetCounts struct {
	// Wanted targets follow from the Service.
	Wanted int32 `json:"wanted"`
	// Registered counts the wanted targets that are in the pool.
	Registered int32 `json:"registered"`
	// Healthy counts the wanted targets that pass the load balancer's check.
	Healthy int32 `json:"healthy"`
	// Draining counts the pool's targets that are on their way out.
	Draining int32 `json:"draining"`
	// Foreign counts the pool's targets that this cluster does not own.
	Foreign int32 `json:"foreign"`
	// Held counts the binding's targets that are no longer wanted, yet stay in the pool. Problems says why.
	// +optional
	Held int32 `json:"held"`
	// Drained counts the targets that a Drain takes, less those that are Held.
	Drained int32 `json:"drained,omitempty"`
	// Unchecked counts the wanted targets that get traffic from a pool with no health check.
	Unchecked int32 `json:"unchecked,omitempty"`
}

// Problem is what is wrong with one target.
type Problem struct {
	Target  string `json:"target"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}
