package contract

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

const port = 80

// pool is a Pool under test.
type pool struct {
	Pool
	t    *testing.T
	ref  cloud.Ref
	info cloud.Info
	// foreign are the members that were there before, and must stay.
	foreign []cloud.Target
}

func open(t *testing.T, given Pool) pool {
	p := pool{Pool: given, t: t}
	p.ref = p.parse(&p.Spec)
	found := p.describe(p.ref, cloud.Brief)
	if found.Err != nil {
		t.Fatal(found.Err)
	}
	p.info, p.foreign = found.Info, cloud.SortedTargets(p.members())
	return p
}

func (p pool) parse(spec *v1beta1.TargetBindingSpec) cloud.Ref {
	p.t.Helper()
	ref, _, err := cloud.Clouds{cloud.Name(spec.Cloud()): p.Backend}.RefOf(&v1beta1.TargetBinding{Spec: *spec})
	if err != nil {
		p.t.Fatal(err)
	}
	return ref
}

func (p pool) describe(ref cloud.Ref, depth cloud.Depth) cloud.Description {
	return p.Backend.Describe(p.t.Context(), []cloud.Ref{ref}, depth)[0]
}

// members leaves out those that are draining.
func (p pool) members() map[cloud.Target]cloud.Member {
	p.t.Helper()
	listed, err := p.Backend.List(p.t.Context(), p.ref)
	if err != nil {
		p.t.Fatal(err)
	}
	members := map[cloud.Target]cloud.Member{}
	for _, m := range listed {
		members[m.Target] = m
	}
	maps.DeleteFunc(members, func(_ cloud.Target, m cloud.Member) bool { return m.State == cloud.Draining })
	return members
}

// settledMembers waits out the whole lag. Polling could take an old state for the one that is expected.
func (p pool) settledMembers() map[cloud.Target]cloud.Member {
	p.t.Helper()
	time.Sleep(p.Lag)
	return p.members()
}

func changes(action cloud.Action, addresses ...string) []cloud.Change {
	var batch []cloud.Change
	for _, address := range addresses {
		batch = append(batch, cloud.Change{Action: action, Target: cloud.NewTarget(address, port)})
	}
	return batch
}

func (p pool) apply(ctx context.Context, batch []cloud.Change) map[cloud.Target]cloud.Outcome {
	p.t.Helper()
	outcomes := p.Backend.Apply(ctx, p.ref, p.info, batch)
	for _, c := range batch {
		if _, ended := outcomes[c.Target]; !ended {
			p.t.Errorf("%s of %s has no outcome", c.Action, c.Target)
		}
	}
	return outcomes
}

func (p pool) mustApply(batch []cloud.Change) {
	p.t.Helper()
	if err := cloud.FirstError(batch, p.apply(p.t.Context(), batch)); err != nil {
		p.t.Errorf("%s: %v", batch[0].Action, err)
	}
}

// expect checks that the pool holds these addresses beside its foreign members, and no others.
func (p pool) expect(addresses ...string) {
	p.t.Helper()
	want := slices.Clone(p.foreign)
	for _, address := range addresses {
		want = append(want, cloud.NewTarget(address, port))
	}
	slices.SortFunc(want, cloud.CompareTargets)
	if got := cloud.SortedTargets(p.settledMembers()); !slices.Equal(got, want) {
		p.t.Errorf("the pool holds %v, want %v", got, want)
	}
}

// expectTrue compares outcomes with the pool. None of the changes may have been in effect before.
func (p pool) expectTrue(batch []cloud.Change, outcomes map[cloud.Target]cloud.Outcome) {
	p.t.Helper()
	members := p.settledMembers()
	for _, c := range batch {
		member, present := members[c.Target]
		tookEffect := map[cloud.Action]bool{
			cloud.Register: present, cloud.Deregister: !present, cloud.Weigh: member.Weight == c.Weight,
		}[c.Action]
		switch err := outcomes[c.Target].Err; {
		case err == nil && (!tookEffect || c.Action == cloud.Register && member.Failed):
			p.t.Errorf("%s of %s is said to have worked, but the pool has %+v", c.Action, c.Target, member)
		case err != nil && err.Kind != problem.Retry && tookEffect:
			p.t.Errorf("%s of %s took effect, but is said to have failed for certain: %v", c.Action, c.Target, err)
		}
	}
}
