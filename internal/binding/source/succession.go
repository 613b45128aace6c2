package source

import (
	"slices"

	"hawser.dev/hawser/api/v1beta1"
)

// InheritsSuspension reports whether a binding that is about to be made takes the place of a suspended one.
// unasked are the bindings of the same source that it no longer asks for.
//
// An edit of a source can give its binding another name. That must not end what the user set on the binding.
func InheritsSuspension(next *v1beta1.TargetBinding, unasked []v1beta1.TargetBinding) bool {
	var ofService, ofPool []v1beta1.TargetBinding
	for _, old := range unasked {
		if old.Spec.Service.Name == next.Spec.Service.Name {
			ofService = append(ofService, old)
		}
		if old.Spec.SamePool(&next.Spec) {
			ofPool = append(ofPool, old)
		}
	}
	suspended := func(b v1beta1.TargetBinding) bool { return b.Spec.Suspend }
	if len(ofPool) > 0 {
		return slices.ContainsFunc(ofPool, suspended)
	}
	return slices.ContainsFunc(ofService, suspended)
}
