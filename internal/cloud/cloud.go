package cloud

import (
	"context"
	"net/netip"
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
	HAProxy Name = "haproxy"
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
	// CheckPort is where a member is checked, or 0 for its own port.
	CheckPort int32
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
	Network string
	// Ranges are the addresses of that Network. Only a Full description has them, and only if the cloud will say.
	// Pools may share the slice, so it must not be changed.
	Ranges   []netip.Prefix
	Balancer v1beta1.Balancer
	// Protocol is that of the Service's port that the pool leads to. It is empty if it is not known.
	Protocol corev1.Protocol
	// QUIC means that each target needs a server ID.
	QUIC bool
	// Assumed means that the cloud would not say. The engine then goes by the pool's members.
	Assumed bool

	// IgnoresWeights names what takes members' weights and does not go by them. It is empty if they work.
	IgnoresWeights string
	// Detached means that the pool has no load balancer.
	Detached bool
	// Zoned means that a request which enters a zone with no target fails. A Brief description does not have it.
	Zoned bool
	// CheckPort is the port of health checks, or 0 for each target's own.
	CheckPort int32
	// CheckPortUnread means that this comes from a ledger which lacks CheckPort.
	CheckPortUnread bool
	// CheckSources says where health checks come from. Only a Full description has it.
	CheckSources string
	// FailAfter is how long the health check takes to call a dead target unhealthy, or 0 if that is not known.
	FailAfter time.Duration
	// Warning is what may stop traffic to a target that was given a zone. Traits.Caution says when it applies.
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
