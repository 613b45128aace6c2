package model

import (
	"slices"
)

// change is a difference between two descriptions in where some requests go. The default backend's match is empty.
type change struct {
	match     Match
	isDefault bool
	// pool is where those requests will go, or empty if the route goes away.
	pool  string
	owner string
	// urgent means that they must stop going where they go.
	urgent bool
}

// Gate returns as much of wanted as can serve now. A change waits until its pool is ready, and so does every change
// of its owner that could affect the same requests: each request then goes either where it went or where it will go.
// All of wanted's pools are in the result, and the new ones are marked Standby.
func Gate(serving, wanted *LoadBalancer, ready func(pool string) bool) *LoadBalancer {
	gated := *wanted
	gated.Routes, gated.Ports = slices.Clone(wanted.Routes), nil
	for _, c := range waiting(changes(serving, wanted), ready) {
		if c.isDefault {
			gated.Default = serving.Default
			continue
		}
		gated.Routes = slices.DeleteFunc(gated.Routes, func(r Route) bool { return r.Match == c.match })
		if old, served := serving.Route(c.match); served {
			gated.Routes = append(gated.Routes, old)
		}
	}
	for _, port := range wanted.Ports {
		i := slices.IndexFunc(serving.Ports, func(old Port) bool { return old.Key() == port.Key() })
		// A new listener takes requests from nobody, so it need not wait.
		if i >= 0 && !ready(port.Backend.Pool) && !wanted.Forbidden[serving.Ports[i].Backend.Pool] {
			port = serving.Ports[i]
		}
		gated.Ports = append(gated.Ports, port)
	}

	used := gated.usedPools()
	gated.Pools = slices.Clone(wanted.Pools)
	for i, pool := range gated.Pools {
		gated.Pools[i].Standby = needsStandby(serving, pool)
	}
	for _, pool := range serving.Pools {
		if _, have := wanted.Pool(pool.Key); used[pool.Key] && !have {
			gated.Pools = append(gated.Pools, pool)
		}
	}
	gated.Arrange(serving.Routes)
	return &gated
}

func needsStandby(serving *LoadBalancer, pool Pool) bool {
	_, inUse := serving.Pool(pool.Key)
	return !inUse && pool.HasService() && !pool.Fallback
}

// Route returns the route with this match.
func (lb *LoadBalancer) Route(match Match) (Route, bool) {
	i := slices.IndexFunc(lb.Routes, func(r Route) bool { return r.Match == match && !r.Off })
	if i < 0 {
		return Route{}, false
	}
	return lb.Routes[i], true
}

func changes(serving, wanted *LoadBalancer) []change {
	var found []change
	if serving.DefaultPool() != wanted.DefaultPool() {
		found = append(found, change{
			isDefault: true, pool: wanted.DefaultPool(), urgent: wanted.Forbidden[serving.DefaultPool()],
		})
	}
	for _, route := range wanted.Routes {
		if !slices.ContainsFunc(serving.Routes, route.same) {
			old, _ := serving.Route(route.Match)
			found = append(found, change{
				match: route.Match, pool: route.Backend.Pool, owner: route.Owner,
				// Until its error is in place, the requests of a rule that is refused would go to a wider one.
				urgent: wanted.Forbidden[old.Backend.Pool] || route.Owner != "" && route.IsError(),
			})
		}
	}
	for _, route := range serving.Routes {
		if _, stays := wanted.Route(route.Match); !stays {
			found = append(found, change{
				match: route.Match, owner: route.Owner, urgent: wanted.Forbidden[route.Backend.Pool],
			})
		}
	}
	return found
}

// waiting returns the changes whose pool is not ready, and all that are linked to one by overlapping matches.
func waiting(all []change, ready func(pool string) bool) []change {
	var held, free []change
	for _, c := range all {
		switch {
		case c.urgent:
		case c.pool != "" && !ready(c.pool):
			held = append(held, c)
		default:
			free = append(free, c)
		}
	}
	for i := 0; i < len(held); i++ {
		var still []change
		for _, c := range free {
			if c.owner == held[i].owner && c.match.Overlaps(held[i].match) {
				held = append(held, c)
			} else {
				still = append(still, c)
			}
		}
		free = still
	}
	return held
}
