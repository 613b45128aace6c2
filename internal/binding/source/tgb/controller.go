package tgb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/problem"
)

// ConditionNetworking is False on a TargetGroupBinding whose spec.networking is not served.
const ConditionNetworking = "NetworkingServed"

// maxMessage bounds a condition's message.
const maxMessage = 1024

// Controller keeps a TargetBinding for each TargetGroupBinding. It adds no
// finalizer, so that going back to the other controller leaves nothing of ours in its way.
type Controller struct {
	Store    source.Store
	Uncached client.Reader
	Events   kube.Events
	Rival    *Rival
	// SecurityGroups means that spec.networking is served.
	SecurityGroups bool
	warnings       kube.EventDeduper
}

// Setup adds the controller to mgr. paused is called when serving stops or starts.
func (c *Controller) Setup(ctx context.Context, mgr manager.Manager, paused func()) error {
	changes := make(chan event.GenericEvent, 1)
	c.Rival.Changed = func() {
		paused()
		select {
		case changes <- event.GenericEvent{Object: &TargetGroupBinding{}}:
		default:
		}
	}
	if err := c.Rival.Check(ctx); err != nil {
		return fmt.Errorf("looking for the AWS Load Balancer Controller's Lease: %w", err)
	}
	if err := mgr.Add(c.Rival); err != nil {
		return err
	}
	// Asked for now, so that a standby has it too.
	if _, err := mgr.GetCache().GetInformer(ctx, &TargetGroupBinding{}); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("targetgroupbinding").
		For(&TargetGroupBinding{}).Owns(&v1beta1.TargetBinding{}).
		WatchesRawSource(crsource.Channel(changes, handler.EnqueueRequestsFromMapFunc(c.all))).
		WithOptions(kube.Options[reconcile.Request](4)).Complete(c)
}

func (c *Controller) all(ctx context.Context, _ client.Object) []reconcile.Request {
	var list TargetGroupBindingList
	if err := c.Store.Client.List(ctx, &list); err != nil {
		c.Events.Log.Error("cannot list TargetGroupBindings", "error", err)
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

// Binding returns the TargetBinding that stands for t.
func Binding(t *TargetGroupBinding) (*v1beta1.TargetBinding, *problem.Error) {
	spec, err := t.BindingSpec()
	if err != nil {
		return nil, err
	}
	return source.New(source.OwnerFor(source.TargetGroupBinding, t), "", spec), nil
}

// Reconcile serves one TargetGroupBinding.
func (c *Controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	t, err := read(ctx, c.Store.Client, req.NamespacedName)
	if err == nil && t.gone() {
		// The cache may be behind the bindings.
		t, err = read(ctx, c.Uncached, req.NamespacedName)
	}
	if err != nil {
		return kube.Result(err)
	}
	switch {
	case t.Generated():
	case t.gone():
		err = c.retire(ctx, t)
	case c.Paused() != nil:
		// The other controller serves it, and nothing that we could write on it would be true.
	default:
		unknown := source.Unknown(source.TargetGroupBinding, t.Annotations)
		c.warnings.Warn(c.Events, t, source.ReasonUnknownAnnotation, unknown.Warning())
		err = c.serve(ctx, t)
	}
	return kube.Result(client.IgnoreNotFound(err))
}

// read returns a TargetGroupBinding without a UID for one that does not exist.
func read(ctx context.Context, r client.Reader, key client.ObjectKey) (*TargetGroupBinding, error) {
	t := &TargetGroupBinding{}
	err := r.Get(ctx, key, t)
	t.Namespace, t.Name = key.Namespace, key.Name
	return t, client.IgnoreNotFound(err)
}

func (t *TargetGroupBinding) gone() bool { return t.UID == "" || t.DeletionTimestamp != nil }

func (c *Controller) serve(ctx context.Context, t *TargetGroupBinding) error {
	owner := source.OwnerFor(source.TargetGroupBinding, t)
	b, invalid := Binding(t)
	if invalid != nil {
		return c.report(ctx, t, notReady(invalid.Reason, invalid.Message), refused)
	}
	if err := t.PassOnTargets(ctx, c.Uncached, b); err != nil {
		return err
	}
	if err := c.Store.Sync(ctx, owner, []*v1beta1.TargetBinding{b}); err != nil {
		if _, lasting := kube.Result(err); lasting != nil {
			_ = c.report(ctx, t, notReady("BindingNotWritten", err.Error()), refused)
		}
		return err
	}
	if metav1.HasAnnotation(b.ObjectMeta, annotation.Inherited) && c.Store.Pretend == nil {
		// The record goes stale from here on, and must not be imported again.
		markTakenOver := func() { metav1.SetMetaDataAnnotation(&t.ObjectMeta, annotation.TakenOver, "true") }
		if err := kube.Edit(ctx, c.Store.Client, t, markTakenOver); err != nil {
			return err
		}
	}
	return c.mirror(ctx, t, b)
}

func notReady(reason, message string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// mirror copies the conditions Ready and Stalled of t's binding, once that is about the spec that t asks for.
func (c *Controller) mirror(ctx context.Context, t *TargetGroupBinding, want *v1beta1.TargetBinding) error {
	have, err := c.Store.List(ctx, source.OwnerFor(source.TargetGroupBinding, t))
	if err != nil || len(have) == 0 {
		return err
	}
	b := have[0]
	ready := meta.FindStatusCondition(b.Status.Conditions, v1beta1.ConditionReady)
	if t.Spec.TargetType == "" && b.Status.Mode == v1beta1.ModePod && want != nil && c.Store.Pretend == nil {
		// The other controller's webhook fills this in, and Argo Rollouts verifies no targets without it.
		if err := kube.Edit(ctx, c.Store.Client, t, func() { t.Spec.TargetType = "ip" }); err != nil {
			return err
		}
	}
	b.Spec.Suspend = false // A user sets this one, so it is no sign of an old spec.
	outdated := want != nil && !equality.Semantic.DeepEqual(b.Spec, want.Spec)
	if outdated || ready == nil || ready.ObservedGeneration != b.Generation {
		return nil
	}
	condition := metav1.Condition{Status: ready.Status, Reason: ready.Reason, Message: ready.Message}
	if ready.Status == metav1.ConditionTrue {
		// Without the count, which would cost a second write for each change of pods.
		condition.Message = "TargetBinding " + b.Name + " is ready"
	}
	if meta.IsStatusConditionTrue(b.Status.Conditions, v1beta1.ConditionStalled) {
		return c.report(ctx, t, condition, stalled)
	}
	return c.report(ctx, t, condition, working)
}

// standing says whether a TargetGroupBinding needs a person.
type standing int

const (
	working standing = iota
	// stalled is copied from its binding, which has the event.
	stalled
	// refused means that it can have no binding as it is written.
	refused
)

func (c *Controller) report(ctx context.Context, t *TargetGroupBinding, ready metav1.Condition, s standing) error {
	before := t.copy()
	t.Status.ObservedGeneration = t.Generation
	ready.Type, ready.ObservedGeneration = v1beta1.ConditionReady, t.Generation
	ready.Message = kube.Clip(ready.Message, maxMessage)
	changed := meta.SetStatusCondition(&t.Status.Conditions, ready)
	// Without Stalled, kstatus and Argo CD would wait for good.
	if s == working {
		meta.RemoveStatusCondition(&t.Status.Conditions, v1beta1.ConditionStalled)
	} else {
		stall := ready
		stall.Type, stall.Status = v1beta1.ConditionStalled, metav1.ConditionTrue
		meta.SetStatusCondition(&t.Status.Conditions, stall)
	}
	c.reportNetworking(t)
	if changed && s == refused {
		c.Events.Warn(t, ready.Reason, ready.Message)
	}
	if c.Store.Pretend != nil || equality.Semantic.DeepEqual(before.Status, t.Status) {
		return nil
	}
	patch := client.MergeFromWithOptions(&before, client.MergeFromWithOptimisticLock{})
	return c.Store.Client.Status().Patch(ctx, t, patch)
}

func (c *Controller) reportNetworking(t *TargetGroupBinding) {
	rules := t.Rules()
	if len(rules) == 0 || c.SecurityGroups {
		meta.RemoveStatusCondition(&t.Status.Conditions, ConditionNetworking)
		return
	}
	message := kube.Clip("spec.networking has no effect; start Hawser with --security-groups, "+
		"or make these rules yourself: "+strings.Join(rules, "; "), maxMessage)
	changed := meta.SetStatusCondition(&t.Status.Conditions, metav1.Condition{
		Type: ConditionNetworking, Status: metav1.ConditionFalse, Reason: "NotServed", Message: message,
		ObservedGeneration: t.Generation,
	})
	if changed {
		c.Events.Warn(t, "NetworkingNotServed", message)
	}
}

// retire deletes the binding, and then lets go of the finalizer that the stopped controller left.
func (c *Controller) retire(ctx context.Context, t *TargetGroupBinding) error {
	owner := source.OwnerFor(source.TargetGroupBinding, t)
	have, err := c.Store.List(ctx, owner)
	if err != nil || c.Store.Pretend != nil {
		_ = c.Store.Sync(ctx, owner, nil)
		return err
	}
	if len(have) > 0 {
		// Uninstalling the other controller's CRD deletes every TargetGroupBinding. That must not be an outage.
		crd, err := kube.Definition(ctx, c.Uncached, CRD)
		if err != nil {
			return err
		}
		if b := &have[0]; crd == nil && b.Spec.DeletionPolicy != v1beta1.DeletionRetain {
			return kube.Edit(ctx, c.Store.Client, b, func() { b.Spec.DeletionPolicy = v1beta1.DeletionRetain })
		}
		err = c.Store.Following(t.Annotations).Sync(ctx, owner, nil)
		if err != nil || t.UID == "" || c.Paused() != nil {
			return err
		}
		return c.mirror(ctx, t, nil)
	}
	if c.Paused() != nil || !slices.Contains(t.Finalizers, TheirFinalizer) {
		return nil
	}
	key := client.ObjectKey{Namespace: t.Namespace, Name: source.Name(owner, "")}
	if err := c.Uncached.Get(ctx, key, &v1beta1.TargetBinding{}); !apierrors.IsNotFound(err) {
		// The binding may exist, and the cache be behind.
		return err
	}
	if len(t.Status.Conditions) == 0 {
		c.Events.Warn(t, "TargetsLeft", "The binding was deleted before Hawser took it over, "+
			"so its targets are still registered; remove them with hawser release.")
	}
	return kube.Edit(ctx, c.Store.Client, t, func() { controllerutil.RemoveFinalizer(t, TheirFinalizer) })
}

// Paused implements source.Source.
func (c *Controller) Paused() *problem.Error { return c.Rival.Active() }

// DeletionIntent implements source.Source.
func (c *Controller) DeletionIntent(ctx context.Context, owner source.Owner, _ string) (source.DeletionIntent, error) {
	t, err := read(ctx, c.Uncached, owner.NamespacedName)
	if err != nil || !t.gone() {
		return source.StillWanted, err
	}
	if crd, err := kube.Definition(ctx, c.Uncached, CRD); err != nil || crd == nil {
		return source.Abandoned, err
	}
	return source.Unwanted, nil
}
