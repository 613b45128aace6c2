package firewall

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// A target waits for rules that are being made. If one cannot be made, the target stays out only where the rules that
// exist show that it would get no requests. In doubt it goes in, and the load balancer's health check decides.

// mayRegister is for a target that has been located.
func (u *update) mayRegister(port int32, where cloud.Location, choice Choice, overLimit []cloud.Rule) bool {
	lacking := slices.DeleteFunc(slices.Clone(overLimit), func(rule cloud.Rule) bool { return !rule.Opens(port) })
	open, refused := false, false
	for _, rule := range choice.Rules {
		state := u.state(rule)
		switch {
		case !state.open && state.err.error() == nil:
			return false
		case !rule.Opens(port):
		case state.open:
			open = true
		case state.err.kind == problem.Refused:
			refused = true // Its source does not exist here, and so is not the load balancer.
		default:
			lacking = append(lacking, rule)
		}
	}
	if len(lacking) == 0 && (open || !refused && !choice.Partial) {
		return true
	}

	var present []cloud.ListedRule
	for _, group := range where.Groups {
		present = append(present, u.listing(group)...)
	}
	switch {
	case u.unlisted:
		return u.region.reading.lasting() != nil
	case u.checksTraffic(port):
		return open || slices.ContainsFunc(present, func(rule cloud.ListedRule) bool {
			// The members of a group usually let each other in, and the load balancer is not one of them.
			return rule.LetsIn("tcp", port) && !slices.Contains(where.Groups, rule.Source)
		})
	}
	// It could pass its health check and drop every request, so only a rule that surely does the same will do.
	if len(lacking) == 0 {
		lacking = u.earlierRules(port, where)
	}
	return len(lacking) > 0 && !slices.ContainsFunc(lacking, func(rule cloud.Rule) bool {
		return !slices.ContainsFunc(
			present,
			func(have cloud.ListedRule) bool { return have.Covers(rule.At(port).Permission) },
		)
	})
}

// checksTraffic reports whether the health check takes the same way to a target as its requests do.
func (u *update) checksTraffic(port int32) bool {
	return (u.Pool.CheckPort == 0 || u.Pool.CheckPort == port) && u.Pool.Protocol != corev1.ProtocolUDP
}

// earlierRules returns those of the claim's rules that may be letting requests in to a target which lacks its own.
func (u *update) earlierRules(port int32, where cloud.Location) (rules []cloud.Rule) {
	for rule, need := range u.needs {
		if need != Unneeded && rule.Opens(port) && where.MayBeIn(rule.Group) {
			rules = append(rules, rule)
		}
	}
	return rules
}
