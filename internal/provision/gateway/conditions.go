package gateway

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/internal/kube"
)

// conditionType is the type of a condition. When all is well, it is the reason too.
type conditionType string

// The classes, Gateways, listeners and routes all use the same names.
const (
	accepted         conditionType = "Accepted"
	programmed       conditionType = "Programmed"
	resolvedRefs     conditionType = "ResolvedRefs"
	conflicted       conditionType = "Conflicted"
	partiallyInvalid conditionType = "PartiallyInvalid"
	overlappingTLS   conditionType = "OverlappingTLSConfig"
	supportedVersion conditionType = "SupportedVersion"
	insecureFrontend conditionType = "InsecureFrontendValidationMode"
	// This one is Hawser's own.
	unhealthy conditionType = "hawser.dev/Unhealthy"
)

const maxMessage = 2000

// conditions writes conditions about one generation of an object.
type conditions struct{ generation int64 }

func conditionsAt(obj metav1.Object) conditions { return conditions{obj.GetGeneration()} }

// set makes a condition false for a fault, and otherwise true with a message.
func (c conditions) set(list *[]metav1.Condition, kind conditionType, bad *fault, message string) {
	if bad != nil {
		c.put(list, kind, metav1.ConditionFalse, *bad)
	} else {
		c.put(list, kind, metav1.ConditionTrue, fault{string(kind), message})
	}
}

// holds reports whether a condition has been true at this generation already.
func (c conditions) holds(list []metav1.Condition, kind conditionType) bool {
	found := meta.FindStatusCondition(list, string(kind))
	return found != nil && found.Status == metav1.ConditionTrue && found.ObservedGeneration == c.generation
}

// pend says why a condition cannot be true at this generation yet. One that has been true stays so, at the generation
// that it was true for: external-dns deletes the records of a route that is not accepted, although that still serves.
func (c conditions) pend(list *[]metav1.Condition, kind conditionType, why fault) {
	if found := meta.FindStatusCondition(*list, string(kind)); found != nil && found.Status == metav1.ConditionTrue {
		found.Message = kube.Clip(why.message, maxMessage)
		return
	}
	c.put(list, kind, metav1.ConditionUnknown, why)
}

// flag keeps a condition that is there, and true, only while there is a fault.
func (c conditions) flag(list *[]metav1.Condition, kind conditionType, bad *fault) {
	if bad != nil {
		c.put(list, kind, metav1.ConditionTrue, *bad)
	} else {
		meta.RemoveStatusCondition(list, string(kind))
	}
}

func (c conditions) put(list *[]metav1.Condition, kind conditionType, status metav1.ConditionStatus, why fault) {
	meta.SetStatusCondition(list, metav1.Condition{
		Type: string(kind), Status: status, ObservedGeneration: c.generation,
		Reason: why.reason, Message: kube.Clip(why.message, maxMessage),
	})
}
