package cloud

import (
	"cmp"
	"context"
	"fmt"

	"hawser.dev/hawser/internal/problem"
)

// MaxPort is the highest port.
const MaxPort = 65535

// Permission lets one source reach a range of ports.
type Permission struct {
	// Protocol is "tcp" or "udp".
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

// Covers reports whether p lets in all that other does, from the very same source.
func (p Permission) Covers(other Permission) bool {
	return p.Source == other.Source && p.Protocol == other.Protocol &&
		p.FromPort <= other.FromPort && p.ToPort >= other.ToPort
}

// Rule is a Permission in a security group. A group can have each only once, whoever made it.
type Rule struct {
	Group string
	Permission
}

func (r Rule) String() string { return r.Permission.String() + " in " + r.Group }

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

// RuleTag is what a cluster's tag says of a rule.
type RuleTag string

// The tags.
const (
	Untagged  RuleTag = ""
	Needed    RuleTag = "needed"
	Releasing RuleTag = "releasing"
)

// ListedRule is a rule as the cloud lists it.
type ListedRule struct {
	Rule
	// ID is the cloud's own. It is empty for a rule that does not exist yet.
	ID     string
	Keeper Keeper
	// Tag is this cluster's. The next two sum up those of all other clusters.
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
	// Network is the pool's VPC.
	Network string
	// Serverless means that it is a pod with a machine to itself, which the cloud does not show.
	Serverless bool
	// PodUID tells a pod from an earlier one at its address, which may have had another interface.
	PodUID string
}

// Location is an endpoint's security group, or why none was found.
type Location struct {
	Group string
	Err   *problem.Error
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

// FirewallProber is a Firewalls that can ask whether writes are allowed, and change nothing.
type FirewallProber interface {
	// Try returns an error for each write to the rule that would be denied. Without an ID, only making it is tried.
	Try(ctx context.Context, region string, rule ListedRule) []error
}
