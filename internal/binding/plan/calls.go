package plan

import (
	"cmp"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Reason says why a target changes.
type Reason string

// The reasons.
const (
	New          Reason = "newly wanted"
	Missing      Reason = "removed by someone else"
	AlreadyThere Reason = "wanted, and in the pool already"
	Unwanted     Reason = "no longer wanted"
	Moved        Reason = "to be registered again in another zone"
	NotOurs      Reason = "foreign, and ownership is Exclusive"
	Released     Reason = "left in the pool by a binding that is gone"
	Reweighed    Reason = "its share of the requests has changed"
)

// Call is one change to one target.
type Call struct {
	cloud.Change
	// Through is the binding whose access it takes.
	Through Key
	Reason  Reason
	// Origin is what the target stands for. Cause is why one that is removed is not wanted.
	Origin resolve.Origin
	Cause  resolve.Cause

	// Class says how urgent it is. It is the table "When a call is due" of the manual. Due is set for pace.Sleeping.
	Class pace.Class
	Due   time.Time

	// Confirm means that the same step has to make it from uncached reads too, which began no earlier than Since.
	Confirm bool
	Since   time.Time
	// Waits means that it keeps its place in line, but may not be sent: a read or another call has to come first.
	Waits bool
}

// StoredIn reports whether a stored record has what the next leader would need to know of the call.
func (c *Call) StoredIn(stored Record) bool {
	switch {
	case c.Action == cloud.Register:
		e := stored.Entry(c.Target)
		use, expected := stored.expectation(c.Target)
		return e.Phase.Ours() && e.Pending() || expected && use.Binding == c.Through
	case c.Reason == NotOurs:
		return stored.Entry(c.Target).Phase == Evicting
	}
	return true
}

// Confirms reports whether a result has a call too.
func (r *Result) Confirms(c *Call) bool {
	at, found := slices.BinarySearchFunc(r.Calls, c.Target, func(own Call, t cloud.Target) int {
		return cloud.CompareTargets(own.Target, t)
	})
	if c.Action == cloud.Weigh {
		return r.Weights[c.Target] > 0
	}
	// One that still waits for a read of the pool does not bear out one that could go now.
	return found && r.Calls[at].Action == c.Action && (c.Waits || !r.Calls[at].Waits)
}

// makeCalls gives each target one call at most.
func (s *step) makeCalls() {
	occupied, atGate, short := s.occupiedAddresses(), s.atGate(), s.isShort()
	for t := range s.each {
		if t.Phase == Evicting && !s.pool.Leaving[t.Target] && s.pool.Members != nil {
			t.Phase = Foreign
		}
		weight, weighed := s.out.Weights[t.Target]
		var c Call
		switch {
		case t.leaves():
			c = s.removal(t)
		case t.news == Moved:
			c = s.deregistration(t, t.writer, Moved)
			c.Confirm, c.Waits = true, s.now.Sub(s.pool.Ended) > readLife
		case s.returned(t) && s.watcher(t) != nil:
			c = s.deregistration(t, s.watcher(t), Unwanted)
			c.Class, c.Confirm = pace.Deregister, true
		case t.writer != nil && t.Phase != Registered:
			c = s.registration(t)
			c.Waits = occupied[t.Address()]
			if short {
				c.Class = pace.Rescue
			} else if atGate[t.Target] {
				c.Class = pace.Rollout
			}
		case weighed && t.present && weight != s.pool.Members[t.Target].Weight && s.weigher(t) != nil:
			c = Call{Change: cloud.Change{Action: cloud.Weigh, Target: t.Target, Weight: weight}, Reason: Reweighed}
			// A cache can show a binding's new weight before its Service's new selector.
			c.Through, c.Confirm = s.weigher(t).key, s.pool.Members[t.Target].Weight == 0
		default:
			continue
		}
		s.out.Calls = append(s.out.Calls, c)
	}
}

func (s *step) registration(t *target) Call {
	b := t.writer
	want := b.Wanted[t.Target]
	name := cmp.Or(want.Pod, want.Node)
	if want.NodePort {
		name = want.Node
	}
	return Call{
		Change: cloud.Change{
			Action: cloud.Register, Target: t.Target, Weight: s.out.Weights[t.Target], Name: name,
			NodeZone: want.NodeZone, NodeZoneID: want.ZoneID, AtNodePort: want.NodePort, Placement: b.Placement,
		},
		Through: b.key, Reason: cmp.Or(t.news, New), Origin: t.Origin, Class: pace.Routine,
	}
}

func (s *step) deregistration(t *target, through *binding, reason Reason) Call {
	member := s.pool.Members[t.Target]
	return Call{
		Change: cloud.Change{
			Action: cloud.Deregister, Target: t.Target, Zone: cmp.Or(member.Zone, t.Zone), Handle: member.Handle,
			Exclusive: s.exclusive(), Foreign: !t.Phase.Ours() && t.Phase != Removed,
		},
		Through: through.key,
		Reason:  reason,
		Origin:  t.Origin,
		Cause:   t.Cause,
		Since:   t.Since.Time(),
		Class:   pace.Routine,
	}
}

func (s *step) removal(t *target) Call {
	v := t.verdict
	c := s.deregistration(t, v.through, Unwanted)
	c.Confirm, c.Waits = !s.certain(t), v.awaitsRead
	s.out.ReadNow = s.out.ReadNow || v.awaitsRead
	switch {
	case v.Fact == resolve.NotOurs:
		c.Reason, t.Phase = NotOurs, Evicting
	case t.Cause == resolve.Ended && v.Sleep > 0:
		c.Class, c.Due = pace.Sleeping, t.due()
	case t.Cause == resolve.Ended:
		c.Class = pace.Deregister
	}
	return c
}

// certain reports whether a removal needs no uncached read. A cache can lack an object or hold an old version of it,
// but a terminating endpoint never comes back, and must not wait.
//
// That says nothing of a node, which can have other pods, or of an address that goes from pod to pod. And a new
// leader's cache may be older than its ledger.
func (s *step) certain(t *target) bool {
	takingOver := t.Since.Time().Before(s.pool.InheritedAt.Add(time.Second))
	return t.fact() == resolve.EndpointTerminating && t.Origin.Node == "" && !t.Reused && !takingOver
}

// occupiedAddresses returns where, in a QUIC group, an earlier pod's target has yet to leave.
//
// A server ID is part of a target's identity, yet the cloud has one target at an address and port. It would
// refuse the new one, and the old one's deregistration could remove the new.
func (s *step) occupiedAddresses() Set {
	if !s.pool.Info.QUIC {
		return nil
	}
	occupied := Set{}
	for t := range s.each {
		if t.Phase.Ours() && !t.wanted {
			occupied[t.Address()] = true
		}
	}
	return occupied
}

// atGate returns the targets whose pods wait at their gates.
func (s *step) atGate() Set {
	waiting := Set{}
	for _, b := range s.bindings {
		for _, gate := range b.Result.Gates {
			waiting[gate.Target] = true
		}
	}
	return waiting
}

// isShort reports whether the pool is short of targets: it lacks most of those that are wanted, or has to keep some
// that are not.
func (s *step) isShort() bool {
	wanted, registered := 0, 0
	for t := range s.each {
		if t.verdict != nil && (t.verdict.hold == ForFloor || t.verdict.hold == ForSleep) {
			return true
		}
		if t.writer != nil {
			wanted++
		}
		if t.writer != nil && s.isRegistered(t) {
			registered++
		}
	}
	return 2*registered < wanted
}
