package status

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/plural"
)

// The reasons of a Drain's conditions, besides those of its problems.
const (
	ReasonDrained  = "Drained"
	ReasonDraining = "Draining"
	ReasonJoining  = "Joining"
)

// DrainWriter writes the engine's reports to the Drains.
type DrainWriter struct {
	Client client.Client
	Log    *slog.Logger

	mu sync.Mutex
	// reports are those that have not been written yet.
	reports map[string]*engine.DrainReport
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Setup adds the DrainWriter's controller to mgr.
func (w *DrainWriter) Setup(mgr manager.Manager) error {
	keepQueue := func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.queue = queue
		return nil
	}
	return builder.ControllerManagedBy(mgr).Named("drain").For(&drain.Drain{}).
		WatchesRawSource(crsource.Func(keepQueue)).
		WithOptions(kube.Options[reconcile.Request](1)).Complete(w)
}

// Report does not block.
func (w *DrainWriter) Report(r engine.DrainReport) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reports == nil {
		w.reports = map[string]*engine.DrainReport{}
	}
	w.reports[r.Name] = &r
	if w.queue != nil {
		w.queue.AddAfter(reconcile.Request{NamespacedName: engine.Key{Name: r.Name}}, settle)
	}
}

// Reconcile brings one Drain in line with its latest report.
func (w *DrainWriter) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var all drain.DrainList
	w.mu.Lock()
	err := w.Client.List(ctx, &all)
	at := slices.IndexFunc(all.Items, func(d drain.Drain) bool { return d.Name == req.Name })
	if err == nil && at < 0 {
		delete(w.reports, req.Name)
	}
	r := w.reports[req.Name]
	w.mu.Unlock()
	if err != nil {
		return kube.Result(err)
	}
	noteOldest(all.Items)
	if at < 0 || r == nil || r.UID != all.Items[at].UID || r.Generation != all.Items[at].Generation {
		return reconcile.Result{}, nil
	}
	err = w.write(ctx, &all.Items[at], *r)
	w.mu.Lock()
	defer w.mu.Unlock()
	// Each is written once. Two Hawsers that serve different namespaces would otherwise never stop correcting each other.
	if err == nil && w.reports[req.Name] == r {
		delete(w.reports, req.Name)
	}
	return kube.Result(client.IgnoreNotFound(err))
}

func noteOldest(all []drain.Drain) {
	if len(all) == 0 {
		metrics.OldestDrain.Reset()
		return
	}
	oldest := time.Now()
	for _, d := range all {
		if d.CreationTimestamp.Time.Before(oldest) {
			oldest = d.CreationTimestamp.Time
		}
	}
	metrics.OldestDrain.WithLabelValues().Set(float64(oldest.Unix()))
}

func (w *DrainWriter) write(ctx context.Context, d *drain.Drain, r engine.DrainReport) error {
	before := d.Status
	// A new leader knows little at first. What the last one found stands until then.
	if r.Unread > r.Unreachable && before.ObservedGeneration == r.Generation {
		return nil
	}
	d.Status = OfDrain(d, r)
	// The cache may be behind our last write, so only the API server can tell that nothing changes.
	if err := w.Client.Status().Update(ctx, d); err != nil {
		return err
	}
	was := meta.FindStatusCondition(before.Conditions, drain.ConditionDrained)
	is := meta.FindStatusCondition(d.Status.Conditions, drain.ConditionDrained)
	if was == nil || was.Reason != is.Reason {
		w.Log.Info("a Drain has moved on", "drain", d.Name, "reason", is.Reason, "message", is.Message)
	}
	return nil
}

// OfDrain returns the status that a Drain should have. It is Stalled when all that can leave has, and some cannot.
func OfDrain(d *drain.Drain, r engine.DrainReport) drain.Status {
	status := drain.Status{
		ObservedGeneration: r.Generation, Conditions: slices.Clone(d.Status.Conditions),
		Pools: r.Pools, Targets: r.Targets,
		Problems: slices.Clone(r.Problems[:min(len(r.Problems), drain.MaxProblems)]),
	}
	for i := range status.Problems {
		status.Problems[i].Message = kube.Clip(status.Problems[i].Message, maxMessage)
	}
	drained, abnormal := drainedCondition(r)
	drained.Type, drained.ObservedGeneration = drain.ConditionDrained, r.Generation
	meta.SetStatusCondition(&status.Conditions, drained)

	ready := drained
	if abnormal == "" && r.Targets.Joining > 0 {
		ready.Status, ready.Reason, abnormal = metav1.ConditionFalse, ReasonJoining, v1beta1.ConditionReconciling
		ready.Message = fmt.Sprintf("waiting for %d of the %d kept to be healthy", r.Targets.Joining, r.Targets.Kept)
	}
	ready.Type = v1beta1.ConditionReady
	setReady(&status.Conditions, ready, abnormal)
	return status
}

func drainedCondition(r engine.DrainReport) (drained metav1.Condition, abnormal string) {
	counts := r.Targets
	drained.Status = metav1.ConditionFalse
	switch {
	case counts.Remaining > counts.Held || counts.Draining > 0 || r.Unread > r.Unreachable:
		drained.Reason = ReasonDraining
		drained.Message = fmt.Sprintf("of %s, %d still registered and %d draining",
			plural.Count(counts.Matching-counts.Kept, "target"), counts.Remaining, counts.Draining)
		return drained, v1beta1.ConditionReconciling
	case counts.Held > 0 || r.Unreachable > 0 || counts.Matching == 0 && len(r.Problems) > 0:
		first := r.Problems[0]
		drained.Reason, drained.Message = first.Reason, first.Subject+": "+first.Message
		if len(r.Problems) > 1 {
			drained.Message += fmt.Sprintf(" (and %d more: see status.problems)", len(r.Problems)-1)
		}
		drained.Message = kube.Clip(drained.Message, maxMessage)
		return drained, v1beta1.ConditionStalled
	}
	drained.Status, drained.Reason = metav1.ConditionTrue, ReasonDrained
	drained.Message = fmt.Sprintf("has taken %s out of %s",
		plural.Count(counts.Matching-counts.Kept, "target"), plural.Count(r.Pools, "pool"))
	return drained, ""
}
