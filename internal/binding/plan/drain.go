package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/cloud"
)

// Drain is a user's request to take targets out of their pools while they live.
type Drain struct {
	Name string
	// Since is when it was made. It is zero for one that is only previewed.
	Since time.Time
	// Each list is empty for all. Services and Pods are written as NAMESPACE/NAME.
	Zones, Namespaces, Services, Nodes, Pods []string
	// Keep is a count such as "3", or a percentage. Empty means none.
	Keep  string
	Force bool
}

// DrainOf reads the resource.
func DrainOf(d *drain.Drain) Drain {
	spec := d.Spec
	rule := Drain{
		Name: d.Name, Since: d.CreationTimestamp.Time, Force: spec.Force,
		Zones: spec.Zones, Namespaces: spec.Namespaces, Services: spec.Services, Nodes: spec.Nodes, Pods: spec.Pods,
	}
	if spec.Keep != nil {
		rule.Keep = spec.Keep.String()
	}
	return rule
}

// Place is where a binding has a target. Pod is empty for a node that forwards to any pod.
type Place struct{ Namespace, Service, Pod, Node, Zone, ZoneID string }

// InZone reports whether the place is in a zone, given by its name or its ID.
func (p Place) InZone(zone string) bool {
	zone = strings.TrimSpace(zone)
	return zone != "" && (strings.EqualFold(zone, p.Zone) || strings.EqualFold(zone, p.ZoneID))
}

func allows(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

// Covers reports whether the Drain may apply to some of a namespace's bindings.
func (d Drain) Covers(namespace string) bool {
	within := func(name string) bool { return strings.HasPrefix(name, namespace+"/") }
	reaches := func(names []string) bool { return len(names) == 0 || slices.ContainsFunc(names, within) }
	return allows(d.Namespaces, namespace) && reaches(d.Services) && reaches(d.Pods)
}

// CoversService reports whether the Drain may apply to the bindings of a Service.
func (d Drain) CoversService(namespace, name string) bool {
	return d.Covers(namespace) && allows(d.Services, namespace+"/"+name)
}

// matches is false for a target that a binding outside the Drain needs too.
func (d Drain) matches(target DrainTarget) bool {
	outside := func(p Place) bool {
		return !d.CoversService(p.Namespace, p.Service) || !allows(d.Pods, p.Namespace+"/"+p.Pod) ||
			!allows(d.Nodes, p.Node) || len(d.Zones) > 0 && !slices.ContainsFunc(d.Zones, p.InZone)
	}
	return (d.Force || !target.Retired) && !slices.ContainsFunc(target.Places, outside)
}

// DrainTarget is one of this cluster's targets, as a Drain sees it.
type DrainTarget struct {
	// Places has one entry for each binding that wants or holds it.
	Places []Place
	// Wanted is false for one that is only held, such as one on a node that has stopped reporting.
	Wanted bool
	// Ours means that the ledger has it.
	Ours bool
	// LeftBehind means that its binding is gone. Nothing would bring it back, so a Drain waits for it and leaves it be.
	LeftBehind bool
	// Retired means that only the floor keeps it, so that only force adds anything.
	Retired bool
}

// DrainInput is all that says what the Drains take from one pool.
type DrainInput struct {
	Drains  []Drain
	Targets map[cloud.Target]DrainTarget
	// Present is nil until the pool has been read.
	Present map[cloud.Target]cloud.Member
	// Passing are in the pool, and cannot be counted on to carry its traffic: they are on their way out.
	Passing func(cloud.Target) bool
	// Zoned means that the requests which enter a zone reach only that zone's targets.
	Zoned bool
}

// Draining is what the Drains do to one pool.
type Draining struct {
	// Shares has one entry for each Drain, in the same order.
	Shares []DrainShare
	// Taken has the name of the Drain that takes each target. Forced are those that are taken whatever is left.
	Taken  map[cloud.Target]string
	Forced Set
	// Targets are those that were divided.
	Targets map[cloud.Target]DrainTarget
}

// DrainShare divides the targets that one Drain matches.
type DrainShare struct {
	Kept, Leaving []cloud.Target
	// NothingElseServes means that it would leave the traffic nowhere to go, so it takes nothing.
	NothingElseServes bool
	// LastInZone are those of Leaving that it does not take, since their zone would be empty.
	LastInZone Set
}

// Divide works out which targets the Drains take. Those are then retired, so the floor still applies.
//
// The Drains have their turns from the oldest on, and each counts only on what the earlier ones leave. So one that is
// added never undoes another.
func Divide(in DrainInput) Draining {
	out := Draining{Taken: map[cloud.Target]string{}, Forced: Set{}, Targets: in.Targets}
	// What a Drain keeps stays its choice when another takes it, or one that is out would come back in its place.
	claimed := Set{}
	for _, d := range in.Drains {
		if MinServing(cmp.Or(d.Keep, "0")).Off() && len(in.Drains) > 1 {
			for _, t := range in.divide(d, nil).Leaving {
				claimed[t] = true
			}
		}
	}
	for _, d := range in.Drains {
		share := in.divide(d, claimed)
		out.Shares = append(out.Shares, share)
		for _, t := range share.Leaving {
			if d.Force && !in.Targets[t].LeftBehind {
				out.Taken[t], out.Forced[t] = cmp.Or(out.Taken[t], d.Name), true
			}
		}
	}
	// What a Drain keeps, or what is only held beside that, is not the other side: it cannot carry all of the traffic.
	spoken := Set{}
	turns := in.turns(out.Shares)
	for turn, i := range turns {
		d, share := in.Drains[i], &out.Shares[i]
		if len(share.Leaving) == 0 {
			continue
		}
		thisSide := func(t cloud.Target) bool {
			target, ours := in.Targets[t]
			return spoken[t] || ours && d.matches(target)
		}
		// If a later Drain has forced some of the other side out, what is missing there was asked for.
		excused := slices.ContainsFunc(turns[turn+1:], func(later int) bool {
			outside := func(t cloud.Target) bool { return !thisSide(t) }
			return in.Drains[later].Force && slices.ContainsFunc(out.Shares[later].Leaving, outside)
		})
		if !d.Force && !excused && !in.somethingElseServes(thisSide, out.Forced) {
			share.NothingElseServes = slices.ContainsFunc(share.Leaving, func(t cloud.Target) bool {
				return !in.Targets[t].LeftBehind
			})
			continue
		}
		if !d.Force && in.Zoned {
			share.LastInZone = in.lastInTheirZones(share.Leaving, out.Taken)
		}
		for _, t := range share.Leaving {
			if !in.Targets[t].LeftBehind && !share.LastInZone[t] {
				out.Taken[t] = cmp.Or(out.Taken[t], d.Name)
			}
		}
		for t := range in.Targets {
			spoken[t] = thisSide(t)
		}
	}
	return out
}

// turns orders the Drains by age. That is known to a second, so of two equals, the one that has acted is the older.
func (in DrainInput) turns(shares []DrainShare) []int {
	order, since, idle := make([]int, len(shares)), make([]Moment, len(shares)), make([]int, len(shares))
	isOut := func(t cloud.Target) bool { return !in.holds(t) }
	for i, d := range in.Drains {
		order[i], since[i] = i, cmp.Or(At(d.Since), math.MaxInt64)
		if !slices.ContainsFunc(shares[i].Leaving, isOut) {
			idle[i] = 1
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(since[a], since[b]), idle[a]-idle[b]) })
	return order
}

func (in DrainInput) holds(t cloud.Target) bool {
	member, listed := in.Present[t]
	return listed && member.State != cloud.Draining
}

// somethingElseServes is true until the pool has been read, so that nothing is let in meanwhile.
func (in DrainInput) somethingElseServes(thisSide func(cloud.Target) bool, forced Set) bool {
	for t, member := range in.Present {
		if member.Serves() && !thisSide(t) && !forced[t] && !in.Passing(t) {
			return true
		}
	}
	return in.Present == nil
}

// lastInTheirZones returns those of leaving whose zone has some of them in the pool, and nothing else that serves.
// A zone that is empty already stays so, since an empty one would not show a zonal shift.
func (in DrainInput) lastInTheirZones(leaving []cloud.Target, taken map[cloud.Target]string) Set {
	zoneOf := func(t cloud.Target) string {
		if places := in.Targets[t].Places; len(places) > 0 && places[0].Zone != "" {
			return places[0].Zone
		}
		return in.Present[t].Zone
	}
	leaves, emptied := Set{}, map[string]bool{}
	for _, t := range leaving {
		leaves[t] = taken[t] == ""
		if leaves[t] && in.holds(t) && !in.Present[t].Shifted {
			emptied[zoneOf(t)] = true
		}
	}
	for t, member := range in.Present {
		if member.Serves() && !leaves[t] && taken[t] == "" && !in.Passing(t) {
			delete(emptied, zoneOf(t))
		}
	}
	last := Set{}
	for _, t := range leaving {
		if leaves[t] && emptied[zoneOf(t)] {
			last[t] = true
		}
	}
	return last
}

func (in DrainInput) divide(d Drain, claimed Set) DrainShare {
	var wanted, held []cloud.Target
	ranks := map[cloud.Target]uint64{}
	for t, target := range in.Targets {
		switch {
		case !d.matches(target):
		case target.Wanted:
			wanted, ranks[t] = append(wanted, t), keepRank(t, target, claimed[t])
		default:
			held = append(held, t)
		}
	}
	slices.SortFunc(wanted, func(a, b cloud.Target) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cloud.CompareTargets(a, b))
	})
	keep := MinServing(cmp.Or(d.Keep, "0"))
	kept := keep.RoundedUp(len(wanted))
	share := DrainShare{Kept: wanted[:kept:kept], Leaving: wanted[kept:]}
	// A held target could not be brought back, so only a Drain that keeps nothing takes it.
	if keep.Off() {
		slices.SortFunc(held, cloud.CompareTargets)
		share.Leaving = append(share.Leaving, held...)
	}
	return share
}

// keepRank orders the targets that a Drain may keep. Those that are in the pool come first, so that a new
// pod pushes no serving one out. A hash does the rest: every leader picks the same, from all zones alike.
func keepRank(t cloud.Target, target DrainTarget, claimed bool) uint64 {
	sum := sha256.Sum256([]byte(t.String()))
	rank := binary.BigEndian.Uint64(sum[:]) >> 2
	if !target.Ours && claimed {
		rank |= 1 << 62
	} else if !target.Ours {
		rank |= 1 << 63
	}
	return rank
}
