package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud"
)

// Drain is a user's request to take targets out of their pools while they live.
type Drain struct {
	Name string
	// Zones and Namespaces are empty for all.
	Zones, Namespaces []string
	// Keep is a count such as "3", or a percentage. Empty means none.
	Keep string
}

// Place is where a binding has a target.
type Place struct{ Namespace, Zone, ZoneID string }

// InZone reports whether the place is in a zone, given by its name or its ID.
func (p Place) InZone(zone string) bool {
	zone = strings.TrimSpace(zone)
	return zone != "" && (strings.EqualFold(zone, p.Zone) || strings.EqualFold(zone, p.ZoneID))
}

// Covers reports whether the Drain applies to a namespace's bindings.
func (d Drain) Covers(namespace string) bool {
	return len(d.Namespaces) == 0 || slices.Contains(d.Namespaces, namespace)
}

// matches is false for a target that a binding outside the Drain needs too.
func (d Drain) matches(target DrainTarget) bool {
	outside := func(p Place) bool {
		return !d.Covers(p.Namespace) || len(d.Zones) > 0 && !slices.ContainsFunc(d.Zones, p.InZone)
	}
	return !slices.ContainsFunc(target.Places, outside)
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
}

// DrainInput is all that says what the Drains take from one pool.
type DrainInput struct {
	Drains  []Drain
	Targets map[cloud.Target]DrainTarget
	// Present is nil until the pool has been read.
	Present map[cloud.Target]cloud.Member
	// Passing are in the pool, and cannot be counted on to carry its traffic: they are on their way out.
	Passing func(cloud.Target) bool
}

// Draining is what the Drains do to one pool.
type Draining struct {
	// Shares has one entry for each Drain, in the same order.
	Shares []DrainShare
	// Taken has the name of the Drain that takes each target. It is empty if NothingElseServes.
	Taken map[cloud.Target]string
	// NothingElseServes means that the Drains would leave the traffic nowhere to go, so they take nothing.
	NothingElseServes bool
	// Targets are those that were divided.
	Targets map[cloud.Target]DrainTarget
}

// DrainShare divides the targets that one Drain matches.
type DrainShare struct{ Kept, Leaving []cloud.Target }

// Divide works out which targets the Drains take. Those are then retired, so the floor still applies.
func Divide(in DrainInput) Draining {
	out := Draining{Taken: map[cloud.Target]string{}, Targets: in.Targets}
	// What a Drain keeps, or what is only held beside that, is not the other side: it cannot carry all of the traffic.
	thisSide := Set{}
	for _, d := range in.Drains {
		share := in.divide(d)
		out.Shares = append(out.Shares, share)
		for _, t := range share.Leaving {
			if !in.Targets[t].LeftBehind {
				out.Taken[t] = cmp.Or(out.Taken[t], d.Name)
			}
		}
		for t, target := range in.Targets {
			thisSide[t] = thisSide[t] || len(share.Leaving) > 0 && d.matches(target)
		}
	}
	if in.Present == nil || len(out.Taken) == 0 {
		return out
	}
	for t, member := range in.Present {
		if member.Serves() && !thisSide[t] && !in.Passing(t) {
			return out
		}
	}
	out.Taken, out.NothingElseServes = nil, true
	return out
}

func (in DrainInput) divide(d Drain) DrainShare {
	var wanted, held []cloud.Target
	ranks := map[cloud.Target]uint64{}
	for t, target := range in.Targets {
		switch {
		case !d.matches(target):
		case target.Wanted:
			wanted, ranks[t] = append(wanted, t), keepRank(t, target)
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
func keepRank(t cloud.Target, target DrainTarget) uint64 {
	sum := sha256.Sum256([]byte(t.String()))
	rank := binary.BigEndian.Uint64(sum[:]) >> 1
	if !target.Ours {
		rank |= 1 << 63
	}
	return rank
}
