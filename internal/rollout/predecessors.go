package rollout

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/resolve"
)

// This file is about a rollout whose new pods a binding cannot use, after a mistyped selector, label, port or Service
// name. They get the gate of the pods that they replace, which then keep serving.

// Gated returns a namespace's pods that the webhook gave a gate, and that are not ending. They must not be changed.
func Gated(ctx context.Context, cache client.Reader, namespace string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := cache.List(ctx, &pods, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// Gates reports whether a pod has the binding's gate.
func (b Binding) Gates(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: resolve.GateType(b.Name)})
}

// Predecessors returns those of gated that have the binding's gate, and that may end for a pod.
func (b Binding) Predecessors(pod *corev1.Pod, gated []corev1.Pod) (found []*corev1.Pod) {
	workload := workloadOf(pod)
	// A Service is switched to a revision only once its pods are ready.
	if workload == "" || !b.Selects(pod) && b.differences(pod) == 0 {
		return nil
	}
	for i := range gated {
		other := &gated[i]
		// A Service may be for some of a StatefulSet's pods alone.
		singledOut := strings.HasPrefix(workload, "StatefulSet/") && b.Selects(other) && !b.Selects(pod)
		if other.Name != pod.Name && b.Gates(other) && workloadOf(other) == workload && !singledOut {
			found = append(found, other)
		}
	}
	return found
}

// Misses reports whether the binding would be left with nothing if a pod that it does not select ended its predecessors.
func (b Binding) Misses(pod *corev1.Pod, gated []corev1.Pod) bool {
	unselected := func(other *corev1.Pod) bool { return !b.Selects(other) }
	selected := slices.DeleteFunc(b.Predecessors(pod, gated), unselected)
	wanted := int(b.Status.Targets.Wanted)
	return b.Strands() || wanted > 0 && wanted <= len(selected)
}

// workloadOf names what rolls a pod out. It is empty for a pod that nothing replaces.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Job" || len(pod.Labels) == 0 {
		return ""
	}
	// A ReplicaSet is named after its Deployment and its template's hash.
	return owner.Kind + "/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}
