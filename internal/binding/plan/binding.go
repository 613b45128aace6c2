package plan

import (
	"maps"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// binding is one binding during a step.
type binding struct {
	*Binding
	*Standing
	key Key
	// bound is what the old record says of it.
	bound Bound
	// isNew is true until it has found out which of its targets were in the pool before it.
	isNew bool
	// informed means that the pool's members are known well enough to tell that.
	informed bool
	// inherited means that the record has the targets that another controller left to it.
	inherited bool
	// lingers means that it has only just left, and may yet come back, as after kubectl replace --force.
	lingers bool
	// used means that some entry of the new record names it.
	used bool
	// letGo means that this step has left a target in the pool as a foreign one.
	letGo bool
	// ownsWanted means that Standing.Wanted is no longer the Snapshot's map.
	ownsWanted bool
	// successors is nil until it is needed.
	successors *successors
}

func (s *step) newBinding(in *Binding, standing *Standing) *binding {
	b := &binding{Binding: in, Standing: standing, key: Key{Namespace: in.Spec.Namespace, Name: in.Spec.Name}}
	b.bound, _ = s.old.Binding(b.key)
	b.isNew, b.inherited = b.bound.Revision == "", b.bound.Inherited && b.Inherits
	b.informed = !b.isNew || s.readSince(b.EditedAt)
	if b.Role != Leaving {
		b.Wanted = b.Result.Wanted
	}
	mayComeBack := b.Role == Leaving && b.bound.Name != "" && b.Intent != Abandoned && b.Writes != NoWritesEver
	b.lingers = mayComeBack && !b.PoolGone && !s.Stopping && !s.reached(b.EditedAt.Add(WithdrawAfter))
	// An edit asks for another try. A binding that the record lacks may only have waited for its pool to be found.
	if b.Role == Live && b.bound.Version != "" && b.bound.Version != b.Spec.Version {
		s.out.Record.Contested = cloud.Target{}
	}
	return b
}

// binding finds one by its key. Each that the record names is in the Snapshot.
func (s *step) binding(key Key) *binding {
	at, _ := slices.BinarySearchFunc(s.bindings, key, func(b *binding, key Key) int { return CompareKeys(b.key, key) })
	return s.bindings[at]
}

func (b *binding) mayRegister() bool { return b.Role == Live && b.Writes == AllWrites }

// Takes reports whether the binding may have a say in targets that the record does not have as its own.
func (b *Binding) Takes() bool { return b.Role == Live && b.Writes != CleanUpOnly }

// works reports whether it is known which targets the binding wants.
func (b *binding) works() bool { return b.Role != Leaving && !b.Result.Loading && b.Result.Err == nil }

// stalled reports whether it cannot tell which targets it wants, for a mistake in it.
func (b *binding) stalled() bool { return b.unsure() && !b.Result.Loading }

// unsure reports whether it may want targets that it cannot name just now.
func (b *binding) unsure() bool { return b.Role != Leaving && !b.works() }

func (b *binding) gone() bool { return b.Role == Leaving && b.Intent == Gone }

func (b *binding) retains() bool { return b.Spec.DeletionPolicy == v1beta1.DeletionRetain }

// holdsOn reports whether a binding with Retain still has its targets, so that it would know them if it came back.
// Sources that own their pools use Retain to hand them over, and those do not wait.
func (b *binding) holdsOn() bool { return b.lingers && !b.RemovesAdopted }

func (b *binding) minServing() MinServing { return MinServing(b.Spec.MinServing) }

// use is the binding as it means a target now.
func (b *binding) use() resolve.Use { return resolve.Use{Binding: b.key, Revision: b.Result.Revision} }

// unwant takes a target out of the binding's Standing, and leaves the Snapshot as it is.
func (b *binding) unwant(t cloud.Target) {
	if !b.ownsWanted {
		b.Wanted, b.ownsWanted = maps.Clone(b.Wanted), true
	}
	delete(b.Wanted, t)
}

// better reports whether to make a call through b rather than through other, which may be nil.
func (b *binding) better(other *binding) bool { return other == nil || other.Failing && !b.Failing }

// mayHaveForeign reports whether the pool may have a target that is not ours, such as one that a binding has let go.
func (s *step) mayHaveForeign() bool {
	isForeign := func(t target) bool { return t.present && !t.wanted && !t.Phase.Ours() }
	return s.pool.Members == nil || slices.ContainsFunc(s.targets, isForeign)
}

// record returns what to remember of the binding.
func (s *step) record(b *binding) Bound {
	out := Bound{LedgerBinding: b.Spec, Rules: b.bound.Rules}
	out.Revision, out.Service, out.Inherited = b.bound.Revision, b.bound.Service, b.inherited
	// A generated binding's source is asked each time, since it may come to want the binding again.
	out.Withdrawn = b.gone() && out.SourceKind == ""
	out.NoClaim = !b.hasClaim()
	out.LetGo = b.bound.LetGo ||
		b.Role == Leaving && (b.letGo || b.Writes == NoWritesEver || b.Intent == Abandoned || b.gone() && b.retains())
	if b.Role == Live && b.works() && b.informed {
		// It is back, but perhaps for another Service. What it does not take again still relies on its rules.
		out.LetGo = out.LetGo && (b.Undecided || !b.mayRegister() || len(out.Rules) > 0 && s.mayHaveForeign())
		out.Service = b.Result.Service
		if !b.isNew || !b.Undecided && b.mayRegister() {
			out.Revision = b.Result.Revision
		}
	}
	return out
}
