package plan

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Key names a binding.
type Key = types.NamespacedName

// CompareKeys orders bindings by namespace, then name.
func CompareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Record is all that Hawser remembers of a pool. The pool's ledger stores it.
// Nothing changes a Record's slices, so an old Record can be kept, and read on another goroutine.
type Record struct {
	// Bindings are in the order of their keys, and Targets in that of cloud.CompareTargets.
	Bindings []Bound
	Targets  []Entry
	// Expected are not ready yet, and may be registered once they are. They are in order, and none is ours.
	Expected []resolve.Known
	// Contested names a foreign target that came back after Exclusive had removed it.
	Contested cloud.Target
	// Holding means that a target which serves is held, so that time does not lower the floor.
	Holding bool
}

// Bound is what cleaning up needs to know of a binding that may be gone by then.
type Bound struct {
	v1beta1.LedgerBinding
	// Rules are its security group rules.
	Rules []cloud.RuleUse
}

// Key names the binding.
func (b *Bound) Key() Key { return Key{Namespace: b.Namespace, Name: b.Name} }

// Phase says whose a target is, and how far it has got.
type Phase uint8

const (
	// Unrecorded targets have no Entry.
	Unrecorded Phase = iota
	// Planned targets are about to be registered, and no call has put them into the pool.
	Planned
	// Unsure targets may be in the pool or not. A wanted one is registered again.
	Unsure
	// Registered targets were registered or adopted.
	Registered
	// Removed targets were ours. They still count towards the floor's base, or a late registration may put them back.
	Removed
	// Foreign targets are someone else's.
	Foreign
	// Evicting targets are foreign, and Exclusive is about to remove them.
	Evicting
	// Evicted targets were removed by Exclusive. One that comes back makes the pool Contested.
	Evicted
)

// Ours reports whether the target is this cluster's to remove.
func (p Phase) Ours() bool { return p == Planned || p == Unsure || p == Registered }

// foreign reports whether the target is someone else's, and was in the pool at the last read.
func (p Phase) foreign() bool { return p == Foreign || p == Evicting }

// Entry is what Hawser remembers of one target.
type Entry struct {
	cloud.Target
	Notes
	// Uses are the bindings that last meant it, in the order of their keys. A foreign target has none.
	Uses []resolve.Use
	// Served has the times at which it counted towards the floor's base, oldest first.
	Served []Stint
}

// Notes is the part of an Entry that == can compare.
type Notes struct {
	Phase Phase
	// Adopted means that it was in the pool before a binding wanted it.
	Adopted bool
	// Reused means that more than one pod has answered there.
	Reused bool
	// Misplaced means that its zone may be from before the binding's was changed.
	Misplaced bool
	// Uncounted means that the next read of the pool decides whether it served while it was still wanted.
	Uncounted bool

	Origin resolve.Origin
	Zone   string
	// Cause is why it is not wanted, and Since is when that began to apply. Both are zero while it is wanted.
	Cause resolve.Cause
	Since Moment
	// LateUntil is set while a registration that got no reply may still arrive.
	LateUntil Moment
	Health    HealthTrust
}

// Moment is a time in a third of the memory. Zero means none.
type Moment int64

// Unknown is the LateUntil of an entry that was read from a ledger, until the record is Resumed.
const Unknown Moment = 1

// At returns t as a Moment.
func At(t time.Time) Moment {
	if t.IsZero() {
		return 0
	}
	return Moment(t.UnixNano())
}

// Time is the reverse of At.
func (m Moment) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(m))
}

// Pending reports whether a registration may be on its way. None is sent before the stored ledger says so.
func (e *Entry) Pending() bool { return e.Phase == Planned || e.Phase == Unsure || e.LateUntil != 0 }

// UsedBy reports whether a binding is among those that last meant the target.
func (e *Entry) UsedBy(binding Key) bool {
	_, listed := resolve.UseOf(e.Uses, binding)
	return listed
}

func (e *Entry) equal(other *Entry) bool {
	return e.Target == other.Target && e.Notes == other.Notes && slices.Equal(e.Uses, other.Uses) &&
		slices.Equal(e.Served, other.Served)
}

func (r Record) position(t cloud.Target) (at int, found bool) {
	at = sort.Search(len(r.Targets), func(i int) bool { return cloud.CompareTargets(r.Targets[i].Target, t) >= 0 })
	return at, at < len(r.Targets) && r.Targets[at].Target == t
}

// Entry returns that of a target. It is Unrecorded if there is none.
func (r Record) Entry(t cloud.Target) Entry {
	if at, found := r.position(t); found {
		return r.Targets[at]
	}
	return Entry{Target: t}
}

// Binding returns what is recorded of a binding.
func (r Record) Binding(key Key) (_ Bound, found bool) {
	byKey := func(b Bound, key Key) int { return CompareKeys(b.Key(), key) }
	at, found := slices.BinarySearchFunc(r.Bindings, key, byKey)
	if !found {
		return Bound{}, false
	}
	return r.Bindings[at], true
}

// Ours yields the entries of this cluster's targets.
func (r Record) Ours(yield func(*Entry) bool) {
	for i := range r.Targets {
		if r.Targets[i].Phase.Ours() && !yield(&r.Targets[i]) {
			return
		}
	}
}

// Known yields the targets about which Kubernetes has to be asked.
func (r Record) Known(yield func(resolve.Known) bool) {
	for i := range r.Targets {
		e := &r.Targets[i]
		// The end of a removed target still lowers the floor.
		matters := e.Phase.Ours() || e.Phase == Removed && len(e.Served) > 0
		if matters && !yield(resolve.Known{Target: e.Target, Origin: e.Origin, Uses: e.Uses}) {
			return
		}
	}
}

// HasForeign reports whether the pool held a foreign target at the last step.
func (r Record) HasForeign() bool {
	for i := range r.Targets {
		if r.Targets[i].Phase.foreign() {
			return true
		}
	}
	return false
}

// Contest reports whether the pool is Contested.
func (r Record) Contest() bool { return r.Contested != cloud.Target{} }

// WithRules returns the record with other security group rules for one of its bindings.
func (r Record) WithRules(key Key, rules []cloud.RuleUse) Record {
	r.Bindings = slices.Clone(r.Bindings)
	for i := range r.Bindings {
		if r.Bindings[i].Key() == key {
			r.Bindings[i].Rules = rules
		}
	}
	return r
}
