package kubeview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// uses is what an answer about a pool depended on. The pool is touched when any of it changes.
type uses struct {
	services         []engine.Key
	pods             []resolve.PodQuery
	nodes, nodePorts bool
}

// cachedObjects implements resolve.Objects for one answer, with the View's lock held.
// Whatever is asked for is watched from then on.
type cachedObjects struct {
	v         *View
	pool      cloud.PoolID
	protected map[*v1beta1.TargetBinding]bool
	services  []engine.Key
	pods      map[resolve.PodQuery]bool
	// nodes and nodePorts mean that those were asked for.
	nodes, nodePorts bool
}

// Observe implements engine.Cluster.
func (v *View) Observe(pool cloud.PoolID, q resolve.Question) []resolve.Result {
	objects := &cachedObjects{v: v, pool: pool, protected: map[*v1beta1.TargetBinding]bool{}}
	for _, query := range q.Queries {
		if query.Binding != nil && v.Protected != nil {
			objects.protected[query.Binding] = v.Protected(query.Binding)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	defer objects.finish()
	return resolve.Observe(objects, q)
}

// Leave implements engine.Cluster.
func (v *View) Leave(pool cloud.PoolID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	(&cachedObjects{v: v, pool: pool}).finish()
	delete(v.uses, pool)
}

// finish lets go of what the pool's last answer needed and this one did not.
func (o *cachedObjects) finish() {
	v, before := o.v, o.v.uses[o.pool]
	for _, key := range before.services {
		if s := v.services[key]; !slices.Contains(o.services, key) {
			s.pools = without(s.pools, o.pool)
			v.dropServiceIfUnused(key)
		}
	}
	for _, q := range before.pods {
		if w := v.podWatches[q]; !o.pods[q] {
			delete(w.users, o.pool)
			w.idle.Reset(idleFor)
		}
	}
	now := uses{services: o.services, nodes: o.nodes, nodePorts: o.nodePorts}
	for q := range o.pods {
		now.pods = append(now.pods, q)
	}
	v.uses[o.pool] = now
}

func (o *cachedObjects) Service(key engine.Key) (*corev1.Service, []resolve.Slice, bool) {
	if o.v.Watched.State(key.Namespace).Deleted() {
		return nil, nil, true
	}
	s := o.v.followService(key)
	s.pools, o.services = with(s.pools, o.pool), with(o.services, key)
	svc, err := o.v.cachedService(key)
	if err != nil || s.listedAt == 0 {
		return nil, nil, false
	}
	return svc, s.current(), true
}

// cachedService returns nil for one that does not exist.
func (v *View) cachedService(key engine.Key) (*corev1.Service, error) {
	svc := &corev1.Service{}
	if err := v.Cache.Get(v.ctx, key, svc, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return svc, nil
}

func (o *cachedObjects) Pods(q resolve.PodQuery) map[string]resolve.Pod {
	if o.v.Watched.State(q.Namespace).Deleted() {
		return nil // Hawser's permission to read them has gone with it.
	}
	w := o.v.podWatches[q]
	if w == nil {
		w = o.v.watchPods(q)
	}
	if o.pods == nil {
		o.pods = map[resolve.PodQuery]bool{}
	}
	w.users[o.pool], o.pods[q] = true, true
	return w.pods
}

func (o *cachedObjects) PodsAtHand(q resolve.PodQuery) map[string]resolve.Pod {
	w := o.v.podWatches[q]
	if w == nil {
		return nil
	}
	// Nothing would say when they change, unless the pool is a user too.
	return o.Pods(q)
}

func (o *cachedObjects) Nodes() map[string]resolve.Node {
	o.nodes = true
	return o.v.nodes
}

func (o *cachedObjects) NodesAtHand() map[string]resolve.Node { return o.v.nodes }

func (o *cachedObjects) Leaving(node string) bool { return o.v.nodes[node].Leaving }

func (o *cachedObjects) Protected(b *v1beta1.TargetBinding) bool { return o.protected[b] }

func (o *cachedObjects) NodePortOwner(port int32) (engine.Key, bool) {
	o.nodePorts = true
	key, listed := o.v.nodePorts[port]
	if !listed || o.v.unreadable(key.Namespace) != nil || o.v.Watched.State(key.Namespace).Deleted() {
		return key, false
	}
	svc, _ := o.v.cachedService(key)
	return key, hasNodePort(svc, port)
}

func hasNodePort(svc *corev1.Service, port int32) bool {
	return svc != nil && slices.Contains(resolve.NodePorts(svc), port)
}
