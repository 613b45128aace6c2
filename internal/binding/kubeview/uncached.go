package kubeview

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
)

// UncachedObjects implements resolve.Objects for one answer. It reads each object once, when that is first asked for.
// After an error, all that is left counts as not read.
type UncachedObjects struct {
	r         *Reader
	ctx       context.Context //nolint:containedctx // the methods of resolve.Objects take none
	err       error
	readPods  func(context.Context, resolve.PodQuery) (map[string]resolve.Pod, error)
	readNodes func(context.Context) (map[string]resolve.Node, error)
	services  map[engine.Key]serviceRead
	pods      map[resolve.PodQuery]map[string]resolve.Pod
	nodes     map[string]resolve.Node
}

type serviceRead struct {
	service *corev1.Service
	slices  []resolve.Slice
}

// Objects returns objects that are read straight from the API server.
func (r *Reader) Objects(ctx context.Context) *UncachedObjects {
	return &UncachedObjects{
		r: r, ctx: ctx, readPods: r.podsAlone, readNodes: r.nodes,
		services: map[engine.Key]serviceRead{}, pods: map[resolve.PodQuery]map[string]resolve.Pod{},
	}
}

// Err returns the first error of any read.
func (o *UncachedObjects) Err() error { return o.err }

func (o *UncachedObjects) deleted(namespace string) bool {
	return o.r.view != nil && o.r.view.Watched.State(namespace).Deleted()
}

// Service implements resolve.Objects.
func (o *UncachedObjects) Service(key engine.Key) (*corev1.Service, []resolve.Slice, bool) {
	found, read := o.services[key]
	if !read && o.err == nil && !o.deleted(key.Namespace) {
		var reads errgroup.Group
		reads.Go(func() (err error) {
			found.service, err = o.r.service(o.ctx, key)
			return err
		})
		reads.Go(func() error {
			list, err := o.r.slices(o.ctx, key.Namespace, slicesOf(key).AsSelector(), nil)
			found.slices = (&service{slices: list.byService[key]}).current()
			return err
		})
		o.err = reads.Wait()
		o.services[key] = found
	}
	return found.service, found.slices, o.err == nil
}

// Pods implements resolve.Objects.
func (o *UncachedObjects) Pods(q resolve.PodQuery) map[string]resolve.Pod {
	if o.pods[q] == nil && o.err == nil && !o.deleted(q.Namespace) {
		var pods map[string]resolve.Pod
		if pods, o.err = o.readPods(o.ctx, q); o.err == nil {
			o.pods[q] = pods
		}
	}
	return o.pods[q]
}

// Nodes implements resolve.Objects.
func (o *UncachedObjects) Nodes() map[string]resolve.Node {
	if o.nodes == nil && o.err == nil {
		var nodes map[string]resolve.Node
		if nodes, o.err = o.readNodes(o.ctx); o.err == nil {
			o.nodes = nodes
		}
	}
	return o.nodes
}

// NodePortOwner implements resolve.Objects. Only a list of all Services could find one, so the cache suggests it.
func (o *UncachedObjects) NodePortOwner(port int32) (engine.Key, bool) {
	v := o.r.view
	if v == nil {
		return engine.Key{}, false
	}
	v.mu.Lock()
	key, listed := v.nodePorts[port]
	v.mu.Unlock()
	if !listed || v.unreadable(key.Namespace) != nil || o.deleted(key.Namespace) {
		return key, false
	}
	svc, err := o.r.service(o.ctx, key)
	o.err = cmp.Or(o.err, err)
	return key, hasNodePort(svc, port)
}

// Protected implements resolve.Objects. No decision about a target depends on it.
func (*UncachedObjects) Protected(*v1beta1.TargetBinding) bool { return false }

// PodsAtHand implements resolve.Objects.
func (o *UncachedObjects) PodsAtHand(q resolve.PodQuery) map[string]resolve.Pod { return o.pods[q] }

// NodesAtHand implements resolve.Objects.
func (o *UncachedObjects) NodesAtHand() map[string]resolve.Node { return o.nodes }

// Leaving implements resolve.Objects.
// It spares a binding in Pod mode the list of nodes, unless one of its own is leaving.
func (o *UncachedObjects) Leaving(node string) bool {
	r := o.r
	if v := r.view; v != nil && v.Cache != nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		return v.nodes[node].Leaving
	}
	// A tenant may not list them, and can still follow its pods.
	r.findLeaving.Do(func() { r.leaving, _ = r.nodes(o.ctx) })
	return r.leaving[node].Leaving
}
