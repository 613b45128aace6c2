package kubeview

import (
	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/watched"
)

// ReasonNamespaceUnreadable is the reason of a binding in a listed namespace that Hawser may not read.
const ReasonNamespaceUnreadable = "NamespaceUnreadable"

// NamespaceChanged tells the engine what follows from a namespace's new state.
func (v *View) NamespaceChanged(namespace string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, b := range v.bindings {
		if key.Namespace == namespace {
			v.tellEngine(b)
		}
	}
	// The engine also has bindings that only a ledger remembers.
	v.touch(engine.Key{Namespace: namespace})
}

// tellEngine passes a binding on. One in a deleted namespace counts as gone,
// whatever the cache last saw, so that the ledger decides what is cleaned up. The lock is held.
func (v *View) tellEngine(b *v1beta1.TargetBinding) {
	switch {
	case v.engine == nil:
	case v.Watched.State(b.Namespace).Deleted():
		v.engine.Delete(engine.Key{Namespace: b.Namespace, Name: b.Name})
	default:
		v.engine.Set(b)
	}
}

// unreadable returns why nothing is known of a namespace's bindings, or nil.
// The engine leaves such bindings out of its fresh reads, so they hold up no other binding of their pool.
func (v *View) unreadable(namespace string) *problem.Error {
	state := v.Watched.State(namespace)
	if state.Deleted() || state == watched.Readable && !v.Watched.Filling(namespace) {
		return nil
	}
	// With any kind but Wait, a binding that is being deleted would leave its targets behind for good.
	return problem.Errorf(problem.Wait, ReasonNamespaceUnreadable,
		"Hawser cannot read namespace %s, so its targets are left as they are; run hawser check", namespace)
}
