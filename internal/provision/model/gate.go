package model

import (
	"maps"
	"slices"
)

// change is a difference between two descriptions in where some requests go. The default backend's match is empty.
type change struct {
	match     Match
	isDefault bool
	// pool is where those requests will go, or empty if the route goes away.
	pool  string
	owner string
	// adds means that the load balancer needs a rule for it.
	adds bool
	// urgent means that they must stop going where they go.
	urgent bool
}

// Readiness says whether a pool can take its first requests.
type Readiness int

const (
	// Ready pools can.
	Ready Readiness = iota
	// Unhealthy pools exist, and take only the requests that must stop going where they go.
	Unhealthy
	// Unusable pools take none, and are still to be built.
	Unusable
	// Refused pools are not even built, since the cloud would not have them.
	Refused
)

// Obstacles are what keeps the changes of a load balancer waiting. The zero value has none.
type Obstacles struct {
	// Pools are by key.
	Pools map[string]Readiness
	// Routes has the keys of the matches that the cloud would not take.
	Routes map[string]bool
	// Closed has the keys of the new listeners that may not open yet.
	Closed map[string]bool
}

func (o Obstacles) hold(c change) bool {
	readiness := o.Pools[c.pool]
	return readiness >= Unusable || readiness == Unhealthy && !c.urgent ||
		c.adds && (o.Routes[c.match.Key()] || o.Closed[c.match.Listener])
}

// canShut reports whether a route can be given the pool Unavailable now.
func (o Obstacles) canShut(wanted *LoadBalancer, match Match, served bool) bool {
	_, asked := wanted.Pool(Unavailable.Key)
	return asked && o.Pools[Unavailable.Key] == Ready && (served || !o.Routes[match.Key()] && !o.Closed[match.Listener])
}

func (r Route) shut() Route {
	r.Backend, r.Reply, r.Rewrite = Backend{Pool: Unavailable.Key}, Reply{}, Rewrite{}
	return r
}

// WithErrorPool returns lb with the pool Unavailable, so that a route can be shut without a build.
func (lb *LoadBalancer) WithErrorPool() *LoadBalancer {
	if len(lb.HTTPListeners()) == 0 {
		return lb
	}
	return Beside(&LoadBalancer{Pools: []Pool{Unavailable}}, lb)
}

// Gate returns as much of wanted as can serve now. A change waits for its obstacle, and so does every change
// of its owner that could affect the same requests: each request then goes either where it went or where it will go.
// Those that must stop going where they go get an error meanwhile.
// All of wanted's listeners and all pools that are not refused are in the result. The new pools are marked Standby.
func Gate(serving, wanted *LoadBalancer, obstacles Obstacles) *LoadBalancer {
	gated := *wanted
	gated.Routes, gated.Ports = slices.Clone(wanted.Routes), nil
	for _, c := range waiting(changes(serving, wanted), obstacles) {
		if c.isDefault {
			gated.Default = serving.Default
			if c.urgent {
				gated.Default = nil
			}
			continue
		}
		gated.Routes = slices.DeleteFunc(gated.Routes, func(r Route) bool { return r.Match == c.match })
		old, served := serving.Route(c.match)
		if c.urgent && obstacles.canShut(wanted, c.match, served) {
			old, _ = wanted.Route(c.match)
			gated.Routes = append(gated.Routes, old.shut())
		} else if served {
			gated.Routes = append(gated.Routes, old)
		}
	}
	for _, port := range wanted.Ports {
		old, served := serving.Port(port.Key())
		switch {
		case !served && obstacles.Pools[port.Backend.Pool] == Refused:
			continue
		case !served: // A new listener takes requests from nobody.
		case wanted.Forbidden[old.Backend.Pool]:
			if obstacles.hold(change{pool: port.Backend.Pool, urgent: true}) {
				port.Backend = Backend{}
			}
		case obstacles.hold(change{pool: port.Backend.Pool}):
			port = old
		}
		gated.Ports = append(gated.Ports, port)
	}

	used := gated.usedPools()
	gated.Pools = nil
	for _, pool := range wanted.Pools {
		if obstacles.Pools[pool.Key] != Refused {
			pool.Standby = needsStandby(serving, pool)
			gated.Pools = append(gated.Pools, pool)
		}
	}
	for _, pool := range serving.Pools {
		if _, have := gated.Pool(pool.Key); used[pool.Key] && !have {
			gated.Pools = append(gated.Pools, pool)
		}
	}
	gated.Arrange(serving.Routes)
	return &gated
}

// Abandoned returns the keys of the forbidden pools that no route may still use.
func (lb *LoadBalancer) Abandoned() map[string]bool {
	abandoned := maps.Clone(lb.Forbidden)
	maps.DeleteFunc(abandoned, func(key string, _ bool) bool {
		_, used := lb.Pool(key)
		return used
	})
	return abandoned
}

// Without returns lb as it is while some of its listeners do not exist, or are switched off.
func (lb *LoadBalancer) Without(closed map[string]bool) *LoadBalancer {
	open := *lb
	open.Listeners = slices.DeleteFunc(slices.Clone(lb.Listeners), func(l Listener) bool { return closed[l.Key()] })
	open.Ports = slices.DeleteFunc(slices.Clone(lb.Ports), func(p Port) bool { return closed[p.Key()] })
	return &open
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
			isDefault: true, pool: wanted.DefaultPool(), urgent: wanted.stopsDefault(serving),
		})
	}
	for _, route := range wanted.Routes {
		if !serving.Serves(route) {
			old, served := serving.Route(route.Match)
			found = append(found, change{
				match: route.Match,
				pool:  route.Backend.Pool,
				owner: route.Owner,
				adds:  true,
				// Until its error is in place, the requests of a rule that is refused would go to a wider one.
				urgent: wanted.Forbidden[old.Backend.Pool] ||
					route.IsError() && (route.Owner != "" || served && !old.IsError()),
			})
		}
	}
	for _, route := range serving.Routes {
		if _, stays := wanted.Route(route.Match); !stays {
			found = append(found, change{
				match: route.Match, owner: route.Owner,
				urgent: wanted.Forbidden[route.Backend.Pool] || wanted.Refused[route.Match] && !route.IsError(),
			})
		}
	}
	return found
}

// waiting returns the changes that have an obstacle, and all that are linked to one by overlapping matches.
func waiting(all []change, obstacles Obstacles) []change {
	var held, free []change
	for _, c := range all {
		switch {
		case obstacles.hold(c):
			held = append(held, c)
		case !c.urgent:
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
