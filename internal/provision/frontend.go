package provision

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// FrontEnd is a Kubernetes API through which users ask for load balancers. It only reads: the reconciler makes every
// write, so finalizers, events and the dry run work alike for all front ends.
type FrontEnd interface {
	// Kind is the kind of the owners. It also names the controller and the finalizers.
	Kind() source.Kind
	// Watch queues a load balancer's key, which is its namespace and ID, when one of the front end's objects changes.
	Watch(*builder.Builder)
	// Read finds the objects that have to do with a load balancer.
	Read(ctx context.Context, reader client.Reader, key types.NamespacedName) (Snapshot, error)
	// Definitions reads the CRDs of its objects. The reader is uncached.
	Definitions(ctx context.Context, reader client.Reader) (Definitions, error)
	// Admit returns why nothing may be built for an owner yet, or nil. The record is nil for a new load balancer.
	Admit(owner Owner, record *state.Record, cluster render.Cluster) *problem.Error
	// Identity names a new load balancer after its oldest owner.
	Identity(oldest Owner, clusterUID string) model.Identity

	// Address returns the address in an owner's status, or "".
	Address(owner client.Object) string
	// Publish puts a serving load balancer into an owner's status, and Unpublish takes it out.
	// Both report whether they changed the object.
	Publish(owner client.Object, record *state.Record, problems []model.Problem) bool
	Unpublish(owner client.Object, record *state.Record) bool
}

// Snapshot is what a front end's objects said about one load balancer at the start of a pass.
type Snapshot struct {
	// Owners want the load balancer. They are sorted oldest first, with guests last.
	Owners []Owner
	// Leavers have its finalizer and no longer want it.
	Leavers []Owner
	// Others are the rest of the namespace's objects. One of them is a leaver too if it has lost the finalizer, as
	// `kubectl replace` makes it.
	Others []Owner
	// Blueprint describes what the admitted owners ask for. It returns problems with or without an error.
	Blueprint func([]Owner, *state.Record, render.Cluster) (*state.Blueprint, []model.Problem, error)
	// AsBuilt, if set, describes what they ask of the class and the template that were last applied, with whatever is
	// unreadable or over a quota left as it is. Only what this takes away is served. It returns nil if it cannot tell.
	AsBuilt func(*state.Record, render.Cluster) *model.LoadBalancer
	// LeaversAsk means that AsBuilt speaks for those that have moved elsewhere, if no owner is left.
	LeaversAsk bool
	// Status, if set, returns the edits that bring conditions up to date, on owners and on other objects. It is called
	// after Blueprint, or else when a load balancer with no owner is gone, or its state is lost.
	Status func(Progress) []StatusEdit
	// RoutesHaveStatus means that Status says which backends are unhealthy, so that the owners need no event.
	RoutesHaveStatus bool
}

// Progress is how far a load balancer has come.
type Progress struct {
	// Record is nil once it is gone or lost.
	Record *state.Record
	// Trouble is why its owners do not have all that they ask for.
	Trouble state.Trouble
	// Answers means that all that is asked for now is served, as far as the Services' pods allow.
	Answers bool
	// Answered names the owners of which that is true.
	Answered []string
	// These are by the key of a pool. Waits says why one gets no requests yet, and Unhealthy why one cannot answer those
	// that it gets. Refused says why the cloud will not have one, and has the keys of routes' matches too.
	Waits, Unhealthy, Refused map[string]string
	// Reweighing has the splits whose bindings have yet to put their weights into force.
	Reweighing map[string]bool
}

// StatusEdit is a change to the status of one object. Change reports whether it made one.
type StatusEdit struct {
	Object client.Object
	Change func(client.Object) bool
}

// Owner is an object that asks, or once asked, for a load balancer.
type Owner struct {
	Object client.Object
	// Guest marks a short-lived object that only adds routes, such as an ACME solver. It gets no finalizer, and no
	// load balancer is built for guests alone.
	Guest bool
	// Resigned marks a leaver whose edit can only mean that it wants no load balancer, so that it counts as deleted.
	Resigned bool
	// KeepsAddress marks a leaver that wants the address to outlive the load balancer.
	KeepsAddress bool
	// Undecided says why a leaver may still want the load balancer. Nothing is changed while one does.
	Undecided error
}

func (o Owner) deleted() bool { return o.Object.GetDeletionTimestamp() != nil }

func finalizerPrefix(kind source.Kind) string { return strings.ToLower(kind.String()) + ".hawser.dev/" }

// gone reports whether the owner has surely given its load balancer up.
func (o Owner) gone() bool { return o.deleted() || o.Resigned }

// Joined returns the IDs of the load balancers whose finalizers an object has.
func Joined(kind source.Kind, obj client.Object) []string {
	var ids []string
	for _, finalizer := range obj.GetFinalizers() {
		if id, ours := strings.CutPrefix(finalizer, finalizerPrefix(kind)); ours {
			ids = append(ids, id)
		}
	}
	return ids
}
