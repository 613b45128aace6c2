package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/problem"
)

// Controller keeps each annotated Service's bindings.
// It never writes to a Service, so deleting one never waits for it.
type Controller struct {
	Store    source.Store
	Uncached client.Reader
	Events   kube.Events
	warnings kube.EventDeduper
}

// Setup adds the controller to mgr.
func (c *Controller) Setup(mgr manager.Manager) error {
	annotated := predicate.NewPredicateFuncs(func(obj client.Object) bool { return Annotated(obj.GetAnnotations()) })
	annotated.UpdateFunc = func(e event.UpdateEvent) bool {
		return Annotated(e.ObjectOld.GetAnnotations()) || Annotated(e.ObjectNew.GetAnnotations())
	}
	return builder.ControllerManagedBy(mgr).Named("service").
		For(&corev1.Service{}, builder.WithPredicates(annotated)).Owns(&v1beta1.TargetBinding{}).
		WithOptions(kube.Options[reconcile.Request](4)).Complete(c)
}

// Reconcile makes one Service's bindings what its annotations say.
func (c *Controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	svc, err := read(ctx, c.Store.Client, req.NamespacedName)
	if err != nil {
		return kube.Result(err)
	}
	wanted, invalid := Bindings(svc)
	drops, err := c.Store.WouldDelete(ctx, source.OwnerFor(source.Service, svc), wanted)
	if err != nil {
		return kube.Result(err)
	}
	if drops && invalid == nil {
		// The cache may be behind the bindings, so a deletion rests on an uncached read.
		svc, err = read(ctx, c.Uncached, req.NamespacedName)
		if err != nil {
			return kube.Result(err)
		}
		wanted, invalid = Bindings(svc)
	}

	owner := source.OwnerFor(source.Service, svc)
	var stalled *v1beta1.TargetBinding
	if invalid != nil {
		err = c.Store.Add(ctx, owner, wanted)
	} else {
		stalled, err = c.Store.Following(svc.Annotations).Replace(ctx, owner, wanted)
	}
	result, err := kube.Result(err)

	var reason, warning string
	switch {
	case invalid != nil:
		reason = source.ReasonInvalidAnnotation
		warning = strings.ReplaceAll(invalid.Error(), "\n", "; ") + ". No binding is removed until that is fixed."
	case stalled != nil:
		reason = "KeepingOldBinding"
		warning = fmt.Sprintf("TargetBinding %s does not work, so the binding that it replaces is kept until it does.",
			stalled.Name)
	case err != nil && svc.UID != "":
		reason, warning = "BindingNotWritten", err.Error()
	default:
		reason, warning = source.ReasonUnknownAnnotation, source.UnknownOn(svc).Warning()
	}
	c.warnings.Warn(c.Events, svc, reason, warning)
	return result, err
}

// read returns a Service without annotations for one that does not exist.
func read(ctx context.Context, r client.Reader, key client.ObjectKey) (*corev1.Service, error) {
	svc := &corev1.Service{}
	err := r.Get(ctx, key, svc)
	svc.Namespace, svc.Name = key.Namespace, key.Name
	return svc, client.IgnoreNotFound(err)
}

// Paused implements source.Source.
func (*Controller) Paused() *problem.Error { return nil }

// DeletionIntent implements source.Source.
func (c *Controller) DeletionIntent(
	ctx context.Context, owner source.Owner, binding string,
) (source.DeletionIntent, error) {
	svc, err := read(ctx, c.Uncached, owner.NamespacedName)
	wanted, _ := Bindings(svc)
	if slices.ContainsFunc(wanted, func(b *v1beta1.TargetBinding) bool { return b.Name == binding }) {
		return source.StillWanted, err
	}
	return source.Unwanted, err
}
