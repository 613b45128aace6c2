package simulation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/simulation/world"
)

// objects is one state of a cluster as resolve.Objects.
type objects struct {
	*trimmed
	state *world.Objects
}

// trimmed keeps the engine's form of each object, since converting them is most of a history's cost.
type trimmed struct {
	pods     map[*world.Pod]resolve.Pod
	nodes    map[*world.Node]resolve.Node
	slices   map[*world.Slice]resolve.Slice
	services map[*world.Service]*corev1.Service
}

func newTrimmed() *trimmed {
	return &trimmed{
		pods: map[*world.Pod]resolve.Pod{}, nodes: map[*world.Node]resolve.Node{},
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

func trimPod(p *world.Pod) resolve.Pod       { return resolve.NewPod(p.Object()) }
func trimNode(n *world.Node) resolve.Node    { return resolve.NewNode(n.Object()) }
func trimSlice(s *world.Slice) resolve.Slice { return resolve.NewSlice(s.Object()) }

func (o objects) Service(key types.NamespacedName) (service *corev1.Service, all []resolve.Slice, read bool) {
	if svc := o.state.Service(key.Name); svc != nil {
		service = once(o.services, svc, (*world.Service).Object)
	}
	for _, s := range o.state.Slices {
		if s.Service == key.Name {
			all = append(all, once(o.slices, s, trimSlice))
		}
	}
	return service, all, true
}

func (o objects) Pods(q resolve.PodQuery) map[string]resolve.Pod {
	app, bySelector := strings.CutPrefix(q.Selector, "app=")
	found := map[string]resolve.Pod{}
	for _, p := range o.state.Pods {
		if (!bySelector || p.App == app) && (q.Name == "" || p.Name == q.Name) {
			found[p.Name] = once(o.pods, p, trimPod)
		}
	}
	return found
}

func (o objects) Nodes() map[string]resolve.Node {
	all := make(map[string]resolve.Node, len(o.state.Nodes))
	for _, n := range o.state.Nodes {
		all[n.Name] = once(o.nodes, n, trimNode)
	}
	return all
}

func (o objects) NodePortOwner(port int32) (_ types.NamespacedName, found bool) {
	if svc := o.state.ServiceAt(port); svc != nil {
		return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}, true
	}
	return types.NamespacedName{}, false
}

func (o objects) Leaving(node string) bool {
	n := o.state.Node(node)
	return n != nil && once(o.nodes, n, trimNode).Leaving
}

// Protected holds for one Service only, so that the engine has to do without the pods of the others.
func (objects) Protected(b *v1beta1.TargetBinding) bool { return b.Spec.Service.Name == "web" }

// Nothing is at hand, so the engine has only what it remembers to ask for.

func (objects) PodsAtHand(resolve.PodQuery) map[string]resolve.Pod { return nil }
func (objects) NodesAtHand() map[string]resolve.Node               { return nil }
