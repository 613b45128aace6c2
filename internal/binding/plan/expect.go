package plan

import (
	"slices"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// A registration waits until the ledger has its target. But a pod is listed for a while before it is ready, and the
// ledger can say so ahead of time: "this one may turn up in the pool, and is ours if it does".
//
// The next leader cannot tell whether the call was sent, so it removes such a target if that is there and not wanted.
// That would be wrong if someone else had added it. So it is done only in a pool that marks whose each target is.

// expect notes the targets that may be registered as soon as they are ready.
func (s *step) expect() {
	var expected []resolve.Known
	for _, b := range s.bindings {
		if !b.mayRegister() || !b.works() || b.isNew || s.pool.Members == nil {
			continue
		}
		for coming, origin := range b.Result.Expected {
			if t := s.find(
				coming,
			); t == nil ||
				!t.present && !t.Pending() && (t.Phase == Unrecorded || t.Phase == Removed) {
				expected = append(expected, resolve.Known{Target: coming, Origin: origin, Uses: []resolve.Use{b.use()}})
			}
		}
	}
	if len(expected) == 0 || len(s.targets)+len(expected) > resolve.MaxTargets {
		return
	}
	slices.SortStableFunc(expected, func(a, b resolve.Known) int { return cloud.CompareTargets(a.Target, b.Target) })
	s.out.Record.Expected = slices.CompactFunc(expected, func(a, b resolve.Known) bool { return a.Target == b.Target })
}

// expectation finds a target among the expected ones.
func (r Record) expectation(t cloud.Target) (_ resolve.Use, found bool) {
	at, found := slices.BinarySearchFunc(r.Expected, t, func(k resolve.Known, t cloud.Target) int {
		return cloud.CompareTargets(k.Target, t)
	})
	if !found {
		return resolve.Use{}, false
	}
	return r.Expected[at].Uses[0], true
}

func sameExpected(a, b []resolve.Known) bool {
	return slices.EqualFunc(a, b, func(a, b resolve.Known) bool {
		return a.Target == b.Target && a.Origin == b.Origin && slices.Equal(a.Uses, b.Uses)
	})
}

// ToStore yields the entries that a ledger has to hold.
// An expected target is stored as one that is out of the pool, and that a late registration may put in.
func (r Record) ToStore(yield func(*Entry) bool) {
	for _, k := range r.Expected {
		e := r.Entry(k.Target)
		if e.Phase == Unrecorded {
			e.Phase, e.Origin = Removed, k.Origin
		}
		e.LateUntil, e.Uses = Unknown, k.Uses
		if !yield(&e) {
			return
		}
	}
	for i := range r.Targets {
		if _, expected := r.expectation(r.Targets[i].Target); !expected && !yield(&r.Targets[i]) {
			return
		}
	}
}
