package cloud

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
)

// Name names a kind of cloud.
type Name string

// The clouds.
const (
	AWS     Name = "aws"
	Octavia Name = "octavia"
)

// PoolID identifies a pool by its resolved ARN or ID.
type PoolID struct {
	Cloud Name
	ID    string
}

// Access says whose credentials reach a pool. The zero value is Hawser's own.
type Access struct {
	Credentials         string
	RoleARN, ExternalID string
}

// Ref is a pool as a binding names it: by ID, or else by Name and Region.
type Ref struct {
	PoolID
	Name, Region string
	Access
}

// Placement is what a binding says about where its targets are. Each cloud reads its own fields.
type Placement struct {
	Zone     v1beta1.Zone
	SubnetID string
	// Weight is the binding's part of the pool's requests, if it is Weighted.
	Weighted bool
	Weight   int
}

// Info describes a pool.
type Info struct {
	// Instances is true for a pool of instances, and false for one of addresses.
	Instances bool
	Family    Family
	// Network is the VPC or subnet of the pool.
	Network  string
	Balancer v1beta1.Balancer
	// Protocol is that of the Service's port that the pool leads to. It is empty if it is not known.
	Protocol corev1.Protocol
	// QUIC means that each target needs a server ID.
	QUIC bool
	// Assumed means that the cloud would not say. The engine then goes by the pool's members.
	Assumed bool

	// Detached means that the pool has no load balancer.
	Detached bool
	// CheckPort is the port of health checks, or 0 for each target's own.
	CheckPort int32
	// CheckSources says where health checks come from. Only Inspect sets it.
	CheckSources string
	// FailAfter is how long the health check takes to call a dead target unhealthy, or 0 if that is not known.
	FailAfter time.Duration
	// Warning is what may stop traffic to a target that was given a zone.
	Warning string
}

// JudgedBy returns the Info of a pool with these members. They matter only if it was Assumed.
func (i Info) JudgedBy(members []Member) Info {
	if i.Assumed && len(members) > 0 {
		i.Family = FamilyOf(members[0].ID)
		i.Instances, i.QUIC = i.Family == "", members[0].ServerID != 0
	}
	return i
}

// Registration is a target to add, with what a cloud may need to place it.
type Registration struct {
	Target
	// Name is the pod's or node's name, for clouds whose members have one.
	Name string
	// NodeZone is the zone's name in the cluster's own account. NodeZoneID is the same in all.
	NodeZone, NodeZoneID string
	// AtNodePort means that its port is a Service's node port.
	AtNodePort bool
	// MemberWeight counts if the Placement is Weighted.
	MemberWeight int
	Placement
}

// Removal is a set of members to take out. A member's Zone and Handle are empty when unknown.
type Removal struct {
	Members []Member
	// Exclusive allows a cloud to send the whole remaining list in one write.
	Exclusive bool
}

// Cloud opens pools. It is safe for concurrent use.
type Cloud interface {
	Traits() Traits
	// Budget names the allowance of calls that ref draws on, without I/O. "" means that calls are not rationed.
	Budget(ref Ref) string
	// Find returns the ID of a pool that ref names by Name.
	Find(ctx context.Context, ref Ref) (string, error)
	// Pool does no I/O. The engine keeps the result for as long as ref is in use.
	Pool(ref Ref) Pool
}

// Pool is one pool in a cloud. One read, one Register and one Deregister may
// run at the same time, never for the same target. Each sets its own time
// limit, and sends no write once ctx is done or Fenced(ctx) fails. Errors are *problem.Error.
type Pool interface {
	Describe(ctx context.Context) (Info, error)
	// List returns every member, or an error.
	List(ctx context.Context) ([]Member, error)
	// Register succeeds for targets that are present already. It returns the zones that it gave, if any.
	Register(ctx context.Context, info Info, targets []Registration) (map[Target]string, error)
	// Deregister succeeds for members that are absent already.
	Deregister(ctx context.Context, removal Removal) error
}

// Inspector is a Pool that can say more than Describe does, at the price of more calls.
type Inspector interface {
	Inspect(ctx context.Context) (Info, error)
}

// Inspect returns all that a pool can say of itself.
func Inspect(ctx context.Context, p Pool) (Info, error) {
	if inspector, ok := p.(Inspector); ok {
		return inspector.Inspect(ctx)
	}
	return p.Describe(ctx)
}

// Weigher is a Pool whose members have weights.
type Weigher interface {
	// SetWeights skips the targets that are not in the pool. It may run beside any other call.
	SetWeights(ctx context.Context, weights map[Target]int) error
}

// SetWeights changes the weights of members, in a cloud whose Traits have a MaxWeight.
func SetWeights(ctx context.Context, p Pool, weights map[Target]int) error {
	if weigher, ok := p.(Weigher); ok {
		return weigher.SetWeights(ctx, weights)
	}
	return errors.ErrUnsupported
}

// Description is what a cloud says of one pool.
type Description struct {
	Info Info
	Err  error
}

// BatchDescriber is a Cloud that can describe several pools of one budget in one call.
type BatchDescriber interface {
	// DescribeAll answers in the order of ids. One pool's fault, such as being gone, may fail the whole call.
	DescribeAll(ctx context.Context, access Access, ids []string) ([]Description, error)
}

// DescribeAll describes several pools of a cloud whose Traits allow that.
func DescribeAll(ctx context.Context, c Cloud, access Access, ids []string) ([]Description, error) {
	if batching, ok := c.(BatchDescriber); ok {
		return batching.DescribeAll(ctx, access, ids)
	}
	return nil, errors.ErrUnsupported
}

type fenceKey struct{}

// WithFence attaches a check that fails once this process may no longer write.
func WithFence(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, check)
}

// Fenced returns an error if no write may be sent now. A process that was
// paused can wake after its lease has run out, before anything cancels ctx.
func Fenced(ctx context.Context) error {
	if check, ok := ctx.Value(fenceKey{}).(func() error); ok {
		if err := check(); err != nil {
			return err
		}
	}
	return ctx.Err()
}
