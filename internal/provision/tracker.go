package provision

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/internal/provision/render"
)

// tracker knows which load balancers read which objects. It watches each Secret
// and ConfigMap singly, as a kubelet does, so that none is cached and the rest are never seen.
type tracker struct {
	client metadata.Interface
	kube   kubernetes.Interface

	mu      sync.Mutex
	ctx     context.Context
	enqueue func(reconcile.Request)
	watches map[render.Dependency]*watch
	used    map[reconcile.Request]map[render.Dependency]bool
}

type watch struct {
	users map[reconcile.Request]bool
	stop  context.CancelFunc
	// endpoints is set for a Service's EndpointSlices.
	endpoints cache.SharedIndexInformer
}

func newTracker(client metadata.Interface, kube kubernetes.Interface) *tracker {
	return &tracker{
		client: client, kube: kube, watches: map[render.Dependency]*watch{},
		used: map[reconcile.Request]map[render.Dependency]bool{},
	}
}

func (t *tracker) start(ctx context.Context, enqueue func(reconcile.Request)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ctx, t.enqueue = ctx, enqueue
}

// lifetime ends with the controller.
func (t *tracker) lifetime() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ctx
}

// wake asks for a pass.
func (t *tracker) wake(user reconcile.Request) { t.enqueue(user) }

func (t *tracker) notify(d render.Dependency) {
	for _, user := range t.users(d) {
		t.wake(user)
	}
}

// endpointsOf needs the dependency to have been added.
func (t *tracker) endpointsOf(d render.Dependency) cache.SharedIndexInformer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.watches[d].endpoints
}

// add is called before the object is read, so that no change falls between the two.
func (t *tracker) add(user reconcile.Request, d render.Dependency) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watches[d] == nil {
		ctx, stop := context.WithCancel(t.ctx)
		t.watches[d] = &watch{users: map[reconcile.Request]bool{}, stop: stop}
		switch d.Resource {
		case render.Secrets, render.ConfigMaps:
			go t.watch(ctx, d)
		case render.EndpointSlices:
			t.watches[d].endpoints = t.watchEndpoints(ctx, d)
		case render.Services, render.Nodes: // The controller watches all of these.
		}
	}
	if t.used[user] == nil {
		t.used[user] = map[render.Dependency]bool{}
	}
	t.watches[d].users[user], t.used[user][d] = true, true
}

func (t *tracker) watch(ctx context.Context, d render.Dependency) {
	byName := func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", d.Key.Name).String()
	}
	resource := corev1.SchemeGroupVersion.WithResource(string(d.Resource))
	informer := metadatainformer.NewFilteredMetadataInformer(t.client, resource, d.Key.Namespace, 0, nil, byName).
		Informer()
	notify := func(any) { t.notify(d) }
	// Neither call can fail on an informer that has not started. kubectl copies a Secret's data into an annotation.
	_ = informer.SetTransform(func(obj any) (any, error) {
		if partial, ok := obj.(*metav1.PartialObjectMetadata); ok {
			partial.Annotations, partial.ManagedFields = nil, nil
		}
		return obj, nil
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) },
	})
	informer.RunWithContext(ctx)
}

// keep drops a load balancer's other dependencies.
func (t *tracker) keep(user reconcile.Request, kept map[render.Dependency]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for d := range t.used[user] {
		if kept[d] {
			continue
		}
		delete(t.used[user], d)
		delete(t.watches[d].users, user)
		if len(t.watches[d].users) == 0 {
			t.watches[d].stop()
			delete(t.watches, d)
		}
	}
	if len(t.used[user]) == 0 {
		delete(t.used, user)
	}
}

func (t *tracker) users(d render.Dependency) []reconcile.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.watches[d]; w != nil {
		return slices.Collect(maps.Keys(w.users))
	}
	return nil
}
