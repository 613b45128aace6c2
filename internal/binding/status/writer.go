package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// settle lets a change finish before its status is written, which saves the write that says "registering".
const settle = 200 * time.Millisecond

// Gates sets the readiness gates of pods.
type Gates interface {
	// Report must not block.
	Report(engine.Report)
	// Release opens the gates of a binding that is going.
	Release(ctx context.Context, b *v1beta1.TargetBinding) error
}

// Writer implements engine.Sink. Nothing in the engine waits for it.
type Writer struct {
	Client client.Client
	// Events are about a binding's state, which can come again. Notices are about what the engine did once.
	Events, Notices kube.Events
	// Gates is nil in a dry run, in which the Writer only logs.
	Gates Gates
	// Drains is nil in a dry run too.
	Drains *DrainWriter

	mu      sync.Mutex
	reports map[engine.Key]engine.Report
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	said    kube.EventDeduper
}

// Setup adds the Writer's controller to mgr.
func (w *Writer) Setup(mgr manager.Manager) error {
	metrics.PerBinding.ReadFrom(w.Samples)
	return builder.ControllerManagedBy(mgr).Named("status").For(&v1beta1.TargetBinding{}).
		WatchesRawSource(crsource.Func(func(_ context.Context,
			queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.queue = queue
			return nil
		})).
		WithOptions(kube.Options[reconcile.Request](4)).Complete(w)
}

// Report implements engine.Sink.
func (w *Writer) Report(r engine.Report) {
	if w.Gates == nil {
		needsPerson := r.Err != nil && r.Err.Kind.NeedsPerson()
		if needsPerson && w.said.New(r.Key, r.Err.Message) {
			w.Events.Log.Warn(r.Err.Message, "reason", r.Err.Reason, "object", r.Key.String())
		}
		return
	}
	w.Gates.Report(r)
	r.Gates = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	w.store(r.Key, &r)
	request := reconcile.Request{NamespacedName: r.Key}
	if w.queue != nil && r.Released {
		w.queue.Add(request)
	} else if w.queue != nil {
		w.queue.AddAfter(request, settle)
	}
}

// store replaces or, for nil, removes a report. The lock is held.
func (w *Writer) store(key engine.Key, r *engine.Report) {
	if old, ok := w.reports[key]; ok {
		metrics.Bindings.WithLabelValues(stateOf(old.Err)).Dec()
		delete(w.reports, key)
	}
	if r == nil {
		return
	}
	if w.reports == nil {
		w.reports = map[engine.Key]engine.Report{}
	}
	w.reports[key] = *r
	metrics.Bindings.WithLabelValues(stateOf(r.Err)).Inc()
}

func stateOf(err *problem.Error) string {
	switch {
	case err == nil:
		return "ready"
	case err.Kind.NeedsPerson():
		return "stalled"
	}
	return "reconciling"
}

// Drain implements engine.Sink.
func (w *Writer) Drain(r engine.DrainReport) {
	if w.Drains != nil {
		w.Drains.Report(r)
	}
}

// Notice implements engine.Sink.
func (w *Writer) Notice(n engine.Notice) { tell(w.Notices, n.Binding, n.Warning, n.Reason, n.Message) }

// tell records an event on a binding and on its source, which is where its user looks.
func tell(events kube.Events, b *v1beta1.TargetBinding, warning bool, reason, message string) {
	record := events.Normal
	if warning {
		record = events.Warn
	}
	record(b, reason, message)
	if owner, ok := source.OwnerOf(b); ok && events.Recorder != nil {
		obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name,
			UID: owner.UID}}
		obj.SetGroupVersionKind(owner.Kind.GVK())
		kind := corev1.EventTypeNormal
		if warning {
			kind = corev1.EventTypeWarning
		}
		if reason == resolve.ReasonInvalidPort && owner.Kind == source.Service {
			message += ", as " + annotation.PortSyntax
		}
		events.Record(obj, kind, reason, "TargetBinding "+b.Name+": "+message)
	}
}

// Reconcile brings one binding in line with its latest report.
func (w *Writer) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	b := &v1beta1.TargetBinding{}
	w.mu.Lock()
	err := w.Client.Get(ctx, req.NamespacedName, b)
	if err != nil && client.IgnoreNotFound(err) == nil {
		w.store(req.NamespacedName, nil)
		w.Gates.Report(engine.Report{Key: req.NamespacedName})
	}
	r, reported := w.reports[req.NamespacedName]
	w.mu.Unlock()
	if err == nil {
		err = w.write(ctx, b, r, reported && r.UID == b.UID && r.Generation == b.Generation)
	}
	return kube.Result(client.IgnoreNotFound(err))
}

// Finish releases the finalizers that the engine let go while it was stopping, when the Writer's controller and its
// cache had stopped already. After an uninstall nobody else would.
func (w *Writer) Finish(ctx context.Context, uncached client.Reader) error {
	w.mu.Lock()
	reports := maps.Clone(w.reports)
	w.mu.Unlock()
	var errs []error
	for key, r := range reports {
		if !r.Released {
			continue
		}
		b := &v1beta1.TargetBinding{}
		err := uncached.Get(ctx, key, b)
		if err == nil && r.UID == b.UID && r.Generation == b.Generation {
			err = w.write(ctx, b, r, true)
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

func (w *Writer) write(ctx context.Context, b *v1beta1.TargetBinding, r engine.Report, current bool) error {
	held := controllerutil.ContainsFinalizer(b, v1beta1.Finalizer)
	switch {
	case b.DeletionTimestamp == nil && !held:
		err := kube.Edit(ctx, w.Client, b, func() { controllerutil.AddFinalizer(b, v1beta1.Finalizer) })
		if err != nil {
			return err
		}
	case current && r.Released && !held:
		return nil
	case current && r.Released:
		if !r.Returning {
			if err := w.Gates.Release(ctx, b); err != nil {
				return err
			}
		}
		return kube.Edit(ctx, w.Client, b, func() { controllerutil.RemoveFinalizer(b, v1beta1.Finalizer) })
	}
	if !current {
		return nil
	}
	if r.Inherited && metav1.HasAnnotation(b.ObjectMeta, annotation.Inherited) {
		if err := kube.Edit(ctx, w.Client, b, func() { delete(b.Annotations, annotation.Inherited) }); err != nil {
			return err
		}
	}
	before := b.Status
	b.Status = Of(b, r)
	if equality.Semantic.DeepEqual(before, b.Status) {
		return nil
	}
	if err := w.Client.Status().Update(ctx, b); err != nil {
		return err
	}
	w.announce(b, before, r.Err)
	w.announceProblems(b, before, r.Held)
	w.announceServing(b, before)
	return nil
}

// announceServing gives an event when a binding stops serving or fails to start, and when it serves again.
func (w *Writer) announceServing(b *v1beta1.TargetBinding, before v1beta1.TargetBindingStatus) {
	was := meta.FindStatusCondition(before.Conditions, v1beta1.ConditionServing)
	is := meta.FindStatusCondition(b.Status.Conditions, v1beta1.ConditionServing)
	stopped := is.Status == metav1.ConditionFalse && was != nil && was.Status == metav1.ConditionTrue
	// In a switch to other pods, the held targets still answer.
	switch outage := b.Status.Outage() != nil; {
	case outage && before.Outage() == nil, stopped && b.Status.Targets.Held == 0:
		tell(w.Events, b, outage, ReasonNotServing, "It does not serve: "+is.Message+".")
	case is.Status == metav1.ConditionTrue && was != nil && was.Status == metav1.ConditionFalse:
		tell(w.Events, b, false, v1beta1.ConditionServing, "Requests reach its targets.")
	}
}

// Samples yields the numbers of each binding, for a scrape.
func (w *Writer) Samples(yield func(metrics.BindingSample) bool) {
	w.mu.Lock()
	reports := slices.Collect(maps.Values(w.reports))
	w.mu.Unlock()
	for _, r := range reports {
		if r.Status == nil {
			continue
		}
		n := r.Status.Targets
		sample := metrics.BindingSample{
			Binding: r.Key.String(), Wanted: n.Wanted, Healthy: n.Healthy + n.Unchecked,
			Outage: v1beta1.IsOutage(r.Serving),
		}
		// An alert goes by this, so it leaves out brief waits, and what suspend or Retain keeps.
		if r.Held != nil {
			sample.Held = r.Held.Count
		}
		if !yield(sample) {
			return
		}
	}
}

// announceProblems gives one event when a binding begins to hold targets for some cause, or to keep its
// old port. It goes by the stored status, so neither a restart nor a hold of a few milliseconds gives one.
func (w *Writer) announceProblems(b *v1beta1.TargetBinding, before v1beta1.TargetBindingStatus, held *engine.Held) {
	isNew := func(p v1beta1.Problem) bool {
		same := func(old v1beta1.Problem) bool {
			return old.Reason == p.Reason && (!engine.IsHold(p) || old.Message == p.Message)
		}
		return !slices.ContainsFunc(before.Problems, same)
	}
	newHold := false
	for _, p := range b.Status.Problems {
		newHold = newHold || engine.IsHold(p) && isNew(p)
		if p.Reason == resolve.ReasonPortKept && isNew(p) {
			tell(w.Events, b, true, p.Reason, p.Message)
		}
	}
	if newHold && held != nil {
		// Waiting for successors is what a switch to other pods should do.
		warning := held.Hold != plan.ForSuccessors || held.Err.Kind.NeedsPerson()
		tell(w.Events, b, warning, held.Err.Reason, held.Err.Message)
	}
}

// announce gives an event when a binding gets into trouble, or out of it.
func (w *Writer) announce(b *v1beta1.TargetBinding, before v1beta1.TargetBindingStatus, err *problem.Error) {
	was := meta.FindStatusCondition(before.Conditions, v1beta1.ConditionReady)
	stalled := meta.IsStatusConditionTrue(before.Conditions, v1beta1.ConditionStalled)
	switch {
	case err == nil && stalled:
		tell(w.Events, b, false, ReasonRegistered, "All wanted targets are registered.")
	case err == nil || err.Reason == engine.ReasonTargetsHeld:
	case was != nil && was.Reason == err.Reason && (before.ObservedGeneration == b.Generation || !stalled):
	case err.Reason == resolve.ReasonServiceNotFound:
		w.Events.Warn(b, err.Reason, err.Message)
	case err.Kind.NeedsPerson() || err.Kind == problem.Retry:
		tell(w.Events, b, true, err.Reason, err.Message)
	}
}
