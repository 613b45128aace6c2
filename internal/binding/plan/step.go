// Package plan makes every decision to add a target to a pool, to keep it, to weigh it, or to remove it.
// It does no I/O and has no clock: what is known goes in, and what to remember and to do comes out.
//
// Start reading at Step. docs/how-it-works/why-a-target-leaves.md has its rules in words.
package plan

import (
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Result is what one step comes to.
type Result struct {
	// Record is what to remember, and to store before any call that depends on it.
	Record Record
	// Calls are all that the pool needs, also those that are in flight already.
	Calls []Call
	// Decisions has one for each target that is in the pool or is wanted, in order.
	Decisions []Decision
	// WakeAt, if set, is when time alone changes the result.
	WakeAt time.Time

	// Standings has one entry for each of the Snapshot's bindings.
	Standings []Standing
	Counts    v1beta1.TargetCounts
	Draining  Draining
	// Weights has only the targets of bindings that have a weight.
	Weights map[cloud.Target]int
	// Overflowing means that the bindings together want more targets than a ledger holds.
	Overflowing bool

	// Candidates could be adopted, given an uncached proof.
	Candidates []resolve.Candidate
	// ReadNow means that a change waits for a read of the pool, and ReadAt asks for one by then.
	ReadNow bool
	ReadAt  time.Time
	// AskZoning means that a Drain waits to hear whether the pool is zoned.
	AskZoning bool
	// Moving means that targets wait to be moved to another zone.
	Moving bool
	// AskAgain means that the new Record has questions which the Snapshot did not answer.
	AskAgain bool
}

// Standing is one binding's share of a Result.
type Standing struct {
	// Wanted is what Kubernetes says, less the targets that are left to their owners, and the Drained ones.
	Wanted, Drained map[cloud.Target]resolve.Want
	// Problems name the targets that are left to their owners.
	Problems []v1beta1.Problem
	// Adopted counts the targets that it adopted in this step.
	Adopted int
	// Undecided means that some wanted target waits for a read that says whether it is in the pool, or whose it is.
	Undecided bool
	// Owned counts its targets, and LeftBehind those of them that stay although it is gone.
	Owned, LeftBehind int
	// Spare is how many of its serving pods may end with no successor in the pool. It is set while a pod is at its gate.
	Spare int
}

// Decision returns the one about a target. Its Action is None if there is none.
func (r *Result) Decision(t cloud.Target) Decision {
	at, found := slices.BinarySearchFunc(r.Decisions, t, func(d Decision, t cloud.Target) int {
		return cloud.CompareTargets(d.Target, t)
	})
	if !found {
		return Decision{Target: t}
	}
	return r.Decisions[at]
}

// Step works out all that follows for a pool. It is pure, and runs whenever anything about the pool may have changed.
func Step(record Record, cluster Snapshot, pool PoolRead, now time.Time) Result {
	room := scratch.Swap(nil)
	if room == nil {
		room = new([]target)
	}
	s := newStep(record, cluster, pool, now, *room)
	defer func() {
		clear(s.targets)
		*room = s.targets[:0]
		scratch.Store(room)
	}()

	// Whose is each target, and who wants it?
	s.followPool()
	s.inherit()
	s.reclaim()
	s.findWanted()
	s.applyDrains()
	s.displaceRefused()
	s.planNew()

	// Why is the rest not wanted, and what may leave?
	s.judgeUnwanted()
	s.judgeForeign()
	s.countServing()
	s.applyFloor()
	s.spareSleepers()
	s.countSpares()

	// What does it take?
	s.move()
	s.weigh()
	s.makeCalls()
	s.finish()
	return s.out
}

// scratch has room for a step's targets, which are the most of what it would allocate. No Result points into them.
// A sync.Pool would lose it, since one step of a large pool is enough to start a collection.
var scratch atomic.Pointer[[]target]

// step is the working state of one Step.
type step struct {
	Snapshot
	pool PoolRead
	now  time.Time
	old  Record

	bindings []*binding
	// targets has each that is recorded, in the pool or wanted, in order.
	targets []target
	// evicting means that Exclusive retires what no binding has. It is false until the wanted targets are known.
	evicting bool
	// displacing means that the targets of refused bindings leave, since an allowed one's serve.
	displacing bool
	out        Result
}

// target is one target during a step. Its Entry is a copy, whose slices are replaced and never changed.
type target struct {
	Entry
	state cloud.State
	// present means that it is registered. serves means that it gets requests, and is not known to be on its way out.
	present, serves bool

	// wanted means that some binding wants it. writer is one of those that may register it, or nil.
	wanted bool
	writer *binding
	// lagging means that it is wanted only by EndpointSlices that are behind their pods.
	lagging bool
	// drain names the Drain that takes it. awaitsZoning means that it may be needed in its zone.
	drain                string
	forced, awaitsZoning bool
	// news is what this step found out about a wanted target.
	news Reason
	// verdict is nil for a target that is wanted, or is none of our business.
	verdict *verdict
}

func newStep(record Record, cluster Snapshot, pool PoolRead, now time.Time, room []target) *step {
	s := &step{Snapshot: cluster, pool: pool, now: now, old: record}
	s.out.Record = Record{Contested: record.Contested, Holding: record.Holding}
	s.out.Standings = make([]Standing, len(cluster.Bindings))
	for i := range cluster.Bindings {
		s.bindings = append(s.bindings, s.newBinding(&cluster.Bindings[i], &s.out.Standings[i]))
	}

	others := unrecorded(record, pool.Members)
	for _, b := range s.bindings {
		others = append(others, unrecorded(record, b.Wanted)...)
	}
	slices.SortFunc(others, cloud.CompareTargets)
	others = slices.Compact(others)

	// Both lists are in order, so they are merged.
	count := len(record.Targets) + len(others)
	s.targets = slices.Grow(room, count)[:count]
	entries := record.Targets
	for i := range s.targets {
		t := &s.targets[i]
		if len(others) == 0 || len(entries) > 0 && cloud.CompareTargets(entries[0].Target, others[0]) < 0 {
			t.Entry, entries = entries[0], entries[1:]
		} else {
			t.Target, others = others[0], others[1:]
		}
		member, listed := pool.Members[t.Target]
		t.state, t.present = member.State, listed && member.State != cloud.Draining
		t.serves = member.Serves() && !pool.Leaving[t.Target]
	}
	return s
}

// unrecorded returns the keys of m that have no entry. There are usually none, which counting shows most cheaply.
func unrecorded[V any](record Record, m map[cloud.Target]V) (targets []cloud.Target) {
	recorded := 0
	for i := range record.Targets {
		if _, has := m[record.Targets[i].Target]; has {
			recorded++
		}
	}
	if recorded == len(m) {
		return nil
	}
	for t := range m {
		if _, found := record.position(t); !found {
			targets = append(targets, t)
		}
	}
	return targets
}

// each yields the targets in order.
func (s *step) each(yield func(*target) bool) {
	for i := range s.targets {
		if !yield(&s.targets[i]) {
			return
		}
	}
}

func (s *step) any(is func(*target) bool) bool {
	for t := range s.each {
		if is(t) {
			return true
		}
	}
	return false
}

// find returns the target, or nil if the step does not have it.
func (s *step) find(wanted cloud.Target) *target {
	notBefore := func(i int) bool { return cloud.CompareTargets(s.targets[i].Target, wanted) >= 0 }
	at := sort.Search(len(s.targets), notBefore)
	if at == len(s.targets) || s.targets[at].Target != wanted {
		return nil
	}
	return &s.targets[at]
}

// reached reports whether now is at or past at. If not, the step is run again by then.
func (s *step) reached(at time.Time) bool {
	if !at.After(s.now) {
		return true
	}
	s.out.WakeAt = earliest(s.out.WakeAt, at)
	return false
}

// readSince reports whether a read of the pool has begun at or after a time.
func (s *step) readSince(at time.Time) bool { return s.pool.Members != nil && !s.pool.Began.Before(at) }

// earliest returns the earlier of two times. A zero a stands for none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// finish makes the new Record, and the decisions.
func (s *step) finish() {
	s.out.Decisions = make([]Decision, 0, len(s.targets))
	for t := range s.each {
		s.forgetIfSpent(t)
		if d := s.decision(t); d.Action != None {
			s.out.Decisions = append(s.out.Decisions, d)
		}
		s.count(t)
	}
	// A binding that lingers matters only to what else is in the pool, or waits for it.
	stays := func(b *binding) bool { return b.Role != Leaving && (!b.Refused || b.hasClaim()) }
	inUse := s.Awaited || s.out.Counts.Foreign > 0 ||
		slices.ContainsFunc(s.bindings, func(b *binding) bool { return b.used || stays(b) })
	for _, b := range s.bindings {
		if stays(b) || b.used || b.lingers && inUse || len(b.bound.Rules) > 0 {
			s.out.Record.Bindings = append(s.out.Record.Bindings, s.record(b))
		}
	}
	if len(s.out.Record.Bindings) == 0 {
		s.out.Record = Record{}
		return
	}
	s.out.Record.Targets = s.entries()
	s.expect()
}

// entries returns the old Record's own slice if nothing has changed, as in most steps.
func (s *step) entries() []Entry {
	count, same := 0, true
	for t := range s.each {
		if t.Phase != Unrecorded {
			same = same && count < len(s.old.Targets) && t.equal(&s.old.Targets[count])
			count++
		}
	}
	if same && count == len(s.old.Targets) {
		return s.old.Targets
	}
	entries := make([]Entry, 0, count)
	for t := range s.each {
		if t.Phase != Unrecorded {
			entries = append(entries, t.Entry)
		}
	}
	return entries
}

func (s *step) count(t *target) {
	counts := &s.out.Counts
	switch {
	case t.writer != nil:
		counts.Wanted++
		if s.isRegistered(t) {
			counts.Registered++
		}
		if t.state == cloud.Healthy {
			counts.Healthy++
		}
	case t.present && !t.Phase.Ours():
		counts.Foreign++
	}
	if t.state == cloud.Draining {
		counts.Draining++
	}
	for _, use := range t.Uses {
		b := s.binding(use.Binding)
		b.used = true
		if t.Phase.Ours() {
			b.Owned++
		}
		if t.Phase.Ours() && (t.leftBehind() || t.fact() == resolve.Retained) {
			b.LeftBehind++
		}
	}
}

// isRegistered goes by the record if the pool has not been read.
func (s *step) isRegistered(t *target) bool {
	return t.present || s.pool.Members == nil && t.Phase == Registered
}
