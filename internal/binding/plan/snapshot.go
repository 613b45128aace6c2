package plan

import (
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Set is a set of targets.
type Set = map[cloud.Target]bool

// Snapshot is what Kubernetes says of one pool, from caches or from uncached reads.
type Snapshot struct {
	// Bindings has each that names the pool or is in its Record, in the order of their keys.
	Bindings []Binding
	Drains   []Drain
	// Proofs has the answers to Result.Candidates, as far as they are in.
	Proofs map[resolve.Candidate]resolve.Proof
	// Theirs is nil unless another cluster's ledger for the pool is here, as after a restore. It has that one's targets.
	Theirs Set
	// Awaited means that another namespace's binding gets the pool if it falls free.
	Awaited bool
	// Stopping means that this process is about to end, perhaps for good.
	Stopping bool
}

// Binding is one binding in one pool.
type Binding struct {
	// Spec is what the ledger should say of it. Step fills in what follows from Result and Intent.
	Spec   v1beta1.LedgerBinding
	Role   Role
	Intent Intent
	Writes Writes
	// Refused means that the policy or the pool's owner keeps it out, even if Writes has another reason to pause it.
	Refused bool
	// Outsider means that it is the owner that does, and OnTrial that this is not known yet.
	Outsider, OnTrial bool
	// EditedAt is when this leader first saw it in the pool, or last saw it edited or deleted.
	EditedAt time.Time

	// Service is the name of the one that it binds. It is empty if it is Leaving.
	Service   string
	Exclusive bool
	// AdoptsAny means that it may take over targets that its namespace did not add, and that are not its pods or nodes.
	AdoptsAny bool
	Placement cloud.Placement
	// Inherits means that another controller left it a list of targets, which are Inherited.
	Inherits  bool
	Inherited []cloud.Target
	// RemovesAdopted means that deleting it removes all its targets, also those that were in the pool before it.
	RemovesAdopted bool
	// Failing means that its credentials do not work, and PoolGone that they say that the pool does not exist.
	Failing, PoolGone bool

	Result resolve.Result
}

// Role is what a binding is to a pool.
type Role uint8

const (
	// Live bindings name the pool.
	Live Role = iota
	// Stranded bindings named it, and now name something that does not work.
	// They add nothing, and keep what is alive: a typo must not cause an outage.
	Stranded
	// Leaving bindings were deleted or moved.
	Leaving
)

// Intent is what a binding's leaving means.
type Intent uint8

const (
	// Unasked is the intent until an uncached read has told.
	Unasked Intent = iota
	// Gone bindings were deleted or moved on purpose.
	Gone
	// Returning bindings were deleted, and their source will make them again.
	Returning
	// Abandoned bindings are gone, though nobody asked for their targets to go: their CRD was deleted.
	Abandoned
)

// Writes says which cloud writes may be made for a binding.
type Writes uint8

const (
	// AllWrites is the usual case.
	AllWrites Writes = iota
	// CleanUpOnly allows removing the targets that have ended or were withdrawn. The binding is refused.
	CleanUpOnly
	// NoWritesNow is a pause that will end.
	NoWritesNow
	// NoWritesEver is one that a deletion must not hang on.
	NoWritesEver
)

// PoolRead is what the load balancer says of the pool, with the calls that are under way.
type PoolRead struct {
	Info   cloud.Info
	Traits cloud.Traits
	// Members is nil until the pool has been read. Began and Ended frame the last read.
	Members      map[cloud.Target]cloud.Member
	Began, Ended time.Time
	// Failed are the members that the cloud could not set up. They are not among Members.
	Failed Set
	// LeftAt has when each target that left lately, or still drains, was first known to be out.
	LeftAt map[cloud.Target]time.Time
	// Detached means that the pool is known to have no load balancer.
	Detached bool
	// ZoningKnown means that Info.Zoned can be believed.
	ZoningKnown bool

	// Joining have a registration in flight. Leaving have a deregistration that was sent, and may still take effect.
	Joining, Leaving Set
	// InheritedAt is when this leader took the pool over from another, if it did.
	InheritedAt time.Time
	// Stagger is a few seconds that differ between clusters.
	Stagger time.Duration
}
