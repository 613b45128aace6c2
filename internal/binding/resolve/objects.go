package resolve

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
)

// Objects hands out a cluster's objects, from caches or from the API server. Asking for one may start a watch
// or a read, so this package asks only for what an answer depends on. It changes nothing that it is given.
type Objects interface {
	// Service returns nil for one that does not exist. read is false while that or its slices are not known.
	Service(key types.NamespacedName) (_ *corev1.Service, _ []Slice, read bool)
	// Pods returns nil until they have been read.
	Pods(PodQuery) map[string]Pod
	// Nodes returns nil until they have been read.
	Nodes() map[string]Node
	// NodePortOwner returns the Service that has a node port, if one is known to.
	NodePortOwner(port int32) (_ types.NamespacedName, found bool)
	// Protected reports whether the webhook serves a binding's pods.
	Protected(*v1beta1.TargetBinding) bool

	// The rest costs nothing. PodsAtHand and NodesAtHand return nil for what has not been read anyway.

	PodsAtHand(PodQuery) map[string]Pod
	NodesAtHand() map[string]Node
	// Leaving reports whether a node is known to be about to go.
	Leaving(node string) bool
}

// PodQuery selects the pods of a namespace: by a label selector, by name, or all.
type PodQuery struct{ Namespace, Selector, Name string }

// maxNamedPods is the most pods that are read one by one. Beyond that, one read of the namespace is cheaper.
const maxNamedPods = 16

// Load reads all that a binding's wanted targets depend on. read is false while some of that is missing.
func Load(objects Objects, q Query) (in Input, read bool) {
	in = Input{Query: q, Nodes: objects.NodesAtHand()}
	name := q.Recorded.Service.Name
	if q.Binding != nil {
		name, in.Rollouts = q.Binding.Spec.Service.Name, objects.Protected(q.Binding)
	}
	if name == "" {
		return in, true
	}
	in.Service, in.Slices, read = objects.Service(types.NamespacedName{Namespace: q.Key().Namespace, Name: name})
	if !read || q.Binding == nil || in.Service == nil {
		return in, read
	}
	choice, err := Choose(in)
	onLeavingNode := in.hasEndpointOn(objects.Leaving)
	// Without the pods, these cases would give wrong targets. In the others the pods can only add some,
	// so a removal need not wait for them.
	needed := choice.Mode == v1beta1.ModeHost || in.Rollouts || in.Info.QUIC || in.hasOrphanedSlice() ||
		choice.Mode == v1beta1.ModePod && onLeavingNode
	dependsOnPods := needed && !in.Rollouts || in.podsCanAddTargets(choice)
	if needed || dependsOnPods || in.ReadPods || in.selectorChanged() {
		in.Pods = in.readPods(objects)
	}
	if err != nil || in.ReadZones || choice.Mode != v1beta1.ModePod || dependsOnPods || onLeavingNode {
		in.Nodes = objects.Nodes()
	}
	return in, in.Pods != nil || !needed
}

func (in *Input) podsCanAddTargets(choice Choice) bool {
	// A pod that is not ready may be waiting for our gate.
	waiting := func(e Endpoint) bool { return e.Pod != "" && !e.Ready && !e.Terminating }
	return in.Service.Spec.PublishNotReadyAddresses || choice.Mode == v1beta1.ModePod && in.hasNetworking() ||
		in.hasEndpoint(waiting)
}

// selector is empty for a Service whose EndpointSlices are all there is to go by.
func (in *Input) selector() string {
	if !in.selects() {
		return ""
	}
	return labels.Set(in.Service.Spec.Selector).String()
}

// readPods returns the pods that the Service selects, or else those that its slices name. It is nil until all are read.
func (in *Input) readPods(objects Objects) map[string]Pod {
	namespace := in.Key().Namespace
	if in.selects() {
		return objects.Pods(PodQuery{Namespace: namespace, Selector: in.selector()})
	}
	all, complete := map[string]Pod{}, true
	for _, s := range in.Slices {
		for _, e := range s.Endpoints {
			if e.Pod != "" {
				named := objects.Pods(PodQuery{Namespace: namespace, Name: e.Pod})
				complete = complete && named != nil
				maps.Copy(all, named)
			}
		}
	}
	if !complete {
		return nil
	}
	return all
}
