package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// attachment is a binding in a pool. A binding that is being moved has two.
type attachment struct {
	binding *binding
	pool    *pool
	// spec has all that cleaning up would need if the binding vanished.
	spec v1beta1.LedgerBinding
	// editedAt is when this leader first saw that version of it.
	editedAt time.Time

	role plan.Role
	// intent is what its leaving means, as read at intentRead.
	intent     plan.Intent
	intentRead time.Time
	// barred is why it must be left alone. It then has no connection.
	barred     *problem.Error
	connection *connection
	// refused means that the policy or the pool's owner keeps it out, so that it only cleans up.
	refused bool
	// admitted means that the binding names this pool, and was let in.
	admitted bool
	// onTrial means that it is not known yet whether it will be.
	onTrial bool

	// readsPods means that its pods are read only to check its targets.
	readsPods      bool
	readsPodsSince time.Time
	// awaitsRanges means that the pool's description has to say which of a node's addresses to use.
	awaitsRanges bool
	// fingerprint is that of its wanted targets, while the pool has not been read.
	fingerprint uint64

	// result is what Kubernetes said of it in the last pass, and standing what the step made of that.
	// Between passes they lack the lists of targets.
	result   resolve.Result
	standing plan.Standing

	rules   ruleState
	gates   gateTimes
	surplus surplus
	summary summary
}

func (p *pool) position(key Key) (at int, found bool) {
	return slices.BinarySearchFunc(p.attachments, key, func(a *attachment, key Key) int {
		return plan.CompareKeys(a.binding.key, key)
	})
}

// attachment returns nil for a binding that is not in the pool. Each that the record names is.
func (p *pool) attachment(key Key) *attachment {
	if at, found := p.position(key); found {
		return p.attachments[at]
	}
	return nil
}

func (p *pool) attach(b *binding) *attachment {
	a := &attachment{binding: b, pool: p, result: resolve.Result{Loading: true}}
	a.spec.Namespace, a.spec.Name = b.key.Namespace, b.key.Name
	at, _ := p.position(b.key)
	p.attachments = slices.Insert(p.attachments, at, a)
	b.attachments = append(b.attachments, a)
	p.specChanged()
	p.wake()
	return a
}

// recordOf returns what the record says of an attachment. That is only its name if the record does not have it.
func (p *pool) recordOf(a *attachment) plan.Bound {
	bound, found := p.record.Binding(a.binding.key)
	if !found {
		bound.Namespace, bound.Name = a.binding.key.Namespace, a.binding.key.Name
	}
	return bound
}

func (a *attachment) access() cloud.Access {
	return cloud.Access{Credentials: a.spec.Credentials, RoleARN: a.spec.RoleARN, ExternalID: a.spec.ExternalID}
}

func (a *attachment) retains() bool { return a.spec.DeletionPolicy == v1beta1.DeletionRetain }

// removesAdopted is true for the sources that own their pools, or whose own manual says so.
func (a *attachment) removesAdopted() bool {
	return a.spec.SourceKind != "" && source.Kind(a.spec.SourceKind) != source.Service
}

func (a *attachment) writes() plan.Writes {
	// Nobody can end the suspension of a binding that was deleted.
	suspended := a.spec.Suspended && (!a.binding.deleting() || a.intent != plan.Gone)
	switch {
	case a.barred != nil && a.binding.obj != nil && a.barred.Kind != problem.Wait:
		return plan.NoWritesEver
	case a.barred != nil || suspended:
		return plan.NoWritesNow
	case a.refused:
		return plan.CleanUpOnly
	}
	return plan.AllWrites
}

// mayRegister reports whether its wanted targets are put into the pool.
func (a *attachment) mayRegister() bool { return a.role == plan.Live && a.writes() == plan.AllWrites }

// wants reports whether it asks for t to be in the pool. That is known only during a pass.
func (a *attachment) wants(t cloud.Target) bool {
	_, wanted := a.standing.Wanted[t]
	return wanted
}

// dropDetail frees what grows with the pool. The next pass works it out afresh.
func (a *attachment) dropDetail() {
	a.result.Wanted, a.result.Evidence, a.result.Lagging, a.result.Unlisted = nil, nil, nil, nil
	a.result.Expected, a.standing.Wanted, a.standing.Drained = nil, nil, nil
}

// refresh brings its role and its spec up to date.
func (a *attachment) refresh(now time.Time) {
	b, p := a.binding, a.pool
	role, refused, barred, version := a.role, a.refused, a.barred != nil, a.spec.Version
	if bound, found := p.record.Binding(b.key); found {
		a.spec = bound.LedgerBinding
	}
	a.role = a.findRole()
	a.refused = b.refused != nil && a.named()
	// What the binding asks of a pool that is not known yet has no bearing on the one that it has left.
	if b.obj != nil && !a.awaitsOtherPool() {
		a.noteSpec()
	}
	a.barred = p.engine.Cluster.Barred(b.key.Namespace, source.Kind(a.spec.SourceKind))
	if p.engine.Clouds[p.id.Cloud] == nil {
		a.barred = cloud.NotSetUp(p.id.Cloud)
	}
	switch {
	case a.role != plan.Leaving:
		a.intent = plan.Unasked
	case a.spec.Withdrawn:
		a.intent = plan.Gone // That stands even if its CRD has been deleted since.
	}
	if a.spec.Version != version || a.role == plan.Leaving && role != plan.Leaving {
		a.editedAt = now
	}
	if a.role != role || a.refused != refused || (a.barred != nil) != barred {
		p.fresh.drop()
	}
}

func (a *attachment) findRole() plan.Role {
	home := a.binding.home()
	switch {
	case a.binding.deleting():
		return plan.Leaving
	case home == a:
		return plan.Live
	case home != nil && home.admitted && home.pool.known() && !home.weightIgnored() || a.pool.gone():
		return plan.Leaving
	case a.spec.Withdrawn && a.spec.Version == versionOf(a.binding.obj), a.awaitsOtherPool():
		return plan.Leaving // Otherwise it would get a say again in the targets that it left behind.
	}
	return plan.Stranded
}

// awaitsOtherPool reports whether a binding that has left this pool names one that is not known yet,
// or has not let it in yet.
func (a *attachment) awaitsOtherPool() bool {
	b, home := a.binding, a.binding.home()
	switch {
	case !a.spec.Withdrawn || b.deleting() || home == a || b.invalid != nil || a.pool.engine.barred(b) != nil:
		return false
	case home == nil:
		return b.lookup.err == nil
	}
	failed := home.pool.ledger.loading.err != nil || home.connection != nil && home.connection.reading.err != nil
	return !failed && (!home.pool.known() || !home.admitted)
}

// named reports whether the binding names this pool. The name that a refused one gives is not looked up.
func (a *attachment) named() bool {
	b, p := a.binding, a.pool
	byName := b.ref.ID == "" && b.ref.Name != "" && p.traits.PoolName != nil && p.traits.PoolName(p.id.ID) == b.ref.Name
	return b.home() == a || byName
}

func versionOf(obj *v1beta1.TargetBinding) string {
	return fmt.Sprintf("%.8s/%d", obj.UID, obj.Generation)
}

func (a *attachment) noteSpec() {
	b, record := a.binding, &a.spec
	spec := &b.obj.Spec
	owner, _ := source.OwnerOf(b.obj)
	record.Version = versionOf(b.obj)
	record.Created = b.obj.CreationTimestamp.Unix()
	record.DeletionPolicy, record.Suspended = cmp.Or(spec.DeletionPolicy, v1beta1.DeletionDeregister), spec.Suspend
	record.SourceKind, record.SourceName = string(owner.Kind), owner.Name
	record.Definition = a.pool.engine.Cluster.Definition()
	record.MinServing = ""
	if spec.MinServing != nil {
		record.MinServing = spec.MinServing.String()
	}
	// Otherwise the access that it was last allowed in this pool stays, to clean up with.
	if b.home() == a && b.refused == nil {
		record.Credentials, record.RoleARN, record.ExternalID = b.ref.Credentials, b.ref.RoleARN, b.ref.ExternalID
		record.Zone = b.placement.Zone
	}
}

// detachGone lets go of the attachments that have nothing left in the pool, once the ledger says so too.
func (p *pool) detachGone() {
	p.attachments = slices.DeleteFunc(p.attachments, func(a *attachment) bool {
		if _, recorded := p.record.Binding(a.binding.key); recorded || !p.ledger.lacks(a.binding.key) {
			return false
		}
		b := a.binding
		b.attachments = slices.DeleteFunc(b.attachments, func(other *attachment) bool { return other == a })
		a.closeClaim()
		a.setSummary(summary{})
		p.engine.wake(b)
		p.wake() // Its connection closes, and its objects need no more watching.
		return true
	})
}
