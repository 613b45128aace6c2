package aws

import (
	"context"
	"maps"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// placement is one of the three things that a registration can say about an address's zone.
type placement int

const (
	inside placement = iota
	allZones
	inNodeZone
)

// placer chooses zones. It goes by subnets where it may read them, and otherwise
// by which calls AWS accepts. It never reads a refusal's wording, of which there are several.
type placer struct {
	// mu is never held during a call, since registrations for one group can run at the same time.
	mu sync.Mutex
	// tries has the addresses that are going through their options.
	tries map[string]try
	// learnt holds the placements that AWS accepted, by the smallest block that a subnet can be.
	learnt map[netip.Prefix]placement
	// allRefused is set for a group that takes no "all", such as an ALB's with cross-zone off.
	allRefused bool
}

// try has the placements that were refused for an address, and says when the last one was.
type try struct {
	refused []placement
	at      time.Time
}

// forgetTry is when an address starts again from its first option. By then it may be another pod's.
const forgetTry = 10 * time.Minute

type choice struct {
	placement placement
	zone      string
	// guessed means that the subnets are unknown, and more that another option is left.
	guessed, more bool
}

func (p *placer) choose(ctx context.Context, s *session, info cloud.Info, regs []cloud.Change) ([]choice, error) {
	choices := make([]choice, len(regs))
	if info.Instances {
		return choices, nil
	}
	vpc, known := s.network(info.Network).get(ctx)
	for i, r := range regs {
		options := p.options(r, vpc, known, len(regs) == 1)
		if len(options) == 0 {
			err := problem.Errorf(problem.Refused, problem.ReasonTargetRefused,
				"%s is outside the group's VPC and its node has no zone; label the node %s, or set zone: Auto",
				r.ID, annotation.ZoneID)
			err.Offenders = []string{r.Target.String()}
			return nil, err
		}
		choices[i] = choice{placement: options[0], guessed: !known, more: len(options) > 1}
		switch options[0] {
		case allZones:
			choices[i].zone = "all"
		case inNodeZone:
			choices[i].zone = s.nodeZone(ctx, vpc.subnets, r)
		case inside:
		}
	}
	return choices, nil
}

// options returns the placements that are left to try for an address, in order. The last is kept even if it was
// refused, since that may have been for another address of the call.
func (p *placer) options(r cloud.Change, vpc network, known, alone bool) []placement {
	p.mu.Lock()
	defer p.mu.Unlock()
	addr, _ := netip.ParseAddr(r.ID)
	options := p.outside(r, known || alone)
	if !known {
		options = p.likeliestFirst(addr, append([]placement{inside}, options...))
	} else if slices.ContainsFunc(vpc.subnets, func(sub subnet) bool { return sub.prefix.Contains(addr) }) {
		options = []placement{inside}
	}
	for len(options) > 1 && slices.Contains(p.refusals(r), options[0]) {
		options = options[1:]
	}
	return options
}

// refusals needs mu to be held.
func (p *placer) refusals(r cloud.Change) []placement {
	if last := p.tries[r.ID]; time.Since(last.at) < forgetTry {
		return last.refused
	}
	return nil
}

// outside lists the options for an address outside the VPC. AWS takes a real zone for
// any address, so a mixed call would succeed with it and hide that "all" was possible:
// it is the fallback only for an address whose case is certain.
func (p *placer) outside(r cloud.Change, certain bool) []placement {
	hasZone := r.NodeZone != "" || r.NodeZoneID != ""
	switch {
	case r.Placement.Zone == v1beta1.ZoneNode && !hasZone:
		return nil
	case r.Placement.Zone == v1beta1.ZoneNode:
		return []placement{inNodeZone}
	case r.Placement.Zone == v1beta1.ZoneAll || !hasZone:
		return []placement{allZones}
	case p.allRefused:
		return []placement{inNodeZone, allZones}
	case certain:
		return []placement{allZones, inNodeZone}
	}
	return []placement{allZones}
}

// likeliestFirst starts with what worked for the nearest address.
func (p *placer) likeliestFirst(addr netip.Addr, options []placement) []placement {
	nearest, likeliest := -1, inside
	for block, placed := range p.learnt {
		if n := commonBits(addr, block.Addr()); n > nearest || n == nearest && placed < likeliest {
			nearest, likeliest = n, placed
		}
	}
	if at := slices.Index(options, likeliest); at > 0 {
		options = append([]placement{likeliest}, slices.Delete(options, at, at+1)...)
	}
	return options
}

func commonBits(a, b netip.Addr) int {
	x, y := a.As16(), b.As16()
	for i := range x {
		if x[i] != y[i] {
			return 8*i + bits.LeadingZeros8(x[i]^y[i])
		}
	}
	return 128
}

// accepted learns from a call that succeeded.
func (p *placer) accepted(regs []cloud.Change, choices []choice) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, r := range regs {
		if c := choices[i]; c.placement != inside && r.Placement.Zone != v1beta1.ZoneNode &&
			r.Placement.Zone != v1beta1.ZoneAll {
			p.allRefused = c.placement == inNodeZone
		}
		if addr, err := netip.ParseAddr(r.ID); err == nil && choices[i].guessed {
			if p.learnt == nil || len(p.learnt) > 4096 {
				p.learnt = map[netip.Prefix]placement{}
			}
			size := 28
			if addr.Is6() {
				size = 64
			}
			p.learnt[netip.PrefixFrom(addr, size).Masked()] = choices[i].placement
		}
	}
	p.forget(regs)
}

// forget ends the tries of these addresses. The caller holds mu.
func (p *placer) forget(regs []cloud.Change) {
	for _, r := range regs {
		delete(p.tries, r.ID)
	}
}

// refused takes note of a refused call, and reports whether it is worth making again with other zones.
func (p *placer) refused(
	ctx context.Context, s *session, info cloud.Info, regs []cloud.Change, choices []choice,
) bool {
	if info.Instances {
		return false
	}
	p.mu.Lock()
	retried := slices.ContainsFunc(regs, func(r cloud.Change) bool { return len(p.refusals(r)) > 0 })
	p.mu.Unlock()
	if !retried && !choices[0].guessed {
		// A subnet may be new.
		s.network(info.Network).reload(ctx)
		if again, err := p.choose(ctx, s, info, regs); err == nil && !slices.Equal(again, choices) {
			return true
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(choices, func(c choice) bool { return c.more }) {
		p.forget(regs)
		return false
	}
	maps.DeleteFunc(p.tries, func(_ string, t try) bool { return time.Since(t.at) >= forgetTry })
	if p.tries == nil {
		p.tries = map[string]try{}
	}
	for i, r := range regs {
		refused := p.refusals(r)
		if !slices.Contains(refused, choices[i].placement) {
			refused = append(refused, choices[i].placement)
		}
		p.tries[r.ID] = try{refused: refused, at: time.Now()}
	}
	return true
}
