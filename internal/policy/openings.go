package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hawser.dev/hawser/internal/cloud"
)

// Openings says which security group rules one binding may have. The zero value stands for no policy.
type Openings struct {
	policed bool
	rules   []Rule
}

// Openings returns what the rules that allow a request say. If none does, it goes by those that cover its pool.
func (p *Policy) Openings(req Request) Openings {
	if p == nil {
		return Openings{}
	}
	covering := p.covering(req)
	allowing := slices.DeleteFunc(slices.Clone(covering), func(r Rule) bool { return r.lacks(req) != "" })
	if len(allowing) == 0 {
		return Openings{policed: true, rules: covering}
	}
	return Openings{policed: true, rules: allowing}
}

// Allows reports whether a rule may be made. usual means that it needs no entry in ports: it is for the port of a
// target or of its health check, or was taken over.
func (o Openings) Allows(p cloud.Permission, usual bool) bool {
	if !o.policed {
		return usual || !p.FromAddresses()
	}
	return slices.ContainsFunc(o.rules, func(r Rule) bool {
		return r.allowsSource(p.Source) && (r.listsPorts(p) || usual && len(r.Ports) == 0)
	})
}

// Forbids reports whether the policy lists other sources or ports, and so rules this out in so many words.
// One that is silent on it may only be mistyped or unfinished.
func (o Openings) Forbids(p cloud.Permission) bool {
	leavesRoom := func(r Rule) bool {
		return (len(r.Sources) == 0 || r.allowsSource(p.Source)) && (len(r.Ports) == 0 || r.listsPorts(p))
	}
	return len(o.rules) > 0 && !slices.ContainsFunc(o.rules, leavesRoom)
}

// MaxRules returns how many rules the namespace may have in one security group, and whether there is a limit.
func (o Openings) MaxRules() (most int, limited bool) {
	for _, r := range o.rules {
		if r.MaxRules == nil {
			return 0, false
		}
		most = max(most, *r.MaxRules)
	}
	return most, len(o.rules) > 0
}

func (r Rule) listsPorts(p cloud.Permission) bool {
	return slices.ContainsFunc(r.Ports, func(text string) bool {
		from, to, valid := parsePorts(text)
		return valid && from <= p.FromPort && p.ToPort <= to
	})
}

// parsePorts reads 8080, 30000-32767 or *.
func parsePorts(text string) (from, to int32, valid bool) {
	if text == "*" {
		return 0, cloud.MaxPort, true
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
	if low == 1 && high > 1 {
		low = 0 // People write 1-65535 for all ports, and EC2 writes 0-65535.
	}
	return int32(low), int32(high), lowErr == nil && highErr == nil && low <= high && high > 0
}

func (r Rule) validatePorts(index int) error {
	for _, text := range r.Ports {
		if _, _, valid := parsePorts(text); !valid {
			return fmt.Errorf(
				`policy.rules[%d].ports has %q; write a port such as 8080, a range such as 30000-32767, or "*"`,
				index,
				text,
			)
		}
	}
	return nil
}
