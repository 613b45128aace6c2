package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// role is what a binding is to a pool.
type role int

const (
	// live bindings name the pool.
	live role = iota
	// stranded bindings named it, and now name something that does not work.
	// They add nothing, and keep what is alive: a typo must not cause an outage.
	stranded
	// leaving bindings were deleted or moved.
	leaving
)

// attachment is a binding in a pool.
type attachment struct {
	binding *binding
	pool    *pool
	// record is what the ledger says of it.
	record v1beta1.LedgerBinding

	role role
	// barred is why it must be left alone. It then has no connection.
	barred     *problem.Error
	connection *connection
	// refused means that the policy no longer allows it, so that it only cleans up.
	refused bool

	// resolved is what Kubernetes last said of it, and stale means that it has to be asked again.
	resolved resolve.Result
	stale    bool
	// result is that, less the targets that the policy has it leave to their owners, and those that a Drain takes.
	result   resolve.Result
	withheld plan.Set
	drained  map[cloud.Target]resolve.Want
	// readsPods means that its pods are read only to check its targets.
	readsPods      bool
	readsPodsSince time.Time
	// epoch counts the binding's changes, so that an uncached read of an older version is dropped.
	epoch int
	// intent is what its leaving means, as read at intentRead. It is nil until then.
	intent     *source.DeletionIntent
	intentRead time.Time

	// inheritedIn is the ledger version that holds what another controller left to it,
	// and detachedIn the one that no longer has the attachment.
	inheritedIn, detachedIn int
	claims                  claimCount

	rules   ruleState
	gates   gateTimes
	summary summary
}

func (p *pool) attach(b *binding) *attachment {
	a := &attachment{binding: b, pool: p, stale: true, result: resolve.Result{Loading: true}}
	at, _ := slices.BinarySearchFunc(p.attachments, b.key, func(other *attachment, key Key) int {
		return compareKeys(other.binding.key, key)
	})
	p.attachments = slices.Insert(p.attachments, at, a)
	b.attachments = append(b.attachments, a)
	p.specChanged()
	p.wake()
	return a
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (a *attachment) key() AttachmentKey { return AttachmentKey{Key: a.binding.key, Pool: a.pool.id} }

func (a *attachment) access() cloud.Access {
	return cloud.Access{Credentials: a.record.Credentials, RoleARN: a.record.RoleARN, ExternalID: a.record.ExternalID}
}

// mayWrite reports whether the cloud may be written to on its behalf.
func (a *attachment) mayWrite() bool { return a.barred == nil && !a.record.Suspended }

// mayRegister reports whether its wanted targets are put into the pool.
func (a *attachment) mayRegister() bool { return a.role == live && a.mayWrite() && !a.refused }

// wants reports whether it asks for t to be in the pool.
func (a *attachment) wants(t cloud.Target) bool {
	_, wanted := a.result.Wanted[t]
	return wanted && a.role != leaving
}

func (a *attachment) query() resolve.Query {
	p := a.pool
	return resolve.Query{
		Binding: a.binding.obj, Recorded: a.record, Info: p.info, Traits: p.traits, ReadPods: a.readsPods,
		ReadZones:      p.engine.drains.needZones(a.binding.key.Namespace),
		CheckWanted:    p.floor.inQuestion,
		SecurityGroups: p.engine.rules != nil,
		LeftWithNode:   p.floor.leftWithNode(),
		Owned: func(yield func(cloud.Target, resolve.Origin) bool) {
			_ = p.owned.visit(a, yield) && p.floor.visit(a, yield)
		},
	}
}

// refresh brings its role, its record and what Kubernetes says of it up to date.
func (a *attachment) refresh(now time.Time) {
	b, p := a.binding, a.pool
	before := a.record
	a.role = a.findRole()
	a.refused = b.home() == a && b.refused != nil
	if b.obj != nil {
		a.recordSpec()
	}
	a.barred = p.engine.Cluster.Barred(b.key.Namespace, source.Kind(a.record.SourceKind))
	if p.engine.Clouds[p.id.Cloud] == nil {
		a.barred = cloud.NotSetUp(p.id.Cloud)
	}

	if a.barred != nil {
		a.resolved, a.stale = resolve.Result{Loading: true}, true
	} else if a.stale {
		last := a.resolved
		a.resolved, a.stale = a.resolve(), false
		b.changed = b.changed || p.view.members == nil && wantsOthers(last, a.resolved)
	}
	a.result = a.withhold(a.resolved)
	if a.role != leaving && a.result.Revision != "" && p.info.Family != "" {
		a.recordResult(now)
	}

	if a.record != before {
		p.ledger.edit()
	}
	if a.role == live && a.detachedIn != 0 {
		a.detachedIn = 0
		p.ledger.edit()
	}
}

// wantsOthers reports whether pods or nodes came or went between two answers to the same question.
func wantsOthers(before, after resolve.Result) bool {
	same := func(_, _ resolve.Want) bool { return true }
	return before.Revision != "" && before.Revision == after.Revision &&
		!maps.EqualFunc(before.Wanted, after.Wanted, same)
}

func (a *attachment) findRole() role {
	home := a.binding.home()
	switch {
	case a.binding.deleting():
		return leaving
	case home == a:
		return live
	case home != nil && home.pool.known() || a.pool.gone():
		return leaving
	}
	return stranded
}

// recordSpec notes all that cleaning up would need if the binding vanished.
func (a *attachment) recordSpec() {
	b, record := a.binding, &a.record
	spec := b.obj.Spec
	owner, _ := source.OwnerOf(b.obj)
	record.Namespace, record.Name = b.key.Namespace, b.key.Name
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
		if record.Zone != "" && record.Zone != b.placement.Zone {
			a.markMisplaced()
		}
		record.Zone = b.placement.Zone
	}
}

// markMisplaced follows a change of the binding's zone. Adopted targets are left as they are until then.
func (a *attachment) markMisplaced() {
	misplaced := a.pool.traits.Misplaced
	for _, e := range a.pool.owned.entries {
		if misplaced != nil && e.claimOf(a) != nil {
			e.misplaced = misplaced(e.zone, a.binding.placement)
		}
	}
}

func (a *attachment) recordResult(now time.Time) {
	if a.record.Revision != "" && a.record.Revision != a.result.Revision {
		a.record.SwitchedAt = &metav1.Time{Time: now}
	}
	a.record.Revision, a.record.Service = a.result.Revision, a.result.Service
}

// detachEmpty lets go of the attachments that have nothing left in the pool, once the ledger says so too.
func (p *pool) detachEmpty() {
	p.owned.countClaims(p.attachments)
	p.attachments = slices.DeleteFunc(p.attachments, func(a *attachment) bool {
		if a.role == live || a.claims.all > 0 || a.hasRules() {
			return false
		}
		// A stranded binding may be back in a moment, and the pool's peak would have gone with its last attachment.
		if a.role == stranded && a.detachedIn == 0 && !p.floor.history.Steady() {
			return false
		}
		if a.detachedIn == 0 {
			p.floor.dropDeparted(a)
			a.detachedIn = p.ledger.edit()
		}
		p.ledger.skipIfEmpty(p.holdsNothing())
		if !p.ledger.has(a.detachedIn) {
			return false
		}
		b := a.binding
		b.attachments = slices.DeleteFunc(b.attachments, func(other *attachment) bool { return other == a })
		a.setSummary(summary{})
		p.engine.Cluster.Leave(a.key())
		p.engine.wake(b)
		return true
	})
}
