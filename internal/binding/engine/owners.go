package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/problem"
)

// With no policy, a pool belongs to the namespace that bound it first. The record says who that is.
//
// A namespace may have been there before Hawser was, or before its ledger was lost. So another namespace's binding is
// first put on trial: it does nothing until a read shows whether its own pods are in the pool already.

// The reasons of a binding that names another namespace's pool, and of the event for the owner.
const (
	ReasonPoolTaken             = "PoolTaken"
	ReasonOtherNamespaceRefused = "OtherNamespaceRefused"
)

// provisionalFor is how long an owner that was only first to arrive gives way to one that was in the pool before.
// At an install, the bindings of annotations are made in no particular order.
const provisionalFor = time.Minute

// ownerState is whose a pool is.
type ownerState struct {
	// namespaces is empty while the pool is free, or its ledger has not been read.
	namespaces []string
	// provisionalUntil is set when the pool falls to a namespace for want of any other.
	provisionalUntil time.Time
	// outsiders have been refused. They are tried again when they are edited, or the owners change.
	outsiders []*binding
	// residents are the namespaces that the last pass found in the pool. tried means that it could tell.
	residents []string
	tried     bool
}

// admit says which bindings are in, which are out, and which are on trial.
func (p *pool) admit(now time.Time) {
	owners := &p.owners
	owners.outsiders = slices.DeleteFunc(owners.outsiders, func(b *binding) bool { return b.ref.PoolID != p.id })
	p.setOwners(p.findOwners(now))

	for _, a := range p.attachments {
		b := a.binding
		stranger := a.applies() && p.isStranger(b)
		if stranger && a.onTrial && owners.tried || stranger && a.admitted {
			p.turnAway(b)
		}
		a.onTrial = stranger && b.refused == nil
		if admitted := b.home() == a && b.refused == nil && !stranger; admitted != a.admitted {
			a.admitted = admitted
			b.wakeOtherPools(p)
		}
		bound, recorded := p.record.Binding(b.key)
		existed := p.known() || !p.ledger.inheritedAt.IsZero()
		if recorded && !bound.NoClaim && existed && a.named() {
			b.heldName = b.ref.Name
		}
	}
	owners.tried, owners.residents = false, nil
}

// findOwners returns none for a free pool that several namespaces ask for, until they have been tried.
func (p *pool) findOwners(now time.Time) []string {
	state, owners := &p.owners, p.record.Owners()
	if len(state.residents) > 0 && now.Before(state.provisionalUntil) {
		owners, state.provisionalUntil = nil, time.Time{}
	}
	if owners = slices.Concat(owners, state.residents); len(owners) > 0 {
		slices.Sort(owners)
		return slices.Compact(owners)
	}

	var oldest *binding
	contended := false
	for _, a := range p.attachments {
		if b := a.binding; a.applies() {
			contended = contended || oldest != nil && oldest.key.Namespace != b.key.Namespace
			if oldest == nil || b.obj.CreationTimestamp.Before(&oldest.obj.CreationTimestamp) {
				oldest = b
			}
		}
	}
	if oldest == nil || contended && !state.tried && p.engine.Policy == nil {
		return nil
	}
	state.provisionalUntil = now.Add(provisionalFor)
	return []string{oldest.key.Namespace}
}

func (a *attachment) applies() bool {
	b := a.binding
	return b.home() == a && !b.deleting() && b.refused == nil
}

func (p *pool) isStranger(b *binding) bool {
	e := p.engine
	return e.Policy == nil && !slices.Contains(p.owners.namespaces, b.key.Namespace) && !e.Vouchers.Has(b.key, p.id.ID)
}

func (b *binding) wakeOtherPools(than *pool) {
	for _, a := range b.attachments {
		if a.pool != than {
			a.pool.wake()
		}
	}
}

func (p *pool) inTrial() bool {
	return slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.onTrial })
}

// try finds the residents, once the pool and the pods have been read. results has those of the attachments at asked.
func (p *pool) try(results []resolve.Result, asked []int) {
	mayRead := func(c *connection) bool { return c.mayRead && c.reading.lasting() == nil }
	if !p.inTrial() || p.view.members == nil && slices.ContainsFunc(p.connections, mayRead) {
		return
	}
	var residents []string
	for i, at := range asked {
		a := p.attachments[at]
		switch {
		case !a.applies():
		case (results[i].Loading || results[i].AwaitsPods) && p.view.members != nil:
			return
		case a.wasHereBefore(&results[i]):
			residents = append(residents, a.binding.key.Namespace)
		}
	}
	p.owners.residents, p.owners.tried = residents, true
	p.wake()
}

// wasHereBefore reports whether a binding was in the pool before the record began.
func (a *attachment) wasHereBefore(result *resolve.Result) bool {
	p, b := a.pool, a.binding
	// A pool that never had a target has no ledger, and a group that is bound by its name can be made again.
	if b.servedIn == p.id.ID || b.ref.Name != "" && b.ref.Name == b.heldName && a.onTrial {
		return true
	}
	for t, want := range result.Wanted {
		e := p.record.Entry(t)
		found := !e.Phase.Ours() && e.Phase != plan.Removed || e.Adopted && e.Origin.Namespace == b.key.Namespace
		if want.Own && found && p.view.holds(t) {
			return true
		}
	}
	return false
}

func (p *pool) setOwners(namespaces []string) {
	if slices.Equal(namespaces, p.owners.namespaces) {
		return
	}
	p.owners.namespaces = namespaces
	for _, b := range take(&p.owners.outsiders) {
		p.engine.wake(b)
	}
}

const howToShare = "to let namespaces share a pool, an administrator lists them under policy.rules in Hawser's configuration"

// turnAway refuses a binding, and tells the owners.
func (p *pool) turnAway(b *binding) {
	p.owners.outsiders = append(p.owners.outsiders, b)
	b.refused = p.refusalOf(b)
	message := fmt.Sprintf("TargetBinding %s names this binding's pool, and is refused; %s.", b.key, howToShare)
	for _, a := range p.attachments {
		if a.binding.home() == a && slices.Contains(p.owners.namespaces, a.binding.key.Namespace) {
			p.engine.notice(a.binding, true, ReasonOtherNamespaceRefused, message)
		}
	}
}

// refusalOf returns nil unless the binding has been turned away.
func (p *pool) refusalOf(b *binding) *problem.Error {
	if !slices.Contains(p.owners.outsiders, b) || !p.isStranger(b) {
		return nil
	}
	return problem.Errorf(problem.Invalid, ReasonPoolTaken,
		"%s belongs to namespace %s, which had it first, until that unbinds it; name a pool of your own, or %s",
		cmp.Or(b.ref.Name, p.id.ID), strings.Join(p.owners.namespaces, " and "), howToShare)
}

// forgetRefusal has an edited binding tried again.
func (e *Engine) forgetRefusal(b *binding) {
	if p := e.pools[b.ref.PoolID]; p != nil {
		p.owners.outsiders = slices.DeleteFunc(p.owners.outsiders, func(other *binding) bool { return other == b })
	}
}
