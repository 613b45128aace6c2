package guard

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"hawser.dev/hawser/internal/provision/model"
)

// attachment is how a policy of the Gateway API's implementations names what it applies to.
type attachment struct {
	Spec struct {
		TargetRef       targetRef   `json:"targetRef"`
		TargetRefs      []targetRef `json:"targetRefs"`
		TargetSelectors []targetRef `json:"targetSelectors"`
	} `json:"spec"`
}

// targetRef has a name, or else selects by labels.
type targetRef struct {
	Kind        string            `json:"kind"`
	Namespace   string            `json:"namespace"`
	Name        string            `json:"name"`
	MatchLabels map[string]string `json:"matchLabels"`
}

func (r targetRef) names(target model.Served, policyNamespace string) bool {
	if r.Namespace == "" {
		r.Namespace = policyNamespace
	}
	if r.Kind == "Namespace" {
		return r.Name == target.Namespace && target.Kind != service
	}
	inScope := r.Namespace == target.Namespace || r.Namespace == "" || target.Namespace == ""
	selected := r.Name == "" && labels.SelectorFromSet(r.MatchLabels).Matches(labels.Set(target.Labels))
	return r.Kind == target.Kind && inScope && (r.Name == target.Name || selected)
}

// Unenforced words each policy of another implementation that targets something served. Other objects are passed over.
func Unenforced(objects []unstructured.Unstructured, served []model.Served) (warnings []string) {
	for _, obj := range objects {
		var policy attachment
		// The Gateway front end honours a BackendTLSPolicy, or refuses its targets.
		if obj.GetKind() == "BackendTLSPolicy" ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &policy) != nil {
			continue
		}
		refs := slices.Concat(policy.Spec.TargetRefs, policy.Spec.TargetSelectors, []targetRef{policy.Spec.TargetRef})
		i := slices.IndexFunc(served, func(target model.Served) bool {
			return slices.ContainsFunc(refs, func(r targetRef) bool { return r.names(target, obj.GetNamespace()) })
		})
		if i >= 0 {
			warnings = append(warnings, fmt.Sprintf("%s %s/%s targets %s, which Hawser serves without enforcing it",
				obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName(), served[i]))
		}
	}
	return warnings
}

// UnenforcedFix says what to do about such a policy.
const UnenforcedFix = "leave its target with the implementation that enforces it, or delete the policy"
