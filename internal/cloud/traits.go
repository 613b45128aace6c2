package cloud

import (
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
)

// Traits is how one cloud differs from the others. Code outside a cloud's folder
// asks here, and never switches on the cloud's name.
type Traits struct {
	// Ref reads the cloud's own field of a binding. RefOf fills in the rest.
	Ref func(spec *v1beta1.TargetBindingSpec) (Ref, Placement, *problem.Error)
	// PoolName returns the name by which a binding could find the pool with this ID, or "".
	PoolName func(id string) string
	// NamePattern, set if pools can be found by name, turns a pattern of IDs into one of the names that such pools
	// can have. In both, * stands for any text. It returns false if no pool's ID can match.
	NamePattern func(ids string) (names string, possible bool)
	// PreferNodePorts makes the mode Auto use node ports even in a pool of addresses.
	PreferNodePorts bool
	// DrainDelay is the default preStop sleep. The kind of load balancer is empty until it is known.
	DrainDelay func(v1beta1.Balancer) time.Duration
	// MaxBatch is the most targets in one write.
	MaxBatch int
	// MaxWeight is the highest weight of a member. It is 0 for a cloud whose pools are no Weighers.
	MaxWeight int
	// MaxDescribed is the most pools that DescribeAll takes. It is 0 for a cloud that is no BatchDescriber.
	MaxDescribed int
	// Limits returns the size of the budget that ref draws on. It is nil if calls are not rationed.
	Limits func(ref Ref) Limits
	// Drains means that a deregistered target stays listed, as Draining, for a while.
	Drains bool
	// Misplaced, if set, reports whether a target that was given this zone goes against a placement.
	Misplaced func(zone string, placement Placement) bool
	// Advice returns the fix for a member that gets no traffic, or "" if the cloud's own message is all there is.
	Advice func(Member, Info) string
}

// Clouds are the clouds that Hawser is set up for.
type Clouds map[Name]Cloud

// TraitsOf returns the traits of the cloud that a binding names, or the zero Traits if there is no such cloud.
func (c Clouds) TraitsOf(b *v1beta1.TargetBinding) Traits {
	if named := c[Name(b.Spec.Cloud())]; named != nil {
		return named.Traits()
	}
	return Traits{}
}

// RefOf returns the pool that a binding names, or why that cannot be used.
func (c Clouds) RefOf(b *v1beta1.TargetBinding) (Ref, Placement, *problem.Error) {
	name := Name(b.Spec.Cloud())
	noPool := problem.Errorf(problem.Invalid, problem.ReasonInvalidPool,
		"the binding names no pool; set spec.aws or spec.octavia")
	if name == "" {
		return Ref{}, Placement{}, noPool
	}
	if c[name] == nil {
		return Ref{}, Placement{}, NotSetUp(name)
	}
	ref, placement, err := c[name].Traits().Ref(&b.Spec)
	if err != nil {
		return Ref{}, Placement{}, err
	}
	if ref.ID == "" && ref.Name == "" {
		return Ref{}, Placement{}, noPool
	}
	ref.Cloud, ref.Credentials = name, strings.TrimSpace(b.Spec.Credentials)
	return ref, placement, nil
}

// NotSetUp is the error for a cloud that is not among the Clouds.
func NotSetUp(name Name) *problem.Error {
	return problem.Errorf(problem.Invalid, problem.ReasonInvalidPool,
		"Hawser is not set up for the cloud %q; describe it in the file that --config names", name)
}
