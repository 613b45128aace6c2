// Package status writes the engine's reports to the bindings: conditions, events and the finalizer.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/plural"
)

// ReasonRegistered is the reason of a ready binding.
const ReasonRegistered = "Registered"

// ReasonNotServing is the reason of the event for a binding whose condition Serving turns false.
const ReasonNotServing = "NotServing"

const maxMessage = 1024

// Of returns the status that a binding should have. This is the one place where
// a kind of error becomes a condition: what needs a person is Stalled, and the rest is Reconciling.
func Of(b *v1beta1.TargetBinding, r engine.Report) v1beta1.TargetBindingStatus {
	status := *b.Status.DeepCopy()
	if r.Status != nil {
		status = *r.Status.DeepCopy()
		status.Conditions = slices.Clone(b.Status.Conditions)
		// A stalled binding keeps its last mode. That tells the webhook that it has worked, and so has pods to protect.
		status.Mode = cmp.Or(status.Mode, b.Status.Mode)
		for i := range status.Problems {
			status.Problems[i].Message = kube.Clip(status.Problems[i].Message, maxMessage)
		}
	}
	status.ObservedGeneration = r.Generation

	ready := metav1.Condition{Type: v1beta1.ConditionReady, Status: metav1.ConditionTrue,
		ObservedGeneration: r.Generation, Reason: ReasonRegistered}
	abnormal := ""
	switch {
	case r.Err != nil:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, r.Err.Reason, kube.Clip(r.Err.Message,
			maxMessage)
		abnormal = v1beta1.ConditionReconciling
		if r.Err.Kind.NeedsPerson() {
			abnormal = v1beta1.ConditionStalled
		}
	case b.Spec.Suspend:
		ready.Reason = engine.ReasonSuspended
		ready.Message = "the binding is suspended; all wanted targets are registered"
	case status.Targets.Drained > 0:
		all := status.Targets.Drained + status.Targets.Wanted + status.Targets.Held
		ready.Message = fmt.Sprintf("%s %s %s taken %d of %s out of the pool",
			plural.Pick(len(status.Drains), "Drain", "Drains"), strings.Join(status.Drains, " and "),
			plural.Pick(len(status.Drains), "has", "have"),
			status.Targets.Drained, plural.Count(all, "target"))
	case status.Targets.Wanted == 0:
		ready.Message = "the Service has no ready targets"
	default:
		ready.Message = plural.Pick(status.Targets.Wanted, "the one wanted target is registered",
			"all "+plural.Count(status.Targets.Wanted, "wanted target")+" are registered")
	}
	setReady(&status.Conditions, ready, abnormal)
	meta.SetStatusCondition(&status.Conditions, servingCondition(r))
	return status
}

// servingMessages have no counts, so that the condition changes only with its reason.
var servingMessages = map[string]string{
	v1beta1.ServingUnchecked:       "the pool has no health check",
	v1beta1.ServingNoHealthyTarget: "none of its wanted targets passes the load balancer's health check",
	v1beta1.ServingNoReadyPod:      "none of the Service's pods is ready",
	v1beta1.ServingStarting:        "its targets are not registered yet, or have not had their first health checks",
	v1beta1.ServingNotInUse:        "its pool has no load balancer, or its targets have no weight",
	v1beta1.ServingDrained:         "a Drain takes all of its targets out",
	v1beta1.ServingNoTargets:       "it wants no target",
}

func servingCondition(r engine.Report) metav1.Condition {
	serving := metav1.Condition{
		Type: v1beta1.ConditionServing, Status: metav1.ConditionFalse, ObservedGeneration: r.Generation,
		Reason: r.Serving, Message: servingMessages[r.Serving],
	}
	switch r.Serving {
	case "":
		serving.Status, serving.Reason = metav1.ConditionUnknown, "NotRead"
	case v1beta1.ServingHealthy, v1beta1.ServingUnchecked:
		serving.Status = metav1.ConditionTrue
	}
	return serving
}

// setReady sets Ready, and with the same words the abnormal condition, if one is named.
func setReady(conditions *[]metav1.Condition, ready metav1.Condition, abnormal string) {
	meta.SetStatusCondition(conditions, ready)
	for _, kind := range []string{v1beta1.ConditionReconciling, v1beta1.ConditionStalled} {
		if kind != abnormal {
			meta.RemoveStatusCondition(conditions, kind)
			continue
		}
		condition := ready
		condition.Type, condition.Status = kind, metav1.ConditionTrue
		meta.SetStatusCondition(conditions, condition)
	}
}
