package elbsim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// LoadBalancer is the kind of load balancer that a group serves.
type LoadBalancer string

const (
	ALB            LoadBalancer = "application"
	NLB            LoadBalancer = "network"
	NoLoadBalancer LoadBalancer = "none"
)

// TargetType says what a group's target IDs are.
type TargetType string

const (
	IPTargets       TargetType = "ip"
	InstanceTargets TargetType = "instance"
	LambdaTargets   TargetType = "lambda"
)

// CrossZone is a group's load_balancing.cross_zone.enabled.
type CrossZone string

const (
	CrossZoneInherited CrossZone = "use_load_balancer_configuration"
	CrossZoneOn        CrossZone = "true"
	CrossZoneOff       CrossZone = "false"
)

// GroupOptions describe a target group and its load balancer. The zero value is a group of IPv4
// addresses behind an ALB in DefaultVPC, whose targets are healthy as soon as they are registered.
type GroupOptions struct {
	// Name and ID, the last two parts of the ARN, are made up if empty.
	Name, ID string
	// VPC also decides the account, region and partition.
	VPC  string
	Type TargetType
	IPv6 bool
	// Port defaults to 80, and Protocol to HTTP, or to TCP behind an NLB.
	Port     int32
	Protocol string
	Tags     map[string]string
	// Attributes are reported on top of those that the other fields imply.
	Attributes map[string]string

	LoadBalancer LoadBalancer
	// Zones are those enabled on the load balancer; by default, all.
	Zones     []string
	CrossZone CrossZone
	// NLBCrossZone is the NLB's own setting. An ALB's is always on.
	NLBCrossZone   bool
	SecurityGroups []string

	// Quota replaces AWS's defaults: 1,000 targets, and on an NLB 500 a zone, or 500 in all when
	// cross-zone is on.
	Quota int
	// DeregistrationDelay is how long a target shows as draining. Zero means AWS's 300 s, and a
	// negative value none.
	DeregistrationDelay time.Duration

	// StartLag keeps a new target initial, and without traffic, for this long.
	StartLag time.Duration
	// StopLag keeps traffic going to a deregistered target for this long.
	StopLag time.Duration
	// ProbeInterval, if set when the group is added, takes health from real requests to the stand-ins.
	ProbeInterval time.Duration
	// ManualHealth keeps each target initial until SetHealth says otherwise.
	ManualHealth        bool
	HealthCheckDisabled bool
	// HealthCheckPort defaults to each target's own port.
	HealthCheckPort int32
}

// Target is one member of a group. Its identity is ID and port.
type Target struct {
	ID   string
	Port int32
	Zone string
	// ServerID is set in QUIC groups. A deregistration removes what is at the address, whichever ID it names.
	ServerID string
}

// String returns "id:port", with brackets around an IPv6 address.
func (t Target) String() string { return net.JoinHostPort(t.ID, strconv.Itoa(int(t.Port))) }

func (t Target) key() Target { return Target{ID: t.ID, Port: t.Port} }

// Group is a target group.
type Group struct {
	ARN, Name string

	sim     *Sim
	vpc     *VPC
	created time.Time

	// The simulator's lock guards the rest.
	opts    GroupOptions
	deleted bool
	// address is where the load balancer listens. It is empty until someone needs it.
	address string
	members map[Target]member
	// dictated holds what SetHealth said.
	dictated map[Target]Health
	// shifted has the zones that a zonal shift has taken out.
	shifted []string
	past    []snapshot
	turn    int
}

// AddGroup creates a target group.
func (s *Sim) AddGroup(opts GroupOptions) *Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addGroup(opts)
}

func (s *Sim) addGroup(opts GroupOptions) *Group {
	opts.Name = cmp.Or(opts.Name, fmt.Sprintf("group-%d", len(s.groups)+1))
	opts.ID = cmp.Or(opts.ID, fmt.Sprintf("%016x", rand.Uint64()))
	opts.Type = cmp.Or(opts.Type, IPTargets)
	opts.Port = cmp.Or(opts.Port, 80)
	opts.LoadBalancer = cmp.Or(opts.LoadBalancer, ALB)
	opts.CrossZone = cmp.Or(opts.CrossZone, CrossZoneInherited)
	if opts.LoadBalancer == NLB {
		opts.Protocol = cmp.Or(opts.Protocol, "TCP")
	}
	opts.Protocol = cmp.Or(opts.Protocol, "HTTP")

	g := &Group{
		Name: opts.Name, sim: s, vpc: s.vpc(opts.VPC), created: time.Now(), opts: opts,
		members: map[Target]member{}, dictated: map[Target]Health{},
	}
	g.ARN = g.arn("targetgroup/" + opts.Name + "/" + opts.ID)
	s.groups = append(s.groups, g)
	if opts.ProbeInterval > 0 {
		s.probers.Go(func() { g.keepProbing(opts.ProbeInterval) })
	}
	return g
}

func (g *Group) arn(resource string) string {
	return fmt.Sprintf("arn:%s:elasticloadbalancing:%s:%s:%s",
		partition(g.vpc.Region), g.vpc.Region, g.vpc.Account, resource)
}

// loadBalancerARN is empty if there is none. Each group has a load balancer to itself.
func (g *Group) loadBalancerARN() string {
	if g.opts.LoadBalancer == NoLoadBalancer {
		return ""
	}
	return g.arn(fmt.Sprintf("loadbalancer/%s/%s/%s", g.opts.LoadBalancer[:3], g.Name, g.opts.ID))
}

func (g *Group) crossZone() bool {
	if g.opts.CrossZone == CrossZoneInherited {
		return g.opts.LoadBalancer == ALB || g.opts.NLBCrossZone
	}
	return g.opts.CrossZone == CrossZoneOn
}

func (g *Group) enabledZones() []string {
	if len(g.opts.Zones) == 0 {
		return zones(g.vpc.Region)
	}
	return g.opts.Zones
}

func (g *Group) deregistrationDelay() time.Duration {
	return max(0, cmp.Or(g.opts.DeregistrationDelay, 300*time.Second))
}

// Configure changes a group's options. Its name, ID and VPC stay as they were.
func (g *Group) Configure(change func(*GroupOptions)) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	change(&g.opts)
}

// Delete deletes the group.
func (g *Group) Delete() {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.delete()
}

func (g *Group) delete() {
	g.deleted = true
	clear(g.members)
}

// Recreate deletes the group, and adds an empty one with the same name and options but a new ARN.
func (g *Group) Recreate() *Group {
	g.Delete()
	g.sim.mu.Lock()
	opts := g.opts
	g.sim.mu.Unlock()
	opts.ID = ""
	return g.sim.AddGroup(opts)
}

// Register adds targets by hand: outside the call log, the buckets and the faults, but under the
// same rules. It panics if AWS would refuse, since then the test is wrong.
func (g *Group) Register(targets ...Target) { g.byHand(g.register, targets) }

// Deregister removes targets by hand, as Register adds them.
func (g *Group) Deregister(targets ...Target) { g.byHand(g.deregister, targets) }

func (g *Group) byHand(edit func([]Target, time.Time) error, targets []Target) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	if err := edit(targets, time.Now()); err != nil {
		panic("elbsim: " + err.Error())
	}
}

// TargetHealth is a target with its state.
type TargetHealth struct {
	Target
	Health
	// Override is the state of its AdministrativeOverride.
	Override string
}

// Describe returns the registered and draining targets, sorted, as they are now.
func (g *Group) Describe() []TargetHealth {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	return g.describe(g.members, time.Now())
}

// Targets returns the targets that are registered and not draining, sorted, each as "id:port".
func (g *Group) Targets() []string {
	return g.targetsWhere(func(state State) bool { return state != Draining })
}

// TargetsIn is like Targets, for the targets in one state.
func (g *Group) TargetsIn(want State) []string {
	return g.targetsWhere(func(state State) bool { return state == want })
}

func (g *Group) targetsWhere(keep func(State) bool) []string {
	var targets []string
	for _, t := range g.Describe() {
		if keep(t.State) {
			targets = append(targets, t.String())
		}
	}
	slices.Sort(targets)
	return targets
}

// Holds returns an error unless Targets are exactly these, in any order.
func (g *Group) Holds(want ...string) error {
	want = slices.Sorted(slices.Values(want))
	if got := g.Targets(); !slices.Equal(got, want) {
		return fmt.Errorf("group %s holds [%s], want [%s]", g.Name, strings.Join(got, " "), strings.Join(want, " "))
	}
	return nil
}

// Calls returns the calls that named this group.
func (g *Group) Calls() Calls {
	return g.sim.Calls().Where(func(c Call) bool { return c.Group == g.ARN })
}
