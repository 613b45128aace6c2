// Package contract checks what cloud.Backend promises. Each backend's tests call Run.
package contract

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Pool is a pool of IPv4 addresses that one test has to itself.
type Pool struct {
	Backend cloud.Backend
	// Spec names the pool by its ID. ByName names it by its name, and is nil if the backend cannot find pools so.
	Spec   v1beta1.TargetBindingSpec
	ByName *v1beta1.TargetBindingSpec
	// Addresses are three of the pool's network that are not in the pool.
	Addresses [3]string
	// Refused is an address that the cloud does not accept.
	Refused string
	// Lag is how long a write may take to show in reads.
	Lag time.Duration
	// Writes counts the writes that have reached the cloud.
	Writes func() int
	// Delete deletes the pool.
	Delete func()
}

var checks = []struct {
	name string
	run  func(pool)
}{
	{"traits are complete", pool.checkTraits},
	{"describes and finds the pool", pool.checkDescribe},
	{"writes can be repeated", pool.checkRepeats},
	{"a deregistration takes only its targets", pool.checkDeregister},
	{"writes can run at the same time", pool.checkConcurrency},
	{"weights", pool.checkWeights},
	{"a refused target", pool.checkRefusal},
	{"nothing is sent past the fence", pool.checkFence},
	{"a deleted pool is gone, not empty", pool.checkGone},
}

// Pools is how many pools Run asks for.
func Pools() int { return len(checks) }

// Run checks a backend against a cloud that works. newPool makes a pool for each check.
func Run(t *testing.T, newPool func(*testing.T) Pool) {
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) { check.run(open(t, newPool(t))) })
	}
}

func (p pool) checkTraits() {
	for _, ref := range []cloud.Ref{{}, p.ref} {
		traits := p.Backend.Traits(ref)
		if traits.MaxBatch < 1 || traits.MaxDescribed < 1 || traits.PoolName == nil || traits.Advice == nil ||
			traits.DrainDelay("") <= 0 {
			p.t.Errorf("for %+v the traits are incomplete: %+v", ref, traits)
		}
		if traits.Budget != "" && (traits.Limits.Reads.PerSecond <= 0 || traits.Limits.Writes.PerSecond <= 0) {
			p.t.Errorf("budget %s has no size: %+v", traits.Budget, traits.Limits)
		}
		for field, value := range reflect.ValueOf(traits.Timings).Fields() {
			if value.Int() <= 0 {
				p.t.Errorf("Timings.%s is not set", field.Name)
			}
		}
	}
}

func (p pool) checkDescribe() {
	if p.info.Family != cloud.IPv4 || p.info.Instances || p.info.Ranges != nil {
		p.t.Errorf("a brief description is %+v", p.info)
	}
	full := p.describe(p.ref, cloud.Full)
	inside := func(r netip.Prefix) bool { return r.Contains(netip.MustParseAddr(p.Addresses[0])) }
	if full.Err != nil || !slices.ContainsFunc(full.Info.Ranges, inside) {
		p.t.Errorf("the ranges of a full description lack %s: %+v", p.Addresses[0], full)
	}
	most := p.Backend.Traits(p.ref).MaxDescribed
	found := p.Backend.Describe(p.t.Context(), slices.Repeat([]cloud.Ref{p.ref}, most), cloud.Brief)
	wrong := func(d cloud.Description) bool { return d.Err != nil || d.ID != p.ref.ID }
	if len(found) != most || slices.ContainsFunc(found, wrong) {
		p.t.Errorf("%d refs were answered with %+v", most, found)
	}
	if p.ByName != nil {
		if named := p.describe(p.parse(p.ByName), cloud.Brief); wrong(named) {
			p.t.Errorf("the name leads to %+v, want %s", named, p.ref.ID)
		}
	}
}

func (p pool) checkRepeats() {
	for range 2 {
		p.mustApply(changes(cloud.Register, p.Addresses[:]...))
		p.expect(p.Addresses[:]...)
	}
	for range 2 {
		p.mustApply(changes(cloud.Deregister, p.Addresses[:]...))
		p.expect()
	}
	writes := p.Writes()
	if outcomes := p.apply(p.t.Context(), nil); len(outcomes) > 0 || p.Writes() != writes {
		p.t.Errorf("no changes led to %v and %d writes", outcomes, p.Writes()-writes)
	}
}

func (p pool) checkDeregister() {
	for _, exclusive := range []bool{false, true} {
		p.mustApply(changes(cloud.Register, p.Addresses[:]...))
		leaving := changes(cloud.Deregister, p.Addresses[1:]...)
		for i := range leaving {
			leaving[i].Exclusive = exclusive
		}
		p.mustApply(leaving)
		p.expect(p.Addresses[0])
	}
}

func (p pool) checkConcurrency() {
	p.mustApply(changes(cloud.Register, p.Addresses[0]))
	var calls sync.WaitGroup
	calls.Go(func() { p.mustApply(changes(cloud.Deregister, p.Addresses[0])) })
	calls.Go(func() { p.mustApply(changes(cloud.Register, p.Addresses[1])) })
	calls.Go(func() { p.mustApply(changes(cloud.Register, p.Addresses[2])) })
	calls.Wait()
	p.expect(p.Addresses[1:]...)
}

func (p pool) checkWeights() {
	most := p.Backend.Traits(p.ref).MaxWeight
	if most == 0 {
		p.t.Skip("members have no weights")
	}
	joining := changes(cloud.Register, p.Addresses[:2]...)
	for i := range joining {
		joining[i].Placement.Weighted, joining[i].Weight = true, 3
	}
	p.mustApply(joining)
	// The last target is not in the pool, and must not get there.
	weighing := changes(cloud.Weigh, p.Addresses[1:]...)
	for _, weight := range []int{most, 0} {
		weighing[0].Weight, weighing[1].Weight = weight, weight
		p.mustApply(weighing)
		p.expect(p.Addresses[:2]...)
		members := p.members()
		if kept, set := members[joining[0].Target], members[joining[1].Target]; kept.Weight != 3 ||
			set.Weight != weight || weight == 0 && set.Serves() {
			p.t.Errorf("want the weights 3 and %d, got %+v and %+v", weight, kept, set)
		}
	}
}

func (p pool) checkRefusal() {
	batch := changes(cloud.Register, p.Addresses[0], p.Refused, p.Addresses[1])
	outcomes := p.apply(p.t.Context(), batch)
	// A backend may have other ways to word the call, but not endless ones.
	for range 5 {
		if err := outcomes[batch[1].Target].Err; err != nil && err.Kind == problem.Again {
			outcomes = p.apply(p.t.Context(), batch)
		}
	}
	p.expectTrue(batch, outcomes)
	err := outcomes[batch[1].Target].Err
	if err == nil || err.Kind != problem.Refused {
		p.t.Fatalf("%s ended with %+v, want a refusal", p.Refused, err)
	}
	if len(err.Offenders) > 0 && !slices.Equal(err.Offenders, []string{batch[1].Target.String()}) {
		p.t.Errorf("the offenders are %v, want only %s", err.Offenders, p.Refused)
	}
}

func (p pool) checkFence() {
	p.mustApply(changes(cloud.Register, p.Addresses[0]))
	done, cancel := context.WithCancel(p.t.Context())
	cancel()
	fenced := cloud.WithFence(p.t.Context(), func() error { return errors.New("deposed") })
	batches := [][]cloud.Change{changes(cloud.Register, p.Addresses[1]), changes(cloud.Deregister, p.Addresses[0])}
	if p.Backend.Traits(p.ref).MaxWeight > 0 {
		batches = append(batches, changes(cloud.Weigh, p.Addresses[0]))
	}
	writes := p.Writes()
	for _, ctx := range []context.Context{done, fenced} {
		for _, batch := range batches {
			if err := cloud.FirstError(batch, p.apply(ctx, batch)); err == nil || p.Writes() != writes {
				p.t.Errorf("%s ended with %v after %d writes", batch[0].Action, err, p.Writes()-writes)
			}
		}
	}
}

func (p pool) checkGone() {
	p.Delete()
	_, listErr := p.Backend.List(p.t.Context(), p.ref)
	// The error has to be sorted already, so this does not use problem.Classify.
	listed, _ := errors.AsType[*problem.Error](listErr)
	joining := changes(cloud.Register, p.Addresses[0])
	for call, err := range map[string]*problem.Error{
		"List":     listed,
		"Describe": p.describe(p.ref, cloud.Brief).Err,
		"Apply":    p.apply(p.t.Context(), joining)[joining[0].Target].Err,
	} {
		if err == nil || err.Kind != problem.Gone {
			p.t.Errorf("%s ended with %+v, want the kind Gone", call, err)
		}
	}
}

// Fault makes a cloud fail until end is called.
type Fault func() (end func())

// Survive checks that each outcome is true while a cloud fails, and that the same changes work afterwards.
func Survive(t *testing.T, given Pool, fault Fault) {
	p := open(t, given)
	actions := []cloud.Action{cloud.Register, cloud.Weigh, cloud.Deregister}
	if p.Backend.Traits(p.ref).MaxWeight == 0 {
		actions = []cloud.Action{cloud.Register, cloud.Deregister}
	}
	for _, action := range actions {
		batch := changes(action, p.Addresses[:]...)
		end := fault()
		outcomes := p.apply(t.Context(), batch)
		end()
		p.expectTrue(batch, outcomes)
		p.mustApply(batch)
	}
	p.expect()
}
