package gates

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/rollout"
)

const (
	// ReasonNoSuccessor is that of a gate on a pod which its binding does not select.
	ReasonNoSuccessor    = "NoSuccessor"
	reasonBindingDeleted = "BindingDeleted"
	// sweepAfter leaves time for a binding that is on its way to reach the cache.
	sweepAfter = 5 * time.Second
)

// Sweeper looks after the webhook's gates that the engine has no verdict on: the binding
// is gone or cannot start, or its Service has stopped selecting the pod.
type Sweeper struct {
	// Cache holds only the pods that the webhook labelled.
	Cache  client.Reader
	Writer *Writer
}

// Setup adds the Sweeper's controller to mgr.
func (s *Sweeper) Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("sweeper").For(&corev1.Pod{}).
		WithOptions(kube.Options[reconcile.Request](2)).Complete(s)
}

// TrimPod is the cache transform for the pods that the webhook labelled.
func TrimPod(in any) (any, error) {
	if pod, ok := in.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Annotations = nil, nil
		pod.Spec = corev1.PodSpec{ReadinessGates: pod.Spec.ReadinessGates}
		pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions}
	}
	return in, nil
}

// Reconcile checks one pod's shut gates.
func (s *Sweeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	waits := map[gateID]wait{}
	defer s.Writer.noteSwept(req.NamespacedName, waits)
	obj := &corev1.Pod{}
	if err := s.Cache.Get(ctx, req.NamespacedName, obj); err != nil {
		return kube.Result(client.IgnoreNotFound(err))
	}
	pod := resolve.NewPod(obj)
	shut := slices.DeleteFunc(pod.Gates, func(g resolve.PodGate) bool {
		return g.Open || !strings.HasPrefix(string(g.Type), resolve.GatePrefix)
	})
	if len(shut) == 0 || pod.Terminating || !pod.ContainersReady {
		return reconcile.Result{}, nil
	}
	if left := sweepAfter - time.Since(pod.ReadySince); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	bindings, err := rollout.BindingsIn(ctx, s.Cache, req.Namespace)
	if err != nil {
		return kube.Result(err)
	}
	for _, g := range shut {
		id := gateID{req.Namespace, req.Name, pod.UID, g.Type}
		at := slices.IndexFunc(bindings, func(b rollout.Binding) bool { return resolve.GateType(b.Name) == g.Type })
		if at < 0 {
			const message = "The gate's TargetBinding no longer exists."
			err = errors.Join(err, s.Writer.open(ctx, id, reasonBindingDeleted, message))
			continue
		}
		// If this opens the gate, the pod's change has it looked at again.
		waits[id] = wait{client.ObjectKeyFromObject(bindings[at]), pod.ReadySince}
		err = errors.Join(err, s.sweep(ctx, obj, id, bindings[at]))
	}
	if err != nil {
		return kube.Result(err)
	}
	return reconcile.Result{RequeueAfter: sweepAfter}, nil
}

func (s *Sweeper) sweep(ctx context.Context, pod *corev1.Pod, id gateID, b rollout.Binding) error {
	if b.HasNoPool() {
		return s.Writer.open(ctx, id, "NoPool", "TargetBinding "+b.Name+" has never found its pool.")
	}
	gated, err := rollout.Gated(ctx, s.Cache, pod.Namespace)
	if err != nil {
		return err
	}
	if !b.Selects(pod) && (b.Misses(pod, gated) || b.Status.ObservedGeneration != b.Generation) {
		message := "Service " + b.Spec.Service.Name + " does not exist or does not select this pod, and the pool has " +
			"only the old pods. This pod waits, so that they keep serving. " +
			"Correct the Service's name, its selector or the pod's labels."
		return s.Writer.explain(ctx, id, ReasonNoSuccessor, message)
	}
	if !b.Selects(pod) {
		message := "Service " + b.Spec.Service.Name + " is gone, or no longer selects this pod."
		return s.Writer.open(ctx, id, "NotSelected", message)
	}
	switch ready := meta.FindStatusCondition(b.Status.Conditions, v1beta1.ConditionReady); {
	case s.Writer.hasVerdict(id):
	case b.UID == "":
		message := "The TargetBinding has not been created; see the events of Service " + b.Spec.Service.Name + "."
		return s.Writer.explain(ctx, id, "NoBinding", message)
	case ready != nil && ready.Status == metav1.ConditionFalse:
		return s.Writer.explain(ctx, id, ready.Reason, ready.Message)
	}
	return nil
}
