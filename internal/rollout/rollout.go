// Package rollout keeps requests from being lost while pods come and go. Its part webhook gives new pods a readiness
// gate and a preStop sleep, and its part gates opens the gates. This package holds what both need to know: which
// bindings select a pod, and whether their namespace has opted out.
package rollout

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Binding is a binding with its Service, which is nil if there is none.
type Binding struct {
	*v1beta1.TargetBinding
	Service *corev1.Service
}

// BindingsIn returns a namespace's bindings, with those that its Services ask for and that do not exist yet.
func BindingsIn(ctx context.Context, cache client.Reader, namespace string) ([]Binding, error) {
	var stored v1beta1.TargetBindingList
	var services corev1.ServiceList
	for _, list := range []client.ObjectList{&stored, &services} {
		if err := cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	byName := make(map[string]*corev1.Service, len(services.Items))
	for i := range services.Items {
		byName[services.Items[i].Name] = &services.Items[i]
	}
	var all []Binding
	exists := map[string]bool{}
	for i := range stored.Items {
		if b := &stored.Items[i]; b.DeletionTimestamp == nil {
			all = append(all, Binding{b, byName[b.Spec.Service.Name]})
			exists[b.Name] = true
		}
	}
	for _, svc := range byName {
		wanted, _ := service.Bindings(svc)
		for _, b := range wanted {
			if !exists[b.Name] {
				all = append(all, Binding{b, svc})
			}
		}
	}
	slices.SortFunc(all, func(a, b Binding) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

// Selects reports whether the binding's Service selects the pod.
func (b Binding) Selects(pod *corev1.Pod) bool {
	if b.Service == nil || len(b.Service.Spec.Selector) == 0 {
		return false
	}
	return labels.SelectorFromValidatedSet(b.Service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// MaySelect reports whether the binding's Service selects the pod, or is likely to be switched to it: the pod differs
// only in its revision, or serves the port and differs in one of several labels.
func (b Binding) MaySelect(pod *corev1.Pod) bool {
	differing := b.differences(pod)
	return differing == 0 || differing == 1 && len(b.Service.Spec.Selector) > 1 &&
		slices.ContainsFunc(b.Service.Spec.Ports, resolve.NewPod(pod).Declares)
}

// differences counts the selector's labels that a pod lacks, or has with another value. Another revision does not
// count. It is -1 if there is no selector.
func (b Binding) differences(pod *corev1.Pod) (count int) {
	if b.Service == nil || len(b.Service.Spec.Selector) == 0 {
		return -1
	}
	for key, want := range b.Service.Spec.Selector {
		value, labelled := pod.Labels[key]
		if !labelled || value != want && !slices.Contains(resolve.RevisionLabels, key) {
			count++
		}
	}
	return count
}

// HasNoPool reports whether the binding has never found its pool. It then has no target to protect.
func (b Binding) HasNoPool() bool {
	stalled := meta.FindStatusCondition(b.Status.Conditions, v1beta1.ConditionStalled)
	misnamed := []string{problem.ReasonPoolNotFound, problem.ReasonInvalidPool, cloud.ReasonInvalidARN}
	return b.Status.Mode == "" && stalled != nil && slices.Contains(misnamed, stalled.Reason)
}

// Strands reports whether the binding holds targets that nothing is going to replace, as after a mistyped selector.
func (b Binding) Strands() bool {
	replaced := func(p v1beta1.Problem) bool { return p.Reason == string(resolve.Replaced) }
	return b.Status.Targets.Wanted == 0 && slices.ContainsFunc(b.Status.Problems, replaced)
}

// Scope says which namespaces have their pods protected.
type Scope struct{ Reader client.Reader }

// NewNamespace returns the form in which namespaces are read: labels are all that matters.
func NewNamespace() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// Label returns a namespace's value of annotation.Rollouts. It is empty for one that cannot be read.
func (s Scope) Label(ctx context.Context, name string) string {
	namespace := NewNamespace()
	_ = s.Reader.Get(ctx, client.ObjectKey{Name: name}, namespace) // Protection is the default.
	return namespace.Labels[annotation.Rollouts]
}

// Covers reports whether a namespace has not opted out.
func (s Scope) Covers(ctx context.Context, namespace string) bool {
	return s.Label(ctx, namespace) != annotation.RolloutsDisabled
}
