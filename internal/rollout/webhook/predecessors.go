package webhook

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/rollout"
)

// inheritedGates returns the bindings that gave another pod of this one's workload a gate, and no longer select either.
// That is how a mistyped selector or Service name looks. The gate keeps the rollout from ending the pods that still
// serve, and is opened as soon as it is clear that the binding has others.
func (h *Handler) inheritedGates(
	ctx context.Context, namespace string, pod *corev1.Pod, bindings []rollout.Binding,
) (map[string]bool, error) {
	workload := workloadOf(pod)
	if workload == "" || len(pod.Labels) == 0 || len(bindings) == 0 {
		return nil, nil
	}
	var gated corev1.PodList
	if err := h.Cache.List(ctx, &gated, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	inherited := map[string]bool{}
	for i := range gated.Items {
		other := &gated.Items[i]
		if other.DeletionTimestamp != nil || workloadOf(other) != workload {
			continue
		}
		for _, b := range bindings {
			gate := corev1.PodReadinessGate{ConditionType: resolve.GateType(b.Name)}
			if slices.Contains(other.Spec.ReadinessGates, gate) && !b.Selects(other) && !b.Selects(pod) {
				inherited[b.Name] = true
			}
		}
	}
	return inherited, nil
}

// workloadOf names what rolls a pod out. It is empty for a pod that nothing replaces.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Job" {
		return ""
	}
	// A ReplicaSet is named after its Deployment and its template's hash.
	return owner.Kind + "/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}
