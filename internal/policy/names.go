package policy

import (
	"slices"

	"hawser.dev/hawser/internal/problem"
)

// Names are the objects in a cloud that an Ingress or a Gateway asks to use.
type Names struct{ Certificates, Addresses, Subnets, WebACLs []string }

// CheckNames returns nil if, for each name, some rule of the namespace allows it.
func (p *Policy) CheckNames(namespace string, names Names) *problem.Error {
	if p == nil {
		return nil
	}
	var allowed Names
	for _, r := range p.Rules {
		if matchAny(r.Namespaces, namespace) {
			allowed.Certificates = append(allowed.Certificates, r.Certificates...)
			allowed.Addresses = append(allowed.Addresses, r.Addresses...)
			allowed.Subnets = append(allowed.Subnets, r.Subnets...)
			allowed.WebACLs = append(allowed.WebACLs, r.WebACLs...)
		}
	}
	for _, kind := range []struct {
		what, key      string
		named, allowed []string
		covers         func(allowed, name string) bool
	}{
		{"certificate", "certificates", names.Certificates, allowed.Certificates, match},
		{"address", "addresses", names.Addresses, allowed.Addresses, coversAddress},
		{"subnet", "subnets", names.Subnets, allowed.Subnets, match},
		{"web ACL", "webACLs", names.WebACLs, allowed.WebACLs, match},
	} {
		for _, name := range kind.named {
			if !slices.ContainsFunc(kind.allowed, func(allowed string) bool { return kind.covers(allowed, name) }) {
				return problem.Errorf(problem.Invalid, ReasonRefused, "namespace %s may not use the %s %s; "+
					"an administrator can list it under policy.rules[].%s in Hawser's configuration",
					namespace, kind.what, name, kind.key)
			}
		}
	}
	return nil
}

// coversAddress takes a pattern or a CIDR range, and an IPv4 address.
func coversAddress(allowed, address string) bool {
	return match(allowed, address) || coversSource(allowed, address+"/32")
}
