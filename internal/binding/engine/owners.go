package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/problem"
)

// With no policy, a pool belongs to the namespace that bound it first. The record says who that is.

// The reasons of a binding that names another namespace's pool, and of the event for the owner.
const (
	ReasonPoolTaken             = "PoolTaken"
	ReasonOtherNamespaceRefused = "OtherNamespaceRefused"
)

// ownerState is whose a pool is.
type ownerState struct {
	// namespaces is empty while the pool is free, or its ledger has not been read.
	namespaces []string
	// outsiders have been refused, and try again when the owners change.
	outsiders []*binding
}

// admit decides about the bindings that came before the pool's owners were known.
func (p *pool) admit() {
	owners := p.record.Owners()
	if len(owners) == 0 {
		owners = p.firstComers()
	}
	p.setOwners(owners)
	for _, a := range p.attachments {
		b := a.binding
		if a.applies() {
			b.refused = p.refusalOf(b)
		}
		if admitted := b.home() == a && b.refused == nil; admitted != a.admitted {
			a.admitted = admitted
			b.wakeOtherPools(p)
		}
	}
}

func (a *attachment) applies() bool {
	b := a.binding
	return b.home() == a && !b.deleting() && b.refused == nil
}

func (b *binding) wakeOtherPools(than *pool) {
	for _, a := range b.attachments {
		if a.pool != than {
			a.pool.wake()
		}
	}
}

// firstComers returns the owners of a pool whose record names none. A pool that never had a target has no ledger, and
// a ledger can be lost. So those whose status says that they were served here go first, and otherwise the oldest does.
func (p *pool) firstComers() (namespaces []string) {
	var oldest *binding
	for _, a := range p.attachments {
		b := a.binding
		if !a.applies() {
			continue
		}
		if b.obj.Status.Pool == p.id.ID {
			namespaces = append(namespaces, b.key.Namespace)
		}
		if oldest == nil || b.obj.CreationTimestamp.Before(&oldest.obj.CreationTimestamp) {
			oldest = b
		}
	}
	if len(namespaces) == 0 && oldest != nil {
		return []string{oldest.key.Namespace}
	}
	return slices.Compact(namespaces)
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

// refusalOf returns why a binding may not be in the pool, or nil. The owners hear of each refusal once.
func (p *pool) refusalOf(b *binding) *problem.Error {
	e, owners := p.engine, &p.owners
	if e.Policy != nil || len(owners.namespaces) == 0 || slices.Contains(owners.namespaces, b.key.Namespace) ||
		e.Vouchers.Has(b.key, p.id.ID) {
		return nil
	}

	const fix = "to let namespaces share a pool, an administrator lists them under policy.rules in Hawser's configuration"
	if !slices.Contains(owners.outsiders, b) {
		owners.outsiders = append(owners.outsiders, b)
		message := fmt.Sprintf("TargetBinding %s names this binding's pool, and is refused; %s.", b.key, fix)
		for _, a := range p.attachments {
			if a.role == plan.Live && slices.Contains(owners.namespaces, a.binding.key.Namespace) {
				e.notice(a.binding, true, ReasonOtherNamespaceRefused, message)
			}
		}
	}
	return problem.Errorf(problem.Invalid, ReasonPoolTaken,
		"%s belongs to namespace %s, which bound it first; name a pool of your own, or %s",
		cmp.Or(b.ref.Name, p.id.ID), strings.Join(owners.namespaces, " and "), fix)
}
