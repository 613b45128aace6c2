package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

func (r Rule) allowsSource(source string) bool {
	return slices.ContainsFunc(r.Sources, func(allowed string) bool { return coversSource(allowed, source) })
}

func coversSource(allowed, source string) bool {
	outer, err := netip.ParsePrefix(allowed)
	if err != nil {
		return match(allowed, source)
	}
	inner, err := netip.ParsePrefix(source)
	return err == nil && inner.Bits() >= outer.Bits() && outer.Contains(inner.Addr())
}

// validateSources refuses patterns for addresses, since 10.* would also match 10.0.0.0/7.
func (r Rule) validateSources(index int) error {
	for _, source := range r.Sources {
		if _, err := netip.ParsePrefix(source); err != nil && source != "*" && !strings.HasPrefix(source, "sg-") {
			return fmt.Errorf("policy.rules[%d].sources has %q; "+
				`write a security group's ID, "sg-*", a CIDR range such as 10.0.0.0/16, or "*"`, index, source)
		}
	}
	return nil
}
