package plan

import (
	"cmp"
	"fmt"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Action is what happens to a target.
type Action uint8

const (
	// None is for a target that is out of the pool, and stays out.
	None Action = iota
	// Stay is for a wanted target that needs nothing.
	Stay
	// Register puts a wanted target into the pool.
	Register
	// Adopt takes over a wanted target that is in the pool already.
	Adopt
	// Keep holds a target that no binding wants.
	Keep
	// Remove deregisters it, once the reads that it rests on are fresh.
	Remove
	// Ignore leaves a foreign target alone.
	Ignore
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
	ForSleep      Hold = "It still serves, so it stays until its successor is healthy or its preStop sleep is nearly over"
	ForGrace      Hold = "It stays for 10 s, in case another binding wants it"
	ForLettingGo  Hold = "It stays, and is foreign in 10 s unless the binding is back by then"
	ForMirror     Hold = "It stays for a second, in case Kubernetes lists it again"
	ForOthers     Hold = "It stays until a later read shows that the pool's other targets have stayed"
	ForPods       Hold = "It stays until Hawser has read the Service's pods"
	ForZoning     Hold = "It stays until Hawser knows whether other zones can take its requests"
	ForItsBinding Hold = "It stays until the binding is back"
	ForItsEnd     Hold = "It stays until its pod or node ends, its Service goes, or you run hawser release --left-behind"
	ForRetain     Hold = "It stays until its pod ends, because the deletionPolicy is Retain"
	ForPermission Hold = "It stays because the binding is suspended, or may not write to the pool"
)

// brief reports whether the hold ends by itself within seconds.
func (h Hold) brief() bool {
	return h == ForSleep || h == ForGrace || h == ForLettingGo || h == ForMirror || h == ForOthers || h == ForPods ||
		h == ForZoning
}

// Decision is what becomes of one target, and why. Status, events and the command line print it.
type Decision struct {
	cloud.Target
	Action Action
	// Reason is set with Register, Adopt and Remove, and with the Ignore of a target that was ours until now.
	Reason Reason
	// Pod is the one that answers there, if that is known.
	Pod string
	// Uses are the bindings that mean it, or last did. A foreign target has none.
	Uses []resolve.Use
	// Registered means that it is in the pool, by the ledger if the pool has not been read.
	Registered bool

	// Fact is why it is not wanted. It is set with Keep and Remove. Drain names the Drain, if that is the fact.
	Fact  resolve.Fact
	Drain string
	// Hold is set with Keep. So is Floor, if the floor is what holds.
	Hold  Hold
	Floor int
	// Overdue means that it has waited for successors for longer than OverdueAfter.
	Overdue bool
	// Switched means that all its successors are healthy, and Unchecked that the pool has no health check.
	Switched, Unchecked bool
	// NoFloor means that each of its bindings has minServing: 0 already.
	NoFloor bool
}

func (s *step) decision(t *target) Decision {
	d := Decision{Target: t.Target, Pod: t.Origin.Pod, Uses: t.Uses, Registered: s.isRegistered(t), Reason: t.news}
	switch v := t.verdict; {
	case t.news == AlreadyThere:
		d.Action = Adopt
	case t.news == Moved:
		d.Action = Remove
	case t.writer != nil && t.Phase != Registered:
		d.Action, d.Reason = Register, cmp.Or(t.news, New)
	case t.wanted:
		d.Action = Stay
	case s.returned(t):
		d.Action, d.Reason, d.Fact = Remove, Unwanted, t.fact()
	case v != nil && t.Phase != Removed && t.Phase != Unrecorded:
		d.Action, d.Reason, d.Fact, d.Drain = Remove, Unwanted, v.Fact, t.drain
		if v.Fact == resolve.NotOurs {
			d.Reason = NotOurs
		}
		if v.hold != "" {
			d.Action, d.Hold, d.Floor, d.Overdue = Keep, v.hold, v.floor, v.overdue
			d.Switched, d.Unchecked = v.switched, t.state == cloud.Unchecked
			d.NoFloor = len(t.Uses) > 0 && highest(s.floorsOf(t), MinServing.RoundedUp, 1) == 0
		}
	case t.present:
		d.Action = Ignore
	}
	return d
}

// Cause returns why the target is no longer wanted.
func (d Decision) Cause() resolve.Cause { return d.Fact.Cause() }

// UsedBy reports whether a binding means the target, or last did.
func (d Decision) UsedBy(binding Key) bool {
	_, listed := resolve.UseOf(d.Uses, binding)
	return listed
}

// WaitsForHealth reports whether a change of some target's health could release the target.
func (d Decision) WaitsForHealth() bool {
	return d.Hold == ForLoadBalancer || d.Hold == ForFloor || d.Hold == ForSuccessors || d.Hold == ForSleep
}

// Brief reports whether the hold ends by itself within seconds.
func (d Decision) Brief() bool { return d.Hold.brief() || d.Hold == ForItsBinding }

// Routine reports whether the hold is a brief one that needs nobody's attention, or one that the user asked for.
func (d Decision) Routine() bool {
	return d.Brief() || d.Hold == ForItsEnd || d.Hold == ForRetain || d.Hold == ForPermission
}

// FloorFollows is when a target leaves that the floor holds after a finished switch.
const FloorFollows = "within ten minutes, as the floor follows the new targets"

// floorLetsGo says when a target leaves that the floor holds.
func (d Decision) floorLetsGo() string {
	switch {
	case d.Unchecked:
		return "when another target serves"
	case d.Switched:
		return FloorFollows
	}
	return "when other targets are healthy, when the load balancer calls it unhealthy"
}

// String says why the target is no longer wanted and, if it stays, what would release it.
func (d Decision) String() string {
	if d.Reason == Moved {
		return string(Moved)
	}
	text := fmt.Sprintf("%s: %s", d.Cause(), cmp.Or(d.Fact, "Hawser has not read its pod yet"))
	if d.Fact == resolve.Drained {
		text = fmt.Sprintf("%s: Drain %s takes it out", d.Cause(), d.Drain)
	}
	switch {
	case d.Hold == "":
		return text
	case d.Hold == ForFloor && d.Fact == resolve.Drained:
		return fmt.Sprintf("%s. %s of %d. It leaves %s, or with force", text, d.Hold, d.Floor, d.floorLetsGo())
	case d.Hold == ForFloor && d.NoFloor:
		return fmt.Sprintf("%s. %s of %d. It leaves %s", text, d.Hold, d.Floor, d.floorLetsGo())
	case d.Hold == ForFloor:
		return fmt.Sprintf("%s. %s of %d. It leaves %s, or with minServing: 0", text, d.Hold, d.Floor, d.floorLetsGo())
	case d.Hold == ForWantOfAny && d.Fact != resolve.ServiceChanged && !d.NoFloor:
		return fmt.Sprintf("%s. %s. If you mean to stop the traffic, set minServing: 0", text, d.Hold)
	default:
		return fmt.Sprintf("%s. %s", text, d.Hold)
	}
}
