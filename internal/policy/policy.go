// Package policy decides which namespaces may bind which pools.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// ReasonRefused is the reason of a binding that the policy does not allow.
const ReasonRefused = "RefusedByPolicy"

// Policy lists what is allowed. One without rules allows nothing. A nil Policy refuses no request, and the
// engine then keeps namespaces apart by itself.
type Policy struct {
	Rules []Rule `json:"rules"`
}

// Rule allows its namespaces to bind its pools. In each list, * stands for any text.
type Rule struct {
	Namespaces []string `json:"namespaces"`
	// Pools are target group ARNs, Octavia pool IDs, and HAProxy backends as NAME/BACKEND.
	Pools       []string `json:"pools"`
	Roles       []string `json:"roles"`
	Credentials []string `json:"credentials"`
	Exclusive   bool     `json:"exclusive"`
	// Adopt allows taking over targets in the pool that are not the namespace's own pods or nodes. So does Exclusive.
	Adopt bool `json:"adopt"`
	// Sources are who networking may let in: security groups, and CIDR ranges with all that lies within them.
	Sources []string `json:"sources"`
	// Ports are what networking may open: numbers, ranges, or * for all. Without any, only the ports of the binding's
	// targets and of their health check.
	Ports []string `json:"ports"`
	// MaxRules is how many rules each of the namespaces may have in one security group.
	MaxRules *int `json:"maxRules"`
	// Certificates, Addresses, Subnets and WebACLs are what an Ingress or a Gateway may name, besides its class's own.
	Certificates []string `json:"certificates"`
	Addresses    []string `json:"addresses"`
	Subnets      []string `json:"subnets"`
	WebACLs      []string `json:"webACLs"`
}

// Request is what a binding asks for.
type Request struct {
	Namespace string
	Ref       cloud.Ref
	Exclusive bool
	Adopt     bool
	// Sources are those that the binding's networking lets in.
	Sources []string
	// NamePattern is the cloud's trait. It is needed while Ref has only a name.
	NamePattern func(ids string) (names string, possible bool)
}

// Validate reports rules that could never match.
func (p *Policy) Validate() error {
	if p == nil {
		return nil
	}
	var errs []error
	for i, r := range p.Rules {
		if len(r.Namespaces) == 0 || len(r.Pools) == 0 {
			errs = append(errs, fmt.Errorf(`policy.rules[%d] needs both namespaces and pools; write ["*"] for all`, i))
		}
		errs = append(errs, r.validateSources(i), r.validatePorts(i))
	}
	return errors.Join(errs...)
}

// Check returns nil if one rule allows the whole request. A pool named by name
// passes if its ID could match, and is checked again once the ID is known.
func (p *Policy) Check(req Request) *problem.Error {
	if p == nil {
		return nil
	}
	lacks := "bind " + req.Ref.ID + req.Ref.Name
	for _, r := range p.covering(req) {
		if lacks = r.lacks(req); lacks == "" {
			return nil
		}
	}
	return problem.Errorf(problem.Invalid, ReasonRefused,
		"namespace %s may not %s; an administrator can allow it under policy.rules in Hawser's configuration",
		req.Namespace, lacks)
}

// covering returns the rules for the request's namespace and pool.
func (p *Policy) covering(req Request) (rules []Rule) {
	for _, r := range p.Rules {
		if matchAny(r.Namespaces, req.Namespace) && r.coversPool(req) {
			rules = append(rules, r)
		}
	}
	return rules
}

// lacks finishes "may not" with something that the request asks for and the rule does not allow, or returns "".
func (r Rule) lacks(req Request) string {
	switch {
	case req.Ref.RoleARN != "" && !matchAny(r.Roles, req.Ref.RoleARN):
		return "use the role " + req.Ref.RoleARN
	case req.Ref.Credentials != "" && !matchAny(r.Credentials, req.Ref.Credentials):
		return fmt.Sprintf("use the credentials %q", req.Ref.Credentials)
	case req.Exclusive && !r.Exclusive:
		return "use Exclusive ownership on this pool"
	case req.Adopt && !r.Adopt && !r.Exclusive:
		return "adopt others' targets in this pool"
	}
	for _, source := range req.Sources {
		if !r.allowsSource(source) {
			return "open its targets' security groups to the source " + source
		}
	}
	return ""
}

// CheckNewPools returns nil if a namespace could bind a pool that has yet to be built with these credentials.
// Only a pattern can match its ID, and each binding is checked again once that is known.
func (p *Policy) CheckNewPools(namespace, credentials string) *problem.Error {
	return p.Check(Request{
		Namespace:   namespace,
		Ref:         cloud.Ref{Name: "new pools", Access: cloud.Access{Credentials: credentials}},
		NamePattern: func(ids string) (string, bool) { return "*", strings.Contains(ids, "*") },
	})
}

func (r Rule) coversPool(req Request) bool {
	if req.Ref.ID != "" || req.NamePattern == nil {
		return matchAny(r.Pools, req.Ref.ID)
	}
	return slices.ContainsFunc(r.Pools, func(pattern string) bool {
		names, possible := req.NamePattern(pattern)
		return possible && match(names, req.Ref.Name)
	})
}

func matchAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return match(p, text) })
}

// match is path.Match with a * that crosses slashes, which ARNs are full of.
func match(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if !ok {
			return false
		}
		_, text, ok = strings.Cut(text, part)
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
