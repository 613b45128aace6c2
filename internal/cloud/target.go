// Package cloud is the interface between the engine and the clouds, and the vocabulary that they share.
package cloud

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Target is an address or an instance, at a port. Addresses are in canonical form.
type Target struct {
	ID   string
	Port int32
	// ServerID is set in a QUIC group, so that a new pod at an old address is another target.
	ServerID ServerID
}

// Address returns the target without its server ID.
func (t Target) Address() Target { return Target{ID: t.ID, Port: t.Port} }

// ServerID is what a load balancer routes QUIC connections by. Zero means none.
type ServerID uint64

// ParseServerID reads what String wrote.
func ParseServerID(text string) (ServerID, error) {
	if text == "" {
		return 0, nil
	}
	digits, prefixed := strings.CutPrefix(text, "0x")
	id, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || !prefixed {
		return 0, fmt.Errorf("the server ID %q is not 0x and 16 hexadecimal digits", text)
	}
	return ServerID(id), nil
}

// String is empty for none.
func (id ServerID) String() string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("0x%016x", uint64(id))
}

// NewTarget makes a Target. One IPv6 address has many spellings, and two spellings
// would read as one target missing and one foreign.
func NewTarget(id string, port int32) Target {
	if addr, err := netip.ParseAddr(id); err == nil {
		id = addr.Unmap().String()
	}
	return Target{ID: id, Port: port}
}

// ParseTarget reads what String wrote.
func ParseTarget(text string) (Target, error) {
	address, server, _ := strings.Cut(text, "/")
	id, digits, err := net.SplitHostPort(address)
	if err != nil {
		return Target{}, fmt.Errorf("target %q is not id:port", text)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || id == "" || port == 0 {
		return Target{}, fmt.Errorf("target %q needs an ID and a port from 1 to 65535", text)
	}
	t := NewTarget(id, int32(port))
	t.ServerID, err = ParseServerID(server)
	return t, err
}

func (t Target) String() string {
	address := net.JoinHostPort(t.ID, strconv.Itoa(int(t.Port)))
	if t.ServerID == 0 {
		return address
	}
	return address + "/" + t.ServerID.String()
}

// CompareTargets orders targets by ID, then port.
func CompareTargets(a, b Target) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port), cmp.Compare(a.ServerID, b.ServerID))
}

// SortedTargets returns the keys of m in order.
func SortedTargets[V any](m map[Target]V) []Target {
	keys := make([]Target, 0, len(m))
	for t := range m {
		keys = append(keys, t)
	}
	slices.SortFunc(keys, CompareTargets)
	return keys
}

// State is what the load balancer thinks of a member.
type State string

// The states. All but Draining count as registered.
const (
	Initial   State = "initial"
	Healthy   State = "healthy"
	Unhealthy State = "unhealthy"
	// Unchecked members get traffic, but the pool has no health check.
	Unchecked State = "unchecked"
	// Unused members get no traffic: there is no load balancer, or none in their zone.
	Unused   State = "unused"
	Draining State = "draining"
)

// Serving reports whether the load balancer sends requests to a member in this state.
func (s State) Serving() bool { return s == Healthy || s == Unchecked }

// Member is a target as the cloud lists it.
type Member struct {
	Target
	Zone  string
	State State
	// Reason and Message are the cloud's own words for State.
	Reason, Message string
	// Stopped means that the member's machine is stopped or gone, whatever State says.
	Stopped bool
	// Shifted means that the load balancer has moved traffic away from its zone, whatever State says.
	Shifted bool
	// Detached means that it is Unused because the pool has no load balancer.
	Detached bool
	// Failed means that the cloud could not set it up. It does not count as registered, yet it has to be deleted.
	Failed bool
	// Marked means that the cloud has it as added by this cluster.
	Marked bool
	// Incomplete means that a registration would still add to it: some node of the load balancer lacks it.
	Incomplete bool
	// PartlyServes means that some node of the load balancer sends to it, although State is that of a worse one.
	PartlyServes bool
	// Stuck says why its pool or its load balancer has stopped taking changes. It is empty if neither has.
	Stuck string
	// Weight is its part of the requests, in a cloud whose members have one.
	Weight int
	// Handle is the cloud's own ID for the member, where it has one.
	Handle string
}

// Serves reports whether the load balancer sends new requests to the member.
func (m Member) Serves() bool { return (m.State.Serving() || m.PartlyServes) && !m.Shifted }

// Family is an IP family.
type Family string

// The families.
const (
	IPv4 Family = "IPv4"
	IPv6 Family = "IPv6"
)

// FamilyOf returns the family of an address, or "" for anything else.
func FamilyOf(id string) Family {
	switch addr, err := netip.ParseAddr(id); {
	case err != nil:
		return ""
	case addr.Unmap().Is4():
		return IPv4
	}
	return IPv6
}
