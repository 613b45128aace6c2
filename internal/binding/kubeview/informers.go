package kubeview

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/watched"
)

// NeedLeaderElection tells the manager to run the View on a standby too.
func (*View) NeedLeaderElection() bool { return false }

// Synced is closed once the caches are filled.
func (v *View) Synced() <-chan struct{} { return v.synced }

// Start fills the caches and keeps them current until ctx ends.
func (v *View) Start(ctx context.Context) error {
	v.mu.Lock()
	v.ctx = ctx
	v.mu.Unlock()
	var filled []toolscache.DoneChecker
	watches := []func() (toolscache.DoneChecker, error){
		func() (toolscache.DoneChecker, error) {
			return Handle(ctx, v.Cache, &v1beta1.TargetBinding{}, v.bindingChanged)
		},
		func() (toolscache.DoneChecker, error) {
			return Handle(ctx, v.Cache, &corev1.Service{}, v.serviceChanged)
		},
		func() (toolscache.DoneChecker, error) { return Handle(ctx, v.Cache, &corev1.Node{}, v.nodeChanged) },
	}
	if v.Drains {
		watches = append(watches, func() (toolscache.DoneChecker, error) { return v.FollowDrains(ctx) })
	}
	for _, watch := range watches {
		done, err := watch()
		if err != nil {
			return err
		}
		filled = append(filled, done)
	}
	// Bindings first: they say whose EndpointSlices to keep.
	if !toolscache.WaitFor(ctx, "", filled...) {
		return nil
	}
	v.mu.Lock()
	v.following = true
	v.mu.Unlock()
	var listed sync.WaitGroup
	for _, namespace := range v.scopes() {
		listed.Add(1)
		done := sync.OnceFunc(listed.Done)
		v.running.Go(func() {
			defer done()
			v.followSlices(namespace, done)
		})
	}
	listed.Wait()
	if ctx.Err() == nil {
		close(v.synced)
	}
	<-ctx.Done()
	return nil
}

func (v *View) scopes() []string {
	if len(v.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return v.Namespaces
}

// Handle calls changed for each version of each object of a kind.
func Handle[T client.Object](
	ctx context.Context, c cache.Cache, kind T, changed func(obj T, deleted bool),
) (toolscache.DoneChecker, error) {
	informer, err := c.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	pass := func(obj any, deleted bool) {
		if last, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
			obj = last.Obj
		}
		if typed, ok := obj.(T); ok {
			changed(typed, deleted)
		}
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { pass(obj, false) },
		UpdateFunc: func(_, obj any) { pass(obj, false) },
		DeleteFunc: func(obj any) { pass(obj, true) },
	})
	if err != nil {
		return nil, err
	}
	return registration.HasSyncedChecker(), nil
}

// Attach starts to feed an engine. It first waits until the cache has every binding that
// exists now: one that the cache lacks may want targets that would otherwise be removed.
// It returns false if ctx ended first.
func (v *View) Attach(ctx context.Context, engine Engine) bool {
	persist(ctx, v.Log, "catching up with the TargetBindings", func() error { return v.CatchUp(ctx) })
	v.mu.Lock()
	defer v.mu.Unlock()
	v.engine, v.attached = engine, time.Now()
	v.tellDrains()
	for _, b := range v.bindings {
		v.tellEngine(b)
	}
	return ctx.Err() == nil
}

// CatchUp waits, for a second at most, until the cache has every binding as it is now.
func (v *View) CatchUp(ctx context.Context) error {
	var missing []metav1.PartialObjectMetadata
	for _, namespace := range v.scopes() {
		if v.Watched.State(namespace) != watched.Readable {
			continue
		}
		found, err := v.listBindings(ctx, namespace)
		if err != nil {
			return err
		}
		missing = append(missing, found...)
	}
	select {
	case <-v.synced:
	case <-ctx.Done():
	}
	caughtUp := func(context.Context) (bool, error) {
		missing = v.notCached(missing)
		return len(missing) == 0, nil
	}
	// One that is deleted meanwhile never shows up, hence the limit.
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Second, true, caughtUp)
}

func (v *View) bindingChanged(b *v1beta1.TargetBinding, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if have := v.bindings[client.ObjectKeyFromObject(b)]; have == nil || have.UID != pretendUID {
		v.setBinding(b, deleted)
	}
}

func (v *View) setBinding(b *v1beta1.TargetBinding, deleted bool) {
	key := client.ObjectKeyFromObject(b)
	if old := v.bindings[key]; old != nil && (deleted || serviceKey(old) != serviceKey(b)) {
		s := v.services[serviceKey(old)]
		s.bindings = without(s.bindings, key)
		v.dropServiceIfUnused(serviceKey(old))
	}
	if deleted {
		delete(v.bindings, key)
	} else {
		v.bindings[key] = b
		s := v.followService(serviceKey(b))
		s.bindings = with(s.bindings, key)
	}
	switch {
	case v.engine == nil:
	case deleted:
		v.engine.Delete(key)
	default:
		v.tellEngine(b)
	}
}

// pretendUID marks a binding that exists only in a dry run.
const pretendUID types.UID = "dry-run"

// Pretend stands in for writing a source's bindings.
func (v *View) Pretend(owner source.Owner, wanted []*v1beta1.TargetBinding) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, b := range v.bindings {
		have, _ := source.OwnerOf(b)
		if b.UID == pretendUID && have.Kind == owner.Kind && have.NamespacedName == owner.NamespacedName &&
			!slices.ContainsFunc(wanted, func(w *v1beta1.TargetBinding) bool { return w.Name == b.Name }) {
			v.setBinding(b, true)
		}
	}
	for _, b := range wanted {
		b.UID, b.Generation = pretendUID, 1
		if have := v.bindings[client.ObjectKeyFromObject(b)]; have != nil {
			if equality.Semantic.DeepEqual(have.Spec, b.Spec) {
				continue
			}
			b.Generation = have.Generation + 1
		}
		v.setBinding(b, false)
	}
}

func (v *View) serviceChanged(svc *corev1.Service, deleted bool) {
	key := client.ObjectKeyFromObject(svc)
	v.mu.Lock()
	defer v.mu.Unlock()
	if s := v.services[key]; s != nil {
		v.touchService(s)
	}
	// A port that a Service gives up stays listed, since each answer is checked. There are only a few thousand.
	for _, port := range resolve.NodePorts(svc) {
		if !deleted && v.nodePorts[port] != key {
			v.nodePorts[port] = key
			v.touchUsers(func(u uses) bool { return u.nodePorts })
		}
	}
}

func (v *View) touchUsers(of func(uses) bool) {
	for id, u := range v.uses {
		if of(u) {
			v.touchPool(id)
		}
	}
}

func (v *View) nodeChanged(obj *corev1.Node, deleted bool) {
	node := resolve.NewNode(obj, v.Reader.LeavingTaints...)
	v.mu.Lock()
	defer v.mu.Unlock()
	if node.Leaving && !v.nodes[obj.Name].Leaving {
		// A binding in Pod mode follows no node until one of its own is leaving.
		v.touchUsers(func(uses) bool { return true })
	}
	switch {
	case deleted:
		delete(v.nodes, obj.Name)
	case reflect.DeepEqual(v.nodes[obj.Name], node):
		return
	default:
		v.nodes[obj.Name] = node
	}
	v.nodesChangedAt = time.Now()
	v.touchUsers(func(u uses) bool { return u.nodes })
}

// Trim drops what nothing here reads from an object that is about to be cached.
func Trim(in any) (any, error) {
	obj, ok := in.(metav1.Object)
	if !ok {
		return in, nil
	}
	obj.SetManagedFields(nil)
	switch o := in.(type) {
	case *corev1.Service:
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		if _, ours := source.ClassOf(o); !ours {
			o.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		}
	case *corev1.Node:
		ready := slices.DeleteFunc(o.Status.Conditions,
			func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
		o.Annotations = nil
		o.Status = corev1.NodeStatus{
			Addresses: o.Status.Addresses, Conditions: slices.Clone(ready),
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: o.Status.NodeInfo.KubeletVersion},
		}
	}
	return in, nil
}
