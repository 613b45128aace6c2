// Package v1beta1 holds Hawser's Kubernetes resources.
//
// +kubebuilder:object:generate=true
// +groupName=hawser.dev
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "hawser.dev", Version: "v1beta1"}

// AddToScheme registers the resources of this API.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &TargetBinding{}, &TargetBindingList{}, &TargetLedger{}, &TargetLedgerList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
