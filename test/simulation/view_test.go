package simulation

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/simulation/world"
)

// view is a cluster as an engine.Cluster. It answers as package kubeview does.
type view struct {
	c *world.Cluster
	// mu guards the maps, since uncached reads run in parallel. They keep each object's trimmed form.
	mu       sync.Mutex
	pods     map[*world.Pod]resolve.Pod
	nodes    map[*world.Node]resolve.Node
	slices   map[*world.Slice]resolve.Slice
	services map[*world.Service]*corev1.Service
}

func newView(c *world.Cluster) *view {
	return &view{
		c: c, pods: map[*world.Pod]resolve.Pod{}, nodes: map[*world.Node]resolve.Node{},
		slices: map[*world.Slice]resolve.Slice{}, services: map[*world.Service]*corev1.Service{},
	}
}

func once[K comparable, V any](known map[K]V, object K, convert func(K) V) V {
	value, found := known[object]
	if !found {
		value = convert(object)
		known[object] = value
	}
	return value
}

func (v *view) pod(p *world.Pod) resolve.Pod {
	return once(v.pods, p, func(p *world.Pod) resolve.Pod { return resolve.NewPod(p.Object()) })
}

func (v *view) podsOf(o *world.Objects, svc *corev1.Service) map[string]resolve.Pod {
	selected := map[string]resolve.Pod{}
	for _, p := range o.Pods {
		if p.App == svc.Spec.Selector["app"] {
			selected[p.Name] = v.pod(p)
		}
	}
	return selected
}

// input shows only the pods that are asked for.
func (v *view) input(o *world.Objects, q resolve.Query) resolve.Input {
	in := resolve.Input{Query: q, Nodes: map[string]resolve.Node{}, Rollouts: true}
	for _, n := range o.Nodes {
		in.Nodes[n.Name] = once(v.nodes, n, func(n *world.Node) resolve.Node { return resolve.NewNode(n.Object()) })
	}
	if q.Binding != nil {
		name := q.Binding.Spec.Service.Name
		if svc := o.Service(name); svc != nil {
			in.Service = once(v.services, svc, (*world.Service).Object)
		}
		for _, s := range o.Slices {
			if s.Service == name {
				trim := func(s *world.Slice) resolve.Slice { return resolve.NewSlice(s.Object()) }
				in.Slices = append(in.Slices, once(v.slices, s, trim))
			}
		}
		// One Service is treated as if its namespace had rollouts enabled, so that its pods are always watched.
		in.Rollouts = name == "web"
	}
	if resolve.NeedsPods(in) {
		in.Pods = v.podsOf(o, in.Service)
	}
	return in
}

func (v *view) resolve(o *world.Objects, q resolve.Query, allPods bool) resolve.Result {
	in := v.input(o, q)
	examination := resolve.Examine(in, resolve.Resolve(in))
	if in.Pods == nil && in.Service != nil && (allPods || examination.Selected) {
		in.Pods = v.podsOf(o, in.Service)
	}
	named := map[string]*resolve.Pod{}
	for _, name := range examination.Named(in) {
		named[name] = nil
		if p := o.Pod(name); p != nil {
			named[name] = new(v.pod(p))
		}
	}
	return examination.Conclude(in, named)
}

func (v *view) Resolve(_ engine.AttachmentKey, q resolve.Query) resolve.Result {
	return v.resolve(&v.c.Cache, q, false)
}

func (*view) Leave(engine.AttachmentKey)                {}
func (*view) Barred(string, source.Kind) *problem.Error { return nil }
func (*view) Definition() types.UID                     { return "crd" }

func (v *view) Read(_ context.Context, read engine.FreshRead) (engine.FreshFacts, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.c
	switch b, cached := c.Binding(read.Recorded.Name), read.Binding; {
	case c.APIDown:
		return engine.FreshFacts{}, world.ErrAPI
	case len(read.Drains) > 0 && !engine.SameDrains(read.Drains, c.Drains),
		!c.BindingsAreCached() || (b == nil) != (cached == nil) || b != nil && !engine.SameIntent(b, cached):
		return engine.FreshFacts{Stale: true}, nil
	}
	facts := engine.FreshFacts{Intent: source.Unwanted, Result: v.resolve(&c.Objects, read.Query, read.AllPods)}
	if read.Meant {
		read.ReadPods = true
		facts.Meant = resolve.Meant(v.input(&c.Objects, read.Query))
	}
	return facts, nil
}
