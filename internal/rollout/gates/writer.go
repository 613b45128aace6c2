// Package gates opens the readiness gates of pods, and says on a pod why a gate is still shut.
package gates

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/metrics"
)

// explainAfter spares the write that says why a gate is shut when it is about to open.
const explainAfter = time.Second

// gateID is one gate of one pod.
type gateID struct {
	Namespace, Pod string
	UID            types.UID
	Type           corev1.PodConditionType
}

// Writer writes the engine's verdicts to pods.
type Writer struct {
	Kube kubernetes.Interface

	mu        sync.Mutex
	queue     workqueue.TypedRateLimitingInterface[gateID]
	verdicts  map[gateID]engine.Gate
	byBinding map[engine.Key][]gateID
	// swept has the gates that the Sweeper has left shut, by pod.
	swept map[types.NamespacedName]map[gateID]wait
}

// Setup adds the Writer's controller to mgr.
func (w *Writer) Setup(mgr manager.Manager) error {
	w.verdicts, w.byBinding = map[gateID]engine.Gate{}, map[engine.Key][]gateID{}
	w.swept = map[types.NamespacedName]map[gateID]wait{}
	metrics.ShutGates.ReadFrom(w.waiting)
	return builder.TypedControllerManagedBy[gateID](mgr).Named("gate").
		WatchesRawSource(crsource.TypedFunc[gateID](w.useQueue)).
		WithOptions(kube.Options[gateID](8)).Complete(w)
}

// useQueue is called when the controller starts, which may be after the first verdicts have come.
func (w *Writer) useQueue(_ context.Context, queue workqueue.TypedRateLimitingInterface[gateID]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	for id := range w.verdicts {
		queue.Add(id)
	}
	return nil
}

func (w *Writer) hasVerdict(id gateID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, found := w.verdicts[id]
	return found
}

// Report takes in the verdicts on one binding's gates.
func (w *Writer) Report(r engine.Report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := map[gateID]engine.Gate{}
	for _, id := range w.byBinding[r.Key] {
		before[id] = w.verdicts[id]
		delete(w.verdicts, id)
	}
	delete(w.byBinding, r.Key)
	for _, g := range r.Gates {
		id := gateID{r.Key.Namespace, g.Pod, g.UID, g.Type}
		if before[id].Open {
			g = before[id]
		}
		w.verdicts[id] = g
		w.byBinding[r.Key] = append(w.byBinding[r.Key], id)
		switch {
		case w.queue == nil || before[id] == g:
		case g.Open:
			w.queue.Add(id)
		default:
			w.queue.AddAfter(id, explainAfter)
		}
	}
}

// Reconcile writes one verdict.
func (w *Writer) Reconcile(ctx context.Context, id gateID) (reconcile.Result, error) {
	w.mu.Lock()
	g, ok := w.verdicts[id]
	w.mu.Unlock()
	if !ok {
		return reconcile.Result{}, nil
	}
	if !g.Open {
		return kube.Result(w.explain(ctx, id, g.Reason, g.Message))
	}
	err := w.open(ctx, id, g.Reason, g.Message)
	if err == nil && !g.ReadySince.IsZero() {
		metrics.GateWait.WithLabelValues().Observe(time.Since(g.ReadySince).Seconds())
	}
	return kube.Result(err)
}

// Release opens a deleted binding's gates, whoever put them on the pods.
func (w *Writer) Release(ctx context.Context, b *v1beta1.TargetBinding) error {
	gates := resolve.GateTypes(b)
	var errs []error
	opts := metav1.ListOptions{Limit: 100}
	for {
		page, err := w.Kube.CoreV1().Pods(b.Namespace).List(ctx, opts)
		if err != nil {
			return err
		}
		for i := range page.Items {
			pod := resolve.NewPod(&page.Items[i])
			for _, g := range pod.Gates {
				if !g.Open && !pod.Terminating && slices.Contains(gates, g.Type) {
					id := gateID{b.Namespace, page.Items[i].Name, pod.UID, g.Type}
					errs = append(errs, w.open(ctx, id, reasonBindingDeleted, "TargetBinding "+b.Name+" was deleted."))
				}
			}
		}
		opts.Continue = page.Continue
		if opts.Continue == "" {
			return errors.Join(errs...)
		}
	}
}

func (w *Writer) open(ctx context.Context, id gateID, reason, message string) error {
	return w.patch(ctx, id, "", newCondition(corev1.ConditionTrue, reason, message))
}

func newCondition(status corev1.ConditionStatus, reason, message string) corev1.PodCondition {
	return corev1.PodCondition{Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
}

// explain says why a gate is shut. It writes by compare-and-swap, since an open gate must stay open.
func (w *Writer) explain(ctx context.Context, id gateID, reason, message string) error {
	pod, err := w.Kube.CoreV1().Pods(id.Namespace).Get(ctx, id.Pod, metav1.GetOptions{})
	if err != nil || pod.UID != id.UID {
		return client.IgnoreNotFound(err)
	}
	condition := newCondition(corev1.ConditionFalse, reason, message)
	for _, have := range pod.Status.Conditions {
		if have.Type == id.Type {
			if have.Status == corev1.ConditionTrue || have.Reason == reason && have.Message == message {
				return nil
			}
			condition.LastTransitionTime = have.LastTransitionTime
		}
	}
	return w.patch(ctx, id, pod.ResourceVersion, condition)
}

func (w *Writer) patch(ctx context.Context, id gateID, version string, condition corev1.PodCondition) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}
	// With the UID, a new pod of the same name does not inherit the verdict.
	patch.Metadata = metav1.ObjectMeta{UID: id.UID, ResourceVersion: version}
	condition.Type = id.Type
	patch.Status.Conditions = []corev1.PodCondition{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	pods := w.Kube.CoreV1().Pods(id.Namespace)
	_, err = pods.Patch(ctx, id.Pod, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	return client.IgnoreNotFound(err)
}
