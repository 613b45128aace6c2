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
	// state is the cache itself, or the API server's. Even then the cache has a say in what is read.
	state, cache *world.Objects
}

// trimmed keeps the engine's form of each object, since converting them is most of a history's cost.
type trimmed struct {
	pods     map[*world.Pod]resolve.Pod
	nodes    map[*world.Node]resolve.Node
	slices   map[*world.Slice]resolve.Slice
	services map[*world.Service]*corev1.Service
	// The world changes no list, so the address of its first item says which it is.
	nodeLists map[**world.Node]map[string]resolve.Node
	podLists  map[podList]map[string]resolve.Pod
	// podsWatched means that the engine has asked the cache for pods.
	podsWatched bool
}

type podList struct {
	first **world.Pod
	query resolve.PodQuery
}

func newTrimmed() *trimmed {
	return &trimmed{
		pods: map[*world.Pod]resolve.Pod{}, nodes: map[*world.Node]resolve.Node{},
		slices: map[*world.Slice]resolve.Slice{}, services: map[*world.Service]*corev1.Service{},
		nodeLists: map[**world.Node]map[string]resolve.Node{}, podLists: map[podList]map[string]resolve.Pod{},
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
	o.podsWatched = o.podsWatched || o.state == o.cache
	if len(o.state.Pods) == 0 {
		return map[string]resolve.Pod{}
	}
	return once(o.podLists, podList{&o.state.Pods[0], q}, func(podList) map[string]resolve.Pod {
		app, bySelector := strings.CutPrefix(q.Selector, "app=")
		found := map[string]resolve.Pod{}
		for _, p := range o.state.Pods {
			if (!bySelector || p.App == app) && (q.Name == "" || p.Name == q.Name) {
				found[p.Name] = once(o.pods, p, trimPod)
			}
		}
		return found
	})
}

func (o objects) Nodes() map[string]resolve.Node {
	return once(o.nodeLists, &o.state.Nodes[0], func(**world.Node) map[string]resolve.Node {
		all := make(map[string]resolve.Node, len(o.state.Nodes))
		for _, n := range o.state.Nodes {
			all[n.Name] = once(o.nodes, n, trimNode)
		}
		return all
	})
}

func (o objects) NodePortOwner(port int32) (_ types.NamespacedName, found bool) {
	suggested := o.cache.ServiceAt(port)
	if suggested == nil {
		return types.NamespacedName{}, false
	}
	svc := o.state.Service(suggested.Name)
	owner := types.NamespacedName{Namespace: suggested.Namespace, Name: suggested.Name}
	return owner, svc != nil && svc.NodePort == port
}

func (o objects) Leaving(node string) bool {
	n := o.cache.Node(node)
	return n != nil && once(o.nodes, n, trimNode).Leaving
}

// Protected holds for one Service only, so that the engine has to do without the pods of the others.
func (o objects) Protected(b *v1beta1.TargetBinding) bool {
	return o.state == o.cache && b.Spec.Service.Name == "web"
}

// PodsAtHand has none, so that the engine has only those that it remembers to ask for.
func (objects) PodsAtHand(resolve.PodQuery) map[string]resolve.Pod { return nil }

func (o objects) NodesAtHand() map[string]resolve.Node {
	if o.state != o.cache {
		return nil
	}
	return o.Nodes()
}
