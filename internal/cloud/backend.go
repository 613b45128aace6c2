package cloud

import (
	"context"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
)

// Backend is one kind of load balancer. It is safe for concurrent use.
//
// Each call sets its own time limit. Calls for one pool may run at the same time, but never two that register or
// deregister the same target. The suite in package contract checks what this file promises.
type Backend interface {
	// Parse reads the backend's own field of a binding. It does no I/O.
	Parse(spec *v1beta1.TargetBindingSpec) (Ref, Placement, *problem.Error)
	// Traits says how to call the backend for a pool. It does no I/O, and ref may be the zero Ref.
	Traits(ref Ref) Traits
	// Describe answers in the order of refs, which share their Access and their Budget. A Ref that has only a Name
	// comes alone, and its answer has only the ID. One pool's fault, such as being gone, may fail all of them.
	Describe(ctx context.Context, refs []Ref, depth Depth) []Description
	// List returns every member of a pool. Its error is a *problem.Error.
	List(ctx context.Context, ref Ref) ([]Member, error)
	// Apply carries out changes that all have the same Action, and has an Outcome for each.
	// It sends no write once ctx is done or Fenced(ctx) fails.
	Apply(ctx context.Context, ref Ref, info Info, changes []Change) map[Target]Outcome
}

// Depth is how much Describe finds out.
type Depth int

const (
	// Brief is all that it takes to fill a pool.
	Brief Depth = iota
	// Zoning adds whether the pool is Zoned. Only a backend with MayBeZoned is asked.
	Zoning
	// Full costs more calls. To Brief, it adds what explains an unused or unhealthy member, and the pool's Ranges.
	Full
)

// Description is what a backend says of one pool.
type Description struct {
	ID   string
	Info Info
	Err  *problem.Error
}

// Action is a kind of change.
type Action string

const (
	// Register succeeds for a target that is in the pool already.
	Register Action = "register"
	// Deregister succeeds for a target that is not in the pool.
	Deregister Action = "deregister"
	// Weigh skips a target that is not in the pool. Only a backend with a MaxWeight is asked.
	Weigh Action = "weigh"
)

// Change is one thing to do to one target.
type Change struct {
	Action Action
	Target
	// Weight is for Weigh, and for Register if the Placement is Weighted.
	Weight int

	// The next fields are for Register. Name is the pod's or node's, for backends whose members have one.
	Name string
	// NodeZone is the zone's name in the cluster's own account. NodeZoneID is the same in all accounts.
	NodeZone, NodeZoneID string
	// AtNodePort means that its port is a Service's node port.
	AtNodePort bool
	Placement  Placement

	// The next fields are for Deregister. Zone and Handle are the member's, and are empty when unknown.
	Zone, Handle string
	// Exclusive allows a backend to send the whole remaining list in one write.
	Exclusive bool
	// Foreign means that the target is meant to go whoever added it, in a cloud that can tell.
	Foreign bool
}

// Outcome is how one Change ended. It succeeded if Err is nil. After an Err of the kind problem.Retry it may have
// taken effect, or may yet. After any other Err it has left nothing in the pool.
//
// A write that is refused as a whole gives each of its changes that Err. A target is known to be at fault only
// if it came alone or is among the Err's Offenders.
type Outcome struct {
	Err *problem.Error
	// Zone is the zone that a registered target was given, if any.
	Zone string
}

// AllEnded gives each of changes the same outcome. err may be nil.
func AllEnded(changes []Change, err error) map[Target]Outcome {
	outcome := Outcome{Err: problem.Classify(err)}
	outcomes := make(map[Target]Outcome, len(changes))
	for _, c := range changes {
		outcomes[c.Target] = outcome
	}
	return outcomes
}

// FirstError returns the error of the first of changes that failed, or nil.
func FirstError(changes []Change, outcomes map[Target]Outcome) error {
	for _, c := range changes {
		if err := outcomes[c.Target].Err; err != nil {
			return err
		}
	}
	return nil
}
