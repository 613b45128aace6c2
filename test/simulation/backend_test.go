package simulation

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/simulation/world"
)

// backend is the world's pools as a cloud.Backend, for one cluster.
type backend struct {
	c       *world.Cluster
	octavia bool
}

func clouds(c *world.Cluster) cloud.Clouds {
	return cloud.Clouds{cloud.AWS: backend{c: c}, cloud.Octavia: backend{c: c, octavia: true}}
}

// These are the real backends' figures.
var (
	limits  = cloud.Limits{Writes: cloud.Rate{Burst: 20, PerSecond: 4}, Reads: cloud.Rate{Burst: 200, PerSecond: 50}}
	timings = cloud.Timings{
		RegisterLag: 4 * time.Second, DeregisterLag: 10 * time.Second, HealthLag: 15 * time.Second,
		FailAfter: 70 * time.Second, LateBy: 2 * time.Minute, LongestDrain: time.Hour, FirstChecks: 5 * time.Minute,
	}
)

// network has every address but those of the nodes' storage.
var network = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}

func (b backend) Parse(spec *v1beta1.TargetBindingSpec) (ref cloud.Ref, placement cloud.Placement, _ *problem.Error) {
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

func isHAProxy(ref cloud.Ref) bool { return strings.HasPrefix(ref.ID, "haproxy/") }

var haproxyTraits = haproxy.New(config.Default(), haproxy.Cluster{}, nil).Traits(cloud.Ref{})

func (b backend) Traits(ref cloud.Ref) cloud.Traits {
	if isHAProxy(ref) {
		return haproxyTraits
	}
	traits := cloud.Traits{
		PoolName:   func(string) string { return "" },
		Advice:     func(cloud.Member, cloud.Info) string { return "" },
		DrainDelay: func(v1beta1.Balancer) time.Duration { return 30 * time.Second },
		MaxBatch:   200, MaxDescribed: 1, Timings: timings,
	}
	if b.octavia {
		traits.MaxWeight, traits.PreferNodePorts = 256, true
		return traits
	}
	traits.PoolName, traits.MaxDescribed, traits.Drains = world.PoolName, 20, true
	traits.NamePattern = func(ids string) (string, bool) { return strings.Split(ids, "/")[1], true }
	traits.Budget, traits.Limits = "account", limits
	traits.Misplaced = func(zone string, p cloud.Placement) bool { return world.Misplaced(zone, p.Zone) }
	return traits
}

func (b backend) Describe(_ context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	found := make([]cloud.Description, len(refs))
	for i, ref := range refs {
		found[i] = b.describe(ref, depth)
	}
	return found
}

func (b backend) describe(ref cloud.Ref, depth cloud.Depth) cloud.Description {
	if ref.ID == "" {
		p, err := b.c.FindPool(ref.Name)
		if err != nil {
			return cloud.Description{Err: err}
		}
		return cloud.Description{ID: p.ID}
	}
	p, err := b.c.DescribePool(ref.ID, ref.RoleARN)
	if err != nil {
		return cloud.Description{ID: ref.ID, Err: err}
	}
	info := cloud.Info{
		Family: cloud.IPv4, Protocol: "TCP", FailAfter: world.FailAfter, Instances: p.Instances, QUIC: p.QUIC,
	}
	if depth == cloud.Full {
		info.Ranges = network
	}
	return cloud.Description{ID: p.ID, Info: info}
}

func (b backend) List(_ context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	members, err := b.c.ListPool(ref.ID, ref.RoleARN)
	if err != nil {
		return nil, err
	}
	list := make([]cloud.Member, len(members))
	for i, m := range members {
		list[i] = cloud.Member{Target: m.Target, State: m.State, Zone: m.Zone, Failed: m.Failed}
		switch {
		case b.octavia:
			list[i].Weight, list[i].Marked = m.Weight, isHAProxy(ref) && m.By == b.c
		case m.State == cloud.Unused:
			// AWS goes on listing a shifted target's health, and says beside it that it gets no traffic.
			list[i].State, list[i].Shifted = m.Health, true
		}
	}
	return list, nil
}

func (b backend) Apply(
	_ context.Context, ref cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	call := world.Call{Action: world.Action(changes[0].Action), Role: ref.RoleARN}
	for _, c := range changes {
		change := world.Change{
			Target: c.Target, Weight: c.Weight, Weighted: c.Action == cloud.Weigh || c.Placement.Weighted,
		}
		if p := b.c.World.Pool(ref.ID); p != nil && c.Action == cloud.Register {
			change.Zone = p.ZoneFor(c.Placement.Zone, c.NodeZone)
		}
		call.Changes = append(call.Changes, change)
	}
	done, err := b.c.Write(ref.ID, call)
	outcomes := make(map[cloud.Target]cloud.Outcome, len(changes))
	for i, change := range call.Changes {
		outcomes[change.Target] = cloud.Outcome{Zone: change.Zone}
		if i >= done {
			outcomes[change.Target] = cloud.Outcome{Err: err}
		}
	}
	return outcomes
}
