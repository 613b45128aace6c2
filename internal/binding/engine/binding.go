package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// binding is a TargetBinding, or one that only a ledger remembers.
type binding struct {
	key Key
	// obj is nil when the binding is not in the cache.
	obj *v1beta1.TargetBinding
	// ref has no ID while the pool is unknown, and invalid or lookup says why.
	ref       cloud.Ref
	placement cloud.Placement
	invalid   *problem.Error
	// refused is the word of the policy, or else of the pool that it names.
	refused *problem.Error
	// servedIn is the pool that its status named when this leader first saw it. heldName is the name of one that it
	// has owned. An edit clears both.
	servedIn, heldName string
	attachments        []*attachment
	lookup             nameLookup
	alarm              alarm

	// changed means that its spec or its targets have changed since the engine first saw it.
	changed bool

	dirty, unreported bool
	reported          *Report
}

// Set tells the engine of a new or changed binding. The engine keeps obj and does not change it.
func (e *Engine) Set(obj *v1beta1.TargetBinding) {
	b := e.binding(Key{Namespace: obj.Namespace, Name: obj.Name})
	old := b.obj
	b.obj = obj
	if old != nil && SameIntent(old, obj) {
		return
	}
	b.changed = old != nil
	b.servedIn, b.heldName = "", ""
	if old == nil && !meta.IsStatusConditionTrue(obj.Status.Conditions, v1beta1.ConditionStalled) {
		b.servedIn = obj.Status.Pool
	}
	e.forgetRefusal(b)
	ref, placement, invalid := e.Clouds.RefOf(obj)
	if ref.Name != "" && ref.Name == b.ref.Name && ref.Region == b.ref.Region && ref.Access == b.ref.Access {
		ref.ID = b.ref.ID
	} else {
		b.lookup.reset()
	}
	b.ref, b.placement, b.invalid = ref, placement, invalid
	e.changed(b)
}

// Delete tells the engine that a binding is gone.
func (e *Engine) Delete(key Key) {
	if b := e.bindings[key]; b != nil && b.obj != nil {
		b.obj, b.ref, b.invalid, b.refused, b.reported = nil, cloud.Ref{}, nil, nil, nil
		e.changed(b)
	}
}

// Touch tells the engine that what the Cluster says about a binding may have changed.
// A key without a name stands for every binding of its namespace.
func (e *Engine) Touch(key Key) {
	if b := e.bindings[key]; b != nil {
		e.wake(b)
	}
	if key.Name != "" {
		return
	}
	for _, each := range slices.SortedFunc(maps.Keys(e.bindings), plan.CompareKeys) {
		if each.Namespace == key.Namespace {
			e.wake(e.bindings[each])
		}
	}
}

// TouchPool tells the engine that what the Cluster says about a pool's targets may have changed.
func (e *Engine) TouchPool(id cloud.PoolID) {
	if p := e.pools[id]; p != nil {
		p.wake()
	}
}

// PoolChanged tells the engine that a cloud knows of a change to a pool, which is then read at once.
func (e *Engine) PoolChanged(id cloud.PoolID, now time.Time) {
	p := e.pools[id]
	if p == nil {
		return
	}
	for _, c := range p.connections {
		c.retryNow()
	}
	p.reads.lookAgain(now)
	p.wake()
}

// SameIntent reports whether two versions of a binding ask for the same.
func SameIntent(a, b *v1beta1.TargetBinding) bool {
	ownerA, _ := source.OwnerOf(a)
	ownerB, _ := source.OwnerOf(b)
	return a.UID == b.UID && a.Generation == b.Generation && ownerA == ownerB &&
		(a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil)
}

func (e *Engine) binding(key Key) *binding {
	b := e.bindings[key]
	if b == nil {
		b = &binding{key: key}
		b.alarm = alarm{timers: &e.timers, ring: func() { e.wake(b) }}
		b.lookup.request.grant = func(_ pace.Ticket, now time.Time) { e.lookUp(b, now) }
		e.bindings[key] = b
	}
	return b
}

func (e *Engine) changed(b *binding) {
	b.lookup.wakeAwaiting()
	for _, a := range b.attachments {
		a.intent = plan.Unasked
		a.pool.specChanged()
	}
	e.wake(b)
}

func (e *Engine) wake(b *binding) {
	if !b.dirty {
		b.dirty = true
		e.dirtyBindings = append(e.dirtyBindings, b)
	}
}

func (b *binding) deleting() bool { return b.obj == nil || b.obj.DeletionTimestamp != nil }

// home is the binding's attachment to the pool that it names now, or nil.
func (b *binding) home() *attachment {
	if at := slices.IndexFunc(b.attachments, func(a *attachment) bool { return a.pool.id == b.ref.PoolID }); at >= 0 {
		return b.attachments[at]
	}
	return nil
}

// barred returns why the binding may not be put into a pool, or nil.
func (e *Engine) barred(b *binding) *problem.Error {
	if b.refused != nil {
		return b.refused
	}
	owner, _ := source.OwnerOf(b.obj)
	return e.Cluster.Barred(b.key.Namespace, owner.Kind)
}

// PolicyRequest returns all that a binding asks of the policy. Its networking counts only where that is served.
func PolicyRequest(b *v1beta1.TargetBinding, ref cloud.Ref, clouds cloud.Clouds, securityGroups bool) policy.Request {
	request := policy.Request{
		Namespace: b.Namespace, Ref: ref, Exclusive: b.Spec.Ownership == v1beta1.OwnershipExclusive,
		NamePattern: clouds.TraitsOf(b).NamePattern,
	}
	if securityGroups {
		// Networking that cannot be read opens nothing, and the binding's status says so.
		spec, _ := firewall.Parse(b.Spec.Networking())
		request.Sources = spec.Sources()
	}
	return request
}

// place puts a binding into the pool that it names.
func (e *Engine) place(b *binding, now time.Time) {
	valid := b.obj != nil && b.invalid == nil
	if valid {
		b.refused = e.Policy.Check(PolicyRequest(b.obj, b.ref, e.Clouds, e.rules != nil))
	}
	if p := e.pools[b.ref.PoolID]; valid && p != nil && b.refused == nil && !b.deleting() {
		b.refused = p.refusalOf(b)
	}
	usable := valid && !b.deleting() && e.barred(b) == nil
	if usable && b.ref.ID != "" && b.home() == nil {
		e.pool(b.ref.PoolID).attach(b)
	}
	e.askToLookUp(b, usable, now)
	for _, a := range b.attachments {
		a.pool.wake()
	}
	if b.obj == nil && len(b.attachments) == 0 && e.bindings[b.key] == b {
		delete(e.bindings, b.key)
	}
	e.toReport(b)
}
