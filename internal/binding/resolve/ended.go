package resolve

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/cloud"
)

// Whether a target has ended depends on what it stands for, and on no binding. So it is found out
// once for the pool, and also while a binding is mistyped or gone.

// ending says whether what a target stands for is still there.
type ending struct {
	origin Origin
	// fact is empty if it is. Its cause is Ended or Withdrawn.
	fact Fact
	// read is false while that is not known.
	read bool
	// pod is the origin's, if that exists and has been read.
	pod *Pod
	// serviceGone means that the origin's Service does not exist.
	serviceGone bool
}

// originService is the Service through which a target was last wanted.
type originService struct {
	Input
	read        bool
	terminating map[identity]bool
}

func (o *observer) serviceOf(origin Origin) *originService {
	key := types.NamespacedName{Namespace: origin.Namespace, Name: origin.Service}
	if found := o.services[key]; found != nil {
		return found
	}
	found := &originService{read: true}
	if key.Name != "" {
		found.Service, found.Slices, found.read = o.objects.Service(key)
	}
	found.terminating = found.Input.terminating()
	if o.services == nil {
		o.services = map[types.NamespacedName]*originService{}
	}
	o.services[key] = found
	return found
}

// terminates reports whether the endpoint behind a target is terminating.
func (s *originService) terminates(t cloud.Target, origin Origin) bool {
	if s.terminating[identity{origin.Pod, t.ID, origin.PodUID}] {
		return true
	}
	for e := range s.terminating {
		samePod := e.pod == origin.Pod && !e.uid.Differs(origin.PodUID)
		if samePod && (e.address == t.ID || origin.Node != "" && e.pod != "") {
			return true
		}
	}
	return false
}

func (o *observer) endOf(known Known) ending {
	t, service := known.Target, o.serviceOf(known.Origin)
	end := ending{origin: known.Origin}
	if !service.read {
		return end
	}
	end.serviceGone = end.origin.Service != "" && service.Service == nil
	if service.terminates(t, end.origin) {
		// The usual case needs nothing read. The pod's sleep says how long its call can wait, if it is at hand.
		end.fact, end.read = EndpointTerminating, true
		end.pod, _ = o.podAtHand(end.origin)
		return end
	}
	bare := end.origin.Pod == "" && end.origin.Node == ""
	byHand := end.origin.Slice != "" || bare && service.Service != nil && !service.selects()
	if end.origin.Pod != "" && !byHand {
		if end.pod, end.read = o.pod(end.origin); !end.read {
			return end
		}
		if end.fact = endOfPod(end.pod); end.fact != "" {
			return end
		}
	}
	nodes := o.objects.Nodes()
	if end.read = nodes != nil; !end.read {
		return end
	}
	end.origin = o.withNode(t, end, nodes)
	end.fact = o.endOfMachine(t, end, nodes)
	if end.fact == "" && end.origin.NodePort {
		end.fact = o.endOfNodePort(t.Port, end.origin, service)
	}
	if end.fact == "" && byHand {
		end.fact = service.endOfListing(t, end.origin)
	}
	return end
}

func endOfPod(pod *Pod) Fact {
	switch {
	case pod == nil:
		return PodDeleted
	case pod.Terminating:
		return PodTerminating
	}
	return ""
}

// nodeWith returns the name of the node that has an address or an instance ID, or "".
func (o *observer) nodeWith(id string, nodes map[string]Node) string {
	if o.nodeByID == nil {
		o.nodeByID = make(map[string]string, len(nodes))
		for name, node := range nodes {
			for _, own := range node.ids(o.info) {
				o.nodeByID[own] = max(name, o.nodeByID[own])
			}
		}
	}
	return o.nodeByID[id]
}

// withNode fills in the node that a ledger of format 1, or another controller's record, does not name.
func (o *observer) withNode(t cloud.Target, end ending, nodes map[string]Node) Origin {
	origin := end.origin
	isPod := end.pod != nil && slices.Contains(end.pod.Addresses, t.ID)
	if origin.Node == "" && origin.Slice == "" && !isPod &&
		(end.pod == nil || end.pod.Node == o.nodeWith(t.ID, nodes)) {
		origin.Node = o.nodeWith(t.ID, nodes)
	}
	return origin
}

// endOfMachine looks at the target's node, and at its pod's address. A missing address is no evidence of an end.
func (o *observer) endOfMachine(t cloud.Target, end ending, nodes map[string]Node) Fact {
	node, exists := nodes[end.origin.Node]
	switch {
	case end.origin.Node == "" && end.pod == nil:
		if o.info.Instances {
			return NodeDeleted
		}
	case end.origin.Node == "":
		if address := end.pod.address(
			cloud.FamilyOf(t.ID),
		); address != "" &&
			!slices.Contains(end.pod.Addresses, t.ID) {
			return PodMoved
		}
		if _, exists := nodes[end.pod.Node]; end.pod.Node != "" && !exists {
			return NodeDeleted
		}
	case !exists, end.origin.NodeUID.Differs(node.UID):
		return NodeDeleted
	case slices.Contains(node.ids(o.info), t.ID):
	case o.nodeWith(t.ID, nodes) != "":
		return AddressTaken
	case o.info.Instances && node.InstanceID != "":
		return NodeDeleted // Another machine has taken its name.
	}
	return ""
}

func (o *observer) endOfNodePort(port int32, origin Origin, service *originService) Fact {
	if origin.Service == "" || service.Service != nil && slices.Contains(NodePorts(service.Service), port) {
		return ""
	}
	owner, found := o.objects.NodePortOwner(port)
	if found && owner != (types.NamespacedName{Namespace: origin.Namespace, Name: origin.Service}) {
		return NodePortTaken
	}
	return NodePortGivenUp
}

// NodePorts returns those that a Service has.
func NodePorts(service *corev1.Service) (ports []int32) {
	for _, p := range service.Spec.Ports {
		if p.NodePort != 0 {
			ports = append(ports, p.NodePort)
		}
	}
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		ports = append(ports, port)
	}
	return ports
}

// endOfListing finds out whether the owner of a hand-written slice has taken a target out.
func (s *originService) endOfListing(t cloud.Target, origin Origin) Fact {
	isItsSlice := func(slice Slice) bool { return slice.Name == origin.Slice || origin.Slice == "" }
	switch {
	case s.lists(t, origin):
		return ""
	case slices.ContainsFunc(s.Slices, isItsSlice):
		return AddressRemoved
	case s.Service == nil:
		return ""
	case !origin.Mirrored:
		return SliceDeleted
	case s.selects() || s.Service.Spec.Type == corev1.ServiceTypeExternalName:
		return "" // Kubernetes has stopped mirroring, whatever the Endpoints say.
	}
	return EndpointsEmptied
}

// podLookup is how the pods of a namespace are found, when no binding has them among its own.
type podLookup int

const (
	byName podLookup = iota + 1
	byNamespace
	// notYet waits for the bindings' own pods, since most of those in question are likely to be among them.
	notYet
)

// podAtHand finds an origin's pod among those that have been read anyway. It returns nil for a later pod of its name.
func (o *observer) podAtHand(origin Origin) (_ *Pod, found bool) {
	for _, b := range o.bindings {
		if b.Key().Namespace != origin.Namespace {
			continue
		}
		if pod, exists := b.podsAtHand()[origin.Pod]; exists {
			return origin.podIfSame(pod), true
		}
	}
	return nil, false
}

func (origin Origin) podIfSame(pod Pod) *Pod {
	if origin.PodUID.Differs(shorten(pod.UID)) {
		return nil
	}
	return &pod
}

// pod returns an origin's pod, or nil if that is gone. read is false if that is not known.
func (o *observer) pod(origin Origin) (_ *Pod, read bool) {
	lookup := o.lookupIn(origin.Namespace)
	if pod, found := o.podAtHand(origin); found || lookup == notYet {
		return pod, found
	}
	query := PodQuery{Namespace: origin.Namespace}
	if lookup == byName {
		query.Name = origin.Pod
	}
	pods := o.objects.Pods(query)
	if pod, exists := pods[origin.Pod]; exists {
		return origin.podIfSame(pod), true
	}
	return nil, pods != nil
}

func (o *observer) lookupIn(namespace string) podLookup {
	if o.podQueries == nil {
		o.podQueries = map[string]podLookup{}
	}
	if lookup := o.podQueries[namespace]; lookup != 0 {
		return lookup
	}
	tooMany := func() bool {
		missing := 0
		for _, known := range o.unwanted {
			origin := known.Origin
			if origin.Namespace != namespace || origin.Pod == "" || origin.Slice != "" {
				continue
			}
			terminating := o.serviceOf(origin).terminating[identity{origin.Pod, known.ID, origin.PodUID}]
			if _, found := o.podAtHand(origin); !found && !terminating {
				missing++
			}
		}
		return missing > maxNamedPods
	}
	lookup := byName
	if tooMany() {
		for _, b := range o.bindings {
			if b.Key().Namespace == namespace && b.works() && !b.findMeant() {
				lookup = notYet
			}
		}
		if lookup != notYet && tooMany() {
			lookup = byNamespace
		}
	}
	o.podQueries[namespace] = lookup
	return lookup
}
