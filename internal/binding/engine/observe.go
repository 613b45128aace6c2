package engine

import (
	"hash/maphash"
	"strings"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
)

// observe returns what the caches say of the pool.
func (p *pool) observe() plan.Snapshot {
	cluster := plan.Snapshot{
		Bindings: make([]plan.Binding, len(p.attachments)), Drains: p.engine.drains.rules, Proofs: p.proving.proofs,
		Theirs: p.ledger.theirs, Awaited: len(p.owners.outsiders) > 0, Stopping: p.engine.stopping,
	}
	for i, a := range p.attachments {
		cluster.Bindings[i] = a.describe()
	}
	question, asked := p.question(cluster)
	results := p.engine.Cluster.Observe(p.id, question)
	for i, at := range asked {
		results = p.attachments[at].keepHostPorts(question, i, results)
	}
	for i, at := range asked {
		a := p.attachments[at]
		a.awaitsRanges = results[i].NeedsRanges && p.reads.inspectedAt.IsZero() && a.connection.mayRead
		if !a.awaitsRanges && !a.awaitsDescription() && !a.onTrial {
			cluster.Bindings[at].Result = results[i]
		}
		a.noteChangeBeforeFirstRead(&results[i])
	}
	p.try(results, asked)
	return cluster
}

// describe returns all that the step needs to know of the binding, but for what Kubernetes says of its targets.
func (a *attachment) describe() plan.Binding {
	p, obj := a.pool, a.binding.obj
	b := plan.Binding{
		Spec: a.spec, Role: a.role, Intent: a.intent, Writes: a.writes(), Refused: a.refused, OnTrial: a.onTrial,
		Outsider: a.refused && a.binding.refused.Reason == ReasonPoolTaken, EditedAt: a.editedAt,
		RemovesAdopted: a.removesAdopted(), Result: resolve.Result{Loading: true},
	}
	if c := a.connection; c != nil {
		b.Failing, b.PoolGone = c.failing(), c.gone() && p.gone()
	}
	if a.role != plan.Live {
		return b
	}
	allows := func(request policy.Request) bool {
		request.Namespace, request.Ref = obj.Namespace, a.binding.ref
		return a.trusted() && p.engine.Policy.Check(request) == nil
	}
	b.Service, b.Placement = obj.Spec.Service.Name, a.binding.placement
	b.Placement.Weighted = b.Placement.Weighted && !a.weightIgnored()
	b.Exclusive = obj.Spec.Ownership == v1beta1.OwnershipExclusive && a.trusted()
	b.AdoptsAny = allows(policy.Request{Adopt: true})

	var list string
	list, b.Inherits = obj.Annotations[annotation.Inherited]
	// Whoever writes the list could have any target removed, which is the power of Exclusive.
	if b.Inherits && allows(policy.Request{Exclusive: true}) {
		for text := range strings.SplitSeq(list, ",") {
			if t, err := cloud.ParseTarget(text); err == nil {
				b.Inherited = append(b.Inherited, t)
			}
		}
	}
	return b
}

// trusted reports whether the binding may ask for a say in targets that its namespace did not add. Anyone who can edit
// a Service can write an annotation, so for that it takes a policy.
func (a *attachment) trusted() bool {
	return a.pool.engine.Policy != nil || source.Kind(a.spec.SourceKind) != source.Service
}

// question returns what to ask Kubernetes, and for each of its queries the position of that binding in the pool.
func (p *pool) question(cluster plan.Snapshot) (q resolve.Question, asked []int) {
	q.Known = p.record.Known
	for i, a := range p.attachments {
		if a.barred != nil {
			continue
		}
		b, namespace := &cluster.Bindings[i], a.binding.key.Namespace
		query := resolve.Query{
			Recorded:       a.spec,
			Info:           p.info,
			Traits:         p.traits,
			Takes:          b.Takes(),
			AdoptsAny:      b.AdoptsAny,
			ReadPods:       a.readsPods || p.inTrial(),
			ReadZones:      p.engine.drains.cover(namespace),
			SecurityGroups: p.engine.rules != nil,
			DropsPool:      p.engine.DropsPool,
		}
		if a.role != plan.Leaving {
			query.Binding = a.binding.obj
		}
		if subnet := b.Placement.SubnetID; subnet != "" && subnet != p.info.Network {
			query.Info.Ranges = nil // They are those of another subnet.
		}
		q.Queries, asked = append(q.Queries, query), append(asked, i)
		// The floor counts on the wanted targets, so the pods have to bear them out before it lets another go.
		// Targets that wait to be adopted are foreign too, and a first start must not watch every Service's pods for them.
		evicts := b.Exclusive && !a.standing.Undecided && p.record.HasForeign()
		q.CheckWanted = q.CheckWanted || p.engine.drains.cover(namespace) || evicts || a.refused
	}
	return q, asked
}

// keepHostPorts answers again for a new binding whose mode Auto would otherwise replace all that the pool holds.
//
// In a group of instances, Auto takes node ports where the Service has them. But a group that was
// filled some other way may hold the nodes at the pods' host port. A new binding keeps such a group as it is.
func (a *attachment) keepHostPorts(q resolve.Question, i int, usual []resolve.Result) []resolve.Result {
	p := a.pool
	isNew := a.role == plan.Live && a.spec.Revision == "" && a.spec.Service.Name == ""
	if !isNew || usual[i].Mode != v1beta1.ModeNodePort || a.binding.obj.Spec.Mode == v1beta1.ModeNodePort {
		return usual
	}
	holdsAny := func(r resolve.Result) bool {
		for t := range r.Wanted {
			if p.view.holds(t) {
				return true
			}
		}
		return false
	}
	if len(p.view.members) == 0 || holdsAny(usual[i]) {
		return usual
	}
	service := &q.Queries[i].Recorded.Service
	*service = v1beta1.LedgerService{Name: a.binding.obj.Spec.Service.Name, AutoMode: v1beta1.ModeHost}
	if hosts := p.engine.Cluster.Observe(p.id, q); hosts[i].Loading || holdsAny(hosts[i]) {
		return hosts
	}
	*service = v1beta1.LedgerService{}
	return p.engine.Cluster.Observe(p.id, q)
}

var fingerprintSeed = maphash.MakeSeed()

// noteChangeBeforeFirstRead lets a pool whose pods come or go be read ahead of a first start's many others.
func (a *attachment) noteChangeBeforeFirstRead(next *resolve.Result) {
	if a.pool.view.members != nil {
		return
	}
	var fingerprint uint64
	for t := range next.Wanted {
		fingerprint += maphash.Comparable(fingerprintSeed, t)
	}
	sameQuestion := next.Revision != "" && next.Revision == a.result.Revision
	a.binding.changed = a.binding.changed || sameQuestion && fingerprint != a.fingerprint
	a.fingerprint = fingerprint
}
