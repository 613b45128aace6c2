package elbsim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// State is a target's state, as AWS spells it.
type State string

const (
	Initial           State = "initial"
	Healthy           State = "healthy"
	Unhealthy         State = "unhealthy"
	UnhealthyDraining State = "unhealthy.draining"
	Draining          State = "draining"
	Unused            State = "unused"
	Unavailable       State = "unavailable"
)

// Health is a state with its reason code, such as "Target.Timeout".
type Health struct {
	State  State
	Reason string
}

var descriptions = map[string]string{
	"Elb.RegistrationInProgress":      "Target registration is in progress",
	"Elb.InitialHealthChecking":       "Initial health checks in progress",
	"Elb.InternalError":               "Health checks failed due to an internal error",
	"Target.ResponseCodeMismatch":     "Health checks failed with these codes: [503]",
	"Target.Timeout":                  "Request timed out",
	"Target.FailedHealthChecks":       "Health checks failed",
	"Target.DeregistrationInProgress": "Target deregistration is in progress",
	"Target.NotRegistered":            "Target is not registered to the target group",
	"Target.InvalidState":             "Target is in the stopped or terminated state",
	"Target.HealthCheckDisabled":      "Health checks are disabled",
}

func (g *Group) description(h Health) string {
	switch {
	case h.Reason != "Target.NotInUse":
		return descriptions[h.Reason]
	case g.opts.LoadBalancer == NoLoadBalancer:
		return "Target group is not configured to receive traffic from the load balancer"
	}
	return "Target is in an Availability Zone that is not enabled for the load balancer"
}

// member is a registered or draining target.
type member struct {
	// zone is where the target is, or "all".
	zone     string
	serverID string
	// deregistered is zero until then.
	registered, deregistered time.Time
	// trafficUntil is when requests stop reaching a target that was deregistered while in service.
	trafficUntil time.Time
	// dictated comes from SetHealth, and probed from health checks.
	dictated, probed Health
	failedProbes     int
}

// snapshot holds a group's members as they were until a change.
type snapshot struct {
	until   time.Time
	members map[Target]member
}

// beforeChange keeps what lagging reads will need.
func (g *Group) beforeChange(now time.Time) {
	lag := g.sim.opts.ReadLag
	g.past = slices.DeleteFunc(g.past, func(s snapshot) bool { return now.Sub(s.until) >= lag })
	if lag > 0 {
		g.past = append(g.past, snapshot{until: now, members: maps.Clone(g.members)})
	}
}

func (g *Group) membersAt(at time.Time) map[Target]member {
	for _, s := range g.past {
		if s.until.After(at) {
			return s.members
		}
	}
	return g.members
}

// SetHealth dictates a target's health until it is deregistered; the zero Health ends that sooner.
// The target need not be registered yet.
func (g *Group) SetHealth(target Target, health Health) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	key := g.withPort(target).key()
	g.dictated[key] = health
	if m, ok := g.members[key]; ok {
		g.beforeChange(time.Now())
		m.dictated = health
		g.members[key] = m
	}
}

func (g *Group) drained(m member, now time.Time) bool {
	if m.deregistered.IsZero() {
		return false
	}
	// With no load balancer there is nothing to drain, whatever the delay.
	return g.opts.LoadBalancer == NoLoadBalancer || now.Sub(m.deregistered) >= g.deregistrationDelay()
}

func (g *Group) health(target Target, m member, now time.Time) Health {
	switch {
	case !m.deregistered.IsZero():
		return Health{Draining, "Target.DeregistrationInProgress"}
	case m.dictated.State != "":
		return m.dictated
	case g.opts.LoadBalancer == NoLoadBalancer, m.zone != zoneAll && !slices.Contains(g.enabledZones(), m.zone):
		return Health{Unused, "Target.NotInUse"}
	case g.opts.Type == InstanceTargets && !g.sim.instanceRuns(target.ID):
		return Health{Unused, "Target.InvalidState"}
	case now.Sub(m.registered) < g.opts.StartLag:
		return Health{Initial, "Elb.RegistrationInProgress"}
	case g.opts.HealthCheckDisabled:
		return Health{Unavailable, "Target.HealthCheckDisabled"}
	case !g.reaches(target.ID, cmp.Or(g.opts.HealthCheckPort, target.Port), "tcp"):
		return Health{Unhealthy, "Target.Timeout"}
	case g.opts.ManualHealth:
		return Health{Initial, "Elb.InitialHealthChecking"}
	case g.opts.ProbeInterval > 0:
		return cmp.Or(m.probed, Health{Initial, "Elb.InitialHealthChecking"})
	}
	return Health{State: Healthy}
}

func (s *Sim) instanceRuns(id string) bool {
	instance, ok := s.instance(id)
	return ok && !instance.Stopped
}

func (h Health) inService() bool {
	return h.State == Healthy || h.Reason == "Target.HealthCheckDisabled"
}

func (g *Group) describe(members map[Target]member, now time.Time) []TargetHealth {
	var list []TargetHealth
	for target, m := range members {
		if g.drained(m, now) {
			continue
		}
		if g.opts.Type == IPTargets {
			target.Zone = m.zone
		}
		target.ServerID = m.serverID
		list = append(list, TargetHealth{target, g.health(target, m, now), g.override(m)})
	}
	slices.SortFunc(list, func(a, b TargetHealth) int { return compareTargets(a.Target, b.Target) })
	return list
}

func compareTargets(a, b Target) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port))
}
