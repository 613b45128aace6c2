// Package source holds what every generator of TargetBindings shares: stable
// names, owner references and the order of creating and deleting.
package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/problem"
)

// Kind is a kind of object from which bindings are generated.
type Kind string

// The kinds of source.
const (
	Service            Kind = "Service"
	TargetGroupBinding Kind = "TargetGroupBinding"
	Ingress            Kind = "Ingress"
	Gateway            Kind = "Gateway"
	// LoadBalancerService is a Service as the owner of a load balancer. Its annotations can ask for other bindings.
	LoadBalancerService Kind = "LoadBalancerService"
)

var apiVersions = map[Kind]string{
	Service:             "v1",
	TargetGroupBinding:  "elbv2.k8s.aws/v1beta1",
	Ingress:             "networking.k8s.io/v1",
	LoadBalancerService: "v1",
	Gateway:             "gateway.networking.k8s.io/v1",
}

// String is the kind as Kubernetes knows it.
func (k Kind) String() string {
	if k == LoadBalancerService {
		return string(Service)
	}
	return string(k)
}

// ClassOf returns the class of Hawser's from which a Service asks for a load balancer.
func ClassOf(svc *corev1.Service) (name string, asks bool) {
	name, ours := strings.CutPrefix(ptr.Deref(svc.Spec.LoadBalancerClass, ""), annotation.ClassPrefix)
	return name, ours && svc.Spec.Type == corev1.ServiceTypeLoadBalancer
}

// GVK returns the full kind.
func (k Kind) GVK() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(apiVersions[k], k.String())
}

// Owner is the object that a binding was generated from. It is in the binding's namespace.
type Owner struct {
	Kind Kind
	types.NamespacedName
	UID types.UID
}

// OwnerFor describes obj as an Owner.
func OwnerFor(kind Kind, obj metav1.Object) Owner {
	return Owner{Kind: kind, NamespacedName: types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()},
		UID: obj.GetUID()}
}

// OwnerOf returns the source of a binding, and false for one that a user wrote.
func OwnerOf(b metav1.Object) (Owner, bool) {
	ref := metav1.GetControllerOfNoCopy(b)
	if ref == nil || apiVersions[Kind(ref.Kind)] != ref.APIVersion {
		return Owner{}, false
	}
	kind := Kind(ref.Kind)
	if kind == Service && b.GetLabels()[annotation.LoadBalancer] != "" {
		kind = LoadBalancerService
	}
	return Owner{Kind: kind,
		NamespacedName: types.NamespacedName{Namespace: b.GetNamespace(), Name: ref.Name}, UID: ref.UID}, true
}

// Name returns the stable name of the binding that owner has for key.
func Name(owner Owner, key string) string {
	sum := sha256.Sum256([]byte(string(owner.Kind) + "\x00" + owner.Name + "\x00" + key))
	const room = 63 - 9
	return strings.TrimRight(owner.Name[:min(len(owner.Name), room)], "-.") + "-" + hex.EncodeToString(sum[:4])
}

// New makes the binding that owner has for key. Defaults are filled in, so that
// it compares equal to what the API server returns.
func New(owner Owner, key string, spec v1beta1.TargetBindingSpec) *v1beta1.TargetBinding {
	b := &v1beta1.TargetBinding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Namespace, Name: Name(owner, key),
			// Without blockOwnerDeletion: deleting a source never waits for Hawser.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: apiVersions[owner.Kind], Kind: owner.Kind.String(), Name: owner.Name, UID: owner.UID,
				Controller: new(true),
			}},
			Finalizers: []string{v1beta1.Finalizer},
		},
		Spec: *spec.DeepCopy(),
	}
	b.Spec.SetDefaults()
	return b
}

// Source answers the engine's questions about the bindings that it generates.
type Source interface {
	// Paused returns why its bindings must be left alone now, or nil.
	Paused() *problem.Error
	// DeletionIntent says, from uncached reads, what the loss of a binding means.
	DeletionIntent(ctx context.Context, owner Owner, binding string) (DeletionIntent, error)
}

// DeletionIntent is what the deletion of a binding means for its targets.
type DeletionIntent int

const (
	// Unwanted means that the deletion policy applies.
	Unwanted DeletionIntent = iota
	// StillWanted means that the source will make the binding again, and that nothing is removed.
	StillWanted
	// Abandoned means that nobody asked for the targets to go, so they are left and forgotten.
	Abandoned
)
