// Package provision builds, changes and destroys load balancers, and binds their pools. A FrontEnd says which ones
// are wanted.
//
// The unit of work is the load balancer, keyed by its namespace and ID, so two runs for one never overlap.
// Start reading at pass.serve.
package provision

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// workers is large, since a pass can wait for a cloud's lock or for a destroy.
const workers = 128

// Options configure the controller.
type Options struct {
	Renderer *render.Renderer
	Drivers  []driver.Driver
	Runner   *tofu.Runner
	Store    state.Store
	Kube     kubernetes.Interface
	// Vouchers, if set, is told of each binding before that is made.
	Vouchers *source.Vouchers
	// Namespaces are the watched ones. Empty means all.
	Namespaces []string
	DryRun     bool
	// Fence fails once this process may no longer write. It may be nil.
	Fence func() error
	Log   *slog.Logger
}

type reconciler struct {
	Options
	frontEnd FrontEnd
	// client reads from the cache, and reader from the API server.
	client  client.Client
	reader  client.Reader
	open    func(context.Context, tofu.Job) (workspace, error)
	tracker *tracker
	limiter *limiter
	// nodeChanges counts the changes to nodes that matter.
	nodeChanges atomic.Uint64
	histories   sync.Map // A load balancer's key to its *history.
}

// Provisioner has the controllers of all front ends, which share the limit on runs.
type Provisioner struct {
	Options
	*limiter
}

// New returns a Provisioner without a front end.
func New(options Options) *Provisioner {
	return &Provisioner{Options: options, limiter: newLimiter(options.Renderer.Config.Runs)}
}

// Add registers a front end's controller with a manager, which may be running.
func (p *Provisioner) Add(mgr manager.Manager, frontEnd FrontEnd) error {
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	options := p.Options
	r := &reconciler{
		Options: options, frontEnd: frontEnd, client: mgr.GetClient(), reader: mgr.GetAPIReader(),
		open:    func(ctx context.Context, job tofu.Job) (workspace, error) { return options.Runner.Open(ctx, job) },
		tracker: newTracker(metadataClient, options.Kube), limiter: p.limiter,
	}

	nodeChanged := changed(func(n *corev1.Node) model.Node {
		node, _ := model.NodeOf(n, options.Renderer.Config.Nodes.LeavingTaints)
		return node
	})
	bindingChanged := changed(bindingStateOf)
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](minWakeup, 30*time.Second)
	enqueue := handler.EnqueueRequestsFromMapFunc
	b := builder.ControllerManagedBy(mgr).Named(strings.ToLower(string(frontEnd.Kind()))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: retries}).
		WatchesRawSource(crsource.Func(r.start)).
		Watches(&corev1.Service{}, enqueue(r.forService)).
		Watches(&corev1.Node{}, enqueue(r.forNode), nodeChanged).
		Watches(&v1beta1.TargetBinding{}, enqueue(forBinding), bindingChanged)
	frontEnd.Watch(b)
	return b.Complete(r)
}

// changed passes an update only if the value that view picks differs.
func changed[T client.Object, V comparable](view func(T) V) builder.Predicates {
	differs := func(e event.UpdateEvent) bool { return view(e.ObjectOld.(T)) != view(e.ObjectNew.(T)) }
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: differs})
}

func (r *reconciler) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	r.tracker.start(ctx, queue.Add)
	go r.queueStored(ctx, queue.Add)
	return nil
}

// queueStored queues every stored load balancer, since one whose finalizers were forced off has no owner to do so.
func (r *reconciler) queueStored(ctx context.Context, enqueue func(reconcile.Request)) {
	keys, err := r.Store.List(ctx)
	for err != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Second):
		}
		r.Log.Warn("cannot list the stored load balancers", "error", err)
		keys, err = r.Store.List(ctx)
	}
	for _, key := range keys {
		if len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, key.Namespace) {
			enqueue(reconcile.Request{NamespacedName: key})
		}
	}
}

// Request is the work queue's entry for a load balancer.
func Request(namespace, id string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: id}}
}

func (r *reconciler) forService(_ context.Context, obj client.Object) []reconcile.Request {
	return r.tracker.users(render.Dependency{Resource: render.Services, Key: client.ObjectKeyFromObject(obj)})
}

func (r *reconciler) forNode(context.Context, client.Object) []reconcile.Request {
	r.nodeChanges.Add(1)
	return r.tracker.users(render.Dependency{Resource: render.Nodes})
}

func forBinding(_ context.Context, obj client.Object) []reconcile.Request {
	if id := obj.GetLabels()[annotation.LoadBalancer]; id != "" {
		namespace := cmp.Or(obj.GetLabels()[annotation.LoadBalancerNamespace], obj.GetNamespace())
		return []reconcile.Request{Request(namespace, id)}
	}
	return nil
}
