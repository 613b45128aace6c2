package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/problem"
)

// MaxPort is the highest port.
const MaxPort = 65535

// AnyProtocol is that of a rule which lets everything in.
const AnyProtocol = "-1"

// Permission lets one source reach a range of ports.
type Permission struct {
	// Protocol is "tcp" or "udp". Others' rules may have any, or AnyProtocol.
	Protocol         string
	FromPort, ToPort int32
	// Source is a security group's ID, or a CIDR range in canonical form.
	Source string
}

func (p Permission) String() string {
	ports := fmt.Sprintf("ports %d-%d", p.FromPort, p.ToPort)
	if p.FromPort == p.ToPort {
		ports = fmt.Sprintf("port %d", p.FromPort)
	}
	return fmt.Sprintf("%s %s from %s", p.Protocol, ports, p.Source)
}

// FromAddresses reports whether the source is a range of addresses.
func (p Permission) FromAddresses() bool { return strings.Contains(p.Source, "/") }

// Opens reports whether a port is among p's.
func (p Permission) Opens(port int32) bool { return p.FromPort <= port && port <= p.ToPort }

// LetsIn reports whether p's source can reach a port.
func (p Permission) LetsIn(protocol string, port int32) bool {
	return p.Protocol == AnyProtocol || p.Protocol == protocol && p.Opens(port)
}

// Covers reports whether p surely lets in all that other does.
func (p Permission) Covers(other Permission) bool {
	outer, _ := netip.ParsePrefix(p.Source)
	inner, _ := netip.ParsePrefix(other.Source)
	everyone := outer.IsValid() && outer.Bits() == 0 && !other.FromAddresses()
	source := p.Source == other.Source || everyone || outer.Contains(inner.Addr()) && outer.Bits() <= inner.Bits()
	return source && p.LetsIn(other.Protocol, other.FromPort) && p.LetsIn(other.Protocol, other.ToPort)
}

// Rule is a Permission in a security group. A group can have each only once, whoever made it.
type Rule struct {
	Group string
	Permission
}

func (r Rule) String() string { return r.Permission.String() + " in " + r.Group }

// At returns the rule for one port alone.
func (r Rule) At(port int32) Rule {
	r.FromPort, r.ToPort = port, port
	return r
}

// RuleUse is a rule, with the port of some targets that need it.
type RuleUse struct {
	Rule
	// TargetPort is 0 if it is not known, and NoTarget for a rule that is on its way out.
	TargetPort int32
}

// NoTarget is the TargetPort of a rule that none needs.
const NoTarget = -1

// CompareRules orders rules by group, then source, protocol and ports.
func CompareRules(a, b Rule) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Protocol, b.Protocol),
		cmp.Compare(a.FromPort, b.FromPort), cmp.Compare(a.ToPort, b.ToPort))
}

// Keeper says who looks after a rule.
type Keeper int

const (
	// KeptBySomeoneElse rules are never touched.
	KeptBySomeoneElse Keeper = iota
	// KeptByHawser rules have a tag for each cluster that needs them.
	KeptByHawser
	// KeptByOtherController rules have the mark by which the AWS Load Balancer Controller revokes them.
	KeptByOtherController
)

// RuleTag is what the tag of one install of Hawser says of a rule.
type RuleTag string

// The tags.
const (
	Untagged  RuleTag = ""
	Needed    RuleTag = "needed"
	Releasing RuleTag = "releasing"
	// ClusterWide is a tag that names only the cluster, as the first releases wrote it. Tagging the rule replaces it.
	ClusterWide RuleTag = "cluster-wide"
)

// ListedRule is a rule as the cloud lists it.
type ListedRule struct {
	Rule
	// ID is the cloud's own. It is empty for a rule that does not exist yet.
	ID     string
	Keeper Keeper
	// Tag is this install's. The next two sum up those of all others, in this cluster or another.
	Tag                               RuleTag
	NeededByOthers, ReleasingByOthers bool
	// TakenOver means that it was once the other controller's.
	TakenOver bool
}

// RuleAction is a write to a rule.
type RuleAction string

// The actions.
const (
	// Authorize makes the rule, tagged as Needed.
	Authorize RuleAction = "authorize"
	// TagNeeded and TagReleasing set this cluster's tag, and Untag removes it.
	TagNeeded    RuleAction = "tag as needed"
	TagReleasing RuleAction = "tag as releasing"
	Untag        RuleAction = "untag"
	// TakeOver tags the rule as Needed, and takes the other controller's mark off. HandBack is the reverse.
	TakeOver RuleAction = "take over"
	HandBack RuleAction = "hand back"
	Revoke   RuleAction = "revoke"
)

// NetworkEndpoint is a target's instance or address, with what helps to find its network interface.
type NetworkEndpoint struct {
	// ID is the target's.
	ID string
	// Instance is the machine that it runs on, if that is known.
	Instance string
	// Host is the address of that machine, if the interface has to be found by it.
	Host string
	// Network is the pool's VPC.
	Network string
	// Serverless means that it is a pod with a machine to itself, which the cloud does not show.
	Serverless bool
	// PodUID tells a pod from an earlier one at its address, which may have had another interface.
	PodUID string
}

// Location is where an endpoint's rules go.
type Location struct {
	// Groups are all that its interface has, and Candidates those of them that could take its rules.
	Groups, Candidates []string
	// Group is set if there is one candidate. Otherwise Err says why not.
	Group string
	Err   *problem.Error
}

// MayBeIn reports whether the endpoint is in a security group, or its groups are not known.
func (l Location) MayBeIn(group string) bool {
	return len(l.Groups) == 0 || slices.Contains(l.Groups, group)
}

// Firewalls are a cloud's security groups.
type Firewalls interface {
	// Region names the part of the cloud that a pool's targets are in, or returns "" for another cloud's pool.
	Region(PoolID) string
	// Locate has an answer for each endpoint, unless it fails as a whole.
	Locate(ctx context.Context, region string, endpoints []NetworkEndpoint) (map[NetworkEndpoint]Location, error)
	// Rules returns the inbound rules of some groups. A group that does not exist has none.
	Rules(ctx context.Context, region string, groups []string) ([]ListedRule, error)
	// Change does one thing to rules of one group. It sends nothing once Fenced(ctx) fails. An
	// error of the kind Again means that a rule was not as listed.
	Change(ctx context.Context, region string, action RuleAction, rules []ListedRule) error
}

// FirewallInspector is a Firewalls with what hawser check needs besides. It changes nothing.
type FirewallInspector interface {
	Firewalls
	// Tagged returns the rules that have this install's tag, in all groups. An empty region means the default one.
	Tagged(ctx context.Context, region string) ([]ListedRule, error)
	// Try returns an error for each write to the rule that would be denied. Without an ID, only making it is tried.
	Try(ctx context.Context, region string, rule ListedRule) []error
}
