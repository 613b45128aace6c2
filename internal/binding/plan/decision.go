package plan

import (
	"cmp"
	"fmt"
	"time"
)

// Action is what happens to a claim on a target that the claim's binding no longer wants.
type Action int

const (
	// Keep leaves the target in the pool. It is the zero Action: a target stays until there is a reason.
	Keep Action = iota
	// ReadPool keeps it until a fresh read of the pool has shown what serves.
	ReadPool
	// ReadCluster keeps it until an uncached read of Kubernetes has borne the fact out.
	ReadCluster
	// Remove ends the claim. The target is deregistered once no claim keeps it.
	Remove
	// Release ends the claim and leaves the target in the pool, as a foreign one.
	Release
)

// Hold is what keeps a target. Its text finishes a sentence for users.
type Hold string

// The holds.
const (
	ForEvidence     Hold = "It stays until it is wanted again, or its pod or node ends or turns unready"
	ForLoadBalancer Hold = "It stays until the load balancer calls it unhealthy"
	ForNode         Hold = "The pool has no health check, so it stays for a minute"
	ForFloor        Hold = "It still serves, and the pool would fall under its floor"
	ForSuccessors   Hold = "It stays until the new targets are healthy"
	ForWantOfAny    Hold = "Nothing takes its place, so it stays: check the Service's name, selector and " +
		"targetPort, and the binding's nodeSelector"
	ForSleep          Hold = "It still serves, so it stays until its successor is healthy or its preStop sleep is nearly over"
	ForGrace          Hold = "It stays for 10 s, in case another binding wants it"
	ForOthers         Hold = "It stays until a later read shows that the pool's other targets have stayed"
	ForAnotherBinding Hold = "It stays because another binding keeps it"
	ForRetain         Hold = "It stays until its pod ends, because the deletionPolicy is Retain"
	ForPermission     Hold = "It stays because the binding is suspended, or may not write to the pool"
)

// Decision is what becomes of one claim, and why. Status, events and the command line print it.
type Decision struct {
	Action Action
	Fact   Fact
	// Drain names the Drain, if that is the fact.
	Drain string
	// Hold is set with Keep. So is Floor, if the floor is what holds.
	Hold  Hold
	Floor int
	// Overdue means that it has waited for successors for longer than SwitchLimit.
	Overdue bool
	// LookAgain, if set, is when time alone changes the decision.
	LookAgain time.Time
	// Due is set with Remove for a pod in its preStop sleep. Until then, its call may wait for others.
	Due time.Time
	// CountsInPeak is set with Remove if the target lives on, so that its leaving must not lower the floor.
	CountsInPeak bool
}

// Cause returns why the target is no longer wanted.
func (d Decision) Cause() Cause { return d.Fact.Cause() }

// HeedsFloor reports whether the floor has a say, now or later, in when the target leaves.
func (d Decision) HeedsFloor() bool {
	cause := d.Cause()
	return d.Action != Release && (cause == Retired || cause == Replaced || cause == Silent)
}

// WaitsForHealth reports whether a change of some target's health could release the target.
func (d Decision) WaitsForHealth() bool {
	return d.Hold == ForLoadBalancer || d.Hold == ForFloor || d.Hold == ForSuccessors || d.Hold == ForSleep
}

// Brief reports whether the hold ends by itself within seconds.
func (d Decision) Brief() bool {
	return d.Hold == ForSleep || d.Hold == ForGrace || d.Hold == ForOthers
}

// Routine reports whether the hold is a brief one that needs nobody's attention, or one that the user asked for.
func (d Decision) Routine() bool {
	return d.Brief() || d.Hold == ForAnotherBinding || d.Hold == ForRetain || d.Hold == ForPermission
}

// String says why the target is no longer wanted and, if it stays, what would release it.
func (d Decision) String() string {
	text := fmt.Sprintf("%s: %s", d.Cause(), cmp.Or(d.Fact, "Hawser has not read its pod yet"))
	if d.Fact == Drained {
		text = fmt.Sprintf("%s: Drain %s takes it out", d.Cause(), d.Drain)
	}
	switch d.Hold {
	case "":
		return text
	case ForFloor:
		return fmt.Sprintf("%s. %s of %d. It leaves when other targets are healthy, when the load balancer "+
			"calls it unhealthy, or with minServing: 0", text, d.Hold, d.Floor)
	case ForWantOfAny:
		return fmt.Sprintf("%s. %s. If you mean to stop the traffic, set minServing: 0", text, d.Hold)
	default:
		return fmt.Sprintf("%s. %s", text, d.Hold)
	}
}
