package cloud

import (
	"context"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
)

// Traits is how one cloud differs from the others. Code outside a cloud's folder
// asks here, and never switches on the cloud's name.
type Traits struct {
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
	// MaxWeight is the highest weight of a member. It is 0 if members have no weights.
	MaxWeight int
	// MaxDescribed is the most pools that one Describe takes. It is at least 1.
	MaxDescribed int
	// Budget names the allowance of calls that the pool draws on, and Limits is its size.
	// An empty Budget means that calls are not rationed.
	Budget string
	Limits Limits
	// Timings say how long the cloud may take.
	Timings Timings
	// Drains means that a deregistered target stays listed, as Draining, for a while.
	Drains bool
	// Marks means that a member shows whether this cluster added it. See Member.Marked.
	Marks bool
	// MayBeZoned, if set, reports whether only a Zoning description can tell if a pool is Zoned.
	MayBeZoned func(Info) bool
	// Misplaced, if set, reports whether a target that was given this zone goes against a placement.
	Misplaced func(zone string, placement Placement) bool
	// Advice returns the fix for a member that gets no traffic, or "" if the cloud's own message is all there is.
	Advice func(Member, Info) string
	// Caution, if set, says what may stop traffic to a target that was given this zone. reason is empty if nothing does.
	Caution func(zone string, info Info) (reason, message string)
	// Troubles, if set, returns what is wrong with a part of the load balancer while the rest works. It does no I/O.
	Troubles func() []v1beta1.Problem
	// Watch, if set, does the backend's own upkeep until ctx ends. Only a leader that may write runs it, and only once.
	// It calls changed with the ID of each pool that should be read at once.
	Watch func(ctx context.Context, changed func(id string))
	// Impossible is a target that no pool accepts, or the zero Target if there is none.
	// Offering it shows whether writes are allowed, and changes nothing.
	Impossible Target
	// Absent is a pool that does not exist. Asking for it shows whether the credentials work.
	Absent Ref
}

// NodeSubject begins the subject of each of the Troubles.
const NodeSubject = "balancer/"

// Timings are the longest that a cloud is expected to take.
type Timings struct {
	// RegisterLag and DeregisterLag are how long List may take to show a write that has succeeded.
	RegisterLag, DeregisterLag time.Duration
	// HealthLag is how long List may go on showing the health of a target that has left.
	HealthLag time.Duration
	// FailAfter stands in for an Info.FailAfter that is not known.
	FailAfter time.Duration
	// LateBy is how long a registration that got no definite reply may still arrive.
	LateBy time.Duration
	// LongestDrain is how long a deregistered target may keep its connections.
	LongestDrain time.Duration
	// FirstChecks is how long a sound new target may take to pass its first health checks.
	FirstChecks time.Duration
}

// Clouds are the clouds that Hawser is set up for.
type Clouds map[Name]Backend

// TraitsOf returns the traits for the pool that a binding names, or the zero Traits if there is no such cloud.
func (c Clouds) TraitsOf(b *v1beta1.TargetBinding) Traits {
	backend := c[Name(b.Spec.Cloud())]
	if backend == nil {
		return Traits{}
	}
	// A binding whose pool is misspelt gets the traits for the zero Ref.
	ref, _, _ := c.RefOf(b)
	return backend.Traits(ref)
}

// RefOf returns the pool that a binding names, or why that cannot be used.
func (c Clouds) RefOf(b *v1beta1.TargetBinding) (Ref, Placement, *problem.Error) {
	name := Name(b.Spec.Cloud())
	noPool := problem.Errorf(problem.Invalid, problem.ReasonInvalidPool,
		"the binding names no pool; set spec.aws, spec.octavia or spec.haproxy")
	if name == "" {
		return Ref{}, Placement{}, noPool
	}
	if c[name] == nil {
		return Ref{}, Placement{}, NotSetUp(name)
	}
	ref, placement, err := c[name].Parse(&b.Spec)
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
