package model

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxPriority is the highest priority that a route gets. It leaves a module room below AWS's limit of 50,000.
const MaxPriority = 49_000

// Switch has the routes and pools of both descriptions, with requests going where wanted says.
func Switch(serving, wanted *LoadBalancer) *LoadBalancer {
	switched := *wanted
	switched.Routes, switched.Pools = merge(wanted, serving)
	return &switched
}

// Beside returns lb with the pools that serve too, so that a build of it takes none of those away.
func Beside(serving, lb *LoadBalancer) *LoadBalancer {
	both := *lb
	_, both.Pools = merge(lb, serving)
	return &both
}

// WithRoutes returns what was built, with the routes and certificates that have been put into service since.
func WithRoutes(built, serving *LoadBalancer) *LoadBalancer {
	lb := Beside(serving, built)
	lb.Routes, lb.Default, lb.Certificates = serving.Routes, serving.Default, serving.Certificates
	lb.Ports = serving.Ports
	if len(serving.Listeners) > 0 {
		lb.Listeners = serving.Listeners
	}
	return lb
}

// Serves reports whether lb has just this route.
func (lb *LoadBalancer) Serves(route Route) bool { return slices.ContainsFunc(lb.Routes, route.same) }

// merge unites two descriptions. The routes that only off has are switched off, and rank after their equals.
func merge(on, off *LoadBalancer) ([]Route, []Pool) {
	routes, pools := slices.Clone(on.Routes), slices.Clone(on.Pools)
	for _, route := range off.Routes {
		if !slices.ContainsFunc(on.Routes, route.same) {
			route.Off = true
			routes = append(routes, route)
		}
	}
	for _, pool := range off.Pools {
		if _, have := on.Pool(pool.Key); !have {
			pools = append(pools, pool)
		}
	}
	slices.SortStableFunc(routes, func(a, b Route) int { return a.compare(b.Match) })
	slices.SortFunc(pools, byKey)
	return routes, pools
}

func (r Route) same(other Route) bool {
	return r.Match == other.Match && r.Backend.Pool == other.Backend.Pool && r.Reply == other.Reply &&
		r.Rewrite == other.Rewrite
}

// Reroutes reports whether going from serving to wanted sends any request elsewhere.
func Reroutes(serving, wanted *LoadBalancer) bool {
	samePort := func(a, b Port) bool { return a.Key() == b.Key() && a.Backend.Pool == b.Backend.Pool }
	return serving.DefaultPool() != wanted.DefaultPool() ||
		!slices.EqualFunc(serving.Routes, wanted.Routes, Route.same) ||
		!slices.EqualFunc(serving.Ports, wanted.Ports, samePort)
}

// Losses words the routes and ports that serve now, and that wanted lacks or answers with an error.
func Losses(serving, wanted *LoadBalancer) (losses []string) {
	for _, old := range serving.Routes {
		route, stays := wanted.Route(old.Match)
		if !old.IsError() && (!stays || route.IsError() || route.Owner != old.Owner) {
			losses = append(losses, old.String())
		}
	}
	for _, old := range serving.Ports {
		stays := func(p Port) bool { return p.Key() == old.Key() && p.Backend.Pool != "" }
		if old.Backend.Pool != "" && !slices.ContainsFunc(wanted.Ports, stays) {
			losses = append(losses, fmt.Sprint(old.Protocol, " port ", old.Port))
		}
	}
	for _, old := range serving.Listeners {
		if !slices.Contains(wanted.ListenerKeys(), old.Key()) {
			losses = append(losses, fmt.Sprint("port ", old.Port))
		}
	}
	return losses
}

// Of returns the routes and ports of one owner.
func (lb *LoadBalancer) Of(owner string) *LoadBalancer {
	return &LoadBalancer{
		Routes: slices.DeleteFunc(slices.Clone(lb.Routes), func(r Route) bool { return r.Owner != owner }),
		Ports:  slices.DeleteFunc(slices.Clone(lb.Ports), func(p Port) bool { return p.Owner != owner }),
		Pools:  lb.Pools,
	}
}

// Active returns the part of lb that takes requests.
func Active(lb *LoadBalancer) *LoadBalancer {
	active := *lb
	active.Routes = slices.DeleteFunc(slices.Clone(lb.Routes), func(r Route) bool { return r.Off })
	used := active.usedPools()
	active.Pools = slices.DeleteFunc(slices.Clone(lb.Pools), func(p Pool) bool { return !used[p.Key] })
	for i := range active.Pools {
		active.Pools[i].Standby = false
	}
	return &active
}

func (lb *LoadBalancer) usedPools() map[string]bool {
	used := map[string]bool{}
	for _, backend := range lb.Backends() {
		used[backend.Pool] = true
	}
	return used
}

// ByPrecedence orders routes so that a request goes to the first that fits.
func ByPrecedence(a, b Route) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), a.compare(b.Match), cmp.Compare(a.Order, b.Order))
}

// Precedes reports whether r gets the requests that fit both.
func (r Route) Precedes(other Route) bool {
	return cmp.Or(cmp.Compare(r.Rank, other.Rank), r.compare(other.Match)) < 0
}

func byKey(a, b Pool) int { return cmp.Compare(a.Key, b.Key) }

// Arrange sorts a new description, and gives its routes rising priorities. A route keeps the one that it had before,
// and no other takes one that is still in use, because a cloud refuses two rules with one priority even for a moment.
func (lb *LoadBalancer) Arrange(previous []Route) {
	slices.SortFunc(lb.Pools, byKey)
	slices.SortFunc(lb.Routes, ByPrecedence)
	slices.SortFunc(lb.Ports, func(a, b Port) int { return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), a.Port-b.Port) })
	kept, taken := map[Match]int{}, map[int]bool{}
	for _, route := range previous {
		kept[route.Match], taken[route.Priority] = route.Priority, true
	}
	fitted := prioritise(lb.Routes, kept, taken)
	if !fitted {
		prioritise(lb.Routes, nil, taken)
	}
}

// prioritise spreads each run of new routes over the gap between its neighbours. It reports false if a gap
// is too small.
func prioritise(routes []Route, kept map[Match]int, taken map[int]bool) bool {
	low := 0
	for i := range routes {
		if priority := kept[routes[i].Match]; priority > low {
			routes[i].Priority, low = priority, priority
			continue
		}
		high, run := MaxPriority+1, 1
		for _, later := range routes[i+1:] {
			if kept[later.Match] > low {
				high = kept[later.Match]
				break
			}
			run++
		}
		low += max(1, (high-low)/(run+1))
		for taken[low] {
			low++
		}
		if low >= high {
			return false
		}
		routes[i].Priority = low
	}
	return true
}
