package engine

import (
	"maps"
	"time"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// cloudView is what the pool holds, as far as we know: the last read, with our own writes laid over it.
type cloudView struct {
	traits *cloud.Traits
	// members is nil until the first read.
	members map[cloud.Target]cloud.Member
	// failed are the members that the cloud could not set up. They are not among members.
	failed plan.Set
	// readBegan and readEnded frame the last successful read. knownSince is the end of the first.
	readBegan, readEnded, knownSince time.Time

	written map[cloud.Target]write
	// weights are those of the last change of weights, which ended at weighedAt.
	weights   map[cloud.Target]int
	weighedAt time.Time
	// leftAt has, for targets that left the pool lately or still drain, when that was first known.
	leftAt map[cloud.Target]time.Time
}

type write struct {
	added bool
	// weight is that of an added target.
	weight int
	at     time.Time
}

// believedUntil allows for reads that lag behind writes.
func (v *cloudView) believedUntil(w write) time.Time {
	if w.added {
		return w.at.Add(v.traits.Timings.RegisterLag)
	}
	return w.at.Add(v.traits.Timings.DeregisterLag)
}

// holds reports whether the view shows t as registered.
func (v *cloudView) holds(t cloud.Target) bool {
	member, ok := v.members[t]
	return ok && member.State != cloud.Draining
}

// needsDeleting reports whether anything is left of t in the pool.
func (v *cloudView) needsDeleting(t cloud.Target) bool { return v.holds(t) || v.failed[t] }

func (v *cloudView) clear() { v.members, v.failed, v.written, v.leftAt = nil, nil, nil, nil }

// wrote lays a finished write over the view.
func (v *cloudView) wrote(t cloud.Target, w write) {
	if v.written == nil {
		v.written = map[cloud.Target]write{}
	}
	v.written[t] = w
	delete(v.failed, t)
	if !w.added {
		v.noteLeft(t, w.at)
	}
	if v.members != nil {
		v.overlay(t, w)
	}
}

// weighed lays a finished change of weights over the view.
func (v *cloudView) weighed(weights map[cloud.Target]int, at time.Time) {
	v.weights, v.weighedAt = weights, at
	for t, weight := range weights {
		if member, listed := v.members[t]; listed {
			member.Weight = weight
			v.members[t] = member
		}
	}
}

func (v *cloudView) noteLeft(t cloud.Target, at time.Time) {
	if v.leftAt == nil {
		v.leftAt = map[cloud.Target]time.Time{}
	}
	v.leftAt[t] = at
}

func (v *cloudView) overlay(t cloud.Target, w write) {
	switch {
	case w.added && v.holds(t):
		member := v.members[t]
		member.Incomplete = false
		v.members[t] = member
	case w.added == v.holds(t):
	case w.added:
		v.members[t] = cloud.Member{Target: t, State: cloud.Initial, Weight: w.weight}
	case v.traits.Drains:
		v.members[t] = cloud.Member{Target: t, Zone: v.members[t].Zone, State: cloud.Draining}
	default:
		delete(v.members, t)
	}
}

// listed takes in a read. If that contradicts a write which is still believed, it returns when to read again.
func (v *cloudView) listed(members []cloud.Member, began, now time.Time) (readAgain time.Time) {
	before := cloudView{members: v.members}
	if v.members == nil {
		v.knownSince = now
	}
	v.readBegan, v.readEnded = began, now
	v.members = make(map[cloud.Target]cloud.Member, len(members))
	v.failed = plan.Set{}
	for _, member := range members {
		if member.Failed {
			v.failed[member.Target] = true
		} else {
			v.members[member.Target] = member
		}
	}
	for t, w := range v.written {
		if began.After(v.believedUntil(w)) {
			delete(v.written, t)
		} else if w.added != v.holds(t) || w.added && v.members[t].Incomplete {
			v.overlay(t, w)
			readAgain = earlierOf(readAgain, v.believedUntil(w).Add(time.Second))
		}
	}

	if began.Before(v.weighedAt) {
		v.weighed(v.weights, v.weighedAt)
	}

	maps.DeleteFunc(v.leftAt, func(t cloud.Target, at time.Time) bool {
		return now.Sub(at) > v.traits.Timings.HealthLag && v.members[t].State != cloud.Draining
	})
	for t := range before.members {
		if before.holds(t) && !v.holds(t) {
			v.noteLeft(t, now)
		}
	}
	for t, member := range v.members {
		if member.State == cloud.Draining && v.leftAt[t].IsZero() {
			v.noteLeft(t, now)
		}
	}
	return readAgain
}

// allDetached reports whether every member says that the pool has no load balancer.
func (v *cloudView) allDetached() bool {
	for _, member := range v.members {
		if member.State != cloud.Draining && !member.Detached {
			return false
		}
	}
	return true
}
