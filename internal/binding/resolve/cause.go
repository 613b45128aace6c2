package resolve

// Cause is why a target is no longer wanted. Package plan decides by it when the target leaves.
type Cause string

// The causes.
const (
	// Ended means that nothing answers there any more, or soon will not, or something else does.
	Ended Cause = "Ended"
	// Withdrawn means that the user deleted what asked for the target, or the administrator refuses that.
	Withdrawn Cause = "Withdrawn"
	// Retired means that its pod or node lives on, and Kubernetes says not to use it.
	Retired Cause = "Retired"
	// Replaced means that the binding now means other targets.
	Replaced Cause = "Replaced"
	// Silent means that its node has stopped reporting. The control plane may be what is cut off.
	Silent Cause = "Silent"
	// Unexplained is anything else.
	Unexplained Cause = "Unexplained"
)

// Causes lists them all, from the one that removes a target most readily to the one that never does.
var Causes = []Cause{Ended, Withdrawn, Retired, Silent, Replaced, Unexplained}

// Fact is what is known of a target that is no longer wanted. Its text finishes a sentence for users.
type Fact string

// The facts. To add one, give it a cause below.
const (
	EndpointTerminating Fact = "its endpoint is terminating"
	PodTerminating      Fact = "its pod is terminating or has finished"
	PodDeleted          Fact = "its pod was deleted"
	PodMoved            Fact = "its pod has another address"
	NodeDeleted         Fact = "its node was deleted"
	AddressRemoved      Fact = "it was taken out of its EndpointSlice"
	EndpointsEmptied    Fact = "it was taken out of its Service's Endpoints"
	AddressTaken        Fact = "its address is now another node's"
	NodePortTaken       Fact = "its node port is now another Service's"
	NodePortMoved       Fact = "its node port now leads to another port of the Service"

	BindingWithdrawn Fact = "its binding was deleted, or names another pool"
	BindingRefused   Fact = "the policy refuses its binding, and an allowed binding's targets serve"
	ServiceDeleted   Fact = "its Service was deleted"
	SliceDeleted     Fact = "its EndpointSlice was deleted"
	NodePortGivenUp  Fact = "its Service no longer has the node port"

	ProbeFailed      Fact = "its pod's containers are not ready"
	GateShut         Fact = "a readiness gate of its pod is shut"
	EndpointNotReady Fact = "its EndpointSlice says that it is not ready"
	LabelChanged     Fact = "the labels of its pod or node no longer match"
	NodeNotReady     Fact = "its node is not ready"
	NodeExcluded     Fact = "its node is marked to leave load balancers"
	Drained          Fact = "a Drain takes it out"
	NotOurs          Fact = "it is foreign, and ownership is Exclusive"
	Unwelcome        Fact = "its binding is gone, and ownership is Exclusive"

	SelectorChanged Fact = "the selector has changed, and no longer matches its pod or node"
	TargetChanged   Fact = "the port, mode, traffic policy or node address has changed"
	OtherService    Fact = "the binding now names another Service"
	ServiceChanged  Fact = "the binding now names a Service that does not exist"
	BindingReplaced Fact = "another binding of the same Service takes the place of its own"

	NodeUnknown  Fact = "its node has stopped reporting"
	ReadyCleared Fact = "its pod is marked not ready, although its containers are ready"

	EndpointMissing  Fact = "no EndpointSlice lists it as ready, although its pod or address should be"
	AddressMissing   Fact = "its pod or node lists no address"
	BindingStalled   Fact = "the binding cannot tell which targets it wants"
	BindingReturning Fact = "its binding was deleted, and its source will make it again"
	Retained         Fact = "its binding is gone, and its deletionPolicy is Retain"
	LeftBehind       Fact = "its binding is gone, and either found it in the pool or was suspended"
	// NotReadYet is the zero Fact, so that not knowing keeps a target.
	NotReadYet Fact = ""
)

// Cause returns the cause for which a fact is evidence.
func (f Fact) Cause() Cause {
	switch f {
	case EndpointTerminating, PodTerminating, PodDeleted, PodMoved, NodeDeleted, AddressRemoved, EndpointsEmptied,
		AddressTaken, NodePortTaken, NodePortMoved:
		return Ended
	case BindingWithdrawn, BindingRefused, ServiceDeleted, SliceDeleted, NodePortGivenUp:
		return Withdrawn
	case ProbeFailed, GateShut, EndpointNotReady, LabelChanged, NodeNotReady, NodeExcluded, Drained, NotOurs, Unwelcome:
		return Retired
	case SelectorChanged, TargetChanged, OtherService, ServiceChanged, BindingReplaced:
		return Replaced
	case NodeUnknown, ReadyCleared:
		return Silent
	default:
		return Unexplained
	}
}
