package simulation

import (
	"context"
	"strings"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/simulation/world"
)

var limits = cloud.Limits{Writes: cloud.Rate{Burst: 20, PerSecond: 4}, Reads: cloud.Rate{Burst: 200, PerSecond: 50}}

// backend is the world's pools as one cluster sees them, through one role.
type backend struct {
	c       *world.Cluster
	octavia bool
	ref     cloud.Ref
}

func clouds(c *world.Cluster) cloud.Clouds {
	return cloud.Clouds{cloud.AWS: backend{c: c}, cloud.Octavia: backend{c: c, octavia: true}}
}

func parse(spec *v1beta1.TargetBindingSpec) (ref cloud.Ref, placement cloud.Placement, _ *problem.Error) {
	if pool := spec.AWS; pool != nil {
		ref.ID, ref.Name, ref.RoleARN = pool.TargetGroupARN, pool.TargetGroupName, pool.RoleARN
		return ref, cloud.Placement{Zone: pool.Zone}, nil
	}
	ref.ID = spec.Octavia.PoolID
	if weight := spec.Octavia.Weight; weight != nil {
		placement.Weighted, placement.Weight = true, int(*weight)
	}
	return ref, placement, nil
}

func (b backend) Traits() cloud.Traits {
	traits := cloud.Traits{
		Ref: parse, PoolName: func(string) string { return "" }, MaxBatch: 200,
		Advice: func(cloud.Member, cloud.Info) string { return "" },
	}
	if b.octavia {
		traits.MaxWeight, traits.PreferNodePorts = 256, true
		return traits
	}
	traits.PoolName, traits.MaxDescribed, traits.Drains = world.PoolName, 20, true
	traits.NamePattern = func(ids string) (string, bool) { return strings.Split(ids, "/")[1], true }
	traits.Limits = func(cloud.Ref) cloud.Limits { return limits }
	traits.Misplaced = func(zone string, p cloud.Placement) bool { return world.Misplaced(zone, p.Zone) }
	return traits
}

func (b backend) Budget(cloud.Ref) string {
	if b.octavia {
		return ""
	}
	return "account"
}

func (b backend) Pool(ref cloud.Ref) cloud.Pool { return backend{b.c, b.octavia, ref} }

func plain(err *problem.Error) error {
	if err == nil {
		return nil
	}
	return err
}

func (b backend) Find(_ context.Context, ref cloud.Ref) (string, error) {
	p, err := b.c.FindPool(ref.Name)
	if err != nil {
		return "", err
	}
	return p.ID, nil
}

func (b backend) Describe(context.Context) (cloud.Info, error) {
	p, err := b.c.DescribePool(b.ref.ID, b.ref.RoleARN)
	if err != nil {
		return cloud.Info{}, err
	}
	return cloud.Info{
		Family: cloud.IPv4, Protocol: "TCP", FailAfter: world.FailAfter, Instances: p.Instances, QUIC: p.QUIC,
	}, nil
}

func (b backend) DescribeAll(ctx context.Context, access cloud.Access, ids []string) ([]cloud.Description, error) {
	found := make([]cloud.Description, len(ids))
	for i, id := range ids {
		info, err := b.Pool(cloud.Ref{PoolID: cloud.PoolID{ID: id}, Access: access}).Describe(ctx)
		if err != nil {
			return nil, err
		}
		found[i].Info = info
	}
	return found, nil
}

func (b backend) List(context.Context) ([]cloud.Member, error) {
	members, err := b.c.ListPool(b.ref.ID, b.ref.RoleARN)
	list := make([]cloud.Member, len(members))
	for i, m := range members {
		list[i] = cloud.Member{Target: m.Target, State: m.State, Zone: m.Zone, Failed: m.Failed}
		if b.octavia {
			list[i].Weight = m.Weight
		}
	}
	return list, plain(err)
}

func (b backend) write(action world.Action, changes []world.Change) error {
	_, err := b.c.Write(b.ref.ID, world.Call{Action: action, Role: b.ref.RoleARN, Changes: changes})
	return plain(err)
}

func (b backend) Register(
	_ context.Context, _ cloud.Info, regs []cloud.Registration,
) (map[cloud.Target]string, error) {
	changes, zones := make([]world.Change, len(regs)), map[cloud.Target]string{}
	for i, r := range regs {
		changes[i] = world.Change{Target: r.Target, Weighted: r.Weighted, Weight: r.MemberWeight}
		if p := b.c.World.Pool(b.ref.ID); p != nil && p.Outside {
			changes[i].Zone = p.ZoneFor(r.Zone, r.NodeZone)
			zones[r.Target] = changes[i].Zone
		}
	}
	return zones, b.write(world.Register, changes)
}

func (b backend) Deregister(_ context.Context, removal cloud.Removal) error {
	changes := make([]world.Change, len(removal.Members))
	for i, m := range removal.Members {
		changes[i].Target = m.Target
	}
	return b.write(world.Deregister, changes)
}

func (b backend) SetWeights(_ context.Context, weights map[cloud.Target]int) error {
	var changes []world.Change
	for _, t := range cloud.SortedTargets(weights) {
		changes = append(changes, world.Change{Target: t, Weighted: true, Weight: weights[t]})
	}
	return b.write(world.Weigh, changes)
}
