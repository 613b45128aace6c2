// Package resolve turns a Service, its EndpointSlices, Pods and Nodes into the targets that a
// binding wants, and into facts about the targets that no binding wants. It does no I/O of its own.
//
// Start reading at Observe.
package resolve

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// MaxTargets is the most that one pool may have. Its ledger has to fit one Kubernetes object.
const MaxTargets = 20_000

// Reasons for which a Service cannot be resolved, in whole or in part.
const (
	ReasonServiceNotFound = "ServiceNotFound"
	ReasonInvalidService  = "InvalidService"
	ReasonInvalidPort     = "InvalidPort"
	ReasonInvalidMode     = "InvalidMode"
	ReasonWeightIgnored   = "WeightIgnored"
	ReasonNoHostPort      = "NoHostPort"
	ReasonWrongFamily     = "WrongIPFamily"
	ReasonUnusableNode    = "UnusableNode"
	ReasonTooManyTargets  = "TooManyTargets"
	ReasonPortKept        = "PortKept"
	ReasonPoolDropped     = "PoolDropped"
)

// MessageNodeExcluded explains ReasonNodeExcluded.
const MessageNodeExcluded = "a label or a taint keeps the node out of load balancers, or it is being deleted"

// Query is a binding in one pool, with what Hawser remembers of it.
type Query struct {
	// Binding is nil if it has left the pool, so that only the ledger speaks of it.
	Binding  *v1beta1.TargetBinding
	Recorded v1beta1.LedgerBinding
	Info     cloud.Info
	Traits   cloud.Traits
	// Takes means that it may take on targets that the ledger does not have as its own.
	// Without AdoptsAny, those have to be Own, or its namespace's already.
	Takes, AdoptsAny bool
	// ReadPods asks for the Service's pods even if the wanted targets do not depend on them: to
	// find out which targets are Own, and whether their port is declared.
	ReadPods bool
	// ReadZones asks for the nodes even if the wanted targets do not depend on them, since a Drain needs their zones.
	ReadZones bool
	// SecurityGroups means that the binding's networking is served.
	SecurityGroups bool
	// DropsPool, if set, reports whether a Service that generated a binding no longer asks for its pool.
	DropsPool func(*corev1.Service, *v1beta1.TargetBinding) bool
}

// Key names the binding.
func (q *Query) Key() types.NamespacedName {
	if q.Binding != nil {
		return types.NamespacedName{Namespace: q.Binding.Namespace, Name: q.Binding.Name}
	}
	return types.NamespacedName{Namespace: q.Recorded.Namespace, Name: q.Recorded.Name}
}

// MayTake reports whether the binding may have a say in a target that is another binding's.
//
// A tenant can write any address into an EndpointSlice. Were others' targets taken on that
// way, deleting the binding would remove them.
func (q *Query) MayTake(want Want, was Origin) bool {
	return q.Takes && (q.AdoptsAny || want.Own || was.Namespace == q.Key().Namespace)
}

// Input is a Query with the objects that its answer depends on.
type Input struct {
	Query
	// Service is nil when there is none.
	Service *corev1.Service
	Slices  []Slice
	// Pods are the Service's pods. They are nil if they have not been read.
	Pods map[string]Pod
	// Nodes are nil if they have not been read.
	Nodes map[string]Node
	// Rollouts is true where the webhook protects pods.
	Rollouts bool

	// listed is nil until behind needs it.
	listed *listed
}

// Origin is what a target stands for.
type Origin struct {
	// Namespace and Service name the Service through which it was wanted.
	Namespace, Service string
	// Pod is the pod that answers there. It is empty for a node that forwards to any pod.
	Pod    string
	PodUID ShortUID
	// Node is set if the target is a node.
	Node string
	// NodeUID tells a node that forwards to any pod from a later one of its name.
	NodeUID ShortUID
	// Slice is the EndpointSlice that lists it, if that is hand-written.
	Slice string
	// Mirrored means that Kubernetes copies that slice from an Endpoints object.
	Mirrored bool
	// NodePort means that its port is the Service's node port.
	NodePort bool
}

// SamePod reports whether two origins name the same pod, or none.
func (origin Origin) SamePod(other Origin) bool {
	return origin.Pod == other.Pod && !origin.PodUID.Differs(other.PodUID)
}

// Site is the node that a target is, or is on, with its zone. Each field is empty if it is not known.
type Site struct{ Host, NodeZone, ZoneID string }

// Want says where a wanted target comes from.
type Want struct {
	Origin
	Site
	// Own means that it is known to be a pod of the binding's namespace, or a node that leads to one.
	Own bool
	// NodeGone means that its pod's node is known not to exist.
	NodeGone bool
	// Machine is set if the binding has networking.
	Machine *Machine
}

// Result is what a binding wants.
type Result struct {
	// Loading means that nothing is known yet.
	Loading bool
	// AwaitsPods means that the query asked for the pods, and they have not been read yet.
	AwaitsPods bool
	// NeedsRanges means that some node has several addresses, and the pool's ranges would say which to use.
	NeedsRanges bool
	// Err means that Wanted is empty for lack of usable input, not because nothing is wanted.
	Err  *problem.Error
	Mode v1beta1.Mode
	// Revision changes when the binding is switched to other pods, nodes or ports. Service is what it resolved to.
	Revision string
	Service  v1beta1.LedgerService
	// Selector is the Service's, as text.
	Selector    string
	Wanted      map[cloud.Target]Want
	Gates       []Gate
	Unprotected *int32
	// Expected has the targets of pods that are listed and not ready, if the pool marks its members.
	Expected map[cloud.Target]Origin
	// Passed counts the pods that run and wait at no gate, if the pods have been read.
	Passed int
	// Unready means that the Service has a pod or an endpoint which is neither ready nor terminating.
	// Idle means that it has none at all.
	Unready, Idle bool
	// Starting is true while a pod with a shut gate has containers that are not ready yet.
	Starting bool
	// Problems say why targets are missing, and ShortHooks name the unprotected pods whose own hook is the cause.
	Problems, ShortHooks []v1beta1.Problem

	// The rest is set by Observe.

	// Evidence has the known targets that no binding wants, and that this one means or last meant.
	Evidence map[cloud.Target]Evidence
	// LostPods means that the Service is Idle although its pods did not end: its selector or their labels changed.
	LostPods bool
	// Checked means that the wanted targets have been compared with the pods.
	Checked bool
	// Lagging are wanted by an EndpointSlice, but are not known to be what the Service selects now.
	Lagging map[cloud.Target]bool
	// Coming counts the targets that the binding means and does not want yet, such as pods that are starting.
	Coming int
	// Unlisted are those of them whose pod is ready, and which only a missing endpoint keeps out.
	Unlisted map[cloud.Target]bool
}

// Resolve works out the wanted targets.
func Resolve(in Input) Result {
	r := newResolver(in)
	return r.resolve()
}

type resolver struct {
	Input
	Choice
	nodeSelector labels.Selector
	gates        []corev1.PodConditionType
	podTargets   map[string]cloud.Target
	out          Result
}

func newResolver(in Input) resolver {
	in.Info.Family = cmp.Or(in.Info.Family, cloud.IPv4)
	return resolver{Input: in, nodeSelector: labels.Everything()}
}

func (r *resolver) resolve() Result {
	if r.Binding == nil {
		return Result{}
	}
	r.gates = GateTypes(r.Binding)
	r.Choice, r.out.Err = Choose(r.Input)
	r.out.Mode = r.Mode
	if r.out.Err == nil {
		r.out.Revision, r.out.Selector = r.revision(r.Choice), r.selector()
		r.out.Err = r.checkPool()
	}
	if r.out.Err == nil {
		r.out.Err = r.collect()
	}
	r.noteReadiness()
	if r.out.Err != nil {
		r.out.Revision, r.out.Wanted, r.podTargets = "", nil, nil
	} else {
		r.noteService()
		r.noteLeftOut()
		r.noteExpected()
	}
	r.findGates()
	r.findUnprotected()
	slices.SortFunc(r.out.Problems, func(a, b v1beta1.Problem) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Reason, b.Reason))
	})
	result := r.out
	result.Problems = slices.Compact(result.Problems)
	r.out.Problems = nil // Looking at more targets later must not add to the result's.
	return result
}

// checkPool keeps a switch that is meant for another pool out of this one. One edit of a Service can change both its
// selector and its annotation, and the old binding lasts until the new one works.
func (r *resolver) checkPool() *problem.Error {
	switched := r.Recorded.Revision != "" && r.Recorded.Revision != r.out.Revision
	if !switched || r.DropsPool == nil || !r.DropsPool(r.Service, r.Binding) {
		return nil
	}
	return problem.Errorf(problem.Wait, ReasonPoolDropped,
		"Service %s no longer names this pool, so its new selector or port does not apply here; "+
			"if that lasts, correct its annotation", r.Service.Name)
}

// noteReadiness goes by the pods too, if they have been read: one that is not scheduled has no endpoint.
func (r *resolver) noteReadiness() {
	lives := r.hasEndpoint(func(e Endpoint) bool { return !e.Terminating })
	r.out.Unready = r.hasEndpoint(func(e Endpoint) bool { return !e.Ready && !e.Terminating })
	for _, pod := range r.Pods {
		if !pod.Terminating && pod.NeedsProtection(r.Port) {
			lives, r.out.Unready = true, r.out.Unready || !pod.Ready
		}
	}
	r.out.Idle = !lives
}

func (r *resolver) noteService() {
	ref := r.Binding.Spec.Service
	r.out.Service = v1beta1.LedgerService{Name: ref.Name, PortRef: portRef(ref), Port: r.Port.Port,
		PortName: r.Port.Name, Selector: r.selectorWithPods()}
	r.out.Service.AutoMode = r.autoMode()
	if r.Kept != nil {
		r.problem("service/"+ref.Name, ReasonPortKept,
			fmt.Sprintf("the binding keeps port %d, which it had before. %s", r.Port.Port, r.Kept.Message))
	}
}
