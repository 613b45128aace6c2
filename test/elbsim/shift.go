package elbsim

import "slices"

const noOverride = "no_override"

// StartZonalShift moves the load balancer's traffic away from a zone. The targets there keep their health.
func (g *Group) StartZonalShift(zone string) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.shifted = append(g.shifted, zone)
}

// EndZonalShift sends traffic to a zone again.
func (g *Group) EndZonalShift(zone string) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.shifted = slices.DeleteFunc(g.shifted, func(shifted string) bool { return shifted == zone })
}

// override returns the state of a member's AdministrativeOverride.
func (g *Group) override(m member) string {
	switch {
	case !slices.Contains(g.shifted, m.zone):
		return noOverride
	case g.crossZone():
		return "zonal_shift_active"
	}
	return "zonal_shift_delegated_to_dns"
}
