package inspect

import (
	"context"
	"maps"
	"slices"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// dryCloud implements cloud.Backend. It reads each pool once, and has no way to the real writes.
type dryCloud struct {
	r    *dryRun
	name cloud.Name
}

func (c dryCloud) Parse(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	return c.r.Clouds[c.name].Parse(spec)
}

func (c dryCloud) Traits(ref cloud.Ref) cloud.Traits {
	traits := c.r.Clouds[c.name].Traits(ref)
	// Nothing is rationed, since the dry run's clock is not the cloud's.
	traits.Budget, traits.MaxDescribed = "", 1
	return traits
}

func (c dryCloud) Describe(ctx context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	found := make([]cloud.Description, len(refs))
	for i, ref := range refs {
		if ref.ID == "" {
			found[i] = c.r.describe(ctx, ref, cloud.Brief)
			continue
		}
		read := c.read(ctx, ref)
		found[i] = cloud.Description{ID: ref.ID, Info: read.info, Err: read.err}
		if depth == cloud.Zoning && read.err == nil {
			found[i].Info.Zoned = c.r.describe(ctx, ref, depth).Info.Zoned
		}
		if depth == cloud.Full && read.err == nil {
			found[i].Info = c.r.inspect(ctx, ref, read.info)
		}
	}
	return found
}

func (c dryCloud) read(ctx context.Context, ref cloud.Ref) reading {
	read := c.r.read(ctx, ref)
	c.r.edit(ref.PoolID, func(p *dryPool) {
		// One binding's credentials may work where another's do not.
		if p.members == nil {
			p.reading = read
		}
	})
	return read
}

func (c dryCloud) List(ctx context.Context, ref cloud.Ref) (members []cloud.Member, _ error) {
	if err := c.read(ctx, ref).err; err != nil {
		return nil, err
	}
	c.r.edit(ref.PoolID, func(p *dryPool) {
		members = p.overlay.Over(slices.Collect(maps.Values(p.members)), cloud.Initial)
		for i, member := range members {
			if member.State == cloud.Initial && c.r.healthy {
				members[i].State = cloud.Healthy
			}
		}
	})
	return members, nil
}

// Apply reads the pool first: going by its ledger, the engine can empty a pool that it has never read.
func (c dryCloud) Apply(
	ctx context.Context, ref cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if err := c.read(ctx, ref).err; err != nil {
		return cloud.AllEnded(changes, err)
	}
	c.r.edit(ref.PoolID, func(p *dryPool) { p.overlay.Note(changes) })
	return cloud.AllEnded(changes, nil)
}
