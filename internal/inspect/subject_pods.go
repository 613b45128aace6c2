package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/rollout/gates"
)

func (inv *inventory) podSubject(ctx context.Context, key client.ObjectKey) (subject, error) {
	pod, err := inv.Kube.CoreV1().Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return subject{}, err
	}
	return inv.subjectOfPods(ctx, key.Namespace, []corev1.Pod{*pod}, pod.Labels)
}

func (inv *inventory) readObject(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey,
) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, inv.Client.Get(ctx, key, object)
}

// workloadSubject goes by the object's shape and not its kind, so that it also takes an Argo Rollout and the like.
func (inv *inventory) workloadSubject(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey,
) (subject, error) {
	object, err := inv.readObject(ctx, kind, key)
	if err != nil {
		return subject{}, err
	}
	selector, template := podsOfWorkload(object)
	if selector.Empty() {
		return subject{}, fmt.Errorf("%s %s selects no pods; name a service, pod, targetbinding, targetgroupbinding, "+
			"ingress, or a workload such as a deployment", kind.Kind, key.Name)
	}
	pods, err := inv.Kube.CoreV1().Pods(key.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return subject{}, err
	}
	s, err := inv.subjectOfPods(ctx, key.Namespace, pods.Items, template)
	if len(pods.Items) == 0 {
		none := finding(Warning, "pods", "it has none").
			withFix("scale it up, or see its events: kubectl -n %s describe %s %s", key.Namespace, kind.Kind, key.Name)
		s.findings = append(s.findings, none)
	}
	return s, err
}

// podsOfWorkload returns a workload's selector, which is empty if it has none, and the labels of its next pod.
func podsOfWorkload(object *unstructured.Unstructured) (labels.Selector, labels.Set) {
	spec := []string{"spec"}
	if object.GetKind() == "CronJob" {
		spec = []string{"spec", "jobTemplate", "spec"}
	}
	template, _, _ := unstructured.NestedStringMap(object.Object, append(spec, "template", "metadata", "labels")...)
	written, _, _ := unstructured.NestedMap(object.Object, append(spec, "selector")...)
	var parsed metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(written, &parsed) == nil {
		selector, err := metav1.LabelSelectorAsSelector(&parsed)
		if err == nil && !selector.Empty() {
			return selector, template
		}
	}
	// A CronJob has no selector, and a ReplicationController one of an older form.
	return labels.SelectorFromValidatedSet(template), template
}

// subjectOfPods finds the Services in front of some pods, or of one that would have the labels of template.
func (inv *inventory) subjectOfPods(
	ctx context.Context, namespace string, pods []corev1.Pod, template labels.Set,
) (subject, error) {
	s := subject{pods: map[string]bool{}}
	for _, pod := range pods {
		s.pods[pod.Name] = true
		for _, c := range pod.Status.Conditions {
			// No path shows a pod that its binding does not select, nor that a gate waits for the floor.
			waits := c.Reason == gates.ReasonNoSuccessor || c.Reason == "Drained" ||
				c.Reason == resolve.ReasonNodeExcluded
			if waits && c.Status == corev1.ConditionFalse {
				s.findings = append(s.findings,
					finding(Failure, "pod/"+pod.Name, "its gate %s is shut: %s", c.Type, c.Message))
			}
		}
	}
	for _, svc := range inv.services {
		selector := labels.SelectorFromValidatedSet(svc.Spec.Selector)
		selected := func(pod corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }
		if !selector.Empty() && (selector.Matches(template) || slices.ContainsFunc(pods, selected)) {
			s.services = append(s.services, svc.Name)
		}
	}
	// A Service without a selector can list the pods too.
	all, err := inv.Kube.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, err
	}
	listed := func(e resolve.Endpoint) bool { return s.pods[e.Pod] }
	for i, slice := range all.Items {
		if slices.ContainsFunc(resolve.NewSlice(&all.Items[i]).Endpoints, listed) {
			s.services = append(s.services, slice.Labels[discoveryv1.LabelServiceName])
		}
	}
	slices.Sort(s.services)
	s.services = slices.Compact(s.services)

	s.unbound = finding(Failure, "binding", "no Service selects the pod labels %q", template.String()).
		withFix("compare them with the selectors: kubectl -n %s get services -o wide", namespace)
	if len(s.services) > 0 {
		s.unbound = unboundService(namespace, s.services[0])
	}
	// A binding can hold a pod that its Service no longer selects, and the pod then still gets requests.
	if holders := inv.bindingsWithPods(namespace, s.pods); len(holders) > 0 {
		s.owns = func(b *v1beta1.TargetBinding) bool { return holders[client.ObjectKeyFromObject(b)] }
		if len(s.services) == 0 {
			s.findings = append(s.findings, s.unbound)
		}
	}
	return s, nil
}

// bindingsWithPods returns the bindings that, by the ledgers, have a target of one of these pods.
func (inv *inventory) bindingsWithPods(namespace string, pods map[string]bool) map[client.ObjectKey]bool {
	found := map[client.ObjectKey]bool{}
	for _, book := range inv.ledgers {
		for entry := range book.Ours {
			if inv.store.Ours(book) && entry.Origin.Namespace == namespace && pods[entry.Origin.Pod] {
				for _, use := range entry.Uses {
					found[use.Binding] = true
				}
			}
		}
	}
	return found
}
