package model

import "slices"

// Shut returns lb without the requests that wanted takes away, and with none of what wanted adds. It is for a load
// balancer that cannot be brought up to date, which must not keep open what its owners have closed.
func Shut(lb, wanted *LoadBalancer) *LoadBalancer {
	shut := *lb
	shut.Routes, shut.Ports = nil, nil
	coming := slices.DeleteFunc(slices.Clone(wanted.Routes), lb.Serves)
	// A path that is renamed or widened looks like a removal and an addition. Half of that change would be an outage.
	isReplaced := func(owner string) bool {
		return wanted.HasDefaultService() && wanted.DefaultPool() != lb.DefaultPool() ||
			slices.ContainsFunc(coming, func(r Route) bool { return r.Owner == owner && !r.IsError() && !r.Redirect })
	}
	awaitsACL := wanted.Settings.WebACL != "" && wanted.Settings.WebACL != lb.Settings.WebACL

	for _, old := range lb.Routes {
		route, stays := wanted.Route(old.Match)
		givesWayToError := slices.ContainsFunc(coming, func(r Route) bool { return r.IsError() && r.Covers(old.Match) })
		switch {
		case old.IsError() || old.Redirect || wanted.Serves(old) && !awaitsACL:
		case stays && route.IsError() || !stays && (wanted.Refused[old.Match] || givesWayToError):
			old, shut.Pools = old.shut(), shut.WithErrorPool().Pools
		// A reply may be what keeps requests from a wider route, so only a route to a pool is dropped.
		case !stays && old.Reply.Status == 0 && !isReplaced(old.Owner):
			continue
		case wanted.Forbidden[old.Backend.Pool]:
			old, shut.Pools = old.shut(), shut.WithErrorPool().Pools
		}
		shut.Routes = append(shut.Routes, old)
	}

	removed := lb.HasDefaultService() && !wanted.HasDefaultService()
	if wanted.stopsDefault(lb) || removed && !isReplaced("") {
		shut.Default = nil
	}
	for _, old := range lb.Ports {
		if !wanted.closesPort(lb, old) {
			shut.Ports = append(shut.Ports, old)
		}
	}
	return &shut
}

// ShutPlainHTTP returns lb with the redirects to HTTPS that wanted adds, or without port 80 if wanted leaves that out.
// While lb has no HTTPS, either would leave its clients no way in. A front end that lists its listeners has neither.
func ShutPlainHTTP(lb, wanted *LoadBalancer) *LoadBalancer {
	if !lb.ServesHTTPS() || lb.Settings.SkipHTTP || len(lb.Listeners) > 0 {
		return lb
	}
	shut := *lb
	if wanted.Settings.SkipHTTP {
		shut.Settings.SkipHTTP = true
		shut.Routes = slices.DeleteFunc(slices.Clone(lb.Routes), func(r Route) bool { return r.Redirect })
		return &shut
	}
	added := slices.DeleteFunc(slices.Clone(wanted.Routes), func(r Route) bool {
		_, served := lb.Route(r.Match)
		return !r.Redirect || served
	})
	if len(added) == 0 {
		return lb
	}
	shut.Settings.RedirectToHTTPS = true
	shut.Routes, shut.Ports, shut.Pools = slices.Concat(
		lb.Routes,
		added,
	), slices.Clone(
		lb.Ports,
	), slices.Clone(
		lb.Pools,
	)
	if slices.ContainsFunc(added, Route.IsError) {
		shut.Pools = lb.WithErrorPool().Pools
	}
	shut.Arrange(lb.Routes)
	return &shut
}

// HasDefaultService reports whether the requests that no route takes go to a Service of the owners.
func (lb *LoadBalancer) HasDefaultService() bool {
	pool, _ := lb.Pool(lb.DefaultPool())
	return pool.HasService() && !pool.Fallback
}

// stopsDefault reports whether the requests of serving's default backend must stop at once.
func (lb *LoadBalancer) stopsDefault(serving *LoadBalancer) bool {
	return lb.Forbidden[serving.DefaultPool()] ||
		lb.Refused[Match{}] && serving.HasDefaultService() && !lb.HasDefaultService()
}

// closesPort reports whether one of serving's ports must lose its connections, or has been removed with no successor.
func (lb *LoadBalancer) closesPort(serving *LoadBalancer, old Port) bool {
	if i := slices.IndexFunc(lb.Ports, func(p Port) bool { return p.Key() == old.Key() }); i >= 0 {
		pool := lb.Ports[i].Backend.Pool
		return pool != old.Backend.Pool && (pool == "" || lb.Forbidden[old.Backend.Pool])
	}
	isSuccessor := func(p Port) bool {
		return p.Owner == old.Owner &&
			!slices.ContainsFunc(serving.Ports, func(s Port) bool { return s.Key() == p.Key() })
	}
	return lb.Forbidden[old.Backend.Pool] || !slices.ContainsFunc(lb.Ports, isSuccessor)
}
